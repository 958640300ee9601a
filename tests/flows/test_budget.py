import json
import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import sqlalchemy as sql

from seaglass import InputError
from seaglass.privacy.accounting.epsilon import epsilon_of
from seaglass.privacy.accounting.filter import Cap
from seaglass.privacy.accounting.guarantee import Guarantee
from seaglass.privacy.accounting.ledger import URL_VARIABLE, Ledger
from seaglass.privacy.accounting.mechanisms import Gaussian, Laplace, SampledGaussian
from seaglass_flows.cli import run_command

ANSWERS = Gaussian(purpose="answers", noise=10)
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


def test_runs_at_once_fill_the_cap_and_never_pass_it(url):
    with ThreadPoolExecutor(8) as pool:
        ledgers = list(pool.map(Ledger, [url] * 8))  # all find it empty
        cap = ledgers[0].set_cap("icu", 1.5).cap

        def charge(run):
            try:
                ledgers[run % 8].charge("icu", str(run), [ANSWERS])
            except InputError:
                return False
            return True

        accepted = sum(pool.map(charge, range(32)))
    assert cap.spent([[ANSWERS]] * accepted) <= 1.5 < cap.spent([[ANSWERS]] * (accepted + 1))
    assert len(Ledger(url).account("icu").runs) == accepted


def test_earlier_runs_of_any_kind_count_under_any_spelling(url):
    ledger = Ledger(url)
    ledger.charge("ICU  2020", "first", [STEPS])
    ledger.charge(
        "icu 2020", "second", [Laplace(purpose="votes", noise=20, repeats=100, changed=2)]
    )
    ledger.set_cap("Icu 2020", 3.5)
    with pytest.raises(InputError, match=r"past its cap of 3\.5"):
        ledger.charge("icu 2020", "third", [STEPS])
    assert list(ledger.account("icu 2020").runs) == ["first", "second"]
    ledger.charge("another", "third", [STEPS])


def test_a_newer_ledger_is_refused(url):
    Ledger(url)
    with sql.create_engine(url, poolclass=sql.NullPool).begin() as connection:
        connection.execute(sql.text("UPDATE seaglass_ledger SET format = 2"))
    with pytest.raises(InputError, match="newer"):
        Ledger(url)


def test_a_bad_url_does_not_show_its_password(tmp_path):
    for url in ["hunter2", f"postgresql+psycopg://me:hunter2@/db?host={tmp_path}"]:
        with pytest.raises(InputError) as refusal:
            Ledger(url)
        assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("epsilon", [0.1, 1, 10, 100])
def test_a_full_cap_is_safe_and_not_wasteful(epsilon):
    cap, runs = Cap.of(epsilon, 1e-5), []
    small = Gaussian(purpose="", noise=40 / epsilon**0.9)
    while cap.spent([*runs, [small]]) <= epsilon:
        runs.append([small])
    assert 0.7 * epsilon < epsilon_of([small] * len(runs), 1e-5) <= epsilon


def test_show_and_cap(budget):
    assert budget() == (0, "The ledger is empty.\n")
    Ledger().charge("icu", "abc", [STEPS])
    assert "icu: 1 run, ε = 1.2" in budget()[1]
    assert "of a cap of 3 (δ = 1e-05, Rényi order 8)" in budget("cap", "icu", "--epsilon", 3)[1]
    assert "of a cap of 9 (δ = 1e-05, Rényi order 8)" in budget("cap", "icu", "--epsilon", 9)[1]
    assert "abc" in budget("show", "icu")[1]
    for arguments, message in [
        (("cap", "icu", "--epsilon", 3, "--delta", 1e-6), "cannot change"),
        (("cap", "icu", "--epsilon", 0), "epsilon must be"),
        (("show", "icy"), "no dataset"),
    ]:
        status, text = budget(*arguments)
        assert status == 2 and message in text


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
