"""What the user chooses in a tensor regression on a panel."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from seaglass.settings import InTime, Settings

RANKS = (1, 2, 3)
RIDGES = (0.1, 0.02, 0.004)
SMOOTHNESSES = (10.0, 1.0, 0.3, 0.1, 0.0)


class Windowing(Settings):
    """How a long panel becomes windows."""

    time: str
    """The column of days, or other times, in the panel and in the target's file."""
    entity: str
    """The column that names the entity (stock, shop, sensor) of each row."""
    target_column: str
    """The column to predict, in the target's file or else in the panel."""
    per_entity: bool = False
    """Forecast each entity's own target, from its own fields, with shared factors."""
    ahead: int = Field(1, ge=0, le=1_000)
    """Predict the target this many days after a window; with log returns, its return over them."""
    known_after: int | None = Field(None, ge=0, le=1_000)
    """Days until a value of the target is known: 0 for a price, 5 for next week's volatility. By
    default it follows from how the target's values overlap."""
    known_fields: list[str] = Field(default_factory=list)
    """Fields that are known on their own day, and so are kept even if they seem to look ahead."""
    ignore: list[str] = Field(default_factory=list)
    """Numeric columns of the panel that are not fields."""
    window: int = Field(5, ge=1, le=1_000)
    """Days in a window."""
    log_returns: bool = False
    """Use each day's log return in place of its value, in the fields and in the target."""
    target_as_is: bool = False
    """With log returns, leave the target alone, because it is a return already."""
    longest_gap: float | None = Field(None, gt=0)
    """No window spans a longer gap between times, in days for dates. By default holidays fit."""

    @property
    def lead(self) -> int:
        """The days that one window needs."""
        return self.window + self.log_returns

    @property
    def target_returns(self) -> bool:
        """Whether the target's log returns are predicted, in place of its values."""
        return self.log_returns and not self.target_as_is

    @property
    def delay(self) -> int:
        """The age, in days, of the newest value of the target that is known at a window's end."""
        return self.known_after or 0

    @property
    def predicted(self) -> str:
        """What is forecast, in words that "of 5 days" may follow."""
        name = "each entity's " * self.per_entity + f"“{self.target_column}”"
        days = "day" if self.ahead == 1 else f"{self.ahead} days"
        if self.target_returns:
            return f"the log return of {name} over the {days} after each window"
        when = {0: "on the last day of", 1: "a day after"}.get(self.ahead, f"{days} after")
        return f"{name}, {when} each window"

    @model_validator(mode="after")
    def _looks_ahead(self) -> Self:
        if not self.ahead and (self.target_returns or self.known_after == 0):
            raise ValueError(
                "`ahead` may be 0 only for a target that itself looks ahead: one that is used as "
                "it is (`target_as_is`, with log returns), and whose `known_after` is not 0"
            )
        return self


class GraphOptions(Settings):
    """What a graph's file may leave open."""

    graph_kind: Literal["groups", "edges", "matrix"] | None = None
    """Whether it holds group labels, an edge list or an adjacency matrix."""
    graph_column: str | None = None
    """Its column of group labels or of edge weights, where several could be."""


class Splitting(InTime):
    """The split in time: training days, then validation days, then test days."""

    validation_share: float = Field(0.3, gt=0, lt=1)
    """The share of days that chooses each model's rank and penalties."""
    test_share: float = Field(0.2, gt=0, lt=1)
    """The share of days, the latest, on which the models are compared."""


class Search(Settings):
    """The grid. Penalties apply to data of unit variance, so they suit any units."""

    ranks: list[Annotated[int, Field(ge=1, le=50)]] = Field(list(RANKS), min_length=1)
    """Ranks of the weight tensor to try."""
    ridges: list[Annotated[float, Field(gt=0)]] = Field(list(RIDGES), min_length=1)
    """Ridge penalties to try."""
    smoothnesses: list[Annotated[float, Field(ge=0)]] = Field(list(SMOOTHNESSES), min_length=1)
    """Graph penalties (λ) to try."""
    restarts: int = Field(1, ge=1, le=100)
    """Starting points for each rank and ridge."""
    sweeps: int = Field(200, ge=1)
    """The most sweeps over the modes in one fit."""
