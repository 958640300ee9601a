"""What can be learnt about an unknown module from its signature and from a few calls."""

import inspect
import re
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from seaglass.attribution.subjects import Subjects
from seaglass.errors import InputError

Shape = tuple[int, ...]
# `pred_len` and `length_of_stay` are no lengths of the input, and nor is `target_lengths`.
LENGTHS = re.compile(
    r"((x|in|inputs?|src|seqs?|sequences?|series|batch|valid|real|true|actual)_?)*len(gth)?"
    r"|(?!.*(max|pred|out|target|tgt|label|future))(.*_|x|seq)?(lens|lengths)(_.*)?"
)
PADDING_MASK = re.compile(r"((x|inputs?|src|key)_)*pad(ding)?_mask")


@dataclass(frozen=True)
class Arguments:
    """The arguments of `forward` that Seaglass fills, beside the first."""

    lengths: str | None
    padding_mask: str | None  # True at padding, as torch's layers take it
    may_mask: bool  # whether that, or any other argument that is left None, may be a mask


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


def read_arguments(module: nn.Module) -> Arguments:
    """Go by their names. One with a default keeps it, unless that is None."""
    empty = inspect.Parameter.empty
    if isinstance(module, torch.jit.ScriptModule):
        listed = module.forward.schema.arguments[2:]  # type: ignore[attr-defined]
        defaults = {a.name: a.default_value if a.has_default_value() else empty for a in listed}
    else:
        defaults = {
            p.name: p.default
            for p in list(inspect.signature(module.forward).parameters.values())[1:]
            if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        }
    required = [name for name, default in defaults.items() if default is empty]
    optional = [name for name, default in defaults.items() if default is None]
    lengths = _named(LENGTHS, required + optional)
    if unknown := [name for name in required if name != lengths]:
        raise InputError(
            f"The module's `forward` requires `{unknown[0]}`, and Seaglass does not know what to "
            "give it. If it is each sequence's number of rows, name it `lengths`. Otherwise wrap "
            "the module in one that takes x alone; a fact about a subject can be a column of x."
        )
    return Arguments(lengths, _named(PADDING_MASK, optional), bool({*optional} - {lengths}))


def _named(pattern: re.Pattern, names: list[str]) -> str | None:
    spelt = {name: re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower() for name in names}
    return next((name for name in names if pattern.fullmatch(spelt[name])), None)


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
            raise steps_or_outputs(steps)
        per_step = spans_steps and other != shape
    outputs = [size for size in shape[1 + per_step :] if size != 1]
    varies = other is not None and (
        len(other) == len(shape) and other[2:] != shape[2:] if per_step else other != shape
    )
    if shape[:1] != (batch,) or len(outputs) > 1 or (per_step and not spans_steps) or varies:
        raise InputError(
            f"For an input shaped {given} the module's output is {shape}. "
            "It must be (batch[, steps][, outputs]); wrap the module so that it is."
        )
    return per_step, outputs[0] if outputs else 1


def steps_or_outputs(steps: int) -> InputError:
    return InputError(
        f"The second axis of the module's output may hold the input's {steps} steps or {steps} "
        "outputs, such as a forecast's, and it takes no other length. "
        "Say which with per_step=True or per_step=False."
    )
