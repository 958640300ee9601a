"""A private run of any kind: each release is checked against ε, charged, and drawn once."""

from collections.abc import Callable, MutableMapping, Sequence
from itertools import groupby
from typing import Any

from seaglass.privacy.accounting.epsilon import check_budget, epsilon_of
from seaglass.privacy.accounting.filter import Cost
from seaglass.privacy.accounting.guarantee import Guarantee, LedgerEntry, today
from seaglass.privacy.accounting.ledger import Ledger
from seaglass.privacy.accounting.mechanisms import Mechanism, NoisySize
from seaglass.privacy.size import (
    largest_near_nothing,
    noisy_size,
    recount_mechanism,
    size_mechanism,
)

Release = dict[str, Any]  # noisy arrays, by name
Draws = MutableMapping[str, tuple[list[Mechanism], Release]]
Charges = tuple[Ledger, LedgerEntry]


class PrivateRun:
    """It stays in one process, the only one that draws noise. Its attributes may be published.

    `charges` names the ledger and the dataset that pay. `draws` holds the releases: one that
    outlives the process makes a retry free. Without `strict`, ε only guides the plan.

    The pace of private work depends on the data, so what the run has to say waits in `curve`,
    `metrics` and `summary` until that work is over.
    """

    def __init__(
        self,
        epsilon: float,
        delta: float,
        charges: Charges | None = None,
        draws: Draws | None = None,
        strict: bool = True,
    ) -> None:
        check_budget(epsilon, delta)
        self.epsilon, self.delta = epsilon, delta
        self.entry = charges[1] if charges else None
        self.mechanisms: list[Mechanism] = []
        self.metrics: dict[str, float] = {}
        self.summary: list[str] = []
        self._charges, self._strict = charges, strict
        self._draws: Draws = {} if draws is None else draws
        self._kept: list[list[Mechanism]] = []
        self._stages: list[list[Mechanism]] = []

    @property
    def spent(self) -> float:
        """The ε of the releases so far."""
        return epsilon_of(self.mechanisms, self.delta)

    @property
    def left(self) -> float:
        """The ε that counting has left for each disjoint part of the units."""
        return self.epsilon - sum(m.epsilon for m in self.mechanisms if isinstance(m, NoisySize))

    @property
    def curve(self) -> list[float]:
        """The ε after each stage that raised it."""
        return [spent for spent, _ in groupby(epsilon_of(s, self.delta) for s in self._stages)]

    def count(self, units: int, mechanism: NoisySize | None = None, name: str = "size") -> int:
        """The number of `units` with noise, by default for the usual share of ε."""
        noise = mechanism or size_mechanism(self.epsilon)
        return int(self.draw(name, [noise], lambda: {"size": noisy_size(units, noise)})["size"])

    def count_clearly(self, units: int, declared: int | None) -> int | None:
        """The same, or None if even a sharper count cannot tell them from nobody.

        Records that do not fit vanish silently, so only the count can tell that some are left.
        """
        counts = {
            "size": size_mechanism(self.epsilon, declared),
            "recount": recount_mechanism(self.epsilon),
        }
        for name, mechanism in counts.items():
            if (size := self.count(units, mechanism, name)) > largest_near_nothing(mechanism):
                return size
        self._draws.clear()  # the corrected run will be another, which counts anew
        return None

    def check(self, name: str, mechanisms: Sequence[Mechanism]) -> None:
        """Refuse a draw that would pass the dataset's cap, before the work that leads to it."""
        if self._charges and name not in self._draws:
            ledger, entry = self._charges
            account, budget = ledger.account(entry.dataset), self._budget(mechanisms)
            account.check(
                entry.run, account.cost_after(entry.run, list(mechanisms), budget, self._kept)
            )

    def draw(
        self, name: str, mechanisms: Sequence[Mechanism], make: Callable[[], Release]
    ) -> Release:
        """The noisy result that `make` gives. A retry gets the stored one, for free.

        Nothing of it may be shown until this returns: a lost draw is charged to the dataset,
        but is no part of the run's own ε.
        """
        if name not in self._draws:
            after = [*self.mechanisms, *mechanisms]
            if self._strict and epsilon_of(after, self.delta) > self.epsilon:
                raise RuntimeError(f"Drawing {name} would exceed the run's ε.")
            if self._charges:
                ledger, entry = self._charges
                ledger.charge(
                    entry.dataset, entry.run, mechanisms, self._budget(mechanisms), self._kept
                )
            self._draws[name] = list(mechanisms), make()
        paid, release = self._draws[name]
        self.mechanisms += paid
        self._kept.append(paid)
        self.note_spent()
        return release

    def note_spent(self, so_far: Sequence[Mechanism] = ()) -> None:
        """A point on the ε curve. `so_far` is the part of a draw in progress that has been made."""
        self._stages.append([*self.mechanisms, *so_far])

    def guarantee(self, method: str, unit: str, size: int) -> Guarantee:
        """What the releases so far promise each `unit`, for a run planned for `size` of them."""
        return Guarantee(
            method=method,
            unit=unit,
            epsilon=self.spent,
            delta=self.delta,
            size=size,
            mechanisms=self.mechanisms,
            ledger=self.entry,
            size_is="noisy",
            date=today(),
        )

    def _budget(self, mechanisms: Sequence[Mechanism]) -> Cost:
        """What the run asked for, unless it is not strict and this draw takes it further."""
        needed = epsilon_of([*self.mechanisms, *mechanisms], self.delta)
        return Cost(max(self.epsilon, needed), self.delta)
