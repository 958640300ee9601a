"""Each window's target, and what is known of the target when the window ends."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.data.horizon import LEAST_CORRELATION, guess_overlap
from seaglass.data.panel import Panel, Target, places_among
from seaglass.errors import InputError
from seaglass.tensor.forecasting.features import logarithms, require_positive
from seaglass.tensor.forecasting.settings import Windowing


def aligned(target: Target, times: pd.Index, entities: list[str], windowing: Windowing) -> NDArray:
    """The target on these days: (days), or (days, entities). NaN where it is not given."""
    values = target.reindex(times).to_numpy()
    if np.isnan(values).all():
        raise InputError(
            f"The target does not overlap the panel: its times run from {target.index[0]} to "
            f"{target.index[-1]}, the panel's from {times[0]} to {times[-1]}, and none with a "
            "value is in both. Give the target on the panel's days, written the same way."
        )
    if isinstance(target, pd.DataFrame):
        names = list(target.columns)
        if (places_among(names, entities) < 0).all():
            raise InputError(
                f"The target shares no entity with the panel: it has such as {names[0]!r}, and "
                f"the panel {entities[0]!r}. Name them the same way."
            )
        values = Panel(times, names, [""], values[..., None]).with_entities(entities).values[..., 0]
    if windowing.target_returns:
        require_positive(values, f"The target {windowing.target_column!r}", "set `target_as_is`")
    return values


def by_window(values: NDArray, windowing: Windowing, across: NDArray) -> tuple[NDArray, NDArray]:
    """For each window, the target `ahead` of it, and the newest one that is known at its end."""
    ahead, holes = windowing.ahead, pd.Series(np.cumsum(across))
    series = pd.DataFrame(logarithms(values) if windowing.target_returns else values)
    if windowing.target_returns:
        series = series.diff(ahead).mask(holes.diff(ahead) > 0, axis=0)
    broken = holes.shift(-ahead) > holes.shift(windowing.lead - 1)
    y, latest = (
        days.to_numpy().reshape(values.shape)[windowing.lead - 1 :]
        for days in (series.shift(-ahead).mask(broken, axis=0), series.shift(windowing.delay))
    )
    return y, latest


def overlap_of(values: NDArray) -> tuple[int, bool]:
    """How many days' values are alike, and whether that is because each one sums so many days.

    A price is like the last one too, but only a sum loses what it gained that many days before.
    """
    days = pd.DataFrame(values)
    overlap = guess_overlap(days.melt(var_name="series", value_name="y").dropna())
    if overlap == 1:
        return 1, False
    ranks = days.rank()
    chance = max(LEAST_CORRELATION, 3.5 / days.count().max() ** 0.5)
    # A sum's changes correlate at about −0.5. A price's may pass chance in one wild week.
    needed = max(chance, 0.4 * _correlation(ranks - ranks.mean(), overlap))
    return overlap, -_correlation(ranks.diff(), overlap) > needed


def _correlation(centred: pd.DataFrame, lag: int) -> float:
    return float((centred * centred.shift(lag)).sum().sum() / (centred**2).sum().sum())
