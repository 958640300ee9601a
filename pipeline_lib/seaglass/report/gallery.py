"""A page that shows each candlestick pattern, as candles and as Gramian angular fields."""

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from seaglass.candles.gaf import window_images
from seaglass.candles.patterns import PATTERNS, PRICES
from seaglass.candles.windows import STEPS
from seaglass.report.page import Section, Target, write_page
from seaglass.report.style import BLUE, DIVERGING, INK, MUTED, RULE, VERMILION, figure

EXAMPLES = 3  # of each pattern
MEANINGS = (
    "A long fall, a small bar below it, then a rise that makes up half of the fall.",
    "A long rise, a small bar above it, then a fall that undoes half of the rise.",
    "A long fall, then a rise whose body covers it.",
    "A long rise, then a fall whose body covers it.",
    "A long fall, then a long rise within its body.",
    "A long rise, then a long fall within its body.",
    "A long fall, then a low bar with a long upper shadow and a short lower one.",
    "A long rise, then a high bar with a long upper shadow and a short lower one.",
)
KEY = (
    "Hollow blue candles rise, and filled orange ones fall. The shaded bars are the pattern; those "
    "before them set the trend. Beside each window are the Gramian angular fields of its four "
    "prices, scaled together. Time runs right and down; blue is two low prices, orange two high."
)


def write_gallery(target: Target, tables: dict[str, pd.DataFrame], seed: int = 0) -> None:
    """`tables` holds "windows" and any of its parts, as `split_windows` gives them."""
    windows = tables["windows"]
    last_bars = windows.iloc[STEPS - 1 :: STEPS]
    random = np.random.default_rng(seed)
    found = f"{len(last_bars):,} windows of {STEPS} bars, each named after its last bar's time."
    sections = [
        Section("Windows", found, _counts(tables)),
        Section("How to read the gallery", KEY),
    ]
    for pattern, meaning in zip(PATTERNS, MEANINGS, strict=True):
        names = last_bars.window[last_bars.pattern == pattern].to_numpy()
        chosen = windows[windows.window.isin(random.permutation(names)[:EXAMPLES])]
        shown = pattern_figure(chosen) if len(chosen) else "These bars have no such window."
        sections.append(Section(_title(pattern), meaning, shown))
    write_page(target, "Candlestick patterns", sections)


def pattern_figure(windows: pd.DataFrame) -> Figure:
    """A row for each window of one pattern: its candles, then an image of each price."""
    prices = windows[list(PRICES)].to_numpy(copy=True).reshape(-1, STEPS, len(PRICES))
    images = window_images(torch.from_numpy(prices)).numpy()
    pattern, names = windows.pattern.iloc[0], windows.window.iloc[::STEPS]
    made, grid = figure(
        9, 1.6 * len(prices), len(prices), 5, width_ratios=[2.2, 1, 1, 1, 1], squeeze=False
    )
    for (candles, *panels), bars, fields, name in zip(grid, prices, images, names, strict=True):
        _draw_candles(candles, bars, 3 if pattern in PATTERNS[:2] else 2)
        candles.set_title(name, loc="left", fontsize=9, color=MUTED)
        for panel, field, price in zip(panels, fields, PRICES, strict=True):
            drawn = panel.imshow(field, DIVERGING, vmin=-1, vmax=1, interpolation="none")
            panel.set_title(price, fontsize=9, color=MUTED)
            panel.set_axis_off()
    scale = made.colorbar(drawn, ax=grid, ticks=[-1, 0, 1], aspect=12 * len(prices), pad=0.02)
    scale.ax.tick_params(labelsize=9, labelcolor=INK)
    made.set_label(f"{_title(pattern)}: windows as candles and as images")
    return made


def _draw_candles(axes: Axes, bars: np.ndarray, in_pattern: int) -> None:
    opens, highs, lows, closes = bars.T
    steps, rising = np.arange(STEPS), closes > opens
    edges, faces = np.where(rising, BLUE, VERMILION), np.where(rising, "#ffffff", VERMILION)
    axes.axvspan(STEPS - in_pattern - 0.5, STEPS - 0.5, color=RULE, linewidth=0, zorder=0)
    axes.vlines(steps, lows, highs, list(edges), linewidth=1, zorder=1)
    axes.bar(steps, closes - opens, 0.6, opens, color=faces, edgecolor=edges, zorder=2)
    axes.use_sticky_edges = False
    axes.set(xlim=(-0.6, STEPS - 0.5), xticks=[])
    axes.locator_params("y", nbins=3)
    axes.ticklabel_format(axis="y", useOffset=False, style="plain")


def _counts(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Windows by pattern and part. The public part has no labels, so it has only a total."""
    counts = {"pattern": [*map(_title, PATTERNS), "All"]}
    for part, table in tables.items():
        patterns = table.get("pattern")
        found = [
            None if patterns is None else (patterns == name).sum() // STEPS for name in PATTERNS
        ]
        counts[part] = pd.array([*found, len(table) // STEPS], "Int64")
    return pd.DataFrame(counts)


def _title(pattern: str) -> str:
    return pattern.replace("_", " ").capitalize()
