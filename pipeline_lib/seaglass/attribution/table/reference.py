"""What an absent feature takes when a table is explained, as rows of inputs and in words."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.attribution.references import typical_row
from seaglass.attribution.table.request import Request
from seaglass.models.inputs import Encoding
from seaglass.models.sequence import SequenceModel
from seaglass.settings import ReadOptions


def requested_reference(
    model: SequenceModel, inputs: Encoding, request: Request, seed: int
) -> tuple[NDArray | None, str]:
    """None stands for each window's own mean."""
    x, statistic = inputs.values, request.reference or "mean"
    if model.windows and request.reference is None:
        return None, "its mean over the window's own bars"
    if statistic == "zeros":
        return np.zeros(x.shape[1]), "0 on the model's input scale"
    if statistic == "background":
        rows = np.random.default_rng(seed).choice(len(x), min(request.background, len(x)), False)
        words = f"its value in each of {len(rows):,} sampled rows, averaging the predictions"
        return x[rows], words
    if own := model.own_reference(request.reference):
        return own
    column_of = pd.factorize(pd.Series(inputs.sources))[0]
    return typical_row(statistic, x, column_of), f"its inputs' {statistic} over the explained table"


def given_reference(
    model: SequenceModel, table: pd.DataFrame, options: ReadOptions
) -> tuple[NDArray, str]:
    """Each row is a subject of its own, so that nothing is carried from one to the next."""
    rows = table.assign(**{model.subject: np.arange(len(table)), model.time: 0})
    return model.reference_inputs(rows, options).values, "its value in the given rows"
