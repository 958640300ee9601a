"""Fitting a few weights on fixed features, by the training loss and a penalty."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from torch import Tensor

from seaglass.models.loss import step_losses
from seaglass.settings import Task

PRIOR_VARIANCE = 0.008  # of a standardised feature's weight
LEAST_SPREAD = 0.3  # so that a feature which hardly varies is not blown up
REWEIGHTINGS = 2


@dataclass(frozen=True)
class Targets:
    """Labels (rows,), and how many independent labels each is worth."""

    y: Tensor
    weights: Tensor
    task: Task

    def loss(self, logits: Tensor) -> Tensor:
        """The weighted sum of the rows' losses."""
        return step_losses(logits, self.y, self.task) @ self.weights


def minimise(loss: Callable[[Tensor], Tensor], start: Tensor, iterations: int = 30) -> Tensor:
    """The weights at which a smooth, convex `loss` is least, by L-BFGS."""

    def with_gradient(flat: NDArray) -> tuple[float, NDArray]:
        weights = torch.from_numpy(flat).to(start).view_as(start).requires_grad_()
        (gradient,) = torch.autograd.grad(total := loss(weights), weights)
        return total.item(), gradient.double().numpy().ravel()

    flat, limit = start.double().numpy().ravel(), {"maxiter": iterations, "maxcor": iterations}
    found = minimize(with_gradient, flat, method="L-BFGS-B", jac=True, options=limit)
    return torch.from_numpy(found.x).to(start).view_as(start)


def grouped_ridge(
    features: Tensor, groups: Tensor, base: Tensor, targets: Targets
) -> tuple[Tensor, Tensor]:
    """The weights (features, outputs) and the intercept to add to the logits `base`.

    Few inputs matter much. So after each fit, each of the `groups` of features gets a prior
    variance in proportion to the size of its weights, which tends towards the group lasso.
    """
    shares = targets.weights / targets.weights.sum()
    centre = shares @ features
    features = features - centre
    spread = (shares @ features.square()).sqrt() + LEAST_SPREAD
    features /= spread
    sizes = torch.ones(len(groups))
    weights = torch.zeros(len(groups) + 1, base.shape[1])  # the last row is the intercept
    for _ in range(1 + REWEIGHTINGS):
        prior = (PRIOR_VARIANCE * torch.cat([sizes + 0.1, torch.tensor([10.0])])).sqrt()[:, None]

        def loss(scaled: Tensor, prior: Tensor = prior) -> Tensor:
            w = scaled * prior
            return targets.loss(base + features @ w[:-1] + w[-1]) + scaled[:-1].square().sum() / 2

        weights = minimise(loss, weights / prior) * prior
        norms = groups.bincount(weights[:-1].square().sum(1)).sqrt()
        sizes = (norms / norms.mean().clamp(min=1e-9))[groups]
    raw = weights[:-1] / spread[:, None]
    return raw, weights[-1] - centre @ raw
