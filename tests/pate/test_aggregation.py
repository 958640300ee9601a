"""The noise that is drawn is the noise that is priced."""

import numpy as np
import pytest

from seaglass.privacy.accounting.epsilon import epsilon_of
from seaglass.privacy.pate.aggregation import Vote
from seaglass.privacy.pate.options import Ensemble
from seaglass.privacy.pate.plan import plan_pate


def test_gnmax_shares_are_unbiased_and_have_the_priced_noise():
    vote, counts = Vote.of("gnmax", 10, 4000, 4000, 20.0), np.tile([7, 3, 0], (4000, 1))
    noisy = vote.answer(counts) * 10
    np.testing.assert_allclose(noisy.mean(0), [7, 3, 0], atol=1.6)
    assert np.std(noisy[:, 0] - noisy[:, 2]) == pytest.approx(20 * 2**0.5, rel=0.07)


def test_lnmax_gives_winners_at_the_rate_of_its_noise():
    vote, counts = Vote.of("lnmax", 10, 4000, 4000, 10.0), np.tile([10, 0], (4000, 1))
    winners = vote.answer(counts)
    assert set(winners.ravel()) == {0, 1}
    # The class that no teacher chose stays in the vote: it wins with chance (2 + γg) / 4e^γg.
    assert winners[:, 1].mean() == pytest.approx(3 / (4 * np.e), abs=0.04)


def test_confident_gnmax_answers_only_agreed_questions_up_to_its_cap():
    counts = np.array([[1000, 0], [500, 500]] * 20)
    answered = ~np.isnan(Vote.of("confident", 1000, 40, 12, 1.0).answer(counts)[:, 0])
    assert (answered[::2].sum(), answered[1::2].sum()) == (12, 0)


def test_confident_gnmax_checks_with_the_priced_noise():
    vote = Vote.of("confident", 100, 3000, 3000, 10 / 1.5**0.5)
    assert (vote.checks.noise, vote.threshold) == pytest.approx((10, 60))
    answered = ~np.isnan(vote.answer(np.full((3000, 2), 50))[:, 0])
    assert answered.mean() == pytest.approx(0.159, abs=0.04)


def test_more_questions_than_were_priced_are_refused():
    with pytest.raises(ValueError, match="priced"):
        Vote.of("gnmax", 2, 3, 3, 1.0).answer(np.ones((4, 2)))


@pytest.mark.parametrize("aggregator", ["gnmax", "confident", "lnmax"])
@pytest.mark.parametrize(
    ("size", "questions", "epsilon"), [(1, 1, 0.01), (7000, 1800, 6.32), (10**7, 10**6, 1000)]
)
def test_a_plan_spends_its_budget_and_no_more(aggregator, size, questions, epsilon):
    vote = plan_pate(size, questions, epsilon, 1e-5, Ensemble(aggregator=aggregator)).vote
    assert 0.98 * epsilon <= epsilon_of(vote.mechanisms, 1e-5) <= epsilon
    assert vote.answers.repeats <= vote.questions <= questions
    assert 2 <= vote.teachers <= 1000
