"""Copies of the sepsis cohort with new ids, as folders of Parquet files."""

from pathlib import Path

import numpy as np
import pandas as pd

import seaglass
from benchmarks import cohorts
from benchmarks.harness import ROOT

FILES, ROWS = 40, 790_215
MODEL = ROOT / "build" / "sepsis-default"


def default_model() -> Path:
    """The default model, from the cohort's first stays. It is trained once."""
    if not (MODEL / "model.json").exists():
        table = pd.read_parquet(cohorts.SEPSIS)
        first = table[table.patient.isin(table.patient.unique()[: cohorts.SEPSIS_STAYS])]
        roles = cohorts.SEPSIS_COLUMNS.model_dump(exclude_defaults=True)
        seaglass.train(first, **roles).save(MODEL)
    return MODEL


def shuffled(folder: Path, copies: int) -> Path:
    """Every row lies in a random file, at a random place."""
    table, random = _numbered(), np.random.default_rng(0)
    folder.mkdir(parents=True)
    for number, rows in enumerate(np.array_split(random.permutation(copies * len(table)), FILES)):
        part = table.take(rows % len(table))
        part["patient"] += rows // len(table) * 10**6
        part.to_parquet(folder / f"{number}.parquet", index=False)
    return folder


def by_file(folder: Path, copies: int) -> Path:
    """A file for each copy."""
    table = _numbered()
    folder.mkdir(parents=True)
    for copy in range(copies):
        part = table.assign(patient=table.patient + copy * 10**6)
        part.to_parquet(folder / f"{copy}.parquet", index=False)
    return folder


def public(path: Path) -> Path:
    """A thousand stays, under ids that no copy has."""
    table = _numbered().query("patient < 1000")
    table.assign(patient=-1 - table.patient).to_parquet(path, index=False)
    return path


def row(command: str, count: int, run, timed: bool = True) -> dict[str, str]:
    """What a run on so many copies cost."""
    times = {"Seconds": f"{run.seconds:.0f}", "µs a row": f"{run.seconds / count / ROWS * 1e6:.1f}"}
    return {
        "Command": f"`{command}`",
        "Rows": f"{count * ROWS:,}",
        **(times if timed else {}),
        "Largest worker, GB": f"{run.worker_megabytes / 1000:.2f}",
        "Flow's process, GB": f"{run.own_megabytes / 1000:.2f}",
    }


def _numbered() -> pd.DataFrame:
    table = pd.read_parquet(cohorts.SEPSIS)
    return table.assign(patient=pd.factorize(table.patient)[0])
