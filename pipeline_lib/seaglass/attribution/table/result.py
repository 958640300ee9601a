"""The result of a table model's `explain`."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from seaglass.attribution.games.catalog import Game
from seaglass.attribution.table.description import Description
from seaglass.data.partitions import InMemory
from seaglass.models.contract import TableModel
from seaglass.report import wording
from seaglass.report.notebook import explanation_html
from seaglass.report.tables import player_names

if TYPE_CHECKING:
    import shap

Tables = tuple[pd.DataFrame, ...]  # in the order of `Description.tables`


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
    drivers: pd.DataFrame | None
    """A row for each measurement, with what it added to its subject's final or chosen prediction.
    It has the columns of `attributions`. It is None for the `steps` game, and for the `features`
    game of a tensor model with one target."""
    description: Description
    about: dict[str, str]
    """The model, the data and the call, for the report."""

    @classmethod
    def of(
        cls, parts: Iterable[Tables], description: Description, about: dict[str, str]
    ) -> "TableExplanation":
        """From the tables of each part."""
        attributions, steps, *drivers = joined(parts)
        return cls(attributions, steps, drivers[0] if drivers else None, description, about)

    @property
    def game(self) -> Game:
        """The game that was played."""
        return self.description.game

    @property
    def players(self) -> str:
        """The name of that game."""
        return self.game.name

    @property
    def reference(self) -> str:
        """Words that finish "An absent feature takes …"."""
        return self.description.reference

    def report(self, path: str | os.PathLike) -> None:
        """Write the explanation report: one HTML file that opens offline."""
        from seaglass.report.gathering import Explained

        tables = InMemory(Explained.of(self.attributions, self.steps, self.drivers))
        self.description.write_report(path, tables, self.about, call=self.about["Call"])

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
        notes = [f"An absent feature takes {self.reference}.", *self.description.notes]
        drivers = self.drivers if self.description.adds_drivers else None
        return explanation_html(self.attributions, self.steps, self.players, notes, drivers)


def about(model: TableModel, table: pd.DataFrame, call: str) -> dict[str, str]:
    """In Python a model and a table have no names, so they are described."""
    predicts = f", for {model.label}" if model.label else ""
    return {
        "Model": f"seaglass.{type(model).__name__}{predicts}",
        "Data": f"a table of {wording.count(len(table), 'row')}",
        "Call": call,
    }


def joined(parts: Iterable[Tables]) -> Tables:
    """Each table, of all the parts."""
    return tuple(pd.concat(frames, ignore_index=True) for frames in zip(*parts, strict=True))
