"""A fitted tensor regression on a panel: its saved form, predictions and exact attributions."""

import logging
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import safetensors.numpy
from numpy.typing import NDArray

from seaglass.attribution.games.catalog import CELLS, game_named
from seaglass.attribution.table.description import Description
from seaglass.attribution.table.moments import read_moment, shown
from seaglass.attribution.table.request import Arguments, Request
from seaglass.attribution.table.result import TableExplanation, Tables, about
from seaglass.data.drift import Drift
from seaglass.data.panel import places_among, to_panel
from seaglass.data.partitions import InMemory, Partitioned
from seaglass.errors import InputError
from seaglass.models.contract import TableModel
from seaglass.models.saved import Folder, load_as, write_model
from seaglass.report import wording
from seaglass.settings import ReadOptions
from seaglass.tensor.forecasting import holes, tables
from seaglass.tensor.forecasting.features import Features, Scaling
from seaglass.tensor.forecasting.profile import PanelProfile
from seaglass.tensor.forecasting.settings import Windowing
from seaglass.tensor.regression.samples import windows_of
from seaglass.tensor.weights import Weights

PART_CELLS = 1_000_000  # of the windows that are explained at a time
REFERENCE = "its training mean"
NOT_FOR_TENSORS = {"step", "since", "group", "reference", "reference_file", "log_odds", "max_steps"}

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class TensorModel(TableModel):
    """A tensor regression on a long panel, from a `seaglass tensor` run.

    A window is a subject, named by its last day. Its prediction is for the day after. `explain` is
    exact: a cell's value is its weight × (input − mean). It takes `players`, `subjects` and `at`.
    `evaluate` takes a panel with each day's target as a further column, which `label` names.

        model = seaglass.TensorModel.load("runs/tensor")
        attributions, steps = model.explain(panel, players="features")
    """

    windowing: Windowing
    entities: list[str]
    fields: list[str]
    scaling: Scaling
    weights: Weights  # of the standardised inputs, over lag (oldest first), entity and field
    profile: PanelProfile | None = None  # version 0.1.0 saved none

    private, by_subject, codes = False, False, ()

    @property
    def label(self) -> str:
        """The column that it forecasts."""
        return self.windowing.target_column

    @property
    def subject(self) -> str:
        """The panel's column of ids."""
        return self.windowing.entity

    @property
    def time(self) -> str:
        """The panel's column of days."""
        return self.windowing.time

    def read(self, table: pd.DataFrame, options: ReadOptions) -> Features:
        """The panel, checked, with the model's entities and fields."""
        spec = self.windowing
        panel = to_panel(table, spec.time, spec.entity, self.fields, options)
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

    def predict_series(self, times: pd.Index, features: NDArray) -> pd.DataFrame:
        """The predictions for every window of features shaped (days, entities, fields)."""
        window = self.windowing.window
        values = self.weights.predict(windows_of(self.scaling.apply(features), window))
        windows, last = np.arange(len(values)), np.full(len(values), window - 1)
        return tables.window_tables(times, window, self.label).predictions(windows, last, values)

    def predict_features(self, features: Features) -> pd.DataFrame:
        """`predict`, for a panel from `read`."""
        predicted = self.predict_series(features.panel.times, features.panel.values)
        return predicted.take(features.whole_windows(self.windowing.window)).reset_index(drop=True)

    def drift(self, features: Features, allowed: bool) -> Drift | None:
        """How a panel from `read` differs from the training days, if the model has their profile.

        Unless drift is `allowed`, one that cannot hold the same quantities is an `InputError`.
        """
        if self.profile is None:
            return None
        drift = self.profile.drift(features.as_measured())
        if not allowed:
            drift.require_no_faults()
        return drift

    def predict_with_drift(
        self, table: Partitioned[pd.DataFrame], options: ReadOptions, allowed: bool
    ) -> tuple[Partitioned[pd.DataFrame], Drift | None]:
        """The table, which is one partition, is read once for both."""
        features = table.only(lambda rows: self.read(rows, options))
        drift = self.drift(features, allowed)
        return InMemory(self.predict_features(features)), drift

    def requested(
        self, features: Features, request: Request, options: ReadOptions
    ) -> tuple[Description, pd.Series]:
        """What a request asks for, and the last days of its windows."""
        for name in request.model_dump(include=NOT_FOR_TENSORS, exclude_defaults=True):
            raise _not_for_tensors(name)
        days = self.predict_features(features)["subject"]
        if wanted := request.subjects:
            # In Python, a day may come with its time of day.
            names, in_full = days.astype("str"), days.map(str)
            if absent := set(wanted) - {*names, *in_full}:
                raise InputError(
                    f"No window ends on {min(absent)!r}. Write days as {names.iloc[-1]!r}."
                )
            days = days[names.isin(wanted) | in_full.isin(wanted)]
        if request.at is not None:
            at = read_moment(request.at, days.rename(self.time), options, "at")
            if days.min() > at:
                raise InputError(
                    f"No window ends by {shown(at)}: the first ends on {shown(days.min())}. "
                    "Change `at`."
                )
            days = days[days <= at].tail(1)
        game = game_named(request.players or CELLS.name)
        # With one output a window, the step game's players are the window's cells.
        players = (CELLS if game.stepwise else game).name
        return Description(
            players=players, reference=REFERENCE, label=self.label, time=self.time, forecast=True
        ), days

    def explain_parts(
        self, features: Features, players: str = CELLS.name, days: Collection | None = None
    ) -> Iterator[Tables]:
        """The attributions and steps, a few windows at a time; with `days`, those that end then."""
        game, window = game_named(players), self.windowing.window
        times = features.panel.times
        x = windows_of(self.scaling.apply(features.panel.values), window)
        results = tables.window_tables(times, window, self.label)
        chosen = features.whole_windows(window)
        if days is not None:
            chosen = chosen[times[chosen + window - 1].isin(days)]
        count = max(PART_CELLS // x[0].size, 1)
        for windows in (chosen[first : first + count] for first in range(0, len(chosen), count)):
            cells, last = x[windows], np.full(len(windows), window - 1)
            predicted = self.weights.predict(cells)[:, None]
            shap, copies = cells * self.weights.dense, not self.windowing.log_returns
            yield (
                tables.attributions(results, features, windows, shap, game, copies),
                results.steps(windows, last, prediction=predicted, base=self.weights.intercept),
            )

    def described_parts(
        self, features: Features, description: Description, days: Collection
    ) -> Iterator[Tables]:
        """The tables that the description names. The cells game is its own drivers."""
        for attributions, steps in self.explain_parts(features, description.players, days):
            yield (attributions, steps, attributions)[: len(description.tables)]

    def save(self, folder: Folder) -> None:
        """Write model.json and weights.safetensors, for `load` or for a flow's `model`."""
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
        description |= {"profile": self.profile.model_dump()} if self.profile else {}
        write_model(folder, description, safetensors.numpy.save(arrays))

    @classmethod
    def load(cls, folder: Folder) -> "TensorModel":
        """Open a tensor run's folder, or a saved model's, by its path or fsspec URL."""
        return load_as(cls, folder)

    @classmethod
    def restore(cls, saved: dict[str, Any], weights: bytes) -> "TensorModel":
        """The model from the contents of its two files."""
        arrays = safetensors.numpy.load(weights)
        factors = [arrays[mode] for mode in ("lag", "entity", "field")]
        return cls(
            Windowing(**saved["windowing"]),
            saved["entities"],
            saved["fields"],
            Scaling(arrays["mean"], arrays["gain"]),
            Weights(arrays["scales"], factors, saved["intercept"]),
            PanelProfile(**saved["profile"]) if "profile" in saved else None,
        )

    def _predict(self, table: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
        return self.predict_features(self.read(table, options))

    def _explain(
        self, table: pd.DataFrame, arguments: Arguments, reference_rows: pd.DataFrame | None
    ) -> TableExplanation:
        if reference_rows is not None:
            raise _not_for_tensors("reference")
        features = self.read(table, arguments)
        self.drift(features, arguments.allow_drift)
        description, days = self.requested(features, arguments, arguments)
        parts = self.described_parts(features, description, days)
        return TableExplanation.of(parts, description, about(self, table, arguments.call()))

    def _facts(self) -> dict[str, str]:
        return {
            "predicts": f"{self.label}, a day after each window of {self.windowing.window} days",
            "from": wording.some(self.fields),
            "entities": wording.some(self.entities),
            "rank": str(len(self.weights.scales)),
        }


def _not_for_tensors(setting: str) -> InputError:
    return InputError(
        "A tensor regression is explained at each window's end, against the training mean. "
        f"Leave `{setting}` out."
    )
