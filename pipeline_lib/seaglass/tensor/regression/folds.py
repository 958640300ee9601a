"""Folds for cross-validation that keep time order where the rows have one."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.model_selection import GroupKFold, TimeSeriesSplit, check_cv

from seaglass.tensor.regression.samples import are_windows
from seaglass.tensor.regression.search import Fold

PROBED_ROWS, PROBED_CELLS = 256, 16
LEAST_MATCHES = 20  # rises and falls that two cells must share, for it to be no accident


def folds_of(
    cv: Any,
    x: NDArray,
    y: NDArray,
    groups: ArrayLike | None,
    dates: pd.Index | None,
    time_order: bool | None,
) -> list[Fold]:
    """A splitter is used as it is. A number of folds respects time, or else the groups."""
    if isinstance(cv, Integral):
        if time_order is None:
            time_order = dates is not None or are_windows(x) or (groups is None and _overlap(x))
        if time_order:
            return _in_time(int(cv), np.arange(len(x)) if dates is None else dates)
        if groups is not None:
            cv = GroupKFold(cv)
    return [(np.asarray(a), np.asarray(b)) for a, b in check_cv(cv).split(x, y, groups)]


def dates_of(*tables: Any) -> pd.Index | None:
    """The first index, or level of an index, that holds dates."""
    for table in tables:
        if isinstance(table, pd.Series | pd.DataFrame):
            for level in map(table.index.get_level_values, range(table.index.nlevels)):
                if level.inferred_type in ("datetime64", "datetime", "date", "period"):
                    return level
    return None


def _in_time(count: int, times: NDArray | pd.Index) -> list[Fold]:
    """Rows of one time stay together."""
    codes, distinct = pd.factorize(times, sort=True)
    order = codes.argsort(kind="stable")
    return [
        (order[np.isin(codes[order], earlier)], order[np.isin(codes[order], later)])
        for earlier, later in TimeSeriesSplit(count).split(distinct)
    ]


def _overlap(x: NDArray) -> bool:
    """Whether some cell rises and falls as another did a row before, as in rolling windows.

    That holds however each cell was scaled, and wherever the lags lie in a sample.
    """
    first = x[:PROBED_ROWS]
    moves = np.sign(np.diff(first.reshape(len(first), -1), axis=0)).astype(np.float32)
    varying = np.flatnonzero(moves.any(0))
    probes = np.random.default_rng(0).permutation(varying)[:PROBED_CELLS]
    for probed, others in (moves[1:, probes], moves[:-1]), (moves[:-1, probes], moves[1:]):
        matches = probed.T @ others
        matches[np.arange(len(probes)), probes] = 0  # a sorted column matches itself
        most = np.sqrt(np.outer(np.abs(probed).sum(0), np.abs(others).sum(0)))
        if (matches >= np.maximum(0.8 * most, LEAST_MATCHES)).any():
            return True
    return False
