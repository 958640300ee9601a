"""Install the last commit in clean environments, and run the demo and dp-sgd in each.

`wheel` has the pinned dependencies, `git` the newest, and `lowest` the lowest allowed versions of
the direct ones. Name some of them to run only those.
"""

import os
import subprocess
import sys
from pathlib import Path

from harness import DEPLOYMENTS, check, rehearsal

# Names that Prefect users have in their own projects.
USERS_FILES = ["tasks.py", "flows/__init__.py", "flows/demo.py"]
NOT_OURS = ("PREFECT_", "MLFLOW_", "DASK_", "SEAGLASS_", "PYTHONPATH")
# A dependency that is missing from pyproject.toml shows here, even if the demo does not need it.
IMPORT_ALL = """
import importlib, pkgutil
for name in ("seaglass", "seaglass_tasks", "seaglass_flows"):
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
"""
SCHEMA = "label: {per: subject, classes: [no, yes]}\nnumbers: {lactate: [1, 4]}"
DP_SGD = (
    "dp-sgd demo/cohort.parquet --schema schema.yaml --subject patient --time hour "
    "--label deteriorated --dataset demo --epsilon 8"
)

Command = list[str | Path]


def main() -> None:
    with rehearsal("git") as scratch:
        source, repository = scratch / "source", DEPLOYMENTS.parent
        subprocess.run(["git", "clone", "--quiet", repository, source], check=True)
        build = [sys.executable, "-m", "build", "--wheel", "--outdir", scratch, source]
        subprocess.run(build, check=True, stdout=subprocess.DEVNULL)
        [wheel] = scratch.glob("*.whl")
        pins = source / "constraints.txt"
        # Left to choose, pip may take a CUDA build of several GB.
        [torch] = [pin for pin in pins.read_text().split() if pin.startswith("torch==")]
        lowest = ["--resolution", "lowest-direct", "--requirements", source / "pyproject.toml"]
        installs: dict[str, list[Command]] = {
            "wheel": [["pip", "install", wheel, "--constraint", pins]],
            "git": [["pip", "install", torch, f"git+{source.as_uri()}"]],
            "lowest": [["pip", "install", "uv"], ["uv", "pip", "install", *lowest, wheel]],
        }
        for name in sys.argv[1:] or installs:
            try_out(scratch / name, installs[name])


def try_out(folder: Path, installs: list[Command]) -> None:
    programs, project = folder / "environment" / "bin", folder / "project"
    (project / "flows").mkdir(parents=True)
    for name in USERS_FILES:
        (project / name).write_text(f"raise SystemExit('Seaglass imported the user\\'s {name}')")
    variables = {name: value for name, value in os.environ.items() if not name.startswith(NOT_OURS)}
    variables |= {"SEAGLASS_HOME": str(folder / "home"), "VIRTUAL_ENV": str(programs.parent)}

    def step(claim: str, *command: str | Path) -> None:
        done = subprocess.run(command, cwd=project, env=variables, capture_output=True, text=True)
        check(f"{folder.name}: {claim}", done.returncode == 0, done.stdout + done.stderr)

    step("a new environment", sys.executable, "-m", "venv", programs.parent)
    for program, *arguments in installs:
        step(f"{program} installs", programs / program, *arguments, "--quiet")
    step("every module imports", programs / "python", "-c", IMPORT_ALL)
    step("the demo runs", programs / "seaglass", "demo", "--workers", "2", "--out", "demo")
    check(f"{folder.name}: it wrote a report", (project / "demo" / "report.html").exists())
    (project / "schema.yaml").write_text(SCHEMA)
    step("dp-sgd runs", programs / "seaglass", *DP_SGD.split())


if __name__ == "__main__":
    main()
