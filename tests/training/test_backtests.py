"""In time, nothing that is fitted or compared knows what a later part holds."""

import numpy as np
import pandas as pd
import pytest

import seaglass
from seaglass import InputError
from seaglass.data.example import COLUMNS, example_cohort
from seaglass.data.partitions import InMemory
from seaglass.data.periods import GAP, TEST, TRAIN, VALIDATION
from seaglass.evaluation.autoregression import known_means
from seaglass.evaluation.folds import fold_parts
from seaglass.evaluation.held_out import held_out_evaluation
from seaglass.evaluation.past_means import SPANS
from seaglass.evaluation.resampling import date_blocks
from seaglass.models.supervised import Problem, train_model
from seaglass.settings import Supervised

ROLES = {"subject": "stock", "time": "date", "label": "ahead"}


def market(ahead=5, days=400, stocks=4, seed=0):
    """The label adds up the next days' noise, which all stocks share."""
    random = np.random.default_rng(seed)
    daily = pd.DataFrame({"date": pd.bdate_range("2020", periods=days)})
    daily["ahead"] = np.convolve(random.normal(size=days + ahead - 1), np.ones(ahead), "valid")
    table = pd.DataFrame({"stock": range(stocks)}).merge(daily, how="cross")
    return table.assign(x=random.normal(size=len(table)))


def windows(ends, series=1, size=10, ahead=5):
    """Windows of random walks, named out of order. `bar` is a row's place in its series."""
    random = np.random.default_rng(0)
    prices = random.normal(size=(series, max(ends) + ahead + 1)).cumsum(1)
    table = pd.MultiIndex.from_product(
        [range(series), ends, range(size)], names=["series", "end", "step"]
    ).to_frame(index=False)
    table["bar"] = table.end + table.step + 1 - size
    table["price"] = prices[table.series, table.bar]
    table["ahead"] = prices[table.series, table.end + ahead] - prices[table.series, table.end]
    return table.assign(stock=random.permutation(series * len(ends)).repeat(size))


def posed(table, **settings):
    return Problem.read(table, Supervised(**ROLES | settings))


def ends_of(problem, column="date", parts=None):
    times = problem.cohort.rows[column].groupby(problem.parts if parts is None else parts)
    return times.min(), times.max()


@pytest.mark.parametrize("ahead", [1, 2, 5, 20])
@pytest.mark.parametrize("persistent", [False, True])
def test_the_gap_follows_from_the_labels_autocorrelation(ahead, persistent):
    table = market(ahead, days=1000)
    if persistent and ahead > 1:
        table["ahead"] += ahead**0.5 * np.sin(table.index % 1000 / 40)
    problem = posed(table)
    first, last = ends_of(problem)
    for part, later in (TRAIN, VALIDATION), (VALIDATION, TEST):
        assert last[part] + pd.offsets.BDay(ahead) == first[later]
    assert problem.backtest.timeline.overlap == ahead


def test_held_out_labels_have_no_say_in_the_gap():
    table = market(1)
    late = table.ahead.mask(table.index % 400 >= 272, 10 * market(20).ahead)
    assert GAP not in posed(table.assign(ahead=late)).parts


def test_classes_get_a_gap_too():
    problem = posed(market(days=1000).assign(ahead=lambda table: table.ahead > 0))
    assert 5 <= problem.backtest.timeline.overlap <= 15


@pytest.mark.parametrize("written", [str, lambda date: int(date.replace("-", ""))])
def test_cut_dates_and_an_embargo_hold_in_every_period(written):
    table = market().assign(date=lambda table: table.date.astype(str).map(written))
    cuts = written("2020-09-01"), written("2021-01-04")
    settings = Supervised(**ROLES, split_at=cuts, embargo="14d", walk_forward=3)
    problem, dates = Problem.read(table, settings), market().date
    assert dates[problem.parts == VALIDATION].min() == pd.Timestamp("2020-09-01")
    periods = np.array(fold_parts(problem, settings))
    np.testing.assert_array_equal((periods == TEST).sum(0), dates >= "2021-01-04")
    for parts in periods:
        for part, later in (TRAIN, VALIDATION), (VALIDATION, TEST):
            assert (dates[parts == later].min() - dates[parts == part].max()).days == 14
    assert GAP not in posed(table, embargo=0).parts


def test_no_label_reaches_into_a_later_test_table():
    table, settings = market(), Supervised(**ROLES, embargo="7d")
    late = table.date >= "2021-03-01"
    _, last = ends_of(Problem.read(table[~late], settings, table[late]))
    assert last[VALIDATION] + pd.Timedelta("7D") <= pd.Timestamp("2021-03-01")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"split_at": "2020-06-01"}, "give two times"),
        ({"split_at": ("2021-01-01", "2020-06-01")}, "is not before"),
        ({"split_at": ("2020-06-01", "2030-01-01")}, "test part no label"),
        ({"split_at": (3, 4)}, "not like the times"),
        ({"embargo": 5}, "needs a unit"),
        ({"embargo": "9y"}, "shorter `embargo`"),
        ({"embargo": "5d", "split": "subject"}, "for a split in time"),
        ({"walk_forward": 100}, "too few test dates"),
        ({"walk_forward": 2, "folds": 2}, "not both"),
        ({"walk_forward": 2, "test": market()}, "Leave it or `test` out"),
        ({"weight": "x"}, "empty or negative"),
        ({"weight": "ahead"}, "another role"),
        ({"weight": "none"}, "`weight` of 0"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        seaglass.train(market().assign(none=0), **ROLES, **settings)


def test_past_labels_are_those_already_known():
    table = market(days=150).sample(frac=0.9, random_state=0)
    table["ahead"] = table.x.mask(table.index % 7 == 0) ** 3
    problem = posed(table, embargo="7d")
    rows, line = problem.cohort.rows, problem.backtest.timeline
    some = np.arange(0, len(rows), 11)
    found = known_means(problem.backtest, rows.ahead.to_numpy(), line.counted, some)
    for row, means in zip(rows.iloc[some].itertuples(), found, strict=True):
        known = (rows.stock == row.stock) & (rows.date + pd.Timedelta("7D") <= row.date)
        expected = [rows.ahead[known].dropna().tail(span).mean() for span in SPANS]
        np.testing.assert_allclose(means, expected, atol=1e-9)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_baselines_find_persistence_but_gain_nothing_from_overlap(classes):
    def scores(table, **settings):
        if classes:
            table = table.assign(ahead=pd.qcut(table.ahead, classes, labels=False))
        settings = Supervised(**ROLES, epochs=1, blend=False, test_share=0.5, **settings)
        problem = Problem.read(table, settings)
        model = train_model(problem.schema, problem.train, problem.validation, settings)
        result = held_out_evaluation(problem, model, 0)
        score, chance = ("auc", 0.5) if classes else ("r2", 0)
        return [
            result.overall(name).value[score] - chance for name in ("last_value", "autoregressive")
        ]

    noise = market(days=1200, stocks=1)
    assert max(scores(noise)) < 0.08
    assert min(scores(noise.assign(ahead=noise.ahead + 8 * np.sin(noise.index / 40)))) > 0.2


def test_blocks_outlast_the_overlap():
    sizes = [np.bincount(date_blocks(pd.Series(range(900)), n))[0] for n in (1, 20, 100, 300)]
    assert sizes == [30, 60, 180, 300]


@pytest.mark.parametrize("time", ["step", "bar", "date"])
@pytest.mark.parametrize(("series", "stride"), [(1, 1), (1, 5), (3, 1)])
def test_sliding_windows_are_split_in_time_and_share_no_bar_or_label(time, series, stride):
    table = windows(range(9, 600, stride), series).sort_values(["stock", "step"])
    table["date"] = pd.Timestamp("2020") + pd.to_timedelta(table.bar, "h")
    given = table[["stock", time, "price", "ahead"]]
    problem = posed(given, time=time)
    assert "windows that overlap" in problem.describe()
    bars = table.bar.groupby(problem.parts)
    for part, later in (TRAIN, VALIDATION), (VALIDATION, TEST):
        assert 5 < bars.min()[later] - bars.max()[part] <= 10
    cut = InMemory(*(rows for _, rows in given.groupby(given.stock % 3)))
    np.testing.assert_array_equal(posed(cut, time=time).parts, problem.parts)


@pytest.mark.parametrize("stride", [1, 8, 9])
def test_windows_in_order_make_one_chain_even_of_a_coarse_series(stride):
    table = windows(range(9, 1500, stride)).assign(stock=lambda table: table.end)
    table["price"] = (table.price / 3).round()
    table.loc[table.bar % 100 == 0, "price"] += 2
    problem = posed(table[["stock", "step", "price", "ahead"]], time="step")
    np.testing.assert_array_equal(problem.backtest.timeline.at, table.end)


def test_a_random_split_never_separates_windows_that_overlap():
    def parts(table, **settings):
        problem = posed(table[["stock", "step", "price", "ahead"]], time="step", **settings)
        return table.sort_values(["stock", "step"]).assign(part=problem.parts)

    few_each = parts(windows([9, 12, 20], series=60))
    assert few_each.part.nunique() == 3 and few_each.groupby("series").part.nunique().max() == 1
    with pytest.raises(InputError, match="windows of one series"):
        parts(windows(range(9, 99)), split="subject")


@pytest.mark.parametrize(("steps", "levels"), [(3, 10), (3, 60), (12, 3), (12, 200)])
def test_rows_that_recur_by_chance_make_no_windows(steps, levels):
    table = windows([steps], series=600, size=steps)[["stock", "step", "ahead"]]
    table["pulse"] = np.random.default_rng(0).integers(levels, size=len(table))
    assert "overlap" not in posed(table, time="step").describe()


def test_windows_named_after_their_dates_can_be_cut_at_dates():
    table = windows(range(9, 2000, 20))
    table["stock"] = (pd.Timestamp("2020") + pd.to_timedelta(table.end, "D")).dt.strftime(
        "%FT%H:%MZ"
    )
    settings = {"time": "step", "split_at": ("2023-01-01T00:00Z", "2024-01-01T00:00Z")}
    first, last = ends_of(posed(table[["stock", "step", "price", "ahead"]], **settings), "stock")
    assert last[TRAIN] < "2023" < first[VALIDATION] < last[VALIDATION] < "2024" < first[TEST]


@pytest.mark.parametrize("by_subject", [False, True])
def test_weights_decide_what_the_model_and_the_baselines_learn(by_subject):
    table = market(days=4, stocks=600).assign(date=lambda table: table.index % 4)
    heavy = table.stock % 2 == 0
    signal = table.groupby("stock").x.transform("last") if by_subject else table.x
    table = table.assign(ahead=np.where(heavy, 1 + signal, -1 - signal), w=np.where(heavy, 50, 1))
    settings = Supervised(**ROLES, weight="w", epochs=8, learning_rate=0.02)
    problem = Problem.read(table, settings)
    assert [feature.name for feature in problem.schema.features] == ["x"]
    model = train_model(problem.schema, problem.train, problem.validation, settings)
    outcomes = held_out_evaluation(problem, model, 0).outcomes.query("subject % 2 == 0 & step == 3")
    assert outcomes["constant:0"].mean() == pytest.approx(1, abs=0.25)
    for name in ("model", "linear", "boosted"):
        assert (outcomes[f"{name}:0"] - outcomes.label).abs().mean() < 0.35


def test_equal_weights_change_nothing_and_are_not_needed_to_predict():
    table, settings = example_cohort(60), COLUMNS.model_dump() | {"epochs": 2}
    static = table[["patient"]].drop_duplicates().assign(w=7)
    weighted = seaglass.train(table, **settings, static=static, weight="w")
    plain = seaglass.train(table, **settings)
    pd.testing.assert_frame_equal(weighted.predict(table), plain.predict(table))
