"""Building a network from its design, and running it over sequences."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from seaglass.data.sequences import Sequences
from seaglass.models.gaf_cnn import GafCnn
from seaglass.models.recurrent import Recurrent
from seaglass.settings import Design

HIDDEN = 64
BATCH_ROWS = 16_384


def build_network(
    design: Design, inputs: int, outputs: int, steps: int | None = None, dropout: float = 0
) -> nn.Module:
    """A network from (batch, steps, inputs) to logits, with weights from torch's generator."""
    if design.architecture == "gaf-cnn":
        assert steps is not None
        return GafCnn(steps, inputs, outputs, design.hidden, design.recipe)
    hidden = design.hidden or HIDDEN
    return Recurrent(design.architecture, inputs, outputs, hidden, design.layers, dropout)


def similar_lengths(lengths: NDArray, rows: int = BATCH_ROWS) -> Iterator[NDArray[np.int64]]:
    """Groups of subjects, longest first, that fill at most `rows` when padded (or one subject)."""
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        size = max(1, rows // lengths[order[0]])
        yield order[:size]
        order = order[size:]


@torch.no_grad()
def logits_of(network: nn.Module, sequences: Sequences) -> Tensor:
    """(rows, outputs). A network with one output a sequence leaves NaN before the last step."""
    device = next(network.parameters()).device
    logits = None
    for subjects in similar_lengths(sequences.lengths):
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
