"""Show and set privacy budgets from Prefect's UI."""

from seaglass_flows.flow import flow
from seaglass_tasks.budget import change_cap, show_budgets
from seaglass_tasks.settings.budget import BudgetSettings


@flow
def budget(settings: BudgetSettings = BudgetSettings()) -> None:  # noqa: B008  # it is frozen
    """Show what each dataset has spent. With a dataset and an ε, set its cap first."""
    if settings.epsilon is not None or settings.delta is not None:
        change_cap(settings)
    show_budgets(settings.dataset)
