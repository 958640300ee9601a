"""A predictor as a function on batches of sequences, and what probing tells about it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray
from torch import nn

from seaglass.attribution.chunks import alike, blocks, keep_freed_memory
from seaglass.attribution.labels import distinct_names
from seaglass.attribution.packing import Packing
from seaglass.attribution.predictors.arguments import read_arguments
from seaglass.attribution.predictors.callables import CallablePredictor
from seaglass.attribution.predictors.links import Link, apply_link, check_link
from seaglass.attribution.predictors.modules import ModulePredictor, evaluating, precision
from seaglass.attribution.predictors.outputs import Output, Shape, read_axes
from seaglass.attribution.predictors.predictor import Arrays, Predictor, Reach
from seaglass.attribution.predictors.probing import find_codes, find_whole, make_probe
from seaglass.attribution.recurrent.recurrence import Layer, Prepared, Recurrence, RunLayer
from seaglass.attribution.subjects import Groups, Subjects, gather
from seaglass.errors import InputError

CHECKED = 128  # subjects, where the model treats all alike
MARKED_STEPS = 64  # in a sequence that shows how far rows reach, beyond those that may


def adapt(model: Callable, output: Output, packing: Packing) -> Predictor:
    """The predictor for a user's model."""
    if isinstance(model, nn.Module):
        return ModulePredictor(model, output, packing.fields[0].floats)
    if not callable(model):
        raise InputError(
            f"model must be a torch.nn.Module or another callable, not {type(model).__name__}. "
            "For an estimator, give its method, such as `estimator.predict_proba`."
        )
    return CallablePredictor(model, output)


@contextmanager
def probed(
    model: Callable,
    x: Any,
    lengths: Any = None,
    reference: Any = None,
    groups: Groups | None = None,
    *,
    link: Link | None = None,
    per_step: bool | None = None,
    output: Output = None,
    **arrays: Any,
) -> Iterator[tuple["Network", Subjects]]:
    """A model and its inputs, ready for use. The arguments are those of `explain`.

    `model` may be the `Network` of an earlier call on floats, and is then not probed again.
    """
    known = model if isinstance(model, Network) else None
    model = known.predictor.model if known else model
    read = partial(gather, x, lengths, reference, groups, precision(model, x), **arrays)
    subjects = read()
    with evaluating(model):
        if known:
            yield known.for_others(subjects), subjects
            return
        predictor = adapt(model, output, subjects.packing)
        more = read_arguments(predictor.parameters(), subjects.packing.names)

        def forward(packing: Packing, x: NDArray) -> NDArray:
            batch, steps, _ = x.shape
            return predictor(packing.unpack(x, steps) | more.fill(batch, steps, steps))

        if any(each.integer is not None for each in subjects.packing.fields):
            subjects = read(codes=find_codes(subjects, forward))
        if subjects.packing.fixed:
            subjects = replace(subjects, packing=find_whole(subjects, forward))
        yield Network(model, subjects, link, per_step, output), subjects


class Network:
    """Call it inside `evaluating(model)`. Only a model of one length gets padding."""

    def __init__(
        self,
        model: Callable,
        subjects: Subjects,
        link: Link | None,
        per_step: bool | None,
        output: Output = None,
    ) -> None:
        keep_freed_memory()
        self.packing, self.link = subjects.packing, link
        self.predictor = adapt(model, output, self.packing)
        self.recurrent = self.predictor.recurrent
        self._arguments = read_arguments(self.predictor.parameters(), self.packing.names)
        self._prepared: Prepared = LRUCache(16)  # a module may compute new weights in each call
        self._nan_columns = np.flatnonzero(np.isnan(subjects.reference[0]).any(axis=0))
        self.probe = make_probe(subjects)
        steps = self.probe.shape[1]
        y = self._forward(self.probe.copy(), steps).copy()
        self._eps = self.predictor.eps
        # Probabilities in float64 come nearer to 0 and 1, whatever the arithmetic before them.
        self._output_eps = np.finfo(float).eps if y.dtype == float else self._eps
        other = self._try(steps + 1) or self._try(steps - 1)
        self.fixed_steps = None if other else steps  # the only length that the model takes
        self._read(y, other, per_step)
        self._require_finite(self.probed)
        # With one length, only steps show as such: the earlier ones do not depend on the later.
        if per_step is None and self.per_step and self.fixed_steps and not self._is_causal():
            self._read(y, other, per_step=False)
        check_link(link, self._classes)
        self.linked(self.probed)
        self._require_a_function()

    def for_others(self, subjects: Subjects) -> "Network":
        """For other subjects with the same columns. What the first showed is taken as known."""
        facts = "takes_prefixes", "causal", "reach_across_batch", "reach_past_state"
        other = copy(self)
        vars(other).update({name: getattr(self, name) for name in facts})
        other.packing = replace(subjects.packing, whole=self.packing.whole)
        other.probe = make_probe(subjects)
        return other

    def __call__(self, x: NDArray, recurrence: Recurrence | None = None) -> NDArray:
        """(batch, steps, columns) to (batch, steps or 1, outputs). The model may write to x."""
        return self.linked(self.raw(x, recurrence))

    def raw(
        self, x: NDArray, recurrence: Recurrence | None = None, fill: NDArray | None = None
    ) -> NDArray:
        """The outputs before the link. Any padding is 0, or the last rows of `fill`."""
        batch, steps, _ = x.shape
        if padding := (self.fixed_steps or steps) - steps:
            x = np.pad(x, [(0, 0), (0, padding), (0, 0)])
            x[:, steps:] = 0 if fill is None else fill[steps:]
        return self.axes.arrange(self._forward(x, steps, recurrence), batch, x.shape[1])[:, :steps]

    def gradients(self, x: NDArray, step: NDArray) -> tuple[NDArray, list[NDArray]]:
        """The raw outputs (batch, outputs) at these steps, and each output's gradient by x.

        It is NaN in the columns that have none. The model may write to x.
        """
        batch, steps, _ = x.shape
        if padding := (self.fixed_steps or steps) - steps:
            x = np.pad(x, [(0, 0), (0, padding), (0, 0)])

        def watched(y: NDArray) -> NDArray:
            return self.axes.arrange(y, batch, x.shape[1])[np.arange(batch), step * self.per_step]

        names = [each.name for each in self.packing.fields if not each.codes]
        y, found = self.predictor.gradients(self._unpack(x, steps), names, watched)
        return y, [_packed(self.packing, each, x)[:, :steps] for each in found]

    def linked(self, y: NDArray) -> NDArray:
        """The quantity that is explained, from raw outputs."""
        y = y.astype(float)
        self._require_finite(y)
        by_class = y.reshape(*y.shape[:-1], self.outputs // self._classes, self._classes)
        return apply_link(self.link, by_class, self._output_eps).reshape(y.shape)

    def output_names(self, given: Any) -> list[str]:
        """A name for each output, from the argument `outputs` of `explain`."""
        return distinct_names(self.axes.names(given), self.outputs, "outputs")

    def recurrence(
        self, state: NDArray | None = None, block: int = 0, run_layer: RunLayer = Layer.run
    ) -> Recurrence:
        """What one call needs to start from a carried state, or to use the compiled cell."""
        return Recurrence(self._prepared, state, block, run_layer)

    def last(self, x: NDArray, subject: NDArray, lengths: NDArray) -> NDArray:
        """The last raw output (count, outputs) of the first `lengths` rows of each x[subject]."""
        y = np.empty((len(subject), self.outputs))
        for batch, steps in self.batches(lengths):
            y[batch] = self.raw(x[subject[batch], :steps])[:, -1]
        return y

    def every_step(self, x: NDArray, lengths: NDArray) -> NDArray:
        """(subjects, steps, outputs). A model with one output a sequence is run on each prefix."""
        y = np.zeros((*x.shape[:2], self.outputs))
        if self.per_step:
            for batch, steps in self.batches(lengths):
                y[batch, :steps] = self(x[batch, :steps])
        else:
            subject, step = np.nonzero(np.arange(x.shape[1]) < lengths[:, None])
            y[subject, step] = self.linked(self.last(x, subject, step + 1))
        return y

    def batches(self, lengths: NDArray) -> Iterator[tuple[NDArray, int]]:
        """Positions of sequences that can run together, each batch with its length."""
        for steps, group in alike(lengths):
            for block in blocks(len(group), self.size(steps)):
                yield group[block], steps

    def size(self, steps: int) -> int:
        """The share of a batch that one sequence of so many steps takes up."""
        outputs = self.outputs if self.per_step else self.outputs // steps
        return self.predictor.size(self.fixed_steps or steps, max(self.probe.shape[2], outputs))

    def agree(self, a: NDArray, b: NDArray, slack: float = 1) -> bool:
        """Whether two raw outputs (batch, steps, outputs) differ by no more than rounding."""
        largest = np.maximum(np.abs(b).max(axis=(0, 1)), np.abs(self.probed).max(axis=(0, 1)))
        # A small output may be the difference of larger terms, and errors gather over the steps.
        scale = np.maximum(largest, np.minimum(30 * largest, 1))
        rounding = np.clip(32 * self._eps, 1e-11, 4 * self._eps + 4e-6)
        growth = np.sqrt(1 + self.probe.shape[1] / 50)
        return bool((np.abs(a - b) <= slack * rounding * growth * scale).all())

    def ignores_padding(self, x: NDArray) -> bool:
        """Whether other values in the padding leave these sequences' outputs as they are."""
        # A code that is one higher may not exist.
        fill = self.probe[-1] + (not any(each.codes for each in self.packing.fields))
        return self.agree(self.raw(x, fill=fill), self.raw(x))

    def require_unmixed(self, y: NDArray, in_another_batch: NDArray) -> None:
        """Refuse the model unless the same sequences gave the same outputs in two batches."""
        if not self.agree(y, in_another_batch, slack=10):
            raise InputError(
                "The model's output for a sequence depends on the others in its batch. Does it "
                "take a maximum or a mean over the whole batch, or a layer lack batch_first=True?"
            )

    @property
    def needs_mask(self) -> bool:
        """Whether it may get padding, and may have been trained with that hidden from it."""
        return bool(self.fixed_steps) and self._arguments.may_mask

    @cached_property
    def takes_prefixes(self) -> bool:
        """Whether the model has an output for a sequence that is cut short."""
        if self.fixed_steps not in (None, 1):
            if self.needs_mask:
                return self._ignores_probes_padding()
            return self.per_step or self._arguments.lengths is not None
        return self._try(1) is not None

    @cached_property
    def reach_across_batch(self) -> Reach:
        """Whether anything leads from one sequence of a batch to another."""
        cells = dict.fromkeys(self.packing.names, (np.s_[1:],))
        return self._reach(MARKED_STEPS, cells, carried=False)

    @cached_property
    def reach_past_state(self) -> Reach:
        """Whether anything but a recurrent state leads to an output from an earlier row."""
        return self.reach_past(1)

    def reach_past(self, window: int) -> Reach:
        """Whether anything but a recurrent state leads to an output from beyond `window` rows."""
        axes = self.packing.step_axes()
        cells = {name: (*[np.s_[:]] * axis, np.s_[:-window]) for name, axis in axes.items()}
        return self._reach(window + MARKED_STEPS, cells, carried=True)

    def worth_checking(self, count: int) -> NDArray:
        """The positions, among so many subjects, at which to compare a carried state's outputs.

        All, unless following the model's operations has shown that it neither branches on values
        nor looks back past its state. Then no rare subject can take another way through it.
        """
        if count > CHECKED and self.reach_past_state is self.reach_across_batch is Reach.NO:
            return np.linspace(0, count - 1, CHECKED).astype(int)
        return np.arange(count)

    def _reach(self, steps: int, cells: dict[str, tuple], carried: bool) -> Reach:
        """Whether these cells bear on the first sequence's last output."""
        whole = self.fixed_steps or not self.takes_prefixes
        x = np.nan_to_num(self.probe[:, : None if whole else steps])  # NaN is the mark
        batch, steps, _ = x.shape

        def watched(y: NDArray) -> NDArray:
            return self.axes.arrange(y, batch, steps)[0, -1]

        return self.predictor.reach(self._unpack(x, steps), cells, watched, carried)

    @property
    def cuts(self) -> set[int]:
        """The lengths at which the probe is cut short."""
        steps = self.probe.shape[1]
        return {min(cut, steps) for cut in (1, 2, steps // 2 + 1, max(steps - 1, 1), steps)}

    @cached_property
    def causal(self) -> bool:
        """Whether the output at a step is the last output of the sequence cut there."""
        return self.takes_prefixes and (not self.per_step or self._is_causal())

    def _require_finite(self, y: NDArray) -> None:
        if not np.isfinite(y).all():
            cause = "".join(f"reference[{column}] is nan. " for column in self._nan_columns[:1])
            raise InputError(
                f"The model gave NaN or an infinite output. {cause}Check its weights, and choose "
                "a reference that it can take."
            )

    def _is_causal(self) -> bool:
        if self.needs_mask and not self._ignores_probes_padding():
            return False
        cuts = self.cuts - {self.probe.shape[1]}
        return all(self.agree(self.raw(self.probe[:, :n].copy()), self.probed[:, :n]) for n in cuts)

    def _ignores_probes_padding(self) -> bool:
        return all(self.ignores_padding(self.probe[:, :n].copy()) for n in self.cuts)

    def _read(self, y: NDArray, other: Shape | None, per_step: bool | None) -> None:
        batch, steps, _ = self.probe.shape
        self.axes = read_axes((batch, steps), y.shape, other, per_step, self.packing.channels_first)
        self.per_step, self.outputs = self.axes.steps is not None, prod(self.axes.shape)
        self._classes = [1, *(size for size in self.axes.shape if size != 1)][-1]
        self.probed = self.axes.arrange(y, batch, steps).astype(float)

    def _unpack(self, x: NDArray, steps: int) -> dict[str, NDArray]:
        return self.packing.unpack(x, steps) | self._arguments.fill(len(x), steps, x.shape[1])

    def _forward(self, x: NDArray, steps: int, recurrence: Recurrence | None = None) -> NDArray:
        return self.predictor(self._unpack(x, steps), recurrence)

    def _try(self, steps: int) -> Shape | None:
        """The output's shape for another length, or None if the model does not take it."""
        if not steps:
            return None
        try:
            y = self._forward(self.probe.take(np.arange(steps), axis=1, mode="wrap"), steps)
        except InputError:
            return None
        # A reshape to (−1, columns) may succeed, and make another number of sequences.
        return y.shape if y.shape[:1] == self.probe.shape[:1] and np.isfinite(y).all() else None

    def _require_a_function(self) -> None:
        # State shows most on a short sequence, and after another input.
        short = self.probe[:, :1] if self.takes_prefixes else self.probe
        others = np.concatenate([short[:1], short[:-1]])[::-1]  # other company, other neighbours
        batches = (short, short, others, short)
        _, again, other, after_other = (self.raw(x.copy()).copy() for x in batches)
        if not self.agree(again, after_other):
            raise InputError(
                "The model gave two results for one input: it keeps state between calls, or "
                "draws random numbers in eval mode. Start each call from a fresh state."
            )
        self.require_unmixed(again[:-1], other[::-1][1:])
        self.require_unmixed(again[:1], self.raw(short[:1].copy()))


def _packed(packing: Packing, gradients: Arrays, like: NDArray) -> NDArray:
    """A gradient by the packed array, from those by the arguments that `unpack` makes of it."""
    parts = []
    for each in packing.fields:
        shape = len(like), 1 if each.static else like.shape[1], each.width
        part = gradients[each.name] if each.name in gradients else np.full(shape, np.nan)
        if each.name in gradients and packing.channels_first and not (each.static or each.flat):
            part = part.mT
        part = part.reshape(shape).astype(like.dtype, copy=False)
        parts.append(
            np.pad(part, [(0, 0), (0, like.shape[1] - 1), (0, 0)]) if each.static else part
        )
    return np.dstack(parts) if len(parts) > 1 else parts[0]
