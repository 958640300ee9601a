"""The default model beside LightGBM, by cross-validation on ICU deaths and on sepsis."""

import time

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold

import seaglass
from benchmarks import boosted, cohorts, harness
from seaglass.settings import Columns

FOLDS, HOURS = 5, (0, 12, 48)
EVENTS = Columns(subject="stay", time="hour", label="died")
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


def from_rows(table, columns, held_out, seed):
    model = seaglass.train(table[~held_out], **columns.model_dump(), test_share=0, seed=seed)
    return model, model.predict(table[held_out]).prediction.to_numpy()


def cross_validate(table, columns, summarise, trees, folds, ours=None):
    """The held-out rows of the first `folds` folds with both models' risks, and CPU seconds."""
    subject, y = table[columns.subject], table[columns.label].to_numpy()
    outcome = table.groupby(columns.subject)[columns.label].max()
    splits = StratifiedKFold(FOLDS, shuffle=True, random_state=1).split(outcome, outcome)
    last = ~subject.duplicated(keep="last").to_numpy()
    parts, seconds = [], {"Seaglass": 0.0, "LightGBM": 0.0}
    for fold, (_, test) in zip(range(folds), splits, strict=False):
        held_out = subject.isin(outcome.index[test]).to_numpy()
        start = time.process_time()
        model, risks = (ours or from_rows)(table, columns, held_out, fold)
        middle = time.process_time()
        scored = last if model.schema.label.by_subject else np.ones(len(table), bool)
        theirs = np.full(len(table), np.nan)
        x = summarise(table, columns)
        theirs[scored & held_out] = boosted.risks(x, y[scored], held_out[scored], **trees)
        seconds["Seaglass"] += (middle - start) / folds
        seconds["LightGBM"] += (time.process_time() - middle) / folds
        rows = table[held_out].assign(y=y[held_out], Seaglass=risks, LightGBM=theirs[held_out])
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
    """At each stay's last row within so many hours of its first."""
    found = []
    for hour in HOURS:
        elapsed = rows[columns.time] - rows.groupby(columns.subject)[columns.time].transform("min")
        latest = rows[elapsed <= hour].groupby(columns.subject).tail(1)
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


def icu_events(folds=FOLDS):
    """Seaglass gets the two files as they are, and LightGBM a pivot of them."""
    events, stays = pd.read_parquet(cohorts.ICU_EVENTS), pd.read_csv(cohorts.ICU_STAYS)
    table = events.pivot_table("value", ["stay", "minute"], "variable", "last").reset_index()
    coded = stays.apply(lambda c: c if c.dtype.kind in "if" else c.astype("category").cat.codes)
    table = table.merge(coded, on="stay").assign(hour=table.minute / 60).drop(columns="minute")
    roles = {"subject": "stay", "time": "minute", "variable": "variable", "value": "value"}

    def from_events(table, _, held_out, seed):
        test = events.stay.isin(table.stay[held_out])
        model = seaglass.train(
            events[~test], **roles, label="died", static=stays, test_share=0, seed=seed
        )
        return model, model.predict(events[test], static=stays).prediction.to_numpy()

    return cross_validate(table, EVENTS, boosted.stay_summaries, ICU_TREES, folds, from_events)


def sepsis(folds=2):
    table = read(cohorts.SEPSIS, columns := cohorts.SEPSIS_COLUMNS)
    return cross_validate(table, columns, boosted.hour_summaries, SEPSIS_TREES, folds)


def publish(events, hourly, hours):
    scores = [
        *score_rows("ICU death, raw events", *events),
        *score_rows("ICU death, hourly table", *hourly),
        *score_rows("Sepsis, each hour", *hours),
    ]
    harness.publish(
        "train_accuracy",
        "Training: accuracy",
        f"Default settings, on {FOLDS} folds by stay. Seaglass keeps "
        "15% of the training stays to decide when to stop, and LightGBM trains on them all. "
        "LightGBM gets summaries made by hand (`benchmarks/boosted.py`), and settings chosen for "
        "each cohort. CPU time is on one thread, from the raw table to held-out predictions. "
        "The model was designed on these same ICU stays, in other folds, so its scores may be "
        "optimistic. The events file has fewer laboratory results than the hourly table. "
        "Mean risks are from the events. The data are from "
        f"the PhysioNet/CinC Challenges 2012 and 2019. {harness.load()}",
        harness.table(scores),
        harness.table(calibration_rows(events[0], EVENTS)),
    )


def main():
    torch.set_num_threads(1)
    publish(icu_events(), icu(), sepsis())
