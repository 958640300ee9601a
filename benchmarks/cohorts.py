"""The real cohorts, and the trained ICU model that several benchmarks explain."""

import pandas as pd

from benchmarks.harness import ROOT, SHARED
from seaglass.models.model import Model
from seaglass.models.supervised import Problem, train_model
from seaglass.settings import Columns, Training

ICU = SHARED / "data/cohorts/physionet2012_a_hourly.parquet"
ICU_COLUMNS = Columns(subject="subject_id", time="hour", label="label_in_hospital_death")
LIVER = SHARED / "data/cohorts/pbcseq_long.csv"
LIVER_COLUMNS = Columns(subject="id", time="day", label="label_death_2y")
TOY = SHARED / "data/cohorts/toy.csv"
TOY_COLUMNS = Columns(subject="subject_id", time="ts", label="label")
ICU_MODEL = ROOT / "build" / "icu" / "model"


def icu_problem(seed: int = 0) -> Problem:
    return Problem.of(pd.read_parquet(ICU), ICU_COLUMNS, seed=seed)


def icu_model() -> Model:
    """The default model of split 0, trained once and then kept under build/."""
    if not (ICU_MODEL / "model.json").exists():
        problem = icu_problem()
        train_model(problem.schema, problem.train, problem.validation, Training()).save(ICU_MODEL)
    return Model.load(ICU_MODEL)
