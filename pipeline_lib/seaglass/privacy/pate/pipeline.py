"""PATE from a budget to a student: plan, poll, charge, answer. Every caller comes through here."""

import copy
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from torch import nn

from seaglass.data.sequences import Sequences
from seaglass.models.architectures.blend import Blend
from seaglass.models.architectures.recurrent import CELLS
from seaglass.models.model import Model, network_for
from seaglass.privacy.inputs.public import Public
from seaglass.privacy.pate.aggregation import Vote
from seaglass.privacy.pate.learning import MakeModule
from seaglass.privacy.pate.linear import Basis, mix_in
from seaglass.privacy.pate.options import Ensemble
from seaglass.privacy.pate.plan import (
    PatePlan,
    check_ensemble,
    choose_questions,
    plan_pate,
    question_rows,
)
from seaglass.privacy.pate.score_sum import ScoreSum, centred
from seaglass.privacy.pate.student import train_student, train_student_on_scores
from seaglass.privacy.pate.teachers import asking, assign_teachers, poll, tally
from seaglass.privacy.run import PrivateRun, Release
from seaglass.privacy.sealed import sealed
from seaglass.privacy.start import starting_model
from seaglass.privacy.table_run import TableRun
from seaglass.settings import Design

CURVE_POINTS = 10

Poll = Callable[[PatePlan, Sequences], NDArray]
"""Trains the plan's teachers, and gives what `teach` does for the marked rows."""


@dataclass(frozen=True)
class QueryPool:
    """The public rows that teachers may be asked about, and the form of an answer."""

    rows: Sequences
    by_subject: bool
    classes: int  # 0 for a regression
    recurrent: bool = False

    @classmethod
    def of(cls, public: Public, design: Design) -> "QueryPool":
        """From a run's public table."""
        label = public.schema.label
        assert public.rows is not None
        return cls(public.rows, label.by_subject, len(label.classes), design.architecture in CELLS)

    def check(self, ensemble: Ensemble) -> None:
        """Refuse settings that no plan could meet, before anything is counted."""
        check_ensemble(ensemble, self.classes, self.recurrent)

    def plan(self, size: int, epsilon: float, delta: float, ensemble: Ensemble) -> PatePlan:
        """The plan that costs at most ε, for a declared or noisy `size`."""
        available = len(question_rows(self.rows, self.by_subject))
        return plan_pate(size, available, epsilon, delta, ensemble, self.classes, self.recurrent)


def teacher_maker(start: Model) -> MakeModule:
    """Teachers begin as a pre-trained `start` does, and otherwise each with weights of its own."""
    if start.summary:
        return partial(copy.deepcopy, start.network)
    return partial(network_for, start.schema, start.design)


def local_poll(
    make_teacher: MakeModule, private: Sequences, units: Iterable[object], seed: int
) -> Poll:
    """A `Poll` whose teachers train in this process."""

    def votes(plan: PatePlan, asked: Sequences) -> NDArray:
        teachers = plan.vote.teachers
        with warnings.catch_warnings(action="ignore"):  # one could tell of a record
            return poll(make_teacher, private, units, teachers, asked, plan.teaching, seed)[0]

    return votes


def run_pate(
    run: PrivateRun,
    plan: PatePlan,
    student: nn.Module,
    pool: QueryPool,
    poll_teachers: Poll,
    seed: int,
) -> None:
    """Train `student` in place, from teachers that are networks."""
    vote = plan.vote
    run.check("answers", vote.mechanisms)
    questions = choose_questions(pool.rows, pool.by_subject, vote.questions, seed)
    polled = poll_teachers(plan, asking(pool.rows, questions))

    @sealed
    def answer() -> Release:
        if isinstance(vote, ScoreSum):
            return {"questions": questions, "sum": vote.answer(map(centred, polled))}
        shares = vote.answer(tally(polled, pool.classes))
        for point in range(1, CURVE_POINTS):
            run.note_spent(vote.part(point / CURVE_POINTS))
        return {"questions": questions, "shares": shares}

    answers = run.draw("answers", vote.mechanisms, answer)
    asked = pool.rows, answers["questions"]
    if isinstance(vote, ScoreSum):
        _note_answers(run, vote, vote.questions)
        noise = vote.answers.noise
        train_student_on_scores(student, *asked, answers["sum"], noise, pool.by_subject, seed)
    else:
        _note_answers(run, vote, int((~np.isnan(answers["shares"][:, 0])).sum()))
        train_student(student, *asked, answers["shares"], pool.by_subject, seed)


def run_linear_pate(
    run: TableRun, vote: ScoreSum, student: Model, pool: QueryPool, seed: int
) -> None:
    """Train the blend of `student` in place, from linear teachers. They need no cluster."""
    assert isinstance(student.network, Blend)
    questions = choose_questions(pool.rows, pool.by_subject, vote.questions, seed)
    basis = Basis.of(student.network, student.schema.label, pool.rows, questions)

    @sealed
    def answer() -> Release:
        assigned = assign_teachers(run.training.units, run.key, vote.teachers)
        scores = basis.teachers(run.training.sequences, assigned, vote.teachers)
        # Stored by summary, since a retry on another machine may find the axes with other signs.
        return {"sum": basis.rotation @ vote.answer(scores)}

    total = basis.rotation.T @ run.draw("answers", vote.mechanisms, answer)["sum"]
    _note_answers(run, vote, vote.questions)
    taught = run.size * basis.worth(vote)
    pretrained = len(run.public.labelled or ()) if student.summary else 0
    mix_in(basis, basis.student(total, vote), taught / (taught + pretrained), pool.rows, questions)


def pate_model(
    run: TableRun,
    design: Design,
    ensemble: Ensemble,
    seed: int,
    poll_teachers: Callable[[Model, PatePlan, Sequences], NDArray] | None = None,
) -> Model:
    """Train one of Seaglass's models on the run's table, score it and state its guarantee.

    By default the teachers train in this process. Another `poll_teachers` is a `Poll` that first
    takes the model to start from, and must seal its own errors.
    """
    pool, data = QueryPool.of(run.public, design), run.training
    plan = pool.plan(run.size, run.left, run.delta, ensemble)
    student = starting_model(run.public, design, seed, blend=plan.linear)
    run.summary += filter(None, [student.summary, f"Planned for {run.size:,} training units."])
    if plan.linear:
        assert isinstance(plan.vote, ScoreSum)
        run_linear_pate(run, plan.vote, student, pool, seed)
    else:
        here = sealed(local_poll(teacher_maker(student), data.sequences, data.units, seed))
        polling = partial(poll_teachers, student) if poll_teachers else here
        run_pate(run, plan, student.network, pool, polling, seed)
    return run.finish(student, "PATE")


def _note_answers(run: PrivateRun, vote: Vote | ScoreSum, answered: int) -> None:
    run.metrics |= {"teachers": vote.teachers, "answers": answered}
    run.summary.append(
        f"{vote.teachers:,} teachers {'voted on' if isinstance(vote, Vote) else 'scored'} "
        f"{vote.questions:,} public examples, and {answered:,} got a noisy answer."
    )
    if not answered:
        run.summary.append(
            "The teachers agreed on nothing, so the model has learnt nothing. "
            "Use the aggregator gnmax, which answers every question."
        )
