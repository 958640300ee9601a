"""A fitted linear model whose weight tensor is a sum of outer products."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from seaglass.tensor.regression.samples import khatri_rao


def inner_products(x: NDArray, weights: NDArray, rows: NDArray | None = None) -> NDArray:
    """⟨weights, sample⟩ for the chosen rows, without copying them."""
    if rows is not None:
        return inner_products(x[rows.min() : rows.max() + 1], weights)[rows - rows.min()]
    modes = list(range(1, x.ndim))
    return np.einsum(x, [0, *modes], weights, modes, [0])


@dataclass(frozen=True)
class Weights:
    """W = Σ_r scales[r] · factors[0][:, r] ∘ factors[1][:, r] ∘ …, and an intercept."""

    scales: NDArray  # (rank,), largest first
    factors: list[NDArray]  # (size, rank) for each mode; columns of norm 1, or 0 with their scale
    intercept: float = 0.0

    @classmethod
    def of(cls, factors: list[NDArray], unit: float) -> "Weights":
        """Fix the scale, order and sign: a column's largest entry is positive, but in mode 0."""
        norms = [np.linalg.norm(factor, axis=0) for factor in factors]
        columns = [f / np.where(norm > 0, norm, 1) for f, norm in zip(factors, norms, strict=True)]
        for factor in columns[1:]:
            largest = np.take_along_axis(factor, np.abs(factor).argmax(0, keepdims=True), axis=0)
            signs = np.where(largest < 0, -1, 1)
            factor *= signs
            columns[0] *= signs
        scales = unit * np.prod(norms, axis=0)
        order = np.argsort(-scales, kind="stable")
        return cls(scales[order], [factor[:, order] for factor in columns])

    @cached_property
    def dense(self) -> NDArray:
        """The whole weight tensor, in the shape of one sample."""
        first, *rest = self.factors
        others = khatri_rao([factor.T for factor in rest], len(self.scales))
        return (first * self.scales @ others).reshape([len(factor) for factor in self.factors])

    def coefficient(self, index: tuple[int, ...]) -> float:
        """One entry of the weight tensor, without building it."""
        rows = [factor[i] for factor, i in zip(self.factors, index, strict=True)]
        return float(np.prod(rows, axis=0) @ self.scales)

    def predict(self, x: NDArray, rows: NDArray | None = None) -> NDArray:
        """The predictions for all of x, or for these rows of it."""
        return inner_products(x, self.dense, rows) + self.intercept

    def predict_from_factors(self, x: NDArray) -> NDArray:
        """The same predictions, by contracting x with one factor at a time."""
        *rest, last = self.factors
        parts = x @ last
        for factor in reversed(rest):
            parts = np.einsum("...ir,ir->...r", parts, factor)
        return parts @ self.scales + self.intercept
