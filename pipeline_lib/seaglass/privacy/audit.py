"""A lower bound on ε from an attack (Steinke, Nasr and Jagielski 2023).

Each canary joins the data with chance ½, and we then guess which did from the release alone.
A bound above the claimed ε shows a fault. One below it does not prove privacy.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.stats import binom
from torch import Tensor, nn

from seaglass.errors import InputError
from seaglass.privacy.accounting.epsilon import epsilon_of
from seaglass.privacy.accounting.mechanisms import Mechanism
from seaglass.privacy.dp_sgd.descent import descend
from seaglass.privacy.dp_sgd.examples import ExampleSampler
from seaglass.privacy.dp_sgd.losses import Separable
from seaglass.privacy.dp_sgd.plan import DpSgdPlan
from seaglass.privacy.noise import poisson_sample

SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Audit:
    """An attack's result. A `lower_bound` above `claimed_epsilon` shows a fault."""

    canaries: int
    guesses: int
    correct: int
    claimed_epsilon: float
    lower_bound: float  # with 95% confidence


def audit(plan: DpSgdPlan, delta: float, canaries: int = 1000, guesses: int = 200) -> Audit:
    """Attack the real sampling, clipping, noise and optimiser of `plan`. It needs no data.

    The canaries are the worst case: each pushes one weight of its own, far harder than the clip.
    """

    def weights(members: NDArray) -> NDArray:
        with torch.random.fork_rng(devices=[]):
            module = nn.Linear(canaries, 1, bias=False)
        nn.init.zeros_(module.weight)
        x = 100 * plan.clip * torch.eye(canaries)[members]
        model = descend(module, ExampleSampler(x, torch.zeros(len(x))), Separable(_push_up), plan)
        return next(model.parameters()).detach()[0].numpy()

    return _attack(weights, [plan.mechanism], delta, canaries, guesses)


def audit_sum(
    release: Callable[[bool], float],
    mechanisms: Sequence[Mechanism],
    delta: float,
    canaries: int = 1000,
    guesses: int = 200,
) -> Audit:
    """Attack any noisy sum that claims to cost `mechanisms`.

    `release(present)` runs the real clipping and noise once, on made-up units with or without one
    worst-case unit. It gives a number that is higher when that unit seems present. A small sum has
    no room for many canaries, so each gets a release of its own; on disjoint units, these together
    have the ε of one.
    """

    def evidence(members: NDArray) -> NDArray:
        return np.array([release(bool(each)) for each in np.isin(np.arange(canaries), members)])

    return _attack(evidence, mechanisms, delta, canaries, guesses)


def _attack(
    evidence: Callable[[NDArray], NDArray],
    mechanisms: Sequence[Mechanism],
    delta: float,
    canaries: int,
    guesses: int,
) -> Audit:
    """Guess that the canaries with the most evidence joined, and those with the least did not."""
    if not 1 <= guesses <= canaries:  # a canary that was guessed twice would void the bound
        raise InputError(f"guesses must be from 1 to the {canaries:,} canaries, not {guesses:,}.")
    members = poisson_sample(canaries, 0.5)
    ranked = np.isin(np.argsort(evidence(members), kind="stable"), members)
    half = guesses // 2
    correct = int((~ranked[:half]).sum() + ranked[half - guesses :].sum())
    bound = epsilon_lower_bound(canaries, guesses, correct, delta)
    return Audit(canaries, guesses, correct, epsilon_of(mechanisms, delta), bound)


def epsilon_lower_bound(canaries: int, guesses: int, correct: int, delta: float) -> float:
    """The largest ε under which so many correct guesses would be too unlikely."""

    def p_value(epsilon: float) -> float:
        right = binom(guesses, 1 / (1 + math.exp(-epsilon)))
        short_by = np.arange(1, correct + 1)
        near_misses = right.pmf(correct - short_by).cumsum() / short_by
        return right.sf(correct - 1) + 2 * canaries * delta * near_misses.max(initial=0)

    if p_value(0) > SIGNIFICANCE:
        return 0.0
    return brentq(lambda epsilon: p_value(epsilon) - SIGNIFICANCE, 0, 30)


def _push_up(outputs: Tensor, y: Tensor) -> Tensor:
    return -outputs[:, 0]
