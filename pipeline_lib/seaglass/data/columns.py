"""How one column, a feature or the label, becomes numbers for a network."""

from abc import abstractmethod
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from seaglass.io.levels import level_codes
from seaglass.settings import Settings, Task

SQUASH_LIMIT = 5.0  # asinh of 74 scales: anything further out is an error, not a measurement
FORECAST_REACH = 3.0  # in scales: later dates may stay where training rows were rare
WIDE_RANGE = 100  # the ninth decile of sizes over the first; a bell curve around 0 has 13


class Feature(Settings):
    """A column that a model reads."""

    name: str
    flagged: bool = True
    """Whether a last input tells the network if the value was measured at this step."""
    usually_measured: bool = False
    """The flag's state in a reference row."""
    static: bool = False
    """Whether it was constant within every training subject, and so is explained as one fact."""

    starts_unknown: bool = Field(default=False, exclude_if=lambda unknown: not unknown)
    """Whether an input tells the network if the column has been measured yet. It is carried
    forward with the value, so it belongs to the same measurement."""

    @property
    def width(self) -> int:
        """How many of the network's inputs it takes."""
        return self._value_inputs + self.starts_unknown + self.flagged

    def encode(self, cells: pd.Series, measured: NDArray) -> NDArray:
        """The network's inputs for these cells, a row for each. Values are already carried."""
        known = cells.notna().to_numpy()
        more = [known] * self.starts_unknown + [measured] * self.flagged
        return np.column_stack([self._values(cells), *more])

    def encode_reference(self, value: float | str) -> NDArray:
        """One row of inputs for this value, measured or not as is usual."""
        usual = np.full((1, self.starts_unknown + self.flagged), self.usually_measured)
        return np.column_stack([self._values(pd.Series([value])), usual])

    @property
    @abstractmethod
    def _value_inputs(self) -> int: ...

    @abstractmethod
    def _values(self, cells: pd.Series) -> NDArray: ...


class LogScale(Settings):
    """A scale for a quantity that spans orders of magnitude, such as an amount of money."""

    unit: float = Field(gt=0)
    """Sizes below this count as small: there the scale is linear, so 0 and signs are kept."""
    centre: float
    spread: float = Field(gt=0)

    @classmethod
    def of(cls, cells: pd.Series) -> "LogScale | None":
        """None unless the sizes, zeros aside, span so wide a range that small ones would merge."""
        values = cells.to_numpy(float, na_value=np.nan)
        values = values[np.isfinite(values)]
        if not values.any():
            return None
        small, large = np.quantile(np.abs(values[values != 0]), [0.1, 0.9], method="nearest")
        if large < WIDE_RANGE * small:
            return None
        logs = np.arcsinh(values / (unit := small / 10))
        return cls(unit=unit, centre=np.median(logs), spread=logs.std())

    def scaled(self, values: NDArray) -> NDArray:
        """The values on this scale."""
        return (np.arcsinh(values / self.unit) - self.centre) / self.spread


class Number(Feature):
    """A feature of numbers, and how it is scaled."""

    kind: Literal["number"] = "number"
    mean: float
    """The default reference, and the value before the first measurement."""
    median: float
    scale: float | None = Field(gt=0)
    """The usual spread around the median. Without one the network gets the raw value."""
    log: LogScale | None = Field(default=None, exclude_if=lambda log: log is None)
    """If given, it scales the values in place of `median` and `scale`."""
    reach: float = Field(default=1, gt=0, exclude_if=lambda reach: reach == 1)
    """For about how many scales from the median the input is linear in the value."""

    @property
    def _value_inputs(self) -> int:
        return 1

    def typical(self, statistic: str) -> float:
        """Its `median` or its `mean`, as a reference to explain against."""
        return self.median if statistic == "median" else self.mean

    def _values(self, cells: pd.Series) -> NDArray:
        values = cells.to_numpy(float, na_value=np.nan)
        values = np.where(np.isfinite(values), values, self.mean)
        if self.log is not None:
            values = self.log.scaled(values).clip(-SQUASH_LIMIT, SQUASH_LIMIT)
        elif self.scale is not None:
            # Linear near the median and logarithmic in the tails: outliers keep their order.
            values = np.arcsinh((values - self.median) / (self.reach * self.scale))
            values = self.reach * values.clip(-SQUASH_LIMIT, SQUASH_LIMIT)
        return values


class Category(Feature):
    """A feature whose cells name one of a few levels."""

    kind: Literal["category"] = "category"
    levels: list[str] = Field(min_length=1)
    """The most common comes first: it is the reference, and the value before the first one."""
    as_written: bool = False
    """Whether the levels are texts, so that 250.10 is not 250.1. Otherwise they may be numbers."""
    others: bool = Field(default=False, exclude_if=lambda others: not others)
    """Whether training had further levels, too rare to be kept."""

    @property
    def _value_inputs(self) -> int:
        return len(self.levels)

    def typical(self, statistic: str) -> str:
        """Its most common level, whatever the statistic."""
        return self.levels[0]

    def _values(self, cells: pd.Series) -> NDArray:
        """One input a level. A level that training never saw sets none of them."""
        codes = np.where(cells.isna(), 0, level_codes(cells, self.levels, self.as_written))
        return codes[:, None] == np.arange(len(self.levels))


AnyFeature = Annotated[Number | Category, Field(discriminator="kind")]


class Label(Settings):
    """The column that a model predicts, with its classes or its scaling."""

    name: str
    task: Task
    by_subject: bool
    """Whether a subject has one label, which then holds for all its steps."""
    horizon: str | None = Field(default=None, exclude_if=lambda horizon: horizon is None)
    """How far ahead of its row the label looks, if it was made from an event's time."""
    forecast: bool = Field(default=False, exclude_if=lambda forecast: not forecast)
    """Whether it is a number to predict at later dates of the series that were trained on."""
    classes: list[str] = Field(default_factory=list)
    """For two classes, the positive one is last."""
    as_written: bool = False
    """As for a category's levels."""
    mean: float = 0
    scale: float = Field(default=1, gt=0)

    @property
    def outputs(self) -> list[str]:
        """The names of the network's outputs."""
        if self.task == "regression":
            return [self.name]
        return self.classes[-1:] if self.task == "binary" else self.classes

    def encode(self, cells: pd.Series) -> NDArray[np.float32]:
        """The training target of each cell: a scaled number, or the place of its class."""
        if self.task == "regression":
            y = (cells.to_numpy(float, na_value=np.nan) - self.mean) / self.scale
        else:
            codes = level_codes(cells, self.classes, self.as_written)
            y = np.where(codes < 0, np.nan, codes)
        return y.astype(np.float32)
