"""What to evaluate next: more guesses for all players, or exact marginals for some."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.estimators.bias import TINY, Belief
from seaglass.attribution.estimators.kernel import MOST_FOR_TOLERANCE, StoppingRule

# By default a game stops at the first relative squared error, or at the second once it has cost
# so many coalitions.
FINE, COARSE, SHORT = 5e-4, 1e-2, 200
GROWTH = 2  # the most by which one round multiplies the cost, since plans rest on estimates
MARGIN = 0.85  # of the error that would do, so that few games need yet another round
EVENLY = 0.1  # of the mean count, which every player gets, in case the beliefs are wrong
LEADING = 12  # players
MARGINALS = 2**21  # numbers that one game keeps


def most_coalitions(rule: StoppingRule, players: int) -> int:
    """What one game may cost."""
    if rule.budget:
        return rule.budget
    return 2048 + 4 * players if rule.tolerance is None else MOST_FOR_TOLERANCE + 64 * players


@dataclass(frozen=True)
class Progress:
    """Where a game stands."""

    rule: StoppingRule
    pairs: int  # of coalitions, with their guesses
    counts: NDArray  # (players,): the pairs at which each player's marginal is exact
    spent: int
    pair_cost: int
    spread: NDArray  # (players, outputs): the variance of one pair's guesses
    belief: Belief
    size: float  # the sum of the squared values

    def plan(self) -> tuple[int, NDArray] | None:
        """The pairs and the counts to reach in the next round, or None if the game is done."""
        budget = most_coalitions(self.rule, len(self.counts))
        if self._suffices(self.pairs, self.counts, 1):
            return None
        limit = min(budget, GROWTH * self.spent)
        # Neyman's allocation: at its best, each kind of sample is as many as its deviation over
        # the root of its cost, times one factor. That factor is found by bisection.
        for_pairs = np.sqrt(self.spread.sum() / self.pair_cost)
        for_counts = np.sqrt(self.belief.scatter.sum(axis=1) / 2)
        unit = for_pairs + for_counts.max() + TINY
        most = max(MARGINALS // self.spread.size, 64)
        # These always get their share of exact marginals, which show how large biases are.
        leading = np.argsort(-for_counts.astype(np.float32), kind="stable")[:LEADING]
        low, high, affordable, enough = 0.0, np.log(64 * limit), None, None
        for _ in range(10):
            middle = (low + high) / 2
            factor = np.exp(middle) / unit
            counts = np.clip(factor * for_counts - self.belief.prior + 0.5, self.counts, most)
            counts = np.maximum(counts, EVENLY * counts.mean()).astype(int)
            pairs = max(self.pairs, _rounded(min(factor * for_pairs, most)), counts.max())
            counts[leading] = np.maximum(counts[leading], pairs // len(leading))
            if self._cost(pairs, counts) > limit:
                high = middle
            elif self._suffices(pairs, counts, MARGIN):
                high, enough = middle, (pairs, counts)
            else:
                low, affordable = middle, (pairs, counts)
        if affordable and self._cost(*affordable) < 1.02 * self.spent:
            affordable = None
        return enough or affordable or self._fill(limit)

    def _fill(self, limit: int) -> tuple[int, NDArray] | None:
        """Spend what no allocation fits on single exact marginals, where they gain most."""
        gain = (self.belief.variance(self.counts) - self.belief.variance(self.counts + 1)).sum(1)
        order = np.argsort(-gain.astype(np.float32), kind="stable")
        chosen = order[self.counts[order] < self.pairs][: min(limit - self.spent, self.spent) // 2]
        if len(chosen) < 0.01 * self.spent:
            return None
        return self.pairs, self.counts + np.isin(np.arange(len(gain)), chosen)

    def _cost(self, pairs: int, counts: NDArray) -> int:
        return self.spent + (pairs - self.pairs) * self.pair_cost + 2 * (counts - self.counts).sum()

    def _suffices(self, pairs: int, counts: NDArray, margin: float) -> bool:
        if self.rule.budget and self.rule.tolerance is None:
            return False
        variances = (self.spread / pairs + self.belief.variance(counts)) / margin
        if self.rule.tolerance is not None:
            return variances.max() <= self.rule.tolerance**2
        goal = COARSE if self._cost(pairs, counts) >= SHORT else FINE
        return variances.sum() <= goal * self.size + 1e-30


def _rounded(pairs: float) -> int:
    """To three binary digits, at which the sequence of chances is evenly spread."""
    unit = 2 ** max(int(pairs).bit_length() - 3, 0)
    return int(pairs) // unit * unit
