"""The settings that every private run on a table takes."""

from pydantic import Field

from seaglass.settings import Settings


class Privacy(Settings):
    """What a private run protects, and what it may spend."""

    epsilon: float = Field(gt=0)
    """The privacy budget ε, which the run never exceeds. Smaller is more private."""
    delta: float = Field(default=1e-5, gt=0, lt=1)
    """The guarantee's δ. Keep it well below 1 / the number of units."""
    unit: str | None = None
    """A column that names a larger unit to protect, such as the patient behind several stays."""
    size: int | None = Field(default=None, ge=1)
    """A public, rough number of units in DATA. By default the run plans from a noisy count."""
