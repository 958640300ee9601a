"""Dates written as numbers, such as 20200131. They sort as they are, but do not subtract."""

import pandas as pd

FORMS = {"%Y%m%d": (1900_01_01, 2099_12_31), "%Y%m": (1900_01, 2099_12)}


def as_dates(times: pd.Index) -> pd.Index:
    """The dates that the numbers spell, if all of them do. Other times stay as they are."""
    if times.dtype.kind not in "iuf" or (times % 1).any():
        return times
    for form, (first, last) in FORMS.items():
        if first <= times.min() and times.max() <= last:
            codes, distinct = pd.factorize(times.astype("int64"))
            dates = pd.to_datetime(distinct.astype(str), format=form, errors="coerce")
            return times if dates.hasnans else dates[codes]
    return times
