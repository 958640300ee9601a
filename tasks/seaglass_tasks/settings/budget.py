"""The settings of the budget flow."""

from typing import ClassVar

from pydantic import Field

from seaglass_tasks.settings.form import TOP, FormSettings


class BudgetSettings(FormSettings):
    """Show what each dataset has spent, or set a dataset's cap."""

    flow: ClassVar[str] = "budget"
    placed = dict.fromkeys(["dataset", "epsilon", "delta", "by", "new"], TOP)

    dataset: str = Field(default="", max_length=200)
    """The name that runs give as their dataset. Leave it empty to show every dataset."""
    epsilon: float | None = None
    """A new cap on the sum of the dataset's ε. Leave it empty to change nothing."""
    delta: float | None = None
    """The cap on the sum of its δ. By default as before, and at first 0.001."""
    by: str = Field(default="", max_length=200)
    """Your name, which the ledger keeps with the cap. It is needed to set one."""
    new: bool = False
    """The dataset has had no run yet, though another has a similar name."""
