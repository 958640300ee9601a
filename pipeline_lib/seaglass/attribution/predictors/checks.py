"""What every use of a model takes for granted, checked on subjects and their coalitions."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.predictors.network import Network
from seaglass.attribution.predictors.predictor import Reach
from seaglass.attribution.subjects import Subjects
from seaglass.errors import InputError


def require_own_rows(network: Network, subjects: Subjects, extremes: NDArray | None = None) -> None:
    """Refuse a model whose output depends on more than a sequence's own rows.

    `extremes` is for subjects that are part of a table: each column's least and greatest value.
    """
    if network.needs_mask:
        _require_padding_ignored(network, subjects)
    if network.reach_across_batch is not Reach.NO:
        if extremes is None:
            rows = subjects.x[subjects.valid]
            extremes = np.stack([np.fmin.reduce(rows), np.fmax.reduce(rows)])
        if network.predictor.costly_calls:  # a call for each subject would outweigh the games
            subjects = subjects.take(np.array([subjects.lengths.argmax()]))
        _require_batch_ignored(network, subjects, extremes)


def _require_padding_ignored(network: Network, subjects: Subjects) -> None:
    for x in _sequences(network, subjects):
        if x.shape[1] != network.fixed_steps and not network.ignores_padding(x):
            raise InputError(
                f"The model takes only {network.fixed_steps} steps, and padding a subject of "
                f"{x.shape[1]} changes its output. Name its mask `padding_mask`, True at padding, "
                "and use it in attention and in pooling. Or give its mask in `fixed`. If it was "
                "trained on zeros without a mask, wrap it so that it takes x alone."
            )


def _require_batch_ignored(network: Network, subjects: Subjects, extremes: NDArray) -> None:
    players = extremes[:, : len(subjects.group_of)]
    grouped = np.bincount(subjects.group_of)[subjects.group_of] > 1
    one_hot = np.flatnonzero(grouped & np.isin(players, (0, 1)).all(axis=0))
    for x in _sequences(network, subjects):
        # A model that looks at its whole batch is most often after the largest or least value.
        company = extremes[:, None].repeat(x.shape[1], axis=1)
        company[..., one_hot] = x[:1, :, one_hot]
        together = network.raw(np.concatenate([x, company]))[: len(x)].copy()
        alone = np.concatenate([network.raw(sequence[None].copy()).copy() for sequence in x])
        network.require_unmixed(together, alone)


def _sequences(network: Network, subjects: Subjects) -> Iterator[NDArray]:
    """Batches of one length: each subject as it is and without its larger cells, and no cells."""
    for batch, steps in network.batches(subjects.lengths):
        x, absent = subjects.x[batch, :steps], subjects.absent(batch, np.s_[:1])
        away = np.nan_to_num(np.abs(x - absent))[..., : subjects.packing.sequence_columns]
        far = np.zeros((*x.shape[:2], subjects.groups + subjects.statics), bool)
        subject, step, column = np.nonzero(away > np.median(away, axis=(1, 2), keepdims=True))
        far[subject, step, subjects.group_of[column]] = True
        yield x.copy()
        yield np.where(subjects.by_column(far, False), absent, x)
        yield np.where(subjects.by_column(np.ones_like(far[:1]), False), absent[:1], x[:1])
