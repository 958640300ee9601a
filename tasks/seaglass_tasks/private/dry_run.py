"""How a private run would spend its ε."""

import logging
from collections.abc import Callable, Sequence

import pandas as pd
from prefect.artifacts import create_table_artifact

from seaglass.privacy.accounting.epsilon import epsilon_of
from seaglass.privacy.accounting.filter import Cost
from seaglass.privacy.accounting.guarantee import round_up, spending
from seaglass.privacy.accounting.mechanisms import Mechanism
from seaglass.privacy.inputs.public import Public
from seaglass.privacy.table_run import ASSUMED_SIZE, expected_mechanisms
from seaglass_tasks.private.ledger import open_ledger
from seaglass_tasks.settings.explain import RankingSettings
from seaglass_tasks.settings.private import PrivateSettings

logger = logging.getLogger("seaglass.privacy")


def preview(
    settings: PrivateSettings, public: Public, plan: Callable[[int, float], Sequence[Mechanism]]
) -> None:
    """The dry run. `plan(size, epsilon)` gives the method's mechanisms."""
    if not settings.size:
        logger.info("This assumes %s units. Give `size` for another number.", f"{ASSUMED_SIZE:,}")
    show_spending(settings, expected_mechanisms(settings, public, plan))


def show_spending(settings: PrivateSettings | RankingSettings, mechanisms: list[Mechanism]) -> None:
    """What these mechanisms would cost, and whether the dataset's cap has room for the run."""
    rows = spending(mechanisms, settings.delta)
    create_table_artifact(rows, description="How ε would be spent")
    logger.info("%s", pd.DataFrame(rows).to_string(index=False))
    total = round_up(epsilon_of(mechanisms, settings.delta))
    logger.info("In all ε = %s at δ = %g. Nothing was charged.", total, settings.delta)
    open_ledger().account(settings.dataset).check("dry run", Cost(settings.epsilon, settings.delta))
