"""Which estimator each game gets. docs/estimators.md has the measurements behind the limits."""

from collections.abc import Callable

import numpy as np

from seaglass.attribution.estimators import design, kernel, owen
from seaglass.attribution.estimators.kernel import Estimate, StoppingRule
from seaglass.attribution.estimators.sample import Games
from seaglass.errors import InputError

GUESSED_FROM = 64  # players, beyond which gradients beat Kernel SHAP on one output
SOLVED_UP_TO = 1024  # players, beyond which Kernel SHAP's solve costs more than it gains


def estimate(
    games: Games,
    marginals: owen.MarginalGames | None,
    rule: StoppingRule,
    advance: Callable[[int], object] = lambda done: None,
) -> Estimate:
    """The Shapley values of all the games. `marginals` is the same games, if they offer those.

    `advance` is told how many more are done.
    """
    players = games.active.sum(axis=1)
    guessed = np.zeros(len(players), bool)
    least = np.array([2 * design.least_pairs(n) + 2 for n in range(players.max(initial=0) + 1)])
    least = least[players]
    if marginals:
        cost = marginals.handicap * owen.guess_cost(games.outputs) / owen.guess_cost(1)
        guessed = players > GUESSED_FROM * cost
        guessed &= guessed.any() and marginals.differentiable
        pilot = owen.pilot_cost(games.outputs)
        least = np.where(guessed, np.minimum(least, pilot), least)
        guessed &= (rule.budget or pilot) >= pilot
    if rule.budget is not None and rule.budget < least.max(initial=0):
        raise InputError(
            f"A budget of {rule.budget} is too small for {players[least.argmax()]} players: "
            f"the least budget is {least.max()}."
        )
    sampled = ~guessed & (players > SOLVED_UP_TO) & bool(marginals)
    found = kernel.estimate(games, rule, advance, np.flatnonzero(~guessed & ~sampled))
    for chosen, guided in ((guessed, True), (sampled, False)):
        if marginals and chosen.any():
            owen.estimate_into(found, marginals, np.flatnonzero(chosen), rule, guided, advance)
    return found
