"""Runs the tutorials, and saves what they draw in docs/images. It needs Chromium."""

import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from docs.tools.examples import run_examples
from seaglass_flows.services import environment

DOCS = Path(__file__).resolve().parents[1]
FIGURES = {"cohort": ["benefit", "by_hour", "drivers"], "market": ["drivers"]}  # by variable
MARGIN, SHEET_HEIGHT = 16, 405  # pixels; the sheet is cut below its drivers


def draw():
    """Every picture, into the working folder."""
    made = {name: run_examples(DOCS / f"tutorial-{name}.md") for name in FIGURES}
    for name, figures in FIGURES.items():
        for figure in figures:
            made[name][figure].savefig(f"{name}-{figure.replace('_', '-')}.png", dpi=110)
    shutil.copy("market/figures/comparison.png", "market-comparison.png")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1120, "height": 900})
        first = made["cohort"]["flagged"].index[0]
        page.goto(f"{Path('why.html').resolve().as_uri()}#subject={first}")
        sheet = page.locator("#sheet:not([aria-busy=true]) #sheet-body").bounding_box()
        clip = {"x": sheet["x"] - MARGIN, "y": sheet["y"] - MARGIN / 2}
        clip |= {"width": sheet["width"] + 2 * MARGIN, "height": SHEET_HEIGHT + MARGIN}
        page.screenshot(path="cohort-sheet.png", clip=clip)


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        environment({"SEAGLASS_HOME": f"{folder}/home"}),
    ):
        draw()
        for path in Path().glob("*.png"):
            small = Image.open(path).convert("RGB").quantize(method=Image.Quantize.FASTOCTREE)
            small.save(DOCS / "images" / path.name, optimize=True)
