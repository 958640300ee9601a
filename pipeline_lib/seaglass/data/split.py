"""Which rows train, which decide when to stop, and which are held out."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.data.backtest import LEAST_VALIDATION, Backtest
from seaglass.data.chains import Chains
from seaglass.data.cohort import Cohort
from seaglass.data.columns import Label
from seaglass.data.periods import GAP, TEST, TRAIN, VALIDATION
from seaglass.data.sequences import Sequences, row_numbers
from seaglass.errors import InputError
from seaglass.io.levels import to_levels
from seaglass.io.numbered_dates import as_dates
from seaglass.settings import InTime, ReadOptions, Split

LEAST_DATES = 5  # fewer cannot be cut into three parts
SAME_DATES = (
    "Training has seen the dates of the held-out rows in other subjects, so the scores may "
    "overstate how well the model does on later dates."
)


@dataclass(frozen=True)
class Holdout:
    """A cohort's rows in their parts."""

    cohort: Cohort
    """After a random split, windows that overlap are in one unit."""
    parts: NDArray
    note: str
    """How rows were held out, in words."""
    backtest: Backtest | None = None
    """If the latest times were held out."""


def hold_out(
    cohort: Cohort,
    label: Label,
    split: Split,
    timing: InTime,
    options: ReadOptions,
    seed: int,
    chains: Chains | None = None,
    followed: bool = False,
) -> Holdout:
    """Split at random or in time. If a test table has `followed`, no row is held out to test on."""
    asked = list(timing.model_dump(include=set(InTime.model_fields), exclude_defaults=True))
    for name in asked:
        if split.split == "subject" or cohort.groups is not None:
            other = "split='subject'" if cohort.groups is None else "unit"
            raise InputError(f"`{name}` is for a split in time. Leave it or `{other}` out.")
        if followed and name != "embargo":
            raise InputError(f"`{name}` takes the test rows from DATA. Leave it or `test` out.")
    if followed:
        split = split.model_copy(update={"test_share": 0.0})
    shared, chosen = shares_dates(cohort, label), bool(asked or split.split)
    sliding = chains and chains.long and not chosen and cohort.groups is None
    if asked or sliding or splits_in_time(cohort, label, split):
        backtest = Backtest.of(cohort, label, split, timing, options, chains)
        parts: NDArray = backtest.parts(backtest.whole, followed)
        check_training_labels(cohort, label, parts)
        cause = "are windows that overlap" if sliding else "share their dates"
        why = f", because the subjects {cause}" * bool(sliding or (shared and not chosen))
        note = f"The split is in time{why}: the latest rows are held out."
        return Holdout(cohort, parts, f"{note} {backtest.describe(parts)}", backtest)
    by = "subject" if cohort.groups is None else "unit, whose subjects stay together"
    note = f"The split is by {by}." + f" {SAME_DATES}" * shared
    if chains:
        cohort, note = _in_chains(cohort, chains), f"{note} Windows that overlap stay together."
    parts = parts_at(place_at_random(cohort, label, seed), cohort, label, split)
    return Holdout(cohort, parts, note)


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


def is_forecast(cohort: Cohort, label: Label, parts: NDArray) -> bool:
    """Whether the label is a number, and most held-out labels continue a series that trains.

    Stays that merely begin later do not: the time since admission means the same in them.
    """
    labelled = cohort.rows[label.name].notna().to_numpy()
    trained = cohort.owners[labelled & (parts == TRAIN)]
    later = cohort.owners[labelled & np.isin(parts, [VALIDATION, TEST])]
    return label.task == "regression" and bool(2 * np.isin(later, trained).sum() > len(later))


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


def parts_at(place: NDArray, cohort: Cohort, label: Label, split: Split) -> NDArray[np.int64]:
    """The part of each row, from its subject's place in (0, 1]. The last places are held out."""
    test_from = 1 - split.test_share
    cuts = [test_from * (1 - split.validation_share), test_from]
    parts = np.digitize(place, cuts, right=True).repeat(cohort.lengths)
    validating = cohort.rows[label.name].notna().to_numpy() & (parts == VALIDATION)
    labels = len(np.unique(cohort.owners[validating])) if label.by_subject else validating.sum()
    if labels < LEAST_VALIDATION:
        parts[parts == VALIDATION] = TRAIN
    check_training_labels(cohort, label, parts)
    return parts


def check_training_labels(cohort: Cohort, label: Label, parts: NDArray) -> None:
    """Refuse a split that leaves nothing to learn."""
    if cohort.rows[label.name][parts == TRAIN].nunique() < 2:
        gaps = " A shorter `embargo` would leave more." * bool((parts == GAP).any())
        raise InputError(
            f"After the split, the training rows have only one value of {label.name!r}, or none. "
            f"Add labelled subjects, lower `test_share`, or choose another `split`.{gaps}"
        )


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
    part = sequences.regrouped(rows, np.where(chosen, sequences.y, np.nan)[rows], lengths)
    if part.weight is None or not (counted := part.weight[chosen[rows]]).any():
        return part
    return replace(part, weight=part.weight / counted.mean())  # so that penalties keep their force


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


def _in_chains(cohort: Cohort, chains: Chains) -> Cohort:
    groups = chains.joining(cohort.units)
    if np.bincount(groups).max() > max(len(cohort) / 2, np.bincount(cohort.units).max()):
        setting = "split" if cohort.groups is None else "unit"
        raise InputError(
            "Most subjects are windows of one series that overlap, so a random split would test "
            f"on rows that training has seen. Leave `{setting}` out, to split them in time."
        )
    return replace(cohort, groups=groups)
