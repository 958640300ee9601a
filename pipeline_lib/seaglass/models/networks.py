"""Building a network from its design, and running it over sequences."""

import inspect
from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from seaglass.data.sequences import Sequences, pad
from seaglass.models.architectures import architecture
from seaglass.models.architectures.contract import Architecture, FixedEncoding
from seaglass.settings import Design

BATCH_ROWS = 16_384
ADAPTING_ROWS = 1_000_000


def build_network(
    design: Design, inputs: int, outputs: int, steps: int | None = None, dropout: float = 0
) -> nn.Module:
    """A network from (batch, steps, inputs) to logits, with weights from torch's generator."""
    return architecture(design.architecture).build(design, inputs, outputs, steps, dropout)


def adapt(network: nn.Module, sequences: Sequences) -> None:
    """Fit a network's fixed encoding, if it has one, to these inputs."""
    if isinstance(network, FixedEncoding):
        some = sequences.take(np.arange(0, len(sequences), 1 + len(sequences.y) // ADAPTING_ROWS))
        network.adapt(torch.from_numpy(some.padded()[0]))


def is_causal(network: nn.Module) -> bool:
    """Whether its own class declares that, so that padding at the end is harmless."""
    return isinstance(network, Architecture) and vars(type(network)).get("causal", False)


def is_timed(network: nn.Module) -> bool:
    """Whether it takes each row's time since its subject's first, beside the inputs."""
    return isinstance(network, Architecture) and network.timed


def takes_lengths(network: nn.Module) -> bool:
    """Whether it hides padding from itself, when `run` tells it each sequence's length."""
    parameters = inspect.signature(network.forward).parameters
    return isinstance(network, Architecture) and "lengths" in parameters


def may_pad(network: nn.Module) -> bool:
    """Whether `run` may be given subjects of different lengths."""
    return is_causal(network) or takes_lengths(network)


def run(network: nn.Module, x: Tensor, lengths: NDArray) -> Tensor:
    """The logits of a padded batch, from a network that reads no times."""
    if takes_lengths(network):
        return network(x, lengths=torch.from_numpy(lengths).to(x.device))
    return network(x)


def run_on(network: nn.Module, batch: Sequences) -> Tensor:
    """The logits of these subjects, padded, on the network's device."""
    device = next(network.parameters()).device
    x = torch.from_numpy(pad(batch.x, batch.lengths)).to(device)
    if is_timed(network):
        return network(x, torch.from_numpy(pad(batch.times(), batch.lengths)).to(device))
    return run(network, x, batch.lengths)


def similar_lengths(lengths: NDArray, rows: int = BATCH_ROWS) -> Iterator[NDArray[np.int64]]:
    """Groups of subjects, longest first, that fill at most `rows` when padded (or one subject)."""
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        size = max(1, rows // lengths[order[0]])
        yield order[:size]
        order = order[size:]


def batches(lengths: NDArray, padded: bool, rows: int = BATCH_ROWS) -> Iterator[NDArray[np.int64]]:
    """Groups of subjects that can run together without one affecting another's output.

    Unless they may be `padded`, a group's subjects have one length.
    """
    for group in similar_lengths(lengths, rows):
        parts = [group] if padded else np.split(group, np.flatnonzero(np.diff(lengths[group])) + 1)
        yield from map(np.sort, parts)


def parts_of_batch(
    network: nn.Module, sequences: Sequences, subjects: NDArray, padded: bool = False
) -> Iterator[NDArray[np.int64]]:
    """A training batch as `batches`, whose gradients add up. Memory follows the subjects' rows.

    A causal network's parts are `padded` in any case.
    """
    rows = max(BATCH_ROWS, 2 * sequences.lengths[np.unique(subjects)].sum())
    for part in batches(sequences.lengths[subjects], padded or is_causal(network), rows):
        yield subjects[part]


@torch.no_grad()
def logits_of(network: nn.Module, sequences: Sequences) -> Tensor:
    """(rows, outputs). A network with one output a sequence leaves NaN before the last step."""
    logits = None
    for subjects in batches(sequences.lengths, may_pad(network)):
        batch = sequences.take(subjects)
        out = run_on(network, batch).cpu()
        if logits is None:
            logits = torch.full((len(sequences.x), out.shape[-1]), torch.nan)
        if out.ndim == 2:
            logits[sequences.ends[subjects] - 1] = out
        else:
            valid = np.arange(out.shape[1]) < batch.lengths[:, None]
            logits[sequences.rows_of(subjects)] = out[torch.from_numpy(valid)]
    assert logits is not None
    return logits
