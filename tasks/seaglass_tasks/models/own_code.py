"""The user's source files behind a model of their own: running the current ones, and hashing them.

Workers and notebooks outlive an edit, and would go on with the modules that they first imported.
"""

import ast
import importlib
import runpy
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import cache_from_source, find_spec, resolve_name
from pathlib import Path
from typing import Any

from seaglass_tasks.runs.storage import digest, fingerprint

NOT_THE_USERS = {"__main__", "seaglass", "seaglass_tasks", "seaglass_flows"}
_added_folders: list[str] = []
_loaded: set[str] = set()


def import_afresh(where: str, name: str) -> Callable[[], Any]:
    """What FILE.py or MODULE calls `name`, with the user's modules as they are on disk now."""
    while _added_folders:  # another model's neighbours may have the same names
        with suppress(ValueError):
            sys.path.remove(_added_folders.pop())
    _forget(_loaded)
    if where.endswith(".py") and (folder := str(Path(where).parent)) not in sys.path:
        sys.path.append(folder)  # as `python FILE` does, for its neighbours
        _added_folders.append(folder)
    importlib.invalidate_caches()
    files = _source_files(where)
    for file in files.values():  # Python misses an edit of the same size within a second
        with suppress(OSError):
            Path(cache_from_source(str(file))).unlink()
    _forget(files)
    if where.endswith(".py"):
        return runpy.run_path(where)[name]
    return getattr(importlib.import_module(where), name)


def code_hash(where: str, parts: Iterable[object]) -> str:
    """A hash of FILE.py or MODULE, of the modules that define `parts`, and of what they import."""
    files = _source_files(where, {getattr(part, "__module__", None) or "" for part in parts})
    _loaded.update(files)
    return digest({name: fingerprint([str(file)]) for name, file in files.items()})


def forget_modules_of(folder: Path) -> None:
    """So that the modules in `folder` are imported from there, not kept from another version."""
    tops = {path.stem for path in folder.iterdir()} - sys.stdlib_module_names - NOT_THE_USERS
    _forget([name for name in list(sys.modules) if name.partition(".")[0] in tops])


def _forget(modules: Iterable[str]) -> None:
    for name in set(modules) - NOT_THE_USERS:
        # An installed package may hold compiled code, which cannot be imported twice.
        file = getattr(sys.modules.get(name), "__file__", None)
        if file and not _is_installed(name, Path(file)):
            _remove_module(name)


def _remove_module(name: str) -> None:
    """And its package, if that is a bare folder with no other module imported."""
    del sys.modules[name]
    parent, _, child = name.rpartition(".")
    if package := sys.modules.get(parent):
        vars(package).pop(child, None)
        others = any(other.startswith(f"{parent}.") for other in list(sys.modules))
        if not (others or getattr(package, "__file__", None)):
            _remove_module(parent)


def _source_files(where: str, modules: Iterable[str] = ()) -> dict[str, Path]:
    """By module. Imports are read from the source, so those within functions count too."""
    files, named = {}, None
    if where.endswith(".py"):
        files[""] = Path(where)
        waiting = [*modules, *_imports(files[""], "")]
    else:
        waiting, named = [*modules, where], where.partition(".")[0]
    seen = {""}
    while waiting:
        name = waiting.pop()
        top = name.partition(".")[0]
        if name in seen or top in NOT_THE_USERS or top in sys.stdlib_module_names:
            continue
        seen.add(name)
        waiting.append(name.rpartition(".")[0])
        if not ((spec := _find(name)) and spec.origin and spec.origin.endswith(".py")):
            continue
        if top == named or not _is_installed(name, Path(spec.origin)):
            files[name] = Path(spec.origin)
            waiting += _imports(files[name], spec.parent or "")
    return files


def _imports(file: Path, package: str) -> Iterator[str]:
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError:  # importing it will say so, if it is ever imported
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{module}.{alias.name}" for alias in node.names)


def _find(name: str) -> ModuleSpec | None:
    """Without importing its parents, as `find_spec` would."""
    parent = name.rpartition(".")[0]
    with suppress(ValueError, KeyError):
        if not parent:
            return find_spec(name)
        if (spec := _find(parent)) and spec.submodule_search_locations:
            return PathFinder.find_spec(name, list(spec.submodule_search_locations))
    return None


def _is_installed(name: str, file: Path) -> bool:
    depth = name.count(".") + (file.name == "__init__.py")
    return any(map(_holds_packages, file.parents[depth : depth + 1]))


@cache
def _holds_packages(folder: Path) -> bool:
    return any(folder.glob("*.dist-info"))
