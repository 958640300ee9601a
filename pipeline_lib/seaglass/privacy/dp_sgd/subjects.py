"""DP-SGD for Seaglass's own networks, on subjects' sequences."""

from functools import partial

import torch

from seaglass.models.architectures import architecture
from seaglass.models.loss import subject_losses
from seaglass.models.model import Model, network_for
from seaglass.models.networks import adapt, is_causal
from seaglass.models.seeding import seeded
from seaglass.privacy.dp_sgd.descent import EpochCallback, descend
from seaglass.privacy.dp_sgd.examples import Subjects
from seaglass.privacy.dp_sgd.losses import Separable
from seaglass.privacy.dp_sgd.plan import Plan
from seaglass.privacy.inputs.intake import PrivateData
from seaglass.privacy.inputs.public import Public
from seaglass.settings import Design


def untrained_model(public: Public, design: Design, seed: int) -> Model:
    design = architecture(design.architecture).private_design(design)
    with seeded(seed):
        network = network_for(public.schema, design)
    if public.rows is not None:
        adapt(network, public.rows)
    return Model(public.schema, design, network.eval(), private=True)


def trained_weights(
    model: Model, data: PrivateData, plan: Plan, on_epoch: EpochCallback | None = None
) -> dict[str, torch.Tensor]:
    subjects = Subjects(data.sequences, data.units, model.schema.steps, is_causal(model.network))
    label = model.schema.label
    loss = Separable(partial(subject_losses, task=label.task, by_subject=label.by_subject))
    return descend(model.network, subjects, loss, plan, on_epoch).state_dict()
