"""Arithmetic on a table's times: spans, bins, and labels that look a span ahead."""

import re
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.errors import InputError

Span: TypeAlias = float | pd.Timedelta

_SECONDS = {"s|secs?|seconds?": 1.0, "mins?|minutes?": 60, "h|hrs?|hours?": 3600, "d|days?": 86_400}
_SECONDS |= {"w|weeks?": 7 * 86_400, "y|yrs?|years?": 365.25 * 86_400}
_DIGITS = 9  # so that 0.3 is three bins of 0.1, as it is on paper


def read_span(text: str, setting: str) -> Span:
    """A number, or a duration such as 90min, 1h, 7d, 2w or 1y."""
    found = re.fullmatch(r"(\d+(?:\.\d*)?|\.\d+) *([a-z]*)", text.strip().lower())
    if found and (number := float(found[1])) > 0:
        if not found[2]:
            return int(number) if number.is_integer() and number < 2**53 else number
        for names, seconds in _SECONDS.items():
            if re.fullmatch(names, found[2]) and 1e-6 <= number * seconds < 6e9:
                return pd.Timedelta(round(number * seconds * 1e6), "us")
    raise InputError(
        f"`{setting}` is {text!r}, which is no span of time. Give a number above 0 in the time "
        "column's units or, for dates, a span such as 90min, 1h, 7d, 2w or 1y (200y at most)."
    )


def span_for(times: pd.Series, text: str, setting: str) -> Span:
    """The span, if it can be added to these times."""
    span, dated = read_span(text, setting), times.dtype.kind in "mM"
    if dated and not isinstance(span, pd.Timedelta):
        raise InputError(
            f"Column {times.name!r} holds dates, so `{setting}` needs a unit, as in {text}h or "
            f"{text}d."
        )
    if not dated and isinstance(span, pd.Timedelta):
        raise InputError(
            f"Column {times.name!r} holds numbers, whose unit is not known. Give `{setting}` as a "
            f"number in that unit, in place of {text}."
        )
    return span


def bin_ends(times: pd.Series, owners: NDArray, span: Span) -> pd.Series:
    """Each time, moved on to the next whole number of spans after its subject's first time."""
    first = times.groupby(owners).transform("min")
    bins = np.ceil(((times - first) / span).round(_DIGITS))
    ends = first + (bins if times.dtype.kind == "f" else bins.astype("int64")) * span
    if ends.dtype.kind == "f":
        ends = ends.round(_DIGITS)
    if (ends < times).any():  # by a rounding error
        ends = ends.where(ends >= times, times).groupby([owners, bins]).transform("max")
    return ends


def horizon_labels(times: pd.Series, event: pd.Series, end: pd.Series, span: Span) -> NDArray:
    """1 if the event follows within the span, 0 if follow-up lasts that long without, else NaN."""

    def spans_until(moment: pd.Series) -> pd.Series:
        return ((moment - times) / span).round(_DIGITS + 3)

    to_event = spans_until(event)
    return np.select([to_event <= 1, (to_event > 1) | (spans_until(end) >= 1)], [1.0, 0.0], np.nan)
