"""Other libraries' models, explained unchanged, and timed beside shap at equal error."""

import os
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version

import numpy as np
import shap
import torch
from numpy.typing import NDArray

from benchmarks import harness
from benchmarks.explain_cases import ERROR, Game, kernel_shap
from benchmarks.own_models import FEATURES, HORIZON, MODELS, STEPS, Foreign, series

LONG_RUN = 16_000
LADDER = [300, 600, 1200, 2400, 4800, 9600]
LIBRARIES = ["lightgbm", "scikit-learn", "onnxruntime", "keras", "aeon", "pypots", "darts"]
Method = Callable[[int | None], list[NDArray]]


def cells_game(model: Foreign, rows: NDArray) -> Game:
    """Over the measured cells of one subject, through the library's own prediction."""
    active = ~np.isnan(rows).ravel()

    def value(masks: NDArray) -> NDArray:
        present = np.zeros((len(masks), rows.size), bool)
        present[:, active] = masks > 0.5
        x = np.where(present.reshape(-1, *rows.shape), rows, rows.dtype.type(model.reference))
        return model.predict(x).reshape(len(x), -1)

    return Game(value, active)


def permutation_shap(game: Game, coalitions: int) -> NDArray:
    explainer = shap.PermutationExplainer(game.value, np.zeros((1, game.players)), seed=0)
    options = {"max_evals": coalitions, "batch_size": coalitions, "silent": True}
    return explainer(np.ones((1, game.players)), **options).values[0]


class Race:
    """One model's games, with near-exact values to score methods by."""

    def __init__(self, model: Foreign) -> None:
        x = series(model.subjects, seed=1)[0]
        if np.isnan(model.reference):
            x[np.random.default_rng(1).random(x.shape) < 0.3] = np.nan
        self.games = [cells_game(model, rows) for rows in x]
        self.explain = partial(model.explain, x, players="cells", max_steps=STEPS)
        long = self.explain(budget=LONG_RUN, seed=99)
        self.truth, self.noise = self.rows(long.values), self.rows(long.standard_errors)
        own = model.predict(x).reshape(len(x), -1)
        self.outputs = own.shape[1]
        self.difference = np.abs(long.prediction.reshape(own.shape) - own).max()
        assert self.difference < 1e-5, "Seaglass's predictions are not the model's own"

    def rows(self, values: NDArray) -> list[NDArray]:
        by_cell = values.reshape(len(values), STEPS * FEATURES, -1)
        return [cells[game.active] for cells, game in zip(by_cell, self.games, strict=True)]

    def ours(self, budget: int | None) -> list[NDArray]:
        return self.rows(self.explain(budget=budget).values)

    def peer(self, method: Callable[..., NDArray]) -> Method:
        method(self.games[0], LADDER[0])  # shap compiles on its first call
        return lambda budget: [
            method(game, budget or "auto").reshape(game.players, -1) for game in self.games
        ]

    def run(self, method: Method, budget: int | None) -> tuple[float, float]:
        """Milliseconds a subject, and the error."""
        np.random.seed(0)  # noqa: NPY002  # shap's Kernel explainer has no other seed
        start = time.process_time()
        found = method(budget)
        spent = 1e3 * (time.process_time() - start) / len(found)
        games = zip(found, self.truth, self.noise, strict=True)
        errors = [(((f - t) ** 2).sum() - (n**2).sum()) / (t**2).sum() for f, t, n in games]
        return spent, float(np.mean(errors))

    def time_to_reach(self, method: Method, target: float) -> tuple[float, str]:
        """Milliseconds a subject, and > or < if the ladder's ends only bound them."""
        points = []
        for budget in LADDER:
            points.append(self.run(method, budget))
            if points[-1][1] <= target:
                break
        spent, error = points[-1]
        if error > target or len(points) == 1 or error <= 0:
            return spent, ">" if error > target else "<"
        times, errors = np.log(points[:-3:-1]).T
        return float(np.exp(np.interp(np.log(target), errors, times))), ""


def measure(name: str, model: Foreign) -> dict[str, object]:
    race = Race(model)
    kernel, target = race.run(race.peer(kernel_shap), None)
    permutation, their_bound = race.time_to_reach(race.peer(permutation_shap), target)
    ours, our_bound = race.time_to_reach(race.ours, target)
    default, default_error = race.run(race.ours, None)
    return {
        "model": name,
        "outputs": race.outputs,
        "subjects": model.subjects,
        "predictions differ by": f"{race.difference:.0e}" if race.difference else "0",
        "error": f"{target:.1e}",
        "shap Kernel: ms": f"{kernel:.1f}",
        "shap Permutation: ms": f"{their_bound}{permutation:.1f}",
        "Seaglass: ms": f"{our_bound}{ours:.1f}",
        "against the faster": f"**{min(kernel, permutation) / ours:.1f}×**",
        "by default: ms": f"{default:.1f}",
        "default error": f"{default_error:.1e}",
    }


def main() -> None:
    rows = []
    for name, build in MODELS.items():
        torch.manual_seed(0)
        model = build(*series(600))
        torch.set_num_threads(1)  # aeon starts Numba's threads, which raises torch's too
        rows.append(measure(name, model))
        assert torch.get_num_threads() == 1, f"{name} raised the number of threads"
    versions = ", ".join(f"{name} {version(name)}" for name in [*LIBRARIES, "transformers"])
    load = os.getloadavg()[1]
    beside = f"It ran beside other work, at a load average of {load:.0f}. " if load > 1.5 else ""
    harness.publish(
        "own_models_speed",
        "Other libraries' models",
        f"The `cells` game on {STEPS} steps × {FEATURES} generated features, by the "
        "[recipes](recipes.md#onnx-keras-and-other-libraries). "
        "The models are small and briefly trained, and PatchTST is "
        f"untrained, with large weights. The forecasters give {HORIZON} horizons of each feature. "
        "BRITS gets 30% of its cells as NaN, which is also its reference; the others' is 0. "
        "Times are processor time a subject, on one thread, from one run. Seaglass's are of its "
        "whole call, with its checks. shap is handed only the measured cells, and calls the "
        "library in batches: Kernel once a subject, and Permutation once a permutation.",
        "The error to reach is that of shap's Kernel explainer, by default but with `l1_reg=0`. "
        "The others' budgets double until they reach it, and the time is interpolated between the "
        f"last two. {ERROR} shap's TreeExplainer, which takes trees alone, is not timed.",
        harness.table(rows),
        f"{beside}The libraries were {versions}. aeon asks for an older numba and pandas, and ran "
        "with Seaglass's.",
    )
