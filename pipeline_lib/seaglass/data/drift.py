"""How a table differs from a model's training table, and whether it can hold the same things."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.data.checks import repeated_rows
from seaglass.data.cohort import Cohort
from seaglass.data.columns import Category, Number
from seaglass.data.partitions import Partitioned
from seaglass.data.profile import LEAST_SUBJECTS, Profile, grows
from seaglass.data.sampling import counted_and_sampled
from seaglass.data.schema import Schema
from seaglass.errors import InputError

NAMED_FAULTS = 5
SAMPLED_CELLS = 10_000_000
# Far outside is this many widths of the training range, and more where either table has few
# subjects: one patient may be very ill, but hardly half of a hundred.
MARGIN, MARGIN_OF_ONE = 0.5, 7.0
# A skewed column's range is so wide that other units leave most subjects near it. They show as a
# median that has moved by a factor, in a distribution of the same shape, whose tail has left the
# range. Patients who are chosen for being ill have a narrower shape.
FACTOR, SHAPE_FACTOR = 4.0, 2.5
PAST, SHARE_PAST = 1.5, 0.1  # so many times the range's end, in this share of subjects
LEAST_FOR_SHAPE = 20  # subjects
USUALLY = 2 / 3  # if fewer subjects had a value, the model has learnt to do without
LEAST_CHANCE = 1e-9  # of an empty column, below which it is no accident
# Hospitals differ in the tests that they order, so that an occasional one may be 50 times rarer.
RARER = 0.02
LEAST_FOR_SWAP = 30  # subjects


@dataclass(frozen=True)
class Drift:
    """A table, compared with the one that a model was trained on."""

    columns: pd.DataFrame
    """A row for each feature: `column`, the `subjects` with a value, `empty_share`, and `shift`,
    which is how far the median has moved, in training spreads."""
    subjects: int
    faults: list[str]
    """A sentence for each reason why the table cannot hold what training did."""

    @classmethod
    def of(cls, schema: Schema, cohorts: Partitioned[Cohort]) -> "Drift":
        """Compare a cohort from `Schema.read` with the schema's statistics."""
        return cls.of_features(schema.features, schema.profiles, cohorts)

    @classmethod
    def of_features(
        cls,
        features: Sequence[Number | Category],
        profiles: Mapping[str, Profile],
        cohorts: Partitioned[Cohort],
    ) -> "Drift":
        """Compare a cohort's columns with these features, and their profiles by name.

        Counts are of the whole cohort. A large one's distributions are those of a sample.
        """

        def count(cohort: Cohort) -> NDArray:
            filled = (cohort.rows[each.name].notna().to_numpy() for each in features)
            counts = [(f.sum(), np.logical_or.reduceat(f, cohort.starts).sum()) for f in filled]
            return np.array(counts)

        size, counts, sampled = counted_and_sampled(cohorts, count, SAMPLED_CELLS)
        cells, having = np.sum(counts, axis=0).T

        def compare(sample: Cohort) -> tuple[list[float], list[str]]:
            columns = [_Column(each, profiles.get(each.name), sample) for each in features]
            own = [
                c.distance() if n else c.emptiness() for c, n in zip(columns, having, strict=True)
            ]
            return [c.shift for c in columns], [*_swaps(columns), *own, repeated_rows(sample)]

        shifts, faults = sampled.only(compare)
        table = {"column": [each.name for each in features], "subjects": having}
        table |= {"empty_share": 1 - cells / size.rows, "shift": shifts}
        return cls(pd.DataFrame(table), size.subjects, [fault for fault in faults if fault])

    def require_no_faults(self) -> None:
        """Raise an `InputError` that names the columns, if there are faults."""
        if self.faults:
            more = len(self.faults) - NAMED_FAULTS
            raise InputError(
                " ".join(self.faults[:NAMED_FAULTS])
                + f" There are {more} more faults." * (more > 0)
                + " Check the table's units, names and source. If it is right, set `allow_drift`."
            )


class _Column:
    """A feature's cells in the new table. Released and declared models have no profile."""

    def __init__(self, feature: Number | Category, profile: Profile | None, cohort: Cohort) -> None:
        self.feature, self.profile, self.cohort = feature, profile, cohort
        self.cells = cohort.rows[feature.name]
        filled = self.cells.notna().to_numpy()
        self.subjects = int(np.logical_or.reduceat(filled, cohort.starts).sum())
        # A category, and a window's raw numbers, have no training spread to compare by.
        self.centre = self.scale = self.median = self.spread = np.nan
        if isinstance(feature, Number) and feature.scale and self.subjects:
            self.centre, self.scale = feature.median, feature.scale
            lower, self.median, upper = np.quantile(self.cells[filled], [0.25, 0.5, 0.75])
            self.spread = (upper - lower) / 1.349
        self.shift = (self.median - self.centre) / self.scale

    def emptiness(self) -> str:
        """A fault, if so many subjects with so many rows would have had a value in training."""
        lengths, feature = self.cohort.lengths, self.feature
        if self.profile:
            chances, frequent = self.profile.chances(lengths), self.profile.empty_share < 0.75
        else:  # whole subjects may have lacked a static fact, and any value may come late
            frequent = feature.usually_measured and not feature.static
            chances = np.where(feature.flagged, frequent * (lengths > 1), 1.0)
            frequent |= not feature.flagged
        if chances.mean() < USUALLY:
            return ""
        chances = chances.clip(max=0.9) * (1 if frequent else RARER)
        if np.log1p(-chances).sum() > np.log(LEAST_CHANCE):
            return ""
        return f"Column {self.feature.name!r} is empty, but in training it was usually measured."

    def distance(self) -> str:
        """A fault, if most subjects lie far outside the training range, or all are rescaled."""
        if np.isnan(self.shift) or not (usual := self._range()) or usual[0] == usual[1]:
            return ""
        low, high = self._stretched(np.array(usual), usual)
        fewest = min(self.subjects, self.profile.subjects if self.profile else self.subjects)
        margin = (MARGIN + MARGIN_OF_ONE / fewest) * (high - low)
        medians = self.cells.groupby(self.cohort.owners).median().dropna().to_numpy()
        places = self._stretched(medians, usual)
        far = (places < low - margin) | (places > high + margin)
        if far.mean() <= 0.5 and not self._is_rescaled(medians, usual):
            return ""
        mistyped = self.subjects < 3 and self.cells.nunique() < 5
        if mistyped or not self.is_steady():
            return ""
        # Errors reach shared servers, which get no figure about a few subjects.
        now = f"{self.median:.4g} now and " * (self.subjects >= LEAST_SUBJECTS)
        return (
            f"Column {self.feature.name!r} is far outside its training range: "
            f"its median is {now}{self.centre:.4g} in training."
        )

    def is_steady(self) -> bool:
        """Whether it should stay in one range. Without a profile only the new table can say."""
        return bool(self.profile.range) if self.profile else not grows(self.cohort, self.cells)

    def resembles(self, other: "_Column") -> bool:
        """Whether its median and spread are now those that the other had in training."""
        is_near = abs(self.median - other.centre) < 0.3 * other.scale
        return bool(is_near and 0.6 < self.spread / other.scale < 1 / 0.6)

    def _is_rescaled(self, medians: np.ndarray, usual: tuple[float, float]) -> bool:
        """Whether a positive quantity looks like that of training, times a large factor."""
        (low, high), profile = usual, self.profile
        if not profile or low < 0 or min(self.median, self.centre) <= 0:
            return False
        # A test that is now ordered for far more subjects, or far fewer, is given to other people.
        expected = profile.chances(self.cohort.lengths).sum()
        if self.subjects < LEAST_FOR_SHAPE or not expected / 2 < self.subjects < expected * 2:
            return False
        factor = self.median / self.centre
        if not 1 / SHAPE_FACTOR < self.spread / self.scale / factor < SHAPE_FACTOR:
            return False
        past = medians > high * PAST if factor > 1 else medians < low / PAST
        return bool(max(factor, 1 / factor) > FACTOR and past.mean() > SHARE_PAST)

    def _range(self) -> tuple[float, float] | None:
        if self.profile:
            return self.profile.range
        if self.centre > 2.5 * self.scale:  # well clear of zero, so taken to be log-normal
            factor = np.exp(3.5 * self.scale / self.centre)
            return self.centre / factor, self.centre * factor
        return self.centre - 10 * self.scale, self.centre + 10 * self.scale

    def _stretched(self, values: np.ndarray, usual: tuple[float, float]) -> np.ndarray:
        """On a log scale a long tail is near, and a change of units is far in either direction."""
        low, high = usual
        if low > 0:  # a zero, as from a loose sensor, counts as one width below the range
            return np.log(np.where(values > 0, values, low * low / high))
        return np.arcsinh((values - self.centre) / self.scale)


def _swaps(columns: list[_Column]) -> Iterator[str]:
    """Two columns whose ranges overlap may each stay inside its own, and still be swapped."""
    moved = [c for c in columns if abs(c.shift) > 0.5 and c.subjects >= LEAST_FOR_SWAP]
    moved = [c for c in moved if c.cells.nunique() > 10]  # any two flags look alike
    for one, other in combinations(moved, 2):
        crossed = one.resembles(other) and other.resembles(one)
        far = abs(one.shift) + abs(other.shift) > 2
        if crossed and far and one.is_steady() and other.is_steady():
            yield (
                f"Columns {one.feature.name!r} and {other.feature.name!r} seem to be swapped: "
                "each has the median and the spread that the other had in training."
            )
