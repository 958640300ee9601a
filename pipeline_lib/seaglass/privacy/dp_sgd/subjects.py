"""DP-SGD for Seaglass's own networks, on subjects' sequences."""

from functools import partial

from seaglass.models.loss import subject_losses
from seaglass.models.model import Model
from seaglass.models.networks import is_causal
from seaglass.privacy.dp_sgd.examples import UnitSampler
from seaglass.privacy.dp_sgd.gradients import Loss
from seaglass.privacy.dp_sgd.losses import Separable
from seaglass.privacy.inputs.intake import PrivateData


def examples_and_loss(model: Model, data: PrivateData) -> tuple[UnitSampler, Loss]:
    """What DP-SGD samples from, and each subject's loss."""
    subjects = UnitSampler(data.sequences, data.units, model.schema.steps, is_causal(model.network))
    label = model.schema.label
    loss = Separable(partial(subject_losses, task=label.task, by_subject=label.by_subject))
    return subjects, loss
