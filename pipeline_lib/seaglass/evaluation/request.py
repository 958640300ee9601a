"""What can be asked of an evaluation. It imports nothing heavy, so a flow's settings can use it."""

from collections.abc import Iterable
from typing import Any

from pydantic import Field, field_validator

from seaglass.settings import DriftOptions, ReadOptions, Seeded, Settings


class Scoring(Settings):
    """Which labels to score against, and which subgroups and times to score apart."""

    by: list[str] = Field(default_factory=list)
    """Columns whose groups are scored apart. Numbers are cut at their quartiles."""
    at: list[str] = Field(default_factory=list)
    """Times at which to score each subject's last labelled prediction so far."""
    threshold: float | None = Field(default=None, gt=0, lt=1)
    """The risk from which a prediction is flagged. By default, the observed rate."""
    label: str | None = None
    """The column of true outcomes, if the model does not know it or it has another name here."""
    positive: str | None = None
    """For your own model: the class whose probability it gives, unless labels are 0 and 1."""
    unit: str | None = None
    """A column of units, such as the patient behind several stays, for intervals to resample."""

    @field_validator("by", "at", mode="before")
    @classmethod
    def _as_texts(cls, given: Any) -> list[str]:
        if isinstance(given, str) or not isinstance(given, Iterable):
            given = [] if given is None else [given]
        return [str(each) for each in given]

    @field_validator("positive", mode="before")
    @classmethod
    def _as_text(cls, given: Any) -> str | None:
        return None if given is None else str(given)


class ScoringArguments(ReadOptions, Seeded, DriftOptions, Scoring):
    """The keywords of a model's `evaluate`."""
