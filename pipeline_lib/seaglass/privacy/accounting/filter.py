"""What runs cost together, and the cap on that.

Users choose a run after seeing the last. Adding up the ε and the δ that each run fixed before it
drew stays valid under such choices (Rogers, Roth, Ullman and Vadhan 2016).
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal

from seaglass.privacy.accounting.epsilon import epsilon_of
from seaglass.privacy.accounting.mechanisms import Mechanism, NoisySize

RUN_DELTA = 1e-5  # at which a draw is priced if its run named no δ
CAP_DELTA = 1e-3  # room for a hundred such runs


@dataclass(frozen=True)
class Cost:
    """An ε and a δ."""

    epsilon: float
    delta: float

    def covers(self, other: "Cost") -> bool:
        """Whether neither figure of `other` is larger."""
        return other.epsilon <= self.epsilon and other.delta <= self.delta


@dataclass(frozen=True)
class Cap(Cost):
    """The most that a dataset's runs may spend together, with who set it and when, if known."""

    by: str | None = None
    time: str | None = None


def total(costs: Iterable[Cost]) -> Cost:
    """The sums, in decimal, so that three runs at 0.1 fit a cap of 0.3."""
    epsilon = delta = Decimal(0)
    for cost in costs:
        epsilon += Decimal(str(cost.epsilon))
        delta += Decimal(str(cost.delta))
    return Cost(float(epsilon), float(delta))


def price(mechanisms: Sequence[Mechanism], delta: float) -> Cost:
    """What these cost on their own. Noisy counts need no δ."""
    return Cost(epsilon_of(mechanisms, delta), 0.0 if only_counts(mechanisms) else delta)


def only_counts(mechanisms: Sequence[Mechanism]) -> bool:
    """Whether these release no more than the number of units."""
    return all(isinstance(mechanism, NoisySize) for mechanism in mechanisms)
