"""A fitted tensor regression on a panel: its saved form, predictions and exact attributions."""

import logging
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import safetensors.numpy
from numpy.typing import NDArray
from upath import UPath

from seaglass.data.panel import places_among, to_panel
from seaglass.errors import InputError
from seaglass.io.values import DEFAULTS
from seaglass.models.saved import read_model, write_model
from seaglass.settings import ReadOptions
from seaglass.tensor.forecasting import holes, tables
from seaglass.tensor.forecasting.features import Features, Scaling
from seaglass.tensor.forecasting.settings import Windowing
from seaglass.tensor.regression.samples import windows_of
from seaglass.tensor.weights import Weights

PART_CELLS = 1_000_000  # of the windows that are explained at a time

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TensorModel:
    """A window is a subject, named by its last day. Its prediction is for the day after."""

    windowing: Windowing
    entities: list[str]
    fields: list[str]
    scaling: Scaling
    weights: Weights  # of the standardised inputs, over lag (oldest first), entity and field

    label, private = "", False  # its one output has the target's name already
    codes = ()

    @property
    def subject(self) -> str:
        """The panel's column of ids."""
        return self.windowing.entity

    @property
    def time(self) -> str:
        return self.windowing.time

    def predict(self, table: pd.DataFrame, options: ReadOptions | None = None) -> pd.DataFrame:
        """`subject, step, time, output, prediction` for every window of a long panel."""
        features = self._features(table, options)
        predicted = self.predict_series(features.panel.times, features.panel.values)
        return predicted.take(features.whole_windows(self.windowing.window)).reset_index(drop=True)

    def predict_series(self, times: pd.Index, features: NDArray) -> pd.DataFrame:
        window, output = self.windowing.window, self.windowing.target_column
        values = self.weights.predict(windows_of(self.scaling.apply(features), window))
        return tables.predictions(times, window, output, np.arange(len(values)), values)

    def explain(
        self, table: pd.DataFrame, players: str = "cells", options: ReadOptions | None = None
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The attributions and steps tables. A cell's value is its weight × (input − mean)."""
        attributions, steps = zip(*self.explain_parts(table, players, options), strict=True)
        return pd.concat(attributions, ignore_index=True), pd.concat(steps, ignore_index=True)

    def explain_parts(
        self,
        table: pd.DataFrame,
        players: str = "cells",
        options: ReadOptions | None = None,
        days: Collection | None = None,
    ) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """The same tables, a few whole windows at a time; with `days`, those that end on them."""
        if players not in tables.GAMES:
            raise InputError(f"players must be one of {list(tables.GAMES)}, not {players!r}.")
        features = self._features(table, options)
        window, output = self.windowing.window, self.windowing.target_column
        times, x = (
            features.panel.times,
            windows_of(self.scaling.apply(features.panel.values), window),
        )
        chosen = features.whole_windows(window)
        if days is not None:
            chosen = chosen[times[chosen + window - 1].isin(days)]
        count = max(PART_CELLS // x[0].size, 1)
        for windows in (chosen[first : first + count] for first in range(0, len(chosen), count)):
            cells = x[windows]
            predicted = tables.predictions(
                times, window, output, windows, self.weights.predict(cells)
            )
            yield (
                tables.attributions(features, windows, cells * self.weights.dense, players, output),
                tables.steps(predicted, self.weights.intercept),
            )

    def save(self, folder: str | os.PathLike | UPath) -> None:
        arrays = dict(zip(("lag", "entity", "field"), self.weights.factors, strict=True))
        arrays |= {"scales": self.weights.scales, **vars(self.scaling)}
        arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        description = {
            "kind": "tensor",
            "windowing": self.windowing.model_dump(include=set(Windowing.model_fields)),
            "entities": self.entities,
            "fields": self.fields,
            "intercept": self.weights.intercept,
        }
        write_model(folder, description, safetensors.numpy.save(arrays))

    @classmethod
    def load(cls, folder: str | os.PathLike | UPath) -> "TensorModel":
        """Open the `model` folder of a tensor run, by its path or fsspec URL."""
        saved, weights = read_model(folder)
        if saved["kind"] != "tensor":
            raise InputError(f"The model in {folder} is not from a tensor run. Use seaglass.Model.")
        arrays = safetensors.numpy.load(weights)
        factors = [arrays[mode] for mode in ("lag", "entity", "field")]
        return cls(
            Windowing(**saved["windowing"]),
            saved["entities"],
            saved["fields"],
            Scaling(arrays["mean"], arrays["gain"]),
            Weights(arrays["scales"], factors, saved["intercept"]),
        )

    def _features(self, table: pd.DataFrame, options: ReadOptions | None) -> Features:
        spec = self.windowing
        panel = to_panel(table, spec.time, spec.entity, self.fields, options or DEFAULTS)
        if len(panel.times) < spec.window + spec.log_returns:
            raise InputError(
                f"There are too few days: the panel has {len(panel.times)}, and one prediction "
                f"needs {spec.window + spec.log_returns}. Include the days before."
            )
        absent = np.array(self.entities)[places_among(panel.entities, self.entities) < 0]
        lack = (
            f"The panel lacks {len(absent):,} of the model's {len(self.entities):,} entities, "
            f"such as {', '.join(absent[:3])}."
        )
        if 2 * len(absent) > len(self.entities):
            raise InputError(f"{lack} Give the entities that it was trained on.")
        if len(absent):
            log.warning("%s They count as their training mean.", lack)
        panel = panel.with_entities(self.entities)
        features = Features.of(panel, spec.log_returns, spec.longest_gap)
        if found := holes.described(panel.times, features.across_holes):
            hole = f"The panel has a hole {found[-1]}"
            if not len(features.whole_windows(spec.window)):
                raise InputError(
                    f"{hole}, and one prediction needs {spec.window + spec.log_returns} days in a "
                    "row. Include the days that are missing."
                )
            log.warning("%s. Windows that span any hole are left out.", hole)
        return features
