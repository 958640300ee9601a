"""The words, the figure and the table of a private ranking."""

from typing import TYPE_CHECKING

import pandas as pd
from matplotlib.figure import Figure

from seaglass.report import style, wording
from seaglass.report.page import Section

if TYPE_CHECKING:
    from seaglass.privacy.ranking.effects import Question
    from seaglass.privacy.ranking.sums import Ranking

SHOWN = 20
MANY_CLIPPED = 0.1


def findings(ranking: "Ranking") -> list[str]:
    """The leaders, and how far the noise and the clip let one trust them."""
    table, number = ranking.table, wording.number
    clear = table["player"][table["low"] > 0].tolist()
    lead = (
        f"Of {wording.count(len(table), 'feature')}, {len(clear):,} are clearly above 0, "
        f"led by {wording.listing(clear[:3])}."
        if clear
        else "No feature stands out from the noise. It takes more units, or a larger ε."
    )
    shrunk = (
        f"About {ranking.clipped:.0%} of some {ranking.units:,} units had effects longer than the "
        f"clip, {number(ranking.clip)}, and were shrunk to it. Both figures are noisy."
    )
    if ranking.clipped > MANY_CLIPPED:
        shrunk += " So the sizes understate the true ones, though each unit keeps its proportions."
    return [lead, shrunk]


def ranking_figure(ranking: "Ranking", unit: str) -> Figure:
    """The leaders' bars, with their 95% intervals."""
    top = ranking.table.head(SHOWN)
    figure, axes = style.named_rows(wording.distinct(top["player"].tolist()), 7)
    size = top["mean_abs_shap"]
    axes.barh(
        top.index,
        size,
        height=0.66,
        color=[style.ACCENT if low > 0 else style.GREY for low in top["low"]],
        xerr=[size - top["low"], top["high"] - size],
        error_kw={"ecolor": style.INK, "linewidth": 1},
    )
    axes.set_xlim(left=0)
    axes.set_xlabel(f"mean |SHAP| of a subject's total{f' ({unit})' * bool(unit)}, with noise")
    figure.set_label("The features by mean absolute Shapley value, with 95% intervals")
    return figure


def sections(ranking: "Ranking", question: "Question", figure: Figure) -> list[Section]:
    """The part of the report that comes before the guarantee."""
    table, places = ranking.table, ranking.places
    rows = pd.DataFrame(
        {
            "place": table.index + 1,
            "feature": table["player"],
            "mean |SHAP|": table["mean_abs_shap"].map("{:.3g}".format).astype(float),
            "95% interval": [f"{a:.3g} to {b:.3g}" for a, b in table[["low", "high"]].to_numpy()],
            "could be in place": [f"{a} to {b}" if a < b else str(a) for a, b in places.to_numpy()],
        }
    )
    meaning = (
        "A feature's size is that of its total effect on a subject's last prediction, averaged "
        f"over the cohort. An absent feature takes {question.reference_words}. The intervals "
        f"include the privacy noise (standard deviation {wording.number(ranking.noise, 2)}) and "
        "a noisy estimate of the spread between units, but not what the clip took away. "
        "A grey bar's interval reaches 0."
    )
    ties = "Features whose intervals overlap could change places."
    return [
        Section("What drives the predictions", *findings(ranking), figure, meaning),
        Section("Every feature", ties, rows),
    ]
