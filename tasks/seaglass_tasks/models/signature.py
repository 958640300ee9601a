"""What an MLflow model takes: from its signature and, where that is silent, from the user."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from seaglass.errors import InputError
from seaglass.io.values import matching_columns
from seaglass_tasks.settings.foreign import ForeignSettings

OWN_MODEL = "Wrap the model in a seaglass.OwnModel, and name that as FILE.py:FUNCTION."
FLOAT, TEXT = np.dtype(float), np.dtype(str)


@dataclass(frozen=True)
class Signature:
    """The input of a model, with nothing left open."""

    types: dict[str, np.dtype]
    """By column, in the model's order."""
    rows: bool
    """Whether it takes single rows, and not sequences."""
    dtype: np.dtype | None = None
    """Of its one tensor, if the signature has one."""
    name: str | None = None
    """Of that tensor."""
    channels_first: bool = False

    @property
    def texts(self) -> list[str]:
        """The columns that it takes as text."""
        return [name for name, dtype in self.types.items() if dtype == TEXT]


def read_signature(
    schema: Any, settings: ForeignSettings, names: list[str], is_torch: bool
) -> Signature:
    """`schema` is MLflow's input schema or None, and `names` the columns that the model recalls."""
    if not (settings.subject and settings.time):
        raise InputError(
            "Seaglass did not train this model, so name the table's `subject` and `time` columns."
        )
    if schema is None:
        takes = settings.takes or ("rows" if names else "sequences" if is_torch else None)
        if takes is None:
            raise InputError(
                "The model has no signature. Say with `takes` whether it takes rows, as a "
                "DataFrame, or sequences, as an array (batch, steps, features)."
            )
        types = dict.fromkeys(_columns(settings, names), FLOAT)
        found = Signature(types, takes == "rows", channels_first=bool(settings.channels_first))
    elif schema.is_tensor_spec():
        found = _of_tensor(schema, settings)
    else:
        named = schema.input_names() if schema.has_input_names() else []
        columns = _columns(settings, named if all(isinstance(n, str) for n in named) else [])
        _require_as_many(columns, len(schema.inputs))
        found = Signature(dict(zip(columns, map(_type_of, schema.inputs), strict=True)), True)
    if matching_columns(found.types, settings.subject):
        raise InputError(f"The model takes the subject, {settings.subject!r}, too. {OWN_MODEL}")
    takes = "rows" if found.rows else "sequences"
    if settings.takes not in (None, takes):
        raise InputError(f"By its signature the model takes {takes}. Leave `takes` out.")
    if found.rows and (settings.channels_first or settings.per_step is False):
        raise InputError("The model takes single rows. Leave `channels_first` and `per_step` out.")
    return found


def _of_tensor(schema: Any, settings: ForeignSettings) -> Signature:
    tensor, *others = schema.inputs
    if others or len(tensor.shape) not in (2, 3) or tensor.type.kind not in "fiub":
        raise InputError(f"The model takes {schema}, not one array of numbers. {OWN_MODEL}")
    columns, shape = _columns(settings, []), tensor.shape
    first = settings.channels_first
    if first is None and len(shape) == 3 and shape[1] == len(columns):
        if shape[2] in (len(columns), -1):
            raise InputError(
                f"The model takes {shape}, where either axis could be the features. Say which "
                "with `channels_first`: true if they come before the steps."
            )
        first = True
    _require_as_many(columns, shape[1 if first else -1])
    types = dict.fromkeys(columns, tensor.type)
    return Signature(types, len(shape) == 2, tensor.type, tensor.name, bool(first))


def _columns(settings: ForeignSettings, names: list[str]) -> list[str]:
    if names and settings.columns not in ([], names):
        raise InputError(f"The model names its own columns, {names[:12]}. Leave `columns` out.")
    if not (columns := names or settings.columns):
        raise InputError("The model does not name its inputs. List them in order, as `columns`.")
    if len(set(columns)) < len(columns):
        raise InputError("`columns` lists a column twice. Name each once.")
    return columns


def _require_as_many(columns: list[str], features: int) -> None:
    if features not in (len(columns), -1):
        raise InputError(
            f"The model takes {features} features, but `columns` lists {len(columns)}. List each "
            "one. If they are no columns of the table, as in a flattened window: " + OWN_MODEL
        )


def _type_of(column: Any) -> np.dtype:
    kind = getattr(column.type, "name", None)
    if kind not in ("boolean", "integer", "long", "float", "double", "string"):
        raise InputError(f"The model takes {column}, neither a number nor text. {OWN_MODEL}")
    return TEXT if kind == "string" else column.type.to_numpy()
