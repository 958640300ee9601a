import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from seaglass_flows import catalog
from seaglass_flows.catalog import FLOWS, entrypoint

DEPLOYMENTS = Path(__file__).parents[2] / "deployments"
COMPOSE = (DEPLOYMENTS / "compose" / "compose.yaml").read_text()
SERVICES = yaml.safe_load(COMPOSE)["services"]
DEPLOYED = yaml.safe_load((DEPLOYMENTS / "prefect.yaml").read_text())["deployments"]


def test_the_work_pool_gets_every_flow_and_no_overlapping_runs():
    plain = {each["name"]: each["entrypoint"] for each in DEPLOYED if "schedules" not in each}
    assert plain == {settings.flow: entrypoint(settings) for settings in catalog.DEPLOYED}
    assert {deployment["concurrency_limit"] for deployment in DEPLOYED} == {1}


def test_the_scheduled_example_is_valid_and_inactive():
    [nightly] = [deployment for deployment in DEPLOYED if "schedules" in deployment]
    [settings] = [flow for flow in FLOWS if entrypoint(flow) == nightly["entrypoint"]]
    assert settings(**nightly["parameters"]["settings"]).out
    assert [schedule["active"] for schedule in nightly["schedules"]] == [False]


def test_the_stack_publishes_ports_on_loopback_only():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}


def test_every_secret_is_required_and_made_once(tmp_path):
    ignored = shutil.ignore_patterns(".env", "secrets")
    compose = shutil.copytree(DEPLOYMENTS, tmp_path / "copy", ignore=ignored) / "compose"
    subprocess.run([compose / "make-secrets.sh"], check=True)
    made = (compose / ".env").read_text()
    secrets = dict(line.split("=") for line in made.splitlines())
    assert set(re.findall(r"\$\{(\w+):\?", COMPOSE)) == set(re.findall(r"\$\{(\w+)", COMPOSE))
    assert set(re.findall(r"\$\{(\w+)", COMPOSE)) == set(secrets)
    assert len(set(secrets.values())) == len(secrets)
    assert [(compose / name).stat().st_mode & 0o77 for name in (".env", "secrets")] == [0, 0]

    assert subprocess.run([compose / "make-secrets.sh"], capture_output=True).returncode == 2
    assert (compose / ".env").read_text() == made


@pytest.mark.parametrize(
    "recipe",
    ["compose/compose.yaml", "kubernetes/dask-cluster.yaml", "kubernetes/prefect-worker.yaml"],
)
def test_images_carry_the_package_version(recipe):
    project = tomllib.loads((DEPLOYMENTS.parent / "pyproject.toml").read_text())["project"]
    tags = re.findall(r"image: seaglass:(\S+)", (DEPLOYMENTS / recipe).read_text())
    assert set(tags) == {project["version"]}
