"""A target for each entry of one mode, predicted from that entry's own slice of the sample.

The data are reduced to each entry's Gram matrix, so a sweep's cost does not grow with the samples.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from seaglass import limits
from seaglass.errors import InputError
from seaglass.tensor.regression.blocks import Block
from seaglass.tensor.regression.samples import khatri_rao, shares_of
from seaglass.tensor.weights import Weights


def check_size(entities: int, cells: int) -> None:
    """Refuse Gram matrices that would not fit in memory."""
    limits.require_room(
        entities * cells**2,
        f"The Gram matrices of {entities:,} entities with {cells:,} inputs each",
        "Use fewer entities or fields, or a shorter `window`.",
    )


class OwnInputs:
    """y is (samples, entries of x's `target_mode`), and NaN where it is not known."""

    dtype: np.dtype = np.dtype(float)

    def __init__(
        self,
        x: NDArray,
        y: NDArray,
        rows: NDArray | None,
        sample_weight: NDArray | None,
        target_mode: int,
    ) -> None:
        self.shape, self.target_mode = x.shape[1:], target_mode
        rows, shares = shares_of(len(x), rows, sample_weight)
        slices = np.moveaxis(x, target_mode + 1, 0)
        cells = slices[0, 0].size
        check_size(len(slices), cells)
        known = ~np.isnan(y[rows])
        if not (totals := shares @ known).any():
            raise InputError("No training sample has a known target.")

        # An entry's inputs and its target are the columns of one table, with the target last.
        self._means = np.zeros((len(slices), cells + 1))
        self._grams = np.zeros((len(slices), cells, cells))
        self._rights, variance = np.zeros((len(slices), cells)), 0.0
        for entry in np.flatnonzero(totals):
            own, weights = rows[known[:, entry]], shares[known[:, entry]]
            table = np.hstack(
                [slices[entry][own].reshape(-1, cells), y[own, entry, None]], dtype=float
            )
            self._means[entry] = table[0] + weights @ (table - table[0]) / totals[entry]
            table -= self._means[entry]
            table *= np.sqrt(weights / totals.sum())[:, None]
            moments = table.T @ table
            self._grams[entry], self._rights[entry] = moments[:-1, :-1], moments[-1, :-1]
            variance += moments[-1, -1]
        self._means[totals == 0] = np.average(self._means, axis=0, weights=totals)

        self.x_scale = math.sqrt(np.einsum("eii->", self._grams) / cells) or 1.0
        self.y_scale = math.sqrt(variance) or 1.0
        self._grams /= self.x_scale**2
        self._rights /= self.x_scale * self.y_scale
        self._variance = variance / self.y_scale**2

    def sweep(self, factors: list[NDArray], blocks: list[Block]) -> Iterator[tuple[int, float]]:
        """Replace each factor in turn by the best one, and yield its mode and the loss."""
        loadings, (entries, cells) = factors[self.target_mode], self._rights.shape
        rank, shared = len(loadings), [m for m in range(len(factors)) if m != self.target_mode]
        pairs = (loadings[:, None] * loadings).reshape(-1, entries)
        pooled = (pairs @ self._grams.reshape(entries, -1)).reshape(rank, rank, cells, cells)
        for place, mode in enumerate(shared):
            basis = _basis([factors[m] for m in shared], place)
            right = np.matvec(basis, loadings @ self._rights).ravel()
            normal = (basis[:, None] @ pooled @ basis.mT).swapaxes(1, 2).reshape(len(right), -1)
            u = blocks[mode].solve_normal(normal.copy(), right)
            factors[mode] = u.reshape(rank, -1)
            yield mode, self._variance + u @ (normal @ u - 2 * right)

        components = khatri_rao([factors[m] for m in shared], rank)
        grams, rights = components @ self._grams @ components.T, self._rights @ components.T
        loadings = blocks[self.target_mode].solve_entries(grams, rights, loadings)
        factors[self.target_mode] = loadings
        change = np.vdot(loadings.T, np.matvec(grams, loadings.T) - 2 * rights)
        yield self.target_mode, self._variance + change

    def intercept(self, weights: Weights) -> NDArray:
        """The best for these weights, which are in the data's units."""
        by_entry = np.moveaxis(weights.dense, self.target_mode, 0)
        return self._intercepts(by_entry.reshape(len(by_entry), -1))

    def ridge_path(self, ridges: list[float]) -> list[tuple[NDArray, float | NDArray]]:
        """A separate linear regression for each entry: the weights and intercepts at each ridge."""
        entries = len(self._grams)
        penalties = np.c_[ridges] / (entries * self.x_scale**2)
        solutions = np.zeros((len(ridges), *self._rights.shape))
        for entry, (gram, right) in enumerate(zip(self._grams, self._rights, strict=True)):
            values, vectors = np.linalg.eigh(gram)
            real = values > 1e-12 * values[-1]
            values, vectors = values[real], vectors[:, real]
            solutions[:, entry] = (right @ vectors) / (values + penalties) @ vectors.T
        solutions *= self.y_scale / self.x_scale
        others = np.delete(self.shape, self.target_mode)
        return [
            (np.moveaxis(w.reshape(entries, *others), 0, self.target_mode), self._intercepts(w))
            for w in solutions
        ]

    def _intercepts(self, weights: NDArray) -> NDArray:
        return self._means[:, -1] - np.vecdot(self._means[:, :-1], weights)


def _basis(factors: list[NDArray], place: int) -> NDArray:
    """Each component's cells when one factor is a unit vector: (rank, its size, cells)."""
    rank, size = factors[place].shape
    before, after = khatri_rao(factors[:place], rank), khatri_rao(factors[place + 1 :], rank)
    return np.einsum("rb,ij,ra->ribja", before, np.eye(size), after).reshape(rank, size, -1)
