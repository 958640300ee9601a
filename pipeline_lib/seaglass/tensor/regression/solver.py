"""CP regression by block updates.

The objective is the loss + Σ_n λ_n tr(U_nᵀ L_n U_n) + ridge Σ_n ‖U_n‖², with y and x scaled to unit
variance so that no penalty depends on their units. Several targets are one more mode, whose
penalties are means over the targets. Here a factor is (rank, size).
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from seaglass.errors import InputError
from seaglass.tensor.regression.blocks import Block
from seaglass.tensor.regression.losses import Loss, SquaredError
from seaglass.tensor.regression.own_inputs import OwnInputs
from seaglass.tensor.regression.shared_inputs import SharedInputs
from seaglass.tensor.weights import Weights

Smoothness = float | Mapping[int, float]  # λ for every graph, or for each mode's
OPENING_SWEEPS = 3
NEGLIGIBLE = 1e-14  # the penalty below which a shrinking component is set to zero


@dataclass(frozen=True)
class SolverOptions:
    """How many starts alternating least squares makes, and when it stops."""

    restarts: int
    max_iter: int
    tol: float
    seed: int


@dataclass(frozen=True)
class Fit:
    """The CP factors that alternating least squares reached, and how it got there."""

    factors: list[NDArray]
    objective: list[float]  # after each block update
    converged: bool
    sweeps: int  # of all the restarts and earlier fits that led here


class CPRegression:
    """The chosen rows of x and y, and the modes' Laplacians, ready for any rank and penalties.

    y is (samples,) or (samples, targets). With `target_mode` the targets are the entries of that
    mode of x, and each is predicted from its own slice of a sample, by least squares.
    """

    def __init__(
        self,
        x: NDArray,
        y: NDArray,
        laplacians: Mapping[int, sparse.csr_array],
        rows: NDArray | None = None,
        *,
        sample_weight: NDArray | None = None,
        target_mode: int | None = None,
        loss: type[Loss] = SquaredError,
    ) -> None:
        self.data = (
            SharedInputs(x, y, rows, sample_weight, loss)
            if target_mode is None
            else OwnInputs(x, y, rows, sample_weight, target_mode)
        )
        self.laplacians = laplacians

    def path(
        self, rank: int, ridge: float, smoothnesses: Sequence[Smoothness], options: SolverOptions
    ) -> Iterator[Fit]:
        """A fit for each λ: first the best of the restarts, then each from the one before."""
        rng = np.random.default_rng(options.seed)
        first = ridge, smoothnesses[0]
        starts = [
            self._start(rank, self.blocks(*first), rng, flat=restart == 0)
            for restart in range(options.restarts)
        ]
        fresh, spent = starts[0], OPENING_SWEEPS * len(starts)
        for smoothness in smoothnesses:
            fits = [self.descend(s, self.blocks(ridge, smoothness), options) for s in starts]
            best = min(fits, key=lambda fit: fit.objective[-1])
            spent += sum(fit.sweeps for fit in fits)
            yield replace(best, sweeps=spent)
            # Zero is a local optimum, so a component that has vanished starts afresh.
            alive = best.factors[0].any(1, keepdims=True)
            starts = [[np.where(alive, *pair) for pair in zip(best.factors, fresh, strict=True)]]

    def descend(self, start: list[NDArray], blocks: list[Block], options: SolverOptions) -> Fit:
        """Sweep until one lowers the objective by less than `tol` of itself.

        Block updates zigzag along valleys, so a sweep starts from a point further along the last
        one's direction, unless its first update there would raise the objective.
        """
        factors, before, objective = start, start, list[float]()
        last, rounding, streak = math.inf, np.finfo(self.data.dtype).eps, 0
        for sweep in range(1, options.max_iter + 1):
            for momentum in (streak / (streak + 3), 0):
                moving = [f + momentum * (f - b) for f, b in zip(factors, before, strict=True)]
                updates = self.updates(moving, blocks)
                if (first := next(updates)) <= last or not momentum:
                    break
            objective += [first, *updates]
            before, factors = factors, _balanced(moving, blocks)
            if last - objective[-1] <= options.tol * objective[-1] + rounding:
                return Fit(factors, objective, True, sweep)
            last, streak = objective[-1], streak + 1 if momentum else 1
        return Fit(factors, objective, False, options.max_iter)

    def updates(self, factors: list[NDArray], blocks: list[Block]) -> Iterator[float]:
        """One sweep: replace each factor in turn by a better one, and yield the objective."""
        costs = [block.costs(f).sum() for block, f in zip(blocks, factors, strict=True)]
        for mode, loss in self.data.sweep(factors, blocks):
            costs[mode] = blocks[mode].costs(factors[mode]).sum()
            yield float(loss + sum(costs))

    def weights(self, fit: Fit) -> Weights:
        """The fit in the units of x and y."""
        unit = self.data.y_scale / self.data.x_scale
        weights = Weights.of([f.T for f in fit.factors], unit, self.data.target_mode)
        intercept = self.data.intercept(weights)
        return replace(weights, intercept=intercept if intercept.ndim else float(intercept))

    def blocks(self, ridge: float, smoothness: Smoothness) -> list[Block]:
        """Each mode's least-squares subproblem under these penalties."""
        penalties = [ridge * sparse.eye_array(size, format="csr") for size in self.data.shape]
        for mode, laplacian in self.laplacians.items():
            weight = smoothness[mode] if isinstance(smoothness, Mapping) else smoothness
            if weight and not ridge and len(penalties) > 1:
                raise InputError(
                    "A graph needs a ridge above 0: without one the fit escapes the graph by "
                    "shrinking that mode and growing another."
                )
            penalties[mode] = penalties[mode] + weight * laplacian
        if (targets := self.data.target_mode) is not None:
            penalties[targets] /= self.data.shape[targets]
        return [Block(penalty) for penalty in penalties]

    def _start(
        self, rank: int, blocks: list[Block], rng: np.random.Generator, flat: bool
    ) -> list[NDArray]:
        """Random factors, turned towards the signal. Held at unit length, they cannot vanish."""
        factors = [rng.standard_normal((rank, size)) for size in self.data.shape]
        if flat:  # near the constant vector, which no graph penalises
            factors = [1 + 0.5 * factor for factor in factors]
        factors = _unit(factors)
        for _ in range(OPENING_SWEEPS):
            for _ in self.updates(factors, blocks):
                solved, factors[:] = list(factors), _unit(factors)
        return _balanced(solved, blocks)


def _unit(factors: list[NDArray]) -> list[NDArray]:
    lengths = [np.linalg.norm(factor, axis=1, keepdims=True) for factor in factors]
    return [f / np.where(n > 0, n, 1) for f, n in zip(factors, lengths, strict=True)]


def _balanced(factors: list[NDArray], blocks: list[Block]) -> list[NDArray]:
    """The same weights at the least penalty: a component's modes then cost the same."""
    costs = np.array([block.costs(f) for block, f in zip(blocks, factors, strict=True)])
    if not costs.any():  # no penalty: equal norms keep the blocks well scaled
        costs = np.array([np.vecdot(factor, factor) for factor in factors])
    level = np.prod(costs ** (1 / len(costs)), axis=0)
    ratios = np.divide(level, costs, out=np.zeros_like(costs), where=level > NEGLIGIBLE)
    return [f * np.sqrt(ratio)[:, None] for f, ratio in zip(factors, ratios, strict=True)]
