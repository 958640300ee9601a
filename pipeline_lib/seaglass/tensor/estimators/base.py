"""What the tensor estimators share: their checks, their fitted weights and their scores."""

import math
import warnings
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from seaglass.errors import InputError
from seaglass.tensor.regression.graphs import laplacians
from seaglass.tensor.regression.solver import CPRegression, Fit, Smoothness, SolverOptions

DEFAULT_RIDGE = 0.02
_INPUT = {"allow_nd": True, "dtype": [np.float64, np.float32]}


class TensorEstimator(BaseEstimator):
    """A model that is linear in a tensor, with weights of low CP rank."""

    graphs: Mapping[int, Any] | None
    shape: Sequence[int] | None
    restarts: int
    max_iter: int
    tol: float
    random_state: Any

    def _scores(self, X: ArrayLike, from_factors: bool = False) -> NDArray:
        check_is_fitted(self)
        x = self._shaped(validate_data(self, X, reset=False, **_INPUT))
        fitted = tuple(len(factor) for factor in self.factors_[: self._weights.target_mode])
        if x.shape[1:] != fitted:
            raise InputError(f"X's samples have shape {x.shape[1:]}, but {fitted} were fitted.")
        return self._weights.predict_from_factors(x) if from_factors else self._weights.predict(x)

    @property
    def coef_(self) -> NDArray:
        """The weight tensor, in the shape of one sample. Several are stacked along a first axis."""
        check_is_fitted(self)
        dense = self._weights.dense
        return dense if self._weights.target_mode is None else np.moveaxis(dense, -1, 0)

    def coefficient(self, *index: int) -> float:
        """One entry of `coef_`, straight from the factors."""
        check_is_fitted(self)
        if self._weights.target_mode is not None:
            index = (*index[1:], index[0])
        return self._weights.coefficient(index)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def _shaped(self, x: NDArray) -> NDArray:
        if self.shape is None:
            return x
        if math.prod(self.shape) != x[0].size:
            raise InputError(f"X has {x[0].size} values a sample, which is not shape={self.shape}.")
        if x.ndim - 1 == len(self.shape) and x.shape[1:] != tuple(self.shape):
            raise InputError(
                f"X's samples have shape {x.shape[1:]}, and folding them into shape={self.shape} "
                "would mix their modes. Transpose X, or leave shape out."
            )
        return x.reshape(len(x), *self.shape)

    def _validated(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, **y_checks: bool
    ) -> tuple[NDArray, NDArray, NDArray]:
        x, target = validate_data(self, X, y, **y_checks, **_INPUT)
        x = self._shaped(x)
        if not x.size:
            raise InputError(f"X has shape {x.shape}. Every mode needs at least one entry.")
        return x, target, _checked_weights(sample_weight, len(x))

    def _options(self) -> SolverOptions:
        check_numbers("restarts", [self.restarts], Integral, 1)
        check_numbers("max_iter", [self.max_iter], Integral, 1)
        check_numbers("tol", [self.tol], Real, 0)
        seed = int(np.random.default_rng(self.random_state).integers(2**63))
        return SolverOptions(self.restarts, self.max_iter, self.tol, seed)

    def _laplacians(self, x: NDArray, y: NDArray) -> dict:
        return laplacians(self.graphs, x.shape[1:] + y.shape[1:])

    def _check_smoothness(self, smoothness: Smoothness) -> None:
        if not isinstance(smoothness, Mapping):
            smoothness = {0: smoothness}
        elif set(smoothness) != set(self.graphs or {}):
            raise InputError(
                f"smoothness names modes {list(smoothness)}, but the graphs are for modes "
                f"{list(self.graphs or {})}. Give one λ for each graph."
            )
        check_numbers("smoothness", list(smoothness.values()), Real, 0)

    def _keep(self, problem: CPRegression, fit: Fit) -> Self:
        self._weights = weights = problem.weights(fit)
        self.factors_, self.scales_ = weights.factors, weights.scales
        self.intercept_ = weights.intercept
        self.n_iter_, self.converged_ = fit.sweeps, fit.converged
        self.objective_ = np.array(fit.objective)
        if not fit.converged:
            warnings.warn(
                f"The fit has not converged in {self.max_iter} sweeps. Raise max_iter or the "
                "ridge, or lower the rank.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self


def _checked_weights(sample_weight: ArrayLike | None, count: int) -> NDArray:
    weights = np.asarray(1.0 if sample_weight is None else sample_weight, dtype=float)
    if weights.shape not in ((), (count,)):
        raise InputError(
            f"`sample_weight` has shape {weights.shape}. Give one for each of X's {count} samples."
        )
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("A `sample_weight` is negative, missing or infinite. Give 0 or more.")
    if not weights.any():
        raise InputError("Every `sample_weight` is zero. Give some samples a weight.")
    return np.broadcast_to(weights, count)


def check_numbers(name: str, values: Sequence[Any], kind: Any, least: int) -> None:
    """Refuse a setting unless each of its values is a finite number of this kind and size."""
    for value in values:
        if not (isinstance(value, kind) and least <= value < math.inf):
            number = "a whole number" if kind is Integral else "a number"
            raise InputError(f"{name} must be {number} of {least} or more, not {value!r}.")
