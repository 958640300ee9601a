"""A small events table and its static facts."""

import numpy as np
import pandas as pd


def recorded(stays, prefix="s", seed=0):
    """Each patient has two stays. Those with a high pulse die, some hours in."""
    rng = np.random.default_rng(seed)
    ids, died = [f"{prefix}{n}" for n in range(stays)], np.arange(stays) % 3 == 0
    static = pd.DataFrame(
        {
            "stay": ids,
            "patient": [f"of {prefix}{n // 2}" for n in range(stays)],
            "weight": rng.normal(75, 10, stays).round(1),
            "sex": rng.choice(["F", "M"], stays),
            "died": died.astype(int),
            "onset": np.where(died, rng.integers(5, 10, stays), np.nan),
        }
    )
    owners = np.arange(stays).repeat(9)
    variable = np.tile(["pulse", "pulse", "rhythm", "pulse", "xray", "pulse"], stays * 2)
    variable = variable[: len(owners)]
    pulse = rng.normal(75 + 30 * died[owners], 8).round(1).astype(str)
    value = np.where(variable == "pulse", pulse, rng.choice(["sinus", "af"], len(owners)))
    events = pd.DataFrame(
        {
            "stay": np.array(ids)[owners],
            "hour": np.tile(np.arange(9), stays) + rng.choice([0, 0.5], len(owners)),
            "variable": variable,
            "value": pd.Series(value).mask(variable == "xray"),
        }
    )
    return events, static
