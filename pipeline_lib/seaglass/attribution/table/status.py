"""Whether each of a column's cells was measured, or holds on to an earlier measurement."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.data.cohort import Cohort
from seaglass.data.results import CARRIED, MEASURED, NEVER, STATUSES, UNKNOWN

FED = -2
"""A gap whose inputs follow from the latest measurement without repeating it, as when they decay.
It belongs to that measurement, but results show no value for it."""


def as_seen(cohort: Cohort, cells: pd.Series, inputs: NDArray) -> tuple[pd.Series, NDArray]:
    """A column's raw values as the model saw them, and the status of each."""
    measured = cells.notna().to_numpy()
    latest = cohort.latest(measured)
    numeric = pd.api.types.is_numeric_dtype(cells)
    carried = measured | _carried(inputs, measured, latest, numeric)
    filled = pd.DataFrame(inputs[~carried & (latest >= 0)])
    gap = FED if (filled.nunique(dropna=False) > 1).any() else UNKNOWN
    status = np.select([measured, carried, latest < 0], [MEASURED, CARRIED, NEVER], gap)
    values = cells.astype(float if numeric else "str").array
    return pd.Series(values.take(np.where(carried, latest, -1), allow_fill=True)), status


def of_group(members: list[NDArray]) -> NDArray:
    """Joined columns are measured wherever one of them is."""
    each = np.array(members)
    order = [MEASURED, UNKNOWN, FED, CARRIED]
    return np.select([(each == status).any(axis=0) for status in order], order, NEVER)


def without_fed(attributions: pd.DataFrame) -> pd.DataFrame:
    """A cell is said to be carried forward only where there is a value that it carries."""
    shows_none = attributions["value"].isna() & attributions["level"].isna()
    fed = shows_none & (attributions["status"] == STATUSES[CARRIED])
    return attributions.assign(status=attributions["status"].mask(fed))


def _carried(inputs: NDArray, measured: NDArray, latest: NDArray, numeric: bool) -> NDArray:
    """The rows whose inputs still hold the latest value: a user's preprocessing need not carry."""
    known, gaps = inputs[measured], ~measured & (latest >= 0)
    if not gaps.any():
        return gaps
    # A flag for missing cells is the same in all measured rows. What holds the value varies.
    varies = (known != known[0]).any(axis=0)
    if not varies.any():  # a number and its flag, or the indicators of one level and of others
        holds = (known[0] != 0) | (numeric and len(known[0]) <= 2)
        return gaps & (inputs == known[0])[:, holds].any(axis=1)
    values = inputs[:, varies]
    same = values == values[latest]
    # Indicators of levels hold a value together. Of other inputs, some may be rates or ages.
    indicator = np.isin(values[measured], (0, 1)).all(axis=0)
    kept = same[:, indicator].all(axis=1) & (indicator.all() | same[:, ~indicator].any(axis=1))
    # One filling for every gap equals the latest value only by chance.
    filled = (values[gaps] == values[gaps][0]).all() and not kept[gaps].all()
    return gaps & kept & (not filled)
