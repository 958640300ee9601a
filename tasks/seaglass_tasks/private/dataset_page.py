"""A dataset's page in MLflow: a run in an experiment of budgets, which mirrors the ledger."""

import logging
import time
from datetime import datetime
from typing import Any

from seaglass.errors import InputError
from seaglass.privacy.accounting.account import Account
from seaglass.privacy.accounting.filter import total
from seaglass.privacy.accounting.ledger import Ledger
from seaglass_tasks.private.budget import cap_rows, describe_account, run_rows
from seaglass_tasks.runs.storage import digest
from seaglass_tasks.runs.tracking import create_experiment, mlflow, page_of, reaching_mlflow
from seaglass_tasks.runs.urls import as_markdown

logger = logging.getLogger("seaglass.privacy")
EXPERIMENT = "seaglass-budgets"
KEY = "privacy.dataset_key"  # a hash, since a name's quotes would break a search
DESCRIPTION_LENGTH = 8000  # the most that MLflow keeps of a tag


def figures_of(account: Account) -> dict[str, float]:
    """The dataset's totals and caps, by their names in MLflow."""
    figures = {"dataset_epsilon": account.spent.epsilon, "dataset_delta": account.spent.delta}
    if cap := account.cap:
        figures |= {"cap_epsilon": cap.epsilon, "cap_delta": cap.delta}
    return figures


def in_markdown(account: Account, latest: int | None = None) -> str:
    """The total, then the runs with their links and the caps: the `latest` of each, or all."""
    # Lists, since MLflow draws a table's cells with no space between them.
    runs = [
        f"- {row['started']}: **ε = {row['ε']}**, δ = {row['δ']}, by "
        + (f"[run {row['run'][:8]}]({run.link})" if run.link else f"run {row['run'][:8]}")
        for row, run in zip(run_rows(account), account.charged.values(), strict=True)
    ]
    caps = [
        f"- {row['cap set']}: **ε = {row['ε']}**, δ = {row['δ']}, by {as_markdown(row['by'])}"
        for row in cap_rows(account)
    ]
    parts = [as_markdown(describe_account(account))]
    for heading, lines in [("Spent", runs), ("Caps set", caps)]:
        if lines:
            parts += [f"{heading}, latest first:", "\n".join(lines[::-1][:latest])]
    if latest is not None and latest < max(len(runs), len(caps)):
        parts.append("The artifact budget.md has the earlier ones.")
    return "\n\n".join(parts)


def update_page(ledger: Ledger, dataset: str) -> str | None:
    """Bring the page up to date, and give its address. An outage is only a warning."""
    try:
        with reaching_mlflow() as client:  # its lock keeps an older total from landing last
            account = ledger.account(dataset)
            return _update(client, account) if account.charged or account.cap else None
    except InputError as error:
        logger.warning("The ledger is right, but its copy in %s is behind. %s", EXPERIMENT, error)
        return None


def _update(client: Any, account: Account) -> str:
    found = client.get_experiment_by_name(EXPERIMENT)
    if found and found.lifecycle_stage != "active":
        raise InputError(f"Restore it: mlflow experiments restore -x {found.experiment_id}")
    experiment = found.experiment_id if found else create_experiment(client, EXPERIMENT)
    key = digest(account.dataset)
    pages = client.search_runs([experiment], f"tags.`{KEY}` = '{key}'", order_by=["start_time"])
    page = pages[0] if pages else client.create_run(experiment, None, {KEY: key}, account.dataset)
    run_id = page.info.run_id

    if not figures_of(account).items() <= page.data.metrics.items():
        history = client.get_metric_history(run_id, "dataset_epsilon")
        points = [] if history else _earlier_totals(account)
        points.append((time.time(), figures_of(account)))
        metrics = [
            mlflow.entities.Metric(name, value, int(seconds * 1000), step)
            for step, (seconds, figures) in enumerate(points, len(history))
            for name, value in figures.items()
        ]
        client.log_batch(run_id, metrics)
    shorter = (in_markdown(account, latest) for latest in range(20, -1, -1))
    description = next(text for text in shorter if len(text) <= DESCRIPTION_LENGTH)
    client.set_tag(run_id, "mlflow.note.content", description)
    client.log_text(run_id, in_markdown(account), "budget.md")
    client.set_terminated(run_id)
    return page_of(experiment, run_id)


def _earlier_totals(account: Account) -> list[tuple[float, dict[str, float]]]:
    """For a new page: the total after each run but the last, at the time of its start."""
    spent, points = total([]), []
    for run in list(account.charged.values())[:-1]:
        spent = total([spent, run.cost])
        figures = {"dataset_epsilon": spent.epsilon, "dataset_delta": spent.delta}
        points.append((datetime.fromisoformat(run.started).timestamp(), figures))
    return points
