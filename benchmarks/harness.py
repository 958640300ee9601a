"""What every benchmark shares: the data's place, a timer, and a section of the performance page."""

import os
import re
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from filelock import FileLock

ROOT = Path(__file__).parents[1]
SHARED = Path(os.environ.get("SEAGLASS_SHARED", ROOT.parent / "shared")).resolve()
PAGE = ROOT / "docs" / "performance.md"


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The best wall time of several runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def cpu_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The best processor time of several runs."""
    return min(timeit.repeat(work, timer=time.process_time, number=1, repeat=repeats))


def load() -> str:
    """A sentence for the method, if the machine was busy."""
    average = os.getloadavg()[1]
    return f"Other work was running, at a load average of {average:.0f}." * (average > 1.3)


def table(rows: list[dict[str, object]]) -> str:
    return pd.DataFrame(rows).to_markdown(index=False, disable_numparse=True)


def section_pattern(name: str) -> re.Pattern[str]:
    return re.compile(rf"<!-- {name} -->\n.*?<!-- end -->\n", re.DOTALL)


def publish(name: str, title: str, *paragraphs: str) -> None:
    """Write the section of the benchmark `benchmarks.<name>`: its method, then its figures."""
    body = "\n\n".join(
        [f"## {title}", f"`python -m benchmarks {name}`", *filter(None, map(str.strip, paragraphs))]
    )
    print(body)
    section = f"<!-- {name} -->\n{body}\n<!-- end -->\n"
    with FileLock(Path(tempfile.gettempdir(), "seaglass-performance.lock")):
        page, found = section_pattern(name).subn(lambda _: section, PAGE.read_text())
        PAGE.write_text(page if found else f"{page}\n{section}")
