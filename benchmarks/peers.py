"""The best of shap's and shapiq's explainers, and its time at a given error."""

import os
import pickle
import subprocess
import time
from collections.abc import Callable
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np
import shap
from numpy.typing import NDArray

from benchmarks.harness import ROOT
from benchmarks.truth import Game, kept, truths

SHAPIQ_PYTHON = os.environ.get("SHAPIQ_PYTHON", ROOT / "build/shapiq/bin/python")
MOST_TO_REGRESS, TIMED = 1000, 2
METHOD = (
    "The best peer is the quickest to reach Seaglass's error, of shap's Kernel (`l1_reg=0`) and "
    "Permutation explainers and shapiq 1.8's paired KernelSHAP, LeverageSHAP, OddSHAP and "
    "RegressionMSR (XGBoost). Each gets only the players that are not null, and a batched value "
    "function. All run on every game, at two budgets. "
    "Their times are from this run, on the two games nearest the mean size. Between "
    "the budgets, the one for an error is interpolated; beyond them, error is taken to fall as "
    f"1 / budget. Above {MOST_TO_REGRESS:,} players only Permutation is run, "
    "because the others solve for every player at once."
)
Peer = Callable[[Game, int, int], tuple[NDArray, float]]
"""From a game, a budget and a seed to the values and the seconds of processor time."""


def kernel(game: Game, budget: int, seed: int) -> tuple[NDArray, float]:
    np.random.seed(seed)  # noqa: NPY002  # it has no other seed
    start = time.process_time()
    explainer = shap.KernelExplainer(game.value, np.zeros((1, game.players)))
    values = explainer.shap_values(np.ones(game.players), nsamples=budget, l1_reg=0, silent=True)
    return values, time.process_time() - start


def permutation(game: Game, budget: int, seed: int) -> tuple[NDArray, float]:
    start = time.process_time()
    explainer = shap.PermutationExplainer(game.value, np.zeros((1, game.players)), seed=seed)
    found = explainer(np.ones((1, game.players)), max_evals=budget, batch_size=budget, silent=True)
    return found.values[0], time.process_time() - start


def shapiq(name: str, game: Game, budget: int, seed: int) -> tuple[NDArray, float]:
    """Its time is the worker's and the value function's, without the pipe at this end."""
    reply, spent = _ask((name, game.players, budget, seed)), 0.0
    while not isinstance(reply, tuple):
        start = time.process_time()
        values = game.value(reply).astype(float)
        spent += time.process_time() - start
        reply = _ask(values)
    return reply[0], reply[1] + spent


PEERS: dict[str, Peer] = {"shap Permutation": permutation, "shap Kernel": kernel} | {
    f"shapiq {name}": partial(shapiq, name)
    for name in ("KernelSHAP", "LeverageSHAP", "OddSHAP", "RegressionMSR")
}


class Field:
    """Some games, with their truths and the peers' errors, which are all kept under build/.

    `evaluations` is the cost of one game's truth. `ladder` is the peers' two budgets, in pairs of
    permutations; a game of n players has 2n + 1 coalitions in a pair.
    """

    def __init__(
        self, games: list[Game], evaluations: int, ladder: tuple[int, int] | None = None
    ) -> None:
        self.games, self.truths = games, truths(games, evaluations)
        self.players = round(np.mean([game.players for game in games]))
        self.ladder = ladder or (max(2, 200 // self.players), max(5, 1000 // self.players))
        self.evaluations, self._seconds = evaluations, cache(self._time)

    @cached_property
    def errors(self) -> dict[str, tuple[float, float]]:
        """Each peer's, at each budget."""
        return kept(self._errors, self.games, self.evaluations, self.ladder, *PEERS)

    @property
    def noise(self) -> float:
        """The truths' own relative squared error."""
        return float(np.mean([truth.noise for truth in self.truths]))

    def error(self, found: list[NDArray]) -> float:
        """The mean error of values for each game's active players."""
        return float(np.mean([t.error(f) for t, f in zip(self.truths, found, strict=True)]))

    def best(self, error: float) -> tuple[str, float]:
        """The peer that reaches this error soonest, and its seconds a game, timed now."""
        times = {name: self.seconds_at(name, error) for name in self.errors}
        return min(times.items(), key=lambda item: item[1])

    def seconds_at(self, name: str, error: float) -> float:
        (low, high), (coarse, fine) = self.ladder, self.errors[name]
        if low == high or error >= coarse:
            return self._seconds(name, low) * coarse / error
        if error <= fine:
            pairs = high * fine / error
        else:
            pairs = np.exp(np.interp(np.log(error), np.log([fine, coarse]), np.log([high, low])))
        # A peer's fixed costs are not multiplied.
        quick, slow = self._seconds(name, low), self._seconds(name, high)
        return float(quick + (slow - quick) * (pairs - low) / (high - low))

    def run(self, name: str, pairs: int) -> tuple[float, float]:
        """A peer's seconds a game, and its error."""
        _warm(name)
        runs = [
            PEERS[name](game, pairs * (2 * game.players + 1), 100 * pairs + seed)
            for seed, game in enumerate(self.games)
        ]
        errors = [truth.error(run[0]) for truth, run in zip(self.truths, runs, strict=True)]
        return float(np.mean([run[1] for run in runs])), float(np.mean(errors))

    def _time(self, name: str, pairs: int) -> float:
        if name == "shap Permutation" and pairs != self.ladder[0]:  # it repeats the same work
            return self._seconds(name, self.ladder[0]) * pairs / self.ladder[0]
        _warm(name)
        typical = sorted(self.games, key=lambda game: abs(game.players - self.players))[:TIMED]
        runs = [PEERS[name](game, pairs * (2 * game.players + 1), 0) for game in typical]
        return float(np.mean([seconds for _, seconds in runs]))

    def _errors(self) -> dict[str, tuple[float, float]]:
        found = {}
        for name in PEERS if self.players <= MOST_TO_REGRESS else ["shap Permutation"]:
            errors = {pairs: self.run(name, pairs)[1] for pairs in set(self.ladder)}
            if name == "shap Permutation":  # a mean of independent pairs, so the runs are pooled
                one = np.mean([pairs * error for pairs, error in errors.items()])
                errors = {pairs: one / pairs for pairs in errors}
            found[name] = errors[self.ladder[0]], errors[self.ladder[1]]
            assert min(found[name]) > 0, "the truth is too noisy: give it more evaluations"
        return found


def ratio(gain: float) -> str:
    return f"**{gain:,.{0 if gain >= 10 else 1}f}×**"


@cache
def _warm(name: str) -> None:
    """A first call imports and compiles."""
    PEERS[name](Game(lambda masks: np.sin(masks @ np.arange(12.0)), np.ones(12, bool)), 200, 0)


@cache
def _worker() -> subprocess.Popen:
    command = [SHAPIQ_PYTHON, "-I", Path(__file__).with_name("shapiq_worker.py")]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def _ask(message: object) -> object:
    pickle.dump(message, _worker().stdin)
    _worker().stdin.flush()
    return pickle.load(_worker().stdout)
