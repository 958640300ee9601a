"""Private training on a DataFrame, which `seaglass.train` does when it is given ε."""

import os
import secrets
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

import pandas as pd
from pydantic import ConfigDict, Field, ValidationError

from seaglass.errors import InputError, describe
from seaglass.io.files import Plain
from seaglass.models.model import Model
from seaglass.privacy.accounting.epsilon import check_budget
from seaglass.privacy.accounting.guarantee import LedgerEntry
from seaglass.privacy.accounting.ledger import Ledger
from seaglass.privacy.dp_sgd.options import Descent
from seaglass.privacy.dp_sgd.pipeline import dp_sgd_model
from seaglass.privacy.dp_sgd.subjects import untrained_model
from seaglass.privacy.inputs.declared import Declared
from seaglass.privacy.inputs.frames import cells_of
from seaglass.privacy.inputs.intake import columns_needed, take_in
from seaglass.privacy.inputs.sources import settle_public
from seaglass.privacy.options import Privacy
from seaglass.privacy.pate.options import Ensemble
from seaglass.privacy.pate.pipeline import QueryPool, pate_model
from seaglass.privacy.sealed import sealed
from seaglass.privacy.table_run import TableRun, cheapest_run
from seaglass.settings import Columns, Design, ReadOptions


class _Shared(ReadOptions, Design, Privacy, Columns):
    model_config = ConfigDict(hide_input_in_errors=True)

    dataset: str | None = Field(default=None, min_length=1, max_length=200)
    seed: int = Field(default=0, ge=0, lt=2**32)


class _DpSgd(Descent, _Shared):
    pass


class _Pate(Ensemble, _Shared):
    pass


_METHODS: dict[str, type[_DpSgd | _Pate]] = {"dp-sgd": _DpSgd, "pate": _Pate}


def train_privately(
    table: pd.DataFrame,
    *,
    method: Literal["dp-sgd", "pate"] = "dp-sgd",
    public: pd.DataFrame | None = None,
    test: pd.DataFrame | None = None,
    schema: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    **settings: Any,
) -> Model:
    """Train a model that is (ε, δ)-private for adding or removing one subject of `table`.

    Columns' kinds, scales and classes never come from `table`: a cell there that does not fit is
    missing, silently. So give at least one of `public`, `test` and `schema`.

    Args:
        table: The private long table, with a row for each subject and time.
        method: DP-SGD, or PATE, which needs `public` and a label with classes.
        public: A table like `table` whose subjects are NOT protected. Labels are optional.
        test: A public, labelled table for the scores. Without it a tenth of the units are held
            out, and the scores are noisy; one that would be mostly noise is left out.
        schema: The path of a schema file, or a dict such as
            `{"label": {"per": "subject", "classes": [0, 1]}, "numbers": {"pulse": [55, 120]}}`.
        **settings: `subject`, `time`, `label` and `epsilon` are required. `dataset` names what
            the ledger charges, on every call; without it nothing is recorded. The others are
            those of `Privacy`, `Columns`, `Design`, `ReadOptions`, and `Descent` or `Ensemble`,
            and `seed`, which touches no noise.

    Returns:
        The model. Its `guarantee` covers the weights and its `scores`, but no prediction.

    Raises:
        InputError: For bad settings or public sources, or a run that would pass the dataset's cap.
    """
    chosen = _settings(method, settings)
    tables = _public_tables(table, public=public, test=test)
    if method == "pate" and public is None:
        raise InputError("PATE's student learns from public rows. Give `public`, or use DP-SGD.")
    known = settle_public(
        chosen,
        chosen,
        chosen,
        unit=chosen.unit,
        tables=tables,
        declared=Declared() if schema is None else Declared.read(schema),
        # The private dtypes may not decide what is asked, so any column may be text.
        header=lambda columns: (None, columns),
        source="`schema`" if schema is not None else f"`{next(iter(tables), '')}`",
    )
    if isinstance(chosen, _Pate):
        QueryPool.of(known)
    untrained, charges = untrained_model(known, chosen, chosen.seed), None
    if chosen.dataset:
        charges = ledger, entry = Ledger(), LedgerEntry.new(chosen.dataset)
        ledger.account(entry.dataset).check(entry.run, cheapest_run(chosen, known))

    cells = sealed(cells_of)(table, columns_needed(known.schema, chosen.unit))
    data = sealed(take_in)(cells, known.schema, known.options, chosen.unit)
    run = TableRun(chosen, known, data, secrets.token_bytes(32), charges)
    if isinstance(chosen, _Pate):
        return pate_model(run, untrained, chosen, chosen.seed)
    return dp_sgd_model(run, untrained, chosen)


def _settings(method: str, given: dict[str, Any]) -> _DpSgd | _Pate:
    if method not in _METHODS:
        raise InputError(f"`method` must be one of {list(_METHODS)}, not {method!r}.")
    if unknown := [name for name in given if name not in _METHODS[method].model_fields]:
        raise InputError(
            f"Private training with `method={method!r}` has no setting `{unknown[0]}`. Leave it "
            f"out. It takes {', '.join(_METHODS[method].model_fields)}, public, test and schema."
        )
    try:
        chosen = _METHODS[method](**given)
    except ValidationError as error:
        raise InputError(describe(error, "`{}`".format)) from None
    check_budget(chosen.epsilon, chosen.delta)
    return chosen


def _public_tables(private: pd.DataFrame, **given: pd.DataFrame | None) -> dict[str, Plain]:
    tables = {name: table for name, table in given.items() if table is not None}
    for name, table in {"table": private, **tables}.items():
        if not isinstance(table, pd.DataFrame):
            raise InputError(f"`{name}` must be a DataFrame. `seaglass.read_table` reads a file.")
    for name, table in tables.items():
        if _same(table, private):
            raise InputError(
                f"`{name}` is the private table itself, and what is read from it is released "
                "without noise. Give a table that is public, or describe the columns in `schema`."
            )
    return {name: Plain(table, None, None, []) for name, table in tables.items()}


@sealed
def _same(table: pd.DataFrame, private: pd.DataFrame) -> bool:
    with suppress(Exception):  # some cells cannot be compared
        return table is private or table.equals(private)
    return False
