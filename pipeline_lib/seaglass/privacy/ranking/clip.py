"""The longest vector of effects that a unit may add, from public facts alone."""

import numpy as np
import pandas as pd

from seaglass.data.cohort import Cohort
from seaglass.data.columns import Category, Number
from seaglass.data.schema import Schema
from seaglass.data.sequences import Sequences
from seaglass.privacy.ranking.effects import Effects
from seaglass.privacy.ranking.reading import with_flags

SUBJECTS, STEPS = 32, 12
RARELY = 0.2  # the chance of a measurement, in a column that is usually empty


def clip_for(usual: float, units: int, noise: float) -> float:
    """A longer clip shrinks fewer vectors and adds more noise, so it grows as the noise fades.

    The rule was chosen on the sepsis, liver and example cohorts, whose real vectors are from
    half to twice as long as the `usual_length`.
    """
    return usual * max(1, (units / noise) ** 0.25 / 2)


def usual_length(effects: Effects, schema: Schema) -> float:
    """The root mean square length of made-up subjects' vectors. Errors here may be shown."""
    made_up = made_up_subjects(schema)
    subjects = (made_up.take([place]) for place in range(len(made_up)))
    squares = [
        np.square(effects.of_subject(np.asarray(one.x), one.times())).sum() for one in subjects
    ]
    return float(np.sqrt(np.mean(squares)))


def made_up_subjects(schema: Schema) -> Sequences:
    """Always the same ones, with each column's usual centre, spread and gaps."""
    rng, steps = np.random.default_rng(0), schema.steps or STEPS
    subject, time = np.divmod(np.arange(SUBJECTS * steps), steps)
    columns = {schema.subject: subject, schema.time: time}
    for feature in schema.features:
        z = rng.standard_normal(SUBJECTS)[subject]
        if not feature.static:
            z = 0.8 * z + 0.6 * rng.standard_normal(len(z))
        gaps = feature.flagged and not (feature.usually_measured or feature.static)
        columns[feature.name] = _cells(feature, z).where(
            rng.random(len(z)) < (RARELY if gaps else 1)
        )
    return with_flags(schema).encode(Cohort.sorted(pd.DataFrame(columns), *list(columns)[:2]))


def _cells(feature: Number | Category, z: np.ndarray) -> pd.Series:
    """The values that lie `z` spreads from the centre. Rarer levels count as further out."""
    if isinstance(feature, Category):
        places = np.minimum(np.abs(z).astype(int), len(feature.levels) - 1)
        return pd.Series(np.array(feature.levels)[places], dtype="str")
    if log := feature.log:
        return pd.Series(log.unit * np.sinh(log.centre + log.spread * z))
    return pd.Series(feature.median + (feature.scale or 1) * z)
