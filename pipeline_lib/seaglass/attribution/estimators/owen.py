"""Shapley values as means of marginals, most of which are guessed. See docs/estimators.md."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.estimators.allocation import Progress, most_coalitions
from seaglass.attribution.estimators.bias import TINY, Misses
from seaglass.attribution.estimators.kernel import Estimate, StoppingRule

Asked = dict[int, NDArray]  # for some games, rows of coalitions of their active players
PILOT = 8  # pairs in the first round; a power of two
CHECKED, CHECKS = 8, 4  # the players that get exact marginals in that round, and how many each
COALITION_BYTES = 2**25  # in one round of a batch
MIX = 0.5


class MarginalGames(Protocol):
    """Games that can be asked for any coalitions, and may guess every player's marginal there."""

    keys: NDArray[np.uint64]  # (games,): the source of each game's randomness
    outputs: int
    active: NDArray[np.bool_]  # (games, players): False for a null player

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
        self.gaps = np.empty((0, outputs))  # its value less its complement's
        self.guesses = np.empty((0, players, outputs))  # the mean marginal of the two sides
        self.misses = Misses(players, outputs)
        self.spent = 0

    def run(self, rule: StoppingRule) -> Steps:
        """Play until the rule is met."""
        spare = most_coalitions(rule, self.players) - 2 * self.players - 2
        pilot = PILOT if self.guided or spare >= 2 * PILOT else 2
        self.starts = self.rng.integers(pilot, size=self.players)
        yield from self._draw(pilot)
        if self.guesses.any():
            yield from self._check_guesses()
        else:
            self.guided, self.misses.hidden[:] = False, 1
            affordable = (most_coalitions(rule, self.players) - self.spent - 2) // 2
            yield from self._play_exactly(1 * (self.rng.permutation(self.players) < affordable))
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
        guesses = (guesses[: len(drawn)] + guesses[len(drawn) :]) / 2
        guesses[~np.isfinite(guesses)] = 0
        self.spent += len(drawn) * self._pair_cost
        self.chances = np.append(self.chances, chances)
        self.coalitions = np.vstack([self.coalitions, drawn])
        self.gaps = np.vstack([self.gaps, values[: len(drawn)] - values[len(drawn) :]])
        self.guesses = np.vstack([self.guesses, guesses])

    @property
    def _pair_cost(self) -> int:
        return 2 * guess_cost(self.outputs) if self.guided else 2

    def _play_exactly(self, counts: NDArray, groups: NDArray | None = None) -> Steps:
        """Bring each player's exact marginals up to these counts.

        `groups` (rows, players) switches several players at once, in the first pairs in turn.
        Returns what each group's switch did, and what its members' guesses add up to.
        """
        more = counts - self.misses.counts
        player = np.arange(self.players).repeat(more)
        turn = np.arange(len(player)) - (more.cumsum() - counts)[player]
        # Players start at different pairs, or else their errors would all lean one way.
        pair = np.where(turn < PILOT, turn ^ self.starts[player], turn)
        pair = np.where(pair < len(self.gaps), pair, turn)
        groups = np.empty((0, self.players), bool) if groups is None else groups
        first = np.arange(len(groups)) % PILOT
        rows = self.coalitions[np.append(pair, first)]
        rows[np.arange(len(pair)), player] ^= True
        rows[len(pair) :] ^= groups
        ends = np.repeat([[True], [False]], self.players, axis=1)[
            : 0 if self.misses.counts.any() else 2
        ]
        values = yield _Request(np.vstack([rows, ~rows, ends]))
        self.spent += len(values)
        if len(ends):
            self.full, self.empty = values[-2:]
        gaps = values[: len(rows)] - values[len(rows) : 2 * len(rows)]
        moved = (gaps - self.gaps[np.append(pair, first)]) / 2
        towards = np.where(self.coalitions[pair, player], -1, 1)[:, None]
        self.misses.add(player, towards * moved[: len(pair)] - self.guesses[pair, player])
        signs = np.where(self.coalitions[first], -1.0, 1.0) * groups
        return moved[len(pair) :], np.einsum("gp,gpo->go", signs, self.guesses[first])

    def _check_guesses(self) -> Steps:
        """Play the leading players exactly, and look in groups for effects that no guess shows."""
        sizes = (self.guesses**2).mean(axis=0).sum(axis=1)
        counts = np.zeros(self.players, int)
        counts[np.argsort(-sizes.astype(np.float32), kind="stable")[:CHECKED]] = CHECKS
        dead = (sizes == 0) & (counts == 0)
        parts = self.rng.permutation(self.players) % PILOT == np.arange(PILOT)[:, None]
        parts &= ~dead & (counts == 0)
        groups = np.vstack([parts, np.tile(dead, (PILOT * dead.any(), 1))])
        moved, guessed = yield from self._play_exactly(counts, groups)
        missed = (moved - guessed) ** 2
        if dead.any():
            self.misses.hidden[dead] = missed[PILOT:].mean(axis=0) / dead.sum()
        belief = self.misses.belief(self.guesses.mean(axis=0), self.guesses.var(axis=0, ddof=1))
        # A group's members interact, so it must miss by far more than they would alone.
        usual = 16 * parts @ belief.scatter + 0.04 * guessed[:PILOT] ** 2 + 2e-3 * sizes.sum()
        excess = np.where(missed[:PILOT] > usual, missed[:PILOT], 0)
        self.misses.hidden += parts.T @ (excess / np.maximum(parts.sum(axis=1, keepdims=True), 1))

    def _progress(self, rule: StoppingRule) -> Progress:
        """Bring `values` and `variances` up to date."""
        pairs, mean = len(self.chances), self.guesses.mean(axis=0)
        belief = self.misses.belief(mean, self.guesses.var(axis=0, ddof=1))
        # Differences between neighbouring chances leave out what stratifying has removed.
        steps = np.diff(self.guesses[np.argsort(self.chances)], axis=0) / np.sqrt(2 * (pairs - 1))
        spread, doubt = (steps**2).sum(axis=0), belief.variance(self.misses.counts)
        self.variances = spread / pairs + doubt
        # What the values lack of the total goes to each by how its error varies with their sum's.
        together = np.einsum("rpo,ro->p", steps, steps.sum(axis=1)) / pairs
        weights = (
            (1 - MIX) * self.variances.sum(axis=1) + MIX * (together + doubt.sum(axis=1)) + TINY
        )
        values = mean + belief.bias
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
