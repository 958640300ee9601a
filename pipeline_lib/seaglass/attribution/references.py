"""The reference: what an absent player is set to."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.arrays import as_numbers, spelt
from seaglass.attribution.packing import Field, Packing
from seaglass.errors import InputError

HELD = "the value that it had at the earlier time"  # the words for the reference of a change


def read_reference(
    reference: Any,
    x: NDArray,
    valid: NDArray,
    group_of: NDArray,
    packing: Packing,
    codes: Collection[str],
) -> NDArray:
    """(subjects, background rows, player columns). `codes` names arrays of integer codes."""
    if not (reference is None or isinstance(reference, str | Mapping)):
        reference = _by_field(as_numbers(reference, "reference"), packing, len(x))
    names = [each.name for each in packing.fields]
    if not isinstance(reference, Mapping):
        reference = dict.fromkeys(names, reference)
    if unknown := set(reference) - set(names):
        raise InputError(f"reference names {unknown.pop()!r}, which is no key of x or of static.")
    parts = []
    for each in packing.fields:
        given = reference.get(each.name)
        if isinstance(given, str):
            rows = x[:, 0, each.columns] if each.static else x[valid, each.columns]
            given = typical_row(given, rows, group_of[each.columns], each.name in codes)
        parts.append(_rows(0 if given is None else given, each, len(x), each.name in codes))
    sizes = {part.shape[:2] for part in parts} | {(1, 1)}
    if len(sizes) > 2:
        raise InputError(
            "Each array in reference must be one row, or have as many rows as the others."
        )
    parts = [np.broadcast_to(part, (*max(sizes), part.shape[2])) for part in parts]
    rows = np.concatenate(parts, axis=2, dtype=x.dtype)
    return np.broadcast_to(rows, (len(x), *rows.shape[1:]))


def typical_row(kind: str, rows: NDArray, group_of: NDArray, codes: bool = False) -> NDArray:
    """The mean or the median, but for integer codes or a one-hot group the most common level."""
    if kind not in ("mean", "median"):
        raise InputError(f'reference must be "mean", "median", None or an array, not "{kind}".')
    row = rows.mean(axis=0, dtype=float) if kind == "mean" else np.median(rows, axis=0)
    if codes:
        row = np.array([u.values[u.counts.argmax()] for u in map(np.unique_counts, rows.T)])
    for group in np.flatnonzero(np.bincount(group_of) > 1):
        block = rows[:, group_of == group]
        if np.isin(block, (0, 1)).all() and (block.sum(axis=1) == 1).all():
            row[group_of == group] = np.arange(block.shape[1]) == block.sum(axis=0).argmax()
    return np.nan_to_num(row)  # a NaN in x is then refused, with its position


def describe_reference(reference: Any, read: NDArray) -> str:
    """Words that finish "An absent feature takes ...", from the argument and its rows."""
    if reference is None:
        return "the value 0, as the model receives it"
    if isinstance(reference, str):
        return f"its {reference} over the explained rows"
    if (rows := read.shape[1]) > 1:
        return f"its value in each of {rows:,} background rows, in turn"
    if np.isnan(read).all():
        return "the value NaN, which the model reads as not measured"
    return "its value in a given reference row"


def _by_field(rows: NDArray, packing: Packing, subjects: int) -> dict[str, NDArray]:
    """An array has the columns of x, and may go on with those of static."""
    if not rows.ndim:
        return {each.name: rows for each in packing.fields if not each.static}
    if rows.shape[-1] != packing.player_columns:
        _require_shape(rows, "reference", packing.sequence_columns, subjects)
    covered = [each for each in packing.fields if each.columns.stop <= rows.shape[-1]]
    return {each.name: rows[..., each.columns] for each in covered}


def _rows(given: Any, field: Field, subjects: int, codes: bool) -> NDArray:
    """(1 or subjects, background rows, the field's columns)."""
    name = spelt(field.name, "reference")
    rows = as_numbers(given, name)
    if not rows.ndim:
        rows = np.full(field.width, rows)
    elif field.flat and rows.ndim == 1 and field.name:  # a background, shaped as the array is
        rows = rows[:, None]
    _require_shape(rows, name, field.width, subjects)
    wrong = np.isinf(rows) | (codes & (rows != np.floor(rows.astype(float))))
    if wrong.any():
        place = np.argwhere(wrong)[0].tolist()
        wanted = "a real code, as the model reads integers there" if codes else "a finite number"
        raise InputError(f"{name}{place} is {rows[tuple(place)]}. Give {wanted}.")
    return rows.reshape(-1, *np.atleast_2d(rows).shape[-2:])


def _require_shape(rows: NDArray, name: str, columns: int, subjects: int) -> None:
    fits = rows.ndim in (1, 2) or rows.shape[:-1] in ((1, 1), (subjects, 1))
    if not fits or not rows.size or rows.shape[-1] != columns:
        raise InputError(
            f"{name} is shaped {rows.shape}. Give a row ({columns},), a background "
            f"(rows, {columns}), or a row for each subject ({subjects}, 1, {columns})."
        )
