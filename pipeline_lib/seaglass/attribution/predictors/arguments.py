"""The arguments that a model asks for beside the user's arrays, known by their names."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.packing import POSITIONAL
from seaglass.attribution.predictors.predictor import REQUIRED
from seaglass.errors import InputError

# `pred_len` and `length_of_stay` are no lengths of the input, and nor is `target_lengths`.
LENGTHS = re.compile(
    r"((x|in|inputs?|src|seqs?|sequences?|series|batch|valid|real|true|actual)_?)*len(gth)?"
    r"|(?!.*(max|pred|out|target|tgt|label|future))(.*_|x|seq)?(lens|lengths)(_.*)?"
)
PADDING_MASK = re.compile(r"((x|inputs?|src|key)_)*pad(ding)?_mask")


@dataclass(frozen=True)
class Arguments:
    """Those that Seaglass fills."""

    lengths: str | None
    padding_mask: str | None  # True at padding, as torch's layers take it
    may_mask: bool  # whether that, or any other argument that is left None, may be a mask

    def fill(self, batch: int, steps: int, padded: int) -> dict[str, NDArray]:
        """Their values for sequences of `steps` real rows among `padded`."""
        filled = {}
        if self.lengths:
            filled[self.lengths] = np.full(batch, steps)
        if self.padding_mask and steps < padded:
            filled[self.padding_mask] = np.tile(np.arange(padded) >= steps, (batch, 1))
        return filled


def read_arguments(parameters: dict[str, Any], given: list[str]) -> Arguments:
    """Of those that the user has not given, one with a default keeps it, unless that is None."""
    left = [name for name in list(parameters)[POSITIONAL in given :] if name not in given]
    required = [name for name in left if parameters[name] is REQUIRED]
    optional = [name for name in left if parameters[name] is None]
    lengths = next(filter(is_lengths, required + optional), None)
    if unknown := [name for name in required if name != lengths]:
        raise InputError(
            f"The model requires `{unknown[0]}`, and Seaglass does not know what to give it. "
            "Give it by that name in `static` if it holds facts about each subject, in `fixed` if "
            "it is a mask or time stamps, or in a dict `x` if it holds more features. "
            "If it is each sequence's number of rows, name it `lengths`."
        )
    mask = next((name for name in optional if PADDING_MASK.fullmatch(_snake_case(name))), None)
    return Arguments(lengths, mask, bool({*optional} - {lengths}))


@cache
def is_lengths(name: str) -> bool:
    """Whether an argument of this name takes each sequence's number of rows."""
    return bool(LENGTHS.fullmatch(_snake_case(name)))


def _snake_case(name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()
