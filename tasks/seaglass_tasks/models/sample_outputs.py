"""Telling models apart whose weights cannot be read, by their outputs for a sample of subjects."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from upath import UPath

from seaglass.attribution.table.encoded import EncodedCohort
from seaglass.attribution.table.outputs import behaviour
from seaglass.data.partitions import Partitioned
from seaglass.errors import InputError
from seaglass.models.sequence import SequenceModel
from seaglass.settings import ReadOptions
from seaglass_tasks.runs.storage import digest, read_json, read_parquet, write_json, write_table

SUBJECTS = 64
INPUTS, OUTPUTS = "sample.parquet", "sample.json"


def outputs_hash(model: SequenceModel, encoded: EncodedCohort) -> str:
    """Of the leading digits only, since threads may change the last ones."""
    return digest([f"{value:.4g}" for value in behaviour(model, _sample(encoded).inputs).ravel()])


def stage_sample(model: SequenceModel, encoded: EncodedCohort, staging: UPath) -> None:
    """Write what `require_same_outputs` reads."""
    sample = _sample(encoded)
    write_table(staging / INPUTS, sample.to_frame())
    write_json(staging / OUTPUTS, behaviour(model, sample.inputs).tolist())


def require_same_outputs(model: SequenceModel, staging: UPath) -> None:
    """On a worker: refuse another model than the one whose sample was staged."""
    sample = EncodedCohort.from_frame(read_parquet(staging / INPUTS))
    here, first = behaviour(model, sample.inputs), np.array(read_json(staging / OUTPUTS))
    _require_close(here, first)


def with_one_model(
    table: Partitioned[pd.DataFrame], model: SequenceModel, options: ReadOptions
) -> Partitioned[pd.DataFrame]:
    """The table, which no worker gets whose model predicts otherwise than this process's."""

    def first_subject(rows: pd.DataFrame) -> pd.DataFrame:
        return model.read(rows, options).take([0]).rows

    def outputs(rows: pd.DataFrame) -> NDArray:
        return model.predict_long(rows, options)["prediction"].to_numpy()

    first = outputs(probe := table.take([0]).only(first_subject))

    def checked(rows: pd.DataFrame) -> pd.DataFrame:
        _require_close(outputs(probe), first)
        return rows

    return table.then(checked)


def _require_close(here: NDArray, first: NDArray) -> None:
    if here.shape != first.shape or np.abs(here - first).max() > 1e-4 * np.abs(first).max():
        raise InputError(
            "A worker's model gives other outputs than the one that the run began with. It must "
            "be the same everywhere: load it from a file, or train it with a fixed seed."
        )


def _sample(encoded: EncodedCohort) -> EncodedCohort:
    count = len(encoded.cohort)
    return encoded.take(np.linspace(0, count - 1, min(count, SUBJECTS)).round().astype(int))
