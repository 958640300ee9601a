"""The estimator on games written by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit

from seaglass.attribution.estimators import controls, design
from seaglass.attribution.estimators.kernel import StoppingRule, estimate, mix
from tests.attribution import twins


class Copies:
    """One game under many keys."""

    outputs, costly = 1, True

    def __init__(self, value, players, copies=1):
        self.value, self.evaluated = value, np.zeros(copies, int)
        self.active = np.ones((copies, players), bool)
        self.keys = mix(np.zeros(copies, np.uint64), np.arange(copies))

    def play(self, games, player_of, coalitions):
        self.evaluated[games] += 2 * len(coalitions)
        present = coalitions[:, player_of.argsort(axis=1)].swapaxes(0, 1)
        return np.stack([self.value(present), self.value(~present)], axis=2)[..., None]

    def surrogate(self, games, player_of):
        return None


def small_network(players):
    rng = np.random.default_rng(players)
    first, second = rng.normal(0, 0.7, (players, 6)), rng.normal(0, 1, 6)
    return lambda present: expit(np.tanh((present - 0.3) @ first) @ second)


@given(st.integers(1, 9), st.integers(0, 99))
def test_few_players_are_exact(players, seed):
    table = np.random.default_rng(seed).normal(size=2**players)
    found = estimate(Copies(lambda s: table[s @ 2 ** np.arange(players)], players), StoppingRule())
    assert_allclose(found.values[0, :, 0], twins.shapley(table), atol=1e-9)
    assert not found.standard_errors.any()


@pytest.mark.parametrize("players", [*range(2, 26), 47, 150])
def test_pairwise_games_are_exact_from_the_least_budget(players):
    weights = np.random.default_rng(0).normal(size=(players, players))
    least = 2 * design.least_pairs(players) + 2
    for budget in (least, least + 3, least + 100):
        games = Copies(lambda s: ((s @ weights) * s).sum(axis=-1), players)
        found = estimate(games, StoppingRule(budget))
        assert_allclose(found.values[0, :, 0], (weights + weights.T).sum(axis=0) / 2, atol=1e-7)
        assert found.coalitions == games.evaluated <= budget


@given(st.integers(5, 40), st.integers(0, 400))
def test_pairs_are_distinct_and_even_over_sizes(players, more):
    pairs = min(design.least_pairs(players) + more, design.all_pairs(players))
    coalitions = design.draw(players, pairs)
    assert len(np.unique(np.vstack([coalitions, ~coalitions]), axis=0)) == 2 * pairs + 2
    assert np.ptp(np.bincount(coalitions[1 : players + 1].sum(axis=1))[1:]) <= 1


@pytest.mark.parametrize("players", [12, 14])
def test_a_design_of_all_pairs_starts_as_balanced_as_a_short_one(players):
    def condition(pairs):
        rows = design.draw(players, pairs)[1 : 8 * players]
        sizes = rows.sum(axis=1, keepdims=True)
        centred = (rows - sizes / players) / np.sqrt(sizes * (players - sizes))
        spreads = np.linalg.svd(centred, compute_uv=False)
        return spreads[0] / spreads[-2]

    assert max(condition(200), condition(design.all_pairs(players))) < 1.2


@given(st.integers(1, 7), st.integers(0, 99))
def test_the_closed_form_for_a_product_of_three_linear_forms(players, seed):
    forms = np.random.default_rng(seed).normal(size=(3, players))
    table = ((2 * twins.all_coalitions(players) - 1) @ forms.T).prod(axis=1)
    assert_allclose(controls.product_values(*forms), twins.shapley(table), atol=1e-9)


@pytest.mark.parametrize("players", [12, 16])
@pytest.mark.parametrize(
    "rule",
    [
        StoppingRule(),
        StoppingRule(80),
        StoppingRule(400),
        StoppingRule(3000),
        StoppingRule(tolerance=3e-3),
    ],
    ids=repr,
)
def test_intervals_are_honest_and_errors_cancel_over_games(players, rule):
    value = small_network(players)
    exact = twins.shapley(value(twins.all_coalitions(players)))
    found = estimate(Copies(value, players, 100), rule)
    errors = found.values[..., 0] - exact
    assert 0.9 <= (np.abs(errors) < 1.96 * found.standard_errors[..., 0]).mean() <= 0.99
    assert (errors.mean(axis=0) ** 2).mean() < 0.1 * (errors**2).mean()
    assert_allclose(errors.sum(axis=1), 0, atol=1e-9)


def test_a_tolerance_stops_sampling_and_a_budget_caps_it():
    value = small_network(30)
    loose, tight = (estimate(Copies(value, 30), StoppingRule(tolerance=t)) for t in (2e-2, 4e-3))
    assert 4e-3 < loose.standard_errors.max() <= 2e-2
    assert tight.standard_errors.max() <= 4e-3
    games = Copies(value, 30)
    assert estimate(games, StoppingRule(500, 1e-9)).coalitions == games.evaluated == 500


@pytest.mark.parametrize("bend", [lambda total: total, expit], ids=["linear", "smooth"])
def test_a_tolerance_waits_for_a_term_that_few_coalitions_show(bend):
    weights = np.random.default_rng(0).normal(0, 0.3, 20)

    def common(s):
        return bend(s @ weights)

    def value(s):
        return common(s) + (s[..., :4].all(axis=-1) & ~s[..., 4:8].any(axis=-1))

    exact = estimate(Copies(common, 20), StoppingRule(20_000)).values[0, :, 0]
    exact[:8] += np.repeat([1, -1], 4) / 280
    found = estimate(Copies(value, 20, 30), StoppingRule(tolerance=1e-3))
    errors = np.abs(found.values[..., 0] - exact)
    assert (errors < 3 * found.standard_errors[..., 0]).mean() > 0.9


def test_a_saturating_sum_needs_few_coalitions():
    weights = np.random.default_rng(0).normal(0, 0.2, 40)
    assert (
        estimate(Copies(lambda s: expit(s @ weights), 40, 10), StoppingRule()).coalitions.max()
        < 400
    )


def test_three_leading_players_may_interact_at_little_cost():
    weights = np.random.default_rng(0).normal(0, 0.1, 60)
    exact = weights + (np.arange(60) < 3)
    errors = []
    for wide in (False, True):
        games = Copies(lambda s: s @ weights + 3 * s[..., :3].all(axis=-1), 60, 10)
        games.costly = wide
        errors.append(((estimate(games, StoppingRule(1000)).values[..., 0] - exact) ** 2).sum())
    assert errors[1] < errors[0] / 10


@pytest.mark.parametrize("power", [2, 3])
def test_players_that_are_all_alike_share_equally(power):
    games = Copies(lambda s: (s.mean(axis=-1) - 0.5) ** power, 30)
    assert_allclose(estimate(games, StoppingRule(4000)).values, power % 2 / 4 / 30, atol=2e-5)
