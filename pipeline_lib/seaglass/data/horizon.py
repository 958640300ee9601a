"""How far a label looks ahead, where nothing says so: a guess from its autocorrelation."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import fft

LEAST_CORRELATION = 0.1
FADED = 0.02
MOST_LABELS = 1_000_000


def guess_overlap(labels: pd.DataFrame) -> int:
    """How many steps of its series a label spans, from `series` and `y` in order of date.

    What enters a sum over the next n steps leaves it n steps later, so the label's changes are
    opposed at that lag, however persistent it is otherwise. Without that mark, the answer is the
    lag at which the label's own correlation has faded, which errs on the long side.
    """
    if labels.empty:
        return 1
    ranks, series = labels["y"].iloc[:MOST_LABELS].rank(), labels["series"].iloc[:MOST_LABELS]
    each = ranks.groupby(series)
    steps = int(each.transform("size").median())
    chance, most = steps**-0.5, steps // 4
    level = _autocorrelation(ranks - each.transform("mean"), most)
    if most < 2 or level[1] < max(LEAST_CORRELATION, 2 * chance):
        return 1
    faded = int(np.append(level < FADED, True).argmax())
    change = _autocorrelation(each.diff().fillna(0), min(2 * faded, most))[2:]
    if change.min() < -max(LEAST_CORRELATION, 3.5 * chance):
        return 2 + int(change.argmin())
    # A level, such as a price, never fades, and the parts must keep most of their rows.
    return min(faded, max(steps // 20, min(10, most)))


def by_date(series: NDArray, dates: NDArray, y: NDArray) -> tuple[pd.DataFrame, NDArray]:
    """Each `series`' mean `y` on each `date`, in order, and each label's row in that table."""
    groups = pd.DataFrame({"series": series, "date": dates, "y": y}).groupby(["series", "date"])
    return groups.mean().reset_index(), groups.ngroup().to_numpy()


def _autocorrelation(centred: pd.Series, most: int) -> NDArray:
    """At lags 0 to `most`. The series lie end to end, as few pairs span two of them."""
    size = fft.next_fast_len(len(centred) + most)
    products = fft.irfft(abs(fft.rfft(centred.to_numpy(float), size)) ** 2, size)[: most + 1]
    return products / (products[0] or 1)
