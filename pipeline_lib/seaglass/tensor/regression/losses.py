"""What a fit minimises besides its penalties, and one factor's step downhill.

Scores are (samples, targets). Each loss is taken at the intercepts that suit the scores best.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from seaglass.tensor.regression.blocks import Block
from seaglass.tensor.regression.designs import Design

MOST_HALVINGS = 30
MOST_NEWTON_STEPS = 50
LEAST_CURVATURE = 1e-6  # a sample that is far from every boundary has next to none


class SquaredError:
    """The mean squared error, as a share of the targets' mean variance."""

    def __init__(self, y: NDArray, shares: NDArray) -> None:
        self.shares, self._mean = shares, shares @ y
        changes = y - y[0]  # exactly zero for a constant
        changes -= shares @ changes
        self.scale = math.sqrt(self._mean_square(changes)) or 1.0
        self._y = changes / self.scale

    def lower(self, design: Design, block: Block, factor: NDArray) -> tuple[NDArray, float]:
        """The best factor, and its loss."""
        factor = design.solve(block, self.shares / self._y.shape[1], self._y, factor)
        residuals = self._y - design.scores(factor)
        return factor, self._mean_square(residuals - self.shares @ residuals)

    def intercepts(self, scores: NDArray) -> NDArray:
        """For scores in the units of y."""
        return self._mean - self.shares @ scores

    def _mean_square(self, values: NDArray) -> float:
        return float(np.vdot(self.shares[:, None] * values, values)) / values.shape[1]


class LogLoss:
    """The mean log loss. y has an indicator for each class, or only for the second of two."""

    scale = 1.0

    def __init__(self, y: NDArray, shares: NDArray) -> None:
        self.shares, self._y = shares, y
        self._classes = y if y.shape[1] > 1 else np.hstack([1 - y, y])
        priors = np.log(shares @ self._classes)
        self._prior_logits = priors if y.shape[1] > 1 else np.diff(priors)

    def lower(self, design: Design, block: Block, factor: NDArray) -> tuple[NDArray, float]:
        """A better factor by one step of reweighted least squares, and its loss."""
        scores = design.scores(factor)
        intercepts, loss = self._profile(scores)
        p = self._probabilities(scores + intercepts)
        # Newton's weight for two classes. For more it bounds the Hessian, so they can share it.
        curvature = np.maximum(min(p.shape[1], 2) * (p * (1 - p)).max(1), LEAST_CURVATURE)
        response = scores + (self._y - p) / curvature[:, None]
        step = design.solve(block, self.shares * curvature / 2, response, factor) - factor
        factor, objective = _downhill(
            lambda f: self._profile(design.scores(f))[1] + block.costs(f).sum(),
            factor,
            step,
            loss + block.costs(factor).sum(),
        )
        return factor, objective - block.costs(factor).sum()

    def intercepts(self, scores: NDArray) -> NDArray:
        """Those with the least loss."""
        return self._profile(scores)[0]

    def _profile(self, scores: NDArray) -> tuple[NDArray, float]:
        """The best intercepts, by Newton's method, and the loss there."""

        def loss_at(intercepts: NDArray) -> float:
            logs = log_probabilities(scores + intercepts)
            return float(-self.shares @ np.vecdot(self._classes, logs))

        intercepts = self._prior_logits - self.shares @ scores
        loss = loss_at(intercepts)
        for _ in range(MOST_NEWTON_STEPS):
            p = self._probabilities(scores + intercepts)
            downwards = self.shares @ (self._y - p)
            hessian = np.diag(self.shares @ p) - (p.T * self.shares) @ p
            step = np.linalg.lstsq(hessian, downwards, rcond=1e-10)[0]
            intercepts, loss = _downhill(loss_at, intercepts, step, loss)
            if step @ downwards < 1e-9:
                break
        return intercepts, loss

    def _probabilities(self, logits: NDArray) -> NDArray:
        return np.exp(log_probabilities(logits)[:, -logits.shape[1] :])


Loss = SquaredError | LogLoss


def log_probabilities(logits: NDArray) -> NDArray:
    """(samples, classes). A single column of logits is the log odds of the second of two."""
    if logits.shape[1] == 1:
        return -np.logaddexp(0, logits * [1, -1])
    return log_softmax(logits, axis=1)


def _downhill(
    objective: Callable[[NDArray], float], start: NDArray, step: NDArray, before: float
) -> tuple[NDArray, float]:
    """Halve the step until it does not raise the objective. The point, and the objective there."""
    for _ in range(MOST_HALVINGS):
        if (value := objective(start + step)) <= before + 1e-12:
            return start + step, value
        step = step / 2
    return start, before
