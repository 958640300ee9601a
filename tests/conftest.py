import importlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from playwright.sync_api import sync_playwright

import seaglass_tasks  # noqa: F401  # turns telemetry off

# Prefect reads its settings when it is imported, so no fixture would be early enough.
HOME = tempfile.TemporaryDirectory(prefix="seaglass-tests-", ignore_cleanup_errors=True)
MOVED_STATE = [f"SEAGLASS_{name}" for name in ("RUNS", "WORK", "LEDGER_URL", "CLUSTERS")]
for name in list(os.environ):
    if name.startswith(("PREFECT_API", "MLFLOW_TRACKING", "DASK_SCHEDULER", *MOVED_STATE)):
        del os.environ[name]
os.environ |= {
    "SEAGLASS_HOME": HOME.name,
    "PREFECT_HOME": f"{HOME.name}/prefect",
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
}
# Prefect sets up logging on first use, which inside a test would close the captured stderr.
importlib.import_module("prefect.main")

torch.set_num_threads(1)
settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


def lacking(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and known answers, which is not part of the project."""
    folder = Path(os.environ.get("SEAGLASS_SHARED", Path(__file__).parents[2] / "shared"))
    if not folder.is_dir():
        lacking(f"no shared data at {folder}; set SEAGLASS_SHARED")
    return folder.resolve()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        lacking("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)
