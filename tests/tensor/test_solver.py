"""The solver against explicit dense systems."""

from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seaglass.tensor.regression import blocks, samples
from seaglass.tensor.regression.graphs import laplacians
from seaglass.tensor.regression.samples import windows_of
from seaglass.tensor.regression.solver import CPRegression, SolverOptions

RIDGE, SMOOTHNESS = 0.03, 0.7


def dense(factors):
    return sum(reduce(np.multiply.outer, vectors) for vectors in zip(*factors, strict=True))


def dense_update(x, y, factors, mode, laplacian):
    """Least squares on a design built one unknown at a time, with a free intercept."""
    units = np.eye(factors[mode].size).reshape(-1, *factors[mode].shape)
    tensors = [dense([*factors[:mode], unit, *factors[mode + 1 :]]).ravel() for unit in units]
    design = np.column_stack([x.reshape(len(x), -1) @ np.transpose(tensors), np.ones(len(x))])
    penalty = SMOOTHNESS * laplacian + RIDGE * np.eye(len(laplacian))
    root = np.kron(np.eye(len(factors[mode])), np.linalg.cholesky(penalty).T) * len(x) ** 0.5
    system = np.vstack([design, np.column_stack([root, np.zeros(len(root))])])
    solution = np.linalg.lstsq(system, np.r_[y, np.zeros(len(root))])[0]
    return solution[:-1].reshape(factors[mode].shape)


def check_sweeps(x, rank, rows=None, tolerance=1e-7):
    rng = np.random.default_rng(0)
    shape = x.shape[1:]
    y = 3 + 0.01 * rng.standard_normal(len(x))
    graphs = laplacians({mode: rng.integers(3, size=n) for mode, n in enumerate(shape)}, shape)
    problem = CPRegression(x, y, graphs, rows)
    if rows is not None:
        x, y = x[rows], y[rows]
    x, y = x / problem.samples.scale, y / y.std()
    factors = [rng.standard_normal((rank, size)) for size in shape]
    solvers = problem.blocks(RIDGE, SMOOTHNESS)
    for _ in range(2):
        modes = problem.samples.outer + problem.samples.inner
        for mode, objective in zip(modes, problem.updates(factors, solvers), strict=True):
            expected = dense_update(x, y, factors, mode, graphs[mode].toarray())
            gap = np.linalg.norm(factors[mode] - expected)
            assert gap <= tolerance * np.linalg.norm(expected) + 1e-10
            error = np.var(y - x.reshape(len(x), -1) @ dense(factors).ravel())
            rough = sum(np.trace(f @ graphs[m] @ f.T) for m, f in enumerate(factors))
            large = sum((factor**2).sum() for factor in factors)
            assert objective == pytest.approx(error + SMOOTHNESS * rough + RIDGE * large, tolerance)


shapes = st.lists(st.integers(1, 4), min_size=1, max_size=5)


@given(shapes, st.integers(1, 3))
def test_each_block_update_is_the_dense_solution(shape, rank):
    check_sweeps(5 + np.random.default_rng(1).standard_normal((30, *shape)), rank)


@pytest.mark.parametrize("rows", [None, np.arange(4, 20), np.array([3, 20, 4, 9, 11, 12, 30])])
@pytest.mark.parametrize("shape", [(4,), (2, 5), (5, 2, 3)])
def test_windows_are_contracted_as_their_series(shape, rows):
    check_sweeps(windows_of(np.random.default_rng(1).standard_normal((40, *shape)), 6), 2, rows)


@pytest.mark.parametrize("factorised", [0, 5_000])
@pytest.mark.parametrize("count", [40, 400])
def test_a_large_mode_is_solved_as_exactly(monkeypatch, count, factorised):
    monkeypatch.setattr(blocks, "FACTORISED_UNKNOWNS", factorised)
    check_sweeps(np.random.default_rng(1).standard_normal((count, 2, 210)), 2)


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
