"""The fields of a settings class in its docstring, because `help()` shows no field's own."""

import inspect
import textwrap
from typing import Any

from pydantic import BaseModel

_HEADING = "\n\nAttributes:\n"


def with_fields(model: type[BaseModel]) -> str:
    """The class's docstring, then each field's name, default and description."""
    entries = []
    for name, field in model.model_fields.items():
        default = field.get_default(call_default_factory=True, validated_data={})
        given = "Required." if field.is_required() else f"Default: {default!r}."
        entry = " ".join(f"{field.alias or name}: {field.description or ''} {given}".split())
        entries.append(textwrap.fill(entry, 96, initial_indent=" " * 4, subsequent_indent=" " * 8))
    own = inspect.cleandoc(model.__doc__ or "")
    return own + _HEADING + "\n".join(entries) if own and entries else own


def without_fields(schema: dict[str, Any]) -> None:
    """Take them out of a JSON schema's description: a form shows each beside its input."""
    if "description" in schema:
        schema["description"] = schema["description"].partition(_HEADING)[0]
