"""Baselines, scores and the report."""

import html
import io

import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LinearRegression, Ridge

from seaglass.data.panel import to_panel
from seaglass.report import tensor, tensor_figures
from seaglass.tensor import synthetic
from seaglass.tensor.example import example_market
from seaglass.tensor.forecasting import findings, scores, trials
from seaglass.tensor.forecasting.forecast import Forecast, trial_of
from seaglass.tensor.forecasting.graph_files import Graph
from seaglass.tensor.forecasting.settings import Search, Splitting, Windowing
from seaglass.tensor.regression import graphs, linear
from seaglass.tensor.regression.samples import windows_of

SEARCH = Search(ranks=[1], ridges=[0.02], smoothnesses=[3, 0.3])


@pytest.mark.parametrize("entities", [2, 30])
def test_linear_baselines_equal_scikit_learn(monkeypatch, entities):
    monkeypatch.setattr(linear, "PIECE_CELLS", 100)
    rng = np.random.default_rng(0)
    x = windows_of(1 + rng.standard_normal((60, entities, 2)), 3)
    y, rows = rng.standard_normal(len(x)), rng.permutation(len(x))[:40]
    peers = LinearRegression(), Ridge(0.5 * len(rows))
    for (dense, intercept), peer in zip(
        linear.ridge_path(x, y, rows, [0, 0.5]), peers, strict=True
    ):
        peer.fit(x[rows].reshape(len(rows), -1), y[rows])
        np.testing.assert_allclose([*dense.ravel(), intercept], [*peer.coef_, peer.intercept_])


def compared(leads, stocks=36):
    table, index, sectors = example_market(300, stocks)
    index = index if leads else example_market(300, stocks, seed=1)[1]
    table = table.replace({"S000": "<b>$x^$"})
    panel = to_panel(table, "date", "ticker", ["close", "volume"])
    windowing = Windowing(time="date", entity="ticker", target_column="close", log_returns=True)
    forecast = Forecast.of(panel, index.set_index("date").close, windowing, Splitting())
    graph = Graph(graphs.from_groups(sectors.sector), "sectors", list(sectors.sector))
    trial = trial_of(forecast.features.values, forecast.y, forecast.periods[0], graph.adjacency)
    outcomes = {model: trials.run(trial, model, SEARCH, 0) for model in trials.models(True)}
    return findings.of_forecast(forecast, graph, [outcomes], 0)


@pytest.fixture(scope="module")
def found():
    return compared(leads=True)


def test_scores_equal_scikit_learn(found):
    y, predicted, mean = found.shown.predictions["test"]
    table = found.comparison.set_index(scores.KEYS).sort_index()
    expected = {
        "mse": metrics.mean_squared_error(y, predicted),
        "r2": metrics.r2_score(y, predicted),
        "explained_variance": metrics.explained_variance_score(y, predicted),
        "directional_accuracy": metrics.accuracy_score(y > 0, predicted > 0),
    }
    for metric, value in expected.items():
        row = table.loc["GRTR", "test", metric]
        assert row.low < row.value == pytest.approx(value) and value < row.high
    assert table.value[scores.MEAN, "test", "mse"] == pytest.approx(np.mean((y - mean) ** 2))
    assert mean[0] == pytest.approx(found.shown.predictions["train"][0].mean())
    up = table.loc[scores.UP, "test", "directional_accuracy"]
    assert up.value == (y > 0).mean()
    assert up.high - up.low == pytest.approx(2 * 1.96 * 0.5 / len(y) ** 0.5, rel=0.35)
    assert table.value["GRTR", "train", "parameters"] == 5 + 36 + 2 + 1


def test_a_true_graph_helps_more_than_a_shuffled_one(found):
    skill = scores.lookup(found.comparison, "test", "skill").value
    assert skill.idxmax() == "GRTR"
    assert skill["GRTR"] > skill[trials.SHUFFLED]
    assert "No model beats" not in found.summary[0]


def test_the_report_names_the_factors_and_admits_to_no_skill():
    found, page = compared(leads=False), io.BytesIO()
    figures = tensor_figures.figures(found)
    tensor.write_report(page, "Report", found, figures)
    text = page.getvalue().decode()
    assert "No model beats the naive ones" in text
    assert html.escape("<b>$x^$") in text and "<b>$x^$" not in text
    names = {
        name: [label.get_text() for label in figures[f"factors-{name}"].axes[0].get_yticklabels()]
        for name in ("lag", "entity", "field")
    }
    assert names["lag"][-1] == "t − 1"
    assert (names["entity"], names["field"]) == (
        ["energy", "health", "software"],
        ["close", "volume"],
    )


def test_synthetic_settings_come_from_the_training_rows_alone():
    trial = synthetic.generate(0)
    outcome = trials.run(trial, "GRTR", SEARCH, 0)
    trial.y[100:], trial.x[100:] = 0, 0
    blind = trials.run(trial, "GRTR", SEARCH, 0)
    np.testing.assert_array_equal(outcome.surface.error, blind.surface.error)
    np.testing.assert_array_equal(outcome.weights.dense, blind.weights.dense)
    assert outcome.facts["weight_mse"] < 0.4 * np.mean(trial.truth**2)
