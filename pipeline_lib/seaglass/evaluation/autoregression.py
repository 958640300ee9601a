"""Baselines for a split in time, which see only the labels that are known by a row's time."""

import numpy as np
from numpy.typing import NDArray

from seaglass.data.backtest import Backtest
from seaglass.data.columns import Label
from seaglass.data.periods import TRAIN, VALIDATION
from seaglass.evaluation.baselines import MOST_ROWS, Part, linear_model, outputs_of
from seaglass.evaluation.outcomes import AUTOREGRESSIVE, LAST_VALUE
from seaglass.evaluation.past_means import past_means


def past_label_baselines(
    backtest: Backtest,
    label: Label,
    y: NDArray,
    parts: NDArray,
    rows: NDArray,
    weights: NDArray | None = None,
    seed: int = 0,
) -> dict[str, NDArray]:
    """The last value and an autoregression for these `rows`, each (rows, outputs)."""
    random, counted = np.random.default_rng(seed), backtest.timeline.counted & ~np.isnan(y)
    trained, checked = (
        random.permutation(np.flatnonzero(counted & (parts == part)))[:MOST_ROWS]
        for part in (TRAIN, VALIDATION)
    )
    outputs = [y]
    if label.classes:
        checked = checked[np.isin(y[checked], y[trained])]
        outputs = [y == place for place in range(len(label.classes))][-len(label.outputs) :]
    wanted = np.concatenate([trained, checked, rows])
    means = np.stack([known_means(backtest, each, counted, wanted) for each in outputs], -1)
    means = np.where(np.isnan(means), [each[trained].mean() for each in outputs], means)
    found = {LAST_VALUE: means[-len(rows) :, 0]}
    if np.ptp(y[trained]):
        x = np.split(means.reshape(len(wanted), -1), np.cumsum([len(trained), len(checked)]))
        train, check = Part.of(x[0], y, weights, trained), Part.of(x[1], y, weights, checked)
        found[AUTOREGRESSIVE] = outputs_of(linear_model(label, train, check), x[2], label)
    return found


def known_means(backtest: Backtest, y: NDArray, labelled: NDArray, rows: NDArray) -> NDArray:
    """(rows, spans): means of the latest labels of each row's series that are known by then.

    Labels that become known on one date count as one. Before the first, a mean is NaN.
    """
    line = backtest.timeline
    known = np.maximum(line.known, line.at + 1)  # even without an embargo, never a row's own
    origins = backtest.series * (known.max() + 1)
    keys, places = np.unique((origins + known)[labelled], return_inverse=True)
    labels = np.bincount(places, y[labelled]) / np.bincount(places)
    ends = keys.searchsorted((origins + line.at)[rows], "right")
    return past_means(labels, keys.searchsorted(origins[rows]), ends)
