"""What a result or a model shows of itself in Jupyter. All text is escaped."""

from collections.abc import Mapping, Sequence

import jinja2
import pandas as pd

from seaglass.attribution.games.catalog import CELLS, game_named
from seaglass.report import cohort, wording
from seaglass.report.summary import summarise
from seaglass.report.tables import Parts, final_rows

LISTED_PLAYERS = 10


def explanation_html(
    attributions: pd.DataFrame,
    steps: pd.DataFrame,
    players: str,
    notes: Sequence[str] = (),
    drivers: Parts | None = None,
) -> str:
    """The report's findings, and the players that moved the prediction most."""
    if game_named(players).stepwise and drivers is not None:
        summary = summarise(drivers, players=CELLS.name)
    else:
        summary = summarise(attributions, players=players)
    ranking = summary.ranking()
    return _render(
        title=f"The {players} game, for {wording.count(summary.subjects, 'subject')}",
        findings=[*cohort.findings(summary, final_rows(steps), None, "prediction"), *notes],
        ranking=ranking.head(LISTED_PLAYERS),
        unlisted=max(len(ranking) - LISTED_PLAYERS, 0),
    )


def facts_html(title: str, facts: Mapping[str, object], findings: Sequence[str] = ()) -> str:
    """A title, any findings, and a table of two columns."""
    return _render(title=title, facts=facts, findings=findings)


def _render(**context: object) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("seaglass.report", "assets"), autoescape=True
    )
    templates.filters.update(number=wording.number)
    return templates.get_template("notebook.html").render(context)
