"""What the page says and draws of the cohort, for one output."""

from typing import Any

import numpy as np
import pandas as pd

from seaglass.report import wording
from seaglass.report.figures import PLAYERS
from seaglass.report.packing import packed_json
from seaglass.report.summary import POINTS, Summary
from seaglass.report.tables import is_change

TABLE_ROWS = 200
PAGE_POINTS = 4_000  # for one player, shared among the outputs


def findings(
    summary: Summary, final: pd.DataFrame, output: str | None, what: str, forecast: bool = False
) -> list[str]:
    """The paragraphs that open a report. `what` is such as "final prediction"."""
    if output is not None:
        final = final[final["output"] == output]
    paragraphs = [
        summary.headline(output, forecast),
        f"{wording.predictions(final, what)} {summary.precision()}",
        wording.change(final) if is_change(final) else "",
        "" if summary.added else wording.history(final),
    ]
    return list(filter(None, paragraphs))


def plots(summary: Summary, output: str) -> dict[str, Any]:
    """The ranking, and for its leading players their sampled effects and their means by step."""
    ranking = summary.ranking(output)
    leading = ranking["player"].head(PLAYERS)
    most = min(POINTS, PAGE_POINTS // len(summary.outputs))
    sample = summary.sample[summary.sample["output"] == output]
    points = [sample[sample["player"] == player].head(most) for player in leading]
    over_time = summary.over_time(output) if summary.has_steps else pd.DataFrame()
    if summary.has_features:
        over_time = over_time.loc[leading[leading.isin(over_time.index)]]
    return {
        "players": len(ranking),
        "interval": summary.interval,
        "ranking": [
            [player, *_numbers([mean, error])]
            for player, mean, error in ranking.head(TABLE_ROWS).itertuples(index=False)
        ],
        "points": packed_json(
            [
                {
                    "shap": _numbers(rows["shap"]),
                    "value": _numbers(rows["value"], 7),
                    "level": rows["level"].astype("str").fillna("").tolist(),
                }
                for rows in points
            ]
        ),
        "periods": over_time.columns.tolist(),
        "overTime": [[player, _numbers(means, 3)] for player, means in over_time.iterrows()],
    }


def _numbers(values: Any, digits: int = 5) -> list[float | None]:
    values = np.asarray(values, float)
    known = np.isfinite(values).tolist()
    return [
        wording.rounded(value, digits) if finite else None
        for value, finite in zip(values.tolist(), known, strict=True)
    ]
