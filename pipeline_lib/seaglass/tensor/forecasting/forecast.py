"""A panel, a target and a graph as a forecasting problem, split in time."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from seaglass import limits
from seaglass.data.panel import Panel
from seaglass.errors import InputError
from seaglass.tensor.forecasting import holes
from seaglass.tensor.forecasting.features import Features, Scaling, logarithms
from seaglass.tensor.forecasting.profile import PanelProfile
from seaglass.tensor.forecasting.settings import Splitting, Windowing
from seaglass.tensor.forecasting.trials import Trial
from seaglass.tensor.regression.samples import windows_of

ENTITY_MODE = 1  # the modes are lag, entity and field
FEWEST_WINDOWS = {"train": 10, "validation": 5, "test": 5}
COVERAGE = 0.95  # of the training days of the median entity, which an entity needs to be kept
LEVEL = (
    "The target keeps its sign on most training days, so it counts as a level. Its last known "
    "value is a naive forecast, and “up” means above that value."
)

Period = dict[str, NDArray]  # the windows, by number, of its train, validation and test parts


@dataclass(frozen=True)
class Forecast:
    """Window i holds days i to i + window − 1 of the features, and y[i] is the next day's."""

    features: Panel
    y: NDArray  # NaN where the target is not known, as for the last window
    last_values: NDArray | None  # the target as last known in each window, if it is a level
    whole_windows: NDArray  # those that span no hole
    longest_gap: float
    periods: list[Period]
    notes: list[str]  # what was left out or filled in
    profile: PanelProfile  # of the last period's training days

    @classmethod
    def of(
        cls, panel: Panel, target: pd.Series, windowing: Windowing, splitting: Splitting
    ) -> "Forecast":
        """Line a panel up with its target, and split the windows in time."""
        lead = windowing.window + windowing.log_returns  # the days that one window needs
        share = 1 - splitting.validation_share - splitting.test_share
        early = panel.times[: max(round(share * len(panel.times)), 1)]
        longest_gap = windowing.longest_gap or holes.longest_usual_gap(early)
        across = holes.across_holes(panel, longest_gap)
        y, latest = window_targets(target, panel.times, windowing, across)
        periods = _periods(np.flatnonzero(~np.isnan(y)), splitting, across)
        if np.ptp(y[periods[0]["train"]]) == 0:
            raise InputError(f"The target {target.name!r} is constant on the training days.")
        training = panel.values[periods[0]["train"][0] : periods[0]["train"][-1] + lead]
        if windowing.log_returns:
            for place, field in enumerate(panel.fields):
                _require_positive(training[..., place], f"Field {field!r}", "name it in `ignore`")
        kept = panel.with_entities(np.array(panel.entities)[_complete(training)].tolist())
        _check_size(len(periods[-1]["train"]), windowing.window * kept.values[0].size)
        features = Features.of(kept, windowing.log_returns, longest_gap)
        last_values = last_values_of(latest, y[periods[0]["train"]])
        notes = _notes(panel, kept, y, windowing, across)
        if last_values is not None:
            notes.append(LEVEL + " For a price, use `log_returns`." * (not windowing.log_returns))
        whole = features.whole_windows(windowing.window)
        trained = periods[-1]["train"]
        days = slice(trained[0], trained[-1] + windowing.window)
        profile = PanelProfile.of(features.as_measured(days), windowing.log_returns)
        return cls(features.panel, y, last_values, whole, longest_gap, periods, notes, profile)

    @property
    def window(self) -> int:
        """The days in a window."""
        return len(self.features.times) - len(self.y) + 1

    @property
    def test_windows(self) -> NDArray:
        """The test windows of all periods, in order."""
        return np.concatenate([period["test"] for period in self.periods])

    def scaling(self, period: int) -> Scaling:
        """The scaling that this period's training days give."""
        return _scaling(self.features.values, self.window, self.periods[period])

    def last_days(self, windows: NDArray) -> pd.Index:
        """The last day of each of these windows."""
        return self.features.times[windows + self.window - 1]


def trial_of(series: NDArray, y: NDArray, period: Period, graph: sparse.csr_array | None) -> Trial:
    """One period's windows: a view of the series, standardised on the period's training days."""
    window = len(series) - len(y) + 1
    x = windows_of(_scaling(series, window, period).apply(series), window)
    graphs = {} if graph is None else {ENTITY_MODE: graph}
    return Trial(x, y, graphs, period, [(period["train"], period["validation"])])


def _scaling(series: NDArray, window: int, period: Period) -> Scaling:
    return Scaling.of(series[period["train"][0] : period["train"][-1] + window])


def window_targets(
    target: pd.Series, times: pd.Index, windowing: Windowing, across: NDArray
) -> tuple[NDArray, NDArray]:
    """For each window, the target on the day after it and on its last day. NaN where unknown."""
    lead = windowing.window + windowing.log_returns
    series = _aligned(target, times, windowing, across)
    y = np.append(np.where(holes.unbroken(across, lead + 1), series[lead:], np.nan), np.nan)
    return y, series[lead - 1 :]


def _aligned(target: pd.Series, times: pd.Index, windowing: Windowing, across: NDArray) -> NDArray:
    """The target on each of the panel's days."""
    values = target.reindex(times).to_numpy()
    if np.isnan(values).all():
        raise InputError(
            f"The target does not overlap the panel: its times run from {target.index[0]} to "
            f"{target.index[-1]}, the panel's from {times[0]} to {times[-1]}, and none with a "
            "value is in both. Give the target on the panel's days, written the same way."
        )
    if not windowing.log_returns or windowing.target_as_is:
        return values
    _require_positive(values, f"The target {target.name!r}", "set `target_as_is`")
    return np.where(across, np.nan, np.diff(logarithms(values), prepend=np.nan))


def last_values_of(series: NDArray, training: NDArray) -> NDArray | None:
    """The latest known value on each day, if the target is a level and not a change.

    A level, such as a price, keeps its sign. Around 0, a series whose sign flips on a third of
    the days is one for which the last value and the mean forecast equally well.
    """
    flips = np.diff(training[training != 0] > 0)
    if 3 * flips.sum() > len(flips):
        return None
    return pd.Series(series).ffill().fillna(training.mean()).to_numpy()


def _require_positive(values: NDArray, what: str, remedy: str) -> None:
    if (values < 0).sum() > 0.01 * np.isfinite(values).sum():
        raise InputError(
            f"{what} is often negative, so it has no log returns. Drop `log_returns`, or {remedy}."
        )


def _periods(labelled: NDArray, splitting: Splitting, across: NDArray) -> list[Period]:
    """Each period tests on its own days, validates on those just before, and trains on the rest."""
    if splitting.validation_share + splitting.test_share >= 1:
        raise InputError("The validation and test shares leave no days to train on. Lower them.")
    validation = round(splitting.validation_share * len(labelled))
    test = round(splitting.test_share * len(labelled))
    counts = {"train": len(labelled) - validation - test, "validation": validation, "test": test}
    needed = FEWEST_WINDOWS | {"test": max(FEWEST_WINDOWS["test"], splitting.walk_forward)}
    for part, count in counts.items():
        if count < needed[part]:
            raise InputError(
                f"There are too few days: the panel's {len(across):,} give {len(labelled):,} "
                f"windows with a target, and {count} for the {part} part, which needs "
                f"{needed[part]}. Give more days that the panel and the target share, or a shorter "
                "`window`." + " No window spans a hole: see `longest_gap`." * bool(across.any())
            )
    cuts = np.linspace(len(labelled) - test, len(labelled), splitting.walk_forward + 1).astype(int)
    return [
        dict(zip(counts, np.split(labelled[:end], [start - validation, start]), strict=True))
        for start, end in pairwise(cuts)
    ]


def _complete(training: NDArray) -> NDArray[np.bool_]:
    """The entities that start on time and miss few days. Later days have no say in this."""
    present = ~np.isnan(training).all(2)
    days = present.sum(0)
    if not days.any():
        raise InputError(
            "The panel's fields are empty on all the training days. Remove those days."
        )
    first = present.argmax(0)
    on_time = (days > 0) & (first <= np.median(first[days > 0]))
    return on_time & (days >= COVERAGE * np.median(days[on_time]))


def _check_size(windows: int, cells: int) -> None:
    if min(windows, cells) > limits.BASELINE_SIZE:
        raise InputError(
            f"There are {windows:,} training windows of {cells:,} cells. The linear baselines "
            f"need one of these to be at most {limits.BASELINE_SIZE:,}: use fewer days, entities "
            "or fields, or a shorter `window`."
        )


def _notes(
    panel: Panel, kept: Panel, y: NDArray, windowing: Windowing, across: NDArray
) -> list[str]:
    notes = []
    if left_out := sorted(set(panel.entities) - set(kept.entities)):
        notes.append(
            f"{len(left_out):,} of {len(panel.entities):,} entities are left out, because they "
            f"start late or miss many training days: {listed(left_out)}."
        )
    gaps = {"are empty": np.isnan(kept.values)}
    if windowing.log_returns:
        gaps["are zero or less, and so have no log return"] = kept.values <= 0
    for cause, cells in gaps.items():
        if cells.any():
            counts = zip(kept.fields, cells.sum((0, 1)), strict=True)
            notes.append(
                f"{cells.sum():,} cells {cause} ({listed([f'{f}: {n:,}' for f, n in counts if n])})"
                ". Each takes its entity's last value before it."
            )
    unbroken = holes.unbroken(across, windowing.window + windowing.log_returns + 1)
    if across.any():
        notes.append(
            f"{(~unbroken).sum():,} windows are neither fitted nor scored, because they or their "
            f"target would span a hole in the panel: {listed(holes.described(panel.times, across))}"
            ". If such gaps are usual, raise `longest_gap`."
        )
    if unknown := np.isnan(y[:-1][unbroken]).sum():
        notes.append(f"{unknown:,} windows have no target, and are neither fitted nor scored.")
    return notes


def listed(names: list[str], most: int = 60) -> str:
    """Names for a message, with a count in place of those past the `most`."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")
