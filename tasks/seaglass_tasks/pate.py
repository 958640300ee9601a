"""Steps of the pate flow. Workers train teachers; only the flow's process draws noise."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from upath import UPath

from seaglass.data.sequences import Sequences
from seaglass.models.model import Model, network_for
from seaglass.privacy.pate.aggregation import Vote
from seaglass.privacy.pate.data_dependent import data_dependent_epsilon
from seaglass.privacy.pate.learning import Schedule
from seaglass.privacy.pate.pipeline import QueryPool, pate_model
from seaglass.privacy.pate.plan import PatePlan
from seaglass.privacy.pate.teachers import (
    ValidationSet,
    Votes,
    assign_teachers,
    groups_of,
    joined,
    shards_of,
    tally,
    teach,
)
from seaglass.privacy.sealed import sealed
from seaglass.privacy.start import untrained_model
from seaglass.privacy.table_run import TableRun
from seaglass_tasks.private.release import keep_diagnostics
from seaglass_tasks.runs.staging import (
    read_arrays,
    read_sequences,
    require_staged,
    write_arrays,
    write_sequences,
)
from seaglass_tasks.settings.pate import PateSettings
from seaglass_tasks.task import task, worker_task

Jobs = list[dict[str, Any]]


def train_model(
    settings: PateSettings, private: TableRun, work: UPath, fan_out: Callable[[Jobs], None]
) -> Model:
    """The scored student with its guarantee. `fan_out` runs jobs of `train_teachers`."""
    student = untrained_model(private.public, settings, settings.seed)

    def poll(plan: PatePlan, questions: Sequences) -> NDArray[np.int64]:
        student.save(work / "untrained")
        write_sequences(work / "questions", questions)
        fan_out(_stage_teachers(settings, private, work, plan))
        return _all_votes(work, plan.vote)[0]

    return pate_model(private, student, settings, settings.seed, poll)


@sealed
def _stage_teachers(settings: PateSettings, private: TableRun, work: UPath, plan: PatePlan) -> Jobs:
    """Put each group's shards in the work folder, and return the jobs that are still to do."""
    data, teachers = private.training, plan.vote.teachers
    if settings.diagnostics:
        write_sequences(work / "validation", _validation(private).sequences)
    assigned = assign_teachers(data.units, private.key, teachers)
    groups = [group for group in groups_of(teachers) if not _votes_of(work, group).exists()]
    for group in groups:
        mine = np.isin(assigned, group)
        shards = vars(data.take(mine).sequences)
        write_arrays(work / f"shards-{group.start}", assigned=assigned[mine], **shards)
    common = {"work": work, "schedule": plan.teaching, "seed": settings.seed}
    return [common | {"group": group} for group in groups]


@worker_task
@sealed
def train_teachers(work: UPath, group: range, schedule: Schedule, seed: int) -> None:
    """The votes go to the work folder, never through Dask or Prefect. The weights are dropped."""
    if _votes_of(work, group).exists():
        return
    untrained, arrays = Model.load(work / "untrained"), read_arrays(work / f"shards-{group.start}")
    assigned = arrays.pop("assigned")
    votes, validated = teach(
        lambda: network_for(untrained.schema, untrained.design),
        shards_of(Sequences(**arrays), assigned, group),
        read_sequences(work / "questions"),
        schedule,
        seed + group.start,
        ValidationSet(read_sequences(work / "validation"))
        if (work / "validation").exists()
        else None,
    )
    require_staged(work / "questions")
    write_arrays(_votes_of(work, group), votes=votes, validated=validated)


@task
@sealed
def diagnose_teachers(settings: PateSettings, private: TableRun, work: UPath) -> None:
    """The teachers' accuracy and the data-dependent ε."""
    pool, truth = QueryPool.of(private.public), _validation(private).truth
    vote = pool.plan(private.size, private.left, private.delta, settings).vote
    votes, validated = _all_votes(work, vote)
    figures: dict[str, Any] = {
        "training_units": private.training.size,
        "data_dependent_epsilon": data_dependent_epsilon(
            vote, tally(votes, pool.classes), private.delta
        ),
        "note": "The data-dependent ε is what the votes' winners alone would reveal. "
        "It is not this run's guarantee.",
    }
    if len(truth):
        winners = tally(validated[:, -1], pool.classes).argmax(1)
        figures["noiseless_vote_accuracy"] = (winners == truth).mean()
        figures["teacher_accuracy"] = (validated[:, -1] == truth).mean(1).tolist()
    keep_diagnostics(private, figures)


def _validation(private: TableRun) -> ValidationSet:
    public = private.public
    return ValidationSet.on(
        public.test or private.held_out.sequences, public.schema.label.by_subject
    )


def _votes_of(work: UPath, group: range) -> UPath:
    return work / f"votes-{group.start}"


@sealed
def _all_votes(work: UPath, vote: Vote) -> Votes:
    stored = (read_arrays(_votes_of(work, group)) for group in groups_of(vote.teachers))
    return joined((arrays["votes"], arrays["validated"]) for arrays in stored)
