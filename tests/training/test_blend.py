"""The default network: its clock and totals, its calibration, and its explanations."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit

import seaglass
from seaglass.attribution.games import playing
from seaglass.attribution.recurrent import carry
from seaglass.data.columns import LogScale
from seaglass.data.sequences import Sequences
from seaglass.data.split import TRAIN
from seaglass.models.architectures.blend import Additive
from seaglass.models.architectures.running import FADE, Clock
from seaglass.models.distillation import distil
from seaglass.models.summaries import now_and_total
from seaglass.models.supervised import Problem
from seaglass.settings import Columns

COLUMNS = {"subject": "id", "time": "t", "label": "y"}


def visits(subjects, seed=0):
    """Irregular rows with empty cells. The label says whether the gap before the row was long."""
    rng = np.random.default_rng(seed)
    ids = np.arange(subjects).repeat(rng.integers(3, 9, subjects))
    gaps = rng.choice([1.0, 20.0], len(ids))
    values = np.where(rng.random((len(ids), 2)) < 0.3, np.nan, rng.normal(size=(len(ids), 2)))
    table = pd.DataFrame(values, columns=["a", "b"]).assign(id=ids, t=gaps.cumsum())
    return table.assign(y=(table.groupby("id").t.diff() > 10).astype(int))


@pytest.fixture(scope="module")
def model():
    return seaglass.train(visits(100), **COLUMNS, epochs=8, hidden=8, learning_rate=0.02)


def risks(model, table):
    return model.predict(table).prediction.to_numpy()


def test_the_additive_member_and_its_features_equal_a_loop_over_the_rows():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(300, 3)).astype("f"), rng.normal(size=(2, 2, 3, 2)).astype("f")
    total, features = 0, []
    for row in x:
        now = np.r_[row, abs(row)]
        total = (1 - FADE) * total + FADE * now
        features.append(np.r_[now, total])
    member = Additive(3, 2)
    for parameter in member.of_value.weight, member.of_negative.weight:
        torch.nn.init.zeros_(parameter)
    member.add_weights(torch.from_numpy(weights))
    with torch.no_grad():
        found = member(torch.from_numpy(x)[None])[0]
    np.testing.assert_allclose(found, features @ weights.reshape(-1, 2), atol=1e-4)
    twice = Sequences(np.vstack([x, x]), np.zeros(600), np.array([300, 300]))
    fitted_on = torch.cat(now_and_total(twice, np.arange(300, 600)), 1)
    np.testing.assert_allclose(fitted_on, features, atol=1e-3)


def test_whether_a_column_was_ever_measured_is_learned():
    rng = np.random.default_rng(0)
    tested = rng.random(200) < 0.5
    table = pd.DataFrame({"id": np.arange(200).repeat(40), "t": range(8000), "a": np.nan})
    table.loc[40 * np.flatnonzero(tested), "a"] = 1.0
    table["y"] = tested[table.id] ^ (rng.random(200) < 0.05)[table.id]
    assert seaglass.train(table, **COLUMNS, epochs=1, hidden=2).scores["test_auc"] > 0.85


def test_merged_steps_run_twice_although_the_network_reads_times(model, monkeypatch):
    table, settings = visits(4, seed=1), {"players": "cells", "max_steps": 2}
    played, play = [], playing.Resumed.play

    def spy(self, *arguments, linked=True):
        played.append(linked)
        return play(self, *arguments, linked=linked)

    monkeypatch.setattr(playing.Resumed, "play", spy)
    fast = model.explain(table, **settings).attributions.shap
    assert any(played)
    monkeypatch.setattr(carry, "resumes", lambda network: False)
    np.testing.assert_allclose(fast, model.explain(table, **settings).attributions.shap, atol=1e-5)


def test_the_clock_counts_from_the_first_row_that_it_sees():
    time, clock = torch.tensor([[0.0, 1, 1, 4, 30, 500]]), Clock()
    clock.adapt(time[0])
    by_differences = clock.train()(time)
    torch.testing.assert_close(clock.eval()(time + 7), by_differences)


def test_gaps_are_learned_from_numbers_and_dates_alike(model):
    assert model.scores["test_auc"] > 0.95
    table = visits(5, seed=1)
    dated = table.assign(t=pd.Timestamp("2020-01-01") + pd.to_timedelta(table.t, unit="s"))
    np.testing.assert_allclose(risks(model, dated), risks(model, table), atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_no_prediction_depends_on_a_later_row(model, seed):
    table = visits(10, seed)
    cut = np.random.default_rng(seed).integers(1, 4, 10)[table.id]
    early = (table.groupby("id").cumcount() < cut).to_numpy()
    changed = table.copy()
    changed.loc[~early, ["a", "b", "t"]] += 1
    for other in risks(model, table[early]), risks(model, changed)[early]:
        np.testing.assert_allclose(other, risks(model, table)[early], atol=1e-6)


def test_steps_are_explained_from_the_carried_state_and_times_are_no_players(model, monkeypatch):
    played, play = [], playing.Replayed.play

    def spy(self, *arguments, **keywords):
        played.append(type(self))
        return play(self, *arguments, **keywords)

    monkeypatch.setattr(playing.Replayed, "play", spy)
    table = visits(3, seed=1)
    result = model.explain(table)
    assert playing.Carried in played
    assert set(result.attributions.feature) == {"a", "b"}
    np.testing.assert_allclose(result.steps.prediction, risks(model, table), atol=1e-5)


def test_occlusion_equals_deleting_the_raw_row(model):
    table = visits(1, seed=2)
    without = [risks(model, table.drop(row))[-1] for row in table.index]
    expected = risks(model, table)[-1] - np.array(without)
    np.testing.assert_allclose(model.explain(table).steps.occlusion, expected, atol=1e-5)


def test_a_change_starts_from_time_passing_with_nothing_measured(model):
    table = visits(1, seed=2)
    since = table.t[1]
    result = model.explain(table, since=str(since))
    unmeasured = table.copy()
    unmeasured.loc[table.t > since, ["a", "b"]] = np.nan
    expected = risks(model, table)[-1] - risks(model, unmeasured)[-1]
    assert result.attributions.shap.sum() == pytest.approx(expected, abs=1e-5)


def test_first_rows_are_calibrated_when_short_stays_are_the_risky_ones():
    rng = np.random.default_rng(0)
    died = rng.random(400) < 0.2
    ids = np.arange(400).repeat(np.where(died, 2, 12))
    table = pd.DataFrame({"id": ids, "t": range(len(ids)), "a": rng.random(len(ids))})
    table["y"] = died[ids]
    model = seaglass.train(table, **COLUMNS, epochs=4, hidden=8, learning_rate=0.02)
    first = model.predict(table).query("step == 0").prediction
    assert first.mean() == pytest.approx(died.mean(), rel=0.15)


def test_labels_by_row_are_calibrated_by_row_when_busy_subjects_have_more():
    rng = np.random.default_rng(0)
    lengths = np.where(np.arange(200) % 10, 2, 60)
    ids = np.arange(200).repeat(lengths)
    table = pd.DataFrame({"id": ids, "t": range(len(ids)), "a": rng.random(len(ids))})
    table["y"] = rng.random(len(ids)) < np.where(lengths > 2, 0.3, 0.02)[ids]
    model = seaglass.train(table, **COLUMNS, epochs=4, hidden=8)
    assert risks(model, table).mean() == pytest.approx(table.y.mean(), rel=0.15)


def test_both_ends_of_six_orders_of_magnitude_stay_apart():
    table = visits(60)
    table["a"] = 10 ** np.random.default_rng(0).uniform(0, 6, len(table))
    a, b = seaglass.train(table, **COLUMNS, epochs=1).schema.features
    x = a.encode(pd.Series([5, 120, 4e4, 1e6]), np.ones(4, bool))[:, 0]
    assert np.diff(x).min() > 0.5
    assert b.log is None
    assert LogScale.of(pd.Series([0, np.nan])) is None


def pairs(label):
    """800 subjects with two values of `a`, of which the trees' summaries do not show the order."""
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 800))
    a = np.column_stack([first, second, np.zeros(800)]).ravel()
    y = label(first, second, rng).repeat(3)
    return pd.DataFrame({"id": np.arange(800).repeat(3), "t": range(2400), "a": a, "y": y})


def test_soft_labels_are_nearer_the_true_risk_than_the_labels_are():
    table = pairs(lambda first, second, rng: rng.random(800) < expit(first + second))
    problem = Problem.of(table, Columns(**COLUMNS))
    soft = distil(problem.train, problem.validation, problem.schema.label).train.y
    risk = expit(table.groupby("id").a.transform("sum"))[problem.parts == TRAIN]
    assert np.mean((soft - risk) ** 2) < np.mean((problem.train.y - risk) ** 2) / 4


def test_trees_that_miss_the_cause_do_not_make_the_network_timid():
    table = pairs(lambda first, second, _: abs(first) > abs(second))
    model = seaglass.train(table, **COLUMNS, epochs=25, hidden=8, learning_rate=0.03, dropout=0)
    assert model.scores["test_brier"] < 0.05
