"""What `mlflow.pyfunc.load_model` calls: a model that predicts from a raw long table."""

from seaglass.models.contract import TableModel
from seaglass.models.saved import load_model


def _load_pyfunc(folder: str) -> TableModel:
    return load_model(folder)
