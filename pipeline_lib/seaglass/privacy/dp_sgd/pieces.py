"""Bounded pieces of long subjects, so that a step's work does not grow with their lengths."""

import numpy as np
from numpy.typing import NDArray

from seaglass.data.sequences import Sequences, row_numbers
from seaglass.models.supervised import WARM_UP, WINDOW
from seaglass.privacy.noise import uniform

LAST_ROWS = 4 * WINDOW  # of a subject with one label, which is scored at its last row


class Pieces:
    """Called with the same sequences and some subjects, it gives a piece of each.

    A short subject is whole. For labels by step, a piece ends at a random labelled row, and its
    first rows only warm the state up.
    """

    def __init__(self, sequences: Sequences, by_subject: bool) -> None:
        self.by_subject, self.labelled = by_subject, LabelledRows(sequences)

    def __call__(self, sequences: Sequences, subjects: NDArray) -> Sequences:
        """The pieces of these subjects, in order."""
        ends, whole = sequences.ends[subjects], sequences.lengths[subjects]
        firsts, lengths = ends - whole, np.minimum(whole, LAST_ROWS if self.by_subject else WINDOW)
        if not self.by_subject:
            ends = self.labelled.at(subjects, uniform(len(subjects))) + 1
        starts = np.maximum(firsts, ends - lengths)
        rows = row_numbers(starts, lengths)
        warming = rows < (starts + WARM_UP * (starts > firsts)).repeat(lengths)
        return sequences.regrouped(rows, np.where(warming, np.nan, sequences.y[rows]), lengths)


class LabelledRows:
    """Each subject's labelled rows. One that has none is stood for by its last row."""

    def __init__(self, sequences: Sequences) -> None:
        labelled, owners = ~np.isnan(sequences.y), np.arange(len(sequences))
        owners = owners.repeat(sequences.lengths)
        labelled[sequences.ends - 1] |= np.bincount(owners, labelled) == 0
        self._rows, self._counts = np.flatnonzero(labelled), np.bincount(owners[labelled])
        self._firsts = self._counts.cumsum() - self._counts

    def at(self, subjects: NDArray, places: NDArray) -> NDArray[np.intp]:
        """The row that lies a share `places`, below 1, of the way through each subject's."""
        return self._rows[self._firsts[subjects] + (places * self._counts[subjects]).astype(int)]
