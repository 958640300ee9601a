"""A package that is imported when it is first used."""

from importlib import import_module
from typing import Any


class LazyModule:
    """It stays out of `sys.modules`, where pydantic's search for docstrings would load it."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):  # as when it is pickled or inspected
            raise AttributeError(attribute)
        return getattr(import_module(self._name), attribute)
