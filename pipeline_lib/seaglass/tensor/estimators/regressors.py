"""Tensor regression, with given penalties or with those that cross-validation finds."""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array

from seaglass.errors import InputError
from seaglass.tensor.estimators.base import DEFAULT_RIDGE, TensorEstimator, check_numbers
from seaglass.tensor.forecasting.settings import RANKS, RIDGES, SMOOTHNESSES
from seaglass.tensor.regression import search
from seaglass.tensor.regression.folds import dates_of, folds_of
from seaglass.tensor.regression.solver import CPRegression, Smoothness


class _Regressor(MultiOutputMixin, RegressorMixin, TensorEstimator):
    def predict(self, X: ArrayLike, from_factors: bool = False) -> NDArray:
        """A prediction for each sample of X, shaped as in `fit`, and for each of several targets.

        With `from_factors` the dense weights are never built. The result is the same.
        """
        return self._scores(X, from_factors)

    def _prepare(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[NDArray, NDArray, NDArray]:
        x, y, weights = self._validated(X, y, sample_weight, y_numeric=True, multi_output=True)
        targets = check_array(y, ensure_2d=False, dtype=float, input_name="y")
        return x, targets.ravel() if targets.size == len(x) else targets, weights


class TensorRegressor(_Regressor):
    """Linear regression whose weight tensor has CP rank `rank` and is smooth over graphs.

    X has the shape (samples, *modes), such as (windows, lags, stocks, fields):

        model = TensorRegressor(rank=2, graphs={1: sectors}).fit(X, y)

    A y of shape (samples, targets) makes the targets one more mode, after X's, so that they share
    the other modes' factors.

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

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to X (samples, *modes) and y (samples[, targets]), and return the estimator."""
        check_numbers("rank", [self.rank], Integral, 1)
        check_numbers("ridge", [self.ridge or 0], Real, 0)
        x, y, weights = self._prepare(X, y, sample_weight)
        graphs, options = self._laplacians(x, y), self._options()
        self._check_smoothness(self.smoothness)
        sizes = x.shape[1:]
        unknowns = min(self.rank * (sum(sizes) - len(sizes) + 1), math.prod(sizes))
        determined = not graphs and np.count_nonzero(weights) >= 1.5 * unknowns
        default = 0.0 if determined else DEFAULT_RIDGE
        self.ridge_ = default if self.ridge is None else self.ridge
        problem = CPRegression(x, y, graphs, sample_weight=weights)
        (fit,) = problem.path(self.rank, self.ridge_, [self.smoothness], options)
        return self._keep(problem, fit)


class TensorRegressorCV(_Regressor):
    """A `TensorRegressor` whose rank, ridge and λ are chosen by cross-validation.

    Every combination of `ranks`, `ridges` and `smoothnesses` is tried, and each λ starts from the
    fit of the one before it. By default λ runs from 10 down to 0, and then up by tens for as long
    as the largest is best. The other arguments are a `TensorRegressor`'s.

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
        smoothnesses: Sequence[Smoothness] | None = None,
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

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Search the grid, refit its best point on all of X and y, and return the estimator.

        X is (samples, *modes) and y is (samples[, targets]). `groups` has a label for each sample.
        `sample_weight` counts in the fits and in the validation errors.
        """
        smoothnesses = SMOOTHNESSES if self.smoothnesses is None else self.smoothnesses
        listed: dict[str, Any] = {
            "ranks": self.ranks,
            "ridges": self.ridges,
            "smoothnesses": smoothnesses,
        }
        for name, values in listed.items():
            if np.ndim(values) != 1 or not len(values):
                raise InputError(f"{name} must list the values to try, not {values!r}.")
        check_numbers("ranks", self.ranks, Integral, 1)
        check_numbers("ridges", self.ridges, Real, 0)
        dates = dates_of(y, X)
        x, y, weights = self._prepare(X, y, sample_weight)
        graphs, options = self._laplacians(x, y), self._options()
        for smoothness in smoothnesses:
            self._check_smoothness(smoothness)
        grid = search.ParameterGrid(
            self.ranks,
            self.ridges,
            smoothnesses if graphs else [0.0],
            extends=self.smoothnesses is None,
        )
        folds = folds_of(self.cv, x, y, groups, dates, self.time_order)
        points = search.surface(x, y, graphs, folds, grid, options, sample_weight=weights)
        best = search.best_point(points)
        self.cv_results_ = {name: points[name].to_numpy() for name in points}
        self.best_params_ = search.settings_of(best)
        self.ridge_ = best["ridge"]
        problem = CPRegression(x, y, graphs, sample_weight=weights)
        return self._keep(problem, search.refit(problem, best, grid, options))
