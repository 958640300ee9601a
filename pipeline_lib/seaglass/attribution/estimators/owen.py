"""Shapley values as means of marginals, most of which are guessed. See docs/estimators.md."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.estimators.allocation import Progress, most_coalitions
from seaglass.attribution.estimators.bias import TINY, Guesses, Misses
from seaglass.attribution.estimators.kernel import Estimate, StoppingRule

Asked = dict[int, NDArray]  # for some games, rows of coalitions of their active players
PILOT = 8  # pairs in the first round
CHECKED, CHECKS = 8, 4  # the players that get exact marginals in that round, and how many each
NOTICED = 2e-3  # the least share of the squared marginals that a group must hide to be searched
COALITION_BYTES = 2**25  # in one round of a batch
TOGETHER = 0.7  # the trust in how players' errors vary together, which few pairs show poorly


class MarginalGames(Protocol):
    """Games that can be asked for any coalitions, and may guess every player's marginal there."""

    keys: NDArray[np.uint64]  # (games,): the source of each game's randomness
    outputs: int
    active: NDArray[np.bool_]  # (games, players): False for a null player
    handicap: (
        NDArray  # (games,): how many times more players than usual it takes for guesses to pay
    )

    @property
    def differentiable(self) -> bool:
        """Whether `guesses` is worth asking."""

    def batches(self, chosen: NDArray, most: int) -> Iterator[list[int]]:
        """These games, in batches that are quick to play together."""

    def values(self, asked: Asked) -> Asked:
        """(rows, outputs) for each game."""

    def guesses(self, asked: Asked) -> dict[int, tuple[NDArray, NDArray]]:
        """The values, and marginals (rows, players, outputs) that may be wrong, or NaN."""


def guess_cost(outputs: int) -> int:
    """The coalitions that one with gradients counts for: each output needs a backward pass."""
    return 1 + 2 * outputs


def pilot_cost(outputs: int) -> int:
    """The least budget for a game with guesses."""
    return 2 + 2 * PILOT * (guess_cost(outputs) + 2) + 2 * CHECKED * CHECKS


@dataclass(frozen=True)
class _Request:
    coalitions: NDArray
    guess: bool = False


Steps = Generator[_Request, Any, Any]


class _Sample:
    """One game's estimate. It yields what it needs played, so that games can share batches."""

    def __init__(self, players: int, outputs: int, key: int, guided: bool) -> None:
        self.players, self.outputs, self.guided = players, outputs, guided
        self.rng = np.random.default_rng(key)
        self.shift = self.rng.random()
        self.chances = np.empty(0)  # (pairs,): of being in the pair's smaller side
        self.coalitions = np.empty((0, players), bool)  # that side
        self.played = np.empty((0, players), bool)  # whose marginal is exact there
        self.gaps = np.empty((0, outputs))  # its value less its complement's
        self.guesses = np.empty((0, players, outputs))  # the mean marginal of the two sides
        self.bends = np.zeros((players, outputs))  # their guesses when present, less when absent
        self.misses = Misses(players, outputs)
        self.spent = 2  # on the full and the empty coalition

    def run(self, rule: StoppingRule) -> Steps:
        """Play until the rule is met."""
        spare = most_coalitions(rule, self.players) - 2 * self.players - 2
        pilot = PILOT if self.guided or spare >= 2 * PILOT else 2
        self.full, self.empty = yield _Request(np.repeat([[True], [False]], self.players, axis=1))
        yield from self._draw(pilot)
        if self.guesses.any():
            yield from self._check_guesses(most_coalitions(rule, self.players))
        else:
            self.guided = False
            self.misses.hidden += (self.gaps**2).mean(axis=0) / self.players + TINY
            affordable = (most_coalitions(rule, self.players) - self.spent) // 2
            each = min(affordable, 2 * self.players)  # two show a player's own scatter
            turns = self.rng.permutation(self.players)
            yield from self._play_exactly(each // self.players + (turns < each % self.players))
        while plan := self._progress(rule).plan():
            yield from self._draw(plan[0])
            yield from self._play_exactly(plan[1])

    def _draw(self, pairs: int) -> Steps:
        """Add pairs. Their chances follow van der Corput's sequence, so all prefixes are even."""
        number = np.arange(len(self.chances), pairs)[:, None]
        chances = ((number >> np.arange(24) & 1) @ 0.5 ** np.arange(1, 25) + self.shift) % 1 / 2
        drawn = self.rng.random((len(chances), self.players)) < chances[:, None]
        answer = yield _Request(np.vstack([drawn, ~drawn]), self.guided)
        values, guesses = answer if self.guided else (answer, 0)
        guesses = np.broadcast_to(guesses, (2 * len(drawn), self.players, self.outputs))
        side, other = np.split(np.where(np.isfinite(guesses), guesses, 0), 2)
        self.bends += np.einsum("rp,rpo->po", 2.0 * drawn - 1, side - other)
        self.spent += len(drawn) * self._pair_cost
        self.chances = np.append(self.chances, chances)
        self.coalitions = np.vstack([self.coalitions, drawn])
        self.played = np.vstack([self.played, np.zeros_like(drawn)])
        self.gaps = np.vstack([self.gaps, values[: len(drawn)] - values[len(drawn) :]])
        self.guesses = np.vstack([self.guesses, (side + other) / 2])

    @property
    def _pair_cost(self) -> int:
        return 2 * guess_cost(self.outputs) if self.guided else 2

    def _switch(self, pair: NDArray, switched: NDArray) -> Steps:
        """How much each pair's value moves when these players (rows, players) change sides."""
        rows = self.coalitions[pair] ^ switched
        values = yield _Request(np.vstack([rows, ~rows]))
        self.spent += len(values)
        return (values[: len(rows)] - values[len(rows) :] - self.gaps[pair]) / 2

    def _play_exactly(self, counts: NDArray) -> Steps:
        """Bring each player's exact marginals up to these counts."""
        more = counts - self.misses.counts
        some, pairs = np.flatnonzero(more), len(self.gaps)
        # Each takes a run of unplayed pairs from its own start, or all would err the same way.
        runs = (self.rng.integers(pairs, size=self.players)[some, None] + np.arange(pairs)) % pairs
        free = ~self.played[runs, some[:, None]]
        pair, player = (
            runs[free & (free.cumsum(axis=1) <= more[some, None])],
            some.repeat(more[some]),
        )
        self.played[pair, player] = True
        switched = np.zeros((len(player), self.players), bool)
        switched[np.arange(len(player)), player] = True
        moved = yield from self._switch(pair, switched)
        towards = np.where(self.coalitions[pair, player], -1, 1)[:, None]
        self.misses.add(player, towards * moved - self.guesses[pair, player])

    def _check_guesses(self, budget: int) -> Steps:
        """Play the leading players exactly, and look in groups for effects that no guess shows."""
        sizes = (self.guesses**2).mean(axis=0).sum(axis=1)
        counts = np.zeros(self.players, int)
        counts[np.argsort(-sizes.astype(np.float32), kind="stable")[:CHECKED]] = CHECKS
        yield from self._play_exactly(counts)
        pair = np.arange(PILOT)
        if (dead := (sizes == 0) & (counts == 0)).any():
            moved = yield from self._switch(pair, dead)
            self.misses.hidden[dead] = (moved**2).mean(axis=0) / dead.sum()
        belief = self.misses.belief(self._summary()[0])
        lean = np.abs(belief.bias) + np.sqrt(belief.variance(counts))
        groups = self._split(np.array([~dead & (counts == 0)]))
        # A threshold's effect stays whole as its group is split, while interactions fade.
        while len(groups):
            signs = np.where(self.coalitions[pair], -1.0, 1.0) * groups
            guessed = np.einsum("gp,gpo->go", signs, self.guesses[pair])
            missed = ((yield from self._switch(pair, groups)) - guessed) ** 2
            usual = 16 * groups @ belief.scatter + (groups @ lean) ** 2 + 0.04 * guessed**2
            odd = (missed > usual + NOTICED * sizes.sum()).any(axis=1) & groups.any(axis=1)
            pair, groups, missed = pair[odd], groups[odd], missed[odd]
            members = groups.sum(axis=1, keepdims=True)
            if (members < PILOT).all() or self.spent + 4 * PILOT * len(groups) > budget:
                self.misses.hidden += groups.T @ (missed / members)
                return
            pair, groups = pair.repeat(PILOT), self._split(groups)

    def _split(self, groups: NDArray) -> NDArray:
        """Each group in PILOT random parts of equal size."""
        order = self.rng.permutation(self.players)
        part = groups[:, order].cumsum(axis=1)[:, order.argsort()] % PILOT
        parts = groups[:, None] & (part[:, None] == np.arange(PILOT)[:, None])
        return parts.reshape(-1, self.players)

    def _summary(self) -> tuple[Guesses, NDArray]:
        """Also deviations (pairs − 1, players, outputs), whose squares total a pair's variance."""
        order, pairs = np.argsort(self.chances), len(self.chances)
        mean, variance = self.guesses.mean(axis=0), self.guesses.var(axis=0, ddof=1)
        # Differences between neighbouring chances leave out what stratifying has removed.
        steps = np.diff(self.guesses[order], axis=0)
        # A guess is taken at the end where its player stands, which is mostly the likelier one.
        ends = np.diff((self.coalitions[order] - 0.5) * (1 - 2 * self.chances[order, None]), axis=0)
        tilt = np.einsum("rp,rpo->po", ends, steps) / ((ends**2).sum(axis=0)[:, None] + 0.5)
        unsigned = np.sqrt(variance.sum(axis=1, keepdims=True)) * (self.full - self.empty)
        traits = np.dstack([mean, self.bends, tilt, unsigned])
        return Guesses(mean, variance, self.bends / pairs, traits), steps / np.sqrt(2 * (pairs - 1))

    def _progress(self, rule: StoppingRule) -> Progress:
        """Bring `values` and `variances` up to date."""
        (guesses, steps), pairs = self._summary(), len(self.chances)
        belief = self.misses.belief(guesses)
        # A variance from few pairs is itself uncertain, as in Student's t.
        spread, doubt = (
            (steps**2).sum(axis=0) * (1 + 2 / pairs),
            belief.variance(self.misses.counts),
        )
        self.variances = spread / pairs + doubt
        # What the values lack of the total goes to each by how its error varies with their sum's.
        errors = np.vstack([steps / np.sqrt(pairs), belief.common.transpose(2, 0, 1)])
        together = np.einsum("rpo,ro->p", errors, errors.sum(axis=1)) - (errors**2).sum(axis=(0, 2))
        weights = self.variances.sum(axis=1) + TOGETHER * together + TINY
        values = guesses.mean + belief.bias
        lack = self.full - self.empty - values.sum(axis=0)
        self.values = values + weights[:, None] / weights.sum() * lack
        size = (self.values**2).sum()
        return Progress(
            rule, pairs, self.misses.counts, self.spent, self._pair_cost, spread, belief, size
        )


def estimate_into(
    found: Estimate,
    games: MarginalGames,
    chosen: NDArray,
    rule: StoppingRule,
    guided: bool,
    advance: Callable[[int], object] = lambda done: None,
) -> None:
    """Write the Shapley values of the chosen games into `found`. If `guided`, use guesses."""
    players = games.active.sum(axis=1)
    most = int(players[chosen].max(initial=1))
    for batch in games.batches(
        chosen, max(COALITION_BYTES // (most * most_coalitions(rule, most)), 1)
    ):
        samples = {
            game: _Sample(players[game], games.outputs, games.keys[game], guided) for game in batch
        }
        _run_together(games, {game: sample.run(rule) for game, sample in samples.items()})
        for game, sample in samples.items():
            place = game, np.flatnonzero(games.active[game])
            found.values[place] = sample.values
            found.standard_errors[place] = np.sqrt(sample.variances)
            found.full[game], found.empty[game] = sample.full, sample.empty
            found.coalitions[game] = sample.spent
        advance(len(batch))


def _run_together(games: MarginalGames, running: dict[int, Steps]) -> None:
    requests = {game: next(steps) for game, steps in running.items()}
    while requests:
        guess, plain = (
            {game: each.coalitions for game, each in requests.items() if each.guess == wanted}
            for wanted in (True, False)
        )
        for game, answer in (games.guesses(guess) | games.values(plain)).items():
            try:
                requests[game] = running[game].send(answer)
            except StopIteration:
                del requests[game]
