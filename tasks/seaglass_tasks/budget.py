"""Steps of the budget flow."""

import logging

from prefect.artifacts import create_markdown_artifact
from prefect.runtime import flow_run

from seaglass.errors import InputError
from seaglass_tasks.private.budget import describe_account, find_account, set_cap
from seaglass_tasks.private.dataset_page import in_markdown, update_page
from seaglass_tasks.private.ledger import open_ledger
from seaglass_tasks.runs.names import name_run
from seaglass_tasks.runs.prefect_page import show_links
from seaglass_tasks.runs.urls import as_markdown
from seaglass_tasks.settings.budget import BudgetSettings
from seaglass_tasks.task import task

logger = logging.getLogger("seaglass.privacy")


@task
def change_cap(settings: BudgetSettings) -> None:
    """Set the cap, in the name that the form gives: a flow runs as its worker's user."""
    by = settings.by.strip()
    if not (settings.dataset and settings.epsilon is not None and by):
        raise InputError(
            "To set a cap, give `dataset`, `epsilon` and your name in `by`: the ledger keeps who "
            "set each cap."
        )
    signed = settings.model_copy(update={"by": f"{by} (Prefect run {flow_run.id})"})
    set_cap(open_ledger(), signed)


@task
def show_budgets(dataset: str) -> None:
    """Show every dataset's total, or one's runs and caps, and bring MLflow up to date."""
    name_run(f"budget of {dataset or 'every dataset'}")
    ledger, parts, links = open_ledger(), [], {}
    for account in [find_account(ledger, dataset)] if dataset else ledger.accounts():
        logger.info("%s", line := describe_account(account))
        parts.append(in_markdown(account) if dataset else as_markdown(line))
        if url := update_page(ledger, account.dataset):
            parts.append(f"[Open its budget in MLflow]({url})")
            links[f"Open the budget of {account.dataset}"] = url
    show_links(links)
    create_markdown_artifact("\n\n".join(parts) or "The ledger is empty.", description="Budgets")
