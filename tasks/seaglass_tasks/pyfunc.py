"""What `mlflow.pyfunc.load_model` calls: a model that predicts from a raw long table."""

from typing import Any

from upath import UPath

from seaglass_tasks.models.finding import load_saved


def _load_pyfunc(folder: str) -> Any:
    return load_saved(UPath(folder))
