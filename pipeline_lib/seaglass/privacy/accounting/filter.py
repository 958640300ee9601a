"""A cap on many runs that holds however each was chosen."""

from collections.abc import Iterable, Sequence

from seaglass.privacy.accounting.epsilon import ORDERS, renyi_cost, renyi_to_epsilon
from seaglass.privacy.accounting.mechanisms import Mechanism
from seaglass.settings import Settings

Runs = Iterable[Sequence[Mechanism]]


class Cap(Settings):
    """The most that a dataset's runs may spend, and the Rényi order at which they add."""

    epsilon: float
    delta: float
    order: int

    @classmethod
    def of(cls, epsilon: float, delta: float) -> "Cap":
        """At the order that lets the most Gaussian noise through, whose cost grows as the order."""

        def room(order: int) -> float:
            conversion = renyi_to_epsilon([1], [order], delta) - 1
            return (epsilon - conversion) / order

        return cls(epsilon=epsilon, delta=delta, order=max(ORDERS, key=room))

    def spent(self, runs: Runs) -> float:
        """The ε of these runs together, as this cap counts it."""
        cost = sum(renyi_cost(run, self.order) for run in runs)
        return renyi_to_epsilon([cost], [self.order], self.delta)


def uncapped_total(runs: Runs, delta: float) -> float:
    """The ε of these runs at their best order. It is a bound if they were planned in advance."""
    runs = list(runs)
    costs = [sum(renyi_cost(run, order) for run in runs) for order in ORDERS]
    return renyi_to_epsilon(costs, ORDERS, delta)
