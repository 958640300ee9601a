"""What an absent feature takes when a table is explained, as rows of inputs and in words."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.attribution.arrays import as_numbers
from seaglass.attribution.references import typical_row
from seaglass.attribution.table.request import Request
from seaglass.errors import InputError
from seaglass.models.encoding import Encoding
from seaglass.models.sequence import SequenceModel
from seaglass.settings import ReadOptions


def requested_reference(
    model: SequenceModel, inputs: Encoding, codes: Collection[str], request: Request, seed: int
) -> tuple[NDArray | None, str]:
    """None stands for each window's own mean. `codes` names the arguments that hold codes."""
    statistic = request.reference or "mean"
    if model.windows and request.reference is None:
        return None, "its mean over the window's own bars"
    if statistic == "zeros":
        return np.zeros(len(inputs.sources)), "0 on the model's input scale"
    if statistic == "background":
        x = inputs.matrix()
        rows = np.random.default_rng(seed).choice(len(x), min(request.background, len(x)), False)
        words = f"its value in each of {len(rows):,} sampled rows, averaging the predictions"
        return x[rows], words
    typical = _typical(inputs, statistic, codes)
    if own := model.own_reference(request.reference):
        return _overlaid(typical, own[0], inputs), own[1]
    words = f"its inputs' {statistic} over the explained table"
    words += ", or their most common code" * bool(codes)
    return typical, words + ", or NaN if they have gaps" * bool(np.isnan(typical).any())


def given_reference(
    model: SequenceModel, table: pd.DataFrame, options: ReadOptions
) -> tuple[NDArray, str]:
    """Each row is a subject of its own, so that nothing is carried from one to the next."""
    rows = table.assign(**{model.subject: np.arange(len(table)), model.time: 0})
    return model.reference_inputs(rows, options).matrix(), "its value in the given rows"


def trial_reference(inputs: Encoding) -> tuple[NDArray, list[list[int]]]:
    """A row that a module takes whichever of its integers are codes, and groups to go with it."""
    integers = [each.name for each, _ in inputs.players() if each.array.dtype.kind != "f"]
    column, static = np.arange(len(inputs.sources)), inputs.width("x")
    groups = pd.Series(column).groupby([column >= static, np.array(inputs.sources)], sort=False)
    return _typical(inputs, "mean", integers), [group.tolist() for _, group in groups]


def gaps_in(inputs: Encoding) -> NDArray[np.bool_]:
    """For each input, whether it holds NaN."""
    return np.hstack([np.isnan(each.columns).any(axis=0) for each, _ in inputs.players()])


def require_gaps_absent(reference: NDArray, inputs: Encoding) -> None:
    """NaN means "absent", so an input that holds it needs it in the reference too."""
    if (unmatched := gaps_in(inputs) & ~np.isnan(np.atleast_2d(reference)).any(axis=0)).any():
        raise InputError(
            f"An input from {inputs.sources[unmatched.argmax()]!r} holds NaN, but its reference "
            "does not. Leave `reference` out, make it NaN there, or fill that input."
        )


def _typical(inputs: Encoding, statistic: str, codes: Collection[str]) -> NDArray:
    """A static input counts once for each subject."""
    column_of = pd.factorize(pd.Series(inputs.sources))[0]
    parts = [
        typical_row(statistic, each.columns, column_of[columns], each.name in codes)
        for each, columns in inputs.players()
    ]
    return np.where(gaps_in(inputs), np.nan, np.hstack(parts))


def _overlaid(typical: NDArray, given: Any, inputs: Encoding) -> NDArray:
    """The model's own reference, and the typical row for any argument that it leaves out."""
    places = {each.name: columns for each, columns in inputs.players()}
    if isinstance(given, Mapping):
        if unknown := set(given) - set(places):
            raise InputError(f"The model's reference names {unknown.pop()!r}, which is no input.")
        parts = [(places[name], as_numbers(row, "reference")) for name, row in given.items()]
    else:
        rows = as_numbers(given, "reference")
        whole = rows.shape[-1:] == typical.shape
        parts = [(slice(None if whole else inputs.width("x")), rows)]
    reference = np.tile(typical.astype(float), (max(len(np.atleast_2d(r)) for _, r in parts), 1))
    for columns, rows in parts:
        if rows.shape not in ((), (width := len(typical[columns]),), (len(reference), width)):
            raise InputError(
                f"The model's reference is shaped {rows.shape}. Give a number, a row of {width} "
                "inputs, or several such rows."
            )
        reference[:, columns] = rows
    return reference
