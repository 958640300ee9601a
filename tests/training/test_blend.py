"""The default network: its clock and summaries, its calibration, and its explanations."""

import numpy as np
import pandas as pd
import pytest
import torch

import seaglass
from seaglass.attribution.games import playing
from seaglass.data.columns import LogScale
from seaglass.models.architectures.running import FADE, MEAN_ROWS, Clock, Summaries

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
    return seaglass.train(
        visits(100), **COLUMNS, blend=True, epochs=8, hidden=8, learning_rate=0.02
    )


def risks(model, table):
    return model.predict(table).prediction.to_numpy()


def test_summaries_equal_a_loop_over_the_rows():
    x = 10 * torch.rand(1, 50, 19, generator=torch.Generator().manual_seed(0)) - 5
    rows, peaks, troughs = x[0].numpy(), [np.zeros(19)], [np.zeros(19)]
    for row in rows:
        peaks.append(np.maximum(peaks[-1] - FADE, row))
        troughs.append(np.minimum(troughs[-1] + FADE, row))
    means = pd.DataFrame(rows).ewm(alpha=1 / MEAN_ROWS).mean().to_numpy()
    each = [rows, abs(rows), means, np.maximum(peaks[1:], 0), -np.minimum(troughs[1:], 0)]
    expected = np.hstack([part[:, some] for some in np.s_[:16, 16:] for part in each])
    np.testing.assert_allclose(Summaries()(x)[0], expected, atol=1e-4)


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
    model = seaglass.train(table, **COLUMNS, blend=True, epochs=4, hidden=8, learning_rate=0.02)
    first = model.predict(table).query("step == 0").prediction
    assert first.mean() == pytest.approx(died.mean(), rel=0.15)


def test_labels_by_row_are_calibrated_by_row_when_busy_subjects_have_more():
    rng = np.random.default_rng(0)
    lengths = np.where(np.arange(200) % 10, 2, 60)
    ids = np.arange(200).repeat(lengths)
    table = pd.DataFrame({"id": ids, "t": range(len(ids)), "a": rng.random(len(ids))})
    table["y"] = rng.random(len(ids)) < np.where(lengths > 2, 0.3, 0.02)[ids]
    model = seaglass.train(table, **COLUMNS, blend=True, epochs=4, hidden=8)
    assert risks(model, table).mean() == pytest.approx(table.y.mean(), rel=0.15)


def test_both_ends_of_six_orders_of_magnitude_stay_apart():
    table = visits(60)
    table["a"] = 10 ** np.random.default_rng(0).uniform(0, 6, len(table))
    a, b = seaglass.train(table, **COLUMNS, epochs=1).schema.features
    x = a.encode(pd.Series([5, 120, 4e4, 1e6]), np.ones(4, bool))[:, 0]
    assert np.diff(x).min() > 0.5
    assert b.log is None
    assert LogScale.of(pd.Series([0, np.nan])) is None
