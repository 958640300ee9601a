"""Whether error bars are honest, and whether explanations find what is known to matter."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from benchmarks import cohorts, harness
from benchmarks.explain_cases import Case
from seaglass.data import example
from seaglass.models.supervised import Problem, train_model
from seaglass.settings import Columns, Training

EFFORTS = {
    "default": {},
    "budget 100": {"budget": 100},
    "budget 500": {"budget": 500},
    "budget 2,000": {"budget": 2000},
    "tolerance 0.0003": {"tolerance": 3e-4},
}


def train(
    table: pd.DataFrame, columns: Columns, seed: int = 0, whole: bool = False, **training: object
) -> tuple[Case, list[str]]:
    """A plain network with its held-out subjects (or all of them), and its features' names."""
    problem = Problem.of(table, columns, seed=seed)
    schema = problem.schema
    plain = Training(blend=False, **training)
    model = train_model(schema, problem.train, problem.validation, plain, seed)
    sequences = schema.encode(problem.cohort) if whole else problem.test
    return Case.trained(model, sequences), [feature.name for feature in schema.features]


def coverage(
    name: str, case: Case, groups: int, subjects: int, **game: object
) -> dict[str, object]:
    """Features are joined into `groups` players; games with fewer than 12 active are left out."""
    case = replace(case, group_of=case.group_of % groups)
    exact = case.explain(subjects, budget=2**groups, **game)
    counted = (exact.coalitions >= 2**12)[..., None] & (exact.values != 0)
    row = {"model": name, "game": f"`{game['players']}`", "players": f"up to {groups}"}
    row["values"] = str(counted.sum())
    for label, effort in EFFORTS.items():
        runs = [case.explain(subjects, seed=seed, **game | effort) for seed in range(3)]
        held = [
            (np.abs(e.values - exact.values) <= 1.96 * e.standard_errors)[
                counted & (e.standard_errors > 0)
            ]
            for e in runs
        ]
        row[label] = f"{np.concatenate(held).mean():.1%}"
    return row


def mean_size(values: NDArray) -> NDArray:
    return np.abs(values).reshape(-1, values.shape[-1]).mean(axis=0)


def toy_ranking(seed: int) -> dict[str, object]:
    case, names = train(pd.read_csv(cohorts.TOY), cohorts.TOY_COLUMNS, seed, whole=True)
    sizes = pd.Series(mean_size(case.explain().values), names).sort_values(ascending=False)
    shares = [f"{name} ({size / sizes.sum():.0%})" for name, size in sizes.items()]
    return {"seed": seed, "ranking, with shares of mean absolute SHAP": ", ".join(shares)}


def planted(seed: int) -> dict[str, object]:
    case, names = train(example.example_cohort(seed=seed), example.COLUMNS, seed)
    features = pd.Series(mean_size(case.explain(players="features").values), names)
    by_steps = case.explain(players="steps")
    assert by_steps.importance is not None
    return {
        "seed": seed,
        "first three features": ", ".join(
            f"{n} ({v:.3f})" for n, v in features.nlargest(3).items()
        ),
        "first step, `steps` game": mean_size(by_steps.values).argmax(),
        "first step, instance importance": mean_size(by_steps.importance.importance).argmax(),
    }


def removal(case: Case) -> list[dict[str, object]]:
    values = case.explain(players="features").values
    last = np.arange(len(values)), case.lengths - 1

    def predict(removed: NDArray) -> NDArray:
        x = np.where(removed[:, None, case.group_of], case.reference, case.x)
        return case.module(torch.from_numpy(x)).sigmoid().numpy()[last][:, 0]

    def move(scores: NDArray, count: int) -> str:
        moves = np.abs(predict((-scores).argsort().argsort() < count) - whole)
        return f"{moves.mean():.3f} ± {moves.std(ddof=1) / len(moves) ** 0.5:.3f}"

    whole = predict(np.zeros(values.shape, bool))
    chance = np.random.default_rng(0).random(values.shape) * (values != 0)
    return [
        {"features removed": n, "top-ranked": move(np.abs(values), n), "random": move(chance, n)}
        for n in (1, 3, 5, 10)
    ]


def main() -> None:
    icu = Case.icu(100)
    liver, _ = train(pd.read_csv(cohorts.LIVER), cohorts.LIVER_COLUMNS, architecture="lstm")
    intervals = [
        coverage("ICU GRU", icu, 12, 100, players="step-features", step=-1),
        coverage("ICU GRU", icu, 16, 40, players="step-features", step=-1),
        coverage("ICU GRU", icu, 13, 40, players="features"),
        coverage("liver LSTM", liver, 14, 20, players="step-features"),
        coverage("liver LSTM", liver, 15, 20, players="features"),
    ]
    harness.publish(
        "explain_accuracy",
        "Error bars, and finding what matters",
        "How often the value ± 1.96 standard errors holds the exact one, on held-out subjects, "
        "over three seeds. Features are joined into groups so that all coalitions can be "
        "enumerated. Only sampled values of games with 12 or more active players count. All "
        "networks in this section are plain ones, trained with `blend=False`.",
        harness.table(intervals),
        "The article's toy table of 14 rows, in the step game, with a model trained for each seed. "
        "The article finds Var2 and Var3 first, then Var0, then Var1.",
        harness.table([toy_ranking(seed) for seed in range(5)]),
        f"The generated cohort, whose label depends on {' and '.join(example.PLANTED_FEATURES)} at "
        f"step {example.PLANTED_STEP}. Features are ranked by mean absolute SHAP in the "
        "`features` game.",
        harness.table([planted(seed) for seed in range(3)]),
        "The mean move of the ICU model's last probability, ± its standard error over 100 held-out "
        "stays, when features are set to the reference at every step. Random features are drawn "
        "from those that differ from it.",
        harness.table(removal(icu)),
    )
