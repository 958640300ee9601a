"""Finding columns that were worked out from later days, such as a label left among the fields.

Only the signs of day-to-day changes are compared. They survive any monotone transform, and unlike
levels they do not agree merely because two series are persistent. A match with later days counts
only if it clearly beats the best one with known days, which clears seasons and lagged columns.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seaglass.tensor.forecasting.features import logarithms

MOST_AHEAD = 66  # days
MOST_DAYS, MOST_ENTITIES, MOST_CELLS, MOST_SOURCES = 4_000, 32, 4_000, 50
COPY = 0.1  # the most disagreement of a copy; a correlation of 0.95 gives this much
WINDOW = 0.25  # a standard deviation over five days has 0.2 with the size of what enters it
MARGIN, STANDARD_ERRORS = 0.04, 3
FORMS = 4  # of a series: see `_forms`


class Match(NamedTuple):
    """The share of columns' moves that go against some series', and the days that it rests on."""

    disagreement: NDArray
    days: NDArray

    def either_way(self) -> "Match":
        """With each series or with its negative, whichever is closer."""
        return Match(np.minimum(self.disagreement, 1 - self.disagreement), self.days)

    def beats(self, rival: NDArray) -> NDArray[np.bool_]:
        """Whether the disagreement is below the rival's by more than chance."""
        ours = self.disagreement
        error = np.sqrt((ours * (1 - ours) + rival * (1 - rival)) / self.days)
        return rival - ours > np.maximum(MARGIN, STANDARD_ERRORS * error)


def copies_of(target: NDArray, values: NDArray, delay: int) -> dict[int, int]:
    """The columns that follow a value of the target, and the days until that value is known.

    `values` is (days, entities, columns), `target` is (days, entities), and each of its values is
    known after `delay` days.
    """
    values, target = _part(values), _part(target[..., None])
    moves, forms = _Moves(values), _forms(target)
    ahead = np.arange(1, moves.most_ahead + delay + 1)
    found: dict[int, int] = {}
    for ties in (False, True):  # the target may be a rounding of the column, or the other way round
        later, known = (
            moves.against(forms, days - delay, days - delay - 1, ties).either_way()
            for days in (ahead, 1 - ahead)
        )
        # A flag can change only one way, which its known value gives away in any form.
        rival = known.disagreement.min(0 if ties else (0, 2), keepdims=True)
        found |= _days_ahead(later, (later.disagreement <= COPY) & later.beats(rival))
    return found


def windows_ahead(target: NDArray, values: NDArray) -> dict[int, int]:
    """The columns that sum up another's coming days, as a return does, and the number of days.

    Such a column rises when the day that enters its window exceeds the day that leaves it. The
    target counts as column 0, and the others follow it.
    """
    values = np.dstack([_part(target), _part(values)])
    moves, forms = _Moves(values), _forms(values[..., :MOST_SOURCES])
    ahead = np.arange(1, moves.most_ahead + 1)
    later, longer = moves.against(forms, ahead, 0), moves.against(forms, ahead + 1, 0)
    earlier, known = moves.against(forms, ahead, -1), moves.against(forms, 0, -ahead)
    # Of two columns whose values are a day apart, either may be the one that was shifted.
    for match in (later, known):
        match.disagreement[0, :, np.arange(forms.shape[2]) % FORMS < 2] = 0.5
    # A leading indicator matches the later day alone, and a series' own past the earlier one.
    passes = later.beats(longer.disagreement) & later.beats(earlier.disagreement)
    passes &= later.disagreement <= np.where(ahead == 1, COPY, WINDOW)[:, None, None]
    # A column says nothing of itself or its twins, and one that looks ahead clears no other.
    sources = ~moves.twins()[:, :MOST_SOURCES].repeat(FORMS, axis=1)
    closest_known = known.either_way().disagreement.min(0)
    found: dict[int, int] = {}
    while True:
        rival = np.where(sources, closest_known, 0.5).min(1, keepdims=True)
        more = _days_ahead(later, passes & sources & later.beats(rival))
        if more.keys() <= found.keys():
            return found
        found |= more
        sources[:, np.isin(np.arange(sources.shape[1]) // FORMS, list(found))] = False


class _Moves:
    """Whether each column rose or fell, on a sample of the entities' days."""

    def __init__(self, values: NDArray) -> None:
        cells = np.argwhere(np.isfinite(np.diff(values, axis=0)).any(2))
        days, self.entities = np.random.default_rng(0).permutation(cells)[:MOST_CELLS].T
        self.days, self.most_ahead = days + 1, np.clip(len(values) // 4, 1, MOST_AHEAD)
        self.signs = np.nan_to_num(np.sign(self._at(values, 0) - self._at(values, -1))).T

    def twins(self) -> NDArray[np.bool_]:
        """For each pair of columns, whether they nearly always move together, or opposite ways."""
        counts = abs(self.signs).sum(1)
        return abs(self.signs @ self.signs.T) >= (1 - 2 * COPY) * np.maximum.outer(counts, counts)

    def against(
        self, series: NDArray, days: NDArray | int, before: NDArray | int, ties: bool = True
    ) -> Match:
        """(pairs, columns, series): beside each series' change between pairs of days from the move.

        With `ties`, a series that stays as it is half disagrees. Otherwise it has no say.
        """
        nets, counts = [], []
        for day, earlier in np.broadcast(days, before):
            signs = np.sign(self._at(series, day) - self._at(series, earlier))
            has_say = ~np.isnan(signs) if ties else abs(signs) > 0
            nets.append(self.signs @ np.where(has_say, signs, 0))
            counts.append(abs(self.signs) @ has_say)
        count = np.array(counts) + 2  # as if one more move agreed, and one did not
        # Entities may all move alike, so a day counts once.
        return Match((1 - nets / count) / 2, np.minimum(count, len(series)))

    def _at(self, values: NDArray, offset: int) -> NDArray:
        days = self.days + offset
        found = values[days % len(values), self.entities]
        found[(days < 0) | (days >= len(values))] = np.nan
        return found


def _part(values: NDArray) -> NDArray:
    return values[-MOST_DAYS:, :: -(-values.shape[1] // MOST_ENTITIES)]


def _forms(values: NDArray) -> NDArray:
    """For each column in turn: its values, their sizes, its changes or returns, and their sizes."""
    levels = np.where((values <= 0).any((0, 1)), values, logarithms(values))
    changes = np.diff(levels, axis=0, prepend=np.nan)
    return np.stack([values, abs(values), changes, abs(changes)], -1).reshape(*values.shape[:2], -1)


def _days_ahead(later: Match, passes: NDArray[np.bool_]) -> dict[int, int]:
    """For each column with a match that passes, the number of the best one's pair of days."""
    best = np.where(passes, later.disagreement, 1).min(2).argmin(0)
    return {int(column): int(best[column]) + 1 for column in np.flatnonzero(passes.any((0, 2)))}
