"""A `Blend` is linear in summaries of a subject's past, so any linear fit can be put in it."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor

from seaglass.data.sequences import Rows, Sequences, row_numbers
from seaglass.models.architectures.blend import Blend
from seaglass.models.architectures.running import FADE, Clock

REMEMBERED_ROWS = round(8 / FADE)  # an older row's weight in a total is below rounding
CELLS_AT_ONCE = 50_000_000


def summaries(blend: Blend, sequences: Sequences, rows: NDArray) -> Tensor:
    """(rows, 4 × inputs + `Clock.width`): `now_and_total`, and then the blend's clock."""
    time, clock = sequences.times(), blend.clock
    gaps = np.where(_steps(sequences)[rows] > 0, time[rows] - time[rows - 1], 0)
    pieces = clock.pieces(*(torch.from_numpy(each) / clock.unit for each in (time[rows], gaps)))
    return torch.cat([*now_and_total(sequences, rows), pieces], 1)


@torch.no_grad()
def add_linear(blend: Blend, weights: Tensor, intercept: Tensor) -> None:
    """Add `summaries` @ `weights` + `intercept` to the blend's logits, in place."""
    blend.additive.add_weights(weights[: -Clock.width].unflatten(0, (2, 2, -1)))
    blend.curves.weight.add_(weights[-Clock.width :].T)
    blend.curves.bias.add_(intercept)


def now_and_total(train: Sequences, rows: NDArray) -> list[Tensor]:
    """What `Additive` is linear in, at these rows: values, sizes, and the totals of each."""
    counts = np.minimum(_steps(train)[rows] + 1, REMEMBERED_ROWS)
    chunks = counts.cumsum() * train.x.shape[1] // CELLS_AT_ONCE
    chunks = np.split(np.arange(len(rows)), np.flatnonzero(np.diff(chunks)) + 1)
    found = zip(
        *(_now_and_total(train.x, rows[each], counts[each]) for each in chunks), strict=True
    )
    return [torch.from_numpy(np.concatenate(each)) for each in found]


def _now_and_total(x: Rows, rows: NDArray, counts: NDArray) -> tuple[NDArray, ...]:
    earlier = row_numbers(rows + 1 - counts, counts)
    fading = (FADE * (1 - FADE) ** (rows.repeat(counts) - earlier)).astype(np.float32)
    needed, places = np.unique(earlier, return_inverse=True)
    totals = csr_array((fading, places, np.r_[0, counts.cumsum()]), (len(rows), len(needed)))
    x = np.asarray(x[needed])
    now = x[needed.searchsorted(rows)]
    return now, abs(now), totals @ x, totals @ abs(x)


def _steps(sequences: Sequences) -> NDArray:
    return row_numbers(np.zeros_like(sequences.lengths), sequences.lengths)
