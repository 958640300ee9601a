"""The settings of `seaglass candles`."""

from datetime import UTC, datetime
from typing import Annotated, ClassVar, Literal

from pydantic import Field, WithJsonSchema, field_validator

from seaglass.candles.options import Windowing
from seaglass.settings import ReadOptions
from seaglass_tasks.settings.form import TOP
from seaglass_tasks.settings.run import Location, RunSettings

# Text in the form, whose date picker would take it to be in the browser's time zone.
Moment = Annotated[datetime, WithJsonSchema({"type": "string"})]
Boundaries = tuple[Moment, Moment]


class CandlesSettings(Windowing, ReadOptions, RunSettings):
    """Cut price bars into windows, labelled by pattern or by the direction or volatility ahead."""

    flow = "candles"
    reads = ("bars",)
    placed: ClassVar = {"label": TOP}

    bars: list[Location] = Field(min_length=1)
    """Files of one instrument's bars, in any vendor's layout. They are read as one series."""
    split_at: Boundaries | None = None
    """Two dates (UTC), such as 2024-01-31: the private windows end before the first, and the test
    ones start from the second. Those between are public, and have no labels. A window's bars ahead
    count as its own."""
    bad_bars: Literal["refuse", "drop"] = "refuse"
    """What to do with bars that lack a price, contradict themselves or contradict each other."""

    @field_validator("split_at")
    @classmethod
    def _in_order(cls, dates: Boundaries | None) -> Boundaries | None:
        if dates is None:
            return None
        first, second = (date if date.tzinfo else date.replace(tzinfo=UTC) for date in dates)
        if first >= second:
            raise ValueError("the first date must come before the second")
        return first, second
