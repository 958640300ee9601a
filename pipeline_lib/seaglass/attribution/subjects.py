"""The sequences to explain, with their groups of columns and their reference, all checked."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.arrays import Precision, as_numbers, pack, spelt
from seaglass.attribution.packing import Packing
from seaglass.attribution.references import read_reference
from seaglass.errors import InputError

Groups = Sequence[Sequence[int]] | Mapping[str, Sequence[int]]


@dataclass(frozen=True)
class Subjects:
    """What is explained. `packing` says what the columns are."""

    x: NDArray  # (subjects, steps, columns), with 0 for padding
    lengths: NDArray  # (subjects,)
    group_of: NDArray  # (player columns,): the groups of x come first, then the static ones
    reference: NDArray  # (subjects, background rows, player columns); often a broadcast view
    packing: Packing

    @cached_property
    def groups(self) -> int:
        """The number of groups that have a value at each step."""
        return int(self.group_of[: self.packing.sequence_columns].max()) + 1

    @cached_property
    def statics(self) -> int:
        """The number of groups that have one value for each subject."""
        return int(self.group_of.max()) + 1 - self.groups

    @property
    def valid(self) -> NDArray[np.bool_]:
        """(subjects, steps): False for padding."""
        return np.arange(self.x.shape[1]) < self.lengths[:, None]

    @property
    def shares_reference(self) -> bool:
        """Whether `absent` is the same for all subjects."""
        return self._has_one_reference and not self.packing.fixed

    @property
    def _has_one_reference(self) -> bool:
        return len(self.reference) == 1 or self.reference.strides[0] == 0

    def absent(self, chosen: NDArray, references: slice = np.s_[:]) -> NDArray:
        """(chosen, references, columns): each subject's first row, with every player absent."""
        rows = self.reference[chosen, references]
        if not self.packing.fixed:
            return rows
        position = self.x[chosen, :1, rows.shape[2] :].repeat(rows.shape[1], axis=1)
        return np.concatenate([rows, position], axis=2)

    def by_column(self, by_group: NDArray, elsewhere: Any) -> NDArray:
        """From (..., groups + statics) to (..., columns). Columns of no player get `elsewhere`."""
        columns = by_group[..., self.group_of]
        if not self.packing.fixed:
            return columns
        return np.concatenate([columns, np.full_like(columns[..., [0, 0]], elsewhere)], axis=-1)

    def differs(self) -> NDArray[np.bool_]:
        """(subjects, steps, groups + statics): the valid cells that differ from their reference."""
        rows = self.reference[:1] if self._has_one_reference else self.reference
        varies = _unequal(rows, rows[:, :1]).any(axis=1, keepdims=True)
        columns = varies | _unequal(self.x[..., : rows.shape[2]], rows[:, :1])
        columns &= self.valid[..., None]
        order = np.argsort(self.group_of, kind="stable")
        starts = np.searchsorted(self.group_of[order], np.arange(self.groups + self.statics))
        return np.logical_or.reduceat(columns[..., order], starts, axis=2)

    def take(self, chosen: NDArray) -> "Subjects":
        """The subjects at these positions."""
        rows = self.reference[:1] if self._has_one_reference else self.reference[chosen]
        reference = np.broadcast_to(rows, (len(chosen), *rows.shape[1:]))
        return replace(self, x=self.x[chosen], lengths=self.lengths[chosen], reference=reference)

    def keeping_static(self) -> "Subjects":
        """The same subjects, whose static values are their own reference."""
        if not self.statics:
            return self
        reference, static = self.reference.copy(), np.s_[self.packing.sequence_columns :]
        reference[..., static] = self.x[:, :1, : reference.shape[2]][..., static]
        return replace(self, reference=reference)


def gather(
    x: Any,
    lengths: Any,
    reference: Any,
    groups: Groups | None,
    dtype: Precision,
    *,
    static: Any = None,
    fixed: Any = None,
    along_steps: Any = None,
    channels_first: bool = False,
    codes: Collection[str] = (),
) -> Subjects:
    """Check the arguments of `explain` that go by these names. `codes` names integer codes."""
    x, packing = pack(x, static, fixed, along_steps, channels_first, dtype)
    lengths = _lengths(lengths, *x.shape[:2])
    valid = np.arange(x.shape[1]) < lengths[:, None]
    x[~valid] = 0
    group_of = _group_of(groups, packing.sequence_columns, packing.player_columns)
    rows = read_reference(reference, x, valid, group_of, packing, codes)
    _require_numbers(x, rows, packing)
    return Subjects(x, lengths, group_of, rows, packing.with_integers(codes))


def _unequal(a: NDArray, b: NDArray) -> NDArray[np.bool_]:
    return (a != b) & ~(np.isnan(a) & np.isnan(b))


def _require_numbers(x: NDArray, reference: NDArray, packing: Packing) -> None:
    """NaN is allowed in a column whose reference holds it."""
    if np.isfinite(x).all():
        return
    x = x[..., : packing.player_columns]
    wrong = np.isinf(x) | (np.isnan(x) & ~np.isnan(reference).any(axis=1, keepdims=True))
    for each in packing.fields:
        if wrong[..., each.columns].any():
            subject, step, column = np.argwhere(wrong[..., each.columns])[0].tolist()
            axes = [[] if each.static else [step], [] if each.flat else [column]]
            first, second = axes[::-1] if packing.channels_first else axes
            raise InputError(
                f"{spelt(each.name, 'static' if each.static else 'x')}{[subject, *first, *second]} "
                f"is {x[subject, step, each.columns][column]}. Fill it as the model expects. Or, "
                'if the model reads NaN as "not measured", make the reference NaN there.'
            )


def _lengths(lengths: Any, subjects: int, steps: int) -> NDArray:
    if lengths is None:
        return np.full(subjects, steps)
    given = as_numbers(lengths, "lengths")
    if given.shape != (subjects,) or not np.isin(given, np.arange(1, steps + 1)).all():
        raise InputError(
            f"lengths must hold a whole number from 1 to {steps} for each of {subjects} subjects."
        )
    return given.astype(int)


def _group_of(groups: Groups | None, columns: int, with_static: int) -> NDArray:
    """Static columns are numbered after those of x. Those in no group are a player each."""
    if groups is None:
        return np.arange(with_static)
    listed = groups.values() if isinstance(groups, Mapping) else groups
    members = [np.atleast_1d(group) for group in listed]
    if not members or any(not group.size or group.dtype.kind not in "iu" for group in members):
        raise InputError("Each of groups must be a list of one or more column indices.")
    left = np.setdiff1d(np.arange(columns, with_static), np.concatenate(members))
    members += list(left[:, None])
    flat = np.concatenate(members)
    if not np.array_equal(np.sort(flat), np.arange(with_static)):
        counts = {
            column: int((flat == column).sum()) for column in {*range(columns), *flat.tolist()}
        }
        wrong = sorted(c for c, n in counts.items() if n != 1 or not 0 <= c < with_static)
        raise InputError(
            f"groups must hold each of the columns 0 to {columns - 1} exactly once. "
            f"Missing, repeated or out of range: {wrong[:10]}."
        )
    group_of = np.repeat(np.arange(len(members)), [len(group) for group in members])[flat.argsort()]
    if (group_of[columns:] <= group_of[:columns].max()).any():
        raise InputError("Groups of static columns must come last, and hold no column of x.")
    return group_of
