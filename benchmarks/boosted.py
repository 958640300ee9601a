"""LightGBM on summaries made by hand: the peer of the default model."""

import lightgbm
import numpy as np
import pandas as pd

VITALS = ["HR", "O2Sat", "Temp", "SBP", "MAP", "DBP", "Resp"]


def stay_summaries(table, columns):
    """A row for each ICU stay, in the order of their ids."""
    values = table.drop(columns=[columns.subject, columns.time, columns.label]).astype(float)
    stays = table[columns.subject]
    whole = values.groupby(stays).agg(["first", "last", "min", "max", "mean", "count"])
    second_day = values.where(table[columns.time] >= 24).groupby(stays).mean()
    return np.hstack([whole, second_day])


def hour_summaries(table, columns):
    """A row for each hour of the sepsis cohort, from that hour and earlier ones."""
    values = table.drop(columns=[columns.subject, columns.label]).astype(np.float32)
    stays = table[columns.subject]
    last = values.groupby(stays).ffill()
    counts = values.drop(columns=columns.time).notna().groupby(stays).cumsum()
    vitals = last[VITALS].groupby(stays)
    parts = [last, counts, vitals.cummin(), vitals.cummax(), vitals.diff(6)]
    return pd.concat(parts, axis="columns").to_numpy(np.float32)


def risks(x, y, held_out, **settings):
    """The held-out rows' risks, from trees grown on all the others."""
    trees = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1, random_state=0, **settings)
    return trees.fit(x[~held_out], y[~held_out]).booster_.predict(x[held_out])
