"""The terms of the autoregressive baseline, for `train` and `tensor`."""

import numpy as np
from numpy.typing import NDArray

from seaglass.evaluation.resampling import ratio

SPANS = np.array([1, 5, 22, 66])  # values to a mean: on trading days, from a day to a quarter


def past_means(values: NDArray, firsts: NDArray | int, ends: NDArray) -> NDArray:
    """(ends, `SPANS`): the means of the last of `values[first:end]`. NaN where that is empty."""
    sums, ends = np.r_[0, values.cumsum()], ends[:, None]
    starts = np.maximum(ends - SPANS, np.reshape(firsts, (-1, 1)))
    return ratio(sums[ends] - sums[starts], ends - starts)
