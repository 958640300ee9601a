"""Which rows train, which decide when to stop, and which are held out."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.data.clock import span_for
from seaglass.data.cohort import Cohort
from seaglass.data.columns import Label
from seaglass.data.sequences import Sequences, row_numbers
from seaglass.errors import InputError
from seaglass.io.levels import to_levels
from seaglass.io.numbered_dates import as_dates
from seaglass.settings import Split

TRAIN, VALIDATION, TEST, GAP = range(4)
PARTS = ["train", "validation", "test", "gap"]
LEAST_VALIDATION = 8  # labels; fewer would stop training at random
LEAST_DATES = 5  # fewer cannot be cut into three parts


def splits_in_time(cohort: Cohort, label: Label, split: Split) -> bool:
    """Whether the latest times are held out, in place of whole subjects."""
    if cohort.groups is not None:
        if split.split == "time":
            raise InputError(
                "A split in time would part the rows of one `unit`. Leave `unit` or `split` out."
            )
        return False
    if split.split:
        return split.split == "time"
    return len(cohort) < 3 or shares_dates(cohort, label)


def shares_dates(cohort: Cohort, label: Label) -> bool:
    """Whether labels are by step, and the usual subject shares at least half of all the dates.

    What happens on a date then reaches every subject, as in a market, and a model that has seen
    it in some would seem to foresee it in the others. Stays that merely overlap share few dates.
    """
    times = as_dates(pd.Index(cohort.rows[cohort.time]))
    if label.by_subject or not isinstance(times, pd.DatetimeIndex):
        return False
    labelled = cohort.rows[label.name].notna().to_numpy()
    times, owners = times[labelled], cohort.owners[labelled]
    for dates in (times, times.tz_localize(None).normalize()):
        pairs = pd.DataFrame({"owner": owners, "date": dates}).drop_duplicates()
        shared = pairs.date.duplicated(keep=False).groupby(pairs.owner).transform("sum")
        if LEAST_DATES <= pairs.date.nunique() <= 2 * shared.median():
            return True
    return False


def split_rows(cohort: Cohort, label: Label, split: Split, seed: int) -> NDArray[np.int64]:
    """The part of each row."""
    return parts_at(place_rows(cohort, label, split, seed), cohort, label, split)


def place_rows(cohort: Cohort, label: Label, split: Split, seed: int) -> NDArray[np.float64]:
    """Each row's place in (0, 1]. The last places are held out."""
    if splits_in_time(cohort, label, split):
        return _place_in_time(cohort, label)
    return np.repeat(place_at_random(cohort, label, seed), cohort.lengths)


def parts_at(place: NDArray, cohort: Cohort, label: Label, split: Split) -> NDArray[np.int64]:
    """The part of each row, from its place."""
    labelled = cohort.rows[label.name].notna().to_numpy()
    test_from = 1 - split.test_share
    parts = np.digitize(place, [test_from * (1 - split.validation_share), test_from], right=True)

    validating = labelled & (_with_gaps(parts, cohort, label, split) == VALIDATION)
    labels = len(np.unique(cohort.owners[validating])) if label.by_subject else validating.sum()
    if labels < LEAST_VALIDATION:
        parts[parts == VALIDATION] = TRAIN
    parts = _with_gaps(parts, cohort, label, split)
    if cohort.rows[label.name][parts == TRAIN].nunique() < 2:
        raise InputError(
            f"After the split, the training rows have only one value of {label.name!r}, or none. "
            "Add labelled subjects, lower `test_share`, or choose another `split`."
        )
    return parts


def with_history(test: Cohort, cohort: Cohort, label: Label) -> Cohort:
    """The test table, led by its subjects' rows in the training table, without their labels."""
    subject, time = cohort.subject, cohort.time
    known, tested = (to_levels(table.ids) for table in (cohort, test))
    places = pd.Index(known).get_indexer(tested)
    if not (shared := places >= 0).any():
        return test
    found = (
        f"The test table shares {shared.sum():,} of its {len(test):,} subjects with DATA, such as "
        f"{tested[shared].iloc[0]!r}"
    )
    remedy = "Test on other subjects, or leave `test` out. If they only share ids, rename them."
    if label.by_subject:
        raise InputError(f"{found}, and training would see their labels. {remedy}")
    earlier = cohort.take(places[shared])
    first = test.rows[time].array[test.starts[shared]]
    try:
        later = (first > earlier.rows[time].array[earlier.last_rows]).all()
    except TypeError:
        raise InputError(
            f"{found}, but writes {time!r} another way. Write it as DATA does."
        ) from None
    if not later:
        raise InputError(f"{found}, and their test rows do not all come later. {remedy}")
    history = earlier.rows.drop(columns=label.name)
    history[subject] = test.ids[shared].array.repeat(earlier.lengths)
    return Cohort.sorted(pd.concat([test.rows, history]), subject, time)


def part_of(sequences: Sequences, chosen: NDArray[np.bool_]) -> Sequences:
    """The chosen rows' labels. Earlier rows stay, unlabelled, as history; later ones go."""
    chosen = chosen & ~np.isnan(sequences.y)
    starts = sequences.ends - sequences.lengths
    ends = np.maximum.reduceat(np.where(chosen, np.arange(len(chosen)) + 1, 0), starts)
    lengths = (ends - starts)[ends > 0]
    rows = row_numbers(starts[ends > 0], lengths)
    return sequences.regrouped(rows, np.where(chosen, sequences.y, np.nan)[rows], lengths)


def place_at_random(cohort: Cohort, label: Label, seed: int) -> NDArray[np.float64]:
    """Each subject's place in (0, 1], which is its unit's, with every class spread evenly."""
    units = cohort.units
    order = pd.Series(np.random.default_rng(seed).permutation(units.max() + 1))
    if label.task != "regression":
        outcome = (
            to_levels(cohort.rows[label.name]).groupby(units[cohort.owners]).last().str.casefold()
        )
        strata = order.groupby(outcome, dropna=False)
        order = (strata.rank() - 0.5) / strata.transform("size")
    return order.rank(method="first", pct=True).to_numpy()[units]


def _with_gaps(parts: NDArray, cohort: Cohort, label: Label, split: Split) -> NDArray[np.int64]:
    """In time, a label that looks ahead into a later part would give that part's events away."""
    if not label.horizon or not splits_in_time(cohort, label, split):
        return parts
    times = cohort.rows[cohort.time]
    reach = times + span_for(times, label.horizon, "horizon")
    gap = np.zeros(len(parts), bool)
    for part in (TRAIN, VALIDATION):
        if (parts > part).any():
            gap |= (parts == part) & (reach > times[parts > part].min()).to_numpy()
    return np.where(gap, GAP, parts)


def _place_in_time(cohort: Cohort, label: Label) -> NDArray[np.float64]:
    """Each row's place in (0, 1]. A subject with one label goes whole, by its last time."""
    times = cohort.rows[cohort.time]
    if label.by_subject:
        place = times.take(cohort.last_rows).rank(pct=True).to_numpy().repeat(cohort.lengths)
    else:
        # Shares are of the labelled rows. Any other goes with the next of those in time.
        ranks = times.where(cohort.rows[label.name].notna()).rank(pct=True)
        place = ranks.groupby(times).transform("max")
        place = place.take(times.argsort()).bfill().fillna(1).sort_index().to_numpy()
    if place.min() == place.max():
        raise InputError(
            f"Every subject ends at the same {cohort.time!r}, so time cannot split them. "
            "Use `split='subject'`, or give the later subjects as `test`."
        )
    return place
