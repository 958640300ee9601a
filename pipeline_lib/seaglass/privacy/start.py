"""The model from which either private method starts. It follows from public sources alone."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from seaglass.data.columns import Label
from seaglass.data.sequences import Sequences
from seaglass.models.architectures import architecture
from seaglass.models.architectures.blend import Blend
from seaglass.models.architectures.recurrent import CELLS
from seaglass.models.model import Model, network_for
from seaglass.models.networks import adapt
from seaglass.models.seeding import seeded
from seaglass.models.supervised import train_model
from seaglass.privacy.inputs.public import Public
from seaglass.settings import Design, Training

FEWEST_SUBJECTS = 30  # to pre-train on: fewer leave too few to tell when to stop
VALIDATION_SHARE, MOST_EPOCHS = 0.2, 30
ANY_SPAN = 1e8  # the longest time on a clock that has seen no rows: three years, in seconds


def starting_model(public: Public, design: Design, seed: int, blend: bool = False) -> Model:
    """Pre-trained on the labelled subjects of the public table, if `can_pretrain`.

    Its `summary` then says so. The test table's subjects are never trained on.
    """
    model = untrained_model(public, design, seed, blend)
    labelled = public.labelled
    if labelled is None or not can_pretrain(labelled, public.schema.label):
        return model
    order = np.random.default_rng(seed).permutation(len(labelled))
    validation, train = map(labelled.take, np.split(order, [int(VALIDATION_SHARE * len(order))]))
    shape = model.design.model_dump(include=set(Design.model_fields))
    training = Training(**shape, blend=blend, epochs=MOST_EPOCHS)
    trained = train_model(public.schema, train, validation, training, seed).network
    model.network.load_state_dict(trained.state_dict())  # which leaves its dropout behind
    return replace(model, summary=f"Pre-trained on {len(labelled):,} labelled public subjects.")


def can_pretrain(labelled: Sequences, label: Label) -> bool:
    """Whether enough subjects have labels, and of every class, or else more than one value."""
    values = np.unique(labelled.y[np.isfinite(labelled.y)])
    return len(labelled) >= FEWEST_SUBJECTS and len(values) >= max(2, len(label.classes))


def untrained_model(public: Public, design: Design, seed: int, blend: bool = False) -> Model:
    """It has seen no label. With `blend`, a recurrent design gives a `Blend` whose logits are 0."""
    design = architecture(design.architecture).private_design(design)
    with seeded(seed):
        network = network_for(public.schema, design, blend=blend and design.architecture in CELLS)
    rows = public.rows or public.test
    if isinstance(network, Blend):
        for weights in (p for layer in network.output_layers() for p in layer.parameters()):
            nn.init.zeros_(weights)
        network.clock.adapt(torch.tensor(rows.times() if rows else [0, 1, ANY_SPAN]))
    elif rows:
        adapt(network, rows)
    return Model(public.schema, design, network.eval(), private=True)
