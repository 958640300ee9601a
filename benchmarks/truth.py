"""A game, and Shapley values for it that owe nothing to Seaglass's estimators."""

import hashlib
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.harness import ROOT

SCORED = 56
METHOD = (
    "Error is the mean of ‖φ̂ − φ‖² / ‖φ‖² over games. φ comes from exact marginal contributions to "
    "many stratified coalitions and their complements, with none of Seaglass's code, and its own "
    f"variance is subtracted. A game of more than {SCORED} players is scored on about that many, "
    "drawn by their size in a pilot run and weighted by the inverse of their chance."
)


@dataclass(frozen=True)
class Game:
    """A function from masks (rows, players) to values, over the players that are not null."""

    value: Callable[[NDArray], NDArray]
    active: NDArray

    @property
    def players(self) -> int:
        return int(self.active.sum())


@dataclass(frozen=True)
class Truth:
    """Near-exact values of the `scored` players, each of which stands for `weights` players."""

    scored: NDArray
    weights: NDArray
    values: NDArray
    variances: NDArray

    @classmethod
    def of(cls, game: Game, evaluations: int) -> "Truth":
        """Owen's formula: a player's mean marginal, when the others are present with a chance q."""
        rng = np.random.default_rng(0)
        chance = _chances(game, rng)
        scored = np.flatnonzero(rng.random(game.players) < chance)
        strata = max(evaluations // (4 * (len(scored) + 1)), 1)
        draws = np.array(
            [
                [_paired_marginals(game, scored, (k + u) / (2 * strata), rng) for u in two]
                for k, two in enumerate(rng.random((strata, 2)))
            ]
        )
        variances = draws.var(axis=1, ddof=1).mean(axis=0) / (2 * strata)
        return cls(scored, 1 / chance[scored], draws.mean(axis=(0, 1)), variances)

    @property
    def noise(self) -> float:
        """Its own relative squared error."""
        return float(self.weights @ self.variances / (self.weights @ self.values**2))

    def error(self, found: NDArray) -> float:
        """The relative squared error of values for all of the game's players."""
        squares = (found[self.scored] - self.values) ** 2 - self.variances
        return float(self.weights @ squares / (self.weights @ (self.values**2 - self.variances)))


def kept(work: Callable[[], Any], games: list[Game], *key: object) -> Any:
    """The result of `work`, kept under build/ for as long as the games give the same values."""
    probes = [
        game.value(np.random.default_rng(0).random((4, game.players)) < 0.5) for game in games
    ]
    name = hashlib.sha256(repr((np.round(probes, 4).tolist(), key)).encode()).hexdigest()
    path = ROOT / "build" / "games" / f"{name[:20]}.pickle"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(work()))
    return pickle.loads(path.read_bytes())


def truths(games: list[Game], evaluations: int) -> list[Truth]:
    return [kept(lambda g=g: Truth.of(g, evaluations), [g], evaluations, SCORED) for g in games]


def _paired_marginals(game: Game, scored: NDArray, q: float, rng: np.random.Generator) -> NDArray:
    coalition = rng.random(game.players) < q
    masks = np.tile(coalition, (len(scored) + 1, 1))
    masks[np.arange(1, len(masks)), scored] ^= True
    values, mirrored = game.value(np.vstack([masks, ~masks])).astype(float).reshape(2, -1)
    gains = (values[1:] - values[0]) - (mirrored[1:] - mirrored[0])
    return np.where(coalition[scored], -gains, gains) / 2


def _chances(game: Game, rng: np.random.Generator) -> NDArray:
    """Half of the draws go to players by their size, and half to any player."""
    if game.players <= SCORED:
        return np.ones(game.players)
    sizes = np.abs(_paired_marginals(game, np.arange(game.players), 0.4, rng))
    return np.minimum(SCORED / 2 * (sizes / sizes.sum() + 1 / game.players), 1)
