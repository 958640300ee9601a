"""An `explain` run that can be held in mid-work, and ways to watch what it leaves."""

import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from distributed import Client

from seaglass_flows.dask.keys import local_security
from tests.flows import held_model

SEAGLASS = [sys.executable, "-m", "seaglass_flows"]
SUBJECTS, STEPS, PARTS = 1500, 4, 3


def wait_for(condition, seconds=240, pause=0.2):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return found


def connect(address):
    return Client(address, security=local_security(address), set_as_default=False)


def processes_of(home):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("SEAGLASS_HOME") == str(home):
                found.append(process)
    return found


class HeldRun:
    def __init__(self, folder):
        self.folder, self.out = folder, folder / "out"
        a, b = np.random.default_rng(0).standard_normal((2, SUBJECTS * STEPS))
        a[-1] = held_model.MARK
        ids, times = np.divmod(np.arange(len(a)), STEPS)
        self.table = pd.DataFrame({"id": ids, "t": times, "a": a, "b": b})
        self.table.to_parquet(folder / "data.parquet")
        self.settings = {
            "data": str(folder / "data.parquet"),
            "model": f"{shutil.copy(held_model.__file__, folder)}:load",
            "out": str(self.out),
        }
        self.command = [
            "explain",
            self.settings["data"],
            "--model",
            self.settings["model"],
            "--out",
            self.out,
        ]
        (folder / "gate").touch()

    def parts(self):
        return {path: path.stat().st_mtime_ns for path in self.out.glob("steps.parquet/part-*")}

    def held_worker(self):
        """The worker's process id, once it is at the gate."""
        held = self.folder / "held"
        return int(wait_for(lambda: held.exists() and held.read_text()))

    def release(self):
        (self.folder / "gate").unlink(missing_ok=True)

    @contextmanager
    def meanwhile(self, mishap):
        """Call `mishap` with the held worker's process id, then open the gate."""

        def interfere():
            try:
                mishap(self.held_worker())
            finally:
                self.release()

        with ThreadPoolExecutor(1) as pool:
            interfering = pool.submit(interfere)
            yield
            interfering.result()

    def assert_unfinished(self):
        assert not Path(self.out, "run.json").exists()

    def assert_right(self, factor=1):
        """Both factors of tanh(a·b) get half of it."""
        assert (self.out / "run.json").exists()
        assert not (self.out / "_work").exists()
        found = pd.read_parquet(self.out / "attributions.parquet")
        halves = factor * np.tanh(self.table.a * self.table.b).repeat(2) / 2
        np.testing.assert_allclose(found.shap, halves, atol=1e-5)
