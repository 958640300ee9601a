"""The tutorials' raw files: generated data, saved as a hospital and a data vendor would save it."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from seaglass.data.example import example_cohort
from seaglass.tensor.example import example_market

DAYS = 600


def files() -> dict[str, str]:
    """Each file's text, by its name."""
    return _ward_files() | _market_files()


def write_files(folder: str | os.PathLike = ".") -> None:
    """Write the files of both tutorials into a folder. Files of the same names are replaced."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, text in files().items():
        Path(folder, name).write_text(text, encoding="utf-8")


def _ward_files() -> dict[str, str]:
    """Two years whose outcomes are known, and today's patients, whose outcomes are not."""
    cohorts = {
        "last-year": example_cohort(600, seed=0),
        "this-year": example_cohort(400, seed=1),
        "today": example_cohort(20, seed=2).drop(columns="deteriorated"),
    }
    texts = {}
    for number, (name, cohort) in enumerate(cohorts.items()):
        ids = (cohort["patient"] + 1_000 * number).map("{:05}".format)
        table = cohort.assign(patient=ids).rename(columns=_heading)
        rows = table.to_csv(sep=";", decimal=",", na_rep="n/a", index=False, lineterminator="\n")
        texts[f"ward-{name}.csv"] = f"Ward observations (generated)\n\n{rows}"
    return texts


def _market_files() -> dict[str, str]:
    """`Index` follows the energy stocks by a day, and `Noise` follows nothing."""
    panel, index, sectors = example_market(DAYS)
    walk = 0.014 * np.random.default_rng(1).standard_normal(DAYS).cumsum()
    tables = {
        "prices.csv": panel.sort_values(["ticker", "date"], ascending=[True, False]).assign(
            close=panel["close"].map("${:,.2f}".format), volume=panel["volume"].map("{:,}".format)
        ),
        "index.csv": index.rename(columns={"close": "index"}).assign(noise=1_000 * np.exp(walk)),
        "sectors.csv": sectors,
    }
    return {name: _as_vendor(table) for name, table in tables.items()}


def _as_vendor(table: pd.DataFrame) -> str:
    return table.rename(columns=_heading).to_csv(
        index=False, date_format="%m/%d/%Y", float_format="%.2f", lineterminator="\n"
    )


def _heading(column: str) -> str:
    return column.replace("_", " ").capitalize()
