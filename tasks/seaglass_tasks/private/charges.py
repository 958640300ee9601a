"""What a private run and its registered model say of the ledger."""

from seaglass.privacy.accounting.guarantee import LedgerEntry, round_up
from seaglass.privacy.accounting.ledger import Ledger
from seaglass_tasks.private.dataset_page import figures_of, update_page
from seaglass_tasks.runs.run import Run


def log_charges(run: Run, ledger: Ledger, entry: LedgerEntry, unfinished: bool = False) -> None:
    """Tell MLflow what the run and its dataset have spent. It is never called between draws."""
    account = ledger.account(entry.dataset)
    cost = account.cost_of(entry.run)
    if unfinished:  # it has no guarantee to state, so its ε is what it was charged
        run.log_metrics({"epsilon": cost.epsilon, "delta": cost.delta})
    run.log_tags({"privacy.dataset": account.dataset, "privacy.ledger_run": entry.run})
    arrived = run.log_now({"charged_epsilon": cost.epsilon} | figures_of(account))
    if arrived and (url := update_page(ledger, account.dataset)):
        run.log_link("Open the dataset's budget", url)
    run.log_model_tags(
        {
            "epsilon": round_up(run.metrics.get("epsilon", cost.epsilon)),
            "delta": f"{run.metrics.get('delta', cost.delta):g}",
            "dataset": account.dataset,
            "dataset_epsilon": round_up(account.spent.epsilon),
        }
    )
