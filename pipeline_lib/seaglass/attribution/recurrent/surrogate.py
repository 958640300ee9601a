"""A cheap approximation of the step game, whose Shapley values are known in closed form.

Paired sampling errs only through odd terms of third order and up, and most of those arise in the
first recurrent cell. Each of its units is a function of at most four gates, which are linear in
the coalition. So a cubic is fitted to each unit, and the units are summed by the output's slopes.

A second cell, or a hidden layer of the head, adds two terms of third order: its own cubics, in the
linear part of the first cell, and its curvature times the first's, which is in `bends`.
The estimator uses all this as a control variate: a poor one costs time, never correctness.
"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.chunks import blocks
from seaglass.attribution.predictors.network import Network
from seaglass.attribution.recurrent import polynomials
from seaglass.attribution.recurrent.bends import bend_values, find_bends, unit_moves
from seaglass.attribution.recurrent.cubics import cubic_gaps, cubic_values
from seaglass.attribution.recurrent.dense import DenseLayers
from seaglass.attribution.recurrent.polynomials import Polynomials
from seaglass.attribution.recurrent.recurrence import Layer

NUDGE = 0.1  # of a unit's h, to measure the output's slope
MOST_BENT_OUTPUTS = 4  # each has bends of its own, which cost a tenth of a coalition


@dataclass(frozen=True)
class Cell:
    """One cell's share of the surrogates."""

    units: Polynomials
    slopes: NDArray  # (games, units, outputs)
    bends: NDArray | None = None  # (games, outputs, players, units)

    def values(self) -> NDArray:
        """(games, outputs, players)."""
        p = self.units
        values = cubic_values(p.w_in, p.moves, p.cubic, p.terms, self.slopes).swapaxes(1, 2)
        if self.bends is None:
            return values
        return values + bend_values(p.w_in, p.moves, p.quadratic, self.bends)

    def gaps(self, games: NDArray, signs: NDArray) -> NDArray:
        """(games, outputs, rows)."""
        p = self.units
        bends = np.empty((len(p.moves), 0, 0, 0), np.float32) if self.bends is None else self.bends
        parts = p.w_in, p.moves, p.cubic, self.slopes, p.quadratic, bends
        return cubic_gaps(*parts, games, signs).swapaxes(1, 2)


@dataclass(frozen=True)
class CubicCells:
    """The surrogates of some step games."""

    cells: list[Cell]

    @cached_property
    def values(self) -> NDArray:
        """(games, outputs, players)."""
        return np.add.reduce([cell.values() for cell in self.cells])

    def gaps(self, games: NDArray, coalitions: NDArray) -> NDArray:
        """See `Surrogate.gaps`."""
        signs = np.where(coalitions, np.float32(1), np.float32(-1))
        return np.add.reduce([cell.gaps(games, signs) for cell in self.cells])


def fit(network: Network, alone: NDArray, real: NDArray, state: NDArray) -> CubicCells | None:
    """`alone` is (games, 1 + players, columns): the reference row, then with each player present.

    None if the module has no layer that our own cell runs.
    """
    games, rows, columns = alone.shape
    given = _given(lambda: _run(network, alone.reshape(-1, 1, columns), state, [None]))
    if not given or given[1].shape[:2] != (1, games * rows):
        return None
    layer, u, h, c = given
    u = u.reshape(games, rows, -1)
    moves = (u[:, 1:] - u[:, :1]) / 2
    first = polynomials.fit(layer, u[:, 0] + moves.sum(axis=1), h, c, moves)
    cells = _two_cells(network, real, state, first)
    return CubicCells(cells or [Cell(first, _slopes(network, real, state, [first.mean]))])


def _two_cells(network: Network, real: NDArray, state: NDArray, first: Polynomials) -> list[Cell]:
    """Empty unless a second cell reads the first directly."""

    def run(outputs: list) -> NDArray:  # on copies, since the module may write to them
        outputs = [part if part is None else part.copy() for part in outputs]
        return _run(network, real[:, None].copy(), state, outputs).copy()

    given = _given(lambda: run([first.mean, None]))
    if not given or network.outputs > MOST_BENT_OUTPUTS:
        return []
    layer, _, *start = given
    h, c = (np.broadcast_to(part, (len(real), part.shape[1])).copy() for part in start)
    moves = unit_moves(first.w_in, first.moves, first.linear)
    second = polynomials.fit(layer, first.mean, h, c, moves)
    last = _slopes(network, real, state, [first.mean, second.mean])
    if np.array_equal(run([first.mean, second.mean]), run([first.mean + NUDGE, second.mean])):
        by_gate = second.linear[:, None] * last.mT[:, :, None]
        by_unit = by_gate.reshape(-1, layer.w_in.shape[1]) @ layer.w_in[:-1].T
        slopes = by_unit.reshape(len(real), network.outputs, -1).mT.copy()
    else:  # the first cell also reaches the output by another way
        slopes = _slopes(network, real, state, [first.mean])
    cells = [Cell(first, slopes, find_bends(layer.w_in, moves, second.quadratic, last))]
    # A gated cell is so smooth over the first's small moves that its cubics would not pay.
    return cells if second.linear.shape[1] > 1 else [*cells, Cell(second, last)]


def _slopes(network: Network, real: NDArray, state: NDArray, hs: list[NDArray]) -> NDArray:
    """(games, units, outputs): how the outputs follow each unit of the last of the cells' `hs`."""
    games, units = hs[-1].shape
    slopes = np.empty((games, units, network.outputs), np.float32)
    nudges = NUDGE * np.eye(1 + units, units, k=-1, dtype=np.float32)
    for block in blocks(games, network.size(1) * units):
        x, *outputs = (part[block].repeat(1 + units, axis=0) for part in (real, *hs[:-1]))
        outputs.append((hs[-1][block, None] + nudges).reshape(-1, units))
        y = network.linked(_run(network, x[:, None], state[block], outputs))
        y = y.reshape(-1, 1 + units, network.outputs)
        slopes[block] = (y[:, 1:] - y[:, :1]) / NUDGE
    return slopes


class _Reached(BaseException):
    """Ends a call at a layer, with what that layer was given. It is no error."""


def _given(call: Callable[[], object]) -> tuple[Any, ...]:
    """The layer at which a call stops, with its input, h and c. Empty if it does not stop."""
    try:
        call()
    except _Reached as reached:
        return reached.args
    return ()


def _run(network: Network, x: NDArray, state: NDArray, outputs: list) -> NDArray:
    """Raw outputs, if the first cells gave these `outputs` (rows, units). None stops the call.

    The first cell is the first recurrent layer, and the second is the layer that reads it directly.
    """
    done: list[NDArray] = []

    def run_layer(layer: Layer, u: NDArray, h: NDArray, c: NDArray, block: int) -> tuple:
        if len(done) == len(outputs) or (done and not np.array_equal(u, done[-1])):
            return layer.run(u, h, c, block)
        if (output := outputs[len(done)]) is None:
            raise _Reached(layer, u, h, c)
        done.append(output[None])
        return done[-1], output

    def run_dense(layer: Layer, *given: Any) -> tuple:
        return run_layer(layer, *given) if done else layer.run(*given)

    with DenseLayers(run_dense) if len(outputs) > 1 else nullcontext():
        return network.raw(x, network.recurrence(state, len(x) // len(state), run_layer))
