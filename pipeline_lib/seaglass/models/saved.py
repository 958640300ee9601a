"""The two files of a saved model of any kind, and opening them."""

import hashlib
import json
import os
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, TypeVar

from upath import UPath

from seaglass.errors import InputError

if TYPE_CHECKING:
    from seaglass.models.contract import TableModel

M = TypeVar("M", bound="TableModel")
Folder = str | os.PathLike | UPath
FORMAT = 2  # the newest that this release reads; a model states the oldest that can hold it
FILES = DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
# A saved model's `kind`, and the class whose `restore` rebuilds it. Only that one is imported.
KINDS = {
    "sequence": "seaglass.models.model:Model",
    "tensor": "seaglass.tensor.forecasting.model:TensorModel",
}


def load_model(folder: Folder) -> "TableModel":
    """Open a saved model of any kind, from its own folder or its run's, by path or fsspec URL."""
    folder = _model_folder(UPath(folder).expanduser())
    description, weights = read_model(folder)
    try:
        return resolve_name(KINDS[description["kind"]]).restore(description, weights)
    except Exception as error:  # pydantic, safetensors and torch each have their own
        raise damaged(folder, type(error).__name__) from None


def load_as(kind: type[M], folder: Folder) -> M:
    """`load_model`, for a caller that expects one kind."""
    model = load_model(folder)
    if not isinstance(model, kind):
        name = type(model).__name__
        raise InputError(
            f"{folder} holds a {name}, not a {kind.__name__}. Open it with seaglass.{name}.load."
        )
    return model


def _model_folder(folder: UPath) -> UPath:
    if (folder / DESCRIPTION).exists():
        return folder
    if not (folder / "model" / DESCRIPTION).exists():
        cause = "holds no model" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {cause}. Give a training run's folder, or its model folder.")
    # A run writes its work folder first, and run.json last.
    if (folder / "_work").exists() and not (folder / "run.json").exists():
        raise InputError(f"The run in {folder} has not finished. Run it again to finish it.")
    return folder / "model"


def write_model(folder: Folder, description: dict[str, Any], weights: bytes) -> None:
    """Write both files, with the weights' checksum in the description."""
    folder = UPath(folder).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / WEIGHTS).write_bytes(weights)
    checksum = {"weights_sha256": hashlib.sha256(weights).hexdigest()}
    (folder / DESCRIPTION).write_text(json.dumps({"format": 1} | description | checksum, indent=1))


def read_model(folder: Folder) -> tuple[dict[str, Any], bytes]:
    """The description and the weights. Models from before there were checksums have none."""
    folder = UPath(folder)
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        newer = description["format"] > FORMAT
    except (ValueError, KeyError, TypeError):
        raise damaged(folder, f"{DESCRIPTION} cannot be read") from None
    if newer:
        raise InputError(f"The model in {folder} is from a newer Seaglass. Upgrade to open it.")
    if not (folder / WEIGHTS).exists():
        raise damaged(folder, f"{WEIGHTS} is missing")
    weights = (folder / WEIGHTS).read_bytes()
    if description.get("weights_sha256") not in (None, hashlib.sha256(weights).hexdigest()):
        raise damaged(folder, "the weights do not match their checksum")
    return description, weights


def damaged(folder: UPath, cause: str) -> InputError:
    """The error for a model that cannot be opened."""
    return InputError(
        f"The model in {folder} is damaged or not Seaglass's ({cause}). "
        "Restore it, or train it again."
    )
