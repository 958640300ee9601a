"""The cohort's figures. Each takes the attributions table, its parts, or their summary.

A table's rows each count as an effect. For the report's own ranking, which adds up a feature's
measurements, give them `summarise(drivers, players="cells")`.

`importance_bars`, `importance_over_time` and `instance_importance_over_time` show means.
`beeswarm` and `dependence` have a point for each subject, and so belong in the run's folder.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from seaglass.errors import InputError
from seaglass.report import style, wording
from seaglass.report.summary import Summary, period_of, summarise
from seaglass.report.tables import Parts, one_of

PLAYERS, LEVELS = 14, 8  # the most that one figure names
Z_95 = 1.96
# Not the colours of raising and lowering: a high value may do either.
VALUES = LinearSegmentedColormap.from_list("values", ["#f0b429", "#3f9c8f", "#3b1f6b"])
MARKERS = {
    "measured": {"marker": "o", "color": style.ACCENT},
    "carried forward": {"marker": "^", "color": style.ORANGE},
    "never measured": {"marker": "s", "color": style.GREY},
}


def aggregate_figures(summary: Summary) -> dict[str, Figure]:
    """The figures without a point for any subject, which may go to a shared server."""
    figures = {"mean_abs_shap": importance_bars(summary)}
    if summary.has_steps:
        figures["importance_over_time"] = importance_over_time(summary)
    return figures


def importance_bars(attributions: Summary | Parts, output: str | None = None) -> Figure:
    """The leaders' mean |SHAP|, with 95% intervals over subjects; by default over all outputs."""
    summary = _summary(attributions)
    top = summary.ranking(output).head(PLAYERS)
    figure, axes = _player_rows(top["player"])
    bars = axes.barh(
        top.index,
        top["mean_abs_shap"],
        height=0.66,
        color=style.ACCENT,
        xerr=summary.interval * top["standard_error"].fillna(0),
        error_kw={"ecolor": style.INK, "linewidth": 1},
    )
    labels = top["mean_abs_shap"].map(wording.number)
    axes.bar_label(bars, labels, padding=3, fontsize=8, color=style.MUTED)
    axes.margins(x=0.16)
    axes.set_xlim(left=0)
    within = " of a subject's total" if summary.added and summary.has_steps else ""
    axes.set_xlabel(_naming(f"mean |SHAP|{within}", summary, output))
    return figure


def importance_over_time(attributions: Summary | Parts, output: str | None = None) -> Figure:
    """Mean |SHAP| at each step, among the subjects that reach it; by default over all outputs."""
    summary = _summary(attributions)
    if not summary.has_steps:
        raise InputError(
            "The features game has no value for a single step. "
            "Use instance_importance_over_time(steps), or explain with other players."
        )
    means, label = summary.over_time(output), _naming("mean |SHAP|", summary, output)
    if len(means) == 1:
        return _curve(means.iloc[0], label)
    players = summary.ranking(output)["player"]
    means = means.loc[players[players.isin(means.index)].head(PLAYERS)]
    figure, axes = _player_rows(means.index.to_series())
    mesh = axes.pcolormesh(
        _edges(means.columns),
        np.arange(len(means) + 1) - 0.5,
        means,
        cmap=style.SEQUENTIAL,
        vmin=0,
        vmax=np.nanquantile(means, 0.99) or None,
        rasterized=True,
    )
    style.colour_bar(axes, mesh, label, extend="max")
    style.step_axis(axes)
    return figure


def instance_importance_over_time(steps: pd.DataFrame, output: str | None = None) -> Figure:
    """Mean |instance importance| at each step, from the steps table of any game."""
    if output is not None:
        steps = steps[steps["output"] == one_of(output, list(steps["output"].unique()), "output")]
    periods = period_of(steps["step"].to_numpy("int64"))
    return _curve(steps["importance"].abs().groupby(periods).mean(), "mean |instance importance|")


def beeswarm(attributions: Summary | Parts, output: str | None = None) -> Figure:
    """Sampled values of the leading players, coloured by raw value; by default the first output."""
    summary = _summary(attributions)
    output = summary.outputs[0] if output is None else str(output)
    players = summary.ranking(output)["player"].head(PLAYERS)
    rows = [summary.points(player, output) for player in players]
    shap = np.concatenate([row["shap"] for row in rows])
    bins = np.linspace(shap.min(), shap.max(), 90)
    heights = np.concatenate([at + _swarm(row["shap"], bins) for at, row in enumerate(rows)])
    ranks = np.concatenate([_percentiles(row["value"]) for row in rows])

    figure, axes = _player_rows(players)
    axes.axvline(0, color=style.GREY, linewidth=0.8, zorder=0)
    known = np.isfinite(ranks)
    dots = partial(axes.scatter, s=7 if len(shap) > 60 * len(rows) else 18, lw=0, rasterized=True)
    plain = style.GREY if known.any() else style.ACCENT
    dots(shap[~known], heights[~known], color=plain)
    if known.any():
        coloured = dots(shap[known], heights[known], c=ranks[known], cmap=VALUES, vmin=0, vmax=1)
        style.colour_bar(axes, coloured, "raw value").set_ticks([0, 1], labels=["low", "high"])
    axes.set_xlabel(_naming("SHAP", summary, output))
    return figure


def dependence(
    attributions: Summary | Parts, output: str | None = None, feature: str | None = None
) -> Figure:
    """A sample of one feature's SHAP against its raw value; by default the leading feature."""
    summary = _summary(attributions)
    output = summary.outputs[0] if output is None else str(output)
    features = list(summary.ranking(output)["player"])
    feature = features[0] if feature is None else one_of(feature, features, "feature")
    points = summary.points(feature, output)
    if not has_values(points):
        raise InputError(f"{feature!r} has no raw values in these tables. Use beeswarm instead.")

    figure, axes = style.figure(3.5, 2.7)
    x = (_level_positions if points["level"].notna().any() else _value_positions)(axes, points)
    axes.axhline(0, color=style.GREY, linewidth=0.8, zorder=0)
    reach = Z_95 * points["standard_error"]
    whiskers = points["shap"] - reach, points["shap"] + reach
    axes.vlines(x, *whiskers, color=style.GREY, linewidth=0.5, alpha=0.6, rasterized=True)
    status = points["status"].astype("str").fillna("measured")
    for name in ("never measured", "carried forward", "measured"):
        if (chosen := (status == name).to_numpy()).any():
            dots = {"s": 12, "alpha": 0.7, "linewidths": 0, "rasterized": True, **MARKERS[name]}
            axes.scatter(x[chosen], points["shap"][chosen], label=name, **dots)
    if (status != "measured").any():
        style.legend(axes, fontsize=7.5, handletextpad=0, columnspacing=0.5)
    axes.set_xlabel(wording.shorten(feature, 40), color=style.INK, fontweight="bold")
    axes.set_ylabel("SHAP")
    axes.yaxis.set_major_locator(MaxNLocator(5))
    return figure


def has_values(points: pd.DataFrame) -> bool:
    """Whether any of a player's sampled rows has a raw value or a level."""
    return bool(points[["value", "level"]].notna().any(axis=None))


def _value_positions(axes: Axes, points: pd.DataFrame) -> np.ndarray:
    """Raw values, with wild ones held at the edge and missing ones in a column of their own."""
    values = points["value"].where(np.isfinite(points["value"]))
    low, high = values.quantile([0.02, 0.98])
    held = values.clip(low - (high - low), high + (high - low)) if high > low else values
    low, high = held.min(), held.max()
    span = (high - low) or abs(high) or 1
    whole = bool((held.dropna() % 1 == 0).all())
    ticks = MaxNLocator(4, integer=whole).tick_values(low, high) if high > low else [low]
    labels = {
        tick: wording.number(tick, 6)
        for tick in ticks
        if low - span / 20 <= tick <= high + span / 20
    }
    if held.hasnans:
        labels[low - span / 4] = "none"
    axes.set_xticks(list(labels), list(labels.values()))
    return np.where(held.isna(), low - span / 4 + _jitter(points) * span / 10, held)


def _level_positions(axes: Axes, points: pd.DataFrame) -> np.ndarray:
    levels = points["level"].astype("str").fillna("none")
    names = sorted(levels.value_counts().index[:LEVELS])
    codes = pd.Index(names).get_indexer(levels)
    labels = wording.distinct(names, 12) + ["others"] * bool((codes < 0).any())
    slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if len("".join(labels)) > 24 else {}
    axes.set_xticks(range(len(labels)), labels, **slant)
    return codes % len(labels) + _jitter(points) * 0.5


def _jitter(points: pd.DataFrame) -> np.ndarray:
    return (points["draw"].to_numpy() % 1000) / 1000 - 0.5


def _percentiles(values: pd.Series) -> np.ndarray:
    return ((values.rank() - 0.5) / values.count()).to_numpy()


def _swarm(shap: pd.Series, bins: np.ndarray) -> np.ndarray:
    """Offsets that pile points of like value up on both sides of their row."""
    place = shap.groupby(np.digitize(shap, bins)).cumcount().to_numpy()
    layer = (place + 1) // 2
    return np.sqrt(layer / max(layer.max(), 12)) * 0.38 * (-1) ** place


def _curve(means: pd.Series, label: str) -> Figure:
    figure, axes = style.figure(5.4, 2.8)
    axes.stairs(means, _edges(means.index), fill=True, color=style.ACCENT)
    axes.set_ylabel(label)
    axes.margins(x=0)
    style.step_axis(axes)
    return figure


def _edges(periods: pd.Index) -> np.ndarray:
    starts = periods.to_numpy()
    width = starts[-1] - starts[-2] if len(starts) > 1 else 1
    return np.append(starts, starts[-1] + width) - 0.5


def _player_rows(names: pd.Series) -> tuple[Figure, Axes]:
    figure, axes = style.named_rows(wording.distinct(list(names), 24), width=5.4)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    return figure, axes


def _naming(quantity: str, summary: Summary, output: str | None) -> str:
    if len(summary.outputs) == 1:
        return quantity
    return f"{quantity}, {'all outputs' if output is None else wording.shorten(str(output))}"


def _summary(attributions: Summary | Parts) -> Summary:
    return attributions if isinstance(attributions, Summary) else summarise(attributions)
