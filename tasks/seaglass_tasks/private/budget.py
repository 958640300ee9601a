"""Reading the ledger, and checking a run's claim, in words."""

import pandas as pd
from pydantic import ValidationError
from upath import UPath

from seaglass.errors import InputError
from seaglass.privacy.accounting.account import Account
from seaglass.privacy.accounting.guarantee import Guarantee, round_up, spending
from seaglass.privacy.accounting.ledger import Ledger
from seaglass_tasks.settings.budget import BudgetSettings

TOLERANCE = 1e-6  # relative: another machine rounds differently


def find_account(ledger: Ledger, dataset: str) -> Account:
    """The account of a dataset that has a run or a cap."""
    account = ledger.account(dataset)
    if not (account.charged or account.cap):
        near = ledger.near_match(dataset)
        hint = f"Did you mean {near!r}?" if near else "Leave the name out to list them."
        raise InputError(f"The ledger has no dataset {dataset!r}. {hint}")
    return account


def set_cap(ledger: Ledger, settings: BudgetSettings) -> Account:
    """Cap a dataset, unless its name looks like a slip that would leave the real one uncapped."""
    assert settings.epsilon is not None
    if not settings.new and (near := ledger.near_match(settings.dataset)):
        raise InputError(
            f"The ledger has no dataset {settings.dataset!r}. Did you mean {near!r}? "
            "To cap a dataset that has had no run yet, add `new`."
        )
    return ledger.set_cap(settings.dataset, settings.epsilon, settings.delta, settings.by)


def describe_ledger(ledger: Ledger) -> str:
    """A line for each dataset."""
    return "\n".join(map(describe_account, ledger.accounts())) or "The ledger is empty."


def describe_account(account: Account) -> str:
    """One dataset's runs, total and cap, on one line."""
    runs, spent, cap = len(account.charged), account.spent, account.cap
    epsilon, delta = f"ε = {round_up(spent.epsilon)}", f"δ = {spent.delta:g}"
    figures = (
        f"{epsilon} of a cap of {cap.epsilon:g}, {delta} of {cap.delta:g}"
        if cap
        else f"{epsilon}, {delta}, no cap"
    )
    return f"{account.dataset}: {runs} run{'s' * (runs != 1)}, {figures}"


def describe_dataset(account: Account) -> str:
    """One dataset's total, and a row for each run and each cap."""
    tables = [*_table(run_rows(account)), *_table(cap_rows(account))]
    return "\n".join([describe_account(account), *tables])


def run_rows(account: Account) -> list[dict[str, str]]:
    """A row of text for each run, oldest first."""
    drawn = account.runs
    return [
        {
            "started": run.started,
            "run": name,
            "ε": round_up(run.cost.epsilon),
            "δ": f"{run.cost.delta:g}",
            "draws": "; ".join(mechanism.purpose for mechanism in drawn[name]) or "none yet",
        }
        for name, run in account.charged.items()
    ]


def cap_rows(account: Account) -> list[dict[str, str]]:
    """A row of text for each cap that was set, oldest first."""
    return [
        {
            "cap set": cap.time or "not recorded",
            "by": cap.by or "not recorded",
            "ε": f"{cap.epsilon:g}",
            "δ": f"{cap.delta:g}",
        }
        for cap in account.caps
    ]


def verify(location: str) -> str:
    """Recompute the ε in a run's privacy.json, and refuse one that claims less."""
    path = UPath(location)
    path = path / "privacy.json" if path.is_dir() else path
    try:
        guarantee = Guarantee.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        raise InputError(f"There is no {path}. Give a private run's folder.") from None
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(
            f"{path} is not a privacy.json that this Seaglass can read: "
            f"{'.'.join(map(str, fault['loc']))} {fault['msg']}."
        ) from None
    found = guarantee.recomputed_epsilon()
    if found > guarantee.epsilon * (1 + TOLERANCE):
        raise InputError(
            f"{path} claims ε = {round_up(guarantee.epsilon)}, but its mechanisms cost "
            f"{round_up(found)}. Do not rely on its claim."
        )
    verdict = (
        f"Verified: its mechanisms cost ε = {round_up(found)} at δ = {guarantee.delta:g}, for "
        f"adding or removing one {guarantee.unit!r}. It claims {round_up(guarantee.epsilon)}."
    )
    return "\n".join([*_table(spending(guarantee.mechanisms, guarantee.delta)), verdict])


def _table(rows: list[dict[str, str]]) -> list[str]:
    return pd.DataFrame(rows).to_string(index=False).splitlines() if rows else []
