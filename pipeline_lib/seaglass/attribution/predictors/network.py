"""A user's module as a function on arrays, and what probing tells about it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property

import numpy as np
import torch
from cachetools import LRUCache
from numpy.typing import NDArray
from torch import Tensor, nn

from seaglass.attribution.chunks import NUMBERS, alike, blocks
from seaglass.attribution.predictors import probing
from seaglass.attribution.predictors.links import Link, apply_link, check_link
from seaglass.attribution.predictors.marking import Marks, Reach
from seaglass.attribution.predictors.modules import typical_weight
from seaglass.attribution.recurrent.recurrence import Layer, Prepared, Recurrence, RunLayer
from seaglass.attribution.subjects import Subjects, as_array
from seaglass.errors import InputError
from seaglass.models.architectures.recurrent import is_recurrent

MARKED_STEPS = 64  # in a sequence that shows how far rows reach, beyond those that may


class Network:
    """Call it inside `evaluating(module)`. Only a module of one length gets padding."""

    def __init__(
        self, module: nn.Module, subjects: Subjects, link: Link | None, per_step: bool | None
    ) -> None:
        self.module, self.link = module, link
        weight = typical_weight(module)
        self._like = torch.from_numpy(subjects.x[:0]) if weight is None else weight
        self._arguments = probing.read_arguments(module)
        self._eps = torch.finfo(self._like.dtype).eps
        self._prepared: Prepared = LRUCache(16)  # a module may compute new weights in each call
        self.recurrent = is_recurrent(module)
        self.probe = probing.make_probe(subjects)
        steps = self.probe.shape[1]
        shape, other = self._shape(steps), self._try(steps + 1) or self._try(steps - 1)
        self.fixed_steps = None if other else steps  # the only length that the module takes
        self.per_step, self.outputs = probing.read_axes(self.probe.shape, shape, other, per_step)
        check_link(link, self.outputs)
        self.probed = self.raw(self.probe.copy()).astype(float)
        self.linked(self.probed)
        self._require_a_function()
        # With one length, only steps show as such: the earlier ones do not depend on the later.
        if per_step is None and self.per_step and self.fixed_steps and not self.causal:
            raise probing.steps_or_outputs(steps)

    def __call__(self, x: NDArray, recurrence: Recurrence | None = None) -> NDArray:
        """(batch, steps, columns) to (batch, steps or 1, outputs). The module may write to x."""
        return self.linked(self.raw(x, recurrence))

    def raw(
        self, x: NDArray, recurrence: Recurrence | None = None, fill: NDArray | None = None
    ) -> NDArray:
        """The outputs before the link. Any padding is 0, or the last rows of `fill`."""
        batch, steps, _ = x.shape
        if padding := (self.fixed_steps or steps) - steps:
            x = np.pad(x, [(0, 0), (0, padding), (0, 0)])
            x[:, steps:] = 0 if fill is None else fill[steps:]
        y = as_array(self._forward(self._tensor(x), steps, recurrence))
        return y.reshape(batch, -1, self.outputs)[:, :steps]

    def linked(self, y: NDArray) -> NDArray:
        y = y.astype(float)
        if not np.isfinite(y).all():
            raise InputError(
                "The module gave NaN or an infinite output. Check its weights, and choose a "
                "reference that it can take."
            )
        return apply_link(self.link, y, self._eps)

    def recurrence(
        self, state: NDArray | None = None, block: int = 0, first_layer: RunLayer = Layer.run
    ) -> Recurrence:
        return Recurrence(self._prepared, state, block, first_layer)

    def last(self, x: NDArray, subject: NDArray, lengths: NDArray) -> NDArray:
        """The last raw output (count, outputs) of the first `lengths` rows of each x[subject]."""
        y = np.empty((len(subject), self.outputs))
        for batch, steps in self.batches(lengths):
            y[batch] = self.raw(x[subject[batch], :steps])[:, -1]
        return y

    def every_step(self, x: NDArray, lengths: NDArray) -> NDArray:
        """(subjects, steps, outputs). A module with one output a sequence is run on each prefix."""
        y = np.zeros((*x.shape[:2], self.outputs))
        if self.per_step:
            for batch, steps in self.batches(lengths):
                y[batch, :steps] = self(x[batch, :steps])
        else:
            subject, step = np.nonzero(np.arange(x.shape[1]) < lengths[:, None])
            y[subject, step] = self.linked(self.last(x, subject, step + 1))
        return y

    def batches(self, lengths: NDArray) -> Iterator[tuple[NDArray, int]]:
        for steps, group in alike(lengths):
            for block in blocks(len(group), self.size(steps)):
                yield group[block], steps

    def size(self, steps: int) -> int:
        """Roughly the numbers that one sequence takes up, on its way through the module."""
        size = steps * max(self.probe.shape[2], self.outputs, 64)
        # A recurrent layer is slow on a narrow batch, so long sequences get more memory.
        return min(size, max(NUMBERS // 128, size // 16)) if self.recurrent else size

    def agree(self, a: NDArray, b: NDArray, slack: float = 1) -> bool:
        """Whether two raw outputs (batch, steps, outputs) differ by no more than rounding."""
        largest = np.maximum(np.abs(b).max(axis=(0, 1)), np.abs(self.probed).max(axis=(0, 1)))
        # A small output may be the difference of larger terms, and errors gather over the steps.
        scale = np.maximum(largest, np.minimum(30 * largest, 1))
        rounding = np.clip(32 * self._eps, 1e-11, 4 * self._eps + 4e-6)
        growth = np.sqrt(1 + self.probe.shape[1] / 50)
        return bool((np.abs(a - b) <= slack * rounding * growth * scale).all())

    def ignores_padding(self, x: NDArray) -> bool:
        return self.agree(self.raw(x, fill=self.probe[-1] + 1), self.raw(x))

    def require_unmixed(self, y: NDArray, in_another_batch: NDArray) -> None:
        if not self.agree(y, in_another_batch, slack=10):
            raise InputError(
                "The module's output for a sequence depends on the others in its batch. Does it "
                "take a maximum or a mean over the whole batch, or a layer lack batch_first=True?"
            )

    @property
    def needs_mask(self) -> bool:
        """Whether it may get padding, and may have been trained with that hidden from it."""
        return bool(self.fixed_steps) and self._arguments.may_mask

    @cached_property
    def takes_prefixes(self) -> bool:
        if self.fixed_steps not in (None, 1):
            if self.needs_mask:
                return all(self.ignores_padding(self.probe[:, :n].copy()) for n in self.cuts)
            return self.per_step or self._arguments.lengths is not None
        return self._try(1) is not None

    @cached_property
    def reach_across_batch(self) -> Reach:
        """Whether anything leads from one sequence of a batch to another."""
        return self._reach(MARKED_STEPS, np.s_[1:], carried=False)

    @cached_property
    def reach_past_state(self) -> Reach:
        return self.reach_past(1)

    def reach_past(self, window: int) -> Reach:
        """Whether anything but a recurrent state leads to an output from beyond `window` rows."""
        return self._reach(window + MARKED_STEPS, np.s_[:, :-window], carried=True)

    def _reach(self, steps: int, cells: tuple | slice, carried: bool) -> Reach:
        """Whether these cells bear on the first sequence's last output."""
        if any(isinstance(part, torch.jit.ScriptModule) for part in self.module.modules()):
            return Reach.UNKNOWN  # its operations cannot be watched
        whole = self.fixed_steps or not self.takes_prefixes
        x = self._tensor(self.probe[:, : None if whole else steps].copy())
        marks = Marks(x, cells, carried)
        try:
            return marks.reach(self._forward(x, x.shape[1], marks), self.outputs)
        except InputError:
            return Reach.UNKNOWN

    @property
    def cuts(self) -> set[int]:
        """The lengths at which the probe is cut short."""
        steps = self.probe.shape[1]
        return {min(cut, steps) for cut in (1, 2, steps // 2 + 1, max(steps - 1, 1), steps)}

    @cached_property
    def causal(self) -> bool:
        """Whether the output at a step is the last output of the sequence cut there."""
        if not (self.takes_prefixes and self.per_step):
            return self.takes_prefixes
        cuts = self.cuts - {self.probe.shape[1]}
        return all(self.agree(self.raw(self.probe[:, :n].copy()), self.probed[:, :n]) for n in cuts)

    def _tensor(self, x: NDArray) -> Tensor:
        return torch.from_numpy(x).to(self._like)

    def _forward(self, x: Tensor, steps: int, mode: AbstractContextManager | None = None) -> Tensor:
        more = {}
        if name := self._arguments.lengths:
            more[name] = torch.full((len(x),), steps)
        if steps < x.shape[1] and (name := self._arguments.padding_mask):
            padding = torch.arange(x.shape[1], device=x.device) >= steps
            more[name] = padding.repeat(len(x), 1)
        try:
            with mode or nullcontext():
                y = self.module(x, **more)
        except Exception as error:
            raise InputError(
                f"The module failed on an input shaped {tuple(x.shape)}: {error}. It must take "
                "(batch, steps, features) and, if it likes, lengths. Wrap it if it needs more."
            ) from error
        y = y[0] if isinstance(y, tuple | list) else y
        if not isinstance(y, Tensor):
            raise InputError(
                f"The module returned {type(y).__name__}. Wrap it in one that returns a tensor."
            )
        return y

    def _shape(self, steps: int) -> probing.Shape:
        x = self.probe.take(np.arange(steps), axis=1, mode="wrap")
        return tuple(self._forward(self._tensor(x), steps).shape)

    def _try(self, steps: int) -> probing.Shape | None:
        """The output's shape for another length, or None if the module does not take it."""
        try:
            return self._shape(steps) if steps else None
        except InputError:
            return None

    def _require_a_function(self) -> None:
        # State shows most on a short sequence, and after another input.
        short = self.probe[:, :1] if self.takes_prefixes else self.probe
        others = np.concatenate([short[:1], short[:-1]])
        _, again, other, after_other = (self.raw(x.copy()) for x in (short, short, others, short))
        if not self.agree(again, after_other):
            raise InputError(
                "The module gave two results for one input: it keeps state between calls, or "
                "draws random numbers in eval mode. Start each call from a fresh state."
            )
        self.require_unmixed(again[:-1], other[1:])
        self.require_unmixed(again[:1], self.raw(short[:1].copy()))
