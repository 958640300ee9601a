"""PATE for a user's module and arrays."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from pydantic import ValidationError
from torch import Tensor, nn

from seaglass.data.columns import Label
from seaglass.errors import InputError
from seaglass.models.architectures.contract import Architecture
from seaglass.models.seeding import seeded
from seaglass.privacy.accounting.epsilon import check_budget
from seaglass.privacy.accounting.mechanisms import Mechanism
from seaglass.privacy.calibration import left_for_training
from seaglass.privacy.pate.calibrated import Calibrated, fitted_line
from seaglass.privacy.pate.learning import MakeModule, as_sequences, of_one_step
from seaglass.privacy.pate.options import Aggregator, Ensemble
from seaglass.privacy.pate.pipeline import QueryPool, local_poll, run_pate
from seaglass.privacy.pate.plan import PatePlan
from seaglass.privacy.run import PrivateRun
from seaglass.settings import Task


@dataclass(frozen=True)
class PateTraining:
    """All of it may be published. The teachers and their votes are gone."""

    model: nn.Module
    epsilon: float
    delta: float
    mechanisms: list[Mechanism]
    plan: PatePlan


def train_pate(
    make_module: MakeModule,
    x: ArrayLike | Tensor,
    y: ArrayLike | Tensor,
    public_x: ArrayLike | Tensor,
    *,
    epsilon: float,
    delta: float = 1e-5,
    teachers: int | None = None,
    answers: int | None = None,
    aggregator: Aggregator | None = None,
    label_range: tuple[float, float] | None = None,
    units: Sequence[object] | NDArray | None = None,
    size: int | None = None,
    seed: int = 0,
) -> PateTraining:
    """Train a model that is (ε, δ)-private for adding or removing one example (x[i], y[i]).

    Teachers learn from shards of the examples, and a student from their noisy answers about
    `public_x`. No ledger is charged.

    Args:
        make_module: Gives a new module, for each teacher and the student. It must hold nothing
            fitted on the private data.
        x: The private examples, along the first axis.
        y: An integer class for each example, or for each of its steps. Any other integer, such as
            −1, means no label. For a regression it is floats, NaN where unlabelled.
        public_x: Public examples like those of `x`. They need no labels.
        epsilon: The privacy budget ε, which is never exceeded.
        delta: The guarantee's δ. Keep it well below 1 / the number of units.
        teachers, answers: How many teachers there are, and the most public examples that get an
            answer. By default they follow from ε and the size.
        aggregator: "gnmax" (the default for classes), "confident", "lnmax" or "scores" (the default
            for a regression). Choose "scores" for a rare class too.
        label_range: For a regression, whose module has one output: the label's usual (low, high),
            known without the private data.
        units: An id for each example. All the examples of one id are protected together.
        size: A public, rough number of units. Without it a noisy count is paid for within ε.
        seed: It touches neither the noise nor the shards.

    Returns:
        The student as `model`, the `epsilon` and `delta` that it cost, and the `plan` that was
        followed. All of it may be published. With "scores", `model` is calibrated, and holds the
        student as `model.module`.
    """
    check_budget(epsilon, delta)
    try:
        default: Aggregator = "gnmax" if label_range is None else "scores"
        ensemble = Ensemble(teachers=teachers, answers=answers, aggregator=aggregator or default)
    except ValidationError as error:
        raise InputError(str(error)) from None
    if size is not None and size < 1:
        raise InputError(f"size must be at least 1, not {size}.")
    if isinstance(make_module, nn.Module):
        raise InputError("make_module must be a function that gives a new module, not a module.")
    with seeded(seed):
        module = copy.deepcopy(make_module()).eval()
    device = next(module.parameters(), torch.zeros(0)).device
    module.cpu()  # each teacher is too small a job for a GPU
    inputs, public_inputs = _inputs(module, x, public_x)
    labels = _labels(y, inputs)
    logits = _logits(module, public_inputs, labels)
    label = _label(labels, logits, label_range)
    ids = [str(unit) for unit in (range(len(inputs)) if units is None else np.asarray(units))]
    if len(ids) != len(inputs):
        raise InputError("units must hold one id for each example of x.")

    student, make_teacher = module, make_module
    if logits.ndim == 2 and not isinstance(module, Architecture):  # no axis of the inputs is steps
        inputs, public_inputs = inputs[:, None], public_inputs[:, None]
        student, make_teacher = of_one_step(module), lambda: of_one_step(make_module())
    known = _targets(labels, label)
    private = as_sequences(inputs, np.broadcast_to(known, inputs.shape[:2]))
    public = as_sequences(public_inputs, np.full(public_inputs.shape[:2], np.nan, np.float32))

    run, pool = PrivateRun(epsilon, delta), QueryPool(public, label.by_subject, len(label.classes))
    pool.check(ensemble)
    size = size or run.count(len(set(ids)))
    calibrating = ensemble.aggregator == "scores"
    left = left_for_training(label, size, run.left, delta) if calibrating else run.left
    plan = pool.plan(size, left, delta, ensemble)
    run_pate(run, plan, student, pool, local_poll(make_teacher, private, ids, seed), seed)
    if calibrating:
        grouped = None if units is None else ids
        line = fitted_line(run, size, student, label, private, grouped, public)
        module = Calibrated(module, *line).eval()
    return PateTraining(module.to(device), run.spent, delta, run.mechanisms, plan)


def _array(values: ArrayLike | Tensor) -> NDArray:
    array = values.numpy(force=True) if isinstance(values, Tensor) else np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise InputError("x, y and public_x must be arrays of numbers.")
    return array


def _inputs(
    module: nn.Module, x: ArrayLike | Tensor, public_x: ArrayLike | Tensor
) -> tuple[NDArray, NDArray]:
    private, public = _array(x), _array(public_x)
    tokens = any(hasattr(layer, "num_embeddings") for layer in module.modules())
    dtype = np.int64 if tokens and public.dtype.kind != "f" else np.float32
    with np.errstate(all="ignore"):  # a warning would tell of one record
        private, public = private.astype(dtype), public.astype(dtype)
    if public.ndim < 2 or not public.size or private.shape[1:] != public.shape[1:]:
        raise InputError(
            "PATE needs public examples for the teachers to label. x and public_x must both have "
            f"the shape (examples, ...), with the same further axes; public_x has {public.shape}."
        )
    if not np.isfinite(public).all():
        raise InputError("public_x has NaN or infinite values. Fill or remove them.")
    if np.array_equal(private, public):
        raise InputError("public_x is x. The student learns from it openly, so it must be public.")
    return private, public


def _labels(y: ArrayLike | Tensor, x: NDArray) -> NDArray:
    """(examples, 1) or (examples, steps)."""
    labels = _array(y)
    if labels.shape not in (x.shape[:1], (len(x), 1), x.shape[:2]):
        raise InputError("y must have the shape (examples,) or (examples, steps), as x has.")
    return labels[:, None] if labels.ndim == 1 else labels


def _label(labels: NDArray, logits: Tensor, usual: tuple[float, float] | None) -> Label:
    """From the labels' type and shape, and never their values."""
    by_subject, outputs = labels.shape[1] == 1, logits.shape[-1]
    if usual is None:
        if labels.dtype.kind == "f":
            raise InputError(
                "y holds floats. For a regression give `label_range`, the label's usual "
                "(low, high); for classes give y as integers."
            )
        classes = [str(number) for number in range(max(2, outputs))]
        task: Task = "binary" if outputs == 1 else "multiclass"
        return Label(name="y", task=task, by_subject=by_subject, classes=classes)
    if np.shape(usual) != (2,) or not -math.inf < usual[0] < usual[1] < math.inf:
        raise InputError(f"`label_range` must be (low, high), with low below high, not {usual}.")
    if outputs != 1:
        raise InputError(f"For a regression the module must have one output, not {outputs}.")
    mean, scale = (usual[0] + usual[1]) / 2, (usual[1] - usual[0]) / 4
    return Label(name="y", task="regression", by_subject=by_subject, mean=mean, scale=scale)


def _targets(labels: NDArray, label: Label) -> NDArray[np.float32]:
    """Class numbers or scaled values, and NaN for anything else."""
    if label.classes:
        known = (labels >= 0) & (labels < len(label.classes))
        return np.where(known, labels, np.nan).astype(np.float32)
    with np.errstate(all="ignore"):  # a warning would tell of one record
        scaled = ((labels - label.mean) / label.scale).astype(np.float32)
    return np.where(np.isfinite(scaled), scaled, np.float32("nan"))


@torch.no_grad()
def _logits(module: nn.Module, public: NDArray, labels: NDArray) -> Tensor:
    """Of two public examples. They tell the number of classes, which the private labels may not."""
    try:
        for some in np.array_split(public, math.ceil(len(public) / 128)):  # before any training
            module(torch.tensor(some))
        logits = module(torch.from_numpy(public[[0, -1]]))
    except (RuntimeError, IndexError, TypeError) as error:
        raise InputError(f"The module fails on public_x, as {public.dtype}: {error}") from error
    shapes = [(2, public.shape[1])] + [(2,)] * (labels.shape[1] == 1)
    if not isinstance(logits, Tensor) or logits.shape[:-1] not in shapes:
        raise InputError(
            "The module must give logits of shape (examples, steps, classes) or, for one label "
            "an example, (examples, classes)."
        )
    if not any(weight.requires_grad for weight in module.parameters()):
        raise InputError("The module has no parameters to train.")
    return logits
