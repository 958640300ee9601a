"""Run the named benchmarks, or all of them, each in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import ROOT

ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
EVERY = [
    path.stem
    for kind in ("speed", "accuracy")
    for path in sorted(Path(__file__).parent.glob(f"*_{kind}.py"))
]

for name in sys.argv[1:] or EVERY:
    command = [sys.executable, "-c", f"from benchmarks.{name} import main; main()"]
    subprocess.run(command, cwd=ROOT, env=os.environ | ONE_THREAD, check=True)
