"""Softer labels for a recurrent network, from boosted trees on whole subjects.

One label a subject is little to learn a recurrent network from. The trees' prediction has nearly
the same mean and much less noise, so a mix of the two makes a better network.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import KFold

from seaglass.data.columns import Label
from seaglass.data.sequences import Sequences
from seaglass.evaluation.baselines import Part, boosted_trees

SUBJECTS = range(500, 20_000)  # with fewer the trees are poor, and with more they add little
MOST_CELLS = 5_000_000  # subjects × inputs
ROWS_AT_ONCE = 500_000
FOLDS = 4
TREES_SHARE = 0.7


@dataclass(frozen=True)
class Distilled:
    """Training sequences with softer labels, and how good the trees behind them are."""

    train: Sequences
    validation_loss: float
    """The trees' mean loss on the validation subjects, as in training."""


def distil(train: Sequences, validation: Sequences, label: Label) -> Distilled | None:
    """None unless these labels gain by it. Call it within `seeded`."""
    if not (label.by_subject and label.task != "multiclass" and validation):
        return None
    y, checked = train.y[train.ends - 1], validation.y[validation.ends - 1]
    fits = len(train) in SUBJECTS and len(train) * train.x.shape[1] <= MOST_CELLS
    if not fits or (label.classes and min(y.sum(), (1 - y).sum()) < 10 * FOLDS):
        return None
    weights = None if train.weight is None else train.weight[train.ends - 1]
    seed = int(torch.randint(2**31, ()))
    x, held_out = _summaries(train), _summaries(validation)
    _, distinct = np.unique(x, axis=1, return_index=True)  # a static fact has only one summary
    x, held_out = x[:, distinct], held_out[:, distinct]
    soft, predicted = np.empty_like(y), np.zeros(len(validation))
    # A subject's soft label comes from trees that never saw it, or it would only repeat its own.
    for seen, unseen in KFold(FOLDS, shuffle=True, random_state=seed).split(x):
        trees = boosted_trees(label, Part.of(x[seen], y, weights, seen), Part(x[:0], y[:0]), seed)
        both = np.vstack([x[unseen], held_out])
        found = trees.predict_proba(both)[:, 1] if label.classes else trees.predict(both)
        soft[unseen] = found[: len(unseen)]
        predicted += found[len(unseen) :] / FOLDS
    mixed = (y + TREES_SHARE * (soft - y)).repeat(train.lengths)
    shares = validation.weights()[validation.ends - 1]
    loss = (
        log_loss(checked, predicted, labels=[0, 1], sample_weight=shares)
        if label.classes
        else mean_squared_error(checked, predicted, sample_weight=shares)
    )
    return Distilled(replace(train, y=mixed), float(loss))


def _summaries(sequences: Sequences) -> NDArray:
    """Each input's last, least, greatest and mean value, and the number of rows."""
    found = []
    for subjects in np.array_split(np.arange(len(sequences)), 1 + len(sequences.y) // ROWS_AT_ONCE):
        some = sequences.take(subjects)
        x, lengths, starts = np.asarray(some.x), some.lengths[:, None], some.ends - some.lengths
        least, most, total = (f.reduceat(x, starts) for f in (np.minimum, np.maximum, np.add))
        found.append(np.hstack([x[some.ends - 1], least, most, total / lengths, lengths]))
    return np.vstack(found)
