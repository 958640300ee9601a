"""Tasks that run tuning trials on workers."""

from typing import Any

import safetensors.numpy
from upath import UPath

from seaglass.data.schema import Schema
from seaglass.data.sequences import Sequences
from seaglass.models.supervised import Problem
from seaglass.models.tuning import run_trial
from seaglass.settings import Training
from seaglass_tasks.storage import digest, read_json, write_json, writing
from seaglass_tasks.task import task, worker_task


@task
def stage_problem(work: UPath, problem: Problem) -> None:
    write_json(work / "schema.json", problem.schema.model_dump())
    for name, sequences in [("train", problem.train), ("validation", problem.validation)]:
        with writing(work / f"{name}.safetensors") as file:
            file.write(safetensors.numpy.save(vars(sequences)))


@worker_task
def trial(work: UPath, training: dict[str, Any], seed: int) -> dict[str, float]:
    """The validation scores of these settings. They are kept, for a run that is interrupted."""
    kept = work / f"trial-{digest(training)}.json"
    if not kept.exists():
        train, validation = (
            Sequences(**safetensors.numpy.load((work / f"{name}.safetensors").read_bytes()))
            for name in ("train", "validation")
        )
        schema = Schema(**read_json(work / "schema.json"))
        write_json(kept, run_trial(schema, train, validation, Training(**training), seed))
    return read_json(kept)
