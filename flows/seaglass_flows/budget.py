"""`seaglass budget`: show, cap and verify privacy budgets."""

from cyclopts import App

app = App(name="budget", help="Show, cap and verify privacy budgets.")


@app.default
@app.command
def show(dataset: str | None = None) -> None:
    """Show what each dataset has spent, or each run of one dataset."""
    from seaglass_tasks.private import budget

    print(budget.describe_dataset(dataset) if dataset else budget.describe_ledger())


@app.command
def cap(dataset: str, *, epsilon: float, delta: float | None = None) -> None:
    """Refuse any run that would take a dataset past this ε. Earlier runs count.

    Args:
        dataset: The name that runs give as --dataset.
        epsilon: The most that all its runs may spend together.
        delta: By default 1e-5. It cannot change once a cap is set.
    """
    from seaglass_tasks.private import budget
    from seaglass_tasks.private.ledger import open_ledger

    print(budget.describe_account(open_ledger().set_cap(dataset, epsilon, delta)))


@app.command
def verify(run: str, /) -> None:
    """Recompute a run's ε from its privacy.json, without the data or the ledger.

    Args:
        run: The run's folder, or its privacy.json.
    """
    from seaglass_tasks.private import budget

    print(budget.verify(run))
