"""Figures of single subjects, from a run's tables. They belong in the run's folder.

With several outputs, each draws the subject's highest unless told which.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from seaglass.errors import InputError
from seaglass.report import style, wording
from seaglass.report.figures import Z_95
from seaglass.report.selection import choose_subjects
from seaglass.report.sheet import Push, Sheet, sheets
from seaglass.report.tables import final_rows, meter_range, one_of

COLOURS = {"raises": style.RAISES, "lowers": style.LOWERS, "history": style.GREY}
CIRCLE_ROWS = 30


def circles(
    steps: pd.DataFrame, subjects: Sequence[Any] | None = None, output: str | None = None
) -> Figure:
    """A row a subject, a circle a step and a meter; by default 30 subjects and the first output."""
    outputs = list(steps["output"].unique())
    output = outputs[0] if output is None else one_of(output, outputs, "output")
    steps = steps[steps["output"] == output]
    final = final_rows(steps).set_index("subject")["prediction"]
    low, high = meter_range(final)
    if subjects is None:
        final = final[choose_subjects(steps)[:CIRCLE_ROWS]].sort_values(ascending=False)
    else:
        final = final.loc[list(dict.fromkeys(_find(steps, subject) for subject in subjects))]
    steps = steps[steps["subject"].isin(final.index)]

    figure, (axes, meter) = style.figure(
        9, 1.3 + 0.24 * len(final), columns=2, sharey=True, width_ratios=[5, 1]
    )
    dots = axes.scatter(
        steps["step"].to_numpy("int64"),
        final.index.get_indexer(steps["subject"]),
        c=_depth(steps["importance"].astype("float64").fillna(0).to_numpy()),
        s=np.clip(380 / (steps["step"].max() + 1), 2, 12) ** 2,
        cmap=style.DIVERGING,
        vmin=-1,
        vmax=1,
        edgecolors=style.GREY,
        linewidths=0.4 if steps["step"].max() < 100 else 0,
    )
    marks = np.array([-1, -0.25, 0, 0.25, 1])
    key = style.colour_bar(axes, dots, "instance importance")
    key.set_ticks(_depth(marks).tolist(), labels=[f"{mark:g}" for mark in marks])
    axes.set_yticks(range(len(final)), wording.distinct(list(final.index.astype(str))))
    axes.set_ylim(len(final) - 0.5, -0.5)
    style.step_axis(axes)
    track = meter.barh(range(len(final)), high - low, 0.45, left=low, color=style.RULE)
    meter.barh(range(len(final)), final - low, 0.45, left=low, color=style.ACCENT)
    meter.bar_label(track, final.map(wording.number), padding=4, fontsize=8)
    meter.set_xlabel("prediction")
    for each in (axes, meter):
        each.spines["left"].set_visible(False)
        each.tick_params(axis="y", length=0)
    return figure


def drivers(
    attributions: pd.DataFrame, steps: pd.DataFrame, subject: Any, output: str | None = None
) -> Figure:
    """What drove the explained prediction, with 95% intervals, from a run's drivers.

    The attributions of any sequence game will do as well.
    """
    sheet, title = _sheet(attributions, steps, subject, output)
    if sheet.drivers is None:
        raise InputError(
            "The step game explains each step given the ones before, not the final prediction "
            "as a whole. Give the run's drivers in place of its attributions."
        )
    start, end, pushes = sheet.drivers
    figure, axes = style.named_rows(_describe(pushes), width=7.5)
    axes.barh(
        range(len(pushes)),
        [push.shap for push in pushes],
        height=0.66,
        color=[COLOURS[push.role] for push in pushes],
        xerr=[Z_95 * (push.error or 0) for push in pushes],
        error_kw={"ecolor": style.INK, "linewidth": 1},
    )
    axes.axvline(0, color=style.GREY, linewidth=0.8)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.set_xlabel(f"SHAP: from a base of {wording.number(start)} to {wording.number(end)}")
    axes.set_title(title, loc="left", fontsize=10)
    return figure


def force_along_time(
    attributions: pd.DataFrame, steps: pd.DataFrame, subject: Any, output: str | None = None
) -> Figure:
    """What raises and what lowers the prediction at each step, with history as its own band."""
    sheet, title = _sheet(attributions, steps, subject, output)
    if sheet.timeline is None:
        raise InputError("These tables have nothing for single steps. Use drivers instead.")
    middle, base, bands, layers = sheet.timeline
    x = np.add.outer(sheet.steps, [-0.25, 0.25]).ravel()
    figure, axes = style.figure(9, 3.4)
    for band in bands:
        tint = 0.55 + 0.45 * np.array(to_rgb(COLOURS[band.role]))
        edges = np.repeat(middle, 2), np.repeat(band.edge, 2)
        axes.fill_between(x, *edges, facecolor=tint, edgecolor="white", linewidth=0.5)
        if band.caption:
            position, height = band.caption
            place = (position + 0.5) / len(middle)
            side = "left" if place < 0.1 else "right" if place > 0.9 else "center"
            name = wording.shorten(band.label, 20)
            axes.text(sheet.steps[position], height, name, ha=side, va="center", fontsize=8)
    for role in sorted({band.role for band in bands}, reverse=True):
        axes.fill_between([], [], color=COLOURS[role], alpha=0.45, linewidth=0, label=role)
    if base is not None:
        axes.plot(x, np.repeat(middle, 2), color=style.INK, linewidth=1.5, label="prediction")
        axes.axhline(base, color=style.MUTED, linewidth=0.8, linestyle="--", label="base")
    axes.set_ylabel("SHAP" if base is None else "prediction")
    axes.margins(x=0)
    marks = np.unique(np.linspace(0, len(sheet.steps) - 1, 5).round().astype(int))
    axes.set_xticks(np.take(sheet.steps, marks), np.take(sheet.times, marks))
    if sheet.merged is not None:
        axes.set_xlabel(f"Earlier steps, merged, add {sheet.merged:+.3g}")
    if len(layers) > 1:
        named = ", ".join(wording.distinct(layers, 16))
        figure.supxlabel(f"Bands, from the line outward: {named}", size=8, color=style.MUTED)
    style.legend(axes)
    axes.set_title(title, loc="left", fontsize=10)
    return figure


def force_at_step(
    attributions: pd.DataFrame,
    steps: pd.DataFrame,
    subject: Any,
    step: int,
    output: str | None = None,
) -> Figure:
    """The force plot of one step: an arrow for each push, all meeting at the prediction."""
    sheet, title = _sheet(attributions, steps, subject, output)
    forces = {str(at): force for at, force in zip(sheet.steps, sheet.forces, strict=True) if force}
    if not forces:
        raise InputError(
            "These tables have no value for a feature at a step. "
            "Explain with the players 'step-features' or 'cells'."
        )
    start, end, pushes = forces[one_of(step, list(forces), "explained step")]
    rows = [
        f"{name}: {push.shap:+.3g}" for name, push in zip(_describe(pushes), pushes, strict=True)
    ]
    figure, axes = style.named_rows(["", *rows], width=9)
    tip = 0.012 * np.ptp([start, end, *(push.origin for push in pushes)])
    for row, push in enumerate(pushes, 1):
        tail, head = push.origin, push.origin + push.shap
        point = np.clip(push.shap, -tip, tip)
        x = [tail - point, head - point, head, head - point, tail - point, tail]
        y = [-0.4, -0.4, 0, 0.4, 0.4, 0]
        axes.fill(x, y, facecolor=COLOURS[push.role], edgecolor="white", linewidth=0.8)
        axes.plot([tail, head], [row, row], color=COLOURS[push.role], lw=5, solid_capstyle="butt")
        axes.errorbar(head, row, xerr=Z_95 * (push.error or 0), color=style.INK, linewidth=1)
    axes.axvline(end, color=style.INK, linewidth=1, label=f"ends at {wording.number(end)}")
    axes.axvline(start, color=style.MUTED, lw=0.8, ls="--", label=f"from {wording.number(start)}")
    style.legend(axes)
    axes.set_title(f"{title}, {sheet.times[sheet.steps.index(int(step))]}", loc="left", fontsize=10)
    return figure


def _sheet(
    attributions: pd.DataFrame, steps: pd.DataFrame, subject: Any, output: str | None
) -> tuple[Sheet, str]:
    """One subject's sheet, and a title for it."""
    found = _find(attributions, subject)
    steps = steps[steps["subject"] == found]
    final = final_rows(steps).set_index("output")["prediction"]
    output = str(final.idxmax()) if output is None else one_of(output, list(final.index), "output")
    rows = attributions[(attributions["subject"] == found) & (attributions["output"] == output)]
    if not _is_step_game(rows, steps[steps["output"] == output]):
        steps = _as_one_prediction(steps, rows["shap"].sum())
    [(_, sheet)] = sheets(rows, steps)
    title = f"Subject {wording.shorten(str(subject))}"
    return sheet, title if len(final) == 1 else f"{title}, {wording.shorten(output)}"


def _is_step_game(rows: pd.DataFrame, steps: pd.DataFrame) -> bool:
    """Whether the rows add up step by step. A run's drivers share its steps, but do not."""
    steps = steps.dropna(subset="history").set_index("step")
    if steps.empty or rows["step"].hasnans:
        return False
    sums = rows.groupby("step")["shap"].sum()
    pushed = steps["prediction"] - steps["base"] - steps["history"]
    as_one = rows["shap"].sum() - (steps["prediction"] - steps["base"]).iloc[-1]
    return bool(sums.sub(pushed, fill_value=0).abs().max() <= abs(as_one))


def _as_one_prediction(steps: pd.DataFrame, effect: float) -> pd.DataFrame:
    """The steps as a sequence game has them: no history, and the base that `effect` starts from."""
    return steps.assign(
        history=np.nan, base=(steps["prediction"] - effect).where(steps["base"].notna())
    )


def _find(table: pd.DataFrame, subject: Any) -> Any:
    """The table's own id for a subject, which may be given as the page shows it."""
    ids = pd.Index(table["subject"].unique())
    if subject in ids.tolist():
        return subject
    names = ids.astype(str).tolist()
    return ids[names.index(one_of(subject, names, "subject"))]


def _depth(importance: np.ndarray) -> np.ndarray:
    """Colour follows the square root, because most steps matter little."""
    return np.sign(importance) * np.sqrt(np.abs(importance))


def _describe(pushes: list[Push]) -> list[str]:
    labels = wording.distinct([push.label for push in pushes], 44)
    return [
        label
        + (f" = {wording.shorten(push.value, 16)}" if push.value else "")
        + (f" ({push.status})" if push.status not in ("", "measured") else "")
        for label, push in zip(labels, pushes, strict=True)
    ]
