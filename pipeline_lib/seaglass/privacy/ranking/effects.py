"""The size of each feature's total effect on a subject's last prediction."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.attribution.explain import explain
from seaglass.attribution.games.catalog import CELLS, FEATURES
from seaglass.attribution.predictors.network import probed
from seaglass.attribution.table.explainer import groups_of, unit_of
from seaglass.attribution.table.outputs import link_for
from seaglass.attribution.table.reference import given_reference, requested_reference
from seaglass.attribution.table.request import Request
from seaglass.data.results import CARRIED, MEASURED, NEVER, SPANS
from seaglass.data.sequences import Sequences
from seaglass.models.encoding import Encoding
from seaglass.models.model import Model
from seaglass.privacy.ranking.reading import with_flags
from seaglass.privacy.sealed import sealed
from seaglass.settings import ReadOptions, Settings

PROBED_STEPS = 12


class Question(Settings):
    """What is asked about every subject. It is settled without DATA, and goes to workers."""

    options: dict[str, Any]
    """Arguments of `explain`."""
    reference: list[list[float]] | None
    """Rows of inputs. Or None, for each window's own mean."""
    reference_words: str
    unit: str
    """"probability", "log-odds", or "" for the label's own units."""

    @classmethod
    def of(
        cls,
        model: Model,
        request: Request,
        options: ReadOptions,
        reference_table: pd.DataFrame | None = None,
        seed: int = 0,
    ) -> "Question":
        """From the model, the request and a public table of reference rows."""
        assert request.reference != "background"
        sources = model.schema.sources
        no_data = Encoding.of_rows(np.zeros((1, len(sources))), np.ones(1, int), sources)
        reference, words = (
            requested_reference(model, no_data, [], request, seed)
            if reference_table is None
            else given_reference(model, reference_table, options)
        )
        return cls(
            options=request.model_dump(include={"tolerance", "max_steps"})
            | {
                "players": (FEATURES if request.players == FEATURES.name else CELLS).name,
                "groups": groups_of(no_data, request),
                "link": link_for(model.gives, len(model.outputs), request.log_odds),
                "seed": seed,
            },
            reference=None if reference is None else np.atleast_2d(reference).tolist(),
            reference_words=words,
            unit=unit_of(model, request),
        )

    @property
    def features(self) -> list[str]:
        """The names of what is ranked: columns, and groups of them."""
        return list(self.options["groups"])


class Effects:
    """Explains subjects that are encoded `with_flags`, each in a call of its own.

    `explain` probes the model, and chooses its paths and its estimator, on all the subjects that it
    is given. Alone, a subject has a say in no other's values, not even in their rounding. The
    probing is done once, on random rows.
    """

    def __init__(self, model: Model, question: Question) -> None:
        self._model, self._question = model, question
        schema, groups = model.schema, question.options["groups"].values()
        flagged = with_flags(schema)
        self._flags = flagged.filling()[0]
        added = self._flags[[not feature.flagged for feature in schema.features]]
        self._inputs = np.delete(np.arange(len(flagged.sources)), added)
        feature_of = np.arange(len(schema.features)).repeat([f.width for f in schema.features])
        self._members = np.array(
            [np.isin(np.arange(len(schema.features)), feature_of[group]) for group in groups]
        ).T
        """(features, groups)."""
        self._static = ~(np.array([not f.static for f in schema.features]) @ self._members)
        self._filling: dict[str, Any] = dict(
            zip(("flags", "unmeasured"), model.filling(), strict=True)
        )
        steps = schema.steps or PROBED_STEPS
        rows = np.random.default_rng(0).standard_normal((steps, len(self._inputs)), np.float32)
        arrays = self._arrays(rows, np.arange(steps, dtype=np.float32))
        with probed(model.module, link=question.options["link"], **arrays) as (self._network, _):
            pass

    @sealed
    def of_units(self, sequences: Sequences, units: NDArray) -> NDArray[np.float64]:
        """(units, features): the mean over each unit's subjects. Those that fail are left out."""
        found = np.full((len(sequences), len(self._static)), np.nan)
        for place, (end, length) in enumerate(zip(sequences.ends, sequences.lengths, strict=True)):
            rows = np.s_[end - length : end]
            x = np.asarray(sequences.x[rows])
            with suppress(Exception):  # an error would tell of this subject
                found[place] = self.of_subject(x, sequences.times()[rows])
        sound = np.isfinite(found).all(axis=1)
        return pd.DataFrame(found[sound]).groupby(units[sound]).mean().to_numpy()

    def of_subject(self, rows: NDArray, time: NDArray) -> NDArray[np.float64]:
        """(features,): a feature's values are added up, and the size is averaged over outputs."""
        question, x = self._question, rows[:, self._inputs]
        own_mean = question.reference is None
        explained = explain(
            self._network,
            reference=x.mean(axis=0) if own_mean else np.array(question.reference),
            importance=False,
            **self._arrays(x, time),
            **self._measurements(rows),
            **self._filling,
            **question.options,
        )
        layout, values = explained.layout, explained.estimate.values[0]
        totals = np.zeros((len(self._static), values.shape[1]))
        totals[layout.constant] = values[: layout.stepless]
        listed = layout.listed()
        own = listed.group != SPANS  # merged steps belong to no one feature
        np.add.at(totals, listed.group[own], values[listed.player[own]])
        return np.abs(totals).mean(axis=1)

    def _arrays(self, x: NDArray, time: NDArray) -> dict[str, Any]:
        inputs = Encoding.of_rows(x, np.array([len(x)]), [], time if self._model.timed else None)
        return inputs.padded(None, channels_first=False)

    def _measurements(self, rows: NDArray) -> dict[str, Any]:
        measured = (rows[:, self._flags] > 0) @ self._members
        known = np.logical_or.accumulate(measured)
        status = np.select([measured, known], [MEASURED, CARRIED], NEVER).astype(np.int8)
        varies = (rows != rows[0]).any(axis=0)[self._inputs]
        groups = self._question.options["groups"].values()
        constant = self._static & [not varies[group].any() for group in groups]
        return {"status": status[None], "constant": constant[None]}
