"""The real cohorts, and the trained models that several benchmarks explain."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import pandas as pd

from benchmarks.harness import ROOT, SHARED
from seaglass.models.model import Model
from seaglass.models.supervised import Problem, train_model
from seaglass.settings import Columns, Training

ICU = SHARED / "data/cohorts/physionet2012_a_hourly.parquet"
ICU_COLUMNS = Columns(subject="subject_id", time="hour", label="label_in_hospital_death")
ICU_EVENTS = SHARED / "data/events/physionet2012_a_events.parquet"
ICU_STAYS = SHARED / "data/events/physionet2012_a_stays.csv"
LIVER = SHARED / "data/cohorts/pbcseq_long.csv"
LIVER_COLUMNS = Columns(subject="id", time="day", label="label_death_2y")
TOY = SHARED / "data/cohorts/toy.csv"
TOY_COLUMNS = Columns(subject="subject_id", time="ts", label="label")
SEPSIS = SHARED / "data/cohorts/physionet2019_a.parquet"
SEPSIS_COLUMNS = Columns(subject="patient", time="ICULOS", label="SepsisLabel")
SEPSIS_STAYS, SEPSIS_EPOCHS = 4000, 8
ICU_MODEL = ROOT / "build" / "icu" / "model"
SEPSIS_MODEL = ROOT / "build" / "sepsis" / "model"


def icu_problem(seed: int = 0) -> Problem:
    return Problem.of(pd.read_parquet(ICU), ICU_COLUMNS, seed=seed)


@cache
def sepsis_problem() -> Problem:
    """The first stays of the cohort."""
    table = pd.read_parquet(SEPSIS)
    chosen = table.patient.isin(table.patient.unique()[:SEPSIS_STAYS])
    return Problem.of(table[chosen], SEPSIS_COLUMNS)


def icu_model() -> Model:
    """A plain GRU, on split 0."""
    return trained(ICU_MODEL, icu_problem, Training(blend=False))


def sepsis_model() -> Model:
    """A plain GRU, after a few epochs."""
    return trained(SEPSIS_MODEL, sepsis_problem, Training(epochs=SEPSIS_EPOCHS, blend=False))


def trained(folder: Path, pose: Callable[[], Problem], training: Training) -> Model:
    """Trained once, and then kept under build/."""
    if not (folder / "model.json").exists():
        problem = pose()
        train_model(problem.schema, problem.train, problem.validation, training).save(folder)
    return Model.load(folder)
