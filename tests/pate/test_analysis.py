"""PATE's accounting against known answers."""

import json

import numpy as np
import pytest

from seaglass.privacy.accounting.epsilon import epsilon_of
from seaglass.privacy.pate.aggregation import Vote
from seaglass.privacy.pate.data_dependent import (
    check_cost,
    confident_cost,
    data_dependent_epsilon,
    gnmax_cost,
    lnmax_cost,
)


def oracle(shared, name):
    return json.loads((shared / "oracles" / f"{name}.json").read_text())


def close(expected):
    return pytest.approx(expected, rel=1e-8, abs=1e-12)


def classic_epsilon(costs, orders, delta):
    return (costs.sum(0) - np.log(delta) / (orders - 1)).min()


def test_lnmax_costs(shared):
    known = oracle(shared, "pate2017_lnmax")
    for case in known["cases"]:
        counts = np.array([known["histograms"][case["h"]]])
        assert lnmax_cost(counts, case["gamma"], np.add(known["moments"], 1))[0] == close(
            case["rdp"]
        )
    orders = np.arange(2, 34)
    for case in known["composed"]:
        counts = np.repeat([known["histograms"][h] for h in case["h"]], case["repeat"], axis=0)
        costs = lnmax_cost(counts, case["gamma"], orders)
        assert classic_epsilon(costs, orders, case["delta"]) == close(case["eps_dependent"])


def test_gnmax_costs(shared):
    known = oracle(shared, "pate2018_gnmax")
    for case in known["cases"]:
        counts = np.array([known["histograms"][case["h"]]])
        assert gnmax_cost(counts, case["sigma"], known["orders"])[0] == close(case["rdp"])


def test_threshold_costs(shared):
    known = oracle(shared, "pate2018_threshold")
    for case in known["cases"]:
        counts = np.array([known["histograms"][case["h"]]])
        costs = check_cost(counts, case["threshold"], case["sigma1"], known["orders"])
        assert costs[0] == close(case["rdp"])


def test_composed_costs(shared):
    orders = np.array([*np.arange(2, 100.5, 0.5), 128, 256, 512])
    for case in oracle(shared, "pate2018_composed")["cases"]:
        counts = np.repeat(case["votes"], case["repeat"], axis=0)
        if case["threshold"] is None:
            costs = gnmax_cost(counts, case["sigma2"], orders)
        else:
            costs = confident_cost(
                counts, case["threshold"], case["sigma1"], case["sigma2"], orders
            )
        assert classic_epsilon(costs, orders, case["delta"]) == close(case["dependent_expected"][0])


def test_the_guarantee_of_each_aggregator(shared):
    known = oracle(shared, "pate_data_independent")
    for case in known["gnmax"]:
        checks, answers = case["threshold_checks"], case["answers"]
        vote = Vote.of("confident" if checks else "gnmax", 50, checks, answers, case["sigma2"])
        if checks:
            vote = vote.model_copy(
                update={"checks": vote.checks.model_copy(update={"noise": case["sigma1"]})}
            )
        assert epsilon_of(vote.mechanisms, case["delta"]) == pytest.approx(case["eps_exact"])
    for case in known["lnmax"]:
        vote = Vote.of("lnmax", 50, 0, case["answers"], 1 / case["gamma"])
        exact = case["eps_pld_two_laplace"]
        assert exact * 0.999 <= epsilon_of(vote.mechanisms, case["delta"]) <= exact * 1.01


def test_a_hundred_laplace_answers():
    vote = Vote.of("lnmax", 50, 100, 100, 1 / 0.05)
    assert epsilon_of(vote.mechanisms, 1e-5) == pytest.approx(2.89, abs=0.02)
    orders = np.arange(2, 34)
    by_moments = classic_epsilon(lnmax_cost(np.full((100, 2), 25), 0.05, orders), orders, 1e-5)
    assert by_moments == pytest.approx(5.30, abs=0.01)


@pytest.mark.parametrize("aggregator", ["lnmax", "gnmax", "confident"])
def test_agreement_lowers_the_data_dependent_epsilon_even_with_an_unchosen_class(aggregator):
    vote = Vote.of(aggregator, 100, 50, 50, 5.0)
    agreed, split = (np.tile(row, (50, 1)) for row in ([100, 0, 0], [60, 40, 0]))
    low, high = (data_dependent_epsilon(vote, counts, 1e-5) for counts in (agreed, split))
    assert 0 <= low < high / 2 < np.inf
