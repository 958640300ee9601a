"""Prefect and MLflow promise nothing about their servers' modules. These tests say what moved."""

import ast
import inspect
from pathlib import Path

import pytest

import seaglass
import seaglass_flows
import seaglass_tasks

INSIDES = ("mlflow.server", "prefect.server", "prefect.events.worker")
INSIDES += ("prefect.logging.handlers.APILogWorker",)


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (prefix + alias.name for alias in node.names)


def test_one_module_uses_them():
    users = {
        path.name
        for package in (seaglass, seaglass_tasks, seaglass_flows)
        for path in Path(package.__file__).parent.rglob("*.py")
        if any(name.startswith(INSIDES) for name in imported(path))
    }
    assert users == {"internals.py"}


def test_prefects_application_takes_our_arguments():
    from prefect.server.api.server import create_app

    assert {"ephemeral", "final"} <= set(inspect.signature(create_app).parameters)


def test_prefects_queues_can_be_drained():
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    for worker in (EventsWorker, APILogWorker):
        assert "timeout" in inspect.signature(worker.drain_all).parameters


def test_mlflows_application_is_asgi():
    from mlflow.server.fastapi_app import app

    assert list(inspect.signature(app).parameters) == ["scope", "receive", "send"]


@pytest.mark.parametrize(
    "name", ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "MLFLOW_SERVER_DISABLE_SECURITY_MIDDLEWARE"]
)
def test_mlflow_knows_the_variables_that_we_set(name):
    from mlflow import environment_variables

    assert getattr(environment_variables, name).name == name
