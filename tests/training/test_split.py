"""Held-out rows tell nothing that training has seen."""

import numpy as np
import pandas as pd
import pytest

from seaglass import InputError
from seaglass.data.example import COLUMNS, example_cohort
from seaglass.data.periods import TEST, TRAIN
from seaglass.models.supervised import Problem, train_model
from seaglass.settings import Columns, ReadOptions, Split, Training

STOCKS = Columns(subject="stock", time="date", label="ahead")


def market(stocks=40, days=150):
    """Some features are market-wide, and the label is a five-day sum of noise that all share."""
    rng = np.random.default_rng(0)
    daily = pd.DataFrame(rng.standard_normal((days, 6))).add_prefix("market")
    daily["date"] = pd.bdate_range("2020", periods=days)
    daily["ahead"] = np.convolve(rng.standard_normal(days + 4), np.ones(5), "valid")
    table = pd.DataFrame({"stock": range(stocks)}).merge(daily, how="cross")
    return table.assign(own=rng.standard_normal(len(table)))


MARKET = market()
LATE = MARKET.date > "2020-06-01"


def in_time(table, **settings):
    problem = Problem.of(table, STOCKS, **settings)
    dates = problem.cohort.rows.date
    found = dates[problem.parts == TRAIN].max() < dates[problem.parts == TEST].min()
    assert ("split is in time" if found else "split is by subject") in problem.describe()
    return found


def test_noise_that_stocks_share_gives_no_skill():
    training = Training(epochs=25, hidden=32, learning_rate=0.02)

    def r2(problem):
        model = train_model(problem.schema, problem.train, problem.validation, training)
        return problem.scores(model)["test_r2"]

    table = market(days=80)
    assert r2(Problem.of(table, STOCKS)) < 0.1
    by_subject = Problem.of(table, STOCKS, split=Split(split="subject"))
    assert r2(by_subject) > 0.5
    assert "may overstate" in by_subject.describe()


@pytest.mark.parametrize(
    "table",
    [
        MARKET,
        MARKET.astype({"date": str}),
        MARKET.assign(date=MARKET.date.dt.strftime("%Y%m%d").astype(int)),
        MARKET.sample(frac=0.8, random_state=0),
        MARKET[LATE | (MARKET.stock < 15)],
        MARKET.assign(date=MARKET.date + pd.to_timedelta(MARKET.stock, "s")),
        MARKET.assign(date=pd.Timestamp("2020") + pd.to_timedelta(MARKET.index % 150, "min")),
    ],
    ids=[
        "whole",
        "as text",
        "as 20200131",
        "missing days",
        "late listings",
        "seconds apart",
        "one day's minutes",
    ],
)
def test_subjects_that_share_their_dates_are_split_in_time(table):
    assert in_time(table)


@pytest.mark.parametrize(
    "table",
    [
        MARKET.assign(date=MARKET.date + pd.to_timedelta(30 * MARKET.stock, "D")),
        MARKET.assign(date=MARKET.index % 150),
        MARKET.assign(ahead=MARKET.stock % 2),
    ],
    ids=["stays that overlap", "hours since admission", "one label a subject"],
)
def test_other_cohorts_are_split_by_subject(table):
    assert not in_time(table)


def test_a_split_in_time_shares_out_the_labelled_rows():
    problem = Problem.of(
        MARKET.assign(ahead=MARKET.ahead.mask(LATE)), STOCKS, split=Split(split="time")
    )
    assert np.isfinite(problem.test.y).sum() == pytest.approx(0.2 * (~LATE).sum(), rel=0.05)


@pytest.mark.parametrize(
    "test",
    [
        MARKET[~LATE],
        MARKET[MARKET.date >= "2020-06-01"],
        MARKET[LATE | (MARKET.stock == 3)],
        MARKET.assign(stock=MARKET.stock.map(lambda stock: f"S{stock}" if stock else "0")),
    ],
    ids=["the same rows", "one day in common", "one subject in common", "ids as text"],
)
def test_a_test_table_that_training_has_seen_is_refused(test):
    with pytest.raises(InputError, match=r"shares .* do not all come later"):
        Problem.of(MARKET[~LATE], STOCKS, test=test)


def test_later_rows_of_a_subject_with_one_label_are_refused():
    table = example_cohort(30)
    with pytest.raises(InputError, match="training would see their labels"):
        Problem.of(table[table.hour < 8], COLUMNS, test=table[table.hour >= 8])


def test_later_test_rows_have_the_earlier_ones_as_history():
    table = MARKET.assign(own=MARKET.own.mask(MARKET.index % 3 > 0))
    tested = LATE & (table.stock > 29) | (table.stock == 39)
    problem = Problem.of(table[~LATE & ~tested], STOCKS, test=table[tested])
    rows = table[table.stock > 29]
    whole = problem.schema.encode(problem.schema.read(rows, ReadOptions(), labelled=True))
    np.testing.assert_array_equal(problem.test.x, whole.x)
    np.testing.assert_array_equal(problem.test.y, np.where(tested[rows.index], whole.y, np.nan))
    assert "are their history" in problem.describe()
