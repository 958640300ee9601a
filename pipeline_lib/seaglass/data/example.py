"""A generated cohort whose drivers are known."""

import numpy as np
import pandas as pd

from seaglass.data.sequences import row_numbers
from seaglass.settings import Columns

COLUMNS = Columns(subject="patient", time="hour", label="deteriorated")
PLANTED_FEATURES = ["lactate", "blood_pressure"]
PLANTED_STEP, HOURS_A_STEP = 4, 2
PLANTED_HOUR = PLANTED_STEP * HOURS_A_STEP
SIGNALS = {  # mean and spread
    "lactate": (2.5, 0.25),
    "blood_pressure": (85, 4),
    "heart_rate": (80, 10),
    "temperature": (37, 0.5),
    "glucose": (110, 20),
    "sodium": (139, 3),
}


def example_cohort(subjects: int = 600, seed: int = 0) -> pd.DataFrame:
    """Patients who deteriorate if, at step 4, lactate is high and blood pressure low."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(7, 15, subjects)
    steps = row_numbers(np.zeros_like(lengths), lengths)
    planted = steps == PLANTED_STEP
    table = pd.DataFrame(
        {"patient": np.arange(1, subjects + 1).repeat(lengths), "hour": HOURS_A_STEP * steps}
    )
    z = {name: rng.standard_normal(len(steps)) for name in SIGNALS}
    risk = (1.2 * z["lactate"] - z["blood_pressure"])[planted] + rng.normal(0, 0.3, subjects)
    for name, (mean, spread) in SIGNALS.items():
        swing = np.where(planted & (name in PLANTED_FEATURES), 3, 1)
        table[name] = (mean + spread * swing * z[name]).round(1)
    for name in ("glucose", "sodium"):
        table[name] = table[name].mask(rng.random(len(steps)) < 0.6)
    table["ward"] = rng.choice(["medical", "surgical", "cardiac"], subjects).repeat(lengths)
    table["deteriorated"] = np.where(risk > 0.5, "yes", "no").repeat(lengths)
    return table
