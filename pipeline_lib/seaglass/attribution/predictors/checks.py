"""What every use of a module takes for granted, checked on every subject and its coalitions."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.predictors.marking import Reach
from seaglass.attribution.predictors.network import Network
from seaglass.attribution.subjects import Subjects
from seaglass.errors import InputError


def require_own_rows(network: Network, subjects: Subjects, extremes: NDArray | None = None) -> None:
    """Refuse a module whose output depends on more than a sequence's own rows.

    `extremes` is for subjects that are part of a table: each column's least and greatest value.
    """
    if network.needs_mask:
        _require_padding_ignored(network, subjects)
    if network.reach_across_batch is not Reach.NO:
        if extremes is None:
            rows = subjects.x[subjects.valid]
            extremes = np.stack([rows.min(axis=0), rows.max(axis=0)])
        _require_batch_ignored(network, subjects, extremes)


def _require_padding_ignored(network: Network, subjects: Subjects) -> None:
    for x in _sequences(network, subjects):
        if x.shape[1] != network.fixed_steps and not network.ignores_padding(x):
            raise InputError(
                f"The module takes only {network.fixed_steps} steps, and padding a subject of "
                f"{x.shape[1]} changes its output. Name its mask `padding_mask`, True at padding, "
                "and use it in attention and in pooling. Or, if it was trained on zeros without "
                "a mask, wrap it in a module that takes x alone."
            )


def _require_batch_ignored(network: Network, subjects: Subjects, extremes: NDArray) -> None:
    for x in _sequences(network, subjects):
        # A module that looks at its whole batch is most often after the largest or least value.
        company = extremes[:, None].repeat(x.shape[1], axis=1)
        together = network.raw(np.concatenate([x, company]))[: len(x)]
        alone = np.concatenate([network.raw(sequence[None].copy()) for sequence in x])
        network.require_unmixed(together, alone)


def _sequences(network: Network, subjects: Subjects) -> Iterator[NDArray]:
    """Batches of one length: each subject as it is and without its larger cells, and no cells."""
    for batch, steps in network.batches(subjects.lengths):
        x, absent = subjects.x[batch, :steps], subjects.reference[batch, :1]
        away = np.abs(x - absent)
        far = np.zeros((*x.shape[:2], subjects.groups), bool)
        subject, step, column = np.nonzero(away > np.median(away, axis=(1, 2), keepdims=True))
        far[subject, step, subjects.group_of[column]] = True
        yield x
        yield np.where(far[..., subjects.group_of], absent, x)
        yield absent[:1].repeat(steps, axis=1)
