"""From a raw table whose cause is known, through a trained model, to what the user is told."""

import numpy as np
import pandas as pd
import pytest

import seaglass
from seaglass import Inputs, Model, OwnModel
from seaglass.data.example import COLUMNS, example_cohort
from seaglass.models.supervised import Problem
from seaglass.report.summary import summarise
from tests.training.test_saved import tensor_model

HOURS = 10


def stays(count=240):
    """Troponin is drawn once, at hour 3, and decides the outcome."""
    rng = np.random.default_rng(0)
    troponin, hour = rng.normal(size=count).repeat(HOURS), np.tile(np.arange(HOURS), count)
    return pd.DataFrame(
        {
            "stay": np.arange(count).repeat(HOURS),
            "hour": hour,
            "troponin": np.where(hour == 3, troponin, np.nan),
            "pulse": rng.normal(80, 10, len(hour)),
            "sodium": np.where(rng.random(len(hour)) < 0.4, rng.normal(139, 3, len(hour)), np.nan),
            "age": rng.integers(20, 90, count).repeat(HOURS),
            "died": troponin > 0.5,
        }
    )


TABLE = stays()
TWELVE = TABLE[TABLE.stay < 12]
WORST = int(TABLE.stay[TABLE.troponin.idxmax()])
ONE = TABLE[TABLE.stay == WORST]


def trained(table):
    roles = {"subject": "stay", "time": "hour", "label": "died"}
    return seaglass.train(table, **roles, hidden=8, epochs=25, learning_rate=0.03, dropout=0)


@pytest.fixture(scope="module")
def model():
    return trained(TABLE)


def final(model, table):
    return model.predict(table).prediction.iloc[-1]


def leader(rows):
    return rows.loc[rows.shap.abs().idxmax()]


def test_a_single_draw_is_blamed_and_not_its_copies(model):
    drivers = model.explain(ONE).drivers
    first = leader(drivers)
    assert (first.feature, first.time, first.value) == ("troponin", 3, ONE.troponin.max())
    assert first.shap > 0.5 and "carried forward" not in set(drivers.status)
    assert leader(model.explain(ONE, "steps").attributions).time == 3


def test_the_drivers_are_the_cells_game_of_every_subject(model):
    result, cells = model.explain(TWELVE), model.explain(TWELVE, "cells")
    pd.testing.assert_frame_equal(result.drivers, cells.attributions)
    pd.testing.assert_frame_equal(cells.drivers, cells.attributions)
    last = result.steps.groupby("subject").last()
    total = result.drivers.groupby("subject").shap.sum()
    np.testing.assert_allclose(last.base + total, last.prediction, atol=1e-5)


@pytest.mark.parametrize("players", [None, "cells"])
def test_occlusion_is_deleting_the_row_and_predicting(model, players):
    steps = model.explain(ONE, players).steps
    without = [final(model, ONE[ONE.hour != hour]) for hour in range(HOURS)]
    np.testing.assert_allclose(steps.occlusion, final(model, ONE) - np.array(without), atol=1e-5)
    assert steps.occlusion.idxmax() == 3


def test_history_is_what_real_earlier_rows_add_over_reference_rows(model):
    usual = {feature.name: feature.mean for feature in model.schema.features}
    blank = ONE.assign(**usual | {"troponin": np.nan, "sodium": np.nan})
    steps = model.explain(ONE).steps
    np.testing.assert_allclose(steps.base, model.predict(blank).prediction, atol=1e-5)
    real_until_3 = pd.concat([ONE[:3], blank[3:4]]).assign(sodium=np.nan)
    step = model.explain(ONE.assign(sodium=np.nan)).steps.iloc[3]
    assert step.history == pytest.approx(final(model, real_until_3) - step.base, abs=1e-5)
    assert steps.history.iloc[-1] > 0


def test_an_early_spike_leads_the_headline():
    rng = np.random.default_rng(1)
    spike = (rng.random(240) < 0.4).repeat(HOURS)
    lactate = rng.normal(1.5, 0.1, len(TABLE)) + 5 * spike * (TABLE.hour == 1)
    table = TABLE[["stay", "hour", "pulse"]].assign(lactate=lactate, died=spike)
    result = trained(table).explain(table[table.stay < 20])
    assert "most with lactate" in result._repr_html_()
    spiked = result.drivers[result.drivers.subject.isin(table.stay[spike])]
    assert {(r.feature, r.time) for r in (leader(g) for _, g in spiked.groupby("subject"))} == {
        ("lactate", 1)
    }


def test_the_interval_of_twelve_stays_covers_the_subjects(model):
    drivers = model.explain(TWELVE).drivers
    sizes = drivers.query("feature == 'troponin'").groupby("subject").shap.sum().abs()
    first = summarise(drivers, players="cells").ranking().iloc[0]
    assert (first.player, first.mean_abs_shap) == ("troponin", pytest.approx(sizes.mean()))
    assert first.standard_error == pytest.approx(sizes.sem(), rel=0.1)


def test_a_static_column_is_one_player_unless_it_varies(model, tmp_path):
    model.save(tmp_path)
    loaded = Model.load(tmp_path)
    assert [each.name for each in loaded.schema.features if each.static] == ["age"]
    table = TWELVE.assign(age=TWELVE.age + ((TWELVE.stay == 0) & (TWELVE.hour > 4)))
    for players in ("cells", "steps"):
        ages = loaded.explain(table, players).attributions.query("feature == 'age'")
        others = ages[ages.subject > 0]
        assert others.step.isna().all()
        assert others.value.tolist() == table.groupby("stay").age.first()[1:].tolist()
        assert ages[ages.subject == 0].step.tolist() == list(range(HOURS)) * (players == "cells")


def test_only_training_rows_decide_what_is_static():
    table = example_cohort(40)
    schema = Problem.of(table, COLUMNS).schema
    assert [each.name for each in schema.features if each.static] == ["ward"]
    single_rows = Problem.of(table.drop_duplicates("patient"), COLUMNS).schema
    assert not any(each.static for each in single_rows.features)


def summing(prepare):
    return OwnModel(
        module=lambda x: x.sum(axis=2).cumsum(axis=1),
        prepare=prepare,
        subject="stay",
        time="hour",
        reference=0,
    )


@pytest.mark.parametrize("decay", [1, 0.5])
def test_an_own_models_measurement_owns_all_that_it_feeds(decay):
    def prepare(table):
        age = (table.hour - table.hour.where(table.troponin.notna()).ffill()).fillna(0)
        value = table.troponin.ffill().fillna(0) * decay**age
        inputs = np.column_stack([value, table.troponin.notna(), age, table.age])
        return Inputs(inputs, ["troponin"] * 3 + ["age"])

    drivers = summing(prepare).explain(ONE).drivers
    inputs = prepare(ONE).values
    drawn = drivers.query("feature == 'troponin' and shap != 0")
    assert (drawn.time.item(), drawn.value.item()) == (3, ONE.troponin.max())
    assert drawn.shap.item() == pytest.approx(inputs[:, :3].sum(), rel=1e-4)
    age = drivers.query("feature == 'age'")
    assert age.step.isna().item() and age.shap.item() == pytest.approx(ONE.age.sum(), rel=1e-4)


def test_a_gap_that_is_filled_with_one_value_belongs_to_no_measurement():
    model = summing(lambda table: Inputs(table[["troponin"]].fillna(7), ["troponin"]))
    drawn = model.explain(ONE).drivers.query("status == 'measured'")
    assert drawn.shap.item() == pytest.approx(ONE.troponin.max(), rel=1e-4)


def test_joined_columns_are_measured_wherever_one_of_them_is(model):
    labs = model.explain(ONE, group={"labs": ["troponin", "sodium"]}).drivers
    drawn = ONE.hour[ONE.troponin.notna() | ONE.sodium.notna()]
    assert labs.query("feature == 'labs' and status == 'measured'").time.tolist() == list(drawn)


@pytest.mark.parametrize("choice", [{"at": 5.5}, {"step": 5}])
@pytest.mark.parametrize("players", [None, "cells"])
def test_an_earlier_prediction_knows_nothing_of_later_rows(model, players, choice):
    found = model.explain(TWELVE, players, **choice)
    cut = model.explain(TWELVE[TWELVE.hour <= 5], players, step=-1)
    for name in ("attributions", "steps", "drivers"):
        pd.testing.assert_frame_equal(getattr(found, name), getattr(cut, name), atol=1e-4)


def test_a_change_is_put_down_to_the_measurements_in_between(model):
    result = model.explain(ONE, since=2, at=6)
    rows = result.attributions
    assert set(rows.time) == {3, 4, 5, 6} and leader(rows).feature == "troponin"
    before, after = model.predict(ONE).prediction[[2, 6]]
    silent = ONE[:7].copy()
    silent.loc[silent.hour > 2, ["troponin", "pulse", "sodium"]] = np.nan
    assert rows.shap.sum() == pytest.approx(after - final(model, silent), abs=1e-5)
    step = result.steps.iloc[-1]
    assert (step.time, step.prediction) == (6, pytest.approx(after, abs=1e-6))
    assert step.time_passing == pytest.approx(final(model, silent) - before, abs=1e-5)


def test_a_price_owns_the_days_that_it_is_carried_over():
    days = pd.date_range("2024-03-01", periods=4)
    panel = pd.DataFrame({"day": days, "stock": "A", "close": [3, 5, np.nan, 9]})
    rows, steps = tensor_model().explain(panel)
    assert rows.query("subject == @days[2]")[["time", "shap"]].values.tolist() == [[days[1], 8]]
    np.testing.assert_allclose(rows.groupby("subject").shap.sum(), steps.prediction)
