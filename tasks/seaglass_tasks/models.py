"""Finding and opening the model that --model names."""

import importlib
import runpy
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import pandas as pd
from upath import UPath

from seaglass.data.files import read_table
from seaglass.errors import InputError
from seaglass.models.own import OwnModel
from seaglass.settings import ReadOptions
from seaglass_tasks.settings.predict import ModelSettings
from seaglass_tasks.storage import fingerprint, read_json
from seaglass_tasks.withholding import NOT_COVERED

if TYPE_CHECKING:
    from seaglass_tasks.run import Run

# A saved model's `kind`, and the class that opens it.
KINDS = {"sequence": "seaglass.models.model:Model", "tensor": "seaglass.tensor.model:TensorModel"}
MLFLOW_SCHEMES = ("models:/", "runs:/")


@dataclass(frozen=True)
class Found:
    model: Any
    """Every kind states its `subject` and `label` columns, and whether it is `private`."""
    name: str
    source: UPath | str
    """A saved model's folder, or the name of the user's function."""
    state: str
    """Changes whenever the weights do."""
    tags: dict[str, str] = field(default_factory=dict)
    """For MLflow: where the model came from."""

    @property
    def files(self) -> list[UPath]:
        return [self.source] if isinstance(self.source, UPath) else []

    def read(self, data: str, options: ReadOptions) -> pd.DataFrame:
        """A table for this model, with its ids kept as they are written."""
        return read_table(data, options, ids=[self.model.subject])

    def withholds(self, settings: ModelSettings) -> bool:
        return self.model.private and not settings.data_is_public

    def introduce(self, run: "Run") -> None:
        run.log_tags(self.tags)
        if self.model.private:
            run.log_summary(NOT_COVERED)


@contextmanager
def found_model(name: str) -> Iterator[Found]:
    """`name` is a run's folder, an MLflow model URI, or FILE.py:FUNCTION or MODULE:FUNCTION."""
    if name.startswith(MLFLOW_SCHEMES):
        with tempfile.TemporaryDirectory() as scratch:
            folder, run_id = _download(name, scratch)
            yield _saved(folder, name, run_id)
    elif ":" in name and "://" not in name and not Path(name).exists():
        file, _, function = name.rpartition(":")
        source = f"{Path(file).resolve()}:{function}" if file.endswith(".py") else name
        own = load_own(source)
        yield Found(own, UPath(name).name, source, own.weights_hash(), {"model.source": source})
    else:
        folder = UPath(name).expanduser().resolve()
        if (folder / "model.json").exists():
            yield _saved(folder, folder.parent.name, None)
        elif (run := read_json(folder / "run.json")) and (folder / "model").exists():
            yield _saved(folder / "model", folder.name, run["mlflow_run_id"])
        else:
            raise InputError(
                f"{name} holds no finished model. Give a training run's folder, an MLflow URI such "
                "as models:/NAME@ALIAS, or a function of yours as FILE.py:FUNCTION."
            )


def load(source: UPath | str) -> Any:
    return load_own(source) if isinstance(source, str) else load_saved(source)


def load_saved(folder: UPath) -> Any:
    try:
        kind = read_json(folder / "model.json")["kind"]
        return resolve_name(KINDS[kind]).load(folder)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The model in {folder} is damaged or not Seaglass's ({type(error).__name__}). "
            "Restore it, or train it again."
        ) from None


def load_own(source: str) -> OwnModel:
    where, _, function = source.rpartition(":")
    try:
        if where.endswith(".py"):
            if str(Path(where).parent) not in sys.path:  # as `python FILE` does, for its neighbours
                sys.path.append(str(Path(where).parent))
            model = runpy.run_path(where)[function]()
        else:
            model = getattr(importlib.import_module(where), function)()
    except Exception as error:
        raise InputError(
            f"Calling {source} failed with {type(error).__name__}: {error}. It must be a function "
            "without arguments that returns a seaglass.OwnModel, here and on every worker."
        ) from None
    if not isinstance(model, OwnModel):
        raise InputError(f"{source} returned a {type(model).__name__}. Return a seaglass.OwnModel.")
    return model


def _saved(folder: UPath, name: str, run_id: str | None) -> Found:
    from seaglass_tasks.tracking import run_url

    tags = {"model.source": name}
    if run_id:
        tags |= {"model.run_id": run_id} | ({"model.url": url} if (url := run_url(run_id)) else {})
    return Found(load_saved(folder), name, folder, fingerprint([folder]), tags)


def _download(uri: str, scratch: str) -> tuple[UPath, str | None]:
    import mlflow

    from seaglass_tasks.tracking import reaching_mlflow

    with reaching_mlflow() as client:
        client.search_experiments(max_results=1)
    try:
        root = UPath(mlflow.artifacts.download_artifacts(uri, dst_path=scratch))
        description = next(root.rglob("MLmodel"))
    except (mlflow.MlflowException, OSError, StopIteration) as error:
        raise InputError(f"MLflow has no model {uri}: {error}. Check its name and alias.") from None
    return description.parent / "data" / "model", mlflow.models.Model.load(str(description)).run_id
