"""Each score, in each resample, against scikit-learn on the rows that the resample drew."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression

from seaglass.evaluation import curves, metrics, resampling
from seaglass.evaluation.resampling import Resamples, date_blocks


def case(task, seed, rows=300):
    random = np.random.default_rng(seed)
    draws = Resamples.of(np.arange(rows) // 3, seed)
    if task == "regression":
        y = 1e6 + random.normal(size=rows)
        return y, (y + random.normal(size=rows))[:, None], draws
    if task == "binary":
        risk = random.uniform(0.06, 0.94, rows).round(1 + seed % 2 * 9)  # with ties, and without
        return (random.random(rows) < risk).astype(float), risk[:, None], draws
    shares = random.dirichlet(np.ones(4), rows)
    return random.multinomial(1, shares).argmax(1).astype(float), shares, draws


def slope_of(y, risk):
    return LogisticRegression(C=1e12, tol=1e-10).fit(logit(risk)[:, None], y).coef_.item()


def slowly(task, y, predicted):
    first = predicted[:, 0]
    if task == "regression":
        return {
            "rmse": sk.root_mean_squared_error(y, first),
            "mae": sk.mean_absolute_error(y, first),
            "r2": sk.r2_score(y, first),
            "calibration_slope": np.polyfit(first - 1e6, y - 1e6, 1)[0],
        }
    if task == "multiclass":
        return {
            "auc": sk.roc_auc_score(y, predicted, multi_class="ovr"),
            "auprc": sk.average_precision_score(y, predicted),
            "brier": sk.brier_score_loss(y, predicted),
            "accuracy": sk.accuracy_score(y, predicted.argmax(1)),
        }
    _, false, _, true = sk.confusion_matrix(y, first >= 0.3).ravel()
    return {
        "auc": sk.roc_auc_score(y, first),
        "auprc": sk.average_precision_score(y, first),
        "brier": sk.brier_score_loss(y, first),
        "accuracy": sk.accuracy_score(y, first > 0.5),
        "sensitivity": sk.recall_score(y, first >= 0.3),
        "specificity": sk.recall_score(y, first >= 0.3, pos_label=0),
        "precision": sk.precision_score(y, first >= 0.3),
        "net_benefit": (true - false * 3 / 7) / len(y),
        "mean_predicted": first.mean(),
        "mean_observed": y.mean(),
    }


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_scores_are_those_of_the_drawn_rows(task, seed, monkeypatch):
    monkeypatch.setattr(metrics, "CELLS", 5_000)
    y, predicted, draws = case(task, seed)
    found = metrics.all_scores(task, y, predicted, draws, 0.3)
    for draw in (0, 1, 400):
        rows = np.arange(len(y)).repeat(draws.weights[draws.clusters, draw].astype(int))
        for name, expected in slowly(task, y[rows], predicted[rows]).items():
            assert found[name][draw] == pytest.approx(expected, rel=1e-8), name


@pytest.mark.parametrize("stretch", [1, 8, -1])
def test_the_calibration_slope_is_a_logistic_regressions(stretch):
    y, predicted, draws = case("binary", 1, 900)
    risk = 1 / (1 + np.exp(3 - stretch * logit(predicted[:, 0]) / 2))
    slopes = metrics.calibration_slope(y == 1, risk, draws)
    assert slopes[0] == pytest.approx(slope_of(y, risk), rel=1e-5)
    rows = np.arange(len(y)).repeat(draws.weights[draws.clusters, 1].astype(int))
    assert slopes[1] == pytest.approx(slope_of(y[rows], risk[rows]), rel=0.03)


def test_one_positive_has_an_auc_but_no_interval_and_none_has_neither():
    risk, draws = np.linspace(0.1, 0.9, 200), Resamples.of(np.arange(200))
    value, low, _ = draws.interval(metrics.ranking(np.arange(200) == 150, risk, draws)[0])
    assert value == pytest.approx(150 / 199) and np.isnan(low)
    assert np.isnan(metrics.ranking(np.zeros(200, bool), risk, draws)).all()
    assert np.isnan(metrics.calibration_slope(risk > 0.5, risk, draws)).all()


@pytest.mark.parametrize("pools", [5_000, 150])
def test_repeating_a_subjects_rows_does_not_narrow_the_interval(pools, monkeypatch):
    monkeypatch.setattr(resampling, "MOST_CLUSTERS", pools)
    values = np.random.default_rng(0).normal(size=600)
    draws = Resamples.of(np.arange(600).repeat(20))
    _, low, high = draws.interval(draws.mean(values.repeat(20)))
    assert high - low == pytest.approx(2 * 1.96 * values.std() / 600**0.5, rel=0.2)


def test_intervals_of_few_clusters_cover_the_truth():
    draws, samples = Resamples.of(np.arange(8)), np.random.default_rng(0).normal(size=(600, 8))
    _, low, high = np.transpose([draws.interval(draws.mean(values)) for values in samples])
    assert 0.92 < np.mean((low < 0) & (high > 0)) < 0.98


def test_blocks_are_runs_of_whole_dates():
    days = pd.Series(np.tile(pd.date_range("2020-01-01", periods=100), 3))
    assert date_blocks(days).tolist() == 3 * np.arange(10).repeat(10).tolist()


def test_the_curves_agree_with_the_scores():
    y, predicted, draws = case("binary", 1)
    risk, scores = predicted[:, 0], slowly("binary", y, predicted)
    benefit = curves.net_benefit(y == 1, risk, np.array([0.3]))
    assert benefit == pytest.approx(scores["net_benefit"])
    roc = curves.discrimination(y == 1, risk)
    assert 1 - roc["false_positive_rate"].mean() == pytest.approx(scores["auc"], abs=0.01)
    assert roc["precision"].mean() == pytest.approx(scores["auprc"], abs=0.02)
    tenths = y[risk.argsort()].reshape(10, -1).mean(1)
    assert curves.calibration(y, risk, draws)["observed"].tolist() == pytest.approx(tenths)
