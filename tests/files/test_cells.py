import datetime

import numpy as np
import pandas as pd
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seaglass import InputError
from seaglass.io.times import date_orders, to_seconds, to_times
from seaglass.io.values import find_column, to_numbers
from seaglass.settings import ReadOptions

DAY_FIRST = ReadOptions(date_order="day-first")
DAYS = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d/%m/%Y", "%d.%m.%y", "%d-%b-%y", "%d %B %Y"]
DAYS += ["%b %d, %Y", "%A, %d %b %Y", "%d%b%Y"]
CLOCKS = [" %H:%M:%S", "T%H:%M:%S.%f", " %I:%M:%S %p"]
MOMENTS = st.datetimes(datetime.datetime(1970, 1, 1), datetime.datetime(2060, 1, 1))


def times(*cells, **options):
    return to_times(pd.Series(cells, name="when"), ReadOptions(**options)).tolist()


@pytest.mark.parametrize("day", DAYS)
@settings(max_examples=6)
@given(moments=st.lists(MOMENTS, min_size=1, max_size=20), clock=st.sampled_from(CLOCKS))
def test_dates_agree_with_strptime(moments, day, clock):
    cells = pd.Series([moment.strftime(day + clock) for moment in moments])
    expected = [datetime.datetime.strptime(cell, day + clock) for cell in cells]
    assert to_times(cells, DAY_FIRST).tolist() == expected


def test_the_column_settles_the_date_order_or_the_setting_is_named():
    assert times("01/02/2020", "13/02/2020")[0] == pd.Timestamp("2020-02-01")
    assert times("01/02/2020", "02/13/2020")[0] == pd.Timestamp("2020-01-02")
    assert times("01/02/2020", date_order="month-first") == [pd.Timestamp("2020-01-02")]
    for cell in ("01/02/2020", "24-01-31"):
        with pytest.raises(InputError, match=f"'when'.*{cell}.*`date_order`"):
            times(cell, "03/03/2020")
    with pytest.raises(InputError, match="all one way"):
        times("13/02/2020", "02/13/2020")


@pytest.mark.parametrize(
    "stray", ["Total", "today", "43861", "2020-02-30", "2020-01-31 25:00", "10:30"]
)
def test_a_cell_that_is_no_date_is_named(stray):
    with pytest.raises(InputError, match=stray):
        times("2020-01-30", stray, "2020-01-31")


def test_time_zones():
    noon = pd.Timestamp("2020-07-01 12:00Z")
    zoned = ["2020-07-01T12:00Z", "2020-07-01 17:30+05:30", "2020-07-01 08:00:00 -0400"]
    assert times(*zoned, "1 Jul 2020 12:00 UTC", "20200701T120000Z") == [noon] * 5
    assert times(*zoned, "2020-07-01 14:00", timezone="Europe/Paris") == [noon] * 4
    assert times("2020-07-01 08:30", timezone="-03:30") == [noon]
    with pytest.raises(InputError, match="`timezone`"):
        times(*zoned, "2020-07-01 14:00")
    with pytest.raises(InputError, match="skips or repeats"):
        times("2020-03-29 02:30", timezone="Europe/Paris")


def test_other_kinds_of_time():
    assert times(3, 1) == times("03", "01") == [3, 1]
    assert times("00:30", "47:59") == [1800, 172_740]
    assert times("2020Q2", "2020-04", "Apr 2020") == [pd.Timestamp("2020-04-01")] * 3
    assert times("31/01/2020", "-", None)[1:] == [pd.NaT, pd.NaT]
    with pytest.raises(InputError, match=r"numbers belong.*'late'"):
        times("1", "2", "late")


def test_numbers():
    cells = pd.Series(["1e3", " 1,5", "1.234", "1,234", "1.234,5", "TRUE", "inf", "x", None])
    nan = np.nan
    np.testing.assert_equal(
        to_numbers(cells).to_numpy(), [1e3, 1.5, 1.234, 1.234, 1234.5, 1, nan, nan, nan]
    )
    comma = to_numbers(cells, ReadOptions(decimal="comma"))
    assert comma[1:5].tolist() == [1.5, 1234, 1.234, 1234.5]


def test_negative_numbers_as_accounts_write_them():
    cells = ["(2.5)", "2.5-", "(12)", "($1,234.5)", "$(3)", "(1.234,5 €)", "1.234,50-"]
    assert to_numbers(pd.Series(cells)).tolist() == [-2.5, -2.5, -12, -1234.5, -3, -1234.5, -1234.5]
    others = ["5-", "(-2.5)", "-2.5-", "(2.5", "2.5)", "(mg)", "(1) (2)", "1.5-2.5", "()"]
    assert to_numbers(pd.Series(others)).isna().all()


ODD = ["1", "+.5", "1e999", "0x1F", "1,234", "nan", "", "2020-01-31", "13/02/2020", "01/02/2020"]
ODD += ["9999-12-31 23:59-11", "0001-01-01", "2020-03-29 02:30", "12:00", "1 Jan 2020 99:00 pm"]


@given(
    cells=st.lists(st.sampled_from(ODD) | st.text(max_size=6) | st.none(), max_size=4),
    options=st.sampled_from([ReadOptions(), ReadOptions(decimal="comma", timezone="Europe/Paris")]),
)
def test_no_private_cell_affects_another(cells, options):
    for read in (to_numbers, to_seconds):
        together = read(pd.Series(cells, dtype="str"), options)
        alone = [read(pd.Series([cell], dtype="str"), options)[0] for cell in cells]
        assert together.dtype == float
        np.testing.assert_array_equal(together, alone)


def test_private_dates_are_seconds_in_the_order_that_public_ones_show():
    cells = pd.Series(["02/01/1970", "1970-01-01 01:00+01", "7", "soon"])
    np.testing.assert_equal(to_seconds(cells, ReadOptions()).to_numpy(), [np.nan, 0, 7, np.nan])
    assert date_orders(pd.Series(["31/01/2020", "01/02/2020"]), ReadOptions()) == ["day-first"]
    assert to_seconds(cells, DAY_FIRST)[0] == 86_400
    assert date_orders(pd.Series(["2020-01-31"]), ReadOptions()) == []


def test_finding_a_column():
    columns = ["Subject ID", "t", "T ", "heart_rate"]
    assert [find_column(columns, name) for name in ("subject_id", "t")] == ["Subject ID", "t"]
    with pytest.raises(InputError, match="any of"):
        find_column(columns, "T")
    with pytest.raises(InputError, match="Did you mean 'heart_rate'"):
        find_column(columns, "hart rate")


@pytest.mark.parametrize("option", [{"timezone": "Mars/Olympus"}, {"encoding": "runes"}])
def test_unknown_options_are_refused(option):
    with pytest.raises(pydantic.ValidationError, match="try"):
        ReadOptions(**option)
