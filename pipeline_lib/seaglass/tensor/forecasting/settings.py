"""What the user chooses in a tensor regression on a panel."""

from typing import Annotated, Literal

from pydantic import Field

from seaglass.settings import Settings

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
    """The column of the target's file to predict, one day after each window."""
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


class GraphOptions(Settings):
    """What a graph's file may leave open."""

    graph_kind: Literal["groups", "edges", "matrix"] | None = None
    """Whether it holds group labels, an edge list or an adjacency matrix."""
    graph_column: str | None = None
    """Its column of group labels or of edge weights, where several could be."""


class Splitting(Settings):
    """The split in time: training days, then validation days, then test days."""

    validation_share: float = Field(0.3, gt=0, lt=1)
    """The share of days that chooses each model's rank and penalties."""
    test_share: float = Field(0.2, gt=0, lt=1)
    """The share of days, the latest, on which the models are compared."""
    walk_forward: int = Field(1, ge=1, le=100)
    """Cut the test days into this many periods, and scale, tune and fit anew before each."""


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
