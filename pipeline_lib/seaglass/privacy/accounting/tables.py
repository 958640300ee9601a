"""The ledger's tables, and bringing a database up to their format."""

import json
from collections import defaultdict
from contextlib import suppress

import sqlalchemy as sql
from sqlalchemy.exc import DBAPIError, IntegrityError

from seaglass.errors import InputError
from seaglass.privacy.accounting.account import Draw
from seaglass.privacy.accounting.filter import CAP_DELTA, RUN_DELTA, Cost, price, total
from seaglass.privacy.accounting.mechanisms import RECORDS

FORMAT = 2

_TABLES = sql.MetaData()
VERSION = sql.Table(
    "seaglass_ledger",
    _TABLES,
    sql.Column("format", sql.Integer, primary_key=True, autoincrement=False),
)
DATASETS = sql.Table(
    "seaglass_datasets",
    _TABLES,
    sql.Column("name", sql.String(200), primary_key=True),
)
CAPS = sql.Table(
    "seaglass_caps",
    _TABLES,
    sql.Column("id", sql.Integer, primary_key=True),
    sql.Column("dataset", sql.ForeignKey(DATASETS.c.name), nullable=False, index=True),
    sql.Column("epsilon", sql.Double, nullable=False),
    sql.Column("delta", sql.Double, nullable=False),
    sql.Column("author", sql.Text),
    sql.Column("time", sql.String(32)),
)
RUNS = sql.Table(
    "seaglass_runs",
    _TABLES,
    sql.Column("id", sql.Integer, primary_key=True),
    sql.Column("dataset", sql.ForeignKey(DATASETS.c.name), nullable=False),
    sql.Column("run", sql.String(64), nullable=False),
    sql.Column("time", sql.String(32), nullable=False),
    sql.Column("epsilon", sql.Double, nullable=False),
    sql.Column("delta", sql.Double, nullable=False),
    sql.Column("link", sql.Text),
    sql.UniqueConstraint("dataset", "run"),
)
CHARGES = sql.Table(
    "seaglass_charges",
    _TABLES,
    sql.Column("id", sql.Integer, primary_key=True),
    sql.Column("dataset", sql.ForeignKey(DATASETS.c.name), nullable=False, index=True),
    sql.Column("run", sql.String(64), nullable=False),
    sql.Column("time", sql.String(32), nullable=False),
    sql.Column("mechanisms", sql.Text, nullable=False),
)
FINISHED = sql.Table(
    "seaglass_finished",
    _TABLES,
    sql.Column("id", sql.Integer, primary_key=True),
    sql.Column("command", sql.String(64), nullable=False, index=True),
    sql.Column("folder", sql.Text, nullable=False),
)


def prepare(engine: sql.Engine) -> None:
    """Create what is missing and migrate an older format. Several processes may do so at once."""
    _create(engine, VERSION)
    with engine.connect() as connection:
        found = connection.scalar(sql.select(sql.func.max(VERSION.c.format)))
    if found and found > FORMAT:
        raise InputError("The privacy ledger is from a newer Seaglass. Upgrade to use it.")
    for table in _TABLES.sorted_tables:
        _create(engine, table)
    if found is None:
        insert_once(engine, VERSION.insert().values(format=FORMAT))
    elif found == 1:
        with engine.begin() as connection:
            # Whoever comes second waits for this row, and then finds nothing to update.
            claim = VERSION.update().where(VERSION.c.format == 1).values(format=FORMAT)
            if connection.execute(claim).rowcount:
                _migrate_format_1(connection)


def insert_once(engine: sql.Engine, insert: sql.Insert) -> None:
    """Insert a row, unless its key is there."""
    with suppress(IntegrityError), engine.begin() as connection:
        connection.execute(insert)


def _create(engine: sql.Engine, table: sql.Table) -> None:
    try:
        table.create(engine, checkfirst=True)
    except DBAPIError:  # another first run may have made it meanwhile
        if not sql.inspect(engine).has_table(table.name):
            raise


def _migrate_format_1(connection: sql.Connection) -> None:
    """Format 1 kept a dataset's one cap beside its name, and no cost or δ of a run."""
    rows = connection.execute(sql.text("SELECT name, cap FROM seaglass_datasets"))
    caps = {name: json.loads(cap) for name, cap in rows if cap}
    # Without this column, an older Seaglass in mid-run fails before it can draw uncounted.
    connection.execute(sql.text("ALTER TABLE seaglass_datasets DROP COLUMN cap"))
    for name, cap in caps.items():
        connection.execute(
            CAPS.insert().values(dataset=name, epsilon=cap["epsilon"], delta=CAP_DELTA)
        )
    runs = defaultdict(list)
    for charge in connection.execute(CHARGES.select().order_by("id")):
        runs[charge.dataset, charge.run].append(charge)
    for (name, run), charges in runs.items():
        draws = [RECORDS.validate_json(charge.mechanisms) for charge in charges]
        cost = _format_1_cost(draws, caps[name]["delta"] if name in caps else RUN_DELTA)
        connection.execute(
            RUNS.insert().values(dataset=name, run=run, time=charges[0].time, **vars(cost))
        )


def _format_1_cost(draws: list[Draw], delta: float) -> Cost:
    """A draw was lost if a later one has its purpose. The others make up the run's own ε."""
    last = {tuple(mechanism.purpose for mechanism in draw): draw for draw in draws}.values()
    lost = [draw for draw in draws if not any(draw is kept for kept in last)]
    own = [mechanism for draw in last for mechanism in draw]
    return total(price(mechanisms, delta) for mechanisms in [own, *lost])
