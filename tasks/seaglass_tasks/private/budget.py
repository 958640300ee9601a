"""Reading the ledger, and checking a run's claim, in words."""

import pandas as pd
from pydantic import ValidationError
from upath import UPath

from seaglass.errors import InputError
from seaglass.privacy.accounting.epsilon import epsilon_of
from seaglass.privacy.accounting.filter import uncapped_total
from seaglass.privacy.accounting.guarantee import Guarantee, round_up, spending
from seaglass.privacy.accounting.ledger import Account
from seaglass_tasks.private.ledger import open_ledger

DELTA = 1e-5  # at which a dataset without a cap is shown
TOLERANCE = 1e-6  # relative: another machine rounds differently


def describe_ledger() -> str:
    """A line for each dataset."""
    return "\n".join(map(describe_account, open_ledger().accounts())) or "The ledger is empty."


def describe_account(account: Account) -> str:
    """One dataset's runs, total and cap, on one line."""
    runs, cap = account.runs.values(), account.cap
    if cap:
        spent = f"ε = {round_up(cap.spent(runs))} of a cap of {cap.epsilon:g}"
        terms = f"δ = {cap.delta:g}, Rényi order {cap.order}"
    else:
        spent, terms = f"ε = {round_up(uncapped_total(runs, DELTA))}, no cap", f"δ = {DELTA:g}"
    return f"{account.dataset}: {len(runs)} run{'s' * (len(runs) != 1)}, {spent} ({terms})"


def describe_dataset(dataset: str) -> str:
    """One dataset's total, and a row for each run."""
    account = open_ledger().account(dataset)
    if not (account.runs or account.cap):
        raise InputError(f"The ledger has no dataset {dataset!r}. `seaglass budget` lists them.")
    delta = account.cap.delta if account.cap else DELTA
    rows = [
        {
            "started": account.started[run],
            "run": run,
            "ε alone": round_up(epsilon_of(mechanisms, delta)),
            "draws": "; ".join(mechanism.purpose for mechanism in mechanisms),
        }
        for run, mechanisms in account.runs.items()
    ]
    return "\n".join([describe_account(account), *_table(rows)])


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
