"""The solver against explicit dense systems."""

from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss

from seaglass.tensor.regression import blocks, samples, search
from seaglass.tensor.regression.graphs import laplacians
from seaglass.tensor.regression.linear import ridge_path
from seaglass.tensor.regression.losses import LogLoss
from seaglass.tensor.regression.samples import windows_of
from seaglass.tensor.regression.solver import CPRegression, SolverOptions

RIDGE, SMOOTHNESS = 0.03, 0.7


def dense(factors):
    return sum(reduce(np.multiply.outer, vectors) for vectors in zip(*factors, strict=True))


def scores(x, factors, targets, own):
    """(samples, targets), one target at a time."""
    w = dense(factors)
    if own is not None:
        pairs = [(x.take(t, own + 1), w.take(t, own)) for t in range(targets)]
    else:
        pairs = [(x, w.reshape(-1, targets)[:, t]) for t in range(targets)]
    return np.column_stack([a.reshape(len(x), -1) @ b.ravel() for a, b in pairs])


def dense_update(x, y, shares, factors, mode, penalty, own):
    """Least squares on a design built one unknown at a time, with free intercepts; its error."""
    targets = y.shape[1]
    units = np.eye(factors[mode].size).reshape(-1, *factors[mode].shape)
    columns = [scores(x, [*factors[:mode], u, *factors[mode + 1 :]], targets, own) for u in units]
    design = np.column_stack([*map(np.ravel, columns), np.tile(np.eye(targets), (len(x), 1))])
    design, y = design * shares.reshape(-1, 1) ** 0.5, np.nan_to_num(y * shares**0.5).ravel()
    root = np.kron(np.eye(len(factors[mode])), np.linalg.cholesky(penalty).T)
    system = np.vstack([design, np.column_stack([root, np.zeros((len(root), targets))])])
    solution = np.linalg.lstsq(system, np.r_[y, np.zeros(len(root))])[0]
    return solution[:-targets].reshape(factors[mode].shape), np.sum((design @ solution - y) ** 2)


def check_sweeps(x, rank, rows=None, tolerance=1e-7, targets=(), own=None, weighted=False):
    rng = np.random.default_rng(0)
    shape = x.shape[1:] + targets * (own is None)
    y = 3 + 0.01 * rng.standard_normal((len(x), *targets))
    if own is not None:
        y[rng.random(y.shape) < 0.2] = np.nan
    weights = rng.integers(4, size=len(x)) if weighted else np.ones(len(x))
    graphs = laplacians({mode: rng.integers(3, size=n) for mode, n in enumerate(shape)}, shape)
    problem = CPRegression(x, y, graphs, rows, sample_weight=weights, target_mode=own)
    if rows is not None:
        x, y, weights = x[rows], y[rows], weights[rows]
    y = y.reshape(len(y), -1)
    shares = weights[:, None] * ~np.isnan(y)
    shares = shares / shares.sum()
    spread = np.nansum(shares * (y - np.nansum(shares * y, 0) / shares.sum(0)) ** 2) ** 0.5
    x, y = x / problem.data.x_scale, y / spread
    penalties = [SMOOTHNESS * graphs[m].toarray() + RIDGE * np.eye(n) for m, n in enumerate(shape)]
    if targets:
        penalties[-1 if own is None else own] /= targets[0]
    factors = [rng.standard_normal((rank, size)) for size in shape]
    solvers = problem.blocks(RIDGE, SMOOTHNESS)
    for _ in range(2):
        before, updated = list(factors), []
        for objective in problem.updates(factors, solvers):
            (mode,) = (m for m, f in enumerate(factors) if f is not before[m])
            before, updated = list(factors), [*updated, mode]
            expected, error = dense_update(x, y, shares, factors, mode, penalties[mode], own)
            gap = np.linalg.norm(factors[mode] - expected)
            assert gap <= tolerance * np.linalg.norm(expected) + 1e-10
            cost = sum(np.trace(f @ p @ f.T) for f, p in zip(factors, penalties, strict=True))
            assert objective == pytest.approx(error + cost, tolerance)
        assert sorted(updated) == list(range(len(shape)))


shapes = st.lists(st.integers(1, 4), min_size=1, max_size=5)


@given(shapes, st.integers(1, 3), st.sampled_from([(), (2,), (4,)]), st.booleans())
def test_each_block_update_is_the_dense_solution(shape, rank, targets, weighted):
    x = 5 + np.random.default_rng(1).standard_normal((30, *shape))
    check_sweeps(x, rank, targets=targets, weighted=weighted)


@pytest.mark.parametrize(("shape", "own"), [((4,), 0), ((3, 5, 2), 1), ((2, 3, 4), 2)])
@pytest.mark.parametrize("rank", [1, 3])
def test_targets_with_their_own_inputs_get_the_dense_solution(shape, own, rank):
    x = 5 + np.random.default_rng(1).standard_normal((50, *shape))
    check_sweeps(x, rank, np.arange(3, 45), targets=(shape[own],), own=own, weighted=True)


@pytest.mark.parametrize("ridge", [0, 0.02])
def test_own_weights_and_intercepts_are_recovered_around_gaps(ridge):
    rng = np.random.default_rng(0)
    x = windows_of(3 + 2 * rng.standard_normal((400, 5, 2)), 3)
    factors = [1 + rng.random((1, size)) for size in x.shape[1:]]
    truth = scores(x, factors, 5, 1) + np.arange(5)
    y = np.where(rng.random(truth.shape) < 0.2, np.nan, truth)
    y[:, 4] = np.nan
    problem = CPRegression(x, y, {}, target_mode=1)
    weights = problem.weights(*problem.path(1, ridge, [0], SolverOptions(1, 100, 1e-9, 0)))
    predicted = weights.predict(x)
    np.testing.assert_allclose(predicted[:, :4], truth[:, :4], rtol=5 * ridge + 1e-6)
    np.testing.assert_allclose(predicted[:, 4], np.nanmean(y))
    np.testing.assert_allclose(weights.predict_from_factors(x), predicted)


def test_each_entry_has_a_linear_baseline_of_its_own():
    rng = np.random.default_rng(0)
    x, y = 1 + 3 * rng.standard_normal((40, 3, 4, 2)), rng.standard_normal((40, 4))
    ((weights, intercepts),) = ridge_path(x, y, np.arange(30), [0.5], target_mode=1)
    peer = Ridge(0.5 * 30).fit(x[:30, :, 2].reshape(30, -1), y[:30, 2])
    found = [*weights[:, 2].ravel(), intercepts[2]]
    np.testing.assert_allclose(found, [*peer.coef_, peer.intercept_])


def test_the_search_goes_on_while_its_largest_smoothness_is_best():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((200, 2, 60))
    y = x.sum((1, 2)) + 3 * rng.standard_normal(200)
    graphs = laplacians({1: [(i, i + 1) for i in range(59)]}, (2, 60))
    train, held_out, options = np.arange(40), np.arange(40, 200), SolverOptions(1, 200, 1e-6, 0)
    grid = search.ParameterGrid([1], [0.01], [0.1, 0.01], extends=True)
    points = search.surface(x, y, graphs, [(train, held_out)], grid, options)
    best = search.best_point(points)
    assert 1 < best["smoothness"] < points.smoothness.max() <= search.MOST_SMOOTHNESS
    problem = CPRegression(x, y, graphs, train)
    predicted = problem.weights(search.refit(problem, best, grid, options)).predict(x, held_out)
    assert np.mean((predicted - y[held_out]) ** 2) == pytest.approx(best["error"])


@pytest.mark.parametrize("classes", [2, 4])
def test_the_log_loss_never_rises_and_ends_at_a_minimum(classes):
    rng = np.random.default_rng(0)
    x, labels, weights = rng.standard_normal((60, 3, 4)), np.arange(60) % classes, rng.random(60)
    x[:, 0] += labels[:, None]
    y = labels if classes == 2 else np.eye(classes)[labels]
    problem = CPRegression(x, y, {}, sample_weight=weights, loss=LogLoss)
    (fit,) = problem.path(2, 0.01, [0], SolverOptions(1, 2_000, 1e-12, 0))
    assert np.diff(fit.objective).max() < 1e-9
    intercept = problem.weights(fit).intercept

    def objective(factors, shift=0):
        logits = scores(x / problem.data.x_scale, factors, y[0].size, None) + intercept + shift
        p = softmax(np.c_[np.zeros(60), logits][:, -classes:], axis=1)
        sizes = [(f**2).sum() / (classes if m == 2 else 1) for m, f in enumerate(factors)]
        return log_loss(labels, p, sample_weight=weights) + 0.01 * sum(sizes)

    assert objective(fit.factors) == pytest.approx(fit.objective[-1])
    for _ in range(10):
        moved = [f + 1e-4 * rng.standard_normal(f.shape) for f in fit.factors]
        assert objective(moved, 1e-4 * rng.standard_normal(y[0].size)) > objective(fit.factors)


@pytest.mark.parametrize("rows", [None, np.arange(4, 20), np.array([3, 20, 4, 9, 11, 12, 30])])
@pytest.mark.parametrize("shape", [(4,), (2, 5), (5, 2, 3)])
def test_windows_are_contracted_as_their_series(shape, rows):
    check_sweeps(windows_of(np.random.default_rng(1).standard_normal((40, *shape)), 6), 2, rows)


@pytest.mark.parametrize("factorised", [0, 5_000])
@pytest.mark.parametrize("count", [40, 400])
def test_a_large_mode_is_solved_as_exactly(monkeypatch, count, factorised):
    monkeypatch.setattr(blocks, "FACTORISED_UNKNOWNS", factorised)
    check_sweeps(np.random.default_rng(1).standard_normal((count, 2, 210)), 2)


def test_entries_that_move_together_need_few_iterations(monkeypatch):
    rng = np.random.default_rng(1)
    design = (rng.standard_normal((400, 3, 20)) @ rng.standard_normal((20, 120))).reshape(400, -1)
    y, penalty = rng.standard_normal(400), sparse.diags_array(0.01 + rng.random(120)).tocsr()
    normal = design.T @ design / 400 + np.kron(np.eye(3), penalty.toarray())
    expected = np.linalg.solve(normal, y @ design / 400).reshape(3, 120)
    monkeypatch.setattr(blocks, "FACTORISED_UNKNOWNS", 0)
    monkeypatch.setattr(blocks, "MOST_ITERATIONS", 25)

    def gap():
        return np.abs(blocks.Block(penalty).solve(design, y, 0 * expected) - expected).max()

    assert gap() < 1e-9
    monkeypatch.setattr(blocks, "KRONECKER_RATIO", 0)
    assert gap() > 1e-5


def test_single_precision_stays_close_on_a_large_offset(monkeypatch):
    monkeypatch.setattr(samples, "DOUBLE_PRECISION_CELLS", 0)
    check_sweeps(1e4 + np.random.default_rng(1).standard_normal((300, 3, 150)), 2, tolerance=1e-3)


@given(shapes, st.integers(1, 3), st.sampled_from([0, 1e-3, 0.1]), st.integers(0, 99))
def test_the_objective_never_rises(shape, rank, ridge, seed):
    rng = np.random.default_rng(seed)
    x, y = rng.standard_normal((25, *shape)), rng.standard_normal(25)
    graphs = laplacians({0: rng.integers(2, size=shape[0])} if ridge else {}, shape)
    for fit in CPRegression(x, y, graphs).path(
        rank, ridge, [1, 0.1], SolverOptions(1, 15, 0, seed)
    ):
        assert np.diff(fit.objective).max() < 1e-9


def test_a_warm_start_needs_fewer_sweeps_than_a_cold_one():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((80, 6, 5))
    y = (x * dense([rng.standard_normal((2, n)) for n in (6, 5)])).sum((1, 2))
    problem = CPRegression(x, y, laplacians({0: [0, 0, 0, 1, 1, 1]}, (6, 5)))
    first, second = problem.path(2, 0.01, [0.11, 0.1], SolverOptions(1, 500, 1e-4, 0))
    (cold,) = problem.path(2, 0.01, [0.1], SolverOptions(1, 500, 1e-4, 0))
    assert second.sweeps - first.sweeps < cold.sweeps
    assert second.objective[-1] == pytest.approx(cold.objective[-1], 1e-2)
