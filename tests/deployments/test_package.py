import ast
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGES = [
    ROOT / "pipeline_lib/seaglass",
    ROOT / "tasks/seaglass_tasks",
    ROOT / "flows/seaglass_flows",
]


def test_the_wheel_holds_the_three_packages_whole_and_nothing_else(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert held == {
        path.relative_to(package.parent).as_posix()
        for package in PACKAGES
        for path in package.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert "seaglass/__init__.pyi" in held
    assert any(name.startswith("seaglass/report/assets/") for name in held)


def private_imports(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for name in (prefix + alias.name for alias in node.names):
                if any(
                    part.startswith("_") and not part.endswith("__") for part in name.split(".")
                ):
                    yield name


@pytest.mark.parametrize(
    ("source", "found"),
    [
        ("import shap.explainers._kernel", ["shap.explainers._kernel"]),
        ("def f():\n from torch._C import Graph", ["torch._C.Graph"]),
        ("from prefect import _internal, flow", ["prefect._internal"]),
        ("from __future__ import annotations\nfrom seaglass import __version__", []),
    ],
)
def test_private_imports_are_recognised(source, found):
    assert list(private_imports(source)) == found


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.name)
def test_no_source_file_imports_a_private_module(package):
    sources = {path: path.read_text() for path in package.rglob("*.py")}
    assert sources
    assert [(path, name) for path in sources for name in private_imports(sources[path])] == []
