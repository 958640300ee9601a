"""Where Seaglass keeps its state, and the variables that move it."""

import os
import tomllib
from pathlib import Path
from typing import Any

from upath import UPath

from seaglass.errors import InputError
from seaglass.home import home


def runs_root() -> UPath:
    """Where runs go that name no folder."""
    return UPath(os.environ.get("SEAGLASS_RUNS") or home() / "runs").absolute()


def work_root() -> UPath:
    """For large tables' rows, and what private runs may not release. Protect it as the data."""
    return UPath(os.environ.get("SEAGLASS_WORK") or home() / "work").absolute()


def prefect_home() -> Path:
    """The folder of the Prefect server that Seaglass starts."""
    return home() / "prefect"


def local_tracking_uri() -> str:
    """The MLflow database in the home."""
    return f"sqlite:///{home() / 'mlflow.db'}"


def tracking_uri() -> str:
    """MLFLOW_TRACKING_URI, or the database in the home."""
    return os.environ.get("MLFLOW_TRACKING_URI") or local_tracking_uri()


def cluster_profiles() -> dict[str, dict[str, Any]]:
    """The profiles in SEAGLASS_CLUSTERS or the home's clusters.toml, by name and unchecked."""
    folder = Path(os.environ.get("SEAGLASS_HOME") or "~/.seaglass").expanduser()
    path = Path(os.environ.get("SEAGLASS_CLUSTERS") or folder / "clusters.toml")
    try:
        return tomllib.loads(path.read_text()) if path.exists() else {}
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}. Correct it.") from None
