"""The schema file: a short description of a private table, written without looking at it."""

from typing import Literal, Self

import yaml
from pydantic import Field, ValidationError, model_validator
from upath import UPath

from seaglass import limits
from seaglass.data.columns import Category, Label, Number
from seaglass.errors import InputError
from seaglass.settings import Settings

Range = tuple[float, float]  # of the usual values, taken as the mean ± 2 standard deviations


class DeclaredLabel(Settings):
    per: Literal["subject", "step"]
    classes: list[str] = Field(default_factory=list, max_length=limits.CATEGORIES)
    range: Range | None = None

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if bool(self.classes) == bool(self.range) or len(self.classes) == 1:
            raise ValueError("give either two or more classes, or a range")
        _check_levels("classes", self.classes)
        if self.range:
            _check_range("range", self.range)
        return self

    def named(self, name: str) -> Label:
        by_subject = self.per == "subject"
        if self.range:
            mean, scale = _centre_and_scale(self.range)
            return Label(
                name=name, task="regression", by_subject=by_subject, mean=mean, scale=scale
            )
        task: Literal["binary", "multiclass"] = "binary" if len(self.classes) == 2 else "multiclass"
        return Label(
            name=name, task=task, by_subject=by_subject, classes=self.classes, as_written=True
        )


class Declared(Settings):
    """What it leaves out, the label or all the features, comes from the public tables."""

    label: DeclaredLabel | None = None
    numbers: dict[str, Range] = Field(default_factory=dict)
    categories: dict[str, list[str]] = Field(default_factory=dict)
    steps: int | None = Field(default=None, ge=1, le=limits.STEPS)

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        for name, usual in self.numbers.items():
            _check_range(name, usual)
        for name, levels in self.categories.items():
            if name in self.numbers or not 0 < len(levels) <= limits.CATEGORIES:
                raise ValueError(f"{name} needs 1 to {limits.CATEGORIES} levels, and no range")
            _check_levels(name, levels)
        return self

    @classmethod
    def read(cls, source: str) -> "Declared":
        """From YAML or JSON. Every value is read as text, so that `no` stays a level's name."""
        try:
            return cls.model_validate(yaml.load(UPath(source).read_bytes(), yaml.BaseLoader))
        except ValidationError as error:
            faults = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:5]]
            raise InputError(f"Correct the schema file {source}. {'; '.join(faults)}.") from None
        except (OSError, yaml.YAMLError) as error:
            raise InputError(f"The schema file {source} cannot be read as YAML: {error}") from None

    def codes(self, label: str) -> list[str]:
        """The columns whose cells name categories."""
        return [*self.categories, *[label] * bool(self.label and self.label.classes)]

    def features(self, windows: bool) -> list[Number | Category]:
        """`windows` is for an architecture of fixed length, which takes raw numbers."""
        if windows and (self.categories or not self.steps):
            raise InputError("For windows the schema file needs `steps`, and no categories.")
        features: list[Number | Category] = []
        for name, usual in self.numbers.items():
            centre, scale = _centre_and_scale(usual)
            features.append(
                Number(
                    name=name,
                    mean=centre,
                    median=centre,
                    scale=None if windows else scale,
                    flagged=not windows,
                )
            )
        return features + [
            Category(name=n, levels=each, as_written=True) for n, each in self.categories.items()
        ]


def _centre_and_scale(usual: Range) -> tuple[float, float]:
    return (usual[0] + usual[1]) / 2, (usual[1] - usual[0]) / 4


def _check_range(name: str, usual: Range) -> None:
    if usual[0] >= usual[1]:
        raise ValueError(f"{name} must be [low, high], with low below high")


def _check_levels(name: str, levels: list[str]) -> None:
    if len({level.casefold() for level in levels}) < len(levels):
        raise ValueError(f"{name} lists a value twice")
