"""Figures of a tensor regression: the comparison, the validation surface and the factors."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from seaglass.report import style, wording
from seaglass.tensor.forecasting import scores
from seaglass.tensor.forecasting.effects import Mode
from seaglass.tensor.forecasting.findings import Findings

ROWS = 30  # the most names down one figure
COMPONENTS = 4  # the most that are drawn
SURFACE_COLUMNS = 18
WORST_SKILL = -0.5  # an overfitted baseline would squeeze the others into a point


def figures(findings: Findings) -> dict[str, Figure]:
    """By file stem. None shows a single day, so all may go to a shared server."""
    made = {"comparison": comparison(findings), "validation": surface(findings)}
    weights = findings.shown.weights
    if weights and (alive := min(np.count_nonzero(weights.scales), COMPONENTS)):
        for mode, factor in zip(findings.modes, weights.factors, strict=True):
            made[f"factors-{mode.name.replace(' ', '-')}"] = factors(mode, factor[:, :alive])
    return made


def comparison(findings: Findings) -> Figure:
    """Each model's skill and directional accuracy, side by side."""
    skill, accuracy = (
        scores.lookup(findings.comparison, findings.split, metric)
        for metric in ("skill", "directional_accuracy")
    )
    models = list(findings.trials[0])
    made, (left, right) = _rows(models, 2)
    _intervals(left, skill.loc[models].clip(lower=WORST_SKILL), findings.main)
    for row, value in enumerate(skill.value[models]):
        if value < WORST_SKILL:
            _note(left, f"← {value:,.0%}", WORST_SKILL, row, 8, 5)
    left.axvline(0, color=style.ORANGE)
    forecast = scores.naive_errors(findings.comparison, findings.split).index[0]
    left.set_xlabel(f"error removed, against the {forecast} (orange)")
    _intervals(right, accuracy.loc[models], findings.main)
    for rule, share in scores.naive_accuracies(findings.comparison, findings.split).head(1).items():
        right.axvline(share, color=style.ORANGE)
        right.set_xlabel(f"right {findings.direction},\nagainst “{rule}” (orange)")
    made.set_label("Each model's scores with their intervals, beside the naive forecasts")
    return made


def surface(findings: Findings) -> Figure:
    """The validation error over the searched ranks and penalties, with the chosen point."""
    points, chosen = findings.shown.surface, findings.shown.chosen
    points = points.assign(excess=points.error / (points.error.min() or 1) - 1)
    ranks = points["rank"].unique()
    # A search that went on to larger penalties is too wide to set its ranks side by side.
    rows = len(ranks) if len(ranks) * points.smoothness.nunique() > SURFACE_COLUMNS else 1
    size = 9, rows * (1.2 + 0.36 * points.ridge.nunique())
    made, grid = style.figure(*size, rows, len(ranks) // rows, sharey=True, squeeze=False)
    darkest = np.clip(points.excess.max(), 1e-3, 1)
    for axes, rank in zip(grid.flat, ranks, strict=True):
        cells = points[points["rank"] == rank].pivot(index="ridge", columns="smoothness")["excess"]
        axes.imshow(cells, cmap=style.SEQUENTIAL, vmin=0, vmax=darkest, aspect="auto")
        axes.set_xticks(range(cells.shape[1]), [f"{value:g}" for value in cells.columns])
        axes.set_yticks(range(len(cells)), [f"{value:.2g}" for value in cells.index])
        axes.set_xlabel("graph penalty λ")
        axes.set_title(f"rank {rank}", fontsize=9)
        for (row, column), excess in np.ndenumerate(cells):
            best = [rank, cells.index[row], cells.columns[column]] == list(chosen.values())
            text = "chosen" if best else f"{excess:+.{int(excess < 0.1)}%}"
            colour = "white" if excess > 0.65 * darkest else style.INK
            weight = "bold" if best else "normal"
            axes.text(column, row, text, c=colour, size=7, weight=weight, ha="center", va="center")
    for axes in grid[:, 0]:
        axes.set_ylabel("ridge")
    made.set_label("Validation error above the least, by rank, ridge and graph penalty")
    return made


def factors(mode: Mode, factor: NDArray) -> Figure:
    """A panel for each component: bars by name, or a row of points for each group."""
    groups = pd.Series(mode.groups, dtype="str").fillna("no group")
    if len(factor) > ROWS and 1 < groups.nunique() <= ROWS:
        codes, names = pd.factorize(groups, sort=True)
        made, panels = _rows(list(names), factor.shape[1], height=0.42)
        for axes, values in zip(panels, factor.T, strict=True):
            axes.scatter(values, codes, s=14, c=_colours(values), alpha=0.5, linewidths=0)
            for row, members in pd.Series(values).groupby(codes):
                for member, side in (members.idxmin(), -1), (members.idxmax(), 1):
                    _note(
                        axes,
                        wording.shorten(mode.labels[member], 12),
                        values[member],
                        row,
                        4 * side,
                    )
            axes.margins(x=0.08 * factor.shape[1])
    else:
        shown = np.sort(np.argsort(-np.abs(factor).max(1), kind="stable")[:ROWS])
        made, panels = _rows([mode.labels[i] for i in shown], factor.shape[1])
        for axes, values in zip(panels, factor[shown].T, strict=True):
            axes.barh(range(len(shown)), values, color=_colours(values), height=0.7)
    for number, axes in enumerate(panels, 1):
        axes.axvline(0, color=style.GREY, linewidth=0.8)
        axes.set_xlabel(f"{mode.name}: component {number}")
    made.set_label(f"The factors of {mode.name}")
    return made


def _rows(names: list[str], columns: int, height: float = 0.28) -> tuple[Figure, list[Axes]]:
    size = 9, 0.8 + height * max(len(names), 3)
    made, grid = style.figure(*size, columns=columns, sharey=True, squeeze=False)
    grid[0, 0].set_yticks(range(len(names)), [wording.shorten(name) for name in names])
    grid[0, 0].set_ylim(len(names) - 0.5, -0.5)
    return made, list(grid[0])


def _intervals(axes: Axes, rows: pd.DataFrame, main: str) -> None:
    colours = [style.BLUE if model == main else style.MUTED for model in rows.index]
    axes.hlines(range(len(rows)), rows.low, rows.high, colors=colours)
    axes.scatter(rows.value, range(len(rows)), c=colours, s=24, zorder=3)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="x")


def _note(axes: Axes, text: str, x: float, y: float, right: float, up: float = 0) -> None:
    side = "left" if right > 0 else "right"
    axes.annotate(
        text,
        (x, y),
        (right, up),
        fontsize=7,
        color=style.INK,
        textcoords="offset points",
        ha=side,
        va="center",
    )


def _colours(values: NDArray) -> NDArray:
    return np.where(values > 0, style.RAISES, style.LOWERS)
