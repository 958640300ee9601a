import json

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics

from seaglass import InputError, Model
from seaglass.data.example import COLUMNS, example_cohort
from seaglass.models.supervised import Problem, train_model
from seaglass.models.training import mean_loss
from seaglass.settings import Columns, Training


def train(table, columns=COLUMNS, seed=0, on_epoch=None, **training):
    problem = Problem.of(table, columns, windows=training.get("architecture") == "gaf-cnn")
    arguments = problem.schema, problem.train, problem.validation, Training(**training)
    return problem, train_model(*arguments, seed, on_epoch)


@pytest.mark.parametrize("architecture", ["gru", "lstm", "rnn"])
def test_each_architecture_learns_and_survives_saving(architecture, tmp_path):
    table = example_cohort(150).assign(deteriorated=lambda t: t.heart_rate > 80)
    problem, model = train(table, architecture=architecture, layers=2, hidden=16, epochs=20)
    assert problem.scores(model)["test_auc"] > 0.95
    model.save(tmp_path)
    pd.testing.assert_frame_equal(Model.load(tmp_path).predict(table), model.predict(table))
    alone = model.predict(table[table.patient == 7]).prediction
    together = model.predict(table).query("subject == 7").prediction
    np.testing.assert_allclose(alone, together, atol=1e-6)


def test_regression_is_in_the_labels_units():
    table = example_cohort(150).assign(deteriorated=lambda t: 1000 + 50 * t.heart_rate)
    problem, model = train(table, epochs=25)
    test = problem.predictions(model).assign(truth=table.deteriorated).query("split == 'test'")
    r2 = metrics.r2_score(test.truth, test.prediction)
    assert problem.scores(model)["test_r2"] == pytest.approx(r2, abs=1e-5)
    assert r2 > 0.9


def test_class_scores_equal_scikit_learns():
    table = example_cohort(100).assign(deteriorated=lambda t: pd.cut(t.heart_rate, 3, labels=False))
    table.loc[::5, "deteriorated"] = np.nan
    problem, model = train(table, epochs=2)
    wide = problem.predictions(model).pivot(
        index=["subject", "step", "split"], columns="output", values="prediction"
    )
    chosen = (
        wide.index.get_level_values("split") == "test"
    ) & table.deteriorated.notna().to_numpy()
    truth, probabilities = table.deteriorated[chosen], wide.to_numpy()[chosen]
    scores = problem.scores(model)
    assert scores["test_auc"] == pytest.approx(
        metrics.roc_auc_score(truth, probabilities, multi_class="ovr")
    )
    assert scores["test_accuracy"] == pytest.approx(np.mean(probabilities.argmax(1) == truth))


def test_training_stops_early_and_keeps_the_best_epoch():
    table = example_cohort(100).assign(deteriorated=lambda t: t.patient * 7919 % 11 > 5)
    curve = []
    problem, model = train(table, on_epoch=lambda _, found: curve.append(found), blend=False)
    losses = [found["validation_loss"] for found in curve]
    assert curve[-1]["kept_epoch"] == np.argmin(losses) < len(losses) - 1 < 60
    kept = mean_loss(model.network, problem.validation, problem.schema.label)
    assert kept == pytest.approx(min(losses), rel=1e-5)  # a GPU rounds differently


def test_one_long_series_is_split_in_time_and_learned():
    signal = np.random.default_rng(0).standard_normal(3000)
    table = pd.DataFrame({"id": 0, "t": range(3000), "x": signal, "y": np.roll(signal, 1) > 0})
    problem, model = train(
        table, Columns(subject="id", time="t", label="y"), epochs=12, hidden=16, learning_rate=0.02
    )
    assert problem.scores(model)["test_auc"] > 0.9


def test_a_seed_repeats_and_leaves_the_global_state_alone():
    table, before = example_cohort(30), torch.get_rng_state()
    one, again, other = (train(table, seed=s, epochs=2)[1].predict(table) for s in (1, 1, 2))
    assert one.equals(again)
    assert not one.equals(other)
    assert torch.equal(before, torch.get_rng_state())


def test_a_model_from_a_later_release_is_refused(tmp_path):
    train(example_cohort(30), epochs=1)[1].save(tmp_path)
    description = json.loads((tmp_path / "model.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps(description | {"format": 3}))
    with pytest.raises(InputError, match="newer Seaglass"):
        Model.load(tmp_path)
