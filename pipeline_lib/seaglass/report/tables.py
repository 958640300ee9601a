"""What the report reads off the `attributions` and `steps` tables of a run."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from seaglass.errors import InputError
from seaglass.report import wording

Parts: TypeAlias = pd.DataFrame | Iterable[pd.DataFrame]
MERGED = "earlier steps, merged"


def each_part(attributions: Parts) -> Iterable[pd.DataFrame]:
    """The parts, of which a single frame is the only one."""
    return [attributions] if isinstance(attributions, pd.DataFrame) else attributions


def player_names(attributions: pd.DataFrame) -> pd.Series:
    """The feature of each row; where a player spans the features, its step."""
    features = attributions["feature"].astype("str")
    if not features.hasnans:
        return features
    steps = attributions["step"].astype("Int64").astype("str")
    return features.fillna("step " + steps).fillna(MERGED)


def step_numbers(table: pd.DataFrame) -> np.ndarray:
    """Each row's step, or −1 where it has none."""
    return table["step"].astype("Int64").to_numpy("int64", na_value=-1)


def raw_texts(attributions: pd.DataFrame) -> np.ndarray:
    """Each row's raw number or category as text, or "" where it has neither."""
    codes, values = pd.factorize(attributions["value"])
    numbers = np.array([*(wording.number(value, 6) for value in values), ""], dtype=object)[codes]
    levels = attributions["level"]
    return np.where(levels.notna(), levels.to_numpy(object), numbers)


def final_rows(steps: pd.DataFrame) -> pd.DataFrame:
    """The last explained row for each subject and output, sorted by subject."""
    explained = steps[steps["base"].notna()].sort_values(["subject", "step"], kind="stable")
    if explained.empty:
        raise InputError("The steps table has no explained row. Explain at least one subject.")
    return explained.drop_duplicates(["subject", "output"], keep="last")


def times_at(rows: pd.DataFrame, column: str, steps: pd.DataFrame) -> pd.Series:
    """The time of the step that `column` names in each row. Older tables lack such columns."""
    keys = ["subject", "step"]
    wanted = rows.reindex(columns=["subject", column]).set_axis(keys, axis="columns")
    times = steps[[*keys, "time"]].dropna().drop_duplicates(keys).astype({"step": "Int64"})
    return wanted.astype({"step": "Int64"}).merge(times, how="left")["time"].set_axis(rows.index)


def is_change(steps: pd.DataFrame) -> bool:
    """Whether the table explains a change since an earlier time."""
    return "time_passing" in steps and bool(steps["time_passing"].notna().any())


def lengths(steps: pd.DataFrame) -> pd.Series:
    """Each subject's number of steps, of which the table may hold only the last."""
    return steps.groupby("subject")["step"].max().astype("int64") + 1


def one_of(name: object, names: Sequence[str], kind: str) -> str:
    """`name` as text, if it is among `names`."""
    if str(name) not in names:
        some = ", ".join(map(repr, names[:8])) + (", …" if len(names) > 8 else "")
        raise InputError(f"These tables have no {kind} {str(name)!r}. Choose one of {some}.")
    return str(name)


def meter_range(predictions: pd.Series, unit: str = "") -> tuple[float, float]:
    """The ends of a meter: 0 and 1 for what are or look like probabilities, else the extremes."""
    low, high = float(predictions.min()), float(predictions.max())
    if unit == "probability" or (low >= 0 and 0.1 < high <= 1) or low == high == 0:
        return 0.0, 1.0
    return (low, high) if high > low else (min(low, 0.0), max(high, 0.0))
