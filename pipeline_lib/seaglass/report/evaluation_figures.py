"""Figures of an evaluation. None has a point for a single subject, so all may be shared."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from seaglass.evaluation import curves
from seaglass.report import style, wording
from seaglass.report.evaluation_wording import NAMES, main_score

if TYPE_CHECKING:
    from seaglass.evaluation.result import Evaluation

COLOURS = {
    "model": style.BLUE,
    "constant": style.GREY,
    "last_value": style.PURPLE,
    "autoregressive": style.VERMILION,
    "linear": style.ORANGE,
    "boosted": style.GREEN,
}
CLASSES = 8  # the most that are drawn, the commonest


def figures(result: "Evaluation") -> dict[str, Figure]:
    """Those that these labels allow, by file stem."""
    made = {}
    if defined := not np.isnan(result.overall()["value"][main_score(result)]):
        made["comparison"] = comparison(result)
    if len(result.y) >= curves.LEAST_IN_BIN:
        made["calibration"] = calibration(result)
        if defined and result.label.task == "binary":
            made |= {"roc": discrimination(result), "net-benefit": net_benefit(result)}
    ours = result.scores[result.scores["model"] == "model"]
    main = ours[ours["score"] == main_score(result)].dropna(subset="value")
    if len(rows := main[main["by"] != ""]):
        made["subgroups"] = _slices(result, rows, rows["by"] + ": " + rows["group"], "subgroup")
    if len(rows := main[main["at"] != ""]):
        made["time"] = _by_time(result, rows)
    return made


def comparison(result: "Evaluation") -> Figure:
    """The main score of the model and of each baseline, with intervals."""
    score, names = main_score(result), list(result.predicted)
    made, axes = style.named_rows(names, 7)
    rows = pd.DataFrame([result.overall(name).loc[score] for name in names])
    _intervals(axes, rows, [COLOURS[name] for name in names])
    axes.set_xlabel(f"{NAMES[score]} ({'lower' if score == 'rmse' else 'higher'} is better)")
    made.set_label(f"The {NAMES[score]} of the model and the baselines, with 95% intervals")
    return made


def discrimination(result: "Evaluation") -> Figure:
    """The ROC curve and the precision-recall curve of each model."""
    made, (left, right) = style.figure(8, 3.7, columns=2)
    for name, predicted in result.predicted.items():
        if name != "constant":
            curve = curves.discrimination(result.y == 1, predicted[:, 0])
            line = {"color": COLOURS[name], "label": name, "zorder": 2 + (name == "model")}
            rates = [0, *curve["false_positive_rate"], 1]
            left.plot(rates, [0, *curve["sensitivity"], 1], **line)
            right.plot(curve["sensitivity"], curve["precision"], **line)
    left.plot([0, 1], [0, 1], color=style.GREY, linestyle=":", label="guessing")
    right.axhline(result.y.mean(), color=style.GREY, linestyle=":")
    left.set(xlabel="false positive rate", ylabel="sensitivity")
    right.set(xlabel="sensitivity", ylabel="precision", ylim=(0, 1.03))
    style.legend(left, ncols=3)
    made.set_label("ROC curves, and precision against sensitivity")
    return made


def calibration(result: "Evaluation") -> Figure:
    """What was observed against what the model predicted, in tenths of its predictions."""
    made, axes = style.figure(7, 3.8)
    label, y, predicted = result.label, result.y, result.predicted["model"]
    if label.task == "multiclass":
        places = sorted(pd.Series(y).astype(int).value_counts().index[:CLASSES])
        names = wording.distinct([label.classes[place] for place in places], 16)
        series = [((y == place).astype(float), predicted[:, place]) for place in places]
    else:
        names, series = ["model"], [(y, predicted[:, 0])]
    lines = []
    for truth, values in series:
        points = curves.calibration(truth, values, result.draws)
        (line,) = axes.plot(points["predicted"], points["observed"], marker="o", markersize=4)
        axes.vlines(points["predicted"], points["low"], points["high"], line.get_color(), alpha=0.5)
        lines.append(line)
    middle = float(np.mean(series[0][1]))
    lines.append(axes.axline((middle, middle), slope=1, color=style.GREY, linestyle=":"))
    axes.set(xlabel="mean predicted", ylabel="mean observed")
    style.legend(axes, handles=lines, labels=[*names, "perfect"])
    made.set_label("The calibration curve, with 95% intervals")
    return made


def net_benefit(result: "Evaluation") -> Figure:
    """The decision curve: each model's net benefit at each threshold."""
    made, axes = style.figure(7, 3.5)
    positive, rate = result.y == 1, result.y.mean()
    thresholds = np.linspace(0, min(5 * max(rate, result.threshold), 0.99), 100)
    for name, predicted in result.predicted.items():
        if name != "constant":
            benefit = curves.net_benefit(positive, predicted[:, 0], thresholds)
            axes.plot(thresholds, benefit, color=COLOURS[name], label=name)
    everyone = curves.net_benefit(positive, np.ones(len(positive)), thresholds)
    axes.plot(thresholds, everyone, color=style.MUTED, linestyle="--", label="flag all")
    axes.axhline(0, color=style.GREY, linestyle=":", label="flag none")
    axes.set(xlabel="threshold", ylabel="net benefit", ylim=(-0.15 * rate, 1.05 * rate))
    style.legend(axes)
    made.set_label("Net benefit at each threshold")
    return made


def _slices(result: "Evaluation", rows: pd.DataFrame, names: pd.Series, kind: str) -> Figure:
    score = main_score(result)
    made, axes = style.named_rows(wording.distinct(names.tolist(), 44), 7)
    _intervals(axes, rows, [style.BLUE] * len(rows))
    axes.axvline(result.overall()["value"][score], color=style.GREY, linestyle=":")
    axes.set_xlabel(f"{NAMES[score]} (dotted: the whole table)")
    made.set_label(f"The model's {NAMES[score]} by {kind}, with 95% intervals")
    return made


def _by_time(result: "Evaluation", rows: pd.DataFrame) -> Figure:
    """With a mark for each baseline that is scored at those times."""
    made = _slices(result, rows, rows["at"], "time")
    axes, scores = made.axes[0], result.scores[result.scores["score"] == main_score(result)]
    for name, theirs in scores[scores["at"] != ""].groupby("model", sort=False):
        if name != "model":
            values = theirs.set_index("at")["value"].reindex(rows["at"])
            below = np.arange(len(rows)) + 0.22
            axes.scatter(values, below, 22, COLOURS[str(name)], marker="^", label=name)
    if axes.get_legend_handles_labels()[0]:
        style.legend(axes)
    return made


def _intervals(axes: Axes, rows: pd.DataFrame, colours: list[str]) -> None:
    axes.hlines(range(len(rows)), rows["low"], rows["high"], colours)
    axes.scatter(rows["value"], range(len(rows)), 24, colours, zorder=3)
    axes.grid(axis="x")
