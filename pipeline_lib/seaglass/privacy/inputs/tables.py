"""A private table's header and cells, whether it is a file or a frame."""

from collections.abc import Sequence

import pandas as pd

from seaglass.data.frames import Table
from seaglass.errors import InputError
from seaglass.io.files import read_cells, read_names
from seaglass.io.values import matching_columns
from seaglass.privacy.inputs.cells import ids_of
from seaglass.privacy.inputs.frames import cells_of, retyped
from seaglass.privacy.sealed import sealed
from seaglass.settings import ReadOptions


@sealed
def names_of(table: Table, options: ReadOptions, subject: str) -> list[str]:
    """Its columns' names. A folder shows none, since any file's header may be one subject's."""
    if not isinstance(table, pd.DataFrame):
        return read_names(table, options, subject)
    return [name for name in (*table.columns, *table.index.names) if isinstance(name, str)]


def parts_of(table: Table, options: ReadOptions, columns: Sequence[str]) -> list[pd.DataFrame]:
    """The cells of these columns, of which the subject's comes first."""
    if isinstance(table, pd.DataFrame):
        return [cells_of(table, columns)]
    return read_cells(table, options, columns)


@sealed
def public_facts(
    static: Table, private: Table, ids: pd.Series, columns: Sequence[str], options: ReadOptions
) -> pd.DataFrame:
    """The static table's rows for the subjects of a public table, which are public with them.

    No other row has a say in the result, not even in its dtypes.
    """
    subject, (cells,) = columns[0], parts_of(static, options, columns)
    owners = ids_of(cells[subject])
    chosen = owners.isin(ids_of(ids).dropna())
    # Only the id of a subject who is declared public can cause this.
    for part in parts_of(private, options, [subject]) if chosen.any() else []:
        if ids_of(part[subject]).isin(owners[chosen]).any():
            raise InputError(
                f"A public or test table has a {subject!r} that the private table has too, so "
                "its row of `static` would be released without noise. Give the public subjects "
                "ids of their own, or take them out of the private table."
            )
    facts = {name: retyped(cells[name][chosen]) for name in columns[1:]}
    return pd.DataFrame({subject: owners[chosen].reset_index(drop=True), **facts})


def static_names(static: Table, options: ReadOptions, subject: str) -> list[str]:
    """The static table's columns, beside the subject's."""
    names = names_of(static, options, subject)
    if not (own := matching_columns(names, subject)):
        raise InputError(
            f"`static` must be one file or frame, with a column {subject!r} to name its rows' "
            "subjects."
        )
    return [name for name in names if name not in own]
