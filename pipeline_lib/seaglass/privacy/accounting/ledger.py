"""The privacy ledger: every draw of noise on a dataset, and the cap that they may not pass."""

import getpass
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from difflib import get_close_matches

import sqlalchemy as sql
from sqlalchemy.exc import ArgumentError, DBAPIError

from seaglass.errors import InputError
from seaglass.home import home
from seaglass.privacy.accounting.account import Account, ChargedRun, Draw
from seaglass.privacy.accounting.epsilon import check_budget
from seaglass.privacy.accounting.filter import CAP_DELTA, RUN_DELTA, Cap, Cost, only_counts, price
from seaglass.privacy.accounting.mechanisms import RECORDS, Mechanism
from seaglass.privacy.accounting.tables import (
    CAPS,
    CHARGES,
    DATASETS,
    FINISHED,
    RUNS,
    insert_once,
    prepare,
)

URL_VARIABLE = "SEAGLASS_LEDGER_URL"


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
        try:
            prepare(self._engine)
        except DBAPIError as error:
            raise InputError(
                f"The privacy ledger cannot be opened ({type(error.orig).__name__}), and nothing "
                f"private runs without it. Check its database, and {URL_VARIABLE}."
            ) from None

    @contextmanager
    def reserving(
        self, dataset: str, run: str, budget: Cost, link: str | None = None
    ) -> Iterator[None]:
        """Count a run's whole budget before it draws, or refuse it, so that none stops halfway.

        A run that ends with no more than noisy counts drawn pays only for those.
        """
        with self._locked(dataset) as (connection, account):
            _raise_cost(connection, account, run, budget)
            if link:
                connection.execute(RUNS.update().where(_row_of(account, run)).values(link=link))
        try:
            yield
        finally:
            with self._locked(dataset) as (connection, account):
                if not (drawn := account.runs.get(run)):
                    connection.execute(RUNS.delete().where(_row_of(account, run)))
                elif only_counts(drawn):
                    cost = vars(price(drawn, budget.delta))
                    connection.execute(RUNS.update().where(_row_of(account, run)).values(cost))

    def charge(
        self,
        dataset: str,
        run: str,
        mechanisms: Sequence[Mechanism],
        budget: Cost | None = None,
        kept: Sequence[Draw] = (),
    ) -> None:
        """Record a draw before it is made, or refuse it. A charge is never taken back.

        The run's `budget` covers this draw and the `kept` ones. Without one, each is priced alone.
        All of a run's charges bear the time of its start: the gaps would depend on its data.
        """
        draw = list(mechanisms)
        with self._locked(dataset) as (connection, account):
            _raise_cost(connection, account, run, account.cost_after(run, draw, budget, kept))
            connection.execute(
                CHARGES.insert().values(
                    dataset=account.dataset,
                    run=run,
                    time=sql.select(RUNS.c.time).where(_row_of(account, run)).scalar_subquery(),
                    mechanisms=RECORDS.dump_json(draw).decode(),
                )
            )

    def record_finished(self, command: str, folder: str) -> None:
        """Note where a finished command's model went, so that it is not repeated by mistake."""
        with self._engine.begin() as connection:
            connection.execute(FINISHED.insert().values(command=command, folder=folder))

    def folder_of(self, command: str) -> str | None:
        """Where the latest finished run of this command went, if there was one."""
        runs = sql.select(FINISHED.c.folder).where(FINISHED.c.command == command)
        with self._engine.connect() as connection:
            return connection.scalar(runs.order_by(FINISHED.c.id.desc()))

    def set_cap(
        self, dataset: str, epsilon: float, delta: float | None = None, by: str | None = None
    ) -> Account:
        """Set or correct the most that a dataset's runs may spend together. Earlier runs count.

        `delta` caps the sum of their δ: by default as before, and at first 1e-3. The ledger keeps
        every cap, with the time and who set it: `by`, or else this process's user.
        """
        check_budget(epsilon, RUN_DELTA)
        if delta is not None and not 0 < delta < 1:
            raise InputError(f"`delta` must be between 0 and 1, not {delta:g}. 1e-3 is usual.")
        with self._locked(dataset) as (connection, account):
            connection.execute(
                CAPS.insert().values(
                    dataset=account.dataset,
                    epsilon=epsilon,
                    delta=delta or (account.cap.delta if account.cap else CAP_DELTA),
                    author=by or getpass.getuser(),
                    time=_now(),
                )
            )
            return _read(connection, account.dataset)

    def account(self, dataset: str) -> Account:
        """A dataset's `spent`, `cap` and `runs`, which are empty if it is new."""
        with self._engine.connect() as connection:
            return _read(connection, _key(dataset))

    def accounts(self) -> list[Account]:
        """Every dataset's, by name."""
        return [self.account(name) for name in self._names()]

    def near_match(self, dataset: str) -> str | None:
        """For a name that the ledger lacks, the dataset that it may be a slip for."""
        name, names = _key(dataset), self._names()
        return None if name in names else next(iter(get_close_matches(name, names, 1, 0.65)), None)

    def _names(self) -> list[str]:
        with self._engine.connect() as connection:
            return sorted(
                connection.scalars(sql.select(RUNS.c.dataset).union(sql.select(CAPS.c.dataset)))
            )

    @contextmanager
    def _locked(self, dataset: str) -> Iterator[tuple[sql.Connection, Account]]:
        """A transaction that no other on this dataset overlaps."""
        name = _key(dataset)
        insert_once(self._engine, DATASETS.insert().values(name=name))
        with self._engine.begin() as connection:
            # Writing first takes the row's lock, or SQLite's one lock, before anything is read.
            connection.execute(DATASETS.update().where(DATASETS.c.name == name).values(name=name))
            yield connection, _read(connection, name)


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


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _row_of(account: Account, run: str) -> sql.ColumnElement[bool]:
    return (RUNS.c.dataset == account.dataset) & (RUNS.c.run == run)


def _raise_cost(connection: sql.Connection, account: Account, run: str, cost: Cost) -> None:
    """Count a run as at least this, if the cap allows."""
    before = account.cost_of(run)
    cost = Cost(max(before.epsilon, cost.epsilon), max(before.delta, cost.delta))
    account.check(run, cost)
    if run in account.charged:
        connection.execute(RUNS.update().where(_row_of(account, run)).values(vars(cost)))
    else:
        connection.execute(
            RUNS.insert().values(dataset=account.dataset, run=run, time=_now(), **vars(cost))
        )


def _read(connection: sql.Connection, name: str) -> Account:
    def rows(table: sql.Table) -> sql.CursorResult:
        return connection.execute(table.select().where(table.c.dataset == name).order_by("id"))

    draws = defaultdict(list)
    for charge in rows(CHARGES):
        draws[charge.run].append(RECORDS.validate_json(charge.mechanisms))
    runs = {
        row.run: ChargedRun(row.time, Cost(row.epsilon, row.delta), draws[row.run], row.link)
        for row in rows(RUNS)
    }
    caps = [Cap(row.epsilon, row.delta, row.author, row.time) for row in rows(CAPS)]
    return Account(name, caps, runs)
