"""When the target and the fields are known, judged from the training days."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from seaglass.data.panel import Panel
from seaglass.errors import InputError
from seaglass.io.values import find_column, matching_columns
from seaglass.report import wording
from seaglass.tensor.forecasting import lookahead, targets
from seaglass.tensor.forecasting.settings import Windowing


@dataclass(frozen=True)
class Timing:
    """What a forecast may not use on the day that it is made."""

    known_after: int  # the days until a value of the target is known
    reach: int  # the days after a window on which its target may depend
    unknown: list[str]  # the fields that are not known on their own day
    notes: list[str]

    @classmethod
    def of(cls, panel: Panel, target: NDArray, early: slice, windowing: Windowing) -> "Timing":
        """From the `early` days of the panel and of its aligned target."""
        fields, target = panel.values[early], target[early]
        own = np.broadcast_to(target.reshape(len(target), -1), fields.shape[:2])
        spans = lookahead.windows_ahead(own, fields)
        known_after, reach, notes = _of_target(target, spans.pop(0, 0), windowing)

        name, reasons = windowing.target_column, {}
        for place, days in spans.items():
            coming = wording.count(days, "day")
            reasons[panel.fields[place - 1]] = f"it follows another column's next {coming}"
        for place, days in lookahead.copies_of(own, fields, known_after).items():
            later = wording.count(days, "day")
            reasons[panel.fields[place]] = f"it follows values of the target known {later} later"
        trusted = [find_column(panel.fields, field) for field in windowing.known_fields]
        trusted += matching_columns(panel.fields, name) * (windowing.known_after == 0)
        reasons = {field: reason for field, reason in reasons.items() if field not in trusted}
        same = matching_columns(panel.fields, name) * bool(known_after)
        leaks = [
            f"{field!r} seems to look ahead: {reason}."
            for field, reason in reasons.items()
            if field not in same
        ]
        unknown = list(dict.fromkeys([*same, *reasons]))
        if len(same) == len(panel.fields):
            raise InputError(
                f"The panel's only field is the target {same[0]!r}, which counts as not known on "
                "its own day. Add other fields or, if it is known then, set `known_after` to 0."
            )
        remedy = "If one is known on its own day, name it in `known_fields`."
        if len(unknown) == len(panel.fields):
            raise InputError(f"No field is left. {' '.join(leaks)} Add other fields. {remedy}")
        notes += [f"{f!r} is no field, because it is not known on its own day." for f in same[:1]]
        if leaks:
            notes.append(f"{' '.join(leaks)} Such columns are left out. {remedy}")
        return cls(known_after, reach, unknown, notes)


def _of_target(early: NDArray, span: int, windowing: Windowing) -> tuple[int, int, list[str]]:
    """`known_after`, `reach`, and why. The target follows a field's next `span` days, if any."""
    ahead = windowing.ahead
    if windowing.known_after is not None:
        return windowing.known_after, ahead + windowing.known_after, []
    if span:
        note = (
            f"Each value of the target follows a field's next {wording.count(span, 'day')}, so it "
            "counts as known only then. If that is wrong, set `known_after`."
        )
        return span, ahead + span, [note]
    overlap, summed = targets.overlap_of(early)
    if ahead and (overlap == 1 or (windowing.target_returns and not summed)):
        return 0, ahead, []
    # A sum over coming days looks like one over past days, unless `ahead` skips all of them.
    if not ahead or (summed and overlap > ahead):
        note = (
            f"Each value of the target seems to span {overlap} days, which may lie ahead of its "
            "own, so it counts as known only after them. If that is wrong, set `known_after`."
        )
        return overlap, ahead + overlap, [note]
    note = (
        f"The target's values are alike for {overlap} days, so the parts are kept that much "
        "further apart. Each counts as known on its own day. If one looks ahead, set `known_after`."
    )
    return 0, ahead + overlap, [note]
