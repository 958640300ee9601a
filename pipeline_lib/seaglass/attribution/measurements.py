"""Which cells are measurements, which are their copies, and what they would hold without them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.arrays import as_array, as_numbers
from seaglass.attribution.subjects import Subjects
from seaglass.data.results import CARRIED, NEVER, UNKNOWN
from seaglass.errors import InputError

NO_STEP = -1


@dataclass(frozen=True)
class Measurements:
    """How the cells of x were filled. Without a `status`, every cell is a measurement."""

    status: NDArray  # (subjects, steps, groups), UNKNOWN for padding
    constant: NDArray[np.bool_]  # (subjects, groups): static facts that x repeats in every row
    flags: NDArray[np.bool_]  # (columns of x,): those that are not carried with the value
    unmeasured: NDArray  # (subjects, columns of x): a row in which nothing was measured yet

    @cached_property
    def origin(self) -> NDArray:
        """(subjects, steps, groups): the step of the measurement that each cell holds.

        The cells before a first measurement count as copies of the first of them.
        """
        now, before = self.status[:, 1:], self.status[:, :-1]
        copy = np.zeros(self.status.shape, bool)
        copy[:, 1:] = np.where(before == NEVER, now == NEVER, now == CARRIED)
        step = np.arange(self.status.shape[1], dtype=np.int32)[:, None]
        return np.maximum.accumulate(np.where(copy, 0, step), axis=1)

    def take(self, chosen: NDArray) -> "Measurements":
        """Those of the subjects at these positions."""
        by_subject = ("status", "constant", "unmeasured")
        return replace(self, **{name: getattr(self, name)[chosen] for name in by_subject})

    def held_at(self, subjects: Subjects, step: NDArray) -> Subjects:
        """The same subjects, whose reference is their row at `step`, carried forward."""
        row = subjects.x[np.arange(len(step)), step, : subjects.packing.player_columns]
        np.copyto(row[:, : len(self.flags)], self.unmeasured, where=self.flags)
        return replace(subjects, reference=row[:, None])

    def refill(self, subjects: Subjects) -> tuple[NDArray, NDArray]:
        """What deleting a row does to the copies of its measurements.

        Returns:
            Two arrays (subjects, steps, columns of x): the step whose deletion changes each cell,
            or NO_STEP; and the value that the cell then has.
        """
        group_of = subjects.group_of[: len(self.flags)]
        x, origin = subjects.x[..., : len(group_of)], self.origin[..., group_of]
        before = np.hstack([self.unmeasured[:, None], x[:, :-1]])
        step = np.arange(x.shape[1])[:, None]
        is_news = ~np.isin(self.status, (CARRIED, NEVER))[..., group_of] & (before != x)
        changes = np.take_along_axis(is_news & ~self.flags, origin, axis=1) & (origin < step)
        return np.where(changes, origin, NO_STEP), np.take_along_axis(before, origin, axis=1)


def read_measurements(
    subjects: Subjects,
    status: NDArray,
    names: list[str],
    constant: Any = None,
    flags: Any = None,
    unmeasured: Any = None,
) -> Measurements:
    """Check the arguments of `explain` that go by these names. `names` are those of the groups."""
    columns = subjects.packing.sequence_columns
    x, status = subjects.x[..., :columns], np.where(subjects.valid[..., None], status, UNKNOWN)
    if flags is None or unmeasured is None:
        rows = subjects.reference[: 1 if subjects.shares_reference else None, :, :columns]
        typical = np.quantile(rows, 0.5, axis=1, method="lower")
        flagged, row = find_filling(x, status[..., subjects.group_of[:columns]], typical)
        flags = flagged if flags is None else flags
        unmeasured = row if unmeasured is None else unmeasured
    unmeasured = as_numbers(unmeasured, "unmeasured").astype(x.dtype)
    if unmeasured.shape not in ((columns,), (1, columns), (len(x), columns)):
        raise InputError(
            f"`unmeasured` must be a row of x, shaped ({columns},), not {unmeasured.shape}."
        )
    return Measurements(
        status,
        _marked(() if constant is None else constant, "constant", status[:, 0].shape, names),
        _marked(flags, "flags", (columns,), []),
        np.broadcast_to(unmeasured, (len(x), columns)),
    )


def find_filling(x: NDArray, status: NDArray, otherwise: NDArray) -> tuple[NDArray, NDArray]:
    """The arguments `flags` and `unmeasured` of `explain`, as far as the cells show them.

    x and `status` are (subjects, steps, columns). A flag is a column in which some copy differs
    from the cell before it, or whose gaps are NaN. A column that is always measured gets its value
    in the row `otherwise`.
    """
    now, before = x[:, 1:], x[:, :-1]
    differs = (now != before) & ~(np.isnan(now) & np.isnan(before))
    left_empty = np.isnan(now) & (status[:, 1:] != NEVER)
    flags = (differs & ((status[:, 1:] == CARRIED) | left_empty)).any(axis=(0, 1))
    column = np.arange(x.shape[2])
    for shows in (flags & (status == CARRIED), status == NEVER):
        subject, step = np.divmod(shows.reshape(-1, len(column)).argmax(axis=0), x.shape[1])
        otherwise = np.where(shows[subject, step, column], x[subject, step, column], otherwise)
    return np.flatnonzero(flags), otherwise


def _marked(given: Any, argument: str, shape: tuple[int, ...], names: list[str]) -> NDArray:
    """A mask of this shape, from one, or from a list of positions or names along its last axis."""
    array, count = as_array(given), shape[-1]
    if array.dtype == bool and array.shape in (shape, (count,)):
        return np.broadcast_to(array, shape)
    known: dict = {key: at for keys in (range(count), names[:count]) for at, key in enumerate(keys)}
    listed = np.atleast_1d(np.asarray(given, object)).tolist()
    for key in listed:
        if isinstance(key, bool | list) or key not in known:
            raise InputError(
                f"`{argument}` holds {key!r}. Give {'names of features, ' * bool(names)}positions "
                f"from 0 to {count - 1}, or booleans shaped {shape}."
            )
    return np.broadcast_to(np.isin(np.arange(count), [known[key] for key in listed]), shape)
