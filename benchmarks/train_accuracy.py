"""Held-out AUC of `train` with default settings on the two real cohorts."""

import numpy as np
from scipy import stats

from benchmarks import cohorts, harness
from seaglass import read_table
from seaglass.models.supervised import Problem, train_model
from seaglass.settings import Training

SPLITS = 10


def held_out_auc(table, columns, seed):
    problem = Problem.of(table, columns, seed=seed)
    model = train_model(problem.schema, problem.train, problem.validation, Training(), seed)
    return problem.scores(model)["test_auc"]


def main():
    rows = []
    for name, path, columns in [
        ("ICU, at each stay's last step", cohorts.ICU, cohorts.ICU_COLUMNS),
        ("Liver, at every labelled visit", cohorts.LIVER, cohorts.LIVER_COLUMNS),
    ]:
        table = read_table(path)
        aucs = np.array([held_out_auc(table, columns, seed) for seed in range(SPLITS)])
        low, high = stats.t.interval(0.95, SPLITS - 1, aucs.mean(), stats.sem(aucs))
        rows.append(
            {
                "Cohort": name,
                "Mean AUC": f"{aucs.mean():.3f}",
                "95% interval": f"{low:.3f}–{high:.3f}",
                "Least and most": f"{aucs.min():.3f}, {aucs.max():.3f}",
            }
        )
    harness.publish(
        "train_accuracy",
        "Training: accuracy",
        f"Default settings, {SPLITS} splits by subject (seeds 0–9), 20% held out. The splits "
        "overlap, so the interval covers the choice of split and not of cohort. The weighting of "
        "steps and the input dropout were chosen on validation parts of three other splits of the "
        "ICU cohort. The ICU data are from the PhysioNet/CinC Challenge 2012, the liver data from "
        "the Mayo Clinic.",
        harness.table(rows),
    )
