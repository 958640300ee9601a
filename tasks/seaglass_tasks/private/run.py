"""Opening a flow's private run: what is refused for free, and what a retry finds again."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from prefect.context import FlowRunContext
from upath import UPath

from seaglass.errors import InputError
from seaglass.privacy.accounting.guarantee import LedgerEntry
from seaglass.privacy.inputs.public import Public
from seaglass.privacy.table_run import TableRun, cheapest_run
from seaglass_tasks.private.draws import StoredDraws
from seaglass_tasks.private.inputs import load_private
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


@contextmanager
def open_private_run(settings: PrivateSettings, public: Public) -> Iterator[tuple[Run, TableRun]]:
    """Check what can be checked for free, then open the run and count its units."""
    ledger = open_ledger()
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
        account.check("new", cheapest_run(settings, public))
    data = load_private(settings, public)
    title = f"{settings.architecture} on {settings.dataset} at ε = {settings.epsilon:g}"
    with open_run(settings, title) as run:
        (entry, key), draws = _secrets(run, settings), StoredDraws(run.work / "draws")
        try:
            yield run, TableRun(settings, public, data, key, (ledger, entry), draws)
        except InputError:
            if not draws:  # nothing was paid for, so nothing need stay
                remove_work(run.folder)
            raise
    ledger.record_finished(command, str(run.folder))


def _secrets(run: Run, settings: PrivateSettings) -> tuple[LedgerEntry, bytes]:
    """The run's name in the ledger and its hash key, both the same for a retry."""
    kept = run.work / "secret.json"
    if not (secret := read_json(kept)):
        secret = {"run": LedgerEntry.new(settings.dataset).run, "key": secrets.token_hex(32)}
        write_json(kept, secret | {"settings": digest(settings.identity)})
    return LedgerEntry(dataset=settings.dataset, run=secret["run"]), bytes.fromhex(secret["key"])


def _command(settings: PrivateSettings, dataset: str) -> str:
    """Names a command without reading DATA: a refusal would else tell whether DATA had changed."""
    public = [fingerprint([at]) for at in (settings.public, settings.test, settings.schema) if at]
    context = FlowRunContext.get()
    assert context and context.flow_run
    # A schedule asks for a new draw at each of its times.
    due = context.flow_run.auto_scheduled and str(context.flow_run.expected_start_time)
    private = [str(UPath(at).resolve()) for at in (settings.data, settings.static) if at]
    return digest([settings.identity | {"dataset": dataset}, *private, public, due])


def _may_be_a_retry(settings: PrivateSettings) -> bool:
    """A retry may need no new draw, so a full cap must not stop it at the door."""
    kept = (read_json(path) or {} for path in work_root().glob("*/secret.json"))
    return any(secret.get("settings") == digest(settings.identity) for secret in kept)
