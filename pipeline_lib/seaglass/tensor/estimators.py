"""Tensor regression as scikit-learn estimators."""

import math
import warnings
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from seaglass.errors import InputError
from seaglass.tensor.forecasting.settings import RANKS, RIDGES, SMOOTHNESSES
from seaglass.tensor.regression import search
from seaglass.tensor.regression.folds import dates_of, folds_of
from seaglass.tensor.regression.graphs import laplacians
from seaglass.tensor.regression.solver import CPRegression, Fit, Smoothness, SolverOptions

DEFAULT_RIDGE = 0.02
_INPUT = {"allow_nd": True, "dtype": [np.float64, np.float32]}


class _TensorEstimator(RegressorMixin, BaseEstimator):
    graphs: Mapping[int, Any] | None
    shape: Sequence[int] | None
    restarts: int
    max_iter: int
    tol: float
    random_state: Any

    def predict(self, X: ArrayLike, from_factors: bool = False) -> NDArray:
        """One prediction for each sample of X, whose samples are shaped as in `fit`.

        With `from_factors` the dense weights are never built. The result is the same.
        """
        check_is_fitted(self)
        x = self._shaped(validate_data(self, X, reset=False, **_INPUT))
        fitted = tuple(len(factor) for factor in self.factors_)
        if x.shape[1:] != fitted:
            raise InputError(f"X's samples have shape {x.shape[1:]}, but {fitted} were fitted.")
        return self._weights.predict_from_factors(x) if from_factors else self._weights.predict(x)

    @property
    def coef_(self) -> NDArray:
        """The weight tensor, in the shape of one sample."""
        check_is_fitted(self)
        return self._weights.dense

    def coefficient(self, *index: int) -> float:
        """One entry of `coef_`, straight from the factors."""
        check_is_fitted(self)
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

    def _prepare(self, X: ArrayLike, y: ArrayLike) -> tuple[NDArray, NDArray, dict, SolverOptions]:
        _check("restarts", [self.restarts], Integral, 1)
        _check("max_iter", [self.max_iter], Integral, 1)
        _check("tol", [self.tol], Real, 0)
        x, target = validate_data(self, X, y, y_numeric=True, **_INPUT)
        x = self._shaped(x)
        if not x.size:
            raise InputError(f"X has shape {x.shape}. Every mode needs at least one entry.")
        seed = int(np.random.default_rng(self.random_state).integers(2**63))
        options = SolverOptions(self.restarts, self.max_iter, self.tol, seed)
        return x, target, laplacians(self.graphs, x.shape[1:]), options

    def _check_smoothness(self, smoothness: Smoothness) -> None:
        if not isinstance(smoothness, Mapping):
            smoothness = {0: smoothness}
        elif set(smoothness) != set(self.graphs or {}):
            raise InputError(
                f"smoothness names modes {list(smoothness)}, but the graphs are for modes "
                f"{list(self.graphs or {})}. Give one λ for each graph."
            )
        _check("smoothness", list(smoothness.values()), Real, 0)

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


class TensorRegressor(_TensorEstimator):
    """Linear regression whose weight tensor has CP rank `rank` and is smooth over graphs.

    X has the shape (samples, *modes), such as (windows, lags, stocks, fields):

        model = TensorRegressor(rank=2, graphs={1: sectors}).fit(X, y)

    Args:
        rank: How many rank-one tensors the weights are a sum of.
        graphs: Maps a mode (from 0, samples aside) to an adjacency matrix, dense or sparse, a
            list of edges (i, j[, weight]) or a group label for each entry.
        smoothness: λ, which pulls neighbours' weights together: one for all graphs, or {mode: λ}.
        ridge: The penalty on the factors' size. By default 0 where there is no graph and the
            samples determine the weights, otherwise 0.02. No penalty depends on the data's units.
        shape: Folds flat rows, as a pipeline hands them on, into tensors.
        restarts: How many starting points to try.
        max_iter: The most sweeps over the modes in one fit.
        tol: A fit ends when a sweep improves the objective by less than this share.
        random_state: Seeds the starting points.

    Fitted: `coef_`, `intercept_`, `factors_`, `scales_`, `ridge_`, `converged_`, `objective_`
    (after each block update of the best restart) and `n_iter_` (the sweeps of all restarts).
    """

    def __init__(
        self,
        rank: int = 1,
        *,
        graphs: Mapping[int, Any] | None = None,
        smoothness: Smoothness = 1.0,
        ridge: float | None = None,
        shape: Sequence[int] | None = None,
        restarts: int = 3,
        max_iter: int = 500,
        tol: float = 1e-5,
        random_state: Any = None,
    ) -> None:
        self.rank = rank
        self.graphs = graphs
        self.smoothness = smoothness
        self.ridge = ridge
        self.shape = shape
        self.restarts = restarts
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to X (samples, *modes) and y (samples,), both finite, and return the estimator."""
        _check("rank", [self.rank], Integral, 1)
        _check("ridge", [self.ridge or 0], Real, 0)
        x, y, graphs, options = self._prepare(X, y)
        self._check_smoothness(self.smoothness)
        sizes = x.shape[1:]
        unknowns = min(self.rank * (sum(sizes) - len(sizes) + 1), math.prod(sizes))
        determined = not graphs and len(x) >= 1.5 * unknowns
        default = 0.0 if determined else DEFAULT_RIDGE
        self.ridge_ = default if self.ridge is None else self.ridge
        problem = CPRegression(x, y, graphs)
        (fit,) = problem.path(self.rank, self.ridge_, [self.smoothness], options)
        return self._keep(problem, fit)


class TensorRegressorCV(_TensorEstimator):
    """A `TensorRegressor` whose rank, ridge and λ are chosen by cross-validation.

    Every combination of `ranks`, `ridges` and `smoothnesses` is tried, and each λ starts from the
    fit of the one before it. The other arguments are a `TensorRegressor`'s.

    `cv` is a number of folds or any scikit-learn splitter. With `time_order`, folds are scored only
    on rows later than those they fit; by default that holds when X is rolling windows, scaled or
    not, or X or y has dates for an index. Otherwise each of `fit`'s `groups` stays in one fold.

    Fitted, besides a `TensorRegressor`'s: `best_params_` and `cv_results_`.
    """

    def __init__(
        self,
        *,
        graphs: Mapping[int, Any] | None = None,
        ranks: Sequence[int] = RANKS,
        ridges: Sequence[float] = RIDGES,
        smoothnesses: Sequence[Smoothness] = SMOOTHNESSES,
        cv: Any = 5,
        time_order: bool | None = None,
        shape: Sequence[int] | None = None,
        restarts: int = 1,
        max_iter: int = 200,
        tol: float = 1e-4,
        random_state: Any = None,
    ) -> None:
        self.graphs = graphs
        self.ranks = ranks
        self.ridges = ridges
        self.smoothnesses = smoothnesses
        self.cv = cv
        self.time_order = time_order
        self.shape = shape
        self.restarts = restarts
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Search the grid, refit its best point on all of X and y, and return the estimator.

        X is (samples, *modes) and y is (samples,). `groups` has a label for each sample.
        """
        for name in ("ranks", "ridges", "smoothnesses"):
            if np.ndim(values := getattr(self, name)) != 1 or not len(values):
                raise InputError(f"{name} must list the values to try, not {values!r}.")
        _check("ranks", self.ranks, Integral, 1)
        _check("ridges", self.ridges, Real, 0)
        dates = dates_of(y, X)
        x, y, graphs, options = self._prepare(X, y)
        for smoothness in self.smoothnesses:
            self._check_smoothness(smoothness)
        grid = search.ParameterGrid(self.ranks, self.ridges, self.smoothnesses if graphs else [0.0])
        folds = folds_of(self.cv, x, y, groups, dates, self.time_order)
        points = search.surface(x, y, graphs, folds, grid, options)
        best = search.best_point(points)
        self.cv_results_ = {name: points[name].to_numpy() for name in points}
        self.best_params_ = search.settings_of(best)
        self.ridge_ = best["ridge"]
        problem = CPRegression(x, y, graphs)
        return self._keep(problem, search.refit(problem, best, grid, options))


def _check(name: str, values: Sequence[Any], kind: Any, least: int) -> None:
    for value in values:
        if not (isinstance(value, kind) and least <= value < math.inf):
            number = "a whole number" if kind is Integral else "a number"
            raise InputError(f"{name} must be {number} of {least} or more, not {value!r}.")
