"""The time, memory and size of the explanation report, and how quickly its page responds."""

import io
import multiprocessing
import resource
import shutil
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from playwright.sync_api import Page, sync_playwright

from benchmarks import harness
from seaglass.report import figures
from seaglass.report.explanation import write_report
from seaglass.report.summary import POINTS, summarise

PART_ROWS = 250_000


class Shape(NamedTuple):
    subjects: int
    steps: int
    features: int
    outputs: int = 1


SHAPES = [
    Shape(300, 6, 15),
    Shape(4_000, 45, 41),
    Shape(1, 5_000, 500),
    Shape(100_000, 5, 8),
    Shape(500, 1, 2_700),
    Shape(1_000, 10, 4, outputs=20),
]


def tables(shape: Shape, ids: np.ndarray) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Random tables of the step game, which add up as real ones do."""
    rng = np.random.default_rng(ids[0])
    keys = {"subject": ids, "step": range(shape.steps), "output": _names("class", shape.outputs)}
    steps = _product(keys)
    attributions = _product(keys | {"feature": _names("feature", shape.features)})
    values = rng.standard_normal((len(steps), shape.features))
    shap = 0.05 * np.tanh(values) / np.arange(1, shape.features + 1)
    history = rng.normal(0, 0.05, len(steps))
    statuses = pd.array(["measured", "carried forward"], "str")
    attributions = attributions.assign(
        value=(100 + 10 * values.ravel()).round(1),
        level=pd.Series(dtype="str"),
        status=statuses.take(rng.integers(0, 2, len(attributions))),
        shap=shap.ravel(),
        standard_error=1e-4,
    )
    prediction = 0.5 + history + shap.sum(axis=1)
    importance = np.tanh(4 * history)
    return attributions, steps.assign(
        prediction=prediction, base=0.5, history=history, importance=importance
    )


def _names(kind: str, count: int) -> list[str]:
    return [f"{kind} {number}" for number in range(count)]


def _product(keys: dict[str, Any]) -> pd.DataFrame:
    frame = pd.MultiIndex.from_product(list(keys.values()), names=list(keys)).to_frame(index=False)
    return frame.assign(time=2 * frame["step"])


def store(shape: Shape, folder: Path) -> None:
    parts = min(max(np.prod(shape) // PART_ROWS, 1), shape.subjects)
    every_steps = []
    for number, ids in enumerate(np.array_split(np.arange(shape.subjects), parts)):
        attributions, steps = tables(shape, ids)
        attributions.to_parquet(folder / f"part-{number}.parquet")
        measured = attributions[attributions["status"] == "measured"]
        measured.sample(frac=0.4, random_state=0).to_parquet(folder / f"drivers-{number}.parquet")
        every_steps.append(steps)
    steps = pd.concat(every_steps, ignore_index=True)
    steps.to_parquet(folder / "steps.parquet")


def write(folder: Path) -> tuple[float, float]:
    """Seconds, and the process's peak memory in MB."""
    start = time.perf_counter()
    write_report(
        folder / "report.html",
        map(pd.read_parquet, folder.glob("part-*")),
        pd.read_parquet(folder / "steps.parquet"),
        drivers=map(pd.read_parquet, folder.glob("drivers-*")),
    )
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def in_new_process(work: Callable[..., Any], *arguments: Any) -> Any:
    # A process started in any other way inherits this one's peak memory.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(work, *arguments).result()


def open_page(page: Page, report: Path) -> None:
    page.goto(report.as_uri())
    page.wait_for_selector("#sheet[aria-busy=false]")


def milliseconds_to_answer(page: Page, selector: str) -> float:
    """From a click until the page is laid out again."""
    return page.eval_on_selector(
        selector,
        """async (button) => {
            const start = performance.now();
            await button.onclick();
            document.body.getBoundingClientRect();
            return performance.now() - start;
        }""",
    )


def measure(shape: Shape, page: Page) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        in_new_process(store, shape, folder)
        seconds, memory = in_new_process(write, folder)
        report = folder / "report.html"
        return {
            "subjects × steps × features × outputs": " × ".join(f"{size:,}" for size in shape),
            "write, s": f"{seconds:.1f}",
            "peak memory, MB": f"{memory:,.0f}",
            "file, MB": f"{report.stat().st_size / 1e6:.1f}",
            "open, s": f"{harness.seconds(lambda: open_page(page, report), 1):.2f}",
            "sort, ms": f"{milliseconds_to_answer(page, '[data-sorts=peak]'):.0f}",
            "choose, ms": f"{milliseconds_to_answer(page, '#rows .row'):.0f}",
        }


def beside_shap(shape: Shape) -> list[dict[str, object]]:
    """The same three kinds of figure, saved as PNG at one resolution."""
    import matplotlib.pyplot as plt
    import shap

    attributions, _ = tables(shape, np.arange(shape.subjects))
    names = _names("feature", shape.features)
    values, data = (attributions[c].to_numpy().reshape(-1, len(names)) for c in ("shap", "value"))
    whole = shap.Explanation(values, data=data, feature_names=names)

    def ours() -> None:
        summary = summarise(attributions)
        for draw in (figures.importance_bars, figures.beeswarm, figures.dependence):
            draw(summary).savefig(io.BytesIO(), dpi=100)

    def theirs(points: int) -> None:
        sample = whole[:points]
        for draw in (
            lambda: shap.plots.bar(whole, figures.PLAYERS, show=False),
            lambda: shap.plots.beeswarm(sample, figures.PLAYERS, show=False),
            lambda: shap.plots.scatter(sample[:, names[0]], show=False),
        ):
            draw()
            plt.savefig(io.BytesIO(), dpi=100)
            plt.close()

    times = {
        f"Seaglass, {POINTS} points a feature": harness.seconds(ours),
        f"`shap.plots`, {POINTS} points a feature": harness.seconds(lambda: theirs(POINTS)),
        "`shap.plots`, every point (its default)": harness.seconds(lambda: theirs(len(values)), 1),
    }
    return [{"drawn by": name, "seconds": f"{seconds:.2f}"} for name, seconds in times.items()]


def main() -> None:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        rows = [measure(shape, page) for shape in SHAPES]
    compared = Shape(300, 45, 41)
    harness.publish(
        "report_speed",
        "The explanation report",
        "Random tables of the step game, with drivers for a fifth of the cells. "
        "A new process reads the Parquet parts and writes the "
        "report, once; its imports count towards memory but not time. Chromium then opens the "
        "file, sorts the circle plot, and shows its first subject.",
        harness.table(rows),
        f"Bars, a beeswarm and one dependence plot for {compared.subjects} subjects × "
        f"{compared.steps} steps × {compared.features} features, saved as PNG. Seaglass starts "
        "from the long table and shap from arrays. Importing shap is not counted.",
        harness.table(beside_shap(compared)),
    )
