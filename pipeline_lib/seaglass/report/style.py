"""Colours that colour-blind readers can tell apart, and the figure that every plot starts from."""

from io import BytesIO
from typing import Any

from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

# Okabe and Ito's palette.
BLUE, ORANGE, GREEN, VERMILION = "#0072b2", "#e69f00", "#009e73", "#d55e00"
PURPLE, SKY, YELLOW = "#cc79a7", "#56b4e9", "#f0e442"
INK, MUTED, GREY, RULE = "#1c2b33", "#5b6b73", "#a9b4ba", "#e2e8eb"

SERIES = (BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, YELLOW, INK)
RAISES, LOWERS, ACCENT = VERMILION, BLUE, "#17707a"
DIVERGING = LinearSegmentedColormap.from_list("diverging", [LOWERS, "#f7f7f7", RAISES])
SEQUENTIAL = LinearSegmentedColormap.from_list("sequential", ["#f7fafa", "#7cc0c0", "#0b3c49"])


class _PlainTextFigure(Figure):
    """Draws `$` as it is, where matplotlib would start a formula. A notebook shows it."""

    def _repr_png_(self) -> bytes:
        self.savefig(png := BytesIO(), format="png", dpi=100)
        return png.getvalue()

    def draw(self, renderer: RendererBase) -> None:
        powers_of_ten = {
            label
            for axes in self.axes
            for axis in (axes.xaxis, axes.yaxis)
            if axis.get_scale() != "linear"
            for label in axis.get_ticklabels(which="both")
        }
        for text in self.findobj(Text):
            text.set_parse_math(text in powers_of_ten)
        super().draw(renderer)


def figure(
    width: float = 7.0, height: float = 3.5, rows: int = 1, columns: int = 1, **subplots: Any
) -> tuple[Figure, Any]:
    """Like `pyplot.subplots`, with sizes in inches, but styled and unknown to pyplot."""
    made = _PlainTextFigure(figsize=(width, height), dpi=144, layout="constrained")
    grid = made.subplots(rows, columns, **subplots)
    for axes in made.axes:
        _dress(axes)
    return made, grid


def _dress(axes: Axes) -> None:
    axes.set_prop_cycle(color=SERIES)
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(color=GREY, labelcolor=INK, labelsize=9, length=3, grid_color=RULE)
    for label in (axes.xaxis.label, axes.yaxis.label):
        label.set(color=MUTED, fontsize=9)


def named_rows(names: list[str], width: float) -> tuple[Figure, Axes]:
    """A figure with a row for each name, from the top down, at heights 0, 1, 2 and so on."""
    made, axes = figure(width, 0.9 + 0.25 * max(len(names), 3))
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    return made, axes


def legend(axes: Axes, **options: Any) -> None:
    """A legend in one line above the axes, where it hides nothing."""
    placing = {"loc": "lower right", "bbox_to_anchor": (1, 1), "ncols": 5, "borderaxespad": 0}
    axes.legend(**{"frameon": False, "fontsize": 8, **placing, **options})


def step_axis(axes: Axes) -> None:
    """Label the x axis as steps, with ticks at whole numbers."""
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    axes.set_xlabel("step")


def colour_bar(axes: Axes, colours: ScalarMappable, label: str, **options: Any) -> Colorbar:
    """Add a slim colour bar beside the axes."""
    bar = axes.figure.colorbar(colours, ax=axes, aspect=35, pad=0.02, **options)
    bar.ax.spines[:].set_visible(False)
    bar.ax.tick_params(labelsize=8, length=0, labelcolor=MUTED)
    bar.set_label(label, fontsize=9, color=MUTED)
    return bar
