"""The private table as sequences. No record can raise, warn, or change how another is read."""

import hmac
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass import limits
from seaglass.data.cohort import Cohort
from seaglass.data.columns import Category, Label, Number
from seaglass.data.results import texts
from seaglass.data.schema import Schema
from seaglass.data.sequences import Sequences
from seaglass.errors import InputError
from seaglass.io.kinds import TOTALS
from seaglass.io.levels import NONE, level_codes, to_levels
from seaglass.io.text import by_distinct, is_among, names_in, text_of, without
from seaglass.io.times import dates_in_numbers, out_of_order, to_seconds
from seaglass.io.values import to_numbers
from seaglass.privacy.inputs.frames import by_type
from seaglass.settings import ReadOptions

LARGEST = 1e30  # a number past this does not fit single precision for long


@dataclass(frozen=True, repr=False)
class PrivateData:
    """The subjects that fit the schema, and the unit that each belongs to."""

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
        """Only the chosen subjects."""
        return PrivateData(self.sequences.take(np.flatnonzero(chosen)), self.units[chosen])


def columns_needed(schema: Schema, unit: str | None) -> list[str]:
    """The private table's columns that are read, the subject's first."""
    roles = [schema.subject, schema.time, schema.label.name, unit or schema.subject]
    return list(dict.fromkeys([*roles, *(feature.name for feature in schema.features)]))


def take_in(
    cells: pd.DataFrame | Sequence[pd.DataFrame],
    schema: Schema,
    options: ReadOptions,
    unit: str | None = None,
) -> PrivateData:
    """`cells` are those of `cells_of` or of `read_cells`. A cell that does not fit is missing.

    Left out are rows without an id or a time, subjects without a label or whose times leave
    their order open, and incomplete windows.
    """
    parts = [cells] if isinstance(cells, pd.DataFrame) else cells
    if (rows := sum(map(len, parts))) * len(schema.sources) > limits.CELLS:
        raise InputError(
            f"The rows and inputs make more than {limits.CELLS:,} cells, which is the limit. "
            "Use fewer subjects, or leave columns out with `ignore`."
        )
    converted = [
        (_keys(part, schema, options, unit), _values(part, schema, options)) for part in parts
    ]
    keys, table = (pd.concat(frames, ignore_index=True) for frames in zip(*converted, strict=True))
    # A subject whose rows name several units is cut into a subject for each.
    # Sorted codes keep the others' order the same, with or without any one unit.
    unit_codes, unit_names = pd.factorize(keys.unit, sort=True)
    named = (keys.unit.notna() & keys.subject.notna()).to_numpy()
    owners = np.where(named, unit_codes * rows + pd.factorize(keys.subject, sort=True)[0], -1)
    times = _times(keys, owners, options)
    table = table.assign(**{schema.subject: owners, schema.time: times})
    cohort = Cohort.sorted(table[named & times.notna()], schema.subject, schema.time)
    with np.errstate(all="ignore"):
        sequences = schema.encode(cohort)

    data = PrivateData(sequences, unit_names.to_numpy(object)[cohort.ids.to_numpy() // rows])
    return data.take(_usable(cohort, sequences, schema))


def _keys(
    cells: pd.DataFrame, schema: Schema, options: ReadOptions, unit: str | None
) -> pd.DataFrame:
    """Whose each row is, and when."""
    times = cells[schema.time]
    return pd.DataFrame(
        {
            "unit": by_type(cells[unit or schema.subject], _ids),
            "subject": by_type(cells[schema.subject], _ids),
            "seconds": by_type(times, partial(to_seconds, options=options)),
            "written": by_type(times, _written),
        },
        cells.index,
    )


def _written(times: pd.Series) -> pd.Series:
    return times if isinstance(times.dtype, pd.StringDtype) else pd.Series(None, times.index, "str")


def _ids(cells: pd.Series) -> pd.Series:
    """A row of totals is no subject: it would hold something of every other."""
    ids = by_distinct(text_of(to_levels(cells)), names_in)
    return without(ids, is_among(ids, TOTALS)).to_pandas().set_axis(cells.index)


def _values(cells: pd.DataFrame, schema: Schema, options: ReadOptions) -> pd.DataFrame:
    def fitting(column: Number | Category | Label, typed: pd.Series) -> pd.Series:
        levels = column.classes if isinstance(column, Label) else getattr(column, "levels", [])
        if isinstance(column, Number) or not levels:
            numbers = to_numbers(typed, options)
            return numbers.where(numbers.abs() < LARGEST)
        codes = level_codes(typed, levels, column.as_written)
        if not column.as_written:  # a plain table's reader would have made numbers of them
            numbers = to_numbers(typed, options)
            codes = np.where(codes < 0, level_codes(numbers, levels, as_written=False), codes)
        return pd.Series(texts(levels, codes.clip(NONE)), typed.index)

    columns: list[Number | Category | Label] = [*schema.features, schema.label]
    return pd.DataFrame({c.name: by_type(cells[c.name], partial(fitting, c)) for c in columns})


def _times(keys: pd.DataFrame, owners: NDArray, options: ReadOptions) -> pd.Series:
    """What a plain table's whole column settles, each subject's own rows settle here."""

    def in_any_row(holds: pd.Series | NDArray) -> pd.Series:
        return pd.Series(holds).groupby(owners).transform("any").astype(bool)

    dates = dates_in_numbers(keys.seconds)
    numbered = in_any_row(dates.isna() & keys.seconds.notna())
    times = keys.seconds.where(numbered, to_seconds(dates.mask(numbered), options))
    return times.mask(in_any_row(out_of_order(keys.written, keys.seconds, owners)))


def _usable(cohort: Cohort, sequences: Sequences, schema: Schema) -> NDArray[np.bool_]:
    def any_row(marked: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return np.bincount(cohort.owners, marked, len(cohort)) > 0

    usable = any_row(~np.isnan(sequences.y)) & ~any_row(np.isinf(sequences.y))
    if schema.steps is None:
        return usable & (cohort.lengths <= limits.STEPS)
    gaps = cohort.rows[[feature.name for feature in schema.features]].isna().any(axis=1)
    return usable & (cohort.lengths == schema.steps) & ~any_row(gaps.to_numpy())
