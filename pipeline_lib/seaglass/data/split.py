"""Which rows train, which decide when to stop, and which are held out."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.data.cohort import Cohort
from seaglass.data.columns import Label, to_levels
from seaglass.data.sequences import Sequences, row_numbers
from seaglass.errors import InputError
from seaglass.settings import Split

TRAIN, VALIDATION, TEST = range(3)
PARTS = ["train", "validation", "test"]
LEAST_VALIDATION = 8  # labels; fewer would stop training at random


def split_rows(cohort: Cohort, label: Label, split: Split, seed: int) -> NDArray[np.int64]:
    """The part of each row."""
    labelled = cohort.rows[label.name].notna().to_numpy()
    if split.split == "time" or (split.split is None and len(cohort) < 3):
        place = _place_in_time(cohort, label)
    else:
        place = np.repeat(_place_at_random(cohort, label, seed), cohort.lengths)
    test_from = 1 - split.test_share
    parts = np.digitize(place, [test_from * (1 - split.validation_share), test_from], right=True)

    validating = labelled & (parts == VALIDATION)
    labels = len(np.unique(cohort.owners[validating])) if label.by_subject else validating.sum()
    if labels < LEAST_VALIDATION:
        parts[parts == VALIDATION] = TRAIN
    if cohort.rows[label.name][parts == TRAIN].nunique() < 2:
        raise InputError(
            f"After the split, the training rows have only one value of {label.name!r}, or none. "
            "Add labelled subjects, lower --test-share, or choose another --split."
        )
    return parts


def part_of(sequences: Sequences, chosen: NDArray[np.bool_]) -> Sequences:
    """The chosen rows' labels. Earlier rows stay, unlabelled, as history; later ones go."""
    chosen = chosen & ~np.isnan(sequences.y)
    starts = sequences.ends - sequences.lengths
    ends = np.maximum.reduceat(np.where(chosen, np.arange(len(chosen)) + 1, 0), starts)
    lengths = (ends - starts)[ends > 0]
    rows = row_numbers(starts[ends > 0], lengths)
    return Sequences(sequences.x[rows], np.where(chosen, sequences.y, np.nan)[rows], lengths)


def _place_at_random(cohort: Cohort, label: Label, seed: int) -> NDArray[np.float64]:
    """Each subject's place in (0, 1], with every class spread evenly over it."""
    order = pd.Series(np.random.default_rng(seed).permutation(len(cohort)))
    if label.task != "regression":
        outcome = to_levels(cohort.rows[label.name]).groupby(cohort.owners).last().str.casefold()
        strata = order.groupby(outcome, dropna=False)
        order = (strata.rank() - 0.5) / strata.transform("size")
    return order.rank(method="first", pct=True).to_numpy()


def _place_in_time(cohort: Cohort, label: Label) -> NDArray[np.float64]:
    """Each row's place in (0, 1]. A subject with one label goes whole, by its last time."""
    times = cohort.rows[cohort.time]
    if label.by_subject:
        place = times.take(cohort.last_rows).rank(pct=True).to_numpy().repeat(cohort.lengths)
    else:
        place = times.rank(pct=True).to_numpy()
    if place.min() == place.max():
        raise InputError(
            f"Every subject ends at the same {cohort.time!r}, so time cannot split them. "
            "Use --split subject, or give the later subjects as --test."
        )
    return place
