"""The schema file: a short description of a private table, written without looking at it."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

import yaml
from pydantic import Field, ValidationError, model_validator
from upath import UPath

from seaglass import limits
from seaglass.data.columns import Category, Label, Number
from seaglass.errors import InputError
from seaglass.settings import Settings

SchemaSource = str | os.PathLike[str] | Mapping[str, Any]
Range = tuple[float, float]  # of the usual values, taken as the mean ± 2 standard deviations


class DeclaredLabel(Settings):
    """A label's classes or its usual range, and whether it is given by subject or by step."""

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
        """As a schema's label."""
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
    occurrences: list[str] = Field(default_factory=list)
    """The variables of an events table whose events have no value."""
    untimed: list[str] = Field(default_factory=list)
    """The variables of an events table whose events have no time."""
    steps: int | None = Field(default=None, ge=1, le=limits.STEPS)

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        for name, usual in self.numbers.items():
            _check_range(name, usual)
        for name, levels in self.categories.items():
            if name in self.numbers or not 0 < len(levels) <= limits.CATEGORIES:
                raise ValueError(f"{name} needs 1 to {limits.CATEGORIES} levels, and no range")
            _check_levels(name, levels)
        names = [*self.numbers, *self.categories, *self.occurrences]
        _check_levels("occurrences", self.occurrences)
        if len(set(names)) < len(names) or not set(self.untimed) <= set(names):
            raise ValueError("list each feature under one kind, and only features as untimed")
        return self

    @property
    def has_features(self) -> bool:
        """Whether it lists the features, so that no public table need give them."""
        return bool(self.numbers or self.categories or self.occurrences)

    @classmethod
    def read(cls, source: SchemaSource) -> "Declared":
        """From a YAML or JSON file, or a dict. Values are read as text, so `no` stays a level."""
        try:
            if isinstance(source, Mapping):
                return cls.model_validate(_as_text(source))
            return cls.model_validate(yaml.load(UPath(source).read_bytes(), yaml.BaseLoader))
        except ValidationError as error:
            faults = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:5]]
            name = "`schema`" if isinstance(source, Mapping) else f"the schema file {source}"
            raise InputError(f"Correct {name}. {'; '.join(faults)}.") from None
        except (OSError, TypeError, yaml.YAMLError) as error:
            raise InputError(f"The schema file {source} cannot be read as YAML: {error}") from None

    def codes(self, label: str) -> list[str]:
        """The columns whose cells name categories."""
        return [*self.categories, *[label] * bool(self.label and self.label.classes)]

    def features(self, windows: bool) -> list[Number | Category]:
        """`windows` is for an architecture of fixed length, which takes raw numbers."""
        if windows and (self.categories or self.occurrences or not self.steps):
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
        features += [Number(name=name, mean=0, median=0, scale=1) for name in self.occurrences]
        return features + [
            Category(name=n, levels=each, as_written=True) for n, each in self.categories.items()
        ]


def _as_text(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(name): _as_text(each) for name, each in value.items() if each is not None}
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [_as_text(each) for each in value]
    return str(value)


def _centre_and_scale(usual: Range) -> tuple[float, float]:
    return (usual[0] + usual[1]) / 2, (usual[1] - usual[0]) / 4


def _check_range(name: str, usual: Range) -> None:
    if usual[0] >= usual[1]:
        raise ValueError(f"{name} must be [low, high], with low below high")


def _check_levels(name: str, levels: list[str]) -> None:
    if len({level.casefold() for level in levels}) < len(levels):
        raise ValueError(f"{name} lists a value twice")
