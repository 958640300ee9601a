"""PATE from a budget to a student: plan, poll, charge, answer. Every caller comes through here."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from torch import nn

from seaglass.data.sequences import Sequences
from seaglass.models.model import Model, network_for
from seaglass.privacy.inputs.public import Public
from seaglass.privacy.pate.learning import MakeModule
from seaglass.privacy.pate.options import Ensemble
from seaglass.privacy.pate.plan import (
    PatePlan,
    choose_questions,
    plan_pate,
    question_rows,
    require_classes,
)
from seaglass.privacy.pate.student import train_student
from seaglass.privacy.pate.teachers import asking, poll, tally
from seaglass.privacy.run import PrivateRun, Release
from seaglass.privacy.sealed import sealed
from seaglass.privacy.table_run import TableRun

CURVE_POINTS = 10

Poll = Callable[[PatePlan, Sequences], NDArray[np.int64]]
"""Trains the plan's teachers, and gives their votes (teachers, questions) on the marked rows."""


@dataclass(frozen=True)
class QueryPool:
    """The public rows that teachers may be asked about, and the form of an answer."""

    rows: Sequences
    by_subject: bool
    classes: int

    @classmethod
    def of(cls, public: Public) -> "QueryPool":
        """From a run's public table. It refuses a run that PATE cannot do."""
        label = public.schema.label
        require_classes(label)
        assert public.rows is not None
        return cls(public.rows, label.by_subject, len(label.classes))

    def plan(self, size: int, epsilon: float, delta: float, ensemble: Ensemble) -> PatePlan:
        """The plan that costs at most ε, for a declared or noisy `size`."""
        available = len(question_rows(self.rows, self.by_subject))
        return plan_pate(size, available, epsilon, delta, ensemble)


def local_poll(
    make_teacher: MakeModule, private: Sequences, units: Iterable[object], seed: int
) -> Poll:
    """A `Poll` whose teachers train in this process."""

    def votes(plan: PatePlan, asked: Sequences) -> NDArray[np.int64]:
        teachers = plan.vote.teachers
        with warnings.catch_warnings(action="ignore"):  # one could tell of a record
            return poll(make_teacher, private, units, teachers, asked, plan.teaching, seed)[0]

    return votes


def run_pate(
    run: PrivateRun,
    size: int,
    student: nn.Module,
    pool: QueryPool,
    poll_teachers: Poll,
    ensemble: Ensemble,
    seed: int,
) -> PatePlan:
    """Train `student` in place with all that `run` has left, and give the plan for `size` units."""
    plan = pool.plan(size, run.left, run.delta, ensemble)
    vote = plan.vote
    run.check("answers", vote.mechanisms)
    questions = choose_questions(pool.rows, pool.by_subject, vote.questions, seed)
    votes = poll_teachers(plan, asking(pool.rows, questions))

    @sealed
    def answer() -> Release:
        shares = vote.answer(tally(votes, pool.classes))
        for point in range(1, CURVE_POINTS):
            run.note_spent(vote.part(point / CURVE_POINTS))
        return {"questions": questions, "shares": shares}

    answers = run.draw("answers", vote.mechanisms, answer)
    answered = int((~np.isnan(answers["shares"][:, 0])).sum())
    run.metrics |= {"teachers": vote.teachers, "answers": answered}
    run.summary.append(
        f"Planned for {size:,} training units: {vote.teachers:,} teachers voted on "
        f"{vote.questions:,} public examples, and {answered:,} got a noisy answer."
    )
    if not answered:
        run.summary.append(
            "The teachers agreed on nothing, so the model has learnt nothing. "
            "Use the aggregator gnmax, which answers every question."
        )
    train_student(
        student, pool.rows, answers["questions"], answers["shares"], pool.by_subject, seed
    )
    return plan


def pate_model(
    run: TableRun, student: Model, ensemble: Ensemble, seed: int, poll_teachers: Poll | None = None
) -> Model:
    """Train one of Seaglass's models on the run's table, score it and state its guarantee.

    By default the teachers train in this process. Another `poll_teachers` must seal its own errors.
    """
    make_teacher, data = partial(network_for, student.schema, student.design), run.training
    polling = poll_teachers or sealed(local_poll(make_teacher, data.sequences, data.units, seed))
    run_pate(run, run.size, student.network, QueryPool.of(run.public), polling, ensemble, seed)
    return run.finish(student, "PATE")
