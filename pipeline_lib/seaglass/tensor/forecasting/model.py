"""A fitted tensor regression on a panel: its saved form, predictions and exact attributions."""

import logging
from collections.abc import Iterator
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
from seaglass.data.panel import Panel, places_among, to_panel
from seaglass.data.partitions import InMemory, Partitioned
from seaglass.errors import InputError
from seaglass.models.contract import TableModel
from seaglass.models.saved import Folder, load_as, write_model
from seaglass.report import wording
from seaglass.settings import ReadOptions
from seaglass.tensor.forecasting import holes
from seaglass.tensor.forecasting.features import Features, Scaling
from seaglass.tensor.forecasting.profile import PanelProfile
from seaglass.tensor.forecasting.settings import Windowing
from seaglass.tensor.forecasting.tables import Subjects
from seaglass.tensor.forecasting.trials import ENTITY_MODE
from seaglass.tensor.regression.samples import windows_of
from seaglass.tensor.weights import Weights

PART_CELLS = 1_000_000  # of the windows that are explained at a time
REFERENCE = "its training mean"
NOT_FOR_TENSORS = {"step", "since", "group", "reference", "reference_file", "log_odds", "max_steps"}
SINCE_FORMAT_2 = {"ahead", "per_entity", "known_after"}

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class TensorModel(TableModel):
    """A tensor regression on a long panel, from a `seaglass tensor` run.

    A window is a subject, named by its last day. If each entity has its own target, the entities
    are the subjects. `explain` is exact: a cell's value is its weight × (input − mean). It takes
    `players`, `subjects` and `at`. `evaluate` takes a panel with each day's target in a column,
    which `label` names.

        model = seaglass.TensorModel.load("runs/tensor")
        attributions, steps = model.explain(panel, players="features")
    """

    windowing: Windowing
    entities: list[str]
    fields: list[str]
    scaling: Scaling
    weights: Weights  # of the standardised inputs, over lag (oldest first), entity and field
    profile: PanelProfile | None = None  # version 0.1.0 saved none
    autoregression: NDArray | None = None  # the baseline that was fitted beside it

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
        if len(panel.times) < spec.lead:
            raise InputError(
                f"There are too few days: the panel has {len(panel.times)}, and one prediction "
                f"needs {spec.lead}. Include the days before."
            )
        absent = np.array(self.entities)[places_among(panel.entities, self.entities) < 0]
        lack = (
            f"The panel lacks {len(absent):,} of the model's {len(self.entities):,} entities, "
            f"such as {', '.join(absent[:3])}."
        )
        needed = 1 if spec.per_entity else len(self.entities) / 2
        if len(self.entities) - len(absent) < needed:
            raise InputError(f"{lack} Give the entities that it was trained on.")
        if spec.per_entity:
            new = np.array(panel.entities)[places_among(self.entities, panel.entities) < 0]
            if len(new):
                log.warning("The model has no forecast for %s.", wording.some(new.tolist()))
        elif len(absent):
            log.warning("%s They count as their training mean.", lack)
        panel = panel.with_entities(self.entities)
        features = Features.of(panel, spec.log_returns, spec.longest_gap)
        if found := holes.described(panel.times, features.across_holes):
            hole = f"The panel has a hole {found[-1]}"
            if not len(features.whole_windows(spec.window)):
                raise InputError(
                    f"{hole}, and one prediction needs {spec.lead} days in a "
                    "row. Include the days that are missing."
                )
            log.warning("%s. Windows that span any hole are left out.", hole)
        return features

    def subjects(self, features: Features) -> Subjects:
        """Every forecast of a panel from `read`. An entity has none from a window of no values."""
        window = self.windowing.window
        whole = features.whole_windows(window)
        if not self.windowing.per_entity:
            return Subjects(features, window, self.label, whole)
        present = np.any(windows_of(np.any(features.measured, axis=2), window), axis=1)
        entities, places = np.nonzero(present[whole].T)
        if not len(places):
            raise InputError("The model's entities have no values in the panel. Give their fields.")
        return Subjects(features, window, self.label, whole[places], entities)

    def forecasts(self, features: Features) -> NDArray:
        """For every window, the forecast or each entity's."""
        return self.weights.predict(self._inputs(features))

    def predict_features(self, features: Features) -> pd.DataFrame:
        """`predict`, for a panel from `read`."""
        subjects = self.subjects(features)
        return subjects.predictions(subjects.pick(self.forecasts(features)))

    def drift(self, features: Features, allowed: bool) -> Drift | None:
        """How a panel from `read` differs from the training days, if the model has their profile.

        Unless drift is `allowed`, one that cannot hold the same quantities is an `InputError`.
        """
        if self.profile is None:
            return None
        drift = self.profile.drift(self._given(features.as_measured()))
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
    ) -> tuple[Description, Subjects]:
        """What a request asks for, and its forecasts. Of an entity's, that is the latest."""
        for name in request.model_dump(include=NOT_FOR_TENSORS, exclude_defaults=True):
            raise _not_for_tensors(name)
        subjects, own = self.subjects(features), self.windowing.per_entity
        if wanted := request.subjects:
            # In Python, a day may come with its time of day.
            names, in_full = subjects.ids.astype("str"), subjects.ids.map(str)
            if absent := set(wanted) - {*names, *in_full}:
                lack, kind = ("is for", "entities") if own else ("ends on", "days")
                raise InputError(
                    f"No window {lack} {min(absent)!r}. Write {kind} as {names[-1]!r}."
                )
            subjects = subjects.take(names.isin(wanted) | in_full.isin(wanted))
        if request.at is not None:
            days = subjects.days
            at = read_moment(request.at, pd.Series(days, name=self.time), options, "at")
            if days.min() > at:
                raise InputError(
                    f"No window ends by {shown(at)}: the first ends on {shown(days.min())}. "
                    "Change `at`."
                )
            subjects = subjects.take(days <= at if own else np.flatnonzero(days <= at)[-1:])
        if own:
            subjects = subjects.take(~subjects.ids.duplicated(keep="last"))
        game = game_named(request.players or CELLS.name)
        return Description(
            # With one output a window, the step game's players are the window's cells.
            players=(CELLS if game.stepwise else game).name,
            reference=REFERENCE,
            label=self.label,
            time=self.time,
            forecast=not own,
            chosen=own and request.at is not None,
        ), subjects

    def explain_parts(
        self, features: Features, description: Description, subjects: Subjects
    ) -> Iterator[Tables]:
        """The tables that the description names, a few forecasts at a time."""
        x, copies = self._inputs(features), not self.windowing.log_returns
        weights = np.broadcast_to(self.weights.dense, x.shape)
        bases = np.broadcast_to(self.weights.intercept, (len(x), *np.shape(self.weights.intercept)))
        count = max(PART_CELLS // subjects.take(slice(1)).cells(x).size, 1)
        for first in range(0, len(subjects), count):
            part = subjects.take(slice(first, first + count))
            shap, base = part.cells(x) * part.cells(weights), part.pick(bases)
            attributions = drivers = part.attributions(shap, description.game, copies)
            if description.adds_drivers:
                drivers = part.attributions(shap, CELLS, copies)
            steps = part.steps(base + shap.sum((1, 2)), base)
            yield (attributions, steps, drivers)[: len(description.tables)]

    def save(self, folder: Folder) -> None:
        """Write model.json and weights.safetensors, for `load` or for a flow's `model`."""
        arrays = dict(zip(("lag", "entity", "field"), self.weights.factors, strict=True))
        arrays |= {"scales": self.weights.scales, **vars(self.scaling)}
        if self.autoregression is not None:
            arrays["autoregression"] = self.autoregression
        arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        newer = self.windowing.model_dump(include=SINCE_FORMAT_2, exclude_defaults=True)
        kept = set(Windowing.model_fields) - {"known_fields"}  # `fields` holds its outcome
        older = self.windowing.model_dump(include=kept - SINCE_FORMAT_2)
        description = {
            "format": 2 if newer else 1,
            "kind": "tensor",
            "windowing": older | newer,
            "entities": self.entities,
            "fields": self.fields,
            "intercept": np.asarray(self.weights.intercept).tolist(),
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
        windowing, intercept = Windowing(**saved["windowing"]), saved["intercept"]
        own = windowing.per_entity
        return cls(
            windowing,
            saved["entities"],
            saved["fields"],
            Scaling(arrays["mean"], arrays["gain"]),
            Weights(
                arrays["scales"],
                factors,
                np.array(intercept) if own else intercept,
                target_mode=ENTITY_MODE if own else None,
            ),
            PanelProfile(**saved["profile"]) if "profile" in saved else None,
            arrays.get("autoregression"),
        )

    def _inputs(self, features: Features) -> NDArray:
        return windows_of(self.scaling.apply(features.panel.values), self.windowing.window)

    def _given(self, panel: Panel) -> Panel:
        """The entities that the forecasts rest on. One's own forecast needs no other's values."""
        present = np.array(panel.entities)[~np.isnan(panel.values).all((0, 2))].tolist()
        return panel.with_entities(present) if self.windowing.per_entity and present else panel

    def _predict(self, table: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
        return self.predict_features(self.read(table, options))

    def _explain(
        self, table: pd.DataFrame, arguments: Arguments, reference_rows: pd.DataFrame | None
    ) -> TableExplanation:
        if reference_rows is not None:
            raise _not_for_tensors("reference")
        features = self.read(table, arguments)
        self.drift(features, arguments.allow_drift)
        description, subjects = self.requested(features, arguments, arguments)
        parts = self.explain_parts(features, description, subjects)
        return TableExplanation.of(parts, description, about(self, table, arguments.call()))

    def _facts(self) -> dict[str, str]:
        return {
            "predicts": f"{self.windowing.predicted} of {self.windowing.window} days",
            "from": wording.some(self.fields),
            "entities": wording.some(self.entities),
            "rank": str(len(self.weights.scales)),
        }


def _not_for_tensors(setting: str) -> InputError:
    return InputError(
        "A tensor regression is explained at each window's end, against the training mean. "
        f"Leave `{setting}` out."
    )
