"""Logistic regression on tensors."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from seaglass.errors import InputError
from seaglass.tensor.estimators.base import DEFAULT_RIDGE, TensorEstimator, check_numbers
from seaglass.tensor.regression.losses import LogLoss, log_probabilities
from seaglass.tensor.regression.solver import CPRegression, Smoothness


class TensorClassifier(ClassifierMixin, TensorEstimator):
    """Logistic regression whose weight tensor has CP rank `rank` and is smooth over graphs.

        model = TensorClassifier(rank=2, graphs={1: sectors}).fit(X, labels)

    Two classes have one weight tensor, for the log odds of the second. More classes are one more
    mode, after X's, so that they share the other modes' factors, and a softmax gives their
    probabilities.

    The arguments are a `TensorRegressor`'s, but `rank` is by default one less than the number of
    classes, and `ridge` is 0.02: without one, classes that can be separated have no best fit.

    Fitted: `classes_`, `coef_`, `intercept_`, `factors_`, `scales_`, `converged_`, `objective_`
    and `n_iter_`.
    """

    def __init__(
        self,
        rank: int | None = None,
        *,
        graphs: Mapping[int, Any] | None = None,
        smoothness: Smoothness = 1.0,
        ridge: float = DEFAULT_RIDGE,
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
        """Fit to X (samples, *modes) and a class for each sample, and return the estimator."""
        x, labels, weights = self._validated(X, y, sample_weight)
        check_classification_targets(labels)
        classes = np.unique(labels[weights > 0])
        if len(classes) < 2:
            raise InputError(f"y has only one class, {classes[0]}. Give samples of two or more.")
        rank = len(classes) - 1 if self.rank is None else self.rank
        check_numbers("rank", [rank], Integral, 1)
        check_numbers("ridge", [self.ridge], Real, 0)
        members = labels == classes[1] if len(classes) == 2 else labels[:, None] == classes
        graphs, options = self._laplacians(x, members), self._options()
        self._check_smoothness(self.smoothness)
        problem = CPRegression(x, members, graphs, sample_weight=weights, loss=LogLoss)
        (fit,) = problem.path(rank, self.ridge, [self.smoothness], options)
        self.classes_ = classes
        return self._keep(problem, fit)

    def decision_function(self, X: ArrayLike) -> NDArray:
        """The log odds of the second of two classes, or else a column of logits for each class."""
        return self._scores(X)

    def predict_log_proba(self, X: ArrayLike) -> NDArray:
        """The logarithms of `predict_proba`."""
        logits = self._scores(X)
        return log_probabilities(logits.reshape(len(logits), -1))

    def predict_proba(self, X: ArrayLike) -> NDArray:
        """For each sample, the probability of each of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: ArrayLike) -> NDArray:
        """Each sample's most probable class."""
        likeliest = self.predict_log_proba(X).argmax(1)
        return self.classes_[likeliest]
