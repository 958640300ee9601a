"""The two files of a saved model of any kind."""

import hashlib
import json
import os
from typing import Any

from upath import UPath

from seaglass.errors import InputError

FORMAT = 1
FILES = DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"


def write_model(
    folder: str | os.PathLike | UPath, description: dict[str, Any], weights: bytes
) -> None:
    folder = UPath(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / WEIGHTS).write_bytes(weights)
    checksum = {"weights_sha256": hashlib.sha256(weights).hexdigest()}
    (folder / DESCRIPTION).write_text(
        json.dumps({"format": FORMAT} | description | checksum, indent=1)
    )


def read_model(folder: str | os.PathLike | UPath) -> tuple[dict[str, Any], bytes]:
    """The description and the weights. Models from before there were checksums have none."""
    folder = UPath(folder)
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        newer = description["format"] > FORMAT
    except (ValueError, KeyError, TypeError):
        raise damaged(folder, f"{DESCRIPTION} cannot be read") from None
    if newer:
        raise InputError(f"The model in {folder} is from a newer Seaglass. Upgrade to open it.")
    weights = (folder / WEIGHTS).read_bytes()
    if description.get("weights_sha256") not in (None, hashlib.sha256(weights).hexdigest()):
        raise damaged(folder, "the weights do not match their checksum")
    return description, weights


def damaged(folder: UPath, cause: str) -> InputError:
    return InputError(
        f"The model in {folder} is damaged or not Seaglass's ({cause}). "
        "Restore it, or train it again."
    )
