"""What to explain about a table, in the user's terms."""

from typing import Literal

from pydantic import Field

from seaglass.attribution.games.catalog import Players
from seaglass.settings import Settings


class Request(Settings):
    players: Players | None = None
    """Each step's prediction by that step's features (the default), or one prediction by whole
    features, steps (the default for gaf-cnn) or cells."""
    subjects: list[str] = Field(default_factory=list)
    """Explain only these subjects."""
    step: int | None = None
    """The step to explain, from 0, or from -1 at the end. By default all, or the last."""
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
