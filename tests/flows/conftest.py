"""One real Prefect server, Dask cluster and MLflow store for all the flow tests."""

import json
import os
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from uuid import uuid4

import pytest
from upath import UPath

from seaglass.data.example import example_cohort
from seaglass_flows.cli import run_command
from seaglass_flows.servers.processes import listen
from seaglass_flows.services import dask_server, environment, web_server

SERVICE_VARIABLES = ("PREFECT_", "DASK_SCHEDULER_ADDRESS", "MLFLOW_TRACKING_URI")


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def folder(self):
        assert self.status == 0, self.err
        return Path(self.out.rpartition("Results: ")[2].strip())

    @property
    def run(self):
        return json.loads((self.folder / "run.json").read_text())


def newest_artifacts(client):
    """The server gives 200 at a time, and earlier tests have made more."""
    from prefect.client.schemas.sorting import ArtifactSort

    return client.read_artifacts(sort=ArtifactSort.CREATED_DESC)


def assert_all_listed(folder):
    """A run that has a list names all its files there, and looked for each name before it began."""
    run = json.loads((folder / "run.json").read_text())
    if "files" in run:
        from seaglass_tasks.runs.contents import owned_files
        from seaglass_tasks.runs.results import results_of

        files = {path for path in folder.rglob("*") if path.is_file()}
        assert set(map(Path, owned_files(UPath(folder)))) == files
        patterns = results_of(run["flow"], run["parameters"])
        assert [name for name in run["files"] if not any(fnmatch(name, p) for p in patterns)] == []


@pytest.fixture(scope="session")
def services():
    with (
        web_server("api", listen()) as url,
        dask_server(2, preload=["seaglass_flows.explain", "seaglass_tasks.explain"]) as scheduler,
        environment(
            {"PREFECT_API_URL": (api := f"{url}/api"), "DASK_SCHEDULER_ADDRESS": scheduler()}
        ),
    ):
        import httpx

        httpx.get(f"{api}/health", timeout=180)
        yield api


@pytest.fixture
def seaglass(services, capsys):
    """Run a command line in this process, which saves its imports."""

    def run(*arguments):
        capsys.readouterr()
        outcome = Outcome(run_command(list(map(str, arguments))), *capsys.readouterr())
        if "Results: " in outcome.out and not any(str(a).startswith("--out") for a in arguments):
            assert_all_listed(outcome.folder)  # a new folder, so no test has added to it
        return outcome

    return run


@pytest.fixture
def prefect_client(services):
    from prefect.client.orchestration import SyncPrefectClient

    with SyncPrefectClient(services) as client:
        yield client


@pytest.fixture
def mlflow_client(services):
    from mlflow import MlflowClient

    from seaglass_tasks.runs.home import tracking_uri

    return MlflowClient(tracking_uri())


@pytest.fixture
def dataset():
    return uuid4().hex


def bare(home):
    """The environment of a subprocess with nothing configured but its home."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(SERVICE_VARIABLES)}
    return kept | {"SEAGLASS_HOME": str(home)}


@pytest.fixture
def bare_environment(tmp_path):
    return bare(tmp_path / "home")


@pytest.fixture(scope="session")
def cohort_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "cohort.csv"
    example_cohort(120).to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def train_flags():
    return ["--subject", "patient", "--time", "hour", "--label", "deteriorated", "--epochs", "5"]


@pytest.fixture(scope="session")
def trained(services, cohort_file, train_flags, tmp_path_factory):
    """The folder of a finished training run."""
    folder = tmp_path_factory.mktemp("runs") / "trained"
    assert run_command(["train", str(cohort_file), *train_flags, "--out", str(folder)]) == 0
    return folder
