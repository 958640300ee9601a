"""What `mlflow.pyfunc.load_model` calls: a model that predicts from a raw long table."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from seaglass.data.frames import Table
from seaglass.models.contract import TableModel
from seaglass.models.saved import load_model


@dataclass(frozen=True)
class _Pyfunc:
    model: TableModel

    def predict(self, table: Table, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """MLflow passes on only the `params` that the logged signature declares."""
        return self.model.predict(table, **(params or {}))


def _load_pyfunc(folder: str) -> _Pyfunc:
    return _Pyfunc(load_model(folder))
