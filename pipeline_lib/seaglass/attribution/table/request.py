"""What to explain about a table, in the user's terms."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from pydantic import Field, field_validator

from seaglass.attribution.games.catalog import Players
from seaglass.errors import InputError
from seaglass.settings import DriftOptions, ReadOptions, Seeded


class Request(DriftOptions):
    """The settings that the explain flow and a model's `explain` share."""

    players: Players | None = None
    """Each step's prediction by that step's features (the default), or one prediction by whole
    features, steps (the default for gaf-cnn) or cells."""
    subjects: list[str] = Field(default_factory=list)
    """Explain only these subjects."""
    step: int | None = None
    """The step to explain, from 0, or from -1 at the end. By default all, or the last."""
    at: str | None = None
    """Explain each subject's last prediction at or before this time. Subjects that start later
    are left out."""
    since: str | None = None
    """Explain how each prediction changed since this time, by the measurements in between."""
    group: list[str] = Field(default_factory=list)
    """Columns that count as one player, as NAME=COLUMN,COLUMN."""
    reference: Literal["mean", "median", "zeros", "background"] | None = None
    """What an absent feature takes. By default the mean; for gaf-cnn the window's own mean bar."""
    background: int = Field(default=50, ge=1, le=100_000)
    """The rows of DATA that are sampled for the `background` reference."""
    log_odds: bool = False
    """Explain log-odds in place of probabilities."""
    tolerance: float | None = Field(default=None, gt=0)
    """Sample until every standard error is this small, in the prediction's units."""
    budget: int | None = Field(default=None, ge=1)
    """The most coalitions in one game. By default, enough to match shap's accuracy."""
    max_steps: int | None = Field(default=None, ge=1)
    """For `steps` and `cells`: the recent steps kept apart. Older ones are one player."""

    @field_validator("at", "since", mode="before")
    @classmethod
    def _time_as_text(cls, time: Any) -> str | None:
        return None if time is None else str(time)

    def joined_columns(self) -> Iterator[tuple[str, list[str]]]:
        """The name and the columns of each group."""
        for text in self.group:
            name, equals, listed = (part.strip() for part in text.partition("="))
            if not (name and equals):
                raise InputError(f"The group {text!r} has no name. Write it as NAME=COLUMN,COLUMN.")
            yield name, listed.split(",")


class Arguments(ReadOptions, Seeded, Request):
    """The keywords of a model's `explain`, in the forms that come naturally in Python."""

    group: list[str] | dict[str, list[str]] = Field(default_factory=list)  # type: ignore[assignment]

    def joined_columns(self) -> Iterator[tuple[str, list[str]]]:
        """The name and the columns of each group."""
        return (
            iter(self.group.items()) if isinstance(self.group, dict) else super().joined_columns()
        )

    def call(self, reference_rows: bool = False) -> str:
        """The call that gives these values, less `subjects`, with the user's objects by name."""
        given = self.model_dump(exclude={"subjects"}, exclude_defaults=True)
        keywords = [f"{name}={value!r}" for name, value in given.items()]
        keywords += ["reference=reference"] * reference_rows
        return f"model.explain({', '.join(['table', *keywords])})"

    @field_validator("subjects", mode="before")
    @classmethod
    def _as_texts(cls, ids: Any) -> list[str]:
        if ids is None:
            return []
        ids = [ids] if isinstance(ids, str) or not isinstance(ids, Iterable) else list(ids)
        if not ids:  # such as a filter that matched nobody
            raise ValueError("it is empty; leave it out to explain every subject")
        return [str(one).removesuffix(".0") if isinstance(one, float) else str(one) for one in ids]
