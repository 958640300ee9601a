"""Which of a table's subjects are explained: the settings `subjects`, `at` and `since`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.attribution.table.moments import Moments, shown
from seaglass.attribution.table.request import Request
from seaglass.data.cohort import Cohort
from seaglass.errors import InputError
from seaglass.io.levels import to_levels
from seaglass.settings import ReadOptions


class Tally(NamedTuple):
    """What one partition says of a choice."""

    asked: int
    kept: int
    named: dict[str, bool]
    """Those of `subjects` that it has, and whether each has the rows that are needed."""
    times: tuple[Any, Any]
    question: str
    lacking: str
    setting: str


@dataclass(frozen=True)
class Choice:
    """The subjects of one partition that a request asks for."""

    moments: Moments
    asked: NDArray[np.int64]
    named: bool

    @classmethod
    def of(cls, cohort: Cohort, request: Request, options: ReadOptions) -> "Choice":
        """Subjects that another partition may hold are passed over."""
        asked = np.arange(len(cohort))
        if request.subjects:
            asked = asked[to_levels(cohort.ids).isin(to_levels(pd.Series(request.subjects)))]
        return cls(Moments.of(cohort, request, options), asked, bool(request.subjects))

    @property
    def kept(self) -> NDArray[np.int64]:
        """The positions of those that have the rows that are needed."""
        return self.asked[self.moments.kept[self.asked]]

    def tally(self, cohort: Cohort) -> Tally:
        """For `describe_choice`."""
        moments, times = self.moments, cohort.rows[cohort.time]
        named = self.asked if self.named else self.asked[:0]
        return Tally(
            len(self.asked),
            len(self.kept),
            dict(zip(to_levels(cohort.ids[named]), moments.kept[named].tolist(), strict=True)),
            (times.min(), times.max()),
            moments.question,
            moments.lacking,
            "since" if "since" in moments.steps else "at",
        )


def describe_choice(tallies: Sequence[Tally], request: Request) -> list[str]:
    """What is explained, and how many are left out. It refuses to lose all, or any named one."""
    named = {name: kept for tally in tallies for name, kept in tally.named.items()}
    *_, question, lacking, setting = tallies[0]
    for name in to_levels(pd.Series(request.subjects, dtype="str")):
        if name not in named:
            raise InputError(f"The table has no subject {name!r}. Check `subjects`.")
        if not named[name]:
            raise InputError(
                f"Subject {name!r} has {lacking}. Change `{setting}`, or take it out of `subjects`."
            )
    asked, kept = sum(tally.asked for tally in tallies), sum(tally.kept for tally in tallies)
    if not kept:
        times = [time for tally in tallies for time in tally.times]
        raise InputError(
            f"Every subject has {lacking}: the times run from {shown(min(times))} to "
            f"{shown(max(times))}. Change `{setting}`."
        )
    left_out = f" Left out, with {lacking}: {asked - kept:,} of {asked:,} subjects."
    return [question + left_out * (kept < asked)] if question else []
