"""The paper's aggregators: noise on the counts of the teachers' votes."""

import numpy as np
from numpy.typing import NDArray

from seaglass.privacy.accounting.mechanisms import Gaussian, Laplace
from seaglass.privacy.noise import add_noise
from seaglass.privacy.pate.options import Voting
from seaglass.settings import Settings

CHECK_SHARE = 0.25  # of Confident-GNMax's budget, as Rényi cost
AGREEMENT = 0.6  # the share of teachers at Confident-GNMax's threshold


class Vote(Settings):
    """LNMax, GNMax or, with `checks`, Confident-GNMax. It is fixed before any vote is seen."""

    teachers: int
    answers: Gaussian | Laplace
    checks: Gaussian | None = None

    @classmethod
    def of(
        cls, aggregator: Voting, teachers: int, questions: int, answers: int, noise: float
    ) -> "Vote":
        """One teacher's change moves two counts of each answer, and the top count by at most 1."""
        kind = Laplace if aggregator == "lnmax" else Gaussian
        answering = kind(purpose="the teachers' votes", noise=noise, repeats=answers, changed=2)
        if aggregator != "confident":
            return cls(teachers=teachers, answers=answering)
        ratio = questions / (2 * answers) * (1 - CHECK_SHARE) / CHECK_SHARE
        checks = Gaussian(
            purpose="whether the teachers agree", noise=noise * ratio**0.5, repeats=questions
        )
        return cls(teachers=teachers, answers=answering, checks=checks)

    @property
    def mechanisms(self) -> list[Gaussian | Laplace]:
        """Its ceiling: every check and every answer is charged, whether or not it is made."""
        return [self.checks, self.answers] if self.checks else [self.answers]

    def part(self, share: float) -> list[Gaussian | Laplace]:
        """The mechanisms of so large a share of the checks and answers."""
        return [m.model_copy(update={"repeats": int(share * m.repeats)}) for m in self.mechanisms]

    @property
    def questions(self) -> int:
        """How many public examples the teachers vote on."""
        return self.mechanisms[0].repeats

    @property
    def threshold(self) -> float:
        """The noisy top count at which Confident-GNMax answers."""
        return AGREEMENT * self.teachers

    def answer(self, counts: NDArray) -> NDArray[np.float32]:
        """Each class's noisy share of the votes (questions, classes); NaN where there is no answer.

        Every call draws new noise, and costs `mechanisms`. LNMax gives only its winner.
        """
        if len(counts) != self.questions or (counts.sum(1) != self.teachers).any():
            raise ValueError("These are not the votes that the plan was priced for.")
        # Shuffled, so that a cap on answers does not favour the public table's first rows.
        answered = np.random.default_rng(0).permutation(len(counts))
        if self.checks:
            answered = answered[add_noise(counts[answered].max(1), self.checks) >= self.threshold]
        answered = answered[: self.answers.repeats]
        shares = np.full(counts.shape, np.nan, np.float32)
        if len(answered):
            shares[answered] = self._shares(add_noise(counts[answered], self.answers))
        return shares

    def _shares(self, noisy: NDArray) -> NDArray:
        classes = noisy.shape[1]
        if isinstance(self.answers, Laplace):
            return noisy.argmax(1)[:, None] == np.arange(classes)
        return (noisy - noisy.mean(1, keepdims=True)) / self.teachers + 1 / classes
