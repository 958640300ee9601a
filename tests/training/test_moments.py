"""`at` and `since`: times as people give them, and subjects who have no row by then."""

import datetime
import html

import numpy as np
import pandas as pd
import pytest

from seaglass import InputError, Inputs, OwnModel
from tests.training.test_saved import tensor_model

MODEL = OwnModel(
    module=lambda x: x.sum(axis=2).cumsum(axis=1),
    prepare=lambda table: Inputs(table[["dose"]], ["dose"]),
    subject="id",
    time="t",
    reference=0,
)
HOURS = pd.Series([0, 12, 24, 36, 10, 20, 40, 30, 50])
SPANS = pd.to_timedelta(HOURS, "h")
NAIVE = pd.Timestamp("2024-03-01") + SPANS
NEW_YORK = NAIVE.dt.tz_localize("America/New_York")
UTC = NEW_YORK.dt.tz_convert("UTC")


def table(times=HOURS):
    return pd.DataFrame({"id": list("aaaabbbcc"), "t": times, "dose": np.arange(1.0, 10)})


def explained_steps(times, **settings):
    steps = MODEL.explain(table(times), "cells", **settings).steps
    return steps.dropna(subset="base").set_index("subject").step.to_dict()


@pytest.mark.parametrize(
    ("times", "at", "options"),
    [
        (HOURS, 24, {}),
        (HOURS, np.float32(29.5), {}),
        (HOURS - 30, "-6", {}),
        (HOURS / 10, "2,4", {"decimal": "comma"}),
        ((HOURS / 10).astype("float32"), 2.4, {}),
        (HOURS + 2**60, 24 + 2**60, {}),
        (SPANS, "24h", {}),
        (SPANS, datetime.timedelta(days=1), {}),
        (NAIVE, "2024-03-02", {}),
        (NAIVE, datetime.date(2024, 3, 2), {}),
        (NAIVE, np.datetime64("2024-03-02T01:00"), {}),
        (NAIVE, "2 March 2024 5:30 am", {}),
        (NAIVE, "02/03/2024", {"date_order": "day-first"}),
        (NAIVE.astype(str), "2024-03-02", {"timezone": "Asia/Tokyo"}),
        (NEW_YORK, "2024-03-02 00:00", {}),
        (NEW_YORK, UTC[2], {}),
        (UTC, "2024-03-02T00:00-05:00", {}),
        (UTC, "2024-03-02", {"timezone": "America/New_York"}),
    ],
)
def test_a_time_chooses_the_last_row_at_or_before_it(times, at, options):
    assert explained_steps(times, at=at, **options) == {"a": 2, "b": 1}


@pytest.mark.parametrize(
    ("times", "settings", "message"),
    [
        (HOURS, {"at": "2024-03-02"}, "Write it as '50'"),
        (HOURS, {"at": float("nan")}, "not like the times"),
        (SPANS, {"at": 24}, "Write it as '2 days 02:00:00'"),
        (NAIVE, {"at": 24}, "Write it as '2024-03-03 02:00:00'"),
        (NAIVE, {"since": "12:00"}, "`since` is '12:00'"),
        (NAIVE, {"at": "02/03/2024"}, "which part is the day"),
        (NAIVE, {"at": "2024-03-02T00:00Z"}, "states a time zone"),
        (UTC, {"at": "2024-03-02 00:00"}, "states no time zone"),
        (NEW_YORK, {"at": "2024-03-10 02:30"}, "skips or repeats"),
        (HOURS, {"at": -1}, "Every subject has no row at or before -1: the times run from 0 to 50"),
        (HOURS, {"at": 24, "subjects": ["a", "c"]}, "Subject 'c' has no row at or before 24"),
        (HOURS, {"at": 24, "step": 1}, "Choose by time or by step"),
        (HOURS, {"at": 24, "since": 24}, "must come before `at`"),
        (HOURS, {"since": 50}, "or none after it"),
        (HOURS, {"since": 12, "players": "step-features"}, "explains no change"),
    ],
)
def test_a_time_that_chooses_nothing_for_certain_is_refused(times, settings, message):
    with pytest.raises(InputError, match=message):
        MODEL.explain(table(times), **settings)


def test_those_who_are_left_out_are_counted(tmp_path):
    result = MODEL.explain(table(), at=24)
    result.report(tmp_path / "report.html")
    for page in (result._repr_html_(), (tmp_path / "report.html").read_text()):
        assert "Left out, with no row at or before 24: 1 of 3 subjects." in page
    assert "model.explain(table, at='24')" in html.unescape(page)
    assert result.drivers.groupby("subject").time.max().to_dict() == {"a": 24, "b": 20}


def test_a_change_needs_a_row_on_each_side():
    result = MODEL.explain(table(), since=20, at=36)
    assert result.attributions[["subject", "time"]].values.tolist() == [["a", 24], ["a", 36]]
    assert "2 of 3 subjects" in result._repr_html_()


def test_a_tensor_model_explains_the_last_window_by_then():
    days = pd.bdate_range("2024-02-26", periods=8)
    panel = pd.DataFrame({"day": days, "stock": "A", "close": range(8)})
    result = tensor_model().explain(panel, at="3 March 2024")
    assert result.steps.subject.tolist() == [pd.Timestamp("2024-03-01")]
    pd.testing.assert_frame_equal(result.drivers, result.attributions)
    for settings, message in [({"at": "2020-01-01"}, "No window"), ({"since": 1}, "`since` out")]:
        with pytest.raises(InputError, match=message):
            tensor_model().explain(panel, **settings)
