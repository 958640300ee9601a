"""The aggregator that keeps the teachers' ranking: a noisy sum of their scores, each of length 1.

A teacher that has seen few cases of a rare class never votes for it, but still scores its
examples higher. The sum has no level and no scale, so the student must be calibrated.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from seaglass.privacy.accounting.mechanisms import Gaussian
from seaglass.privacy.noise import add_noise
from seaglass.settings import Settings

SENSITIVITY = 2  # the greatest distance between two vectors of length 1
LENGTH = 1 - 1e-6  # which leaves room for rounding, in the sum and onto the noise's grid


class ScoreSum(Settings):
    """One Gaussian release, however many `questions` there are. It is fixed before any score."""

    teachers: int
    questions: int
    answers: Gaussian

    @classmethod
    def of(cls, teachers: int, questions: int, noise: float) -> "ScoreSum":
        """With noise of this standard deviation on each number of the sum."""
        # The price follows from the length of a change, and a length of 2 is that of four counts.
        answers = Gaussian(purpose="the teachers' scores", noise=noise, changed=SENSITIVITY**2)
        return cls(teachers=teachers, questions=questions, answers=answers)

    @property
    def mechanisms(self) -> list[Gaussian]:
        """What `answer` costs."""
        return [self.answers]

    def answer(self, scores: Iterable[NDArray]) -> NDArray[np.float64]:
        """The noisy sum of one array for each teacher. Every call draws new noise."""
        return add_noise(exact_sum(scores), self.answers)


def exact_sum(scores: Iterable[NDArray]) -> NDArray[np.float64]:
    """Private. Whatever becomes of one teacher's array, it moves by at most `SENSITIVITY`."""
    return np.asarray(sum(map(unit_length, scores)))


def unit_length(scores: NDArray) -> NDArray[np.float64]:
    """Scaled to length 1 over all axes together. All zeros, or any NaN or infinity, gives zeros."""
    largest = np.abs(scores := scores.astype(np.float64)).max()
    if not 0 < largest < np.inf:
        return np.zeros_like(scores)
    scores /= largest  # so that the squares neither overflow nor vanish
    return LENGTH * scores / np.linalg.norm(scores)


def centred(scores: NDArray) -> NDArray[np.float64]:
    """Scores (questions, outputs) less what tells no question, and no class, from another."""
    with np.errstate(all="ignore"):
        scores = scores.astype(np.float64) - scores[0]  # a constant is then exactly 0
        scores -= scores.mean(0)
        return scores - scores.mean(1, keepdims=True) if scores.shape[1] > 1 else scores
