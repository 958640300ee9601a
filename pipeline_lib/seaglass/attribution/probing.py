"""What can be learnt about an unknown module from its signature and from a few calls."""

import inspect

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from seaglass.attribution.subjects import Subjects
from seaglass.errors import InputError

Shape = tuple[int, ...]


def make_probe(subjects: Subjects) -> NDArray:
    """A few sequences of real rows in random order, some of their groups absent."""
    rng = np.random.default_rng(0)
    steps = subjects.x.shape[1]
    shape = (7 if steps in (3, 4, 5) else 4, steps)  # the batch axis must not pass for the steps
    subject = rng.integers(len(subjects.x), size=shape)
    rows = subjects.x[subject, rng.integers(subjects.lengths[subject])]
    absent = subjects.reference[subject, rng.integers(subjects.reference.shape[1], size=shape)]
    present = rng.random((*shape, subjects.groups)) < 0.7
    present[0, -1] = present[1, steps // 2] = False  # a module may take such a row for padding
    return np.where(present[..., subjects.group_of], rows, absent)


def lengths_argument(module: nn.Module) -> str | None:
    """The argument of `forward` that takes lengths: one that is required, or one named so."""
    if isinstance(module, torch.jit.ScriptModule):
        schema = module.forward.schema  # type: ignore[attr-defined]
        arguments = [(a.name, not a.has_default_value()) for a in schema.arguments[2:]]
    else:
        arguments = [
            (p.name, p.default is p.empty)
            for p in list(inspect.signature(module.forward).parameters.values())[1:]
            if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        ]
    required = [name for name, needed in arguments if needed and "mask" not in name.lower()]
    named = [name for name, _ in arguments if "len" in name.lower()]
    return next(iter(required + named), None)


def read_axes(
    given: Shape, shape: Shape, other: Shape | None, per_step: bool | None
) -> tuple[bool, int]:
    """Whether there is an output at every step, and how many outputs.

    `shape` is the output's for an input shaped `given`; `other` is the output's for a sequence of
    one step more or less, if the module takes one.
    """
    batch, steps, _ = given
    if other is not None and steps == 1:  # an axis of one step may have been squeezed away
        shape, steps, other = other, 2, shape
    spans_steps = shape[1:2] == (steps,)
    if per_step is None:
        if spans_steps and len(shape) == 2 and other is None and steps > 1:
            raise InputError(
                f"The module's output {shape} may hold {steps} steps or {steps} outputs, and it "
                "takes no other length. Say which with per_step=True or per_step=False."
            )
        per_step = spans_steps and (len(shape) == 3 or other != shape)
    outputs = [size for size in shape[1 + per_step :] if size != 1]
    varies = not per_step and other not in (None, shape)
    if shape[:1] != (batch,) or len(outputs) > 1 or (per_step and not spans_steps) or varies:
        raise InputError(
            f"For an input shaped {given} the module's output is {shape}. "
            "It must be (batch[, steps][, outputs]); wrap the module so that it is."
        )
    return per_step, outputs[0] if outputs else 1
