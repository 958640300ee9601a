"""Building a network from its design, and running it over sequences."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from seaglass.data.sequences import Sequences
from seaglass.models.architectures.gaf_cnn import GafCnn
from seaglass.models.architectures.recurrent import Recurrent
from seaglass.settings import Design

HIDDEN = 64
BATCH_ROWS = 16_384
# Networks with an output at each step that no later step affects, so that padding at the end is
# harmless. A subclass is not taken to be one.
CAUSAL = (Recurrent,)


def build_network(
    design: Design, inputs: int, outputs: int, steps: int | None = None, dropout: float = 0
) -> nn.Module:
    """A network from (batch, steps, inputs) to logits, with weights from torch's generator."""
    if design.architecture == "gaf-cnn":
        assert steps is not None
        return GafCnn(steps, inputs, outputs, design.hidden, design.recipe)
    hidden = design.hidden or HIDDEN
    return Recurrent(design.architecture, inputs, outputs, hidden, design.layers, dropout)


def is_causal(network: nn.Module) -> bool:
    return type(network) in CAUSAL


def similar_lengths(lengths: NDArray, rows: int = BATCH_ROWS) -> Iterator[NDArray[np.int64]]:
    """Groups of subjects, longest first, that fill at most `rows` when padded (or one subject)."""
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        size = max(1, rows // lengths[order[0]])
        yield order[:size]
        order = order[size:]


def batches(lengths: NDArray, causal: bool, rows: int = BATCH_ROWS) -> Iterator[NDArray[np.int64]]:
    """Groups of subjects that can run together without one affecting another's output.

    Only a `causal` network is given padding. Any other gets subjects of one length at a time.
    """
    for group in similar_lengths(lengths, rows):
        parts = [group] if causal else np.split(group, np.flatnonzero(np.diff(lengths[group])) + 1)
        yield from map(np.sort, parts)


def parts_of_batch(
    network: nn.Module, sequences: Sequences, subjects: NDArray
) -> Iterator[NDArray[np.int64]]:
    """A training batch as `batches`, whose gradients add up. Memory follows the subjects' rows."""
    rows = max(BATCH_ROWS, 2 * sequences.lengths[np.unique(subjects)].sum())
    for part in batches(sequences.lengths[subjects], is_causal(network), rows):
        yield subjects[part]


@torch.no_grad()
def logits_of(network: nn.Module, sequences: Sequences) -> Tensor:
    """(rows, outputs). A network with one output a sequence leaves NaN before the last step."""
    device = next(network.parameters()).device
    logits = None
    for subjects in batches(sequences.lengths, is_causal(network)):
        batch = sequences.take(subjects)
        out = network(torch.from_numpy(batch.padded()[0]).to(device)).cpu()
        if logits is None:
            logits = torch.full((len(sequences.x), out.shape[-1]), torch.nan)
        if out.ndim == 2:
            logits[sequences.ends[subjects] - 1] = out
        else:
            valid = np.arange(out.shape[1]) < batch.lengths[:, None]
            logits[sequences.rows_of(subjects)] = out[valid]
    assert logits is not None
    return logits
