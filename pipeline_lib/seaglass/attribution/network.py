"""A user's module as a function on arrays, and what probing tells about it."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from typing import Any, Literal, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from seaglass.attribution.batches import alike, blocks
from seaglass.attribution.subjects import Subjects
from seaglass.errors import InputError

Link = Literal["sigmoid", "softmax", "logit"]


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Switch off dropout and gradients, then give each submodule its own mode back."""
    modes = [(part, part.training) for part in module.modules()]
    try:
        module.eval()
        with torch.no_grad():
            yield
    finally:
        for part, training in modes:
            part.training = training


def _typical_weight(module: nn.Module) -> Tensor | None:
    if not isinstance(module, nn.Module):
        raise InputError(f"module must be a torch.nn.Module, not {type(module).__name__}.")
    tensors = chain(module.parameters(), module.buffers())
    return next((tensor for tensor in tensors if tensor.is_floating_point()), None)


def precision(module: nn.Module, x: Any) -> type[np.floating]:
    """The module's precision or, if it has no weights, that of x."""
    weight = _typical_weight(module)
    dtype = getattr(x if weight is None else weight, "dtype", None)
    return np.float64 if str(dtype).endswith("float64") else np.float32


def _lengths_argument(module: nn.Module) -> str | None:
    """The argument of `forward` that takes lengths: one named so, or a required second one."""
    _, *others = inspect.signature(module.forward).parameters.values()
    named = [p for p in others if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    likely = [p for p in named if "len" in p.name.lower()]
    required = [p for p in named if p.default is p.empty and "mask" not in p.name.lower()]
    return next((p.name for p in required + likely), None)


class Network:
    """Call it inside `evaluating(module)`. Sequences reach the module without padding."""

    def __init__(
        self, module: nn.Module, subjects: Subjects, link: Link | None, per_step: bool | None
    ) -> None:
        if link is not None and link not in get_args(Link):
            raise InputError(f"link must be None or one of {get_args(Link)}, not {link!r}.")
        self.module, self.link = module, link
        weight = _typical_weight(module)
        self._like = torch.from_numpy(subjects.x[:0]) if weight is None else weight
        self._lengths_argument = _lengths_argument(module)
        self.probe = _probe(subjects)
        self.fixed_steps: int | None = None  # the only length that the module takes
        self.per_step, self.outputs = self._read_axes(per_step)
        if link == "softmax" and self.outputs == 1:
            raise InputError('The softmax of one output is always 1. Use link="sigmoid".')
        self._require_a_function()

    def __call__(self, x: NDArray) -> NDArray:
        """(batch, steps, columns) to (batch, steps or 1, outputs), in float64."""
        batch, steps, _ = x.shape
        padding = (self.fixed_steps or steps) - steps
        y = self._forward(np.pad(x, [(0, 0), (0, padding), (0, 0)]) if padding else x, steps)
        y = self._linked(y.reshape(batch, -1, self.outputs)[:, :steps]).cpu().numpy()
        if not np.isfinite(y).all():
            raise InputError(
                "The module gave NaN or an infinite output. Check its weights, and choose a "
                "reference that it can take."
            )
        return y

    def last(self, x: NDArray, subject: NDArray, lengths: NDArray) -> NDArray:
        """The last output (count, outputs) of the first `lengths` rows of each x[subject]."""
        y = np.empty((len(subject), self.outputs))
        for batch, steps in self.batches(lengths):
            y[batch] = self(x[subject[batch], :steps])[:, -1]
        return y

    def every_step(self, x: NDArray, lengths: NDArray) -> NDArray:
        """(subjects, steps, outputs). A module with one output a sequence is run on each prefix."""
        y = np.zeros((*x.shape[:2], self.outputs))
        if self.per_step:
            for batch, steps in self.batches(lengths):
                y[batch, :steps] = self(x[batch, :steps])
        else:
            subject, step = np.nonzero(np.arange(x.shape[1]) < lengths[:, None])
            y[subject, step] = self.last(x, subject, step + 1)
        return y

    def batches(self, lengths: NDArray) -> Iterator[tuple[NDArray, int]]:
        for steps, group in alike(lengths):
            for block in blocks(len(group), self.size(steps)):
                yield group[block], steps

    def size(self, steps: int) -> int:
        """Roughly the numbers that one sequence takes up, on its way through the module."""
        return steps * max(self.probe.shape[2], self.outputs, 32)

    def agree(self, a: NDArray, b: NDArray) -> bool:
        """Whether two results for the probe differ by no more than rounding."""
        rounding = 32 * max(torch.finfo(self._like.dtype).eps, 1e-10)
        return bool(np.abs(a - b).max() <= rounding * np.abs(self.probed).max())

    @cached_property
    def probed(self) -> NDArray:
        return self(self.probe)

    @cached_property
    def takes_prefixes(self) -> bool:
        if self.fixed_steps not in (None, 1):
            return self.per_step or self._lengths_argument is not None
        return self._try(1) is not None

    @cached_property
    def causal(self) -> bool:
        """Whether the output at a step is the last output of the sequence cut there."""
        steps = self.probe.shape[1]
        cuts = {min(cut, steps) for cut in (1, 2, steps // 2 + 1, max(steps - 1, 1))}
        return self.takes_prefixes and (
            not self.per_step
            or all(self.agree(self(self.probe[:, :cut]), self.probed[:, :cut]) for cut in cuts)
        )

    def _forward(self, x: NDArray, steps: int) -> Tensor:
        name = self._lengths_argument
        lengths = {name: torch.full((len(x),), steps)} if name else {}
        # Always a copy, because a module may write to its input.
        y = self.module(torch.tensor(x).to(self._like), **lengths)
        y = y[0] if isinstance(y, tuple | list) else y
        if not isinstance(y, Tensor):
            raise InputError(
                f"The module returned {type(y).__name__}. Wrap it in one that returns a tensor."
            )
        return y

    def _linked(self, y: Tensor) -> Tensor:
        if self.link == "logit":
            if y.min() < 0 or y.max() > 1:
                raise InputError('link="logit" needs probabilities, but an output is outside 0–1.')
            return y.double().logit(torch.finfo(y.dtype).eps / 2)
        if self.link == "softmax":
            return y.double().softmax(-1)
        return y.double().sigmoid() if self.link == "sigmoid" else y.double()

    def _try(self, steps: int) -> torch.Size | None:
        """The output's shape for another length, or None if the module does not take it."""
        try:
            x = self.probe[:, np.arange(steps) % self.probe.shape[1]]
            return self._forward(x, steps).shape if steps else None
        except Exception:
            return None

    def _read_axes(self, per_step: bool | None) -> tuple[bool, int]:
        batch, steps, _ = self.probe.shape
        try:
            shape = self._forward(self.probe, steps).shape
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"The module failed on an input shaped {self.probe.shape}: {error}. It must take "
                "(batch, steps, features) and, if it likes, lengths. Wrap it if it needs more."
            ) from error
        other = self._try(steps + 1) or self._try(steps - 1)
        if other is None:
            self.fixed_steps = steps
        elif steps == 1:  # an axis of one step may have been squeezed away
            shape, steps, other = other, 2, shape
        spans_steps = shape[1:2] == (steps,)
        if per_step is None and spans_steps and len(shape) == 2 and other is None and steps > 1:
            raise InputError(
                f"The module's output {tuple(shape)} may hold {steps} steps or {steps} outputs, "
                "and it takes no other length. Say which with per_step=True or per_step=False."
            )
        if per_step is None:
            per_step = spans_steps and (len(shape) == 3 or other != shape)
        step_axis = shape[1:2] if per_step else ()
        outputs = [size for size in shape[1 + len(step_axis) :] if size != 1]
        if shape[:1] != (batch,) or len(outputs) > 1 or (per_step and not spans_steps):
            raise InputError(
                f"For an input shaped {self.probe.shape} the module's output is {tuple(shape)}. "
                "It must be (batch[, steps][, outputs]); wrap the module so that it is."
            )
        return per_step, outputs[0] if outputs else 1

    def _require_a_function(self) -> None:
        if not self.agree(self.probed, self(self.probe)):
            raise InputError(
                "The module gave two results for one input: it keeps state between calls, or "
                "draws random numbers in eval mode. Start each call from a fresh state."
            )
        if not self.agree(self.probed[1:], self(self.probe[1:])):
            raise InputError(
                "The module's output for a sequence depends on the others in its batch. It must "
                "take (batch, steps, features): does a layer lack batch_first=True?"
            )


def _probe(subjects: Subjects) -> NDArray:
    """A few sequences of real rows in random order, some of their groups absent."""
    rng = np.random.default_rng(0)
    steps = subjects.x.shape[1]
    shape = (4 + (steps in (3, 4, 5)) * 3, steps)  # the batch axis must not pass for the steps
    subject = rng.integers(len(subjects.x), size=shape)
    rows = subjects.x[subject, rng.integers(subjects.lengths[subject])]
    absent = subjects.reference[subject, rng.integers(subjects.reference.shape[1], size=shape)]
    present = rng.random((*shape, subjects.groups)) < 0.7
    return np.where(present[..., subjects.group_of], rows, absent)
