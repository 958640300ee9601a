"""A panel, a target and a graph as a forecasting problem, split in time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from seaglass import limits
from seaglass.data.panel import Panel, Target
from seaglass.data.periods import PARTS, Timeline
from seaglass.errors import InputError
from seaglass.io.values import DEFAULTS
from seaglass.settings import ReadOptions
from seaglass.tensor.forecasting import baselines, holes, targets
from seaglass.tensor.forecasting.features import Features, Scaling, require_positive
from seaglass.tensor.forecasting.profile import PanelProfile
from seaglass.tensor.forecasting.settings import Splitting, Windowing
from seaglass.tensor.forecasting.timing import Timing
from seaglass.tensor.forecasting.trials import ENTITY_MODE, Trial
from seaglass.tensor.regression import own_inputs
from seaglass.tensor.regression.samples import windows_of

FEWEST_WINDOWS = {"train": 10, "validation": 5, "test": 5}
COVERAGE = 0.95  # of the training days of the median entity, which an entity needs to be kept
LEVEL = (
    "The target keeps its sign on most training days, so it counts as a level, and “up” means "
    "above its last known value."
)

Period = dict[str, NDArray]  # the windows, by number, of its train, validation and test parts


@dataclass(frozen=True)
class Forecast:
    """Window i holds days i to i + window − 1 of the features, and y[i] is its target."""

    windowing: Windowing  # with what the training days settled
    inputs: Features
    y: NDArray  # (windows) or (windows, entities); NaN where not known, as for the last window
    latest: NDArray  # likewise: the newest value of the target that is known at a window's end
    is_level: bool
    periods: list[Period]
    overlap: int  # the days that one target spans
    notes: list[str]  # what was left out or filled in
    profile: PanelProfile  # of the last period's training days

    @classmethod
    def of(
        cls,
        panel: Panel,
        target: Target,
        windowing: Windowing,
        splitting: Splitting,
        options: ReadOptions = DEFAULTS,
    ) -> "Forecast":
        """Line a panel up with its target, and split the windows in time."""
        times = panel.times.to_series(name=windowing.time).reset_index(drop=True)
        early = slice(max(_first_cut(times, splitting, options), 1))
        values = targets.aligned(target, panel.times, panel.entities, windowing)
        timing = Timing.of(panel, values, early, windowing)
        panel = panel.without_fields(timing.unknown) if timing.unknown else panel
        longest_gap = windowing.longest_gap or holes.longest_usual_gap(panel.times[early])
        windowing = windowing.model_copy(
            update={"longest_gap": longest_gap, "known_after": timing.known_after or None}
        )
        across = holes.across_holes(panel, longest_gap)
        y, latest = targets.by_window(values, windowing, across)
        periods, overlap = _periods(
            times, y, windowing.lead, timing.reach, splitting, options, across
        )

        train = periods[0]["train"]
        training = panel.values[train[0] : train[-1] + windowing.lead]
        if windowing.log_returns:
            for place, field in enumerate(panel.fields):
                require_positive(training[..., place], f"Field {field!r}", "name it in `ignore`")
        chosen = _complete(training)
        if windowing.per_entity:
            chosen &= np.isfinite(y[train]).sum(0) >= FEWEST_WINDOWS["train"]
            y, latest = y[:, chosen], latest[:, chosen]
        kept = panel.with_entities(np.array(panel.entities)[chosen].tolist())
        _check(y, periods, kept, windowing)
        features = Features.of(kept, windowing.log_returns, longest_gap)
        notes = timing.notes + _notes(panel, kept, y, windowing, across)
        if is_level := baselines.is_level(latest[train], y[train]):
            notes.append(LEVEL + " For a price, use `log_returns`." * (not windowing.log_returns))
        trained = periods[-1]["train"]
        days = slice(trained[0], trained[-1] + windowing.window)
        profile = PanelProfile.of(features.as_measured(days), windowing.log_returns)
        return cls(windowing, features, y, latest, is_level, periods, overlap, notes, profile)

    @property
    def features(self) -> Panel:
        """The values or log returns that the windows hold."""
        return self.inputs.panel

    @property
    def window(self) -> int:
        """The days in a window."""
        return self.windowing.window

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


def _first_cut(times: pd.Series, splitting: Splitting, options: ReadOptions) -> int:
    """How many of the panel's days come before any that validates or tests."""
    shares = splitting.validation_share, splitting.test_share
    if sum(shares) >= 1 and not splitting.split_at:
        raise InputError("The validation and test shares leave no days to train on. Lower them.")
    return Timeline.of(times).periods(splitting, *shares, options)[0].validation


def _periods(
    times: pd.Series,
    y: NDArray,
    lead: int,
    reach: int,
    splitting: Splitting,
    options: ReadOptions,
    across: NDArray,
) -> tuple[list[Period], int]:
    """Each period's windows, and the days that a target spans. It reaches `reach` days ahead."""
    labelled = np.flatnonzero(np.isfinite(y).any(tuple(range(1, y.ndim))))
    periods, overlap = [dict.fromkeys(FEWEST_WINDOWS, labelled)], 1
    if len(labelled):
        ends = labelled + lead - 1
        reached = times.take(np.minimum(ends + reach, len(times) - 1))
        line = Timeline.of(times.take(ends), reached).reaching(splitting.embargo)
        cuts = line.periods(splitting, splitting.validation_share, splitting.test_share, options)
        periods = [
            {name: labelled[parts == PARTS.index(name)] for name in FEWEST_WINDOWS}
            for parts in map(line.parts, cuts)
        ]
        overlap = line.overlap
    for part, needed in FEWEST_WINDOWS.items():
        counts = [len(period[part]) for period in periods]
        if (count := sum(counts) if part == "test" else min(counts)) < needed:
            raise InputError(
                f"There are too few days: the panel's {len(times):,} give {len(labelled):,} "
                f"windows with a target, and {count} for the {part} part, which needs {needed}. "
                "Give more days that the panel and the target share, or a shorter `window`."
                + " No window spans a hole: see `longest_gap`." * bool(across.any())
                + " Parts are kept apart: see `ahead`, `known_after` and `embargo`."
                * bool(reach > 1 or splitting.embargo)
            )
    return periods, overlap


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


def _check(y: NDArray, periods: list[Period], panel: Panel, windowing: Windowing) -> None:
    name = windowing.target_column
    if not all(np.isfinite(y[rows]).any() for period in periods for rows in period.values()):
        raise InputError(
            f"No entity has both its fields and its target {name!r} on the training days, and a "
            "target on the later ones. Give them over the same days."
        )
    training = y[periods[0]["train"]]
    if (np.nanmin(training, axis=0) == np.nanmax(training, axis=0)).all():
        raise InputError(f"The target {name!r} is constant on the training days.")
    windows, cells = len(periods[-1]["train"]), windowing.window * panel.values[0].size
    if windowing.per_entity:
        own_inputs.check_size(len(panel.entities), windowing.window * len(panel.fields))
    elif min(windows, cells) > limits.BASELINE_SIZE:
        raise InputError(
            f"There are {windows:,} training windows of {cells:,} cells. The linear baselines "
            f"need one of these to be at most {limits.BASELINE_SIZE:,}: use fewer days, entities "
            "or fields, or a shorter `window`."
        )


def _notes(
    panel: Panel, kept: Panel, y: NDArray, windowing: Windowing, across: NDArray
) -> list[str]:
    notes, target = [], " or targets" * windowing.per_entity
    if left_out := sorted(set(panel.entities) - set(kept.entities)):
        notes.append(
            f"{len(left_out):,} of {len(panel.entities):,} entities are left out, because they "
            f"start late or miss many training days{target}: {listed(left_out)}."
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
    unbroken = holes.unbroken(across, windowing.lead + windowing.ahead)
    if across.any():
        notes.append(
            f"{(~unbroken).sum():,} windows are neither fitted nor scored, because they or their "
            f"target would span a hole in the panel: {listed(holes.described(panel.times, across))}"
            ". If such gaps are usual, raise `longest_gap`."
        )
    if unknown := np.isnan(y[: len(unbroken)][unbroken]).sum():
        whose = " of single entities" * windowing.per_entity
        notes.append(
            f"{unknown:,} windows{whose} have no target, and are neither fitted nor scored."
        )
    return notes


def listed(names: list[str], most: int = 60) -> str:
    """Names for a message, with a count in place of those past the `most`."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")
