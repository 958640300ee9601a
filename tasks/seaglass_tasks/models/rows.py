"""Models that predict from one row at a time, as scikit-learn's and LightGBM's do."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from seaglass.errors import InputError
from seaglass_tasks.models.signature import OWN_MODEL

Predict = Callable[[NDArray], NDArray]
CHECKED_ROWS = 1000


def row_by_row(predict: Predict) -> Predict:
    """A model of single rows as one of sequences, with an output at every step."""

    def of_sequences(x: NDArray) -> NDArray:
        # The sequences of a step's game differ only in their last row. An earlier row that
        # repeats the previous sequence's takes its result.
        bits = np.ascontiguousarray(x).view(f"i{x.itemsize}")  # NaN then equals NaN
        new = np.ones(x.shape[:2], bool)
        new[1:, :-1] = (bits[1:, :-1] != bits[:-1, :-1]).any(axis=2)
        place = np.where(new, new.cumsum().reshape(new.shape) - 1, 0)
        y = predict(x[new])
        return y.reshape(len(y), -1)[np.maximum.accumulate(place, axis=0)]

    return of_sequences


def require_single_rows(predict: Predict, rows: NDArray) -> None:
    """Refuse a model that also reads a row's neighbours, to fill gaps or to take differences."""
    rows = rows[:CHECKED_ROWS]
    order = np.random.default_rng(0).permutation(len(rows))
    try:
        y, shuffled = predict(rows), predict(rows[order])
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The model failed on the table's rows with {type(error).__name__}: {error}. Give it "
            "the columns that it was trained on, prepared in the same way."
        ) from None
    rounding = 1e-5 * np.abs(np.nan_to_num(y)).max()
    if y.shape[:1] != order.shape or not np.allclose(y[order], shuffled, 0, rounding, True):
        raise InputError(f"The model's result for a row depends on other rows. {OWN_MODEL}")
