"""A model that someone else logged to MLflow, as an `OwnModel`. Loading it runs its code."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from seaglass.attribution.arrays import as_numbers
from seaglass.attribution.predictors.outputs import select
from seaglass.errors import InputError
from seaglass.lazy import LazyModule
from seaglass.models.inputs import Inputs
from seaglass.models.own import OwnModel
from seaglass.settings import ReadOptions
from seaglass_tasks.models.columns import Columns, as_type
from seaglass_tasks.models.own_code import forget_modules_of
from seaglass_tasks.models.rows import require_single_rows, row_by_row
from seaglass_tasks.models.signature import Signature, read_signature
from seaglass_tasks.settings.foreign import ForeignSettings

mlflow = LazyModule("mlflow")


class ForeignModel(OwnModel):
    """An `OwnModel` that was opened from MLflow's files."""

    def attributes_hash(self) -> str:
        """Nothing: the files hold all that there is to it."""
        return ""


@dataclass(frozen=True)
class Loaded:
    """A model as MLflow opens it."""

    call: Any
    """A torch module, or a function of a DataFrame, an array or a dict of one array."""
    signature: Signature
    classes: list[str] | None = None
    """Of a classifier, whose `call` gives their probabilities."""


def load(folder: Path, settings: ForeignSettings) -> Loaded:
    """Open the MLflow model in `folder`, and settle what it takes."""
    description = mlflow.models.Model.load(str(folder))
    for flavor in description.flavors.values():
        if code := flavor.get("code"):
            forget_modules_of(folder / code)
    is_torch = "pytorch" in description.flavors
    raw: Any = None
    try:
        if is_torch:
            call = mlflow.pytorch.load_model(str(folder), map_location="cpu")
        else:
            pyfunc = mlflow.pyfunc.load_model(str(folder))
            call = pyfunc.predict
            with suppress(NotImplementedError):
                raw = pyfunc.get_raw_model()
    except Exception as error:
        raise InputError(
            f"MLflow could not load the model: {type(error).__name__}: {error}. Install what its "
            "requirements.txt lists, here and on every worker."
        ) from None
    names = list(getattr(raw, "feature_names_in_", []))
    signature = read_signature(description.get_input_schema(), settings, names, is_torch)
    # A classifier's pyfunc gives labels, which say far less than its probabilities.
    if hasattr(raw, "predict_proba") and hasattr(raw, "classes_"):
        return Loaded(raw.predict_proba, signature, [str(name) for name in raw.classes_])
    return Loaded(call, signature)


def as_own_model(
    loaded: Loaded, settings: ForeignSettings, levels: dict[str, list[str]], options: ReadOptions
) -> ForeignModel:
    """`levels` are the texts that each of the signature's text columns may hold."""
    signature, classes = loaded.signature, loaded.classes
    if classes and settings.gives not in (None, "probabilities"):
        raise InputError("This classifier gives probabilities. Leave `gives` out.")
    if not (gives := "probabilities" if classes else settings.gives):
        raise InputError(
            "MLflow does not record what the model's output is. Say with `gives`: values, "
            "probabilities, or logits, which are turned into probabilities."
        )
    columns = Columns(signature.types, levels, options, signature.dtype)
    # Of two classes the second is explained, as in Seaglass's own models.
    kept = slice(1 if classes and len(classes) == 2 else 0, None)

    def predict(x: NDArray) -> NDArray:
        y = _numbers(loaded.call(_argument(loaded, columns, x)), settings.output)
        return y[:, kept] if classes else y

    def prepare(table: pd.DataFrame) -> Inputs:
        inputs = columns.encode(table)
        if signature.rows:
            require_single_rows(predict, inputs.values)
        return inputs

    # A module's own layers allow the fast paths. An exported graph shows none, and has no eval().
    direct = isinstance(loaded.call, torch.nn.Module) and not (
        signature.rows or isinstance(loaded.call, torch.fx.GraphModule)
    )
    assert settings.subject and settings.time
    return ForeignModel(
        module=loaded.call if direct else row_by_row(predict) if signature.rows else predict,
        prepare=prepare,
        subject=settings.subject,
        time=settings.time,
        gives=gives,
        outputs=settings.outputs or (classes and classes[kept]),
        per_step=signature.rows or settings.per_step,
        output=settings.output if direct else None,
        channels_first=signature.channels_first,
        codes=list(levels),
        by_subject=True,
    )


def _argument(loaded: Loaded, columns: Columns, x: NDArray) -> Any:
    signature = loaded.signature
    if isinstance(loaded.call, torch.nn.Module):
        return torch.from_numpy(as_type(x, signature.dtype or np.dtype("float32")))
    if signature.dtype is None:
        return columns.decode(x) if signature.rows else x
    x = as_type(x, signature.dtype)
    return {signature.name: x} if signature.name else x


def _numbers(result: Any, output: str | None) -> NDArray:
    if output and isinstance(result, pd.DataFrame):
        result = dict(result.rename(columns=str))
    return as_numbers(select(result, output), "The model's output")
