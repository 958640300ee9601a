"""DP-SGD for Seaglass's own networks, on subjects' sequences."""

from functools import partial

from seaglass.data.sequences import Sequences
from seaglass.models.architectures.recurrent import is_recurrent
from seaglass.models.loss import subject_losses
from seaglass.models.model import Model
from seaglass.models.networks import is_causal
from seaglass.privacy.dp_sgd.examples import UnitSampler
from seaglass.privacy.dp_sgd.gradients import Loss
from seaglass.privacy.dp_sgd.losses import Separable
from seaglass.privacy.dp_sgd.pieces import Pieces
from seaglass.privacy.inputs.intake import PrivateData


def examples_and_loss(model: Model, data: PrivateData) -> tuple[UnitSampler, Loss]:
    """What DP-SGD samples from, and each subject's loss."""
    label, sequences, causal = model.schema.label, data.sequences, is_causal(model.network)
    recurrent = causal and is_recurrent(model.network)
    cut = Pieces(sequences, label.by_subject) if recurrent else Sequences.take
    subjects = UnitSampler(sequences, data.units, model.schema.steps, causal, cut)
    loss = Separable(partial(subject_losses, task=label.task, by_subject=label.by_subject))
    return subjects, loss
