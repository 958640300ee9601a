"""What the result tables of every kind of model share."""

from collections.abc import Sequence

import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray

STATUSES = ["measured", "carried forward", "never measured"]
UNKNOWN, MEASURED, CARRIED, NEVER = range(-1, len(STATUSES))
SPANS = -1  # the step or the feature of a player that spans them


def texts(names: Sequence[str] | pd.Series, codes: NDArray) -> ExtensionArray:
    """A column of the names at these positions, null at −1."""
    return pd.array(names, dtype="str").take(codes, allow_fill=True)
