"""Opening a flow's private run: what is refused for free, and what a retry finds again."""

import logging
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from prefect.context import FlowRunContext
from upath import UPath

from seaglass.errors import InputError
from seaglass.privacy.accounting.epsilon import check_budget
from seaglass.privacy.accounting.filter import Cost
from seaglass.privacy.accounting.guarantee import LedgerEntry
from seaglass.privacy.accounting.ledger import Ledger
from seaglass.privacy.inputs.intake import PrivateData
from seaglass.privacy.inputs.public import Public
from seaglass.privacy.inputs.reader import PrivateReader
from seaglass.privacy.run import Charges
from seaglass.privacy.table_run import TableRun
from seaglass_tasks.private.charges import log_charges
from seaglass_tasks.private.draws import StoredDraws
from seaglass_tasks.private.inputs import reader_of
from seaglass_tasks.private.ledger import open_ledger
from seaglass_tasks.runs.contents import remove_work
from seaglass_tasks.runs.home import work_root
from seaglass_tasks.runs.run import Run, open_run
from seaglass_tasks.runs.storage import (
    digest,
    fingerprint,
    read_json,
    write_json,
)
from seaglass_tasks.settings.private import PrivateSettings
from seaglass_tasks.settings.run import RunSettings

logger = logging.getLogger("seaglass.privacy")


@dataclass(frozen=True)
class Admitted:
    """A command that passed the free checks. `dataset` is spelt as in the ledger."""

    settings: RunSettings
    ledger: Ledger
    dataset: str
    budget: Cost
    command: str


@dataclass(frozen=True)
class Paying:
    """What a `PrivateRun` needs, all the same for a retry. `key` is a secret for keyed hashes."""

    charges: Charges
    draws: StoredDraws
    key: bytes


@contextmanager
def open_private_run(
    settings: PrivateSettings, public: Public, read: Callable[[PrivateReader], PrivateData]
) -> Iterator[tuple[Run, TableRun]]:
    """Check what can be checked for free, `read` DATA, open a run, and count its units."""
    admitted = admit(settings, [settings.public, settings.test, settings.schema])
    data = read(reader_of(settings, public))
    title = f"{settings.architecture} on {admitted.dataset} at ε = {settings.epsilon:g}"
    with open_charged_run(admitted, title) as (run, paying):
        yield run, TableRun(settings, public, data, paying.key, paying.charges, paying.draws)


def admit(settings: Any, public: Sequence[str | UPath | None]) -> Admitted:
    """Refuse a finished command, or one that the cap has no room for, without reading DATA.

    `settings` is a `RunSettings` with `data`, `static`, `dataset`, `epsilon`, `delta` and
    `draw_again`. `public` locates the other inputs, whose content tells commands apart.
    """
    check_budget(settings.epsilon, settings.delta)
    ledger, budget = open_ledger(), Cost(settings.epsilon, settings.delta)
    account = ledger.account(settings.dataset)
    command = _command(settings, account.dataset, public)
    if not settings.draw_again and (folder := ledger.folder_of(command)):
        raise InputError(
            f"This command has already finished, and its results went to {folder}. Use those, or "
            f"add `draw_again` to run with new noise and charge {account.dataset!r} another "
            f"ε = {settings.epsilon:g}. Add it too if DATA has changed, since no record of its "
            "content is kept."
        )
    if not _may_be_a_retry(settings):
        account.check("new", budget)
    if near := ledger.near_match(account.dataset):
        logger.warning("%r starts a new budget, apart from that of %r.", account.dataset, near)
    return Admitted(settings, ledger, account.dataset, budget, command)


@contextmanager
def open_charged_run(
    admitted: Admitted, title: str, models: Sequence[UPath] = (), state: str = ""
) -> Iterator[tuple[Run, Paying]]:
    """As `open_run`, with the run's budget reserved, and MLflow told what the ledger holds."""
    settings, ledger, dataset = admitted.settings, admitted.ledger, admitted.dataset
    with open_run(settings, title, models, state, shown={"dataset": dataset}) as run:
        (entry, key), draws = _secrets(run, settings, dataset), StoredDraws(run.work / "draws")
        try:
            with ledger.reserving(dataset, entry.run, admitted.budget, run.url):
                log_charges(run, ledger, entry)  # now too, since a killed run says nothing more
                yield run, Paying((ledger, entry), draws, key)
        except BaseException as error:
            log_charges(run, ledger, entry, unfinished=True)
            if isinstance(error, InputError) and not draws:  # nothing paid for need stay
                remove_work(run.folder)
            raise
        log_charges(run, ledger, entry)
    ledger.record_finished(admitted.command, str(run.folder))


def _secrets(run: Run, settings: RunSettings, dataset: str) -> tuple[LedgerEntry, bytes]:
    """The run's name in the ledger and its hash key, both the same for a retry."""
    kept = run.work / "secret.json"
    if not (secret := read_json(kept)):
        secret = {"run": LedgerEntry.new(dataset).run, "key": secrets.token_hex(32)}
        write_json(kept, secret | {"settings": digest(settings.identity)})
    return LedgerEntry(dataset=dataset, run=secret["run"]), bytes.fromhex(secret["key"])


def _command(settings: Any, dataset: str, public: Sequence[str | UPath | None]) -> str:
    """Names a command without reading DATA: a refusal would else tell whether DATA had changed."""
    contents = [fingerprint([at]) for at in public if at]
    context = FlowRunContext.get()
    assert context and context.flow_run
    # A schedule asks for a new draw at each of its times.
    due = context.flow_run.auto_scheduled and str(context.flow_run.expected_start_time)
    private = [str(UPath(at).resolve()) for at in (settings.data, settings.static) if at]
    return digest([settings.identity | {"dataset": dataset}, *private, contents, due])


def _may_be_a_retry(settings: RunSettings) -> bool:
    """A retry may need no new draw, so a full cap must not stop it at the door."""
    kept = (read_json(path) or {} for path in work_root().glob("*/secret.json"))
    return any(secret.get("settings") == digest(settings.identity) for secret in kept)
