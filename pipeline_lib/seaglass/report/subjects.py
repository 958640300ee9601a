"""What the page holds of every subject that it lists: enough for its sheet, and little more."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from seaglass.report import selection
from seaglass.report.clock import Clock
from seaglass.report.summary import batches
from seaglass.report.tables import MERGED, Parts, final_rows, raw_texts, step_numbers, times_at

CHART_ROWS = 10  # the features that a sheet's chart names
RAW = ["value", "level", "status"]
PLAYER = ["feature", *RAW, "shap", "standard_error"]
FINAL = ["sheet", "step", "time", "prediction", "base", "players", "shap", "merged"]


@dataclass
class Subjects:
    """Gathers a sequence game's rows as they pass. A sheet is one subject's, for one output."""

    ids: pd.Index
    outputs: pd.Index
    clock: Clock
    parts: dict[str, list[pd.DataFrame]] = field(default_factory=dict)

    def __add__(self, other: "Subjects") -> "Subjects":
        names = self.parts | other.parts
        parts = {name: self.parts.get(name, []) + other.parts.get(name, []) for name in names}
        return replace(self, parts=parts)

    def gather(self, attributions: Parts) -> Iterator[pd.DataFrame]:
        """Pass the rows on, and keep each sheet's largest players and the sums of them all."""
        for rows in batches(attributions):
            self._keep(self._listed(rows))
            yield rows

    def tables(self, steps: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """The tables that the page's scripts read, each sorted by `sheet`."""
        if not self.parts:  # a step game without drivers
            self._keep(self._listed(steps[:0].reindex(columns=[*steps, *PLAYER])))
        kept = {name: pd.concat(parts, ignore_index=True) for name, parts in self.parts.items()}
        steps = self._listed(steps)
        final = final_rows(steps).merge(kept.pop("sums"), on="sheet", how="left")
        since = times_at(final, "since_step", steps)
        kept["final"] = final.reindex(columns=[*FINAL, "time_passing"]).assign(
            time=self.clock.texts(final["time"]), since=self.clock.texts(since)
        )
        # A model with one output a sequence has players at steps for which it has no prediction.
        known = steps[["sheet", "step", "prediction", "importance"]].assign(
            time=self.clock.texts(steps["time"])
        )
        path = known.merge(
            kept["path"], on=["sheet", "step"], how="outer", suffixes=("", "_played")
        )
        played = path.pop("time_played")
        kept["path"] = path.assign(time=path["time"].fillna(played))
        return {name: rows.sort_values("sheet", kind="stable") for name, rows in kept.items()}

    def sheet(self, subject: Any, output: str) -> int:
        """The number by which the page knows a sheet."""
        return self.outputs.get_loc(output) * len(self.ids) + self.ids.get_loc(subject)

    def _listed(self, rows: pd.DataFrame) -> pd.DataFrame:
        subject = self.ids.get_indexer(rows["subject"])
        sheet = self.outputs.get_indexer(rows["output"]) * len(self.ids) + subject
        return rows.assign(sheet=sheet, step=step_numbers(rows))[subject >= 0]

    def _keep(self, rows: pd.DataFrame) -> None:
        rows = rows.astype({"shap": "float64", "standard_error": "float64"})
        merged = rows["feature"].isna() & (rows["step"] < 0)
        timed = rows[rows["step"] >= 0].groupby(["sheet", "step"], as_index=False)
        path = timed.agg(shap=("shap", "sum"), time=("time", "first"))
        features = rows.groupby(["sheet", "feature"], as_index=False)["shap"].sum()
        leading = _largest(rows, selection.players_of_a_sheet(len(self.ids) * len(self.outputs)))
        found = {
            "sums": rows.assign(merged=rows["shap"].where(merged))
            .groupby("sheet", as_index=False)
            .agg(players=("shap", "size"), shap=("shap", "sum"), merged=("merged", "max")),
            "path": path.assign(time=self.clock.texts(path["time"])),
            "features": _largest(features, CHART_ROWS),
            "leading": leading[["sheet", "step", "shap", "standard_error"]].assign(
                feature=leading["feature"].astype("str").mask(merged, MERGED),
                time=self.clock.texts(leading["time"]),
                value=raw_texts(leading),
                status=leading["status"].astype("str"),
            ),
        }
        for name, table in found.items():
            self.parts.setdefault(name, []).append(table)


def with_leading_measurements(features: Parts, drivers: Parts) -> Iterable[pd.DataFrame]:
    """The features game, each effect with the value and time of its feature's largest driver."""
    keys, shown = ["subject", "output", "feature"], [*RAW, "time"]
    leading = pd.concat(
        rows.loc[rows["shap"].abs().sort_values(ascending=False, kind="stable").index]
        .drop_duplicates(keys)
        .loc[:, [*keys, *shown]]
        for rows in batches(drivers)
    )
    for rows in batches(features):
        yield rows.drop(columns=shown).merge(leading, on=keys, how="left")


def _largest(rows: pd.DataFrame, most: int) -> pd.DataFrame:
    """Each sheet's largest rows, the largest first."""
    order = np.argsort(-rows["shap"].abs().to_numpy(), kind="stable")
    sheet = rows["sheet"].iloc[order]
    return rows.iloc[order[sheet.groupby(sheet.to_numpy()).cumcount() < most]]
