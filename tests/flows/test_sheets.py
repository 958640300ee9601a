"""The command line's report, read in Chromium, against the run's own tables."""

import shlex

import pandas as pd
import pytest

from tests.report.reading import assert_shows, assert_table_holds, cells, choose, pushes, visitor


@pytest.mark.parametrize("players", ["step-features", "features", "steps", "cells"])
def test_the_sheets_are_the_tables(seaglass, trained, cohort_file, browser, tmp_path, players):
    table = pd.read_csv(cohort_file).query("patient < 3 and hour < 8")
    table.to_csv(data := tmp_path / "a few.csv", index=False)
    folder = seaglass("explain", data, "--model", trained, "--players", players).folder
    attributions, steps = (
        pd.read_parquet(folder / f"{name}.parquet") for name in ("attributions", "steps")
    )
    own = (
        pd.read_parquet(folder / "drivers.parquet") if players == "step-features" else attributions
    )
    if players == "features":  # each effect is shown with its feature's largest measurement
        drivers = pd.read_parquet(folder / "drivers.parquet")
        largest = drivers.loc[
            drivers.shap.abs().groupby([drivers.subject, drivers.feature]).idxmax()
        ]
        shown = ["value", "level", "time"]
        own = own.drop(columns=shown).merge(largest[["subject", "feature", *shown]])

    with visitor(browser) as visit:
        page = visit(folder / "report.html")
        player = own.feature.fillna("step " + own.step.astype("str"))
        means = own.shap.groupby([own.subject, player]).sum().abs().unstack(fill_value=0).mean()
        for name, mean, *_ in cells(page, "#ranking"):
            assert_shows(mean, means[name])
        assert f"moved most with {means.idxmax()}" in page.inner_text("#findings")
        for subject, path in steps.groupby("subject"):
            choose(page, subject)
            last, rows = path.iloc[-1], own[own.subject == subject]
            assert_shows(page.text_content("#sheet strong"), last.prediction)
            assert f"final prediction, at hour {last.time:g}" in page.inner_text("#drivers h3")
            assert_table_holds(pushes(page, "#drivers"), rows, "hour {:g}".format)
            start = page.inner_text("#drivers .caption >> nth=0").split("would be ")[1].split()[0]
            assert_shows(start.rstrip("."), last.base)
            if players == "step-features":
                *features, history = pushes(page, "#step")
                at_last = attributions.query("subject == @subject and step == @last.step")
                assert_table_holds(features, at_last)
                assert_shows(history["effect"], last.history)
        assert "a few.csv" in page.inner_text("#sheet footer")
        command = page.evaluate("JSON.parse(document.getElementById('data').text).run.command")
        assert str(data) in shlex.split(command) and players in command
