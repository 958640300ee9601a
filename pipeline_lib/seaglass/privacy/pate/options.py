"""The settings of PATE."""

from typing import Literal

from pydantic import Field

from seaglass.settings import Settings

Voting = Literal["gnmax", "confident", "lnmax"]
Aggregator = Literal["scores", Voting]
MOST_TEACHERS = 5_000
MOST_ANSWERS = 20_000


class Ensemble(Settings):
    """How the teachers answer. What is left open follows from ε and the number of units."""

    teachers: int | None = Field(default=None, ge=2, le=MOST_TEACHERS)
    """The number of teachers. More outvote the noise better, but each sees less data."""
    answers: int | None = Field(default=None, ge=1, le=MOST_ANSWERS)
    """The most public examples that get an answer. More answers need more noise in each."""
    aggregator: Aggregator | None = None
    """A noisy sum of scores, or the paper's noisy votes. By default the task decides."""
    teacher_kind: Literal["linear", "network"] | None = None
    """Linear teachers learn from a few subjects each. By default networks, if shards are large."""
