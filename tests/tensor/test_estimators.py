import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, LogisticRegression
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

from seaglass import InputError, TensorClassifier, TensorRegressor, TensorRegressorCV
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


@parametrize_with_checks(
    [
        TensorRegressor(),
        TensorClassifier(restarts=1, tol=1e-3),
        TensorRegressorCV(ranks=(1,), ridges=(0.01,), cv=2),
    ]
)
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


@pytest.mark.parametrize(
    "estimator", [TensorRegressor(2, ridge=0.01), TensorClassifier(2, tol=1e-3)], ids=type
)
def test_a_weight_counts_as_so_many_copies_of_a_tensor(estimator):
    x, y, _ = planted(noise=0.5)
    y, weights = np.digitize(y, [1, 3]), np.arange(len(y)) % 4
    estimator.set_params(graphs={1: GROUPS}, restarts=1, random_state=0)
    copies = estimator.fit(x.repeat(weights, 0), y.repeat(weights)).coef_
    np.testing.assert_allclose(estimator.fit(x, y, 0.1 * weights).coef_, copies, atol=1e-6)
    assert np.abs(estimator.fit(x, y).coef_ - copies).max() > 0.01


def test_weighted_windows_are_weighted_least_squares():
    series, y, _ = planted((1,), noise=1)
    x, weights = windows_of(series, 4), np.arange(147) % 3
    model = TensorRegressor(random_state=0).fit(x, y[3:], weights)
    expected = LinearRegression().fit(x[..., 0], y[3:], weights)
    np.testing.assert_allclose(model.predict(x), expected.predict(x[..., 0]))


@pytest.mark.parametrize(
    ("weights", "message"),
    [([1, 2], r"shape \(2,\)"), (-np.ones(150), "negative"), (np.nan, "missing"), (0, "zero")],
)
def test_bad_weights_name_their_cause(weights, message):
    with pytest.raises(InputError, match=message):
        TensorRegressor().fit(*planted()[:2], weights)


def several_targets(count, noise):
    """Five targets, each a mixture of the same two components."""
    rng, truth = np.random.default_rng(1), planted((6, 8, 5))[2]
    x = rng.standard_normal((count, 6, 8))
    y = np.einsum("nij,ijt->nt", x, truth)
    return x, np.arange(5) + y + noise * y.std() * rng.standard_normal(y.shape), truth


def test_several_targets_are_recovered():
    x, y, truth = several_targets(100, noise=0)
    model = fit(x, y)
    np.testing.assert_allclose(model.coef_, np.moveaxis(truth, -1, 0), atol=1e-5)
    np.testing.assert_allclose(model.intercept_, np.arange(5), atol=1e-5)
    np.testing.assert_allclose(model.predict(x), y, atol=1e-4)
    np.testing.assert_allclose(model.predict(x, from_factors=True), model.predict(x))
    assert model.coefficient(4, 1, 7) == pytest.approx(model.coef_[4, 1, 7])


def test_targets_that_share_factors_beat_separate_fits():
    x, y, truth = several_targets(60, noise=1)
    together = TensorRegressorCV(ranks=[2], cv=2, random_state=0).fit(x, y).coef_
    apart = [TensorRegressorCV(ranks=[2], cv=2, random_state=0).fit(x, t).coef_ for t in y.T]
    shared, separate = (np.linalg.norm(w - np.moveaxis(truth, -1, 0)) for w in (together, apart))
    assert shared < 0.8 * separate


def test_the_targets_may_have_a_graph():
    x, y, _ = several_targets(100, noise=0)
    coef = fit(x, y, graphs={2: GROUPS}, smoothness=1e5).coef_
    assert np.abs(coef[0] - coef[1]).max() < 1e-3 < 0.1 < np.abs(coef[0] - coef[2]).max()


def test_a_column_of_one_target_is_one_target():
    x, y, _ = planted()
    np.testing.assert_array_equal(fit(x, y[:, None]).predict(x), fit(x, y).predict(x))


@pytest.mark.parametrize(("classes", "ridge"), [(2, 0), (2, 0.05), (3, 0)])
def test_one_mode_is_logistic_regression(classes, ridge):
    rng = np.random.default_rng(0)
    x, weights = 50 + 3 * rng.standard_normal((200, 4)), rng.random(200)
    y = np.array(list("abc"))[(x[:, :classes] + 4 * rng.gumbel(size=(200, classes))).argmax(1)]
    variance = np.cov(x.T, aweights=weights, ddof=0).trace() / 4
    strength = 1 / (2 * ridge * variance * weights.sum()) if ridge else np.inf
    peer = LogisticRegression(C=strength, solver="newton-cholesky", tol=1e-10).fit(x, y, weights)
    model = TensorClassifier(ridge=ridge, tol=1e-13, restarts=1, random_state=0).fit(x, y, weights)
    np.testing.assert_allclose(model.predict_proba(x), peer.predict_proba(x), atol=1e-5)
    np.testing.assert_array_equal(model.predict(x), peer.predict(x))


@pytest.mark.parametrize("classes", [2, 5])
def test_the_classifier_beats_logistic_regression_on_low_rank_weights(classes):
    x, scores, _ = several_targets(1_100, noise=0.1)
    y = (scores - scores.mean(0))[:, :classes].argmax(1)
    ours = TensorClassifier(2, random_state=0).fit(x[:100], y[:100]).score(x[100:], y[100:])
    flat = x.reshape(len(x), -1)
    assert ours > 0.03 + LogisticRegression().fit(flat[:100], y[:100]).score(flat[100:], y[100:])


def test_only_the_default_smoothnesses_are_extended():
    x = np.random.default_rng(0).standard_normal((60, 2, 80))
    y = x.sum((1, 2)) + 5 * np.random.default_rng(1).standard_normal(60)
    chain = [(i, i + 1) for i in range(79)]
    model = TensorRegressorCV(graphs={1: chain}, ranks=[1], ridges=[0.004], cv=3, random_state=0)
    assert model.fit(x, y).best_params_["smoothness"] > 10
    assert model.set_params(smoothnesses=[10, 1]).fit(x, y).best_params_["smoothness"] == 10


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
