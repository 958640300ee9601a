"""How bars are cut into windows, and what labels them."""

from typing import Literal, Self

from pydantic import Field, model_validator

from seaglass.settings import Settings

LONGEST_PATTERN = 3  # bars


class Windowing(Settings):
    """The windows' length and label."""

    label: Literal["pattern", "direction", "volatility"] = "pattern"
    """What labels a window: the candlestick pattern that ends it, whether the close is up or down
    after the bars ahead, or their realised volatility. It names the last column."""
    window: int = Field(default=10, ge=1, le=1000)
    """The bars in a window."""
    ahead: int | None = Field(default=None, ge=1, le=1_000_000)
    """The bars after a window that give its direction or volatility. By default as many as it
    has."""

    @model_validator(mode="after")
    def _suits_the_label(self) -> Self:
        if self.label == "pattern" and self.ahead:
            raise ValueError(
                "A pattern lies within its window. Leave `ahead` out, or set `label` to direction "
                "or volatility"
            )
        if self.label == "pattern" and self.window < LONGEST_PATTERN:
            raise ValueError(f"A pattern has up to {LONGEST_PATTERN} bars. Raise `window`")
        return self

    @property
    def bars_ahead(self) -> int:
        """How many bars after its window a label depends on."""
        return 0 if self.label == "pattern" else self.ahead or self.window
