"""One target, or several, that are each predicted from the whole of a sample."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from seaglass.tensor.regression.blocks import Block
from seaglass.tensor.regression.designs import Design, InputDesign, TargetDesign
from seaglass.tensor.regression.losses import Loss
from seaglass.tensor.regression.samples import Samples, khatri_rao, shares_of
from seaglass.tensor.weights import Weights


class SharedInputs:
    """x is (samples, *modes). If y is (samples, targets), the targets are one more mode, last."""

    def __init__(
        self,
        x: NDArray,
        y: NDArray,
        rows: NDArray | None,
        sample_weight: NDArray | None,
        loss: type[Loss],
    ) -> None:
        self._x = x
        self._rows, shares = shares_of(len(x), rows, sample_weight)
        self._samples = Samples(x, self._rows, shares)
        self._loss = loss(y[self._rows].reshape(len(shares), -1).astype(float), shares)
        self.shape = x.shape[1:] + y.shape[1:]
        self.target_mode = x.ndim - 1 if y.ndim > 1 else None
        self.dtype = self._samples.dtype
        self.x_scale, self.y_scale = self._samples.scale, self._loss.scale

    def sweep(self, factors: list[NDArray], blocks: list[Block]) -> Iterator[tuple[int, float]]:
        """Replace each factor in turn by a better one, and yield its mode and the loss."""
        for mode, design in self._designs(factors):
            factors[mode], loss = self._loss.lower(design, blocks[mode], factors[mode])
            yield mode, loss

    def intercept(self, weights: Weights) -> NDArray:
        """The best for these weights, which are in the data's units and have none yet."""
        scores = weights.predict(self._x, self._rows)
        return self._loss.intercepts(scores.reshape(len(scores), -1)).reshape(scores.shape[1:])

    def _designs(self, factors: list[NDArray]) -> Iterator[tuple[int, Design]]:
        """Each is made from the factors as they are when its turn comes."""
        loadings = None if self.target_mode is None else factors[self.target_mode]
        for side in filter(None, (self._samples.outer, self._samples.inner)):
            kept = self._samples.keep(side, factors)
            for place, mode in enumerate(side):
                design = InputDesign(_contract(kept, [factors[m] for m in side], place), loadings)
                yield mode, design
        if self.target_mode is not None:
            yield self.target_mode, TargetDesign(design.components(factors[mode]))


def _contract(kept: NDArray, factors: list[NDArray], place: int) -> NDArray:
    """Contract all of a side's modes but one: (samples, rank, size)."""
    if len(factors) == 1:
        return kept
    rank = kept.shape[1]
    before, after = khatri_rao(factors[:place], rank), khatri_rao(factors[place + 1 :], rank)
    cells = kept.reshape(len(kept), rank, before.shape[1], -1, after.shape[1])
    others = (before[:, :, None] * after[:, None, :]).astype(kept.dtype)
    return np.einsum("nrbia,rba->nri", cells, others)
