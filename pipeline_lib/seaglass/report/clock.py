"""Times, and the spans between them, as a reader says them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

UNITS = {"d": 86_400, "h": 3_600, "min": 60}  # in seconds


@dataclass(frozen=True)
class Clock:
    """Writes all the times of one report alike."""

    name: str = ""
    """The word before a time that is a number, such as "hour"."""
    layout: str = ""
    """The format of a time that is a date."""

    @classmethod
    def of(cls, steps: pd.DataFrame, name: str = "") -> "Clock":
        """With as much detail as the table's times have. `name` is that of the time column."""
        times = steps["time"]
        if not pd.api.types.is_datetime64_any_dtype(times):
            counts = pd.api.types.is_numeric_dtype(times) and (times == steps["step"]).all()
            return cls(name or ("step" if counts else "time"))
        parts = times.drop_duplicates().dt
        needed = [parts.hour + parts.minute, parts.second, parts.microsecond]
        detail = max((place + 1 for place, part in enumerate(needed) if part.any()), default=0)
        zone = " %Z" if detail and parts.tz else ""
        return cls(name, "%Y-%m-%d" + "".join([" %H:%M", ":%S", ".%f"][:detail]) + zone)

    @staticmethod
    def telling_rows(steps: pd.DataFrame) -> pd.Index:
        """A few rows from which `of` finds what it does from all."""
        times = steps["time"]
        if pd.api.types.is_datetime64_any_dtype(times):
            times = times.drop_duplicates()
            parts = [times.dt.hour + times.dt.minute, times.dt.second, times.dt.microsecond]
        else:
            parts = [times != steps["step"]] if pd.api.types.is_numeric_dtype(times) else []
        return pd.Index([part.idxmax() for part in parts if part.any()], "int64")

    def texts(self, times: pd.Series) -> np.ndarray:
        """Such as "hour 3" or "2024-03-01 14:05", and "" for a missing time."""
        codes, distinct = pd.factorize(times)
        if isinstance(distinct, pd.DatetimeIndex):
            written = list(distinct.strftime(self.layout))
        elif pd.api.types.is_numeric_dtype(distinct):
            written = [f"{self.name} {time:.15g}" for time in distinct]
        else:
            written = [str(time) for time in distinct]
        return np.array([*written, ""], dtype=object)[codes]


def age(span: pd.Timedelta) -> str:
    """Such as "1 d 6 h old"."""
    seconds, parts = span.total_seconds(), []
    for unit, size in UNITS.items():
        whole, seconds = divmod(seconds, size)
        parts += [f"{whole:,.0f} {unit}"] * bool(whole)
    return f"{' '.join(parts[:2]) or f'{seconds:g} s'} old"
