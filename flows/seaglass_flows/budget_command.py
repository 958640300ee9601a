"""`seaglass budget`: show, cap and verify privacy budgets."""

from typing import Annotated

from cyclopts import App, Parameter

from seaglass_tasks.settings.budget import BudgetSettings

app = App(name="budget", help="Show, cap and verify privacy budgets.")


@app.default
@app.command
def show(dataset: str | None = None) -> None:
    """Show what each dataset has spent, or each run of one dataset."""
    from seaglass.privacy.accounting.ledger import Ledger
    from seaglass_tasks.private import budget

    if dataset:
        print(budget.describe_dataset(budget.find_account(Ledger(), dataset)))
    else:
        print(budget.describe_ledger(Ledger()))


@app.command
def cap(
    dataset: str,
    *,
    epsilon: float,
    delta: float | None = None,
    by: str | None = None,
    new: Annotated[bool, Parameter(negative="")] = False,
) -> None:
    """Refuse any run that would take a dataset past this ε. Earlier runs count.

    Args:
        dataset: The name that runs give as --dataset.
        epsilon: The most that all its runs may spend together.
        delta: The most that their δ may add up to. By default as before, and at first 1e-3.
        by: Who sets it, for the ledger's record. By default your user name.
        new: The dataset has had no run yet, though another has a similar name.
    """
    from seaglass.privacy.accounting.ledger import Ledger
    from seaglass_tasks.private import budget
    from seaglass_tasks.private.dataset_page import update_page

    ledger = Ledger()
    settings = BudgetSettings(dataset=dataset, epsilon=epsilon, delta=delta, by=by or "", new=new)
    print(budget.describe_account(budget.set_cap(ledger, settings)))
    update_page(ledger, dataset)


@app.command
def verify(run: str, /) -> None:
    """Recompute a run's ε from its privacy.json, without the data or the ledger.

    Args:
        run: The run's folder, or its privacy.json.
    """
    from seaglass_tasks.private import budget

    print(budget.verify(run))
