"""Tasks that train on workers: tuning trials, and the model itself where workers have GPUs."""

from typing import Any

from upath import UPath

from seaglass.data.schema import Schema
from seaglass.models.supervised import Problem, train_model
from seaglass.models.tuning import run_trial
from seaglass.settings import Training
from seaglass_tasks.runs.staging import read_sequences, require_staged, write_sequences
from seaglass_tasks.runs.storage import digest, read_json, write_json
from seaglass_tasks.task import task, worker_task


@task
def stage_problem(work: UPath, problem: Problem) -> None:
    """Write what the trials need where workers can read it."""
    write_json(work / "schema.json", problem.schema.model_dump())
    write_sequences(work / "train", problem.train)
    write_sequences(work / "validation", problem.validation)


@worker_task
def trial(work: UPath, training: dict[str, Any], seed: int) -> dict[str, float]:
    """The validation scores of these settings. They are kept, for a run that is interrupted."""
    kept = work / f"trial-{digest(training)}.json"
    if not kept.exists():
        train, validation = read_sequences(work / "train"), read_sequences(work / "validation")
        schema = Schema(**read_json(work / "schema.json"))
        scores = run_trial(schema, train, validation, Training(**training), seed)
        require_staged(work / "schema.json")
        write_json(kept, scores)
    return read_json(kept)


@worker_task
def train_on_worker(work: UPath, training: dict[str, Any], seed: int) -> list[dict[str, float]]:
    """Save the model in `work`, and return each epoch's losses."""
    train, validation = read_sequences(work / "train"), read_sequences(work / "validation")
    schema, curve = Schema(**read_json(work / "schema.json")), []
    model = train_model(
        schema,
        train,
        validation,
        Training(**training),
        seed,
        lambda _, losses: curve.append(losses),
    )
    require_staged(work / "schema.json")
    model.save(work / "model")
    return curve
