"""Steps of the pate flow. Workers train teachers; only the flow's process draws noise."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from upath import UPath

from seaglass.data.sequences import Sequences
from seaglass.models.model import Model, network_for
from seaglass.privacy.dp_sgd.subjects import untrained_model
from seaglass.privacy.inputs.public import Public
from seaglass.privacy.pate.data_dependent import data_dependent_epsilon
from seaglass.privacy.pate.learning import Schedule
from seaglass.privacy.pate.plan import (
    Plan,
    choose_questions,
    plan_pate,
    question_rows,
    require_classes,
)
from seaglass.privacy.pate.student import train_student
from seaglass.privacy.pate.teachers import (
    Exam,
    Votes,
    asking,
    assign_teachers,
    groups_of,
    joined,
    shards_of,
    tally,
    teach,
)
from seaglass_tasks.private.run import Arrays, PrivateRun
from seaglass_tasks.private.sealed import sealed
from seaglass_tasks.runs.staging import (
    read_arrays,
    read_sequences,
    require_staged,
    write_arrays,
    write_sequences,
)
from seaglass_tasks.settings.pate import PateSettings
from seaglass_tasks.task import task, worker_task

CURVE_POINTS = 10


@dataclass(frozen=True)
class Course:
    """What the teachers are asked, and of which network. All of it is public."""

    plan: Plan
    untrained: Model
    rows: Sequences
    questions: NDArray[np.int64]


def plan_course(settings: PateSettings, public: Public, size: int, epsilon: float) -> Course:
    label, rows = public.schema.label, public.rows
    require_classes(label)
    assert rows is not None
    available = len(question_rows(rows, label.by_subject))
    plan = plan_pate(size, available, epsilon, settings.delta, settings)
    questions = choose_questions(rows, label.by_subject, plan.vote.questions, settings.seed)
    return Course(plan, untrained_model(public, settings, settings.seed), rows, questions)


@sealed
def stage_teachers(private: PrivateRun, course: Course) -> list[dict[str, Any]]:
    """Put each group's shards in the work folder, and return the jobs that are still to do."""
    work, vote, data = private.run.staging, course.plan.vote, private.training
    if not private.is_drawn("answers"):  # refuse before the teachers' work, not after it
        private.ledger.account(private.entry.dataset).check(private.entry.run, vote.mechanisms)
    course.untrained.save(work / "untrained")
    write_sequences(work / "questions", asking(course.rows, course.questions))
    if private.settings.diagnostics:
        write_sequences(work / "exam", _exam(private).sequences)

    assigned = assign_teachers(data.units, private.key, vote.teachers)
    groups = [group for group in groups_of(vote.teachers) if not _votes_of(work, group).exists()]
    for group in groups:
        mine = np.isin(assigned, group)
        shards = vars(data.take(mine).sequences)
        write_arrays(work / f"shards-{group.start}", assigned=assigned[mine], **shards)
    common = {"work": work, "schedule": course.plan.teaching, "seed": private.settings.seed}
    return [common | {"group": group} for group in groups]


@worker_task
@sealed
def train_teachers(work: UPath, group: range, schedule: Schedule, seed: int) -> None:
    """The votes go to the work folder, never through Dask or Prefect. The weights are dropped."""
    if _votes_of(work, group).exists():
        return
    untrained, arrays = Model.load(work / "untrained"), read_arrays(work / f"shards-{group.start}")
    assigned = arrays.pop("assigned")
    votes, examined = teach(
        lambda: network_for(untrained.schema, untrained.design),
        shards_of(Sequences(**arrays), assigned, group),
        read_sequences(work / "questions"),
        schedule,
        seed + group.start,
        Exam(read_sequences(work / "exam")) if (work / "exam").exists() else None,
    )
    require_staged(work / "questions")
    write_arrays(_votes_of(work, group), votes=votes, examined=examined)


@sealed
def answer_questions(private: PrivateRun, course: Course) -> Arrays:
    """The noisy answers: charged, drawn and stored once."""
    vote = course.plan.vote

    def draw() -> Arrays:
        shares = vote.answer(_counts(private, course))
        for point in range(1, CURVE_POINTS):
            private.note_spent(vote.part(point / CURVE_POINTS))
        return {"questions": course.questions, "shares": shares}

    answers = private.draw("answers", vote.mechanisms, draw)
    answered = int((~np.isnan(answers["shares"][:, 0])).sum())
    private.metrics |= {"teachers": vote.teachers, "answers": answered}
    private.summary.append(
        f"Planned for {private.size:,} training units: {vote.teachers:,} teachers voted on "
        f"{vote.questions:,} public examples, and {answered:,} got a noisy answer."
    )
    if not answered:
        private.summary.append(
            "The teachers agreed on nothing, so the model has learnt nothing. "
            "Use the aggregator gnmax, which answers every question."
        )
    return answers


def teach_student(course: Course, answers: Arrays, seed: int) -> Model:
    model = course.untrained
    by_subject = model.schema.label.by_subject
    train_student(
        model.network, course.rows, answers["questions"], answers["shares"], by_subject, seed
    )
    return model


@task
@sealed
def diagnose_teachers(private: PrivateRun, course: Course) -> None:
    vote, truth = course.plan.vote, _exam(private).truth
    figures: dict[str, Any] = {
        "training_units": private.training.size,
        "data_dependent_epsilon": data_dependent_epsilon(
            vote, _counts(private, course), private.settings.delta
        ),
        "note": "The data-dependent ε is what the votes' winners alone would reveal. "
        "It is not this run's guarantee.",
    }
    if len(truth):
        examined = _all_votes(private, course)[1][:, -1]
        winners = tally(examined, len(course.untrained.schema.label.classes)).argmax(1)
        figures["noiseless_vote_accuracy"] = (winners == truth).mean()
        figures["teacher_accuracy"] = (examined == truth).mean(1).tolist()
    private.keep_diagnostics(figures)


def _exam(private: PrivateRun) -> Exam:
    public = private.public
    return Exam.on(public.test or private.held_out.sequences, public.schema.label.by_subject)


def _votes_of(work: UPath, group: range) -> UPath:
    return work / f"votes-{group.start}"


def _all_votes(private: PrivateRun, course: Course) -> Votes:
    groups = groups_of(course.plan.vote.teachers)
    stored = (read_arrays(_votes_of(private.run.staging, group)) for group in groups)
    return joined((arrays["votes"], arrays["examined"]) for arrays in stored)


def _counts(private: PrivateRun, course: Course) -> NDArray[np.int64]:
    return tally(_all_votes(private, course)[0], len(course.untrained.schema.label.classes))
