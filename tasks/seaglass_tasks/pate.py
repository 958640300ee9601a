"""Steps of the pate flow. Workers train teachers; only the flow's process draws noise."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from upath import UPath

from seaglass.data.sequences import Sequences
from seaglass.models.model import Model
from seaglass.privacy.pate.aggregation import Vote
from seaglass.privacy.pate.data_dependent import data_dependent_epsilon
from seaglass.privacy.pate.learning import Schedule
from seaglass.privacy.pate.pipeline import QueryPool, pate_model, teacher_maker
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

    def poll(start: Model, plan: PatePlan, questions: Sequences) -> NDArray:
        start.save(work / "start")
        write_sequences(work / "questions", questions)
        fan_out(_stage_teachers(settings, private, work, plan))
        return _all_votes(work, plan)[0]

    return pate_model(private, settings, settings, settings.seed, poll)


@sealed
def _stage_teachers(settings: PateSettings, private: TableRun, work: UPath, plan: PatePlan) -> Jobs:
    """Put each group's shards in the work folder, and return the jobs that are still to do."""
    data, teachers = private.training, plan.vote.teachers
    if settings.diagnostics and private.public.schema.label.classes:
        write_sequences(work / "validation", _validation(private).sequences)
    assigned = assign_teachers(data.units, private.key, teachers)
    groups = [group for group in groups_of(teachers) if not _votes_of(work, group).exists()]
    for group in groups:
        mine = np.isin(assigned, group)
        write_arrays(work / f"assigned-{group.start}", assigned=assigned[mine])
        write_sequences(work / f"shards-{group.start}", data.take(mine).sequences)
    common = {"work": work, "schedule": plan.teaching, "seed": settings.seed}
    return [common | {"group": group} for group in groups]


@worker_task
@sealed
def train_teachers(work: UPath, group: range, schedule: Schedule, seed: int) -> None:
    """The votes go to the work folder, never through Dask or Prefect. The weights are dropped."""
    if _votes_of(work, group).exists():
        return
    subjects = read_sequences(work / f"shards-{group.start}", often=False)
    assigned = read_arrays(work / f"assigned-{group.start}")["assigned"]
    votes, validated = teach(
        teacher_maker(Model.load(work / "start")),
        list(shards_of(subjects, assigned, group)),
        read_sequences(work / "questions"),
        schedule,
        seed + group.start,
        ValidationSet(read_sequences(work / "validation", often=False).loaded())
        if (work / "validation").exists()
        else None,
    )
    require_staged(work / "questions")
    write_arrays(_votes_of(work, group), votes=votes, validated=validated)


@task
@sealed
def diagnose_teachers(settings: PateSettings, private: TableRun, work: UPath) -> None:
    """The accuracy of teachers that are classifying networks, and the votes' data-dependent ε."""
    pool, truth = QueryPool.of(private.public, settings), _validation(private).truth
    plan = pool.plan(private.size, private.left, private.delta, settings)
    figures: dict[str, Any] = {
        "training_units": private.training.size,
        "note": "A sum of scores has no data-dependent ε, and linear teachers give no classes. "
        "For those figures use the aggregator gnmax.",
    }
    if not plan.linear and pool.classes:
        votes, validated = _all_votes(work, plan)
        if isinstance(plan.vote, Vote):
            counts = tally(votes, pool.classes)
            figures |= {
                "data_dependent_epsilon": data_dependent_epsilon(plan.vote, counts, private.delta),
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
def _all_votes(work: UPath, plan: PatePlan) -> Votes:
    stored = (read_arrays(_votes_of(work, group)) for group in groups_of(plan.vote.teachers))
    return joined((arrays["votes"], arrays["validated"]) for arrays in stored)
