import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PathCollection
from matplotlib.image import imread

from seaglass.errors import InputError
from seaglass.report import figures, style, subject_figures
from seaglass.report.summary import summarise

pytestmark = pytest.mark.filterwarnings("ignore:Glyph")


def drawn(figure):
    figure.savefig(io.BytesIO(), dpi=30)
    return figure.axes[0]


def names(axes):
    return [label.get_text() for label in axes.get_yticklabels()]


def dots(axes):
    return np.vstack([c.get_offsets() for c in axes.collections if isinstance(c, PathCollection)])


def test_bars_and_beeswarm_show_the_tables_values(tables):
    attributions, _ = tables(outputs=3)
    rows = attributions[attributions.output == "mid"]
    means = rows.shap.abs().groupby(rows.feature).mean().sort_values(ascending=False)
    axes = drawn(figures.importance_bars(attributions, "mid"))
    assert names(axes) == list(means.index)
    np.testing.assert_allclose([bar.get_width() for bar in axes.patches], means, rtol=1e-5)
    x, y = dots(drawn(figures.beeswarm(attributions, "mid"))).T
    for row, feature in enumerate(means.index):
        assert sorted(x[y.round() == row]) == sorted(rows.shap[rows.feature == feature])


def test_dependence_has_raw_values_and_a_place_for_missing_ones(tables):
    attributions, _ = tables()
    rows = attributions[attributions.feature == "<script>"].dropna(subset="value")
    points = dots(drawn(figures.dependence(attributions, feature="<script>")))
    assert set(zip(rows.value, rows.shap, strict=True)) <= set(map(tuple, points))
    assert len(points) == (attributions.feature == "<script>").sum() > len(rows)
    levels = drawn(figures.dependence(attributions, feature="ward")).get_xticklabels()
    assert {label.get_text() for label in levels} == {"<i>east</i>", "west", "none"}


def test_a_wild_value_does_not_flatten_the_dependence_plot(tables):
    attributions = (
        tables()[0].query("feature == '<script>'").sample(200, replace=True, random_state=0)
    )
    attributions = attributions.assign(value=[735, np.inf, *np.linspace(7.2, 7.6, 198)])
    assert drawn(figures.dependence(attributions)).get_xlim()[1] < 8.5


@pytest.mark.parametrize("players", ["step-features", "features", "steps", "cells"])
def test_aggregate_figures_have_no_points(tables, players):
    found = figures.aggregate_figures(summarise(tables(players)[0]))
    assert ("importance_over_time" in found) == (players != "features")
    for figure in found.values():
        assert not drawn(figure).findobj(PathCollection)


def test_circles_have_a_row_a_subject_and_a_meter(tables):
    _, steps = tables()
    final = steps.groupby("subject").prediction.last().sort_values(ascending=False)
    figure = subject_figures.circles(steps)
    assert names(drawn(figure)) == list(final.index)
    assert len(dots(figure.axes[0])) == len(steps)
    np.testing.assert_allclose([bar.get_width() for bar in figure.axes[1].containers[1]], final)
    assert names(drawn(subject_figures.circles(steps, ["plain", "007"]))) == ["plain", "007"]


def test_a_subjects_figures_show_its_highest_output(tables):
    attributions, steps = tables(outputs=3)
    own = steps[steps.subject == "$x^$"]
    own = own[own.output == own[own.step == 4].set_index("output").prediction.idxmax()]
    along = drawn(subject_figures.force_along_time(attributions, steps, "$x^$"))
    np.testing.assert_allclose(along.lines[0].get_ydata()[::2], own.prediction, rtol=1e-5)
    at_step = drawn(subject_figures.force_at_step(attributions, steps, "$x^$", 2))
    assert names(at_step)[-1] == f"history: {own.history.iloc[2]:+.3g}"


def test_drivers_take_an_id_as_it_is_or_as_text(tables):
    attributions, steps = (t.assign(subject=t.subject.factorize()[0]) for t in tables("features"))
    expected = sorted(attributions.shap[attributions.subject == 3], key=abs, reverse=True)
    for subject in (3, "3"):
        bars = drawn(subject_figures.drivers(attributions, steps, subject)).patches
        np.testing.assert_allclose([bar.get_width() for bar in bars], expected, rtol=1e-4)


def test_a_runs_drivers_go_with_the_steps_of_its_step_game(tables):
    (drivers, _), (_, steps) = tables("cells"), tables()
    axes = drawn(subject_figures.drivers(drivers, steps, "007"))
    top = drivers.loc[drivers[drivers.subject == "007"].shap.abs().idxmax()]
    assert names(axes)[0].startswith(f"{top.feature}, {top.time:%Y-%m-%d}")
    assert axes.patches[0].get_width() == pytest.approx(top.shap, rel=1e-4)


def test_the_figures_take_the_tables_of_an_earlier_release():
    folder = Path(__file__).parents[1] / "released/0.1.0/runs/explain"
    rows, steps, drivers = (
        pd.read_parquet(folder / f"{name}.parquet") for name in ("attributions", "steps", "drivers")
    )
    subject = drivers.subject.iloc[0]
    leader = rows.shap.abs().groupby(rows.feature).mean().idxmax()
    assert names(figures.importance_bars(rows).axes[0])[0] == leader
    assert names(figures.importance_over_time(rows).axes[0])[0] == leader
    bars = subject_figures.drivers(drivers, steps, subject).axes[0].patches
    total = drivers.shap[drivers.subject == subject].sum()
    assert sum(bar.get_width() for bar in bars) == pytest.approx(total, abs=1e-4)
    assert names(subject_figures.force_at_step(rows, steps, subject, 0).axes[0])[-1].startswith(
        "history"
    )


@pytest.mark.parametrize(
    ("players", "draw", "message"),
    [
        ("step-features", lambda a, s: subject_figures.drivers(a, s, "007"), "the run's drivers"),
        ("cells", lambda a, s: subject_figures.drivers(a, s, 7), "no subject '7'"),
        ("cells", lambda a, s: subject_figures.force_at_step(a, s, "007", 9), "no explained step"),
        ("steps", lambda a, s: subject_figures.force_at_step(a, s, "007", 0), "or 'cells'"),
        ("steps", lambda a, s: figures.dependence(a), "no raw values"),
        ("features", lambda a, s: figures.importance_over_time(a), "no value for a single step"),
    ],
)
def test_a_figure_that_the_tables_cannot_give_says_why(tables, players, draw, message):
    with pytest.raises(InputError, match=message):
        draw(*tables(players))


def test_the_report_pays_for_neither_shap_nor_torch_nor_pyplot():
    code = (
        "import sys, seaglass.report.explanation, seaglass.report.subject_figures;"
        "assert not {'shap', 'torch', 'matplotlib.pyplot'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_notebook_can_show_a_figure_without_pyplot():
    figure, _ = style.figure(width=4, height=2)
    assert imread(io.BytesIO(figure._repr_png_())).shape[:2] == (200, 400)
