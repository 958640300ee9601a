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
from seaglass.data.frames import prefixed
from seaglass.data.schema import Schema
from seaglass.data.sequences import Sequences
from seaglass.io.times import dates_in_numbers, out_of_order, to_seconds
from seaglass.io.values import matching_columns, to_numbers
from seaglass.privacy.inputs.cells import LARGEST, ids_of
from seaglass.privacy.inputs.frames import by_type
from seaglass.privacy.inputs.shaped import converted, long_table, moments, plain_columns
from seaglass.settings import ReadOptions

KEY, VALUE = "key:", "value:"
SUBJECT = f"{KEY}subject"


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


def columns_needed(
    schema: Schema, unit: str | None, static: Sequence[str] = (), names: Sequence[str] = ()
) -> tuple[list[str], list[str]]:
    """The columns to read from the private table and from the static one, the subject's first.

    `static` and `names` are their headers. A column is read from the static table if that has
    it, and the unit from each table that has it.
    """
    own, either = [schema.subject, schema.time], [c.name for c in plain_columns(schema)]
    if shaping := schema.shaping:
        own += filter(None, [shaping.variable, shaping.value, shaping.text])
        either += moments(shaping)
    either += filter(None, [unit])
    facts = [name for name in either if matching_columns(static, name)]
    own += [n for n in either if n not in facts or (n == unit and matching_columns(names, n))]
    return list(dict.fromkeys(own)), [schema.subject, *facts]


def convert(
    parts: Sequence[pd.DataFrame], schema: Schema, options: ReadOptions, unit: str | None
) -> pd.DataFrame:
    """The cells of `parts_of`, each row read alone. No cell decides a type.

    A cell that does not fit is missing.
    """
    keys = pd.concat([_keys(part, schema, options, unit) for part in parts], ignore_index=True)
    values = pd.concat([converted(part, schema, options) for part in parts], ignore_index=True)
    return pd.concat([keys.add_prefix(KEY), values.add_prefix(VALUE)], axis="columns")


def assemble(
    converted_rows: pd.DataFrame,
    schema: Schema,
    options: ReadOptions,
    unit: str | None,
    static: pd.DataFrame | None,
    dated: bool | None,
    labelled: bool,
) -> PrivateData:
    """The rows of `convert` as subjects, each read alone. `static` holds cells of `parts_of`.

    Left out are rows without an id or a time, subjects without a label or whose times leave
    their order open, and incomplete windows. If `dated` is given, only dates are times, or only
    numbers. Unless the work is `labelled`, subjects need no label.
    """
    keys, table = (prefixed(converted_rows, role) for role in (KEY, VALUE))
    whose = None if static is None else _whose(static, schema.subject, unit)
    if whose is not None and "unit" in whose:
        sole = whose.dropna().drop_duplicates().drop_duplicates("subject", keep=False)
        stated = keys[["subject"]].merge(sole, how="left", on="subject").unit
        keys["unit"] = keys.unit.fillna(stated) if "unit" in keys else stated
    elif not unit:
        keys["unit"] = keys.subject
    # A subject whose rows name several units is cut into a subject for each, before any shaping.
    # Sorted codes keep the others' order the same, with or without any one unit.
    (unit_codes, unit_names), rows = pd.factorize(keys.unit, sort=True), len(keys)
    named = (keys.unit.notna() & keys.subject.notna()).to_numpy()
    owners = np.where(named, unit_codes * rows + pd.factorize(keys.subject, sort=True)[0], -1)
    times = _times(keys, owners, options, dated)
    table = table.assign(**{schema.subject: owners, schema.time: times})[named]
    with np.errstate(all="ignore"):
        if schema.shaping:
            facts = None
            if static is not None and whose is not None:
                known = keys[whose.columns].assign(owner=owners)[named].drop_duplicates()
                pairs = known.merge(whose.reset_index(names="row"))
                facts = converted(static, schema, options).take(pairs.row).reset_index(drop=True)
                facts[schema.subject] = pairs.owner
            table = long_table(table, facts, schema, options)
        limits.require_room(
            len(table) * schema.cells_a_row,
            "The rows and inputs",
            f"Use fewer subjects, or leave columns out with `ignore`. {limits.IN_PARTITIONS}",
        )
        cohort = Cohort.sorted(table[table[schema.time].notna()], schema.subject, schema.time)
        sequences = schema.encode(cohort)

    data = PrivateData(sequences, unit_names.to_numpy(object)[cohort.ids.to_numpy(int) // rows])
    return data.take(_usable(cohort, sequences, schema, labelled))


def _whose(cells: pd.DataFrame, subject: str, unit: str | None) -> pd.DataFrame:
    """Each row's subject, and its unit if the table names one."""
    roles = {"subject": subject, "unit": unit}
    return pd.DataFrame({role: ids_of(cells[n]) for role, n in roles.items() if n in cells})


def _keys(
    cells: pd.DataFrame, schema: Schema, options: ReadOptions, unit: str | None
) -> pd.DataFrame:
    """Whose each row is, and when."""
    times = cells[schema.time]
    return _whose(cells, schema.subject, unit).assign(
        seconds=by_type(times, partial(to_seconds, options=options)),
        written=by_type(times, _written),
        number=by_type(times, partial(_number, options=options)),
    )


def _written(times: pd.Series) -> pd.Series:
    return times if isinstance(times.dtype, pd.StringDtype) else pd.Series(None, times.index, "str")


def _number(times: pd.Series, options: ReadOptions) -> pd.Series:
    return (
        pd.Series(np.nan, times.index) if times.dtype.kind in "mM" else to_numbers(times, options)
    )


def _times(
    keys: pd.DataFrame, owners: NDArray, options: ReadOptions, dated: bool | None
) -> pd.Series:
    """What a plain table's whole column settles, each subject's own rows settle here."""

    def in_any_row(holds: pd.Series | NDArray) -> pd.Series:
        return pd.Series(holds).groupby(owners).transform("any").astype(bool)

    dates = dates_in_numbers(keys.seconds)
    numbered = in_any_row(dates.isna() & keys.seconds.notna())
    times = keys.seconds.where(numbered, to_seconds(dates.mask(numbered), options))
    if dated is not None:
        times = times.mask((numbered & keys.number.notna()) == dated)
    times = times.where(times.abs() < LARGEST)
    return times.mask(in_any_row(out_of_order(keys.written, keys.seconds, owners)))


def _usable(
    cohort: Cohort, sequences: Sequences, schema: Schema, labelled: bool
) -> NDArray[np.bool_]:
    def any_row(marked: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return np.bincount(cohort.owners, marked, len(cohort)) > 0

    usable = any_row(~np.isnan(sequences.y)) & ~any_row(np.isinf(sequences.y)) | (not labelled)
    if schema.steps is None:
        return usable & (cohort.lengths <= limits.STEPS)
    gaps = cohort.rows[[feature.name for feature in schema.features]].isna().any(axis=1)
    return usable & (cohort.lengths == schema.steps) & ~any_row(gaps.to_numpy())
