"""Whether some cells of the input can reach an output at all, whatever their values.

While the module runs, each operation is repeated on a copy of its tensors in which those cells are
NaN. Arithmetic passes NaN on, so a rule that only rare values set off shows on any input.
The module itself sees only the real values.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from seaglass.attribution.predictors.predictor import Reach
from seaglass.attribution.recurrent.operations import CELLS, KINDS, Operation

# Operations by name, without underscores at the ends.
BLIND = {"len", "size", "dim", "numel", "is_contiguous", "is_floating_point"}
BY_CELL = {"eq", "ne", "lt", "le", "gt", "ge", "isnan", "isinf", "isfinite", "nan_to_num", "sign"}
BY_CELL |= {"and", "or", "invert", "where", "masked_fill", "add", "sub", "rsub", "mul"}
BY_CELL |= {"float", "long", "int", "bool"}
MOVING = {"getitem", "unsqueeze", "squeeze", "any"}
# Those with such a word in their name return floats, and yet may drop a NaN.
LOSSY = ("nan", "sgn", "sign", "heaviside", "fmax", "fmin", "threshold", "shrink", "sort", "topk")


class Marks(TorchFunctionMode):
    """For one call of the module, with an index of the cells to mark in each of some inputs.

    With `carried`, recurrent layers pass a mark on within its step, but not through their state.
    """

    def __init__(self, cells: dict[Tensor, tuple], carried: bool) -> None:
        super().__init__()
        self._carried = carried
        self._lost = False  # whether an operation may have dropped a mark
        # Tensors hash by identity. The copy of one that cannot hold NaN is True where it is marked.
        self._copies: dict[Tensor, Tensor] = {}
        for x, index in cells.items():
            mark = torch.zeros_like(x, dtype=torch.bool)
            mark[index] = True
            self._mark(x, mark)
        self._states: set[Tensor] = set()  # what the cells of a module's own loop have returned

    def reach(self, y: Tensor, watched: Callable) -> Reach:
        """Whether the marks reached the part of y that `watched` takes from it."""
        if watched(self._mark_of(y).cpu().numpy()).any():
            return Reach.YES
        return Reach.UNKNOWN if self._lost else Reach.NO

    def __torch_function__(
        self, func: Callable, types: Any, args: Sequence = (), kwargs: dict | None = None
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        given = [tensor for tensor in _tensors([args, kwargs]) if tensor in self._copies]
        result = func(*args, **kwargs)
        is_property = name == "__get__" and not isinstance(result, Tensor)
        if not given or is_property or name.strip("_") in BLIND:
            return result
        if "out" in kwargs:  # repeating it would write NaN there
            self._lost = True
        elif self._carried and not kwargs and (func in KINDS or func in CELLS):
            operation = Operation.decode(func, args)
            self._recur(func in CELLS, operation.x, operation.state, result)
        else:
            self._follow(func, name.strip("_"), args, kwargs, given, result)
        return result

    def _follow(
        self, func: Callable, name: str, args: Sequence, kwargs: dict, given: list, result: Any
    ) -> None:
        made = list(_tensors(args[0] if name == "setitem" else result))
        made = made[:1] if "pack" in name else made  # the rest are the batch's sizes
        if made and args and made[0] is args[0] and made[0] not in self._copies:
            # It may be a write. If that is into a part of a tensor, the whole stays unmarked.
            is_part = made[0].nbytes < made[0].untyped_storage().nbytes()
            self._lost |= is_part and func.__name__.endswith("_")
            self._copies[made[0]] = made[0].clone()
        flags = [tensor for tensor in given if not tensor.is_floating_point()]
        floats = made and all(tensor.is_floating_point() for tensor in made)
        only_flags = len(given) == 1 and flags and flags[0] is next(iter(args), None)
        if name in BY_CELL and isinstance(result, Tensor):
            marks = [self._mark_of(tensor).expand_as(result) for tensor in given]
            self._mark(result, torch.stack(marks).any(0))
        elif name in ("embedding", "one_hot") and only_flags:
            self._mark(result, self._mark_of(args[0])[..., None].expand_as(result))
        elif (floats and not flags) or (name in MOVING and only_flags):
            copies = func(*self._copied(args), **self._copied(kwargs))
            self._copies.update(zip(made, _tensors(copies), strict=False))
            self._lost |= any(word in name for word in LOSSY)
        else:
            self._lost |= any(self._mark_of(tensor).any() for tensor in given)

    def _recur(self, is_cell: bool, x: Tensor, state: Any, result: Any) -> None:
        marked = self._mark_of(x).any(-1, keepdim=True)
        changed = [part for part in _tensors(state) if part not in self._states]
        self._lost |= any(self._mark_of(part).any() for part in changed)
        outputs = list(_tensors(result))
        if is_cell:
            self._states.update(outputs)
        else:
            outputs = outputs[:1]
            self._lost |= bool(marked.all())  # the last state would hide it
        for output in outputs:
            self._mark(output, marked)

    def _mark_of(self, tensor: Tensor) -> Tensor:
        if tensor not in self._copies:
            return torch.zeros_like(tensor, dtype=torch.bool)
        return self._copies[tensor].isnan() if tensor.is_floating_point() else self._copies[tensor]

    def _mark(self, tensor: Tensor, mark: Tensor) -> None:
        copy = tensor.masked_fill(mark, torch.nan) if tensor.is_floating_point() else mark
        if tensor in self._copies:  # it was written to, and so are its views
            self._copies[tensor].copy_(copy)
        else:
            self._copies[tensor] = copy

    def _copied(self, nested: Any) -> Any:
        if isinstance(nested, dict):
            return {key: self._copied(item) for key, item in nested.items()}
        if type(nested) in (list, tuple):
            return type(nested)(map(self._copied, nested))
        return self._copies.get(nested, nested) if isinstance(nested, Tensor) else nested


def _tensors(nested: Any) -> Iterator[Tensor]:
    if isinstance(nested, Tensor):
        yield nested
    elif isinstance(nested, list | tuple | dict):
        for item in nested.values() if isinstance(nested, dict) else nested:
            yield from _tensors(item)
