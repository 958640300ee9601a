"""One dataset's part of the ledger: its runs, their total and its caps."""

from collections.abc import Sequence
from dataclasses import dataclass

from seaglass.errors import InputError
from seaglass.privacy.accounting.filter import RUN_DELTA, Cap, Cost, price, total
from seaglass.privacy.accounting.mechanisms import Mechanism

Draw = list[Mechanism]  # what one charge paid for
NOTHING = Cost(0.0, 0.0)


@dataclass(frozen=True)
class ChargedRun:
    """A run in the ledger. `cost` is what it adds to the total, and `link` its page in MLflow."""

    started: str
    cost: Cost
    draws: list[Draw]
    link: str | None = None


@dataclass(frozen=True)
class Account:
    """A dataset's `spent` and `cap`, each with an `epsilon` and a `delta`, and their history.

    `caps` holds every cap that was set, and `charged` every run by its name, both oldest first.
    """

    dataset: str
    caps: list[Cap]
    charged: dict[str, ChargedRun]

    @property
    def cap(self) -> Cap | None:
        """The cap in force."""
        return self.caps[-1] if self.caps else None

    @property
    def spent(self) -> Cost:
        """The sum over all runs, with those in progress. It does not depend on the cap."""
        return total(run.cost for run in self.charged.values())

    @property
    def runs(self) -> dict[str, list[Mechanism]]:
        """The mechanisms that each run has drawn."""
        return {
            name: [mechanism for draw in run.draws for mechanism in draw]
            for name, run in self.charged.items()
        }

    def cost_of(self, run: str) -> Cost:
        """What this run adds to the total: nothing if it is new."""
        return self.charged[run].cost if run in self.charged else NOTHING

    def cost_after(
        self, run: str, draw: Draw, budget: Cost | None = None, kept: Sequence[Draw] = ()
    ) -> Cost:
        """What a run will cost once it has made this draw.

        Its `budget` covers the draw and those that it has `kept`. Any other of its draws was
        lost, perhaps after somebody saw it, and is paid for on top.
        """
        lost = list(self.charged[run].draws) if run in self.charged else []
        for paid in kept:
            if paid in lost:
                lost.remove(paid)
        delta = budget.delta if budget else RUN_DELTA
        return total([budget or price(draw, delta), *(price(paid, delta) for paid in lost)])

    def check(self, run: str, cost: Cost) -> None:
        """Refuse to raise a run's cost to this, if the total would pass the cap."""
        if self.cap is None or self.cost_of(run).covers(cost):
            return
        after = total([cost, *(each.cost for name, each in self.charged.items() if name != run)])
        for symbol, field in [("ε", "epsilon"), ("δ", "delta")]:
            spent, wanted, most = (getattr(each, field) for each in (self.spent, after, self.cap))
            if wanted > most:
                remedy = "Raise the cap"
                if run in self.charged:
                    remedy = "A draw that was cut off is charged again. Raise the cap"
                elif spent < most:
                    remedy = f"Lower `{field}` to fit, or raise the cap"
                raise InputError(
                    f"This run would take the dataset {self.dataset!r} from {symbol} = {spent:g} "
                    f"to {wanted:g}, past its cap of {most:g}. {remedy} with `seaglass budget "
                    "cap` or the budget flow."
                )
