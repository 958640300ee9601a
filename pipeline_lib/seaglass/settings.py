"""Settings that several flows share. Forms, flags and logged parameters all come from these."""

import re
from collections.abc import Mapping, Sequence, Sized
from datetime import timedelta, timezone, tzinfo
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, cast
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from seaglass import limits
from seaglass.errors import InputError, describe
from seaglass.field_docs import with_fields, without_fields
from seaglass.models.architectures import ARCHITECTURES

if TYPE_CHECKING:
    ArchitectureName = str
else:
    ArchitectureName = Literal[*ARCHITECTURES]
OptimiserKind = Literal["adam", "momentum", "sgd"]
Task = Literal["binary", "multiclass", "regression"]
S = TypeVar("S", bound="Settings")


class Settings(BaseModel):
    """Frozen, and checked when they are made. An unknown name is refused."""

    # A field's docstring is its description in the form and in --help.
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        json_schema_extra=without_fields,
    )

    @classmethod
    def __pydantic_on_complete__(cls) -> None:
        cls.__doc__ = with_fields(cls)


def settings_from(kind: type[S], arguments: Mapping[str, Any], also: Sequence[str] = ()) -> S:
    """Settings from a function's keyword arguments. An `InputError` names any that are wrong.

    `also` names the function's other arguments, for the message about a misspelt one.
    """
    known = [field.alias or name for name, field in kind.model_fields.items()] + list(also)
    for name in arguments:
        if name not in known:
            close = get_close_matches(name, known, n=1)
            advice = f"Did you mean `{close[0]}`?" if close else f"There are: {', '.join(known)}."
            raise InputError(f"There is no setting `{name}`. {advice}")
    try:
        return kind(**arguments)
    except ValidationError as error:
        raise InputError(describe(error, "`{}`".format)) from None


class ReadOptions(Settings):
    """What a file may leave open."""

    decimal: Literal["point", "comma"] | None = None
    """The decimal mark, where numbers such as 1,234 leave it open."""
    date_order: Literal["day-first", "month-first", "year-first"] | None = None
    """How to read dates such as 01/02/2020, where the file leaves it open."""
    timezone: str | None = None
    """The time zone of times that state none, such as America/New_York or -05:00."""
    sheet: str | None = None
    """The sheet to read, where a workbook has several."""
    encoding: str = "utf-8"
    """The encoding of text files, such as cp1252 or utf-16."""

    @property
    def zone(self) -> tzinfo | None:
        """The time zone that `timezone` names."""
        return None if self.timezone is None else _zone(self.timezone)

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        if name is not None:
            _zone(name)
        return name

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except LookupError:
            raise ValueError(f"{name!r} is no encoding; try utf-8, cp1252 or utf-16") from None
        return name


def _zone(name: str) -> tzinfo:
    if offset := re.fullmatch(r"(?i)(?:UTC|GMT)?([+-])([01]?\d):?([0-5]\d)?", name):
        sign, hours, minutes = offset.groups("0")
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is no time zone; try UTC, America/New_York or -05:00") from None


class DriftOptions(Settings):
    """For work that applies a model to a new table."""

    allow_drift: bool = False
    """Go on even if a column cannot hold what it did in training, as after a change of units."""


class Columns(Settings):
    """The roles of a long table's columns. Every other column is a feature."""

    subject: str
    """The column that names the subject (patient, account, window) of each row."""
    time: str
    """The column that orders a subject's rows: numbers or dates."""
    label: str
    """The column to predict. It may be empty on some rows."""
    ignore: list[str] = Field(default_factory=list)
    """Columns that are not features."""
    categorical: list[str] = Field(default_factory=list)
    """Numeric columns whose values are category codes."""
    task: Task | None = None
    """What kind of label it is. By default this is inferred from its values."""
    positive: str | None = None
    """Of two classes, the one whose probability is predicted. By default the larger number, the
    word that is no negative, or else the rarer."""

    @field_validator("positive", mode="before")
    @classmethod
    def _class_as_text(cls, name: Any) -> str | None:
        return None if name is None else str(name)

    @property
    def codes(self) -> list[str]:
        """The columns whose cells name categories, even where they look like numbers."""
        return [*self.categorical, *[self.label] * (self.task in ("binary", "multiclass"))]


class Recorded(Columns):
    """The roles of a table's columns, and how it becomes a long table with a label."""

    label: str = ""
    """The column to predict, here or in the static table. Or give `event_time` and `horizon`."""
    variable: str | None = None
    """In an events table, the column that names what each row records. MEDS needs none."""
    value: str | None = None
    """In an events table, the column of values. By default numeric_value or value, if any."""
    most_variables: int = Field(default=100, ge=1, le=limits.FEATURES)
    """How many of an events table's variables to keep: those that the most subjects have."""
    every: str | None = Field(default=None, coerce_numbers_to_str=True)
    """Bin time: a number in the time column's units or, for dates, a span such as 1h or 7d."""
    event_time: str | None = None
    """The column with the time of the event to predict, or a variable such as MEDS_DEATH."""
    end_time: str | None = None
    """The column with the time when follow-up ends. By default a subject's last record."""
    horizon: str | None = Field(default=None, coerce_numbers_to_str=True)
    """Predict whether the event follows within this span: a number, or for dates 30d or 1y."""
    unit: str | None = None
    """A column that groups subjects, such as the patient behind stays. No split parts a group."""

    @property
    def codes(self) -> list[str]:
        """With the columns that name variables and units."""
        return [*super().codes, *filter(None, [self.variable, self.unit])]

    @model_validator(mode="after")
    def _one_label(self) -> Self:
        if self.label and (self.event_time or self.end_time or self.horizon):
            raise ValueError("Give either `label`, or `event_time` and `horizon`, but not both")
        if not self.label and not (self.event_time and self.horizon):
            raise ValueError("Say what to predict: give `label`, or `event_time` and `horizon`")
        return self


class Design(Settings):
    """The network's shape."""

    architecture: ArchitectureName = "gru"
    """The kind of network. gaf-cnn is for windows of equal length."""
    hidden: int | None = Field(default=None, ge=1, le=2048)
    """Units in a layer, or filters in a convolution. By default the method chooses."""
    layers: int = Field(default=1, ge=1, le=8)
    """Layers, one on top of another. gaf-cnn has a set number."""
    recipe: Literal["seaglass", "paper"] = "seaglass"
    """For gaf-cnn: ours, or the paper's CULR channels, network and optimiser."""


class Training(Design):
    """Training without privacy."""

    epochs: int = Field(default=200, ge=1)
    """The most passes over the data. Training stops earlier when validation stops improving."""
    batch_size: int | None = Field(default=None, ge=1)
    """Subjects in a batch. By default it follows from their number."""
    learning_rate: float | None = Field(default=None, gt=0)
    """The optimiser's step size. By default the architecture's own."""
    dropout: float = Field(default=0.2, ge=0, lt=1)
    """The share of units dropped while training; of inputs, half that. gaf-cnn drops none."""
    blend: bool = True
    """For gru, lstm and rnn: add times, an additive model and calibration to the layer."""


class Split(Settings):
    """How rows are held out."""

    split: Literal["subject", "time"] | None = None
    """Hold out whole subjects, or the latest times. By default time, if subjects share dates."""
    test_share: float = Field(default=0.2, ge=0, lt=1)
    """The share held out for the test scores."""
    validation_share: float = Field(default=0.15, ge=0, lt=1)
    """The share of the rest that decides when training stops."""


class InTime(Settings):
    """How a split in time is cut."""

    split_at: tuple[str, str] | None = None
    """Two times, in place of the shares: validation starts at the first, the test at the second."""
    embargo: str | None = Field(default=None, coerce_numbers_to_str=True)
    """Leave out this span before each later part: a number in the time column's units or, for
    dates, a span such as 7d. By default it follows from how far the label looks ahead."""
    walk_forward: int = Field(default=1, ge=1, le=100)
    """Cut the test dates into this many periods, and fit anew before each."""

    @field_validator("split_at", mode="before")
    @classmethod
    def _two_texts(cls, times: Any) -> tuple[str, ...] | None:
        if times is None:
            return None
        if isinstance(times, str) or not isinstance(times, Sized) or len(times) != 2:
            raise ValueError("give two times: the start of validation, and that of the test")
        return tuple(map(str, cast(Sequence, times)))


class Seeded(Settings):
    """For work that draws random numbers."""

    seed: int = Field(default=0, ge=0, lt=2**32)
    """Makes splits, weights and sampling repeatable. It never touches privacy noise."""


class Supervised(ReadOptions, Seeded, InTime, Split, Training, Recorded):
    """All that decides a model which is trained on a long table without privacy."""

    weight: str | None = None
    """A column, no feature, that weights each row's label in training. Scores are not weighted."""
    trials: int = Field(default=0, ge=0, le=10_000)
    """Tune the training settings that are left at their defaults, in this many Optuna trials."""
    folds: int = Field(default=0, ge=0, le=20)
    """Also cross-validate, in this many folds. It does not change the model that is saved."""

    @field_validator("folds")
    @classmethod
    def _several_folds(cls, folds: int) -> int:
        if folds == 1:
            raise ValueError("cross-validation needs at least 2")
        return folds

    @model_validator(mode="after")
    def _folds_or_periods(self) -> Self:
        if self.folds and self.walk_forward > 1:
            raise ValueError("Give either `folds` or `walk_forward`, but not both")
        return self
