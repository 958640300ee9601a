"""What the rehearsals share: a scratch folder, a time limit, and checks that say what they saw."""

import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

DEPLOYMENTS = Path(__file__).resolve().parents[1]
LIMIT_SECONDS = 30 * 60


@contextmanager
def rehearsal(*programs: str) -> Iterator[Path]:
    """A scratch folder, which is deleted however the rehearsal ends. A failure shows its logs."""
    if missing := [program for program in programs if not shutil.which(program)]:
        sys.exit(f"Put these on PATH: {', '.join(missing)}. See docs/deployment.md.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGALRM, lambda *_: sys.exit("FAILED: out of time"))
    signal.alarm(LIMIT_SECONDS)
    with tempfile.TemporaryDirectory(prefix="seaglass-rehearsal-") as scratch:
        try:
            yield Path(scratch)
        except BaseException:
            for log in sorted(Path(scratch).glob("logs/*")):
                print(f"\n--- {log.name}", *log.read_text().splitlines()[-60:], sep="\n")
            raise
    print("The rehearsal passed.")


def check(claim: str, holds: object, seen: object = "") -> None:
    if not holds:
        sys.exit(f"FAILED: {claim}\n{seen}")
    print(f"ok  {claim}", flush=True)


def wait_for(what: str, ready: Callable[[], object], seconds: float = 600) -> None:
    deadline = time.monotonic() + seconds
    while not ready():
        if time.monotonic() > deadline:
            sys.exit(f"FAILED: waited {seconds:g} seconds for {what}")
        time.sleep(2)
