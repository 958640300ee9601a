"""Run the named benchmarks, or all of them, each in a process of its own, and sum them up."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import ROOT
from seaglass_flows.services import ONE_THREAD

EVERY = [
    path.stem
    for kind in ("speed", "accuracy")
    for path in sorted(Path(__file__).parent.glob(f"*_{kind}.py"))
]

for name in dict.fromkeys([*(sys.argv[1:] or EVERY), "overview"]):
    command = [sys.executable, "-c", f"from benchmarks.{name} import main; main()"]
    subprocess.run(command, cwd=ROOT, env=os.environ | ONE_THREAD, check=True)
