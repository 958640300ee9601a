"""The settings of the private flows, and of dp-sgd."""

import warnings
from typing import Any

from pydantic import Field

from seaglass.privacy.dp_sgd.options import DpSgd
from seaglass.privacy.options import Privacy
from seaglass.settings import Design, ReadOptions, Recorded
from seaglass_tasks.settings.form import TOP
from seaglass_tasks.settings.run import ClusterSettings, Location, RunSettings
from seaglass_tasks.settings.train import TableSettings

# `schema` was the name of a method in pydantic 1.
warnings.filterwarnings("ignore", 'Field name "schema" in "Terms" shadows')


class Terms(Privacy):
    """What a private run protects, what it may spend, and what it may take as public."""

    dataset: str = Field(min_length=1, max_length=200)
    """The name under which the ledger charges this run. Use one name for the same people."""
    public: Location | None = None
    """A table like DATA that is public. It gives the columns' kinds and scales; labels optional."""
    schema: Location | None = None  # type: ignore[assignment]
    """A YAML file that declares the columns' kinds and usual ranges, and the label's classes."""
    diagnostics: bool = False
    """Keep figures that are NOT private, apart from the run's folder."""
    draw_again: bool = False
    """Repeat a command that has finished, with new noise. The dataset is charged again."""
    dry_run: bool = False
    """Show how ε would be spent. It trains nothing and charges nothing."""


class PrivateSettings(ReadOptions, RunSettings, Design, Terms, Recorded, TableSettings):
    """What the private flows share."""

    reads = ("data", "test", "public", "schema", "static")
    private = True
    placed = dict.fromkeys(["label", "public"], TOP) | {"unit": "privacy"}

    test: Location | None = None
    """A public, labelled table for the scores. By default units are held out, for noisy scores."""
    static: Location | None = None
    """A table with a row for each subject. Private, but for the public and test subjects' rows."""

    @property
    def identity(self) -> dict[str, Any]:
        """Without `draw_again`, which asks for the same command once more."""
        return {name: value for name, value in super().identity.items() if name != "draw_again"}


class DpSgdSettings(ClusterSettings, DpSgd, PrivateSettings):
    """Train a differentially private model with DP-SGD."""

    flow = "dp-sgd"
