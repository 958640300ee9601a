"""Finding and opening the model that `model` names."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import pandas as pd
from upath import UPath

from seaglass.errors import InputError
from seaglass.io.files import read_for
from seaglass.models import saved
from seaglass.models.own import OwnModel
from seaglass.settings import ReadOptions
from seaglass_tasks.models.own_code import code_hash, import_afresh
from seaglass_tasks.private.withholding import NOT_COVERED
from seaglass_tasks.runs.contents import read_run
from seaglass_tasks.runs.storage import digest, fingerprint
from seaglass_tasks.settings.predict import ModelSettings

if TYPE_CHECKING:
    from seaglass_tasks.runs.run import Run

# A saved model's `kind`, and the class that opens it.
KINDS = {
    "sequence": "seaglass.models.model:Model",
    "tensor": "seaglass.tensor.forecasting.model:TensorModel",
}
MLFLOW_SCHEMES = ("models:/", "runs:/")


@dataclass(frozen=True)
class Found:
    model: Any
    """Every kind states its `subject`, `time`, `label` and `codes`, and whether it is `private`."""
    name: str
    source: UPath | str
    """A saved model's folder, or the name of the user's function."""
    state: str
    """Changes whenever the weights do, or the user's code."""
    tags: dict[str, str] = field(default_factory=dict)
    """For MLflow: where the model came from."""

    @property
    def files(self) -> list[UPath]:
        return [self.source] if isinstance(self.source, UPath) else []

    def read(self, data: str, options: ReadOptions) -> pd.DataFrame:
        """A table for this model, with its ids and codes kept as they are written."""
        return read_for(data, options, self.model)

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
        own, state = load_own(source)
        yield Found(own, UPath(name).name, source, state, {"model.source": source})
    else:
        folder = UPath(name).expanduser().resolve()
        if (folder / "model.json").exists():
            yield _saved(folder, folder.parent.name, None)
        elif (run := read_run(folder)) and (folder / "model" / "model.json").exists():
            yield _saved(folder / "model", folder.name, run["mlflow_run_id"])
        else:
            raise InputError(
                f"{name} holds no finished model. Give a training run's folder, an MLflow URI such "
                "as models:/NAME@ALIAS, or a function of yours as FILE.py:FUNCTION."
            )


def load_saved(folder: UPath) -> Any:
    try:
        description, _ = saved.read_model(folder)
        return resolve_name(KINDS[description["kind"]]).load(folder)
    except InputError:
        raise
    except Exception as error:
        raise saved.damaged(folder, type(error).__name__) from None


def load_own(source: str) -> tuple[OwnModel, str]:
    """The model, and a hash of its weights and of the user's code."""
    where, _, function = source.rpartition(":")
    try:
        model = import_afresh(where, function)()
    except Exception as error:
        raise InputError(
            f"Calling {source} failed with {type(error).__name__}: {error}. It must be a function "
            "without arguments that returns a seaglass.OwnModel, here and on every worker."
        ) from None
    if not isinstance(model, OwnModel):
        raise InputError(f"{source} returned a {type(model).__name__}. Return a seaglass.OwnModel.")
    code = code_hash(where, [model.prepare, *map(type, model.module.modules())])
    return model, digest([model.weights_hash(), code])


def _saved(folder: UPath, name: str, run_id: str | None) -> Found:
    from seaglass_tasks.runs.tracking import run_url

    tags = {"model.source": name}
    if run_id:
        tags |= {"model.run_id": run_id} | ({"model.url": url} if (url := run_url(run_id)) else {})
    model = load_saved(folder)
    return Found(model, name, folder, fingerprint(folder / file for file in saved.FILES), tags)


def _download(uri: str, scratch: str) -> tuple[UPath, str | None]:
    import mlflow

    from seaglass_tasks.runs.tracking import reaching_mlflow

    with reaching_mlflow() as client:
        client.search_experiments(max_results=1)
    try:
        root = UPath(mlflow.artifacts.download_artifacts(uri, dst_path=scratch))
        description = next(root.rglob("MLmodel"))
    except (mlflow.MlflowException, OSError, StopIteration) as error:
        raise InputError(f"MLflow has no model {uri}: {error}. Check its name and alias.") from None
    return description.parent / "data" / "model", mlflow.models.Model.load(str(description)).run_id
