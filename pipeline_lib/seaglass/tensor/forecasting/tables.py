"""Windows' predictions and attributions as the long tables of a run's folder."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.attribution.games.catalog import Game
from seaglass.data.results import NEVER, SPANS, UNKNOWN, ResultTables, texts
from seaglass.tensor.forecasting.features import Features
from seaglass.tensor.regression.samples import windows_of


@dataclass(frozen=True)
class Subjects:
    """Some forecasts, each a subject: a window named by its last day, or one entity's window."""

    features: Features
    window: int
    output: str
    windows: NDArray
    entities: NDArray | None = None  # beside each window, if each entity has its own forecast

    def __len__(self) -> int:
        return len(self.windows)

    def take(self, chosen: NDArray | slice) -> "Subjects":
        """Some of them."""
        entities = None if self.entities is None else self.entities[chosen]
        return replace(self, windows=self.windows[chosen], entities=entities)

    @property
    def days(self) -> pd.Index:
        """The last day of each one's window."""
        return self.features.panel.times[self.windows + self.window - 1]

    @property
    def ids(self) -> pd.Index:
        """Each one's name."""
        if self.entities is None:
            return self.days
        return pd.Index(self.features.panel.entities, dtype="str")[self.entities]

    def pick(self, values: NDArray) -> NDArray:
        """Each one's entry, from an array of (windows) or of (windows, entities)."""
        chosen = self.windows if self.entities is None else (self.windows, self.entities)
        return values[chosen]

    def cells(self, windows: NDArray) -> NDArray:
        """From (windows, steps, entities, fields), each one's inputs: (steps, features)."""
        own = windows if self.entities is None else windows.swapaxes(1, 2)
        return self.pick(own).reshape(len(self), self.window, -1)

    def predictions(self, values: NDArray) -> pd.DataFrame:
        """The table of these predictions, one for each."""
        return self._tables.predictions(*self._last_steps, values)

    def steps(self, predictions: NDArray, bases: NDArray) -> pd.DataFrame:
        """The table of steps, which has only each window's last."""
        columns = {"prediction": predictions[:, None], "base": bases[:, None]}
        return self._tables.steps(*self._last_steps, **columns)

    def attributions(self, shap: NDArray, game: Game, copies: bool) -> pd.DataFrame:
        """From the cells' values, shaped as `cells` are. Larger players are their sums.

        `copies` says that a gap repeats the value before it, and so belongs to that measurement.
        """
        panel, window, shap = self.features.panel, self.window, shap.copy()
        values, measured = (
            self.cells(windows_of(days, window)) for days in (panel.values, self.features.measured)
        )
        names = panel.fields
        if self.entities is None:
            names = [f"{entity}: {field}" for entity in panel.entities for field in names]
        summed = (1,) * (not game.has_step) + (2,) * (not game.has_feature)
        is_copy = np.zeros(shap.shape, bool)
        if copies:
            # What was measured before the window belongs to its first day.
            is_copy[:, 1:] = ~measured[:, 1:]
            for day in range(window - 1, 0, -1):
                shap[:, day - 1] += shap[:, day] * is_copy[:, day]
        is_player = (~is_copy).any(summed, keepdims=True)
        shap = shap.sum(summed, keepdims=True, where=~is_copy)[is_player]
        subject, step, feature = np.nonzero(is_player)
        if not game.has_step:
            step[:] = SPANS
        # A feature that spans the steps shows its value on the window's last day.
        cell = subject, step % window, feature
        value = values[cell]
        status = np.where(np.isnan(value), NEVER, ~measured[cell])
        if not game.has_feature:
            feature[:], status[:] = SPANS, UNKNOWN
        return self._tables.attributions(
            subject,
            step,
            feature=texts(names, feature),
            raw=value,
            status=status,
            shap=shap,
            errors=np.zeros(shap.size),
        )

    @property
    def _tables(self) -> ResultTables:
        return ResultTables(self.ids, self.features.panel.times, self.windows, [self.output])

    @property
    def _last_steps(self) -> tuple[NDArray, NDArray]:
        return np.arange(len(self)), np.full(len(self), self.window - 1)
