"""Plain training, DP-SGD and PATE on the ICU and sepsis cohorts, through `seaglass.train`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import seaglass
from benchmarks import cohorts, harness
from seaglass.settings import Columns

RUNS, PUBLIC, ICU_TEST = 5, 1_000, 800
SEPSIS_PRIVATE = 4_000
SEPSIS_SEEN = 5_000  # the first stays, on which defaults were chosen
ARMS = [("dp-sgd", 1), ("dp-sgd", 3), ("dp-sgd", 8), ("pate", 1), ("pate", 3), ("pate", 8)]


@dataclass(frozen=True)
class Split:
    columns: Columns
    private: pd.DataFrame
    public: pd.DataFrame
    test: pd.DataFrame


def split(table: pd.DataFrame, columns: Columns, private, public, test) -> Split:
    ids = table[columns.subject]
    unlabelled = table[ids.isin(public)].drop(columns=columns.label)
    return Split(columns, table[ids.isin(private)], unlabelled, table[ids.isin(test)])


def icu(seed: int) -> Split:
    table, rng = pd.read_parquet(cohorts.ICU), np.random.default_rng(seed)
    ids = table.subject_id.unique()
    test = rng.choice(ids[ids % 2 == 1], ICU_TEST, replace=False)
    public, private = np.split(rng.permutation(np.setdiff1d(ids, test)), [PUBLIC])
    return split(table, cohorts.ICU_COLUMNS, private, public, test)


def sepsis(seed: int) -> Split:
    table, rng = pd.read_parquet(cohorts.SEPSIS), np.random.default_rng(seed)
    ids = rng.permutation(table.patient.unique()[SEPSIS_SEEN:])
    parts = np.split(ids, np.cumsum([SEPSIS_PRIVATE, PUBLIC]))
    return split(table, cohorts.SEPSIS_COLUMNS, *parts)


def trained(part: Split, seed: int, **privacy: object) -> tuple[float, float]:
    """The test AUC, and the mean risk over the observed rate."""
    subject, time, label = part.columns.subject, part.columns.time, part.columns.label
    public = {"public": part.public} if privacy else {}
    roles = {"subject": subject, "time": time, "label": label}
    model = seaglass.train(part.private, **roles, test=part.test, seed=seed, **public, **privacy)
    truth = part.test[[subject, time, label]].set_axis(["subject", "time", "label"], axis=1)
    both = model.predict(part.test).merge(truth).sort_values("time")
    if model.schema.label.by_subject:
        both = both.groupby("subject").last()
    both = both.dropna()
    return model.scores["test_auc"], both.prediction.mean() / both.label.mean()


def compared(splits: list[Split]) -> str:
    rows = []
    for method, epsilon in [("no privacy", None), *ARMS]:
        privacy = {"method": method, "epsilon": epsilon} if epsilon else {}
        auc, ratio = np.array([trained(s, seed, **privacy) for seed, s in enumerate(splits)]).T
        rows.append(
            {
                "method": method,
                "ε": epsilon or "",
                "AUC": f"{auc.mean():.3f} ± {auc.std(ddof=1):.3f}",
                "mean risk / observed rate": f"{ratio.mean():.2f} ± {ratio.std(ddof=1):.2f}",
            }
        )
        print(rows[-1], flush=True)
    return harness.table(rows)


def main() -> None:
    stays = [icu(seed) for seed in range(RUNS)]
    harness.publish(
        "private_cohorts_accuracy",
        "Private training on cohorts",
        f"Default settings: the mean and standard deviation of {RUNS} runs, each on a split of its "
        f"own that all methods share. {PUBLIC:,} stays are public and unlabelled, and the plain "
        "model learns from the private stays alone. δ is 1e-5, and every ε includes the noisy "
        "count and calibration. Noise has no seed, so a rerun differs a little.",
        f"**ICU mortality**, at each stay's last hour: {stays[0].private.subject_id.nunique():,} "
        f"private stays, and {ICU_TEST} test stays drawn from those with an odd id. The private "
        "defaults were chosen by scores on stays with an even id.",
        compared(stays),
        f"**Sepsis**, by hour: {SEPSIS_PRIVATE:,} private stays from beyond the cohort's first "
        f"{SEPSIS_SEEN:,}, on which the defaults were chosen. All the others there are the test.",
        compared([sepsis(seed) for seed in range(RUNS)]),
    )
