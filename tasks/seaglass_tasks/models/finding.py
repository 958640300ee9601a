"""Finding and opening the model that `model` names.

What needs torch is imported where it is used, so that a tensor model does without.
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Literal, TypeVar, cast

import pandas as pd
from upath import UPath

from seaglass.data.partitions import Partitioned
from seaglass.errors import InputError
from seaglass.locations import resolved
from seaglass.models import saved
from seaglass.models.contract import NOT_COVERED, TableModel
from seaglass.models.sequence import SequenceModel
from seaglass_tasks.models.own_code import code_hash, import_afresh
from seaglass_tasks.runs.contents import read_run
from seaglass_tasks.runs.storage import copy_model, digest, fingerprint, writing
from seaglass_tasks.settings.predict import ModelSettings

if TYPE_CHECKING:
    from seaglass.models.own import OwnModel
    from seaglass_tasks.models.packing import ApplyingSettings
    from seaglass_tasks.runs.run import Run

M = TypeVar("M", bound=TableModel, covariant=True)
MLFLOW_SCHEMES = ("models:/", "runs:/")
OUR_LOADER = "seaglass_tasks.pyfunc"


@dataclass(frozen=True)
class LoadedModel(Generic[M]):
    """A model, and where it came from."""

    model: M
    name: str
    source: UPath | str
    """A saved model's folder, a foreign model's archive, or the name of the user's function."""
    state: str
    """Changes whenever the weights do, or the user's code."""
    tags: dict[str, str] = field(default_factory=dict)
    """For MLflow: where the model came from."""
    origin: Literal["saved", "own", "foreign"] = "own"

    @property
    def files(self) -> list[UPath]:
        """The folder of a model that Seaglass saved, which a run must not write over."""
        return [UPath(self.source)] if self.origin == "saved" else []

    def long_table(
        self, table: Partitioned[pd.DataFrame], settings: "ApplyingSettings", labelled: bool
    ) -> Partitioned[pd.DataFrame]:
        """DATA as this model sees it."""
        model, static = self.model, settings.static and str(resolved(settings.static))
        long = table.then(lambda rows: model.long_table(rows, settings, static, labelled))
        if len(long) > 1 and self.origin != "saved" and (own := cast("OwnModel", model)).opaque:
            from seaglass_tasks.models.sample_outputs import with_one_model

            return with_one_model(long, own, settings)
        return long

    def state_with(self, results: int) -> str:
        """A user's code may read anything, but all of that shows in the checksum of its results."""
        return self.state if self.files else digest([self.state, results])

    def withholds(self, settings: ModelSettings) -> bool:
        """Whether nothing about the table may reach the servers."""
        return self.model.private and not settings.data_is_public

    def introduce(self, run: "Run") -> None:
        """Tell MLflow where the model came from, and what its privacy does not cover."""
        run.log_tags(self.tags)
        if self.model.private:
            run.log_summary(NOT_COVERED)


@contextmanager
def found_model(settings: "ApplyingSettings") -> Iterator[LoadedModel]:
    """`model` is a run's folder, an MLflow model's URI, or the name of a function."""
    with tempfile.TemporaryDirectory() as scratch:
        found = _find(settings, Path(scratch))
        if settings.foreign and found.origin != "foreign":
            raise InputError(
                f"`{next(iter(settings.foreign))}` is for an MLflow model that Seaglass did not "
                f"train, and {found.name} describes itself. Leave it out."
            )
        yield found


def _find(settings: "ApplyingSettings", scratch: Path) -> LoadedModel:
    name = settings.model
    if name.startswith(MLFLOW_SCHEMES):
        return _logged(_download(name, scratch / "download"), settings, scratch)
    if ":" in name and "://" not in name and not Path(name).exists():
        file, _, function = name.rpartition(":")
        source = f"{Path(file).resolve()}:{function}" if file.endswith(".py") else name
        own, state = load_own(source)
        return LoadedModel(own, UPath(name).name, source, state, {"model.source": source})
    folder = resolved(name)
    if (folder / "model.json").exists():
        return _saved(folder, folder.parent.name, None)
    if (run := read_run(folder)) and (folder / "model" / "model.json").exists():
        return _saved(folder / "model", folder.name, run["mlflow_run_id"])
    raise InputError(
        f"{name} holds no finished model. Give a training run's folder, an MLflow URI such "
        "as models:/NAME@ALIAS, or a function of yours as FILE.py:FUNCTION."
    )


def stage_model(found: LoadedModel, staging: UPath) -> UPath | str:
    """Put the model where workers can read it, and return what `worker_model` takes."""
    if isinstance(found.source, str):
        return found.source
    if found.origin == "foreign":
        staged = staging / found.source.name
        with found.source.open("rb") as archive, writing(staged) as copy:
            shutil.copyfileobj(archive, copy)
        return staged
    copy_model(found.source, staging / "model")
    return staging / "model"


@lru_cache(maxsize=1)
def worker_model(source: UPath | str, state: str, staging: UPath) -> SequenceModel:
    """On a worker: the model that the run began with, whose `LoadedModel.state` was `state`.

    It is loaded once for each `staging`, and so never kept from another run.
    """
    from seaglass.models.model import Model
    from seaglass_tasks.models.packing import ARCHIVE, unpack

    if isinstance(source, UPath):
        return unpack(source) if source.name == ARCHIVE else Model.load(source)
    model, found = load_own(source)
    if found != state:
        raise InputError(
            f"{source} gave a worker other code or weights than the run began with. It must "
            "return the same model everywhere and every time. If you edited it, run again."
        )
    return model


def load_own(source: str) -> tuple["OwnModel", str]:
    """The model, and a hash of its weights and of the user's code."""
    from seaglass.models.own import OwnModel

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
    code = code_hash(where, model.code_parts())
    return model, digest([model.weights_hash(), code])


def _saved(folder: UPath, name: str, run_id: str | None) -> LoadedModel:
    model, state = saved.load_model(folder), fingerprint(folder / file for file in saved.FILES)
    return LoadedModel(model, name, folder, state, _tags(name, run_id), "saved")


def _logged(folder: Path, settings: "ApplyingSettings", scratch: Path) -> LoadedModel:
    import mlflow

    name, description = settings.model, mlflow.models.Model.load(str(folder))
    if description.flavors.get("python_function", {}).get("loader_module") == OUR_LOADER:
        return _saved(UPath(folder, "data", "model"), name, description.run_id)
    from seaglass_tasks.models.packing import pack

    state = fingerprint([str(folder)])  # before loading adds bytecode to it
    model, archive = pack(folder, settings, scratch)
    return LoadedModel(model, name, archive, state, _tags(name, description.run_id), "foreign")


def _tags(name: str, run_id: str | None) -> dict[str, str]:
    from seaglass_tasks.runs.tracking import run_url

    tags = {"model.source": name}
    if run_id:
        tags |= {"model.run_id": run_id} | ({"model.url": url} if (url := run_url(run_id)) else {})
    return tags


def _download(uri: str, target: Path) -> Path:
    import mlflow

    from seaglass_tasks.runs.tracking import reaching_mlflow

    with reaching_mlflow() as client:
        client.search_experiments(max_results=1)
    try:
        root = Path(mlflow.artifacts.download_artifacts(uri, dst_path=str(target)))
        return next(root.rglob("MLmodel")).parent
    except (mlflow.MlflowException, OSError, StopIteration) as error:
        raise InputError(f"MLflow has no model {uri}: {error}. Check its name and alias.") from None
