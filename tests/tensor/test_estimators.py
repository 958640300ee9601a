import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from seaglass import InputError, TensorRegressor, TensorRegressorCV
from seaglass.tensor.regression.samples import windows_of

GROUPS = ["a", "a", "b", "b", "b"]
CLIQUES = np.equal.outer(GROUPS, GROUPS).astype(float)
EDGES = [(0, 1), (2, 3), (4, 3), (2, 4), (1, 0)]


def planted(shape=(4, 5, 3), rank=2, count=150, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    weights = np.ones(rank)
    for size in shape:
        weights = weights[..., None, :] * rng.standard_normal((size, rank))
    weights = weights.sum(-1)
    x = rng.standard_normal((count, *shape))
    y = x.reshape(count, -1) @ weights.ravel()
    return x, 2 + y + noise * y.std() * rng.standard_normal(count), weights


def fit(x, y, rank=2, **settings):
    return TensorRegressor(rank, **{"random_state": 0, **settings}).fit(x, y)


@parametrize_with_checks([TensorRegressor(), TensorRegressorCV(ranks=(1,), ridges=(0.01,), cv=2)])
def test_scikit_learn_accepts_the_estimators(estimator, check):
    check(estimator)


def test_noiseless_weights_are_recovered():
    x = np.random.default_rng(0).standard_normal((100, 3, 2))
    weights = np.outer([1, 2, 3], [1, -1])
    np.testing.assert_allclose(fit(x, (x * weights).sum((1, 2)), 1).coef_, weights, atol=1e-6)


@pytest.mark.parametrize("rank", [1, 3])
def test_one_mode_is_least_squares(rank):
    x, y, _ = planted((3,), count=100, noise=1)
    x *= [1e-3, 1, 1e4]
    model, expected = fit(x, y, rank), LinearRegression(tol=1e-12).fit(x, y)
    np.testing.assert_allclose(model.coef_, expected.coef_, rtol=1e-7)
    assert model.intercept_ == pytest.approx(expected.intercept_)


def test_too_high_a_rank_still_predicts():
    x, y, _ = planted((3, 2), rank=1, count=100)
    np.testing.assert_allclose(fit(x, y, 3, ridge=0).predict(x), y, atol=1e-6)


@pytest.mark.parametrize("value", [1.0, 0.1])
@pytest.mark.parametrize("shape", [(3, 2), (250, 2)])
def test_constant_inputs_predict_the_mean(value, shape):
    x, y = np.full((100, *shape), value), np.random.default_rng(0).standard_normal(100)
    np.testing.assert_allclose(fit(x, y, ridge=0).predict(x), y.mean())


def test_a_constant_target_is_predicted():
    x, _, _ = planted()
    np.testing.assert_allclose(fit(x, np.full(len(x), 0.1)).predict(x), 0.1)


def test_one_seed_gives_identical_factors_and_two_the_same_weights():
    x, y, weights = planted()
    first, again, other = (fit(x, y, random_state=seed) for seed in (0, 0, 1))
    for a, b, c in zip(first.factors_, again.factors_, other.factors_, strict=True):
        np.testing.assert_array_equal(a, b)
        np.testing.assert_allclose(a, c, atol=1e-5)  # sign, scale and order are fixed
    np.testing.assert_allclose(other.coef_, weights, atol=1e-5)


def test_a_weak_signal_in_a_large_mode_does_not_shrink_to_nothing():
    x, y, weights = planted((4, 120, 3), rank=1, count=600, noise=1)
    model = fit(x, y, 1, ridge=0.02, restarts=1)
    assert np.corrcoef(model.coef_.ravel(), weights.ravel())[0, 1] > 0.8


@pytest.mark.parametrize("estimator", [TensorRegressor(2), TensorRegressorCV(ranks=[1, 2], cv=2)])
def test_units_do_not_matter(estimator):
    x, y, _ = planted(noise=0.5)
    coef = estimator.set_params(graphs={1: CLIQUES}, random_state=0).fit(x, y).coef_
    estimator.set_params(graphs={1: 50 * CLIQUES}).fit(7 + 1e3 * x, 5 - 1e-4 * y)
    np.testing.assert_allclose(-1e7 * estimator.coef_, coef, atol=1e-7)


def test_factors_and_dense_weights_agree():
    x, y, _ = planted(noise=0.5)
    model = fit(x, y)
    np.testing.assert_allclose(model.predict(x, from_factors=True), model.predict(x))
    rebuilt = np.einsum("r,ir,jr,kr->ijk", model.scales_, *model.factors_)
    np.testing.assert_allclose(model.coef_, rebuilt)
    assert model.coefficient(3, 1, 2) == pytest.approx(rebuilt[3, 1, 2])


@pytest.mark.parametrize(
    "graph",
    [GROUPS, EDGES, np.array(EDGES), [(*e, 2.5) for e in EDGES], sparse.coo_matrix(CLIQUES)],
)
def test_every_form_of_a_graph_gives_the_same_fit(graph):
    x, y, _ = planted(noise=0.5)
    expected = fit(x, y, graphs={1: CLIQUES}).coef_
    np.testing.assert_allclose(fit(x, y, graphs={1: graph}).coef_, expected, atol=1e-9)


def test_each_mode_has_its_own_smoothness():
    x, y, _ = planted((5, 5), rank=1, seed=3)
    first, second = fit(x, y, 1, graphs={0: GROUPS, 1: GROUPS}, smoothness={0: 1e5, 1: 0}).factors_
    assert np.ptp(first[2:]) < 1e-4 < 0.1 < np.ptp(second[2:])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"graphs": {1: np.ones((3, 3))}}, r"mode 1 has shape \(3, 3\), but the mode has 5"),
        ({"graphs": {3: CLIQUES}}, r"\(5, 5\) for mode 3, but X has 3 modes, of sizes \(4, 5, 3\)"),
        ({"graphs": {1: np.triu(CLIQUES)}}, "asymmetric"),
        ({"graphs": {1: [(0, 1, 1.0), (1, 0, 2.0)]}}, "asymmetric"),
        ({"graphs": {1: -CLIQUES}}, "negative"),
        ({"graphs": {1: CLIQUES * np.nan}}, "missing"),
        ({"graphs": {1: [(0, 5)]}}, "from 0 to 4"),
        ({"graphs": {1: GROUPS}, "ridge": 0}, "ridge above 0"),
        ({"graphs": {1: GROUPS}, "smoothness": {0: 1}}, "one λ for each graph"),
        ({"rank": 0}, "rank must be"),
        ({"shape": (7, 7)}, "60 values"),
        ({"shape": (5, 4, 3)}, "would mix their modes"),
    ],
)
def test_bad_settings_name_their_cause(settings, message):
    with pytest.raises(InputError, match=message):
        fit(*planted()[:2], **settings)


def test_it_says_when_it_has_not_converged():
    with pytest.warns(ConvergenceWarning):
        model = fit(*planted(noise=1)[:2], max_iter=2, tol=0)
    assert not model.converged_


def test_the_sweeps_of_all_restarts_are_counted():
    x, y, _ = planted()
    assert fit(x, y, restarts=4).n_iter_ > 2 * fit(x, y, restarts=1).n_iter_


def test_pipelines_and_searches():
    x, y, _ = planted(noise=0.1)
    model = TensorRegressor(shape=x.shape[1:], restarts=1, tol=1e-3, random_state=0)
    search = GridSearchCV(make_pipeline(StandardScaler(), model), {"tensorregressor__rank": [1, 2]})
    assert search.fit(x.reshape(len(x), -1), y).best_params_ == {"tensorregressor__rank": 2}
    assert cross_val_score(TensorRegressorCV(random_state=0, cv=2), x, y, cv=2).min() > 0.8


def test_cross_validation_finds_the_rank_and_ignores_a_wrong_graph():
    x, y, _ = planted(noise=0.1)
    model = TensorRegressorCV(graphs={1: GROUPS}, ranks=[1, 2], cv=3, random_state=0).fit(x, y)
    assert (model.best_params_["rank"], model.best_params_["smoothness"]) == (2, 0)


def test_validation_errors_are_those_of_separate_fits():
    x, y, _ = planted(noise=0.5)
    shared = {"graphs": {1: GROUPS}, "tol": 1e-9, "random_state": 0}
    search = TensorRegressorCV(ranks=[2], ridges=[0.01], smoothnesses=[0.1, 0.01], cv=3, **shared)
    plain = TensorRegressor(2, ridge=0.01, smoothness=0.01, **shared)
    scores = cross_val_score(plain, x, y, cv=KFold(3), scoring="neg_mean_squared_error")
    assert search.fit(x, y).cv_results_["error"][1] == pytest.approx(-scores.mean(), 1e-3)


def errors(x, y, cv=3, shape=None, **fitting):
    search = TensorRegressorCV(ranks=[1], ridges=[0.01], cv=cv, shape=shape, random_state=0)
    return search.fit(x, y, **fitting).cv_results_["error"]


def test_data_with_a_time_order_is_validated_in_it():
    x, y, _ = planted((3,), noise=1)
    windows = windows_of(x, 4).copy()
    assert errors(windows, y[3:]) == errors(windows, y[3:], TimeSeriesSplit(3))
    newest_first = pd.Series(y, pd.date_range("2020", periods=len(y)))[::-1]
    assert errors(x[::-1], newest_first) == pytest.approx(errors(x, y, TimeSeriesSplit(3)))
    assert errors(x, y) == errors(x, y, KFold(3)) != errors(x, y, TimeSeriesSplit(3))


@pytest.mark.parametrize(
    "arrange",
    [
        lambda x: x,
        lambda x: x[:, ::-1],
        lambda x: x.swapaxes(1, 2),
        lambda x: np.delete(x, [20, 21, 70], axis=0),
        lambda x: x.reshape(len(x), -1),
    ],
    ids=["as they are", "newest lag first", "lags last", "rows dropped", "flat"],
)
def test_scaled_rolling_windows_are_validated_in_time_order(arrange):
    series, y, _ = planted((3,), noise=1)
    x = arrange(windows_of(series.cumsum(0), 4))
    scaled, y = StandardScaler().fit_transform(x.reshape(len(x), -1)), y[: len(x)]
    found, in_time = (errors(scaled, y, cv, x.shape[1:]) for cv in (3, TimeSeriesSplit(3)))
    assert found == in_time


def test_sorted_rows_are_not_taken_for_windows():
    x, y, _ = planted((3,), noise=1)
    x, y = x[x[:, 0].argsort()], y[x[:, 0].argsort()]
    assert errors(x, y) == errors(x, y, KFold(3))


def test_rows_of_one_date_or_one_group_stay_in_one_fold():
    x, y, _ = planted((3,), count=70, noise=1)
    index = pd.MultiIndex.from_product([range(10), pd.date_range("2020", periods=7)])
    day = np.tile(np.arange(7), 10)
    by_day = [(np.flatnonzero(day < d), np.flatnonzero(day == d)) for d in (4, 5, 6)]
    assert errors(x, pd.Series(y, index)) == pytest.approx(errors(x, y, by_day))
    assert errors(x, y, groups=day) == errors(x, y, GroupKFold(3), groups=day)
