"""The sequences to explain, with their groups of columns and their reference, all checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from seaglass import limits
from seaglass.errors import InputError

Groups = Sequence[Sequence[int]] | Mapping[str, Sequence[int]]


@dataclass(frozen=True)
class Subjects:
    x: NDArray  # (subjects, steps, columns), with 0 for padding
    lengths: NDArray  # (subjects,)
    group_of: NDArray  # (columns,)
    reference: NDArray  # (subjects, background rows, columns); often a broadcast view

    @property
    def groups(self) -> int:
        return int(self.group_of.max()) + 1

    @property
    def valid(self) -> NDArray[np.bool_]:
        return np.arange(self.x.shape[1]) < self.lengths[:, None]

    @property
    def shares_reference(self) -> bool:
        return len(self.reference) == 1 or self.reference.strides[0] == 0

    def differs(self) -> NDArray[np.bool_]:
        """(subjects, steps, groups): the valid cells that are not equal to their reference."""
        rows = self.reference[:1] if self.shares_reference else self.reference
        low, high = rows.min(axis=1, keepdims=True), rows.max(axis=1, keepdims=True)
        columns = ((self.x != low) | (self.x != high)) & self.valid[..., None]
        order = np.argsort(self.group_of, kind="stable")
        starts = np.searchsorted(self.group_of[order], np.arange(self.groups))
        return np.logical_or.reduceat(columns[..., order], starts, axis=2)


def gather(
    x: Any, lengths: Any, reference: Any, groups: Groups | None, dtype: type[np.floating]
) -> Subjects:
    x = _numbers(x, "x", dtype)
    if x.ndim != 3 or not x.size:
        raise InputError(f"x must be shaped (subjects, steps, features), not {x.shape}.")
    if x.shape[1] > limits.STEPS:
        raise InputError(f"x has {x.shape[1]:,} steps; the limit is {limits.STEPS:,}.")
    lengths = _lengths(lengths, *x.shape[:2])
    valid = np.arange(x.shape[1]) < lengths[:, None]
    x = np.where(valid[..., None], x, 0)
    _require_finite(x, "x")
    group_of = _group_of(groups, x.shape[2])
    if isinstance(reference, str):
        reference = typical_row(reference, x[valid], group_of)
    return Subjects(x, lengths, group_of, _reference(reference, x))


def describe_reference(reference: Any) -> str:
    """Words that finish "An absent feature takes ..."."""
    if reference is None:
        return "the value 0, as the model receives it"
    if isinstance(reference, str):
        return f"its {reference} over the explained rows"
    shape = as_array(reference).shape
    if len(shape) == 2 and shape[0] > 1:
        return f"its value in each of {shape[0]:,} background rows, in turn"
    return "its value in a given reference row"


def as_array(values: Any) -> NDArray:
    if isinstance(values, torch.Tensor):
        values = values.detach().cpu()
        values = values.float() if values.dtype == torch.bfloat16 else values
    return np.asarray(values)


def _numbers(values: Any, name: str, dtype: type[np.floating]) -> NDArray:
    try:
        return as_array(values).astype(dtype, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}") from error


def _require_finite(values: NDArray, name: str) -> None:
    if not np.isfinite(values).all():
        place = np.argwhere(~np.isfinite(values))[0].tolist()
        raise InputError(
            f"{name}{place} is {values[tuple(place)]}: NaN and infinite values cannot be "
            "explained. Fill them as the module expects."
        )


def _lengths(lengths: Any, subjects: int, steps: int) -> NDArray:
    if lengths is None:
        return np.full(subjects, steps)
    given = _numbers(lengths, "lengths", np.float64)
    if given.shape != (subjects,) or not np.isin(given, np.arange(1, steps + 1)).all():
        raise InputError(
            f"lengths must hold a whole number from 1 to {steps} for each of {subjects} subjects."
        )
    return given.astype(int)


def _group_of(groups: Groups | None, columns: int) -> NDArray:
    if groups is None:
        return np.arange(columns)
    listed = groups.values() if isinstance(groups, Mapping) else groups
    members = [np.atleast_1d(group) for group in listed]
    if not members or any(not group.size or group.dtype.kind not in "iu" for group in members):
        raise InputError("Each of groups must be a list of one or more column indices.")
    flat = np.concatenate(members)
    if not np.array_equal(np.sort(flat), np.arange(columns)):
        counts = {
            column: int((flat == column).sum()) for column in {*range(columns), *flat.tolist()}
        }
        wrong = sorted(c for c, n in counts.items() if n != 1 or not 0 <= c < columns)
        raise InputError(
            f"groups must hold each of the columns 0 to {columns - 1} exactly once. "
            f"Missing, repeated or out of range: {wrong[:10]}."
        )
    return np.repeat(np.arange(len(members)), [len(group) for group in members])[flat.argsort()]


def typical_row(kind: str, rows: NDArray, group_of: NDArray) -> NDArray:
    """The mean or the median, but for a one-hot group its most common level."""
    if kind not in ("mean", "median"):
        raise InputError(f'reference must be "mean", "median", None or an array, not "{kind}".')
    row = rows.mean(axis=0, dtype=float) if kind == "mean" else np.median(rows, axis=0)
    for group in np.flatnonzero(np.bincount(group_of) > 1):
        block = rows[:, group_of == group]
        if np.isin(block, (0, 1)).all() and (block.sum(axis=1) == 1).all():
            row[group_of == group] = np.arange(block.shape[1]) == block.sum(axis=0).argmax()
    return row


def _reference(reference: Any, x: NDArray) -> NDArray:
    subjects, _, columns = x.shape
    rows = _numbers(
        np.zeros(columns) if reference is None else reference, "reference", x.dtype.type
    )
    fits = rows.ndim in (1, 2) or rows.shape[:-1] in ((1, 1), (subjects, 1))
    if not fits or not rows.size or rows.shape[-1] != columns:
        raise InputError(
            f"reference is shaped {rows.shape}. Give a row ({columns},), a background "
            f"(rows, {columns}), or a row for each subject ({subjects}, 1, {columns})."
        )
    _require_finite(rows, "reference")
    return np.broadcast_to(rows, (subjects, *np.atleast_2d(rows).shape[-2:]))
