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
from seaglass.privacy.pate.options import Ensemble
from seaglass.settings import Settings

# Teachers for each unit of the noise that ε demands of one count. Beyond this, the teachers
# lose more by their smaller shards than the vote gains.
TEACHERS_PER_NOISE = 130
TEACHERS = (20, 1_000)
SHARD = (15, 2_000)  # units that a teacher expects
MOST_QUESTIONS = 2_000
CHECKS_PER_ANSWER = 3


class PatePlan(Settings):
    """The noisy `vote`, with its teachers and its mechanisms, and how each teacher trains."""

    vote: Vote
    teaching: Schedule


def plan_pate(
    size: int, questions: int, epsilon: float, delta: float, ensemble: Ensemble
) -> PatePlan:
    """The plan that costs at most ε, for a declared or noisy `size` and so many public examples."""
    unit_noise = calibrate(lambda noise: [Gaussian(purpose="", noise=noise)], epsilon, delta)
    wanted = int(np.clip(TEACHERS_PER_NOISE * unit_noise, *TEACHERS))
    wanted = int(np.clip(wanted, size // SHARD[1], size // SHARD[0]))
    teachers = ensemble.teachers or int(np.clip(wanted, 2, TEACHERS[1]))

    # The student averages the noise of shares away, so many faint answers serve it best. A winner
    # or a threshold is useful only if the noise is a small part of the teachers' number.
    clear = int(np.clip((teachers / unit_noise) ** 2 / 100, 10, MOST_QUESTIONS))
    answers = ensemble.answers or (MOST_QUESTIONS if ensemble.aggregator == "gnmax" else clear)
    answers = min(answers, questions)
    checks = min(CHECKS_PER_ANSWER * answers, questions)

    def vote(noise: float) -> Vote:
        return Vote.of(ensemble.aggregator, teachers, checks, answers, noise)

    noise = calibrate(lambda noise: vote(noise).mechanisms, epsilon, delta)
    return PatePlan(vote=vote(noise), teaching=_teaching(size // teachers))


def require_classes(label: Label) -> None:
    """Refuse a label that teachers cannot vote on."""
    if label.task == "regression":
        raise InputError(
            f"PATE's teachers vote on classes, but {label.name!r} is a quantity. Use dp-sgd for "
            "regression, or give `task='multiclass'` if its values are classes."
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
