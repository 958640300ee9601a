"""The result of a table model's `explain`."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from seaglass.attribution.games.catalog import Game
from seaglass.models.contract import NOT_COVERED
from seaglass.report.notebook import explanation_html
from seaglass.report.selection import choose_subjects
from seaglass.report.tables import player_names

if TYPE_CHECKING:
    import shap

Tables = tuple[pd.DataFrame, pd.DataFrame]


@dataclass(frozen=True, repr=False, eq=False)
class TableExplanation:
    """Shapley values for a table, in the frames that `seaglass explain` writes.

    For each explained prediction, base + history + the sum of `shap` = prediction. In Jupyter it
    shows its summary. It unpacks as `attributions, steps = model.explain(table)`.
    """

    attributions: pd.DataFrame
    """`subject, step, time, output, feature, value, level, status, shap, standard_error`."""
    steps: pd.DataFrame
    """`subject, step, time, output, prediction, base, history`, and instance importance."""
    game: Game
    reference: str
    """Words that finish "An absent feature takes …"."""
    label: str
    unit: str
    """"probability", "log-odds", or "" for the label's own units."""
    private: bool
    drivers: Callable[[Sequence[Any]], pd.DataFrame]
    """The attributions of the features game for some subjects. It holds on to the model."""

    @property
    def players(self) -> str:
        """The name of the game that was played."""
        return self.game.name

    def report(self, path: str | os.PathLike) -> None:
        """Write the explanation report: one HTML file that opens offline."""
        from seaglass.report.explanation import write_report

        write_report(
            path,
            self.attributions,
            self.steps,
            players=self.players,
            drivers=self.drivers(choose_subjects(self.steps)) if self.game.has_step else None,
            reference=self.reference,
            label=self.label,
            unit=self.unit,
            notes=self._notes,
        )

    def to_shap(self) -> "shap.Explanation":
        """A row for each explained prediction, in the order of `steps`, for `shap.plots`.

        History is part of the base. A player that a subject lacks, such as a later step, has 0.
        """
        import shap

        rows, keys = self.attributions, ["subject", *["step"] * self.game.stepwise]
        explained = self.steps[self.steps["base"].notna()]
        predictions = pd.MultiIndex.from_frame(explained[keys]).unique()
        prediction = predictions.get_indexer(pd.MultiIndex.from_frame(rows[keys]))
        output, outputs = pd.factorize(rows["output"])
        names = player_names(rows)
        if not self.game.stepwise:
            timed = rows["feature"].notna() & rows["step"].notna()
            names = names.mask(timed, names + ", step " + rows["step"].astype("str"))
        player, players = pd.factorize(names)

        values = np.zeros((len(predictions), len(players), len(outputs)))
        values[prediction, player, output] = rows["shap"]
        data = np.full(values.shape[:2], np.nan)
        data[prediction, player] = rows["value"]
        shown, named = data.astype(object), rows["level"].notna().to_numpy()
        shown[prediction[named], player[named]] = rows["level"][named]
        base = (explained["base"] + explained["history"].fillna(0)).to_numpy()
        several = len(outputs) > 1
        return shap.Explanation(
            values if several else values[..., 0],
            base_values=base.reshape(-1, len(outputs)) if several else base,
            data=data if self.game.has_feature else None,
            display_data=shown if named.any() else None,
            feature_names=list(players),
            output_names=list(outputs) if several else None,
        )

    def __iter__(self) -> Iterator[pd.DataFrame]:
        return iter((self.attributions, self.steps))

    def __getitem__(self, position: int) -> pd.DataFrame:
        return tuple(self)[position]

    def __repr__(self) -> str:
        subjects = self.steps["subject"].nunique()
        return f"TableExplanation(players={self.players!r}, subjects={subjects})"

    def _repr_html_(self) -> str:
        notes = [f"An absent feature takes {self.reference}.", *self._notes]
        return explanation_html(self.attributions, self.steps, self.players, notes)

    @property
    def _notes(self) -> list[str]:
        return [NOT_COVERED] if self.private else []


def joined(parts: Iterable[Tables]) -> Tables:
    """The attributions and the steps of all the parts."""
    attributions, steps = zip(*parts, strict=True)
    return pd.concat(attributions, ignore_index=True), pd.concat(steps, ignore_index=True)
