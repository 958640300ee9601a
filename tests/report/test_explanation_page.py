"""The report as a reader meets it, in Chromium."""

import io
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.report_speed import Shape
from benchmarks.report_speed import tables as random_tables
from seaglass.errors import InputError
from seaglass.report import selection
from seaglass.report.explanation import write_report
from tests.report.reading import (
    assert_shows,
    assert_table_holds,
    cells,
    choose,
    number,
    pushes,
    settled,
)

WIDE = {"features": 14, "budget": 400}
NOTE = "ε does not cover <em>explanations</em>. " * 4


@pytest.fixture(scope="module")
def report(tables, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    attributions, steps = tables(**WIDE)
    write_report(
        path,
        (rows for _, rows in attributions.groupby("subject")),
        steps,
        drivers=tables("cells", **WIDE)[0],
        about={"Model": "<b>gru</b>", "Data": "stays.csv", "Explained on": "2024-04-01"},
        reference="its <training> mean",
        label="risk",
        unit="probability",
        notes=[NOTE],
    )
    return path


@pytest.fixture
def open_report(visit, tmp_path):
    def write_and_open(attributions, steps, **options):
        write_report(tmp_path / "report.html", attributions, steps, **options)
        return visit(tmp_path / "report.html")

    return write_and_open


def listed(page):
    return page.locator("#rows .name").all_text_contents()


def day(time):
    return f"{time:%Y-%m-%d}"


def test_the_cohorts_ranking_is_that_of_the_drivers(report, visit, tables):
    page, (drivers, _) = visit(report), tables("cells", **WIDE)
    sizes = drivers.groupby(["subject", "feature"]).shap.sum().abs().unstack(fill_value=0)
    shown = cells(page, "#ranking")
    assert [row[0] for row in shown] == list(sizes.mean().nlargest(14).index)
    for feature, mean, error, *_ in shown:
        assert_shows(mean, sizes[feature].mean())
        assert_shows(error, sizes[feature].sem())
    summary = page.inner_text("#summary")
    assert f"moved most with {shown[0][0]}" in summary
    for words in ("its <training> mean", NOTE.strip(), "probability of risk = <low>", "7 subjects"):
        assert words in summary
    assert page.locator("#scatters svg").count() == 6
    assert page.locator("script").count() == 2


def test_every_sheets_numbers_are_the_tables(report, visit, tables):
    page, (attributions, steps) = visit(report), tables(**WIDE)
    drivers, _ = tables("cells", **WIDE)
    for subject, path in steps.groupby("subject"):
        choose(page, subject)
        assert page.text_content("#sheet h2") == f"Subject {subject}"
        assert_shows(page.text_content("#sheet strong"), path.prediction.iloc[-1])
        rows = drivers[drivers.subject == subject]
        assert_table_holds(pushes(page, "#drivers"), rows, day)
        sums = rows.groupby("feature").shap.sum()
        names, totals = (
            page.locator(f"#chart > {tag}").all_text_contents() for tag in ("span", "b")
        )
        for name, total in zip(names[:10], totals[:10], strict=True):
            assert_shows(total, sums[name])
        assert page.locator("#chart .dot").count() == rows.feature.isin(names).sum()
        page.click(".timeline", position={"x": 60, "y": 50})
        own = attributions[(attributions.subject == subject) & (attributions.step == 0)]
        assert_table_holds(pushes(page, "#step")[:-1], own)


def test_the_slider_chooses_a_time_and_carried_values_have_an_age(report, visit, tables):
    page, (attributions, steps) = visit(report), tables(**WIDE)
    choose(page, "007")
    page.get_by_label("Step", exact=True).fill("3")
    assert "What pushed at 2024-03-07" in page.inner_text("#sheet")
    *features, _, history = pushes(page, "#step")
    assert_shows(history["effect"], steps[steps.subject == "007"].history.iloc[3])
    rows = attributions.query("subject == '007' and step == 3").set_index("feature")
    ages = {push["player"]: re.search(r"(\d+) d old", push["value"]) for push in features}
    ages = {feature: int(found[1]) for feature, found in ages.items() if found}
    assert ages
    assert ages == (2 * (3 - rows.first_step[list(ages)])).to_dict()
    assert "never measured" not in page.inner_text("#sheet")


def test_times_are_ranked_by_their_shapley_values_and_circles_have_a_key(report, visit, tables):
    page, (drivers, _) = visit(report), tables("cells", **WIDE)
    choose(page, "007")
    first = drivers[drivers.subject == "007"].groupby("time").shap.sum().abs().idxmax()
    assert f"mattered most: {day(first)}" in page.inner_text("#drivers")
    assert "Circles are instance importance" in page.inner_text("#sheet")
    assert "Instance importance: lowers" in page.inner_text("#subjects")


def test_the_keyboard_finds_a_subject_and_a_reload_keeps_it(report, visit):
    page = visit(report)
    page.fill("#search", "plai")
    page.keyboard.press("Enter")
    assert settled(page).text_content("#sheet h2") == "No sheet for “plai”"
    page.keyboard.press("ArrowDown")
    assert settled(page).text_content("#sheet h2") == "Subject plain"
    choose(page, "a & b")
    page.reload()
    assert settled(page).text_content("#sheet h2") == "Subject a & b"


def test_long_names_and_ids_can_be_told_apart(open_report, tables):
    attributions, steps = (
        t.assign(subject="hospital-north-east-" + t.subject + "-intensive-care-unit")
        for t in tables("features")
    )
    names = "a long prefix of a name, " + attributions.feature + ", and a long suffix as well"
    page = open_report(attributions.assign(feature=names), steps)
    assert len(set(listed(page))) == 7
    assert max(map(len, listed(page))) <= 24
    assert {push["player"] for push in pushes(page, "#drivers")} == set(names)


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
    assert "<b>gru</b>. Data: stays.csv. Explained on: 2024-04-01" in page.inner_text("body")


def test_nothing_runs_off_a_phones_screen(report, visit):
    page = visit(report)
    page.set_viewport_size({"width": 360, "height": 700})
    page.reload()
    assert settled(page).evaluate("document.documentElement.scrollWidth") == 360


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
    frame.locator("#sheet h2", has_text="Subject O'Brien").wait_for()


@pytest.mark.parametrize(
    ("options", "headings"),
    [
        ({}, ["How the prediction moved", "What pushed at 2024-03-11"]),
        ({"step": 0}, ["How the prediction moved", "What pushed at 2024-03-01"]),
        ({"last_only": True}, ["How the prediction moved", "What pushed at 2024-03-11"]),
        ({"players": "features"}, ["What drove the final", "How the prediction moved"]),
        ({"players": "features", "last_only": True}, ["What drove the final"]),
        ({"players": "steps", "step": 0}, ["What drove the prediction, at 2024-03-01"]),
        (
            {"players": "cells", "max_steps": 2, "last_only": True, "link": None},
            ["What drove the final"],
        ),
    ],
    ids=str,
)
def test_every_game_has_its_sheet(open_report, tables, options, headings):
    page = open_report(*tables(**options), chosen="step" in options)
    assert ("final" in page.inner_text("body")) == ("step" not in options)
    for subject in listed(page):
        choose(page, subject)
        assert not re.search("NaN|undefined|null|Infinity", page.inner_html("#sheet"))
    choose(page, "007")
    shown = page.locator("#sheet h3").all_text_contents()
    assert [text[: len(start)] for text, start in zip(shown, headings, strict=True)] == headings


def test_merged_steps_show_with_their_effect(open_report, tables):
    attributions, steps = tables("cells", max_steps=2)
    page = open_report(attributions, steps)
    choose(page, "007")
    merged = attributions[(attributions.subject == "007") & attributions.feature.isna()]
    assert "merged, before 2024-03-09" in page.inner_text("#chart")
    assert_shows(page.locator("#chart > b").last.text_content(), merged.shap.item())


def test_a_change_is_its_measurements_and_time_passing(open_report, tables):
    attributions, steps = tables("cells", since=0)
    page = open_report(attributions, steps)
    assert "explains a change" in page.inner_text("#findings")
    assert "across 7 subjects" in page.inner_text("#findings")
    choose(page, "<b>bold</b>")  # of one row, so nothing was measured since
    assert [push["player"] for push in pushes(page, "#drivers")] == ["time passing"]
    choose(page, "007")
    assert page.inner_text("#drivers h3") == "What changed from 2024-03-01 to 2024-03-11"
    shown, path = pushes(page, "#drivers"), steps[steps.subject == "007"]
    assert shown[-1]["player"] == "time passing"
    assert_shows(shown[-1]["effect"], path.time_passing.iloc[-1])
    change = path.prediction.iloc[-1] - path.prediction.iloc[0]
    assert sum(number(push["effect"]) for push in shown) == pytest.approx(change, abs=6e-3)


def test_choosing_an_output_changes_headline_ranking_circles_and_sheet(open_report, tables):
    attributions, steps = tables("features", outputs=3, last_only=True)
    page = open_report(attributions, steps)
    choose(page, "007")
    page.select_option("#output", label="mid")
    final = steps[steps.output == "mid"].dropna(subset="base").set_index("subject").prediction
    assert listed(settled(page)) == list(final.sort_values(ascending=False).index)
    assert_shows(page.text_content("#sheet strong"), final["007"])
    rows = attributions[attributions.output == "mid"]
    means = rows.shap.abs().groupby(rows.feature).mean()
    assert f"of “mid” moved most with {means.idxmax()}" in page.inner_text("#findings")
    for feature, mean, *_ in cells(page, "#ranking"):
        assert_shows(mean, means[feature])


def test_twenty_classes_make_a_small_page():
    page = io.BytesIO()
    write_report(page, *random_tables(Shape(100, 10, 4, outputs=20), np.arange(100)))
    assert page.tell() < 6e6


def test_a_forecast_is_called_one(open_report, tables):
    page = open_report(*tables("cells", last_only=True), forecast=True)
    assert re.match("The forecast moved most .* across 7 forecasts", page.inner_text("#findings"))
    assert page.text_content("#sheet h2").startswith("Forecast from 2024-03")
    assert not re.search("subject|final", page.inner_text("main"), re.IGNORECASE)


@pytest.mark.parametrize("run", ["explain", "demo"])
def test_the_tables_of_an_earlier_release_have_a_report(open_report, run):
    folder = Path(__file__).parents[1] / "released/0.1.0/runs" / run
    attributions, steps, drivers = (
        pd.read_parquet(folder / f"{name}.parquet") for name in ("attributions", "steps", "drivers")
    )
    subject = drivers.subject.iloc[0]
    few = [subject, *steps.subject.unique()[:5]]
    attributions, steps = (table[table.subject.isin(few)] for table in (attributions, steps))
    page = open_report(attributions, steps, drivers=drivers[drivers.subject == subject])
    choose(page, subject)
    assert_table_holds(pushes(page, "#drivers"), drivers[drivers.subject == subject])


def test_a_model_that_never_moves_has_a_report(open_report, tables):
    attributions, steps = tables("steps")
    flat = steps.assign(prediction=250.0, base=steps.base * 0 + 250, importance=0.0)
    page = open_report(attributions.assign(shap=0.0), flat)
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


def test_a_large_cohort_has_sheets_up_to_its_size_and_commands_beyond(open_report, monkeypatch):
    monkeypatch.setattr(selection, "CIRCLE_SUBJECTS", 400)
    monkeypatch.setattr(selection, "PLAYERS", 400 * 12)
    parts = random_tables(Shape(450, 5, 6), np.arange(450))
    attributions, steps = (t.assign(subject="it's " + t.subject.astype(str)) for t in parts)
    page = open_report(attributions, steps, players="cells", command="seaglass explain D --at 3")
    assert "holds 400 of the 450 subjects" in page.inner_text("#held")
    assert len(listed(page)) < 20
    held = selection.choose_circles(steps)
    choose(page, held[-1])
    assert_table_holds(pushes(page, "#drivers"), attributions[attributions.subject == held[-1]])
    choose(page, other := min(set(steps.subject) - set(held)))
    command = shlex.split(page.text_content("#sheet code"))
    assert command == ["seaglass", "explain", "D", "--at", "3", f"--subjects={other}"]


def test_a_long_subject_is_seen_through_a_window(open_report):
    page = open_report(*random_tables(Shape(1, 5000, 2), np.arange(1)))
    page.focus("#window input")
    page.keyboard.press("End")
    titles = page.locator("#rows circle title").all_text_contents()
    assert len(titles) < 100
    assert titles[-1].startswith("time 9998:")
    assert "What pushed at time 9998" in page.inner_text("#sheet")


def test_a_subject_split_between_parts_is_refused(tables):
    attributions, steps = tables()
    with pytest.raises(InputError, match="split between parts"):
        write_report(io.BytesIO(), [attributions[:10], attributions[10:]], steps)
