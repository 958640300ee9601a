"""From ε to teachers, answers and noise. The plan is made from public numbers alone."""

import numpy as np
from numpy.typing import NDArray

from seaglass.data.columns import Label
from seaglass.data.sequences import Sequences
from seaglass.errors import InputError
from seaglass.privacy.accounting.epsilon import calibrate
from seaglass.privacy.accounting.mechanisms import Gaussian
from seaglass.privacy.pate.aggregation import Vote
from seaglass.privacy.pate.learning import Schedule
from seaglass.privacy.pate.options import MOST_TEACHERS, Ensemble
from seaglass.privacy.pate.score_sum import ScoreSum
from seaglass.settings import Settings

# Teachers for each unit of the noise that ε demands of one count. Beyond this, the teachers
# lose more by their smaller shards than the vote gains.
TEACHERS_PER_NOISE = 130
TEACHERS = (20, 1_000)
SHARD = (15, 2_000)  # units that a teacher expects
NETWORK_SHARD = 2_000  # with fewer units each, linear teachers are the default
LINEAR_SHARD = 8  # scores have length 1 whatever their shard, so many small shards add up to more
MOST_QUESTIONS, MOST_LINEAR_QUESTIONS = 2_000, 10_000
CHECKS_PER_ANSWER = 3


class PatePlan(Settings):
    """The aggregator (`vote`), with its teachers and mechanisms, and how each teacher trains."""

    vote: Vote | ScoreSum
    teaching: Schedule
    linear: bool = False
    """Whether the teachers are linear ones, which need no `teaching`."""


def plan_pate(
    size: int,
    questions: int,
    epsilon: float,
    delta: float,
    ensemble: Ensemble,
    classes: int | None = None,
    recurrent: bool = False,
) -> PatePlan:
    """The plan that costs at most ε, for a declared or noisy `size` and so many public examples.

    A regression has 0 `classes`. Only a `recurrent` design of Seaglass's can have linear teachers.
    """
    check_ensemble(ensemble, classes, recurrent)
    unit_noise = calibrate(lambda noise: [Gaussian(purpose="", noise=noise)], epsilon, delta)
    wanted = int(np.clip(TEACHERS_PER_NOISE * unit_noise, *TEACHERS))
    wanted = int(np.clip(wanted, size // SHARD[1], size // SHARD[0]))
    teachers = ensemble.teachers or int(np.clip(wanted, 2, TEACHERS[1]))

    suits = (
        recurrent and ensemble.aggregator in (None, "scores") and size < NETWORK_SHARD * teachers
    )
    linear = ensemble.teacher_kind == "linear" if ensemble.teacher_kind else suits
    if linear:
        teachers = ensemble.teachers or int(np.clip(size // LINEAR_SHARD, 2, MOST_TEACHERS))
    # Of a cohort's two classes one is usually rare, and votes would lose its ranking.
    scored = linear or classes == 0 or (recurrent and classes == 2)
    aggregator = ensemble.aggregator or ("scores" if scored else "gnmax")
    teaching = _teaching(size // teachers)

    # The student averages the noise of shares away, so many faint answers serve it best. A winner
    # or a threshold is useful only if the noise is a small part of the teachers' number.
    clear = int(np.clip((teachers / unit_noise) ** 2 / 100, 10, MOST_QUESTIONS))
    faint = MOST_LINEAR_QUESTIONS if linear else MOST_QUESTIONS
    answers = ensemble.answers or (faint if aggregator in ("scores", "gnmax") else clear)
    answers = min(answers, questions)
    checks = min(CHECKS_PER_ANSWER * answers, questions)

    def vote(noise: float) -> Vote | ScoreSum:
        if aggregator == "scores":
            return ScoreSum.of(teachers, answers, noise)
        return Vote.of(aggregator, teachers, checks, answers, noise)

    if aggregator == "scores":
        teaching = teaching.model_copy(update={"output": "value" if classes == 0 else "scores"})
    noise = calibrate(lambda noise: vote(noise).mechanisms, epsilon, delta)
    return PatePlan(vote=vote(noise), teaching=teaching, linear=linear)


def check_ensemble(ensemble: Ensemble, classes: int | None, recurrent: bool) -> None:
    """Refuse settings that do not go with one another, the label or the design."""
    votes = ensemble.aggregator not in (None, "scores")
    if votes and classes == 0:
        raise InputError(
            f"With {ensemble.aggregator} the teachers vote on classes, but the label is a "
            "quantity. Leave `aggregator` out for a regression."
        )
    if ensemble.teacher_kind == "linear" and (votes or not recurrent):
        raise InputError(
            "Linear teachers need `aggregator='scores'`, and gru, lstm or rnn as the "
            "`architecture`. Change those, or leave `teacher_kind` out."
        )


def require_classes(label: Label) -> None:
    """Refuse a label that the paper's teachers cannot vote on."""
    if label.task == "regression":
        raise InputError(
            f"The paper's teachers vote on classes, but {label.name!r} is a quantity. Use pate or "
            "dp-sgd for regression, or give `task='multiclass'` if its values are classes."
        )


def question_rows(public: Sequences, by_subject: bool) -> NDArray[np.int64]:
    """The rows that may be asked about: every subject's last, or all where labels are by step."""
    return public.ends - 1 if by_subject else np.arange(len(public.x))


def choose_questions(public: Sequences, by_subject: bool, count: int, seed: int) -> NDArray:
    """So many public rows, at random, in ascending order."""
    rng = np.random.default_rng(seed)
    return np.sort(rng.choice(question_rows(public, by_subject), count, replace=False))


def _teaching(shard: int) -> Schedule:
    """About eight passes over a shard of the expected size."""
    batch = int(np.clip(shard // 16, 8, 64))
    return Schedule(steps=max(40, 8 * shard // batch), batch_size=batch, learning_rate=0.01)
