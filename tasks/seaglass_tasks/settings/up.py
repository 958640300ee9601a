"""The settings of `seaglass up`."""

from pathlib import Path

from pydantic import Field

from seaglass.settings import Settings
from seaglass_tasks.runs.urls import DASK_PORT, MLFLOW_PORT, PREFECT_PORT


class UpSettings(Settings):
    """Start Prefect, MLflow and Dask on this machine, with every flow deployed."""

    host: str = "127.0.0.1"
    """Where Prefect and MLflow listen. Beyond loopback, PREFECT_API_AUTH_STRING must be set."""
    prefect_port: int = Field(default=PREFECT_PORT, ge=1, le=65535)
    """The port of Prefect's UI and API."""
    mlflow_port: int = Field(default=MLFLOW_PORT, ge=1, le=65535)
    """The port of MLflow's UI and API."""
    dask_port: int = Field(default=DASK_PORT, ge=1, le=65535)
    """The port of Dask's dashboard, always on loopback."""
    workers: int | None = Field(default=None, ge=1, le=1024)
    """Dask workers. By default one a core."""
    schedules: Path | None = None
    """A TOML file of scheduled runs. By default schedules.toml in SEAGLASS_HOME, if it is there."""
