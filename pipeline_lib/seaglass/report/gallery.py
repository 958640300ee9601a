"""A page that shows windows of each label, as candles and as Gramian angular fields."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from seaglass.candles.options import Windowing
from seaglass.candles.patterns import PATTERNS, PRICES
from seaglass.candles.windows import CLASSES
from seaglass.report import wording
from seaglass.report.page import Block, Section, Target, write_page
from seaglass.report.style import BLUE, DIVERGING, INK, MUTED, RULE, VERMILION, figure

EXAMPLES = 3  # of each kind
LARGEST_SIDE = 64  # of an image; a longer window's bars are sampled evenly
PATTERN_MEANINGS = (
    "A long fall, a small bar below it, then a rise that makes up half of the fall.",
    "A long rise, a small bar above it, then a fall that undoes half of the rise.",
    "A long fall, then a rise whose body covers it.",
    "A long rise, then a fall whose body covers it.",
    "A long fall, then a long rise within its body.",
    "A long rise, then a long fall within its body.",
    "A long fall, then a low bar with a long upper shadow and a short lower one.",
    "A long rise, then a high bar with a long upper shadow and a short lower one.",
)
MEANINGS = dict(zip(PATTERNS, PATTERN_MEANINGS, strict=True)) | {
    "down": "The last bar ahead closed below the window's last bar.",
    "up": "The last bar ahead closed above the window's last bar.",
}
PATTERN_BARS = dict.fromkeys(PATTERNS, 2) | dict.fromkeys(PATTERNS[:2], 3)
BANDS = {  # of volatility, by quantile
    "calm": ("The tenth of the windows with the least volatility ahead.", 0, 0.1),
    "usual": ("The tenth of the windows around the median.", 0.45, 0.55),
    "turbulent": ("The tenth of the windows with the most volatility ahead.", 0.9, 1),
}
PAGES = {  # each label's title, and what it says of the label
    "pattern": ("Candlestick patterns", ""),
    "direction": (
        "Windows and the direction ahead",
        "The label is whether the close is up or down {ahead} later. A window after which it is "
        "unchanged is left out. No bar belongs to two windows or labels.",
    ),
    "volatility": (
        "Windows and the volatility ahead",
        "The label is the realised volatility over the next {ahead}: the root of the sum of the "
        "squared log returns, so 0.01 is 1%. No bar belongs to two windows or labels.",
    ),
}
KEY = (
    "Hollow blue candles rise, and filled orange ones fall. {bars} Beside each window are the "
    "Gramian angular fields of its four prices, scaled together. Time runs right and down; blue is "
    "two low prices, orange two high."
)
SHADED = "The shaded bars are the pattern; those before them set the trend."
UNSEEN = "The bars ahead are not drawn, as a model does not see them."


def write_gallery(
    target: Target, tables: dict[str, pd.DataFrame], windowing: Windowing, seed: int = 0
) -> None:
    """`tables` holds "windows" and any of its parts, as `split_windows` gives them."""
    label, steps, windows = windowing.label, windowing.window, tables["windows"]
    firsts = {part: table.iloc[::steps] for part, table in tables.items()}
    labels = firsts["windows"].set_index("window")[label]
    title, about = PAGES[label]
    about = about.format(ahead=wording.count(windowing.bars_ahead, "bar"))
    found = (
        f"{wording.count(len(labels), 'window')} of {wording.count(steps, 'bar')}, each named "
        f"after its last bar's time. {about}"
    )
    overview: list[Block] = [found.strip(), _overview(firsts, label)]
    if label not in CLASSES and (labels > 0).any():
        overview.append(_histogram(labels))
    key = KEY.format(bars=UNSEEN if windowing.bars_ahead else SHADED)
    sections = [Section("Windows", *overview), Section("How to read the gallery", key)]
    random = np.random.default_rng(seed)
    for kind, meaning, names in _kinds(labels):
        chosen = windows[windows.window.isin(random.permutation(names.to_numpy())[:EXAMPLES])]
        shown = _examples(chosen, steps, kind) if len(chosen) else "These bars have no such window."
        sections.append(Section(_title(kind), meaning, shown))
    write_page(target, title, sections)


def price_images(prices: np.ndarray) -> np.ndarray:
    """(windows, steps, prices) to each price's Gramian angular field, the prices scaled together.

    The network's own fields are in torch, which takes longer to import than this page to draw.
    """
    low, span = prices.min((1, 2), keepdims=True), np.ptp(prices, (1, 2), keepdims=True)
    unit = np.divide(prices - low, span, out=np.full(prices.shape, 0.5), where=span > 0)
    angles = np.arccos(unit).swapaxes(1, 2)
    return np.cos(angles[..., :, None] + angles[..., None, :])


def _kinds(labels: pd.Series) -> Iterator[tuple[str, str, pd.Index]]:
    """The name, the meaning and the windows of each class, or of bands of a quantity."""
    if labels.name in CLASSES:
        for name in CLASSES[labels.name]:
            yield name, MEANINGS[name], labels.index[labels == name]
    else:
        for name, (meaning, *shares) in BANDS.items():
            yield name, meaning, labels.index[labels.between(*labels.quantile(shares))]


def _examples(windows: pd.DataFrame, steps: int, kind: str) -> Figure:
    """A row for each window: its candles, then an image of each price."""
    prices = windows[list(PRICES)].to_numpy("float64").reshape(-1, steps, len(PRICES))
    sampled = np.linspace(0, steps - 1, min(steps, LARGEST_SIDE)).round().astype(int)
    images, names = price_images(prices[:, sampled]), windows.window.iloc[::steps]
    if kind in BANDS:
        names = names + ", then " + windows.iloc[::steps, -1].map(wording.number)
    made, grid = figure(
        9, 1.6 * len(prices), len(prices), 5, width_ratios=[2.2, 1, 1, 1, 1], squeeze=False
    )
    for (candles, *panels), bars, fields, name in zip(grid, prices, images, names, strict=True):
        _draw_candles(candles, bars, PATTERN_BARS.get(kind, 0))
        candles.set_title(name, loc="left", fontsize=9, color=MUTED)
        for panel, field, price in zip(panels, fields, PRICES, strict=True):
            drawn = panel.imshow(field, DIVERGING, vmin=-1, vmax=1, interpolation="none")
            panel.set_title(price, fontsize=9, color=MUTED)
            panel.set_axis_off()
    scale = made.colorbar(drawn, ax=grid, ticks=[-1, 0, 1], aspect=12 * len(prices), pad=0.02)
    scale.ax.tick_params(labelsize=9, labelcolor=INK)
    made.set_label(f"{_title(kind)}: windows as candles and as images")
    return made


def _draw_candles(axes: Axes, bars: np.ndarray, in_pattern: int) -> None:
    opens, highs, lows, closes = bars.T
    steps, rising = np.arange(len(bars)), closes > opens
    edges, faces = np.where(rising, BLUE, VERMILION), np.where(rising, "#ffffff", VERMILION)
    axes.axvspan(len(bars) - in_pattern - 0.5, len(bars) - 0.5, color=RULE, linewidth=0, zorder=0)
    axes.vlines(steps, lows, highs, list(edges), linewidth=1, zorder=1)
    axes.bar(steps, closes - opens, 0.6, opens, color=faces, edgecolor=edges, zorder=2)
    axes.use_sticky_edges = False
    axes.set(xlim=(-0.6, len(bars) - 0.5), xticks=[])
    axes.locator_params("y", nbins=3)
    axes.ticklabel_format(axis="y", useOffset=False, style="plain")


def _histogram(labels: pd.Series) -> Figure:
    """On a log scale, which has no place for a label of 0."""
    shown = labels[labels > 0]
    made, axes = figure(7, 2.4)
    axes.hist(shown, np.geomspace(shown.min() / 1.1, shown.max() * 1.1, 41), color=BLUE)
    axes.set(xscale="log", xlabel=f"{labels.name} ahead", ylabel="windows")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    made.set_label(f"Windows by {labels.name} ahead")
    return made


def _overview(firsts: dict[str, pd.DataFrame], label: str) -> pd.DataFrame:
    """From each window's first row, by part. The public part has no labels, so only a total."""
    if label not in CLASSES:
        shares = {"10th percentile": 0.1, "median": 0.5, "90th percentile": 0.9}
        return pd.DataFrame(
            {"part": part, "windows": len(rows)}
            | {name: rows[label].quantile(q) for name, q in shares.items() if label in rows}
            for part, rows in firsts.items()
        )
    counts = {label: [*map(_title, CLASSES[label]), "All"]}
    for part, rows in firsts.items():
        found = [(rows[label] == name).sum() if label in rows else None for name in CLASSES[label]]
        counts[part] = pd.array([*found, len(rows)], "Int64")
    return pd.DataFrame(counts)


def _title(kind: str) -> str:
    return kind.replace("_", " ").capitalize()
