"""A fitted linear model whose weight tensor is a sum of outer products."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from seaglass.tensor.regression.samples import khatri_rao


def inner_products(
    x: NDArray, weights: NDArray, rows: NDArray | None = None, target_mode: int | None = None
) -> NDArray:
    """⟨weights, sample⟩ for the chosen rows, without copying them.

    The weights' `target_mode` is not summed over, and gives a column for each target. If x has
    that mode too, each target reads its own slice.
    """
    if rows is not None:
        span = x[rows.min() : rows.max() + 1]
        return inner_products(span, weights, None, target_mode)[rows - rows.min()]
    result = [0] if target_mode is None else [0, target_mode + 1]
    modes = list(range(1, weights.ndim + 1))
    return np.einsum(x, list(range(x.ndim)), weights, modes, result, optimize=x.ndim <= len(modes))


@dataclass(frozen=True)
class Weights:
    """W = Σ_r scales[r] · factors[0][:, r] ∘ factors[1][:, r] ∘ …, and an intercept."""

    scales: NDArray  # (rank,), largest first
    factors: list[NDArray]  # (size, rank) for each mode; columns of norm 1, or 0 with their scale
    intercept: float | NDArray = 0.0  # one for each target, if there are several
    target_mode: int | None = None  # one of x's modes, or one more after them

    @classmethod
    def of(cls, factors: list[NDArray], unit: float, target_mode: int | None = None) -> "Weights":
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
        return cls(scales[order], [factor[:, order] for factor in columns], 0.0, target_mode)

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
        return inner_products(x, self.dense, rows, self.target_mode) + self.intercept

    def predict_from_factors(self, x: NDArray) -> NDArray:
        """The same predictions, by contracting x with one factor at a time."""
        if self.target_mode is not None and self.target_mode < x.ndim - 1:
            return self.predict(x)  # each target reads few cells, so the factors save nothing
        *rest, last = self.factors[: x.ndim - 1]
        parts = x @ last
        for factor in reversed(rest):
            parts = np.einsum("...ir,ir->...r", parts, factor)
        loadings = self.scales if self.target_mode is None else (self.factors[-1] * self.scales).T
        return parts @ loadings + self.intercept
