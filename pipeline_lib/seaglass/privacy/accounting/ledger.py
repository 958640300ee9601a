"""The privacy ledger: every draw of noise on a dataset, and the cap that they may not pass.

Users choose a run after seeing the last, so a cap is a Rényi filter (Feldman and Zrnic 2021):
costs add at one order, which is fixed when the cap is first set.
"""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import sqlalchemy as sql
from sqlalchemy.exc import ArgumentError, DBAPIError, IntegrityError

from seaglass.errors import InputError
from seaglass.home import home
from seaglass.privacy.accounting.epsilon import check_budget
from seaglass.privacy.accounting.filter import Cap
from seaglass.privacy.accounting.mechanisms import RECORDS, Mechanism

URL_VARIABLE = "SEAGLASS_LEDGER_URL"
FORMAT = 1

_TABLES = sql.MetaData()
_VERSION = sql.Table(
    "seaglass_ledger",
    _TABLES,
    sql.Column("format", sql.Integer, primary_key=True, autoincrement=False),
)
_DATASETS = sql.Table(
    "seaglass_datasets",
    _TABLES,
    sql.Column("name", sql.String(200), primary_key=True),
    sql.Column("cap", sql.Text),
)
_CHARGES = sql.Table(
    "seaglass_charges",
    _TABLES,
    sql.Column("id", sql.Integer, primary_key=True),
    sql.Column("dataset", sql.ForeignKey(_DATASETS.c.name), nullable=False, index=True),
    sql.Column("run", sql.String(64), nullable=False),
    sql.Column("time", sql.String(32), nullable=False),
    sql.Column("mechanisms", sql.Text, nullable=False),
)
_FINISHED = sql.Table(
    "seaglass_finished",
    _TABLES,
    sql.Column("id", sql.Integer, primary_key=True),
    sql.Column("command", sql.String(64), nullable=False, index=True),
    sql.Column("folder", sql.Text, nullable=False),
)


@dataclass(frozen=True)
class Account:
    """One dataset's cap, and the mechanisms charged by each of its runs."""

    dataset: str
    cap: Cap | None
    runs: dict[str, list[Mechanism]]
    started: dict[str, str]  # the time of each run's first charge

    def check(self, run: str, mechanisms: Sequence[Mechanism]) -> None:
        """Refuse a charge that would pass the cap."""
        if self.cap is None:
            return
        after = self.runs | {run: [*self.runs.get(run, []), *mechanisms]}
        if (total := self.cap.spent(after.values())) > self.cap.epsilon:
            raise InputError(
                f"This run would take the dataset {self.dataset!r} from ε = "
                f"{self.cap.spent(self.runs.values()):.4g} to {total:.4g}, past its cap of "
                f"{self.cap.epsilon:g}. A cap counts by Rényi costs, which come to more than a "
                "run's own ε. Lower `epsilon`, or raise the cap with `seaglass budget cap`."
            )


class Ledger:
    """What each dataset has spent, in a database at a SQLAlchemy URL or a SQLite file at a `Path`.

    By default it is at SEAGLASS_LEDGER_URL, or else in a file under SEAGLASS_HOME: the one that
    `seaglass.train` and the flows charge. `Ledger().set_cap("icu", 10)` caps a dataset.
    """

    def __init__(self, location: str | os.PathLike[str] | None = None) -> None:
        try:
            address = _address(location)
            is_sqlite = address.get_backend_name() == "sqlite"
            self._engine = sql.create_engine(
                address, poolclass=sql.NullPool, connect_args={"timeout": 60} if is_sqlite else {}
            )
        except (ArgumentError, ValueError):  # its text may hold the password
            raise InputError(f"{URL_VARIABLE} is not a SQLAlchemy URL.") from None
        except ImportError as error:
            raise InputError(f"The ledger's database needs the package {error.name}.") from None
        self._prepare()

    def charge(self, dataset: str, run: str, mechanisms: Sequence[Mechanism]) -> None:
        """Record a draw before it is made, or refuse it. A charge is never taken back.

        All of a run's charges bear the time of its first: the gaps would depend on its data.
        """
        now = datetime.now(UTC).isoformat(timespec="seconds")
        with self._locked(dataset) as (connection, account):
            account.check(run, mechanisms)
            connection.execute(
                _CHARGES.insert().values(
                    dataset=account.dataset,
                    run=run,
                    time=account.started.get(run, now),
                    mechanisms=RECORDS.dump_json(list(mechanisms)).decode(),
                )
            )

    def record_finished(self, command: str, folder: str) -> None:
        """Note where a finished command's model went, so that it is not repeated by mistake."""
        with self._engine.begin() as connection:
            connection.execute(_FINISHED.insert().values(command=command, folder=folder))

    def folder_of(self, command: str) -> str | None:
        """Where the latest finished run of this command went, if there was one."""
        runs = sql.select(_FINISHED.c.folder).where(_FINISHED.c.command == command)
        with self._engine.connect() as connection:
            return connection.scalar(runs.order_by(_FINISHED.c.id.desc()))

    def set_cap(self, dataset: str, epsilon: float, delta: float | None = None) -> Account:
        """Earlier charges count towards it. A later cap keeps the first one's order and δ."""
        check_budget(epsilon, 1e-5 if delta is None else delta)
        with self._locked(dataset) as (connection, account):
            if account.cap is None:
                cap = Cap.of(epsilon, delta or 1e-5)
            elif delta in (None, account.cap.delta):
                cap = account.cap.model_copy(update={"epsilon": epsilon})
            else:
                raise InputError(
                    f"The cap of {account.dataset!r} was set with δ = {account.cap.delta:g}, "
                    "which cannot change. Leave `delta` out."
                )
            row = _DATASETS.update().where(_DATASETS.c.name == account.dataset)
            connection.execute(row.values(cap=cap.model_dump_json()))
            return _read(connection, account.dataset)

    def account(self, dataset: str) -> Account:
        """A dataset's cap and charges, which are empty if it is new."""
        with self._engine.connect() as connection:
            return _read(connection, _key(dataset))

    def accounts(self) -> list[Account]:
        """Every dataset's, by name."""
        with self._engine.connect() as connection:
            names = connection.scalars(sql.select(_DATASETS.c.name).order_by("name")).all()
            return [_read(connection, name) for name in names]

    @contextmanager
    def _locked(self, dataset: str) -> Iterator[tuple[sql.Connection, Account]]:
        """A transaction that no other on this dataset overlaps."""
        name = _key(dataset)
        self._insert_once(_DATASETS.insert().values(name=name))
        with self._engine.begin() as connection:
            # Writing first takes the row's lock, or SQLite's one lock, before anything is read.
            row = _DATASETS.update().where(_DATASETS.c.name == name)
            connection.execute(row.values(cap=_DATASETS.c.cap))
            yield connection, _read(connection, name)

    def _insert_once(self, insert: sql.Insert) -> None:
        with suppress(IntegrityError), self._engine.begin() as connection:
            connection.execute(insert)

    def _prepare(self) -> None:
        try:
            for table in _TABLES.sorted_tables:
                self._create(table)
            with self._engine.connect() as connection:
                found = connection.scalar(sql.select(sql.func.max(_VERSION.c.format)))
        except DBAPIError as error:
            raise InputError(
                f"The privacy ledger cannot be opened ({type(error.orig).__name__}), and nothing "
                f"private runs without it. Check its database, and {URL_VARIABLE}."
            ) from None
        if found is None:
            self._insert_once(_VERSION.insert().values(format=FORMAT))
        elif found > FORMAT:
            raise InputError("The privacy ledger is from a newer Seaglass. Upgrade to use it.")

    def _create(self, table: sql.Table) -> None:
        try:
            table.create(self._engine, checkfirst=True)
        except DBAPIError:  # another first run may have made it meanwhile
            if not sql.inspect(self._engine).has_table(table.name):
                raise


def _address(location: str | os.PathLike[str] | None) -> sql.URL:
    location = location or os.environ.get(URL_VARIABLE) or home() / "ledger.db"
    if isinstance(location, str):
        return sql.make_url(location)
    return sql.URL.create("sqlite", database=os.fspath(location))


def _key(dataset: str) -> str:
    """So that another letter case or spacing does not open a new budget."""
    key = " ".join(dataset.casefold().split())
    if not 0 < len(key) <= 200:
        raise InputError("A dataset's name must have 1 to 200 characters.")
    return key


def _read(connection: sql.Connection, name: str) -> Account:
    cap = connection.scalar(sql.select(_DATASETS.c.cap).where(_DATASETS.c.name == name))
    runs: dict[str, list[Mechanism]] = defaultdict(list)
    started: dict[str, str] = {}
    for charge in connection.execute(
        _CHARGES.select().where(_CHARGES.c.dataset == name).order_by("id")
    ):
        runs[charge.run] += RECORDS.validate_json(charge.mechanisms)
        started.setdefault(charge.run, charge.time)
    return Account(name, Cap.model_validate_json(cap) if cap else None, dict(runs), started)
