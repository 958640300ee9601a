"""Kernel SHAP for many games at once. It knows nothing of torch or of time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.chunks import alike, blocks
from seaglass.attribution.estimators import controls, design
from seaglass.attribution.estimators.sample import DUMMY, Games, Sample, Solution
from seaglass.errors import InputError

MOST_FOR_TOLERANCE = 2**16  # coalitions, where a tolerance comes without a budget
ROUNDING = 1e-5  # of a game's gaps: smaller residuals count as none
GROWTH = 1.35  # of the sample, from one round to the next


@dataclass(frozen=True)
class StoppingRule:
    """When sampling stops.

    A budget alone is spent in full. With neither a budget nor a tolerance, a game stops once its
    variance is below what `shap` would reach with its 2·players + 2,048 coalitions.
    """

    budget: int | None = None
    tolerance: float | None = None
    margin: float = 1.4
    """By which the default aims to beat shap's variance, since it can only estimate both."""

    def __post_init__(self) -> None:
        if self.tolerance is not None and not self.tolerance > 0:
            raise InputError(f"tolerance must be above 0, not {self.tolerance}.")

    def rounds(self, players: int) -> list[int]:
        """The numbers of pairs at which sampling may stop."""
        usual = 2 * players + (2048 if self.tolerance is None else MOST_FOR_TOLERANCE)
        most = min(int(self.budget or usual) // 2 - 1, design.all_pairs(players))
        if self.tolerance is None and (self.budget or most == design.all_pairs(players)):
            return [most]
        # Stopping at a tolerance favours error bars that came out small, so they must be steady.
        spare = controls.SPARE_PAIRS * (1 if self.tolerance is None else 4)
        rounds = [players + max(players // 2, spare)]
        while rounds[-1] < most:
            rounds.append(int(rounds[-1] * GROWTH))
        return [*rounds[:-1], most]

    def excess(self, pairs: int, found: Solution) -> NDArray:
        """How many times too large each game's variances still are."""
        games, _, players = found.variances.shape
        most = self.rounds(players)[-1]
        if pairs == most:
            return np.zeros(games)
        largest = found.variances.max(axis=(1, 2))
        if self.tolerance is not None:
            # A term that few coalitions show may not have been drawn yet.
            excess = (largest + found.unseen) / self.tolerance**2
        else:
            now, at_most = (design.solver(players, most, used).noise for used in (pairs, most))
            # shap draws mostly very small and very large coalitions, which costs it this factor.
            unevenness = (np.log(players) + np.euler_gamma) / 3
            shaps = found.uncontrolled * at_most / now * unevenness
            excess = self.margin * found.variances.sum(axis=(1, 2)) / (shaps + controls.TINY)
        # No residuals at all prove little: such a game goes on, in case its terms are just rare.
        return np.where(largest <= ROUNDING**2 * pairs * found.unseen, np.inf, excess)


@dataclass(frozen=True)
class Estimate:
    """Shapley values, and what they cost."""

    values: NDArray  # (games, players, outputs)
    standard_errors: NDArray
    empty: NDArray  # (games, outputs): the value of the empty coalition
    full: NDArray
    coalitions: NDArray  # (games,): how many were evaluated


def mix(keys: NDArray, numbers: NDArray) -> NDArray[np.uint64]:
    """New keys, as if random, from keys and counters (SplitMix64)."""
    z = keys + (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def estimate(
    games: Games,
    rule: StoppingRule,
    advance: Callable[[int], object] = lambda done: None,
    among: NDArray | None = None,
) -> Estimate:
    """The Shapley values of all games, or of those `among`. `advance` hears how many are done."""
    count, players = games.active.shape
    values, errors = np.zeros((2, count, players + 1, games.outputs))  # the last is for DUMMY
    empty, full = np.zeros((2, count, games.outputs))
    found = Estimate(values, errors, empty, full, np.zeros(count, int))
    for chosen, player_of in _batches(games, np.arange(count) if among is None else among, rule):
        _sample(games, chosen, player_of, rule, found)
        advance(len(chosen))
    return replace(found, values=values[:, :-1], standard_errors=errors[:, :-1])


def _batches(games: Games, among: NDArray, rule: StoppingRule) -> Iterator[tuple[NDArray, NDArray]]:
    """Batches of games that share a design, with their active players in random order.

    Each game has its own order, so that a shared design does not repeat one error in all.
    """
    active = games.active.sum(axis=1)
    # Large designs are slow to factorise, so they come in a few sizes, padded with dummy players.
    multiple = np.where((active > 64) & (rule.budget is None), 2 ** np.frexp(active)[1] // 16, 1)
    for count, group in alike((-(-active // multiple) * multiple)[among]):
        columns = games.outputs + 32 * games.costly  # of gaps and of controls, roughly
        size = (rule.rounds(count)[-1] + games.active.shape[1]) * columns + count**2 // 8
        for block in blocks(len(group), size):
            chosen = among[group[block]]
            player_of = np.full((len(chosen), count), DUMMY)
            player_of[np.arange(count) < active[chosen, None]] = np.nonzero(games.active[chosen])[1]
            order = mix(games.keys[chosen, None], np.arange(count)).argsort(axis=1)
            yield chosen, np.take_along_axis(player_of, order, axis=1)


def _sample(
    games: Games, chosen: NDArray, player_of: NDArray, rule: StoppingRule, found: Estimate
) -> None:
    """Sample in rounds, each game until it is accurate enough, and write it into `found`."""
    players = player_of.shape[1]
    if not players:
        found.full[chosen] = games.play(chosen, player_of, np.ones((1, 1), bool))[:, 0, 0]
        found.empty[chosen], found.coalitions[chosen] = found.full[chosen], 2
        return
    rounds = rule.rounds(players)
    sample = Sample(games, chosen, player_of, rounds)
    due = np.zeros(len(chosen))  # the pairs before which a game is not worth solving again
    for pairs in rounds:
        now = np.flatnonzero(due <= pairs)
        if not len(now):
            continue
        sample.extend(np.flatnonzero(due < np.inf), pairs)
        solution = sample.solve(now)
        place = chosen[now, None], player_of[now]
        found.values[place] = solution.values.mT
        found.standard_errors[place] = np.sqrt(solution.variances).mT
        found.coalitions[chosen[now]] = 2 * pairs + 2
        excess = rule.excess(pairs, solution)
        hoped = np.minimum(pairs * np.minimum(excess / GROWTH, 3), rounds[-1])
        due[now] = np.where(excess <= 1, np.inf, hoped)
        if np.isinf(due).all():
            break
    found.full[chosen], found.empty[chosen] = sample.ends.swapaxes(0, 1)
