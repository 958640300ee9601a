"""Labels from the bars ahead. A row of `closes` has a window's last close, and then theirs."""

import numpy as np
import pandas as pd

from seaglass.errors import InputError

DIRECTIONS = ("down", "up")


def direction(closes: np.ndarray) -> pd.Index:
    """Whether the last close is below or above the first. It is missing if they are equal."""
    change = closes[:, -1] - closes[:, 0]
    return pd.Index(DIRECTIONS).take((change > 0).astype(int)).where(change != 0)


def volatility(closes: np.ndarray) -> pd.Index:
    """The root of the sum of the squared log returns."""
    if (closes <= 0).any():
        raise InputError(
            f"Volatility is measured on log returns, but a bar closes at {closes.min():g}. Keep "
            "only a period of positive prices, or set `label` to direction."
        )
    return pd.Index(np.linalg.norm(np.diff(np.log(closes)), axis=1))
