"""Whether a planted cause comes first, beside integrated gradients and occlusion."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from captum.attr import IntegratedGradients
from numpy.typing import NDArray

from benchmarks import cohorts, harness
from benchmarks.explain_cases import Case
from benchmarks.sequence_cases import SEED, Run
from seaglass.models.supervised import Problem
from seaglass.settings import Columns, Training

SUBJECTS, STEPS, SIGNALS, HELD_OUT = 2000, 12, 6, 200
STATIC = SIGNALS  # the column after the signals
Cells = tuple[list[int], list[int]]  # steps and columns


def early_draw(x: NDArray, drawn: NDArray) -> tuple[NDArray, Cells, int]:
    """Each plant gives the label's score, the cells of the cause, and how many must lead."""
    drawn[:, 1, 0] = True
    return x[:, 1, 0], ([1], [0]), 1


def static_fact(x: NDArray, drawn: NDArray) -> tuple[NDArray, Cells, int]:
    return x[:, 0, STATIC], ([0], [STATIC]), 1


def trend(x: NDArray, drawn: NDArray) -> tuple[NDArray, Cells, int]:
    slope = x[:, 0, 0].copy()
    x[:, :, 0] = x[:, :, 0] / 2 + slope[:, None] * np.linspace(-1, 1, STEPS)
    return slope, (list(range(STEPS)), [0] * STEPS), 1


def only_together(x: NDArray, drawn: NDArray) -> tuple[NDArray, Cells, int]:
    drawn[:, 6:, 0], drawn[:, 8:, 1] = False, False
    drawn[:, 6, 0], drawn[:, 8, 1] = True, True
    return x[:, 6, 0] * x[:, 8, 1], ([6, 8], [0, 1]), 2


CAUSES = {
    "one draw at step 1, among later ones of its column": early_draw,
    "a static fact": static_fact,
    "a trend (any of its draws counts)": trend,
    "the product of two draws (both must lead)": only_together,
}


def trained(plant: Callable) -> tuple[Case, Cells, int, float]:
    """A plain GRU with its held-out subjects, the cause, and the model's test AUC."""
    rng = np.random.default_rng(SEED)
    x = rng.standard_normal((SUBJECTS, STEPS, SIGNALS + 1))
    x[:, :, STATIC] = x[:, :1, STATIC]
    drawn = rng.random(x.shape) < 0.4
    drawn[:, :, STATIC] = True
    score, cause, leaders = plant(x, drawn)
    table = pd.DataFrame(np.where(drawn, x, np.nan).reshape(-1, SIGNALS + 1)).add_prefix("x")
    table["subject"], table["step"] = np.indices((SUBJECTS, STEPS)).reshape(2, -1)
    table["label"] = (score + rng.normal(0, 0.1, SUBJECTS) > 0.4).astype(int).repeat(STEPS)
    problem = Problem.of(table, Columns(subject="subject", time="step", label="label"), seed=SEED)
    folder = harness.ROOT / "build" / "causes" / plant.__name__
    model = cohorts.trained(folder, lambda: problem, Training(blend=False))
    case = Case.measured(model, problem, HELD_OUT)
    flagged = case.module(torch.from_numpy(case.x))[:, -1, 0].numpy() > 0
    return case.take(flagged), cause, leaders, problem.scores(model)["test_auc"]


def integrated_gradients(case: Case) -> list[NDArray]:
    x = torch.from_numpy(case.x)
    method = IntegratedGradients(lambda x: case.module(x)[:, -1, 0].sigmoid())
    by_input = method.attribute(x, torch.from_numpy(case.reference).expand_as(x)).numpy()
    return [
        np.bincount(case.owners(s, "cells")[:, case.group_of].ravel(), cells.ravel())[
            case.sequence_game(s, "cells").active
        ]
        for s, cells in enumerate(by_input)
    ]


def occlusion(case: Case) -> list[NDArray]:
    games = [case.sequence_game(s, "cells") for s in range(len(case.x))]
    return [g.value(np.ones((1, g.players))) - g.value(1 - np.eye(g.players)) for g in games]


METHODS = {
    "Seaglass": lambda case: Run.of(case, "cells", copies=1).values[0],
    "integrated gradients": integrated_gradients,
    "occlusion": occlusion,
}


def recovery(name: str, plant: Callable) -> dict[str, object]:
    case, cause, leaders, auc = trained(plant)

    def leads(subject: int, values: NDArray) -> bool:
        players = np.flatnonzero(case.sequence_game(subject, "cells").active)
        first = players[np.argsort(-np.abs(values))[:leaders]]
        return bool(np.isin(first, case.owners(subject, "cells")[cause]).all())

    return {"cause": name, "test AUC": f"{auc:.2f}", "subjects": len(case.x)} | {
        method: f"{np.mean([leads(*one) for one in enumerate(attribute(case))]):.0%}"
        for method, attribute in METHODS.items()
    }


def main() -> None:
    harness.publish(
        "explain_causes_accuracy",
        "Finding a planted cause",
        f"Generated cohorts of {SUBJECTS:,} subjects × {STEPS} steps have a static column and "
        f"{SIGNALS} signals, each drawn at 40% of the steps. The label follows from one cause, and "
        "a plain GRU learns it. The table gives the share of subjects whose largest value is the "
        f"cause's, among those of {HELD_OUT} held-out subjects that the model calls positive. All "
        "methods get the same players and reference: captum's integrated gradients (50 steps) are "
        "summed over a measurement's cells, and occlusion sets those cells to the reference.",
        harness.table([recovery(*cause) for cause in CAUSES.items()]),
    )
