"""The result of `explain`."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.attribution import tables
from seaglass.attribution.estimators.kernel import Estimate
from seaglass.attribution.games.catalog import Game
from seaglass.attribution.games.layout import Layout
from seaglass.attribution.importance import Importance
from seaglass.attribution.labels import Labels
from seaglass.attribution.predictors.links import Link
from seaglass.errors import InputError

if TYPE_CHECKING:
    import shap

UNITS = {
    "sigmoid": "probability",
    "softmax": "probability",
    "logit": "log-odds",
    "softmax-logit": "log-odds",
}


@dataclass(frozen=True, repr=False)
class Explanation:
    """The Shapley values that `seaglass.explain` returns, with their standard errors.

    prediction = base + history + the sum of the values and static values, to rounding.
    Arrays have a last axis for outputs only if there are several. Padding holds 0.
    """

    values: NDArray
    """Shaped like x in the games step-features and cells, (subjects, features) in features, and
    (subjects, steps) in steps. In cells, a measurement's copies hold 0."""
    standard_errors: NDArray
    """Shaped like `values`. They cover the sampling of coalitions, and are 0 in an exact game."""
    static_values: NDArray
    """(subjects, static players), or in the step game (subjects, steps, static players)."""
    static_standard_errors: NDArray
    """Shaped like `static_values`."""
    prediction: NDArray
    """(subjects, steps) in the step game; (subjects,) in a sequence game."""
    base: NDArray
    """The output with every player and earlier row absent. With `since`, had nothing been measured
    after that step."""
    history: NDArray
    """What the real earlier rows add over reference rows. In a sequence game it is 0."""
    since: NDArray | None
    """Each subject's earlier step, if a change is explained."""
    time_passing: NDArray | None
    """With `since`, the base less the prediction at that step."""
    coalitions: NDArray
    """How many were evaluated for each prediction."""
    importance: Importance | None
    """Instance importance, if the model takes shorter sequences."""
    every_step: NDArray | None
    """The output at every step, if the model gives one."""
    lengths: NDArray
    outputs: list[str]
    """The outputs' names."""
    reference: str
    link: Link | None
    labels: Labels
    layout: Layout
    estimate: Estimate
    """The values by the numbers that `layout` gives the games and their players."""
    cells_game: Callable[[NDArray], "Explanation"]
    """Plays that game for the subjects at some positions. It holds on to the model."""

    @property
    def game(self) -> Game:
        """The game that was played."""
        return self.layout.game

    @property
    def players(self) -> str:
        """The game's name, as it was given to `explain`."""
        return self.game.name

    @property
    def static_names(self) -> list[str]:
        """The players in `static_values`: those of `static`, then any `constant` features."""
        return self.labels.static_names + [self.labels.features[g] for g in self.layout.constant]

    def __repr__(self) -> str:
        return f"Explanation(players={self.players!r}, values shaped {self.values.shape})"

    def _repr_html_(self) -> str:
        from seaglass.report.notebook import explanation_html

        drivers = self._drivers if self.game.stepwise else None
        return explanation_html(*self.to_tables(), self.players, drivers=drivers)

    def to_tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The frames of a run folder's attributions.parquet and steps.parquet."""
        return tables.attributions(self), tables.steps(self)

    def report(self, path: str | os.PathLike) -> None:
        """Write one HTML file that opens offline.

        Unless its players are measurements already, it plays the `cells` game too.
        """
        from seaglass.report.explanation import write_report

        attributions, steps = self.to_tables()
        drivers = None if self.game.merges else self._drivers
        layout, unit = self.layout, UNITS.get(self.link or "", "")
        write_report(
            path,
            attributions,
            steps,
            players=self.players,
            drivers=drivers,
            reference=self.reference,
            unit=unit,
            chosen=bool((layout.step[layout.last_games] < self.lengths - 1).any()),
        )

    @cached_property
    def _drivers(self) -> pd.DataFrame:
        game = self.cells_game(np.arange(len(self.lengths)))
        before = self.layout.by_game(self.prediction)[self.layout.last_games]
        if not np.allclose(game.prediction, before, rtol=1e-2, atol=1e-3 * np.abs(before).max()):
            raise InputError("The model has changed since it was explained. Call explain again.")
        return tables.attributions(game)

    def to_shap(self) -> "shap.Explanation":
        """A row for each explained prediction, for `shap.plots`. History is part of the base."""
        import shap

        layout, names, raw = self.layout, self.labels.features, self.labels.raw
        values, base = (layout.by_game(a) for a in (self.values, self.base + self.history))
        steps = [f"step {step}" for step in range(raw.shape[1])]
        data = raw[layout.subject, layout.step]
        if not self.game.has_feature:
            names, data = steps, None
        elif self.game.merges:
            names = [f"{name}, {step}" for step in steps for name in names]
            values, data = (a.reshape(len(a), len(names), *a.shape[3:]) for a in (values, raw))
        if statics := self.static_names:
            shown = [
                np.full(values.shape[:2], np.nan) if data is None else data,
                self.labels.static_raw[layout.subject],
                raw[layout.subject, layout.step][:, layout.constant],
            ]
            shown = [part for part in shown if part.size]
            if any(part.dtype.kind == "U" for part in shown):  # or numbers would become text
                shown = [part.astype(object) for part in shown]
            values = np.hstack([values, layout.by_game(self.static_values)])
            names, data = names + statics, np.hstack(shown)
        return shap.Explanation(
            values,
            base_values=np.asarray(base),
            data=data,
            feature_names=names,
            output_names=self.outputs if len(self.outputs) > 1 else None,
        )
