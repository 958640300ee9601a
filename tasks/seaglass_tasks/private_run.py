"""A run whose every release is charged first, drawn once, and stated at the end."""

import logging
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from upath import UPath

from seaglass.errors import InputError
from seaglass.models.model import Model
from seaglass.models.scores import scores
from seaglass.privacy import held_out
from seaglass.privacy.accounting import epsilon_of
from seaglass.privacy.guarantee import Guarantee, LedgerEntry
from seaglass.privacy.intake import PrivateData
from seaglass.privacy.mechanisms import RECORDS, Mechanism
from seaglass.privacy.public import Public
from seaglass.privacy.size import noisy_size
from seaglass_tasks.home import work_root
from seaglass_tasks.ledger import Ledger
from seaglass_tasks.private_inputs import Allowance, load_private
from seaglass_tasks.private_report import write_statement
from seaglass_tasks.run import Run, open_run
from seaglass_tasks.sealed import sealed
from seaglass_tasks.settings.private import PrivateSettings
from seaglass_tasks.storage import digest, is_local, read_json, remove, write_json, writing
from seaglass_tasks.task import task

logger = logging.getLogger("seaglass.privacy")
Arrays = dict[str, NDArray]


class PrivateRun:
    """It stays in the flow's process, the only one that draws noise.

    `training`, `held_out` and `key` are private; the other attributes may be published.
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

        self.units = settings.size or int(
            self.draw(
                "size",
                allowance.count,
                lambda: {"size": np.array(noisy_size(data.size, *allowance.count))},
            )["size"]
        )
        self.size = allowance.training_size(self.units)
        """The number of training units to plan for."""
        self.epsilon = allowance.epsilon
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
        self.log_spent()
        return arrays

    def log_spent(self, so_far: Sequence[Mechanism] = ()) -> None:
        """A point on the ε curve. `so_far` is the part of a draw in progress that has been made."""
        if [spent := self._spent(so_far)] != self.curve[-1:]:
            self.run.log_curve(len(self.curve), {"epsilon": spent})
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

    def _spent(self, more: Sequence[Mechanism]) -> float:
        return epsilon_of([*self.mechanisms, *more], self.settings.delta)

    def _stored(self, name: str) -> UPath:
        return self.run.work / "draws" / f"{name}.npz"


@contextmanager
def open_private_run(settings: PrivateSettings, public: Public) -> Iterator[PrivateRun]:
    """Check what can be checked for free, then open the run and count its units."""
    ledger, allowance = Ledger(), Allowance(settings, public)
    account = ledger.account(settings.dataset)
    if not _may_be_a_retry(settings):
        # The plan waits for the count, but one Gaussian of the same ε costs about the least.
        account.check("new", [*allowance.count, allowance.scores])
    data = load_private(settings, public)
    title = f"{settings.architecture} on {settings.dataset} at ε = {settings.epsilon:g}"
    with open_run(settings, title) as run:
        try:
            yield PrivateRun(run, settings, public, data, ledger, allowance)
        except InputError:
            if not (run.work / "draws").exists():  # nothing was paid for, so nothing need stay
                remove(run.work)
                remove(run.folder / "_work")
            raise


@task
@sealed
def release(private: PrivateRun, model: Model, method: str) -> None:
    """Score the private model, save it, and state its guarantee in the folder and in MLflow."""
    run, settings, label = private.run, private.settings, model.schema.label
    if private.public.test is not None:
        found = scores(model.network, private.public.test, label)
    else:
        noise = private.allowance.scores
        sums = private.draw(
            "scores",
            [noise],
            lambda: {"sums": held_out.noisy_sums(model.network, private.held_out, label, noise)},
        )["sums"]
        found = held_out.scores_from(sums, label, noise.noise)
        run.log_summary(
            "The scores are noisy estimates from held-out units."
            if found
            else "Too few units were held out for a score to show through the noise. Give --test."
        )
    guarantee = Guarantee(
        method=method,
        unit=settings.unit or model.schema.subject,
        epsilon=epsilon_of(private.mechanisms, settings.delta),
        delta=settings.delta,
        size=private.units,
        mechanisms=private.mechanisms,
        ledger=private.entry,
    )
    model.save(run.folder / "model")
    run.log_model(settings.model_name or f"{label.name}-{settings.flow}-{settings.architecture}")
    run.log_metrics({f"test_{name}": score for name, score in found.items()})
    run.log_metrics({"epsilon": guarantee.epsilon, "delta": guarantee.delta})
    write_statement(run, guarantee, private.curve)


def _may_be_a_retry(settings: PrivateSettings) -> bool:
    """A retry may need no new draw, so a full cap must not stop it at the door."""
    kept = (read_json(path) or {} for path in work_root().glob("*/secret.json"))
    return any(secret.get("settings") == digest(settings.identity) for secret in kept)
