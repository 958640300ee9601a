"""Commands that need no network do without torch, which takes seconds to import."""

import json
import os
import subprocess
import sys

from seaglass.candles.example import example_bars
from seaglass.tensor.example import example_market

# It stands in front of the real package in every process, and a caught error would still show.
TRAP = """
import pathlib, traceback
pathlib.Path(__file__).with_name("imported").write_text("".join(traceback.format_stack()))
raise ImportError("torch")
"""
RUN = """
import json, os, sys
import seaglass_flows.tensor_synthetic  # the rest of it is the tensor flow's
from seaglass_flows.cli import run_command
from seaglass_flows.services import dask_server, run_flow
from seaglass_tasks.settings.budget import BudgetSettings

with dask_server(1, preload=["seaglass_flows.tensor_synthetic"]) as scheduler:
    os.environ["DASK_SCHEDULER_ADDRESS"] = scheduler()
    for command in json.loads(sys.argv[1]):
        assert run_command(command.split()) == 0, command
    run_flow(BudgetSettings())
"""
GRID = "--ranks 1 --ridges 0.02 --smoothnesses 1 --sweeps 2"
COMMANDS = [
    "--help",
    "train --help",
    "budget cap torchless --epsilon 3 --new",
    "budget",
    "candles bars.csv --label volatility",
    f"tensor panel.csv --time date --entity ticker --target-column close --per-entity {GRID} "
    "--out tensor",
    *(f"{flow} panel.csv --model tensor" for flow in ("predict", "evaluate", "explain")),
]


def test_neither_these_commands_nor_their_workers_import_torch(services, tmp_path):
    (tmp_path / "torch.py").write_text(TRAP)
    example_bars(500).to_csv(tmp_path / "bars.csv", index=False)
    example_market(100, 3)[0].to_csv(tmp_path / "panel.csv", index=False)
    path = os.pathsep.join([str(tmp_path), *sys.path])
    ledger = f"sqlite:///{tmp_path}/ledger.db"
    done = subprocess.run(
        [sys.executable, "-c", RUN, json.dumps(COMMANDS)],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path, "SEAGLASS_LEDGER_URL": ledger},
        capture_output=True,
        text=True,
    )
    assert [file.read_text() for file in tmp_path.glob("imported")] == []
    assert done.returncode == 0, done.stderr
