"""DP-SGD for Seaglass's own networks, on subjects' sequences."""

from functools import partial

from seaglass.models.architectures import architecture
from seaglass.models.loss import subject_losses
from seaglass.models.model import Model, network_for
from seaglass.models.networks import adapt, is_causal
from seaglass.models.seeding import seeded
from seaglass.privacy.dp_sgd.examples import UnitSampler
from seaglass.privacy.dp_sgd.gradients import Loss
from seaglass.privacy.dp_sgd.losses import Separable
from seaglass.privacy.inputs.intake import PrivateData
from seaglass.privacy.inputs.public import Public
from seaglass.settings import Design


def untrained_model(public: Public, design: Design, seed: int) -> Model:
    """The model from which either method starts. It follows from public sources alone."""
    design = architecture(design.architecture).private_design(design)
    with seeded(seed):
        network = network_for(public.schema, design)
    if public.rows is not None:
        adapt(network, public.rows)
    return Model(public.schema, design, network.eval(), private=True)


def examples_and_loss(model: Model, data: PrivateData) -> tuple[UnitSampler, Loss]:
    """What DP-SGD samples from, and each subject's loss."""
    subjects = UnitSampler(data.sequences, data.units, model.schema.steps, is_causal(model.network))
    label = model.schema.label
    loss = Separable(partial(subject_losses, task=label.task, by_subject=label.by_subject))
    return subjects, loss
