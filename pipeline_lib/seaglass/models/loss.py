"""The loss of each subject, which plain and private training share."""

from torch import Tensor
from torch.nn import functional

from seaglass.settings import Task


def subject_losses(logits: Tensor, y: Tensor, task: Task, by_subject: bool = False) -> Tensor:
    """Each subject's mean loss over its labelled steps; 0 for one that has none.

    `y` is (subjects, steps), NaN where unlabelled. Logits without a steps axis belong to the last,
    so their batch must have no padding.
    A label `by_subject` repeats on every step, and weighs more on later ones, which know more.
    """
    if logits.ndim == 2:
        logits, y = logits[:, None], y[:, -1:]
    labelled = ~y.isnan()
    y = y.nan_to_num()
    if task == "multiclass":
        losses = functional.cross_entropy(logits.movedim(-1, 1), y.long(), reduction="none")
    elif task == "binary":
        losses = functional.binary_cross_entropy_with_logits(logits[..., 0], y, reduction="none")
    else:
        losses = (logits[..., 0] - y).square()
    weights = labelled.cumsum(1) * labelled if by_subject else labelled
    return (losses * weights).sum(1) / weights.sum(1).clamp(min=1)
