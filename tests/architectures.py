"""Every architecture in the registry, and stand-ins for kinds that may be added."""

import numpy as np
import torch
from torch import nn

from seaglass.data.sequences import Sequences
from seaglass.models.architectures import ARCHITECTURES, architecture
from seaglass.models.architectures.contract import Architecture
from seaglass.models.networks import build_network
from seaglass.models.seeding import seeded
from seaglass.settings import Design

INPUTS, WINDOW = 4, 6
FIXED_LENGTH = {name for name in ARCHITECTURES if architecture(name).fixed_length}
FIXED_LENGTH.add("the paper's gaf-cnn")


class Pooling(nn.Module):
    """One output a sequence."""

    def __init__(self, outputs, norm=nn.Identity):
        super().__init__()
        self.body = nn.Linear(INPUTS, 8)
        self.head = nn.Sequential(norm(8), nn.Dropout(0), nn.Linear(8, outputs))

    def forward(self, x):
        return self.head(self.body(x).tanh().mean(1))


class MaskedPooling(Architecture):
    """One output a sequence, from the steps that are not padding."""

    def __init__(self, outputs):
        super().__init__()
        self.body, self.head = nn.Linear(INPUTS, 8), nn.Linear(8, outputs)

    @classmethod
    def build(cls, design, inputs, outputs, steps, dropout):
        return cls(outputs)

    def forward(self, x, lengths=None):
        if lengths is None:
            return self.head(self.body(x).tanh().mean(1))
        real = torch.arange(x.shape[1], device=x.device) < lengths[:, None]
        return self.head((self.body(x).tanh() * real[..., None]).sum(1) / lengths[:, None])


class Attending(nn.Module):
    """An output at each step, which later steps affect."""

    def __init__(self, outputs):
        super().__init__()
        self.body = nn.TransformerEncoderLayer(INPUTS, 2, 8, dropout=0, batch_first=True)
        self.head = nn.Linear(INPUTS, outputs)

    def forward(self, x):
        return self.head(self.body(x))


def built(**design):
    steps = WINDOW if design["architecture"] in FIXED_LENGTH else None
    return lambda outputs: build_network(Design(hidden=4, **design), INPUTS, outputs, steps)


NETWORKS = {name: built(architecture=name) for name in ARCHITECTURES} | {
    "the paper's gaf-cnn": built(architecture="gaf-cnn", recipe="paper"),
    "pooling": Pooling,
    "masked pooling": MaskedPooling,
    "attending": Attending,
}


def network_of(name, outputs):
    with seeded(0):
        return NETWORKS[name](outputs)


def sequences_of(lengths, seed=0, classes=2, by_subject=True):
    rng, lengths = np.random.default_rng(seed), np.asarray(lengths)
    x = rng.normal(size=(lengths.sum(), INPUTS)).astype(np.float32)
    y = rng.integers(classes, size=len(x)).astype(np.float32)
    if by_subject:
        return Sequences(x, y[: len(lengths)].repeat(lengths), lengths)
    return Sequences(x, np.where(rng.random(len(x)) < 0.2, np.nan, y), lengths)


def neighbours(name, seed, subjects=8, **labels):
    """A cohort with and without one subject, which is the longest where lengths may differ."""
    rng = np.random.default_rng(seed)
    lengths, added = rng.integers(2, 5, subjects + 1), rng.integers(subjects + 1)
    lengths[added] = rng.integers(9, 14)
    if name in FIXED_LENGTH:
        lengths[:] = WINDOW
    cohort = sequences_of(lengths, seed, **labels)
    return cohort, cohort.take(np.delete(np.arange(subjects + 1), added)), cohort.take([added])
