"""How the private table writes numbers and dates, settled from its header and public sources."""

import re
from collections.abc import Sequence

import pandas as pd

from seaglass.data.columns import Number
from seaglass.data.schema import Schema
from seaglass.errors import InputError
from seaglass.io.files import PlainTable
from seaglass.io.times import date_orders
from seaglass.io.values import matching_columns
from seaglass.settings import ReadOptions

REACH = 20  # spreads from the centre, within which a column's values are expected
_NAMES_A_DATE = re.compile(r"(?i)(?<!up)dat(e|um)")


def settle_notation(
    options: ReadOptions,
    schema: Schema,
    tables: Sequence[PlainTable],
    separator: str | None,
    texts: Sequence[str],
) -> ReadOptions:
    """The options for the private table, whose own cells may settle nothing.

    `tables` are the public ones. `separator` and `texts` are as `files.read_header` gives them.
    """
    settled = {"decimal": options.decimal or _decimal_mark(schema, tables, separator)}
    if schema.time in texts:
        check_date_order(schema.time, [table.frame for table in tables], options)
    return options.model_copy(update=settled)


def _decimal_mark(
    schema: Schema, tables: Sequence[PlainTable], separator: str | None
) -> str | None:
    """None means that 1,234 and 1.234 are both fractions."""
    alike = [table for table in tables if separator in (table.separator, "")]
    if len(marks := {table.decimal for table in alike} - {None}) == 1:
        return marks.pop()
    if separator not in (";", ""):
        return "point"
    numbers = [feature for feature in schema.features if isinstance(feature, Number)]
    reaches = {n.name: abs(n.median) + REACH * (n.scale or abs(n.median)) for n in numbers}
    if schema.label.task == "regression":
        reaches[schema.label.name] = abs(schema.label.mean) + REACH * schema.label.scale
    if separator and (large := [name for name, reach in reaches.items() if reach >= 1000]):
        raise InputError(
            f"The private table has semicolons, and {large[0]!r} may reach thousands, so 3.630 or "
            "3,630 could be read two ways. Set `decimal` to point or comma."
        )
    return None


def with_date_order(
    options: ReadOptions, tables: Sequence[pd.DataFrame], times: Sequence[str]
) -> ReadOptions:
    """With the order of day and month, if one of the public tables' columns of times settles it."""
    for orders in [] if options.date_order else _date_orders(tables, times, options):
        if len(orders) == 1:
            return options.model_copy(update={"date_order": orders[0]})
    return options


def check_date_order(time: str, tables: Sequence[pd.DataFrame], options: ReadOptions) -> None:
    """Refuse a private column of text whose dates may need an order that nothing gives."""
    if options.date_order:
        return
    shown = _date_orders(tables, [time], options)
    if any(shown) or (not shown and _NAMES_A_DATE.search(time)):
        raise InputError(
            f"Nothing public shows how {time!r} writes a date such as 01/02/2020, and the private "
            "table's cells may not decide. Set `date_order` to day-first or month-first, or to "
            "year-first for 2020-01-31."
        )


def _date_orders(
    tables: Sequence[pd.DataFrame], times: Sequence[str], options: ReadOptions
) -> list[list[str]]:
    found = [(t, name) for t in tables for time in times for name in matching_columns(t, time)]
    return [date_orders(table[name], options) for table, name in found]
