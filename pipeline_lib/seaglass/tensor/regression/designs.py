"""The scores as a linear function of one factor, and the least-squares problem that this makes.

`solve` minimises Σ_n weights[n] · ‖response[n] − scores[n] − intercepts‖² plus the block's penalty.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from seaglass.tensor.regression.blocks import Block


@dataclass(frozen=True)
class InputDesign:
    """For the factor of one of x's modes."""

    cells: NDArray  # x, contracted with its other modes' factors: (samples, rank, size)
    loadings: NDArray | None  # the targets' factor, (rank, targets), if there are several

    def components(self, factor: NDArray) -> NDArray:
        """Each component's score, before the targets' loadings: (samples, rank)."""
        return np.vecdot(self.cells, factor.astype(self.cells.dtype)).astype(float, copy=False)

    def scores(self, factor: NDArray) -> NDArray:
        """(samples, targets), without intercepts."""
        loadings = np.ones((len(factor), 1)) if self.loadings is None else self.loadings
        return self.components(factor) @ loadings

    def solve(self, block: Block, weights: NDArray, response: NDArray, start: NDArray) -> NDArray:
        """The best factor."""
        cells, response = _whitened(self.cells, weights), _whitened(response, weights)
        if self.loadings is not None:
            # The scores span at most `rank` directions among the targets, so only those count.
            directions, loadings = np.linalg.qr(self.loadings.T)
            scale = math.sqrt(len(loadings))  # a block takes the mean over its rows
            cells = cells[:, None] * (scale * loadings[:, :, None]).astype(cells.dtype)
            response = scale * response @ directions
        return block.solve(cells.reshape(response.size, -1), response.ravel(), start)


@dataclass(frozen=True)
class TargetDesign:
    """For the factor of the targets' mode."""

    components: NDArray  # (samples, rank)

    def scores(self, factor: NDArray) -> NDArray:
        """(samples, targets), without intercepts."""
        return self.components @ factor

    def solve(self, block: Block, weights: NDArray, response: NDArray, start: NDArray) -> NDArray:
        """The best factor."""
        components, response = _whitened(self.components, weights), _whitened(response, weights)
        gram, rights = components.T @ components, response.T @ components
        return block.solve_entries(gram / len(weights), rights / len(weights), start)


Design = InputDesign | TargetDesign


def _whitened(values: NDArray, weights: NDArray) -> NDArray:
    """Centred and scaled, so that a plain mean of squares is the weighted sum, less intercepts."""
    flat = values.reshape(len(values), -1)
    flat = flat - (weights / weights.sum()).astype(flat.dtype) @ flat
    flat *= np.sqrt(len(weights) * weights)[:, None].astype(flat.dtype)
    return flat.reshape(values.shape)
