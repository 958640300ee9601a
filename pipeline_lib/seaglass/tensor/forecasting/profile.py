"""What a panel's fields held in training, and how a later panel differs."""

from dataclasses import replace

import numpy as np
import pandas as pd

from seaglass.data.cohort import Cohort
from seaglass.data.columns import Number
from seaglass.data.drift import Drift
from seaglass.data.panel import Panel
from seaglass.data.partitions import InMemory
from seaglass.data.profile import LEAST_SUBJECTS, Profile, grows
from seaglass.settings import Settings

ENTITY, DAY = "#entity", "#day"


class PanelProfile(Settings):
    """A panel's fields in brief. It is saved with a tensor model.

    Each day of each entity counts as a subject, because a panel may have few of either.
    """

    fields: list[Number]
    profiles: dict[str, Profile]

    @classmethod
    def of(cls, panel: Panel, log_returns: bool) -> "PanelProfile":
        """The profile of the training days, in which a cell that was not measured is NaN."""
        cohort, fields, profiles = _by_entity(panel), [], {}
        for name in panel.fields:
            if (known := cohort.rows[name].dropna()).empty:
                continue
            low, lower, median, upper, high = known.quantile([0.01, 0.25, 0.5, 0.75, 0.99])
            scale = (upper - lower) / 1.349 or known.std(ddof=0) or None
            fields.append(Number(name=name, mean=known.mean(), median=median, scale=scale))
            steady = log_returns or not grows(cohort, cohort.rows[name])
            share = len(known) / len(cohort.rows)
            profiles[name] = Profile(
                subjects=len(known),
                empty_share=1 - share,
                measured=[share],
                range=(low, high) if steady and len(known) >= LEAST_SUBJECTS else None,
            )
        return cls(fields=fields, profiles=profiles)

    def drift(self, panel: Panel) -> Drift:
        """How a later panel differs. Its `subjects` are its days."""
        cohort = _by_entity(panel)
        cells = replace(cohort, lengths=np.ones(len(cohort.rows), int))
        drift = Drift.of_features(self.fields, self.profiles, InMemory(cells))
        return replace(drift, subjects=len(panel.times))


def _by_entity(panel: Panel) -> Cohort:
    days, entities, fields = panel.values.shape
    rows = pd.DataFrame(panel.values.swapaxes(0, 1).reshape(-1, fields), columns=panel.fields)
    rows[ENTITY], rows[DAY] = np.divmod(np.arange(len(rows)), days)
    return Cohort(rows, ENTITY, DAY, np.full(entities, days))
