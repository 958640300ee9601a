"""The networks that Seaglass can train, one to a module, and the registry of their names.

The settings import this, so it names the classes and loads one, with torch, only when asked.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from seaglass.models.architectures.contract import Architecture

ARCHITECTURES = {
    "gru": "recurrent:Recurrent",
    "lstm": "recurrent:Recurrent",
    "rnn": "recurrent:Recurrent",
    "gaf-cnn": "gaf_cnn:GafCnn",
    "transformer": "transformer:Transformer",
}


def architecture(name: str) -> "type[Architecture]":
    """The class of the networks that the setting `architecture` calls by this name."""
    return resolve_name(f"{__name__}.{ARCHITECTURES[name]}")
