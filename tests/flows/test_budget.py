import getpass
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from threading import Barrier

import pytest
import sqlalchemy as sql

from seaglass import InputError
from seaglass.privacy.accounting import ledger as ledger_module
from seaglass.privacy.accounting.epsilon import epsilon_of
from seaglass.privacy.accounting.filter import Cost
from seaglass.privacy.accounting.guarantee import Guarantee, LedgerEntry
from seaglass.privacy.accounting.ledger import URL_VARIABLE, Ledger
from seaglass.privacy.accounting.mechanisms import Gaussian, Laplace, SampledGaussian
from seaglass.privacy.run import PrivateRun
from seaglass_flows.cli import run_command
from tests.flows.conftest import newest_artifacts

ANSWERS = Gaussian(purpose="answers", noise=10)
RELEASED = Path(__file__).parents[1] / "released/0.1.0"
STEPS = SampledGaussian(purpose="steps", noise=2, rate=0.05, repeats=100)


@pytest.fixture(scope="module")
def postgres():
    """A server of our own, on a socket in its folder."""
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")) or [shutil.which("pg_ctl")]
    if not found[-1]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    user = "postgres" if os.geteuid() == 0 else None  # it will not run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def control(*arguments):
            command = [found[-1], "-s", "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, user=user, cwd=folder)

        control("init", "-o", "-U test -A trust --no-sync")
        control("start", "-l", f"{folder}/log", "-o", f"-F -k {folder} -c listen_addresses=''")
        yield f"postgresql+psycopg://test@/postgres?host={folder}"
        control("stop", "-m", "immediate")


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/ledger.db"
    engine = sql.create_engine(url := request.getfixturevalue("postgres"), poolclass=sql.NullPool)
    with engine.begin() as connection:
        connection.execute(sql.text("DROP SCHEMA public CASCADE; CREATE SCHEMA public"))
    return url


@pytest.fixture
def budget(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv(URL_VARIABLE, f"sqlite:///{tmp_path}/ledger.db")

    def run(*arguments):
        status = run_command(["budget", *map(str, arguments)])
        return status, "".join(capsys.readouterr())

    return run


def private_run(ledger, name, epsilon, draws=None, delta=1e-5):
    return PrivateRun(epsilon, delta, (ledger, LedgerEntry(dataset="icu", run=name)), draws)


def test_runs_that_race_for_a_cap_never_pass_it_and_the_losers_pay_nothing(url, monkeypatch):
    read, start = ledger_module._read, Barrier(8)

    def read_slowly(*arguments):  # without a lock, all would see the cap empty
        account = read(*arguments)
        time.sleep(0.01)
        return account

    def race(number):
        run = private_run(ledgers[number], str(number), 3)
        start.wait(30)
        with suppress(InputError), ledgers[number].reserving("icu", str(number), Cost(3, 1e-5)):
            run.count(1000)
            run.draw("answers", [ANSWERS], dict)
            return str(number)

    with ThreadPoolExecutor(8) as pool:
        ledgers = list(pool.map(Ledger, [url] * 8))  # all find it empty
        ledgers[0].set_cap("icu", 7)
        monkeypatch.setattr(ledger_module, "_read", read_slowly)
        winners = set(pool.map(race, range(8))) - {None}
    account = Ledger(url).account("icu")
    assert len(winners) == 2 and set(account.runs) == winners
    assert account.spent == Cost(6, 2e-5)


def test_the_total_is_the_runs_own_whatever_the_cap(url):
    ledger = Ledger(url)
    private_run(ledger, "first", 3).draw("steps", [STEPS], dict)
    assert ledger.account("icu").spent == Cost(3, 1e-5)
    assert ledger.set_cap("icu", 100, 0.01, by="Officer").spent == Cost(3, 1e-5)
    account = ledger.set_cap("icu", 10)
    assert account.spent == Cost(3, 1e-5)
    assert [(cap.epsilon, cap.delta, cap.by) for cap in account.caps] == [
        (100, 0.01, "Officer"),
        (10, 0.01, getpass.getuser()),
    ]
    assert account.charged["first"].started <= account.cap.time


def test_a_cap_is_filled_exactly_and_refuses_before_the_count(tmp_path):
    ledger = Ledger(tmp_path / "ledger.db")
    ledger.set_cap("icu", 0.3)
    for name in "abc":
        private_run(ledger, name, 0.1).count(1000)
    with pytest.raises(InputError, match=r"from ε = 0\.3 to 0\.4"):
        private_run(ledger, "d", 0.1).count(1000)
    ledger.set_cap("icu", 10)
    with pytest.raises(InputError, match=r"δ = 3e-05 to 0\.00103, past its cap of 0\.001"):
        private_run(ledger, "d", 0.1, delta=1e-3).count(1000)
    assert list(ledger.account("icu").runs) == list("abc")


def test_a_retry_pays_only_for_what_was_lost(tmp_path):
    ledger, draws = Ledger(tmp_path / "ledger.db"), {}

    def attempt(before=int, during=dict):
        with suppress(ZeroDivisionError), ledger.reserving("icu", "run", Cost(2, 1e-5)):
            run = private_run(ledger, "run", 2, draws)
            run.count(1000)
            before()
            run.draw("steps", [STEPS], during)
            run.draw("scores", [ANSWERS.model_copy(update={"part": "held-out"})], dict)
        return ledger.account("icu").spent

    assert attempt(before=lambda: 1 / 0) == Cost(0.04, 0)
    assert attempt(during=lambda: 1 / 0) == Cost(2, 1e-5)
    ledger.set_cap("icu", 2)
    with pytest.raises(InputError, match="charged again"):
        attempt()
    ledger.set_cap("icu", 4)
    spent = attempt()
    assert (spent.epsilon, spent.delta) == (pytest.approx(2 + epsilon_of([STEPS], 1e-5)), 2e-5)
    ledger.set_cap("icu", 1)
    assert attempt() == spent


def test_a_format_1_ledger_migrates_once_though_several_open_it(url):
    engine = sql.create_engine(url, poolclass=sql.NullPool)
    with (
        closing(sqlite3.connect(f"file:{RELEASED}/ledger.db?mode=ro", uri=True)) as released,
        engine.begin() as connection,
    ):
        old = sql.MetaData()
        old.reflect(sql.create_engine("sqlite://", creator=lambda: released))
        old.create_all(connection)
        for table in old.sorted_tables:
            rows = released.execute(f"SELECT * FROM {table.name}")
            for row in rows:
                values = zip(table.c.keys(), row, strict=True)
                connection.execute(table.insert().values({k: v for k, v in values if k != "id"}))
        connection.exec_driver_sql(  # as if the votes had been lost and drawn again
            "INSERT INTO seaglass_charges (dataset, run, time, mechanisms) "
            "SELECT dataset, run, time, mechanisms FROM seaglass_charges WHERE id = 5"
        )
    with ThreadPoolExecutor(4) as pool:
        ledger, *_ = pool.map(Ledger, [url] * 4)
    dp_sgd, pate = (
        Guarantee.model_validate_json((RELEASED / f"runs/{name}/privacy.json").read_text())
        for name in ("dp-sgd", "pate")
    )
    capped, uncapped = ledger.accounts()
    assert capped.spent.epsilon == pytest.approx(dp_sgd.epsilon)
    assert [(cap.epsilon, cap.delta, cap.by) for cap in capped.caps] == [(5, 1e-3, None)]
    lost = epsilon_of(pate.mechanisms[1:2], 1e-5)
    assert uncapped.spent.epsilon == pytest.approx(pate.epsilon + lost)
    assert (uncapped.spent.delta, uncapped.cap) == (2e-5, None)
    ledger.charge("capped", "new", [ANSWERS])
    with pytest.raises(InputError, match="past its cap of 5"):
        ledger.charge("capped", "newer", [ANSWERS], Cost(3, 1e-5))


def test_earlier_runs_of_any_kind_count_under_any_spelling(url):
    ledger = Ledger(url)
    ledger.charge("ICU  2020", "first", [STEPS])
    ledger.charge(
        "icu 2020", "second", [Laplace(purpose="votes", noise=20, repeats=100, changed=2)]
    )
    ledger.set_cap("Icu 2020", 4.5)
    with pytest.raises(InputError, match=r"past its cap of 4\.5"):
        ledger.charge("icu 2020", "third", [STEPS])
    assert list(ledger.account("icu 2020").runs) == ["first", "second"]
    ledger.charge("another", "third", [STEPS])


def test_a_newer_ledger_is_refused(url):
    Ledger(url)
    with sql.create_engine(url, poolclass=sql.NullPool).begin() as connection:
        connection.execute(sql.text("UPDATE seaglass_ledger SET format = 3"))
    with pytest.raises(InputError, match="newer"):
        Ledger(url)


def test_a_bad_url_does_not_show_its_password(tmp_path):
    for url in ["hunter2", f"postgresql+psycopg://me:hunter2@/db?host={tmp_path}"]:
        with pytest.raises(InputError) as refusal:
            Ledger(url)
        assert "hunter2" not in str(refusal.value)


def test_show_and_cap(budget):
    assert budget() == (0, "The ledger is empty.\n")
    Ledger().charge("liver", "abc", [STEPS], Cost(3, 1e-5))
    assert budget() == (0, "liver: 1 run, ε = 3, δ = 1e-05, no cap\n")
    capped = budget("cap", "liver", "--epsilon", 9, "--by", "Officer")
    assert capped == (0, "liver: 1 run, ε = 3 of a cap of 9, δ = 1e-05 of 0.001\n")
    assert all(word in budget("show", "liver")[1] for word in ("abc", "Officer"))
    for arguments, message in [
        (("cap", "livr", "--epsilon", 3), "Did you mean 'liver'? To cap a dataset that"),
        (("cap", "liver", "--epsilon", 3, "--delta", 0), "--delta must be"),
        (("cap", "liver", "--epsilon", 0), "epsilon must be"),
        (("show", "livr"), "Did you mean 'liver'?"),
    ]:
        status, text = budget(*arguments)
        assert status == 2 and message in text
    assert budget("cap", "liver 2", "--epsilon", 3, "--new")[0] == 0
    assert [account.dataset for account in Ledger().accounts()] == ["liver", "liver 2"]


def test_showing_budgets_does_not_import_torch(budget):
    code = (
        "import sys; from seaglass_flows.cli import run_command;"
        "sys.exit(run_command(['budget']) or 'torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_flow_sets_a_cap_and_both_uis_show_it(budget, dataset, prefect_client, mlflow_client):
    from seaglass_flows.budget import budget as flow
    from seaglass_flows.services import prefect_client as connected
    from seaglass_tasks.settings.budget import BudgetSettings

    name = f"o'{dataset} *|"
    for run in range(60):  # more than a description holds
        Ledger().charge(name, f"run{run}", [ANSWERS], Cost(0.5, 1e-6))
    with connected(10):
        with pytest.raises(InputError, match="your name"):
            flow(BudgetSettings(dataset=name, epsilon=40))
        flow(BudgetSettings(dataset=name.upper(), epsilon=40, by="Officer"))
        flow()
    assert Ledger().account(name).cap.by.startswith("Officer (Prefect run ")
    shown = [a.data for a in newest_artifacts(prefect_client) if dataset in str(a.data)]
    assert len(shown) == 2 and all("60 runs, ε = 30 of a cap of 40" in text for text in shown)
    experiment = mlflow_client.get_experiment_by_name("seaglass-budgets").experiment_id
    (page,) = [run for run in mlflow_client.search_runs([experiment]) if run.info.run_name == name]
    assert all(page.info.run_id in text for text in shown)
    assert page.data.metrics["cap_epsilon"] == 40
    history = mlflow_client.get_metric_history(page.info.run_id, "dataset_epsilon")
    assert sorted((m.step, m.value) for m in history) == [(n, (n + 1) / 2) for n in range(60)]
    assert all(word in page.data.tags["mlflow.note.content"] for word in ("run59", "Officer"))


def test_verify_needs_only_the_file_and_catches_a_false_claim(budget, tmp_path):
    cost = epsilon_of([STEPS], 1e-5)
    claim = Guarantee(method="", unit="id", epsilon=cost, delta=1e-5, size=9, mechanisms=[STEPS])
    for change, status, message in [
        ({}, 0, "Verified"),
        ({"epsilon": 0.99 * cost}, 2, "Do not rely"),
        ({"format": 2}, 2, "format"),
    ]:
        (tmp_path / "privacy.json").write_text(json.dumps(claim.model_dump() | change))
        found = budget("verify", tmp_path)
        assert found[0] == status and message in found[1]
