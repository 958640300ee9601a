"""The result of `explain`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.attribution import tables
from seaglass.attribution.games import Layout
from seaglass.attribution.importance import Importance
from seaglass.attribution.labels import Labels

if TYPE_CHECKING:
    import shap


@dataclass(frozen=True, repr=False)
class Explanation:
    """prediction = base + history + the sum of the values, to rounding.

    Arrays have a last axis for outputs only if there are several. Padding holds 0.
    """

    values: NDArray
    """Like x for step-features and cells; (subjects, features); (subjects, steps)."""
    standard_errors: NDArray
    prediction: NDArray
    """(subjects, steps) in the step game; (subjects,) in a sequence game."""
    base: NDArray
    history: NDArray
    """What the earlier rows add to the base. In a sequence game it is 0."""
    coalitions: NDArray
    """How many were evaluated for each prediction."""
    lengths: NDArray
    outputs: list[str]
    labels: Labels
    layout: Layout
    every_step: NDArray | None
    """The output at every step, if the module gives one."""
    importance: Importance | None

    @property
    def players(self) -> str:
        return self.layout.players

    def __repr__(self) -> str:
        return f"Explanation(players={self.players!r}, values shaped {self.values.shape})"

    def to_tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The frames of a run folder's attributions.parquet and steps.parquet."""
        return tables.attributions(self), tables.steps(self)

    def to_shap(self) -> "shap.Explanation":
        """A row for each explained prediction, for `shap.plots`. History is part of the base."""
        import shap

        layout, names, raw = self.layout, self.labels.features, self.labels.raw
        values, errors, base = self.values, self.standard_errors, self.base + self.history
        steps = [f"step {step}" for step in range(raw.shape[1])]
        data = raw[layout.subject, layout.step]
        if self.players == "step-features":
            values, errors, base = (a[layout.subject, layout.step] for a in (values, errors, base))
        elif self.players == "steps":
            names, data = steps, None
        elif self.players == "cells":
            names = [f"{name}, {step}" for step in steps for name in names]
            values, errors, data = (
                a.reshape(len(a), len(names), *a.shape[3:]) for a in (values, errors, raw)
            )
        return shap.Explanation(
            values,
            base_values=np.asarray(base),
            data=data,
            feature_names=names,
            output_names=self.outputs if len(self.outputs) > 1 else None,
            error_std=errors,
        )
