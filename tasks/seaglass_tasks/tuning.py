"""Tasks that train on workers: tuning trials, and the model itself where workers have GPUs."""

from dataclasses import replace
from typing import Any

from upath import UPath

from seaglass.data.schema import Schema
from seaglass.data.sequences import Sequences
from seaglass.models.supervised import Problem, train_model
from seaglass.models.tuning import run_trial
from seaglass.settings import Training
from seaglass_tasks.runs.staging import (
    read_arrays,
    read_sequences,
    require_staged,
    write_arrays,
    write_sequences,
)
from seaglass_tasks.runs.storage import digest, read_json, write_json
from seaglass_tasks.task import task, worker_task


@task
def stage_problem(work: UPath, problem: Problem) -> None:
    """Write what the trials need where workers can read it."""
    write_json(work / "schema.json", problem.schema.model_dump())
    parts = {"train": problem.train, "validation": problem.validation}
    for name, part in parts.items():
        write_sequences(work / name, part)
    weights = {name: part.weight for name, part in parts.items() if part.weight is not None}
    write_arrays(work / "weights", **weights)


@worker_task
def trial(work: UPath, training: dict[str, Any], seed: int) -> dict[str, float]:
    """The validation scores of these settings. They are kept, for a run that is interrupted."""
    kept = work / f"trial-{digest(training)}.json"
    if not kept.exists():
        scores = run_trial(*_staged(work), Training(**training), seed)
        require_staged(work / "schema.json")
        write_json(kept, scores)
    return read_json(kept)


@worker_task
def train_on_worker(work: UPath, training: dict[str, Any], seed: int) -> list[dict[str, float]]:
    """Save the model in `work`, and return each epoch's losses."""
    curve: list[dict[str, float]] = []
    model = train_model(
        *_staged(work), Training(**training), seed, lambda _, losses: curve.append(losses)
    )
    require_staged(work / "schema.json")
    model.save(work / "model")
    return curve


def _staged(work: UPath) -> tuple[Schema, Sequences, Sequences]:
    weights, weighted = read_arrays(work / "weights"), {}
    for name in ("train", "validation"):
        weighted[name] = replace(read_sequences(work / name), weight=weights.get(name))
    return Schema(**read_json(work / "schema.json")), weighted["train"], weighted["validation"]
