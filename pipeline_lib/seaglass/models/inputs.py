"""What a user's `prepare` returns, and the checks that turn it into an `Encoding`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.attribution.arrays import Precision, as_array, as_numbers
from seaglass.data.cohort import Cohort
from seaglass.errors import InputError
from seaglass.io.values import find_column
from seaglass.models.encoding import POSITIONAL, Argument, Encoding


@dataclass(frozen=True)
class Inputs:
    """What the `prepare` of an `OwnModel` returns: arrays, tensors or frames, without padding.

        Inputs(table[["bili", "ast"]], sources=["bili", "ast"])
        Inputs(
            {"labs": table[["bili", "ast"]], "ward": codes},  # forward(labs, ward, age, mask)
            sources=["bili", "ast", "ward"],
            static={"age": table["age"]},
            static_sources=["age"],
            fixed={"mask": table[["bili", "ast"]].notna()},
        )

    Integers stay integers for a module that needs them. NaN may stay for one that reads it as
    "not measured": it is then that input's reference too.
    """

    values: Any
    """(rows[, inputs]), with a row for each of the table's, in its order. Or a dict from the
    module's argument names to such arrays."""
    sources: Sequence[str]
    """The table's column behind each input, in order. Inputs of one column are one player."""
    static: Mapping[str, Any] = field(default_factory=dict)
    """Arguments that the module gets once for each subject, as (subjects[, inputs]). They are
    players without a step. Give a row for each subject, or for each row of the table."""
    static_sources: Sequence[str] = ()
    """The table's column behind each of those inputs."""
    fixed: Mapping[str, Any] = field(default_factory=dict)
    """Arguments that are no players, such as masks and time stamps. With a row for each of the
    table's, the module gets (subjects, steps, ...). With one for each subject, it gets those."""

    def encode(self, cohort: Cohort, precision: Precision) -> Encoding:
        """These inputs, checked against the cohort that they were made from."""
        values = self.values if isinstance(self.values, Mapping) else {POSITIONAL: self.values}
        if not (isinstance(self.static, Mapping) and isinstance(self.fixed, Mapping)):
            raise InputError("Give static and fixed as dicts from argument names to arrays.")
        arguments = [
            *(_sequence(name, _numbers(a, precision), cohort) for name, a in values.items()),
            *(_static(name, _numbers(a, precision), cohort) for name, a in self.static.items()),
            *(_fixed(name, _in_order(a), cohort) for name, a in self.fixed.items()),
        ]
        named = [*self.sources, *self.static_sources]
        sources = [find_column(cohort.rows.columns, source) for source in named]
        encoding = Encoding(arguments, cohort.lengths, sources)
        for role, name in {"x": "sources", "static": "static_sources"}.items():
            if (width := encoding.width(role)) != (count := len(getattr(self, name))):
                raise InputError(
                    f"Your `prepare` gave {width} inputs, but {count} {name}. "
                    "Name a source for each input."
                )
        for each, columns in encoding.players():
            if (infinite := np.isinf(each.columns).any(axis=0)).any():
                raise InputError(
                    "Your `prepare` left infinity in an input from "
                    f"{sources[columns][infinite.argmax()]!r}. Fill it as you did for training."
                )
        return encoding


def _in_order(values: Any) -> NDArray:
    if not isinstance(values, pd.DataFrame | pd.Series):
        return as_array(values)
    if not values.index.is_monotonic_increasing:
        raise InputError("Your `prepare` reordered the rows. Keep the table's order.")
    dtypes = pd.DataFrame(values).dtypes
    array = values.to_numpy()
    if array.dtype == object and all(dtype.kind in "biuf" for dtype in dtypes):
        # Nullable columns, or booleans beside numbers.
        whole = all(dtype.kind != "f" for dtype in dtypes) and not pd.isna(array).any()
        return array.astype(np.int64) if whole else values.astype(float).to_numpy()
    return array


def _numbers(values: Any, precision: Precision) -> NDArray:
    array = as_numbers(_in_order(values), "Each input from your `prepare`")
    return array.astype(precision, copy=False) if precision and array.dtype.kind == "f" else array


def _sequence(name: str, array: NDArray, cohort: Cohort) -> Argument:
    if array.ndim not in (1, 2) or len(array) != len(cohort.rows):
        raise InputError(
            f"Your `prepare` gave {name or 'values'} of shape {array.shape}, but the table has "
            f"{len(cohort.rows):,} rows. Keep every row, and give (rows, inputs)."
        )
    return Argument("x", name, array, per_row=True)


def _static(name: str, array: NDArray, cohort: Cohort) -> Argument:
    if array.ndim > 2:
        raise InputError(f"The static input {name!r} must be shaped (subjects[, inputs]).")
    if _is_per_row(name, array, cohort):
        rows, array = array, array[cohort.starts]
        if not np.array_equal(rows, array[cohort.owners], equal_nan=True):
            raise InputError(
                f"The static input {name!r} changes within a subject. Give one row for each "
                "subject, or put it among the values."
            )
    return Argument("static", name, array, per_row=False)


def _fixed(name: str, array: NDArray, cohort: Cohort) -> Argument:
    if array.dtype.hasobject:
        raise InputError(f"The fixed input {name!r} must hold numbers, booleans or naive dates.")
    return Argument("fixed", name, array, _is_per_row(name, array, cohort))


def _is_per_row(name: str, array: NDArray, cohort: Cohort) -> bool:
    if array.shape[:1] not in ((len(cohort.rows),), (len(cohort),)):
        raise InputError(
            f"Your `prepare` gave {name!r} the shape {array.shape}. Give a row for each of the "
            f"table's {len(cohort.rows):,} rows, or for each of its {len(cohort):,} subjects."
        )
    return len(array) == len(cohort.rows)
