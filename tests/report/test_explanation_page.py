"""The report as a reader meets it, in Chromium."""

import io
import re
import shlex

import numpy as np
import pandas as pd
import pytest

from benchmarks.report_speed import Shape
from benchmarks.report_speed import tables as random_tables
from seaglass.errors import InputError
from seaglass.report import selection
from seaglass.report.explanation import write_report

WIDE = {"features": 14, "budget": 100}
NOTE = "ε does not cover <em>explanations</em>. " * 4


@pytest.fixture(scope="module")
def report(tables, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    attributions, steps = tables(**WIDE)
    write_report(
        path,
        (rows for _, rows in attributions.groupby("subject")),
        steps,
        drivers=tables("features", **WIDE)[0],
        reference="its <training> mean",
        label="risk",
        unit="probability",
        notes=[NOTE],
    )
    return path


@pytest.fixture
def open_report(visit, tmp_path, monkeypatch):
    """The cohort's figures take most of the time, so they are left blank unless asked for."""

    def write_and_open(attributions, steps, figures=False):
        if not figures:
            monkeypatch.setattr("seaglass.report.page._image_address", lambda _: "data:,")
            monkeypatch.setattr("seaglass.report.figures.has_values", lambda _: False)
        write_report(tmp_path / "report.html", attributions, steps)
        return visit(tmp_path / "report.html")

    return write_and_open


def cells(page, table):
    return page.locator(f"{table} tbody tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )


def listed(page):
    return page.locator("#rows .name").all_text_contents()


def choose(page, subject):
    page.locator("#rows .row").nth(listed(page).index(subject)).click()


def assert_shows(text, value):
    """The text is the value, rounded to the decimals that it has."""
    number = text.replace("−", "-").removeprefix("± ")
    assert abs(float(number) - value) <= 0.56 * 10.0 ** -len(number.partition(".")[2])


def assert_table_holds(shown, rows):
    rows = rows.sort_values("shap", key=abs, ascending=False)
    for (feature, value, shap, error, _), row in zip(shown, rows.itertuples(), strict=False):
        raw = f"{row.value:g}" if pd.notna(row.value) else row.level if pd.notna(row.level) else ""
        assert (feature, value) == (row.feature, raw + row.status)
        assert_shows(shap, row.shap)
        assert_shows(error, row.standard_error)


def test_the_cohorts_numbers_and_names_are_the_tables(report, visit, tables):
    page, (attributions, _) = visit(report), tables(**WIDE)
    means = attributions.shap.abs().groupby(attributions.feature).mean().nlargest(14)
    shown = cells(page, ".ranking")
    assert [row[0] for row in shown] == list(means.index)
    for row, mean in zip(shown, means, strict=True):
        assert_shows(row[1], mean)
    summary = page.inner_text("#summary")
    for words in ("its <training> mean", NOTE.strip(), "probability of risk = <low>", "27 steps"):
        assert words in summary
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 9
    assert page.locator("script").count() == 2


def test_every_sheets_numbers_are_the_tables(report, visit, tables):
    page, (attributions, steps) = visit(report), tables(**WIDE)
    drivers, _ = tables("features", **WIDE)
    for subject, path in steps.groupby("subject"):
        choose(page, subject)
        assert page.text_content("#sheet h2") == f"Subject {subject}"
        assert_shows(page.text_content("#sheet strong"), path.prediction.iloc[-1])
        assert_table_holds(cells(page, "#drivers")[:10], drivers[drivers.subject == subject])
        page.click(".timeline", position={"x": 60, "y": 50})
        own = attributions[(attributions.subject == subject) & (attributions.step == 0)]
        assert_table_holds(cells(page, "#step")[:7], own)
        assert_shows(page.text_content("#step .strong").split()[-1], path.prediction.iloc[0])


def test_the_slider_chooses_a_step(report, visit, tables):
    page, (_, steps) = visit(report), tables(**WIDE)
    choose(page, "007")
    page.get_by_label("Step", exact=True).fill("3")
    assert "What pushed at step 3 (time 2024-03-07)" in page.inner_text("#sheet")
    assert_shows(cells(page, "#step")[-1][2], steps[steps.subject == "007"].history.iloc[3])


def test_the_circles_sort_filter_and_hold_the_importance(report, visit, tables):
    page, subjects = visit(report), tables(**WIDE)[1].groupby("subject")
    by_prediction = list(subjects.prediction.last().sort_values().index)
    assert listed(page) == by_prediction[::-1]
    page.click("[data-sorts=final]")
    assert listed(page) == by_prediction
    page.click("[data-sorts=subject]")
    assert listed(page) == sorted(by_prediction)
    page.click("[data-sorts=length]")
    assert subjects.size()[listed(page)].is_monotonic_decreasing
    page.click("[data-sorts=peak]")
    peaks = subjects.importance.agg(lambda values: values.abs().max().round(2))
    assert peaks[listed(page)].is_monotonic_decreasing
    page.fill("#search", '"HI')
    assert listed(page) == ['say "hi"']
    titles = page.locator("#rows circle title").all_text_contents()
    for title, value in zip(titles, subjects.get_group('say "hi"').importance, strict=True):
        assert_shows(title.split()[-1], value)


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_a_subject_prints_on_one_sheet(report, visit, paper):
    page = visit(report)
    choose(page, "007")
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) == 1
    page.emulate_media(media="print")
    assert page.inner_text("body").startswith("Subject 007")


def test_nothing_runs_off_a_phones_screen(report, visit):
    page = visit(report)
    page.set_viewport_size({"width": 360, "height": 700})
    page.reload()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_it_works_in_a_sandboxed_frame_as_in_mlflows_viewer(report, visit, tmp_path):
    (tmp_path / "viewer.html").write_text('<iframe sandbox="allow-scripts" width=900 height=700>')
    page = visit(tmp_path / "viewer.html")
    page.eval_on_selector(
        "iframe",
        "(frame, text) => frame.src = URL.createObjectURL(new Blob([text], {type: 'text/html'}))",
        report.read_text("utf-8"),
    )
    frame = page.frame_locator("iframe")
    frame.locator("#rows .row", has_text="O'Brien").click()
    assert frame.locator("#sheet h2").text_content() == "Subject O'Brien"


@pytest.mark.parametrize(
    ("options", "headings"),
    [
        ({}, ["How the prediction moved", "What pushed at step 5"]),
        ({"step": 0}, ["How the prediction moved", "What pushed at step 0"]),
        ({"last_only": True}, ["How the prediction moved", "What pushed at step 5"]),
        ({"players": "features"}, ["What drove the final", "How the prediction moved"]),
        ({"players": "features", "last_only": True}, ["What drove the final"]),
        ({"players": "steps", "step": 0}, ["What drove the prediction at step 0", "What each"]),
        (
            {"players": "cells", "max_steps": 2, "last_only": True, "link": None},
            ["What drove the final", "What each step added", "What pushed at step 5"],
        ),
    ],
    ids=str,
)
def test_every_game_has_its_sheet(open_report, tables, options, headings):
    page = open_report(*tables(**options))
    for subject in listed(page):
        choose(page, subject)
        assert not re.search("NaN|undefined|null|Infinity", page.inner_html("#sheet"))
    choose(page, "007")
    shown = page.locator("#sheet h3").all_text_contents()
    assert [text[: len(start)] for text, start in zip(shown, headings, strict=True)] == headings


def test_choosing_an_output_changes_figures_circles_and_sheet(open_report, tables):
    attributions, steps = tables("features", outputs=3, last_only=True)
    page = open_report(attributions.assign(value=np.nan, level=None), steps, figures=True)
    choose(page, "007")
    page.select_option("#output", label="mid")
    final = steps[steps.output == "mid"].dropna(subset="base").set_index("subject").prediction
    assert listed(page) == list(final.sort_values(ascending=False).index)
    assert_shows(page.text_content("#sheet strong"), final["007"])
    rows = attributions[attributions.output == "mid"]
    means = rows.shap.abs().groupby(rows.feature).mean()
    for feature, mean, _ in cells(page, ".cohort:not([hidden])"):
        assert_shows(mean, means[feature])


def test_a_model_that_never_moves_has_a_report(open_report, tables):
    attributions, steps = tables("steps")
    flat = steps.assign(prediction=250.0, base=steps.base * 0 + 250, importance=0.0)
    page = open_report(attributions.assign(shap=0.0), flat, figures=True)
    assert "No step moved the prediction." in page.inner_text("#summary")
    assert not re.search("NaN|Infinity", page.inner_html("#subjects") + page.inner_html("#sheet"))


@pytest.mark.parametrize("size", [1e-5, 1e5])
def test_a_regression_on_days_keeps_its_digits_in_any_units(open_report, tables, size):
    attributions, steps = tables("features", last_only=True)
    days = pd.date_range("2020-01-01", periods=7, tz="UTC")
    day_of = dict(zip(steps.subject.unique(), days, strict=True))
    attributions = attributions.assign(
        subject=attributions.subject.map(day_of), shap=attributions.shap * size
    )
    steps = steps.assign(
        subject=steps.subject.map(day_of),
        prediction=steps.prediction * size,
        base=steps.base * size,
    )
    page = open_report(attributions, steps)
    highest = steps.loc[steps.dropna(subset="base").prediction.idxmax()]
    assert page.text_content("#sheet h2") == f"Subject {highest.subject}"
    assert float(page.text_content("#sheet strong")) == pytest.approx(highest.prediction, rel=2e-3)


def test_a_large_cohort_says_whom_it_holds_and_draws_only_what_is_in_view(open_report, monkeypatch):
    monkeypatch.setattr(selection, "CIRCLE_SUBJECTS", 4000)
    parts = random_tables(Shape(4500, 2, 2), np.arange(4500))
    attributions, steps = (t.assign(subject="it's " + t.subject.astype(str)) for t in parts)
    page = open_report(attributions, steps)
    assert "holds 4,000 of the 4,500 subjects" in page.inner_text("#held")
    assert "sheets for 100" in page.inner_text("#held")
    assert len(listed(page)) < 20
    page.eval_on_selector("#viewport", "view => view.scrollTop = view.scrollHeight")
    lowest = steps.groupby("subject").prediction.last().idxmin()
    page.locator(f'#rows .name[title="{lowest}"]').wait_for()

    page.click("[data-sorts=subject]")
    other = page.locator("#rows .row:not(.has-sheet) .name").first
    other.click()
    command = shlex.split(page.text_content("#sheet code"))
    assert command[-1] == f"--subjects={other.text_content()}"
    page.check("#only-sheets")
    assert page.locator("#rows .has-sheet").count() == len(listed(page))


def test_a_long_subject_is_seen_through_a_window(open_report):
    page = open_report(*random_tables(Shape(1, 5000, 2), np.arange(1)))
    page.focus("#window input")
    page.keyboard.press("End")
    titles = page.locator("#rows circle title").all_text_contents()
    assert len(titles) < 100
    assert titles[-1].startswith("Step 4999:")
    assert "What pushed at step 4999" in page.inner_text("#sheet")


def test_a_subject_split_between_parts_is_refused(tables):
    attributions, steps = tables()
    with pytest.raises(InputError, match="split between parts"):
        write_report(io.BytesIO(), [attributions[:10], attributions[10:]], steps)
