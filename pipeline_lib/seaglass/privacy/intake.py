"""The private table as sequences. No record can raise, warn, or change how another is read."""

import hmac
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass import limits
from seaglass.data.cells import to_numbers, to_times
from seaglass.data.cohort import Cohort
from seaglass.data.columns import Category, level_codes, to_levels
from seaglass.data.schema import Schema
from seaglass.data.sequences import Sequences
from seaglass.errors import InputError
from seaglass.settings import ReadOptions

LARGEST = 1e30  # a number past this does not fit single precision for long


@dataclass(frozen=True, repr=False)
class PrivateData:
    sequences: Sequences
    units: NDArray[np.object_]  # the id of each subject's unit

    @property
    def size(self) -> int:
        """The true number of units. It is private."""
        return len(set(self.units))

    def places(self, key: bytes, purpose: str) -> NDArray[np.float64]:
        """For each subject, a keyed hash in [0, 1) of its unit's id and of nothing else."""
        digests = [hmac.digest(key, f"{purpose}/{unit}".encode(), "sha256") for unit in self.units]
        return np.array([int.from_bytes(digest[:6]) / 2**48 for digest in digests])

    def take(self, chosen: NDArray[np.bool_]) -> "PrivateData":
        return PrivateData(self.sequences.take(np.flatnonzero(chosen)), self.units[chosen])


def columns_needed(schema: Schema, unit: str | None) -> list[str]:
    roles = [schema.subject, schema.time, schema.label.name, unit or schema.subject]
    return list(dict.fromkeys([*roles, *(feature.name for feature in schema.features)]))


def take_in(
    cells: pd.DataFrame, schema: Schema, options: ReadOptions, unit: str | None = None
) -> PrivateData:
    """`cells` is as `read_cells` gives it. A cell that does not fit the schema is missing.

    Left out are rows without an id or a time, subjects without a label, and incomplete windows.
    """
    if len(cells) * len(schema.sources) > limits.CELLS:
        raise InputError(
            f"The rows and inputs make more than {limits.CELLS:,} cells, which is the limit. "
            "Use fewer subjects, or leave columns out with --ignore."
        )
    units, subjects = to_levels(cells[unit or schema.subject]), to_levels(cells[schema.subject])
    # A subject whose rows name several units is cut into a subject for each.
    # Sorted codes keep the others' order the same, with or without any one unit.
    unit_codes, unit_names = pd.factorize(units, sort=True)
    named = (units.notna() & subjects.notna()).to_numpy()
    owners = np.where(named, unit_codes * len(cells) + pd.factorize(subjects, sort=True)[0], -1)
    times = _times(cells[schema.time], owners, options)
    placed = named & times.notna().to_numpy()

    table = {schema.subject: owners, schema.time: times}
    for feature in schema.features:
        levels = feature.levels if isinstance(feature, Category) else None
        table[feature.name] = _fitting(cells[feature.name], levels, options)
    label = schema.label
    table[label.name] = _fitting(cells[label.name], label.classes, options)
    cohort = Cohort.sorted(pd.DataFrame(table)[placed], schema.subject, schema.time)
    with np.errstate(all="ignore"):
        sequences = schema.encode(cohort)

    data = PrivateData(sequences, unit_names.to_numpy(object)[cohort.ids.to_numpy() // len(cells)])
    return data.take(_usable(cohort, sequences, schema))


def _times(cells: pd.Series, owners: NDArray, options: ReadOptions) -> pd.Series:
    """Where nothing public says how to read 01/02/2020, each subject's own rows decide.

    The order that reads more of them wins, and then the one that puts them closer together.
    """
    if options.date_order or not pd.api.types.is_string_dtype(cells):
        return to_times(cells, options, strict=False)
    day_first, month_first = (
        to_times(cells, options.model_copy(update={"date_order": order}), strict=False)
        for order in ("day-first", "month-first")
    )
    days, months = day_first.groupby(owners), month_first.groupby(owners)
    more = days.transform("count") - months.transform("count")
    closer = days.transform("std") < months.transform("std")
    return day_first.where((more > 0) | (more == 0) & closer, month_first)


def _fitting(cells: pd.Series, levels: list[str] | None, options: ReadOptions) -> pd.Series:
    if levels:
        names = to_levels(cells)
        return names.where(level_codes(names, levels) >= 0)
    numbers = to_numbers(cells, options)
    return numbers.where(numbers.abs() < LARGEST)


def _usable(cohort: Cohort, sequences: Sequences, schema: Schema) -> NDArray[np.bool_]:
    def any_row(marked: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return np.bincount(cohort.owners, marked, len(cohort)) > 0

    usable = any_row(~np.isnan(sequences.y)) & ~any_row(np.isinf(sequences.y))
    if schema.steps is None:
        return usable & (cohort.lengths <= limits.STEPS)
    gaps = cohort.rows[[feature.name for feature in schema.features]].isna().any(axis=1)
    return usable & (cohort.lengths == schema.steps) & ~any_row(gaps.to_numpy())
