"""How a private run's ε divides between counting, training and the scores."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import pandas as pd
from prefect.artifacts import create_table_artifact

from seaglass.data.columns import Label
from seaglass.privacy import held_out
from seaglass.privacy.accounting.epsilon import epsilon_of
from seaglass.privacy.accounting.guarantee import round_up, spending
from seaglass.privacy.accounting.mechanisms import Gaussian, Mechanism, NoisySize
from seaglass.privacy.inputs.public import Public
from seaglass.privacy.size import recount_mechanism, size_mechanism
from seaglass_tasks.private.ledger import Ledger
from seaglass_tasks.settings.private import PrivateSettings

logger = logging.getLogger("seaglass.privacy")
ASSUMED_SIZE = 10_000  # for a dry run, which may not count


@dataclass(frozen=True)
class Allowance:
    """It follows from the settings, and from whether the units had to be counted again."""

    settings: PrivateSettings
    label: Label
    holds_out: bool
    counts: list[NoisySize]

    @classmethod
    def of(cls, settings: PrivateSettings, public: Public) -> "Allowance":
        count = size_mechanism(settings.epsilon, settings.size)
        return cls(settings, public.schema.label, public.test is None, [count])

    def with_recount(self) -> "Allowance":
        return replace(self, counts=[*self.counts, recount_mechanism(self.settings.epsilon)])

    @property
    def epsilon(self) -> float:
        """What is left for training. The held-out units are others, so they get as much again."""
        return self.settings.epsilon - epsilon_of(self.counts, self.settings.delta)

    @property
    def scores(self) -> Gaussian:
        return held_out.scores_mechanism(self.label, self.epsilon, self.settings.delta)

    def training_size(self, size: int) -> int:
        return max(1, round(size * (1 - held_out.SHARE))) if self.holds_out else size


def preview(
    settings: PrivateSettings, public: Public, plan: Callable[[int, float], Sequence[Mechanism]]
) -> None:
    """The dry run. `plan(size, epsilon)` gives the method's mechanisms."""
    allowance = Allowance.of(settings, public)
    size = allowance.training_size(settings.size or ASSUMED_SIZE)
    mechanisms: list[Mechanism] = [*allowance.counts, *plan(size, allowance.epsilon)]
    mechanisms += [allowance.scores] * allowance.holds_out
    rows = spending(mechanisms, settings.delta)
    create_table_artifact(rows, description="How ε would be spent")
    logger.info("%s", pd.DataFrame(rows).to_string(index=False))
    if not settings.size:
        logger.info("This assumes %s units. Give `size` for another number.", f"{ASSUMED_SIZE:,}")
    total = round_up(epsilon_of(mechanisms, settings.delta))
    logger.info("In all ε = %s at δ = %g. Nothing was charged.", total, settings.delta)
    Ledger().account(settings.dataset).check("dry run", mechanisms)
