"""The blend beside LightGBM, by cross-validation on ICU deaths and on sepsis."""

import time

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold

import seaglass
from benchmarks import boosted, cohorts, harness

FOLDS, HOURS = 5, (0, 12, 48)
ICU_TREES = {
    "num_leaves": 12,
    "learning_rate": 0.015,
    "n_estimators": 600,
    "colsample_bytree": 0.25,
}
SEPSIS_TREES = {
    "num_leaves": 15,
    "learning_rate": 0.03,
    "n_estimators": 300,
    "colsample_bytree": 0.4,
}


def cross_validate(table, columns, summarise, trees, folds):
    """The held-out rows of the first `folds` folds with both models' risks, and CPU seconds."""
    subject, y = table[columns.subject], table[columns.label].to_numpy()
    outcome = table.groupby(columns.subject)[columns.label].max()
    splits = StratifiedKFold(FOLDS, shuffle=True, random_state=1).split(outcome, outcome)
    last = ~subject.duplicated(keep="last").to_numpy()
    parts, seconds = [], {"Seaglass": 0.0, "LightGBM": 0.0}
    for fold, (_, test) in zip(range(folds), splits, strict=False):
        held_out = subject.isin(outcome.index[test]).to_numpy()
        start = time.process_time()
        model = seaglass.train(
            table[~held_out], **columns.model_dump(), blend=True, test_share=0, seed=fold
        )
        ours = model.predict(table[held_out]).prediction.to_numpy()
        middle = time.process_time()
        scored = last if model.schema.label.by_subject else np.ones(len(table), bool)
        theirs = np.full(len(table), np.nan)
        x = summarise(table, columns)
        theirs[scored & held_out] = boosted.risks(x, y[scored], held_out[scored], **trees)
        seconds["Seaglass"] += (middle - start) / folds
        seconds["LightGBM"] += (time.process_time() - middle) / folds
        rows = table[held_out].assign(y=y[held_out], Seaglass=ours, LightGBM=theirs[held_out])
        parts.append(rows[[columns.subject, columns.time, "y", *seconds]].assign(fold=fold))
    return pd.concat(parts), seconds


def score_rows(cohort, rows, seconds):
    folds = [fold for _, fold in rows.dropna().groupby("fold")]
    return [
        {
            "Cohort": cohort,
            "Folds run": len(folds),
            "Model": model,
            "AUC": f"{np.mean([roc_auc_score(f.y, f[model]) for f in folds]):.3f}",
            "AUC by fold": ", ".join(f"{roc_auc_score(f.y, f[model]):.3f}" for f in folds),
            "AUPRC": f"{np.mean([average_precision_score(f.y, f[model]) for f in folds]):.3f}",
            "CPU s a fold": f"{cpu:.0f}",
        }
        for model, cpu in seconds.items()
    ]


def calibration_rows(rows, columns):
    """At each stay's last row by that hour."""
    found = []
    for hour in HOURS:
        latest = rows[rows[columns.time] <= hour].groupby(columns.subject).tail(1)
        risk, rate = latest.Seaglass.mean(), latest.y.mean()
        found.append(
            {
                "ICU, hour": hour,
                "Mean risk": f"{risk:.3f}",
                "Observed": f"{rate:.3f}",
                "Ratio": f"{risk / rate:.2f}",
            }
        )
    return found


def read(path, columns):
    return pd.read_parquet(path).sort_values([columns.subject, columns.time], ignore_index=True)


def icu(folds=FOLDS):
    table = read(cohorts.ICU, columns := cohorts.ICU_COLUMNS)
    return cross_validate(table, columns, boosted.stay_summaries, ICU_TREES, folds)


def sepsis(folds=1):
    table = read(cohorts.SEPSIS, columns := cohorts.SEPSIS_COLUMNS)
    return cross_validate(table, columns, boosted.hour_summaries, SEPSIS_TREES, folds)


def publish(deaths, hours):
    scores = score_rows("ICU death, last row", *deaths) + score_rows("Sepsis, each hour", *hours)
    harness.publish(
        "train_accuracy",
        "Training: accuracy",
        f"`--blend`, on the hourly tables cut into {FOLDS} folds by stay. Seaglass keeps "
        "15% of the training stays to decide when to stop, and LightGBM trains on them all. "
        "LightGBM gets summaries made by hand (`benchmarks/boosted.py`), and settings chosen for "
        "each cohort. CPU time is on one thread, from the raw table to held-out predictions. "
        "The blend was designed on these same cohorts, the ICU's by cross-validation, so its "
        "scores may be optimistic. The data are from "
        f"the PhysioNet/CinC Challenges 2012 and 2019. {harness.load()}",
        harness.table(scores),
        harness.table(calibration_rows(deaths[0], cohorts.ICU_COLUMNS)),
    )


def main():
    torch.set_num_threads(1)
    publish(icu(), sepsis())
