"""A generated MEDS dataset, in which lactate rises in the weeks before death."""

import numpy as np
import pandas as pd


def meds_events(subjects=60):
    rng, rows = np.random.default_rng(0), []
    for subject in range(subjects):
        start, dies = pd.Timestamp("2150-01-01") + pd.Timedelta(days=400 * subject), subject % 2
        rows.append((subject, None, f"GENDER//{'FM'[subject % 3 > 0]}", None, None))
        rows.append((subject, start - pd.Timedelta(days=365.25 * 60), "MEDS_BIRTH", None, None))
        for day in range(0, 60, 5):
            time = start + pd.Timedelta(days=day)
            rows.append((subject, time, "LAB//lactate", rng.normal(4 * (dies and day >= 40)), None))
            rows.append((subject, time, "RHYTHM", None, rng.choice(["af", "sinus"])))
        rows.append((subject, start, "ADMISSION", None, None))
        rows.append((subject, start, f"RARE//{subject}", None, None))
        if dies:
            rows.append((subject, start + pd.Timedelta(days=58), "MEDS_DEATH", None, None))
            rows.append((subject, start + pd.Timedelta(days=58), "DISCHARGE//DIED", None, None))
    return pd.DataFrame(rows, columns=["subject_id", "time", "code", "numeric_value", "text_value"])


def write_meds(events, folder):
    for part, shard in events.groupby(events.subject_id < 40):
        (shards := folder / "data" / ("train" if part else "held_out")).mkdir(parents=True)
        shard.to_parquet(shards / "0.parquet", index=False)
    (folder / "metadata").mkdir()
    events[["code"]].to_parquet(folder / "metadata" / "codes.parquet")
    return folder
