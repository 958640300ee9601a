"""A run whose every release is charged first, drawn once, and stated at the end."""

import logging
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from prefect.context import FlowRunContext
from upath import UPath

from seaglass.errors import InputError
from seaglass.privacy import held_out
from seaglass.privacy.accounting.epsilon import epsilon_of
from seaglass.privacy.accounting.guarantee import LedgerEntry, round_up
from seaglass.privacy.accounting.mechanisms import RECORDS, Mechanism
from seaglass.privacy.inputs.intake import PrivateData
from seaglass.privacy.inputs.public import Public
from seaglass.privacy.size import largest_near_nothing, noisy_size
from seaglass_tasks.private.allowance import Allowance
from seaglass_tasks.private.inputs import load_private
from seaglass_tasks.private.ledger import Ledger
from seaglass_tasks.runs.contents import remove_work
from seaglass_tasks.runs.home import work_root
from seaglass_tasks.runs.run import Run, open_run
from seaglass_tasks.runs.storage import (
    digest,
    fingerprint,
    is_local,
    read_json,
    remove,
    write_json,
    writing,
)
from seaglass_tasks.settings.private import PrivateSettings

logger = logging.getLogger("seaglass.privacy")
Arrays = dict[str, NDArray]


class PrivateRun:
    """It stays in the flow's process, the only one that draws noise.

    `training`, `held_out` and `key` are private; the other attributes may be published, once the
    private work is over. How long each part of that work takes depends on the data, so no part
    is a Prefect task, and what it has to say waits in `curve`, `metrics` and `summary`.
    """

    def __init__(
        self,
        run: Run,
        settings: PrivateSettings,
        public: Public,
        data: PrivateData,
        ledger: Ledger,
        allowance: Allowance,
    ) -> None:
        self.run, self.settings, self.public = run, settings, public
        self.ledger, self.allowance = ledger, allowance
        self.mechanisms: list[Mechanism] = []
        self.curve: list[float] = []  # ε as it was spent
        self.metrics: dict[str, float] = {}
        self.summary: list[str] = []

        kept = run.work / "secret.json"
        if not (secret := read_json(kept)):
            secret = {"run": secrets.token_hex(16), "key": secrets.token_hex(32)}
            write_json(kept, secret | {"settings": digest(settings.identity)})
        self.entry = LedgerEntry(dataset=settings.dataset, run=secret["run"])
        self.key = bytes.fromhex(secret["key"])

        aside = np.zeros(len(data.units), bool)
        if allowance.holds_out:
            aside = data.places(self.key, "held out") < held_out.SHARE
        self.training, self.held_out = data.take(~aside), data.take(aside)

        counted = self._count(data)
        self.units = settings.size or counted
        self.size = allowance.training_size(self.units)
        """The number of training units to plan for."""
        self.epsilon = self.allowance.epsilon
        """What the method may spend."""

    def is_drawn(self, name: str) -> bool:
        return self._stored(name).exists()

    def draw(
        self, name: str, mechanisms: Sequence[Mechanism], make: Callable[[], Arrays]
    ) -> Arrays:
        """The noisy result that `make` gives. A retry gets the stored one, for free.

        Nothing of it may be shown until this returns: a lost draw is charged to the dataset,
        but is no part of the run's own ε.
        """
        if not self.is_drawn(name):
            if self._spent(mechanisms) > self.settings.epsilon:
                raise RuntimeError(f"Drawing {name} would exceed the run's ε.")
            self.ledger.charge(self.entry.dataset, self.entry.run, mechanisms)
            drawn: dict[str, Any] = make()
            with writing(self._stored(name)) as file:
                np.savez(file, _mechanisms=RECORDS.dump_json(list(mechanisms)), **drawn)
        with self._stored(name).open("rb") as file:
            arrays = dict(np.load(file))
        self.mechanisms += RECORDS.validate_json(arrays.pop("_mechanisms").item())
        self.note_spent()
        return arrays

    def note_spent(self, so_far: Sequence[Mechanism] = ()) -> None:
        """A point on the ε curve. `so_far` is the part of a draw in progress that has been made."""
        if [spent := self._spent(so_far)] != self.curve[-1:]:
            self.curve.append(spent)

    def keep_diagnostics(self, figures: dict[str, Any]) -> UPath:
        """Write figures that ε does not cover, and return their folder, which outlives the run."""
        folder = work_root() / f"diagnostics-{self.entry.run}"
        if is_local(folder):
            folder.mkdir(mode=0o700, exist_ok=True)
        warning = "NOT PRIVATE. No ε covers these figures. Protect them as the data itself."
        write_json(folder / "NOT-PRIVATE.json", {"warning": warning} | figures)
        logger.info("The diagnostics, which are NOT private, are in %s.", folder)
        return folder

    def _count(self, data: PrivateData) -> int:
        """The noisy number of units. Records that do not fit vanish silently, so it may be 0."""

        def counted(name: str) -> int | None:
            count = self.allowance.counts[-1]
            drawn = self.draw(
                name, [count], lambda: {"size": np.array(noisy_size(data.size, count))}
            )
            return int(drawn["size"]) if drawn["size"] > largest_near_nothing(count) else None

        if size := counted("size"):
            return size
        self.allowance = self.allowance.with_recount()
        if size := counted("recount"):
            return size
        remove(self.run.work / "draws")  # the corrected run will be another, which counts anew
        raise InputError(self._nobody_fits())

    def _nobody_fits(self) -> str:
        settings, label = self.settings, self.public.schema.label
        source = settings.schema or settings.public or settings.test
        expected = f"one of {label.classes}" if label.classes else "a number"
        most = largest_near_nothing(self.allowance.counts[-1])
        return (
            f"By a noisy count, at most {most:,} units of the private table fit the schema from "
            f"{source}, and perhaps none. A unit needs a {label.name!r} that is {expected}, and a "
            f"{settings.time!r} that can be read: dates such as 13/02/2020 need `date_order`. "
            "Correct the schema or the table; one that really is so small needs a larger "
            f"`epsilon`. Nothing was trained, and counting cost ε = {round_up(self._spent([]))}."
        )

    def _spent(self, more: Sequence[Mechanism]) -> float:
        return epsilon_of([*self.mechanisms, *more], self.settings.delta)

    def _stored(self, name: str) -> UPath:
        return self.run.work / "draws" / f"{name}.npz"


@contextmanager
def open_private_run(settings: PrivateSettings, public: Public) -> Iterator[PrivateRun]:
    """Check what can be checked for free, then open the run and count its units."""
    ledger, allowance = Ledger(), Allowance.of(settings, public)
    account = ledger.account(settings.dataset)
    command = _command(settings, account.dataset)
    if not settings.draw_again and (folder := ledger.folder_of(command)):
        raise InputError(
            f"This command has already finished, and its model went to {folder}. Use that, or add "
            f"`draw_again` to train with new noise and charge {account.dataset!r} another "
            f"ε = {settings.epsilon:g}. Add it too if DATA has changed, since no record of its "
            "content is kept."
        )
    if not _may_be_a_retry(settings):
        # The plan waits for the count, but one Gaussian of the same ε costs about the least.
        account.check("new", [*allowance.counts, allowance.scores])
    data = load_private(settings, public)
    title = f"{settings.architecture} on {settings.dataset} at ε = {settings.epsilon:g}"
    with open_run(settings, title) as run:
        try:
            yield PrivateRun(run, settings, public, data, ledger, allowance)
        except InputError:
            if not (run.work / "draws").exists():  # nothing was paid for, so nothing need stay
                remove_work(run.folder)
            raise
    ledger.record_finished(command, str(run.folder))


def _command(settings: PrivateSettings, dataset: str) -> str:
    """Names a command without reading DATA: a refusal would else tell whether DATA had changed."""
    public = [fingerprint([at]) for at in (settings.public, settings.test, settings.schema) if at]
    context = FlowRunContext.get()
    assert context and context.flow_run
    # A schedule asks for a new draw at each of its times.
    due = context.flow_run.auto_scheduled and str(context.flow_run.expected_start_time)
    data = str(UPath(settings.data).resolve())
    return digest([settings.identity | {"dataset": dataset}, data, public, due])


def _may_be_a_retry(settings: PrivateSettings) -> bool:
    """A retry may need no new draw, so a full cap must not stop it at the door."""
    kept = (read_json(path) or {} for path in work_root().glob("*/secret.json"))
    return any(secret.get("settings") == digest(settings.identity) for secret in kept)
