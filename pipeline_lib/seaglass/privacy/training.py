"""Private training on a DataFrame, which `seaglass.train` does when it is given ε."""

import os
import secrets
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, Literal

import pandas as pd
from pydantic import Field
from upath import UPath

from seaglass.data.frames import Table
from seaglass.errors import InputError
from seaglass.locations import resolved
from seaglass.models.model import Model
from seaglass.privacy.accounting.epsilon import check_budget
from seaglass.privacy.accounting.filter import Cost
from seaglass.privacy.accounting.guarantee import LedgerEntry
from seaglass.privacy.accounting.ledger import Ledger
from seaglass.privacy.dp_sgd.options import DpSgd
from seaglass.privacy.dp_sgd.pipeline import dp_sgd_model
from seaglass.privacy.inputs.declared import SchemaSource
from seaglass.privacy.inputs.sources import read_private, read_public
from seaglass.privacy.options import Privacy
from seaglass.privacy.pate.options import Ensemble
from seaglass.privacy.pate.pipeline import QueryPool, pate_model
from seaglass.privacy.sealed import sealed
from seaglass.privacy.start import starting_model
from seaglass.privacy.table_run import TableRun
from seaglass.settings import Design, ReadOptions, Recorded, Seeded, settings_from


class _Shared(ReadOptions, Seeded, Design, Privacy, Recorded):
    dataset: str | None = Field(default=None, min_length=1, max_length=200)


class _DpSgd(DpSgd, _Shared):
    pass


class _Pate(Ensemble, _Shared):
    pass


_METHODS: dict[str, type[_DpSgd | _Pate]] = {"dp-sgd": _DpSgd, "pate": _Pate}


def train_privately(
    table: Table,
    *,
    method: Literal["dp-sgd", "pate"] = "dp-sgd",
    public: Table | None = None,
    test: Table | None = None,
    schema: SchemaSource | None = None,
    static: Table | None = None,
    **settings: Any,
) -> Model:
    """Train a model that is (ε, δ)-private for adding or removing one subject of `table`.

    Columns' kinds, scales and classes never come from `table`: a cell there that does not fit is
    missing, silently. So give at least one of `public`, `test` and `schema`.

    Args:
        table: The private table, long or of events: a DataFrame or a path.
        method: DP-SGD, or PATE, which needs `public`.
        public: A table like `table` whose subjects are NOT protected. Labels are optional.
        test: A public, labelled table for the scores. Without it a tenth of the units are held
            out, and the scores are noisy; one that would be mostly noise is left out.
        schema: The path of a schema file, or a dict such as
            `{"label": {"per": "subject", "classes": [0, 1]}, "numbers": {"pulse": [55, 120]}}`.
        static: A table with a row for each subject. It is as private as `table`, but for the rows
            of the subjects of `public` and `test`, who need ids of their own.
        **settings: `subject`, `time`, `epsilon` and a label are required. `dataset` names what
            the ledger charges, on every call; without it nothing is recorded. The others are the
            flags of `seaglass dp-sgd` or `seaglass pate`, with _ for -, less those about a run,
            such as `out`, `dry_run`, `diagnostics` and `draw_again`. `seed` touches no noise.

    Returns:
        The model. Its `guarantee` covers the weights and its `scores`, but no prediction.

    Raises:
        InputError: For bad settings or public sources, or a run that would pass the dataset's cap.
    """
    if method not in _METHODS:
        raise InputError(f"`method` must be one of {list(_METHODS)}, not {method!r}.")
    sources: dict[str, Any] = {"schema": schema, "public": public, "test": test, "static": static}
    chosen = settings_from(_METHODS[method], settings, also=["method", *sources])
    check_budget(chosen.epsilon, chosen.delta)
    _check_tables(table, static, public=public, test=test)
    if method == "pate" and public is None:
        raise InputError("PATE's student learns from public rows. Give `public`, or use DP-SGD.")
    known = read_public(chosen, chosen, chosen, private=table, unit=chosen.unit, **sources)
    if isinstance(chosen, _Pate):
        QueryPool.of(known, chosen).check(chosen)
    charges = None
    reserving: AbstractContextManager[None] = nullcontext()
    if chosen.dataset:
        charges = ledger, entry = Ledger(), LedgerEntry.new(chosen.dataset)
        reserving = ledger.reserving(entry.dataset, entry.run, Cost(chosen.epsilon, chosen.delta))

    with reserving:
        data = read_private(table, known, chosen.unit, static)
        run = TableRun(chosen, known, data, secrets.token_bytes(32), charges)
        if isinstance(chosen, _Pate):
            return pate_model(run, chosen, chosen, chosen.seed)
        return dp_sgd_model(run, starting_model(known, chosen, chosen.seed, chosen.blend), chosen)


def _check_tables(private: Table, static: Table | None, **given: Table | None) -> None:
    tables = {name: table for name, table in given.items() if table is not None}
    facts = {} if static is None else {"static": static}
    for name, table in {"table": private, **facts, **tables}.items():
        if not isinstance(table, pd.DataFrame | str | os.PathLike | UPath):
            raise InputError(f"`{name}` must be a pandas DataFrame or a file's path.")
    for name, table in tables.items():
        if _same(table, private):
            raise InputError(
                f"`{name}` is the private table itself, and what is read from it is released "
                "without noise. Give a table that is public, or describe the columns in `schema`."
            )


@sealed
def _same(table: Table, private: Table) -> bool:
    frames = [isinstance(each, pd.DataFrame) for each in (table, private)]
    if not any(frames):
        return resolved(table) == resolved(private)
    with suppress(Exception):  # some cells cannot be compared
        return all(frames) and (table is private or pd.DataFrame.equals(table, private))
    return False
