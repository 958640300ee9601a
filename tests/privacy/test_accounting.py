import json
import math

import pytest

from seaglass.errors import InputError
from seaglass.privacy.accounting.epsilon import (
    calibrate,
    epsilon_of,
    renyi_to_epsilon,
)
from seaglass.privacy.accounting.mechanisms import (
    RECORDS,
    Gaussian,
    Laplace,
    NoisySize,
    SampledGaussian,
)


def steps(noise, rate=0.05, repeats=200):
    return SampledGaussian(purpose="steps", rate=rate, noise=noise, repeats=repeats)


def oracle(shared, name):
    return json.loads((shared / "oracles" / f"{name}.json").read_text())


@pytest.mark.parametrize("index", range(13))
def test_dp_sgd_matches_the_known_answers(shared, index):
    case = oracle(shared, "dpsgd_epsilon")["cases"][index]
    run = [steps(case["noise_multiplier"], case["sample_rate"], case["steps"])]
    assert epsilon_of(run, case["delta"]) == pytest.approx(case["google_pld"], rel=2e-3)


def test_votes_match_the_known_answers(shared):
    known = oracle(shared, "pate_data_independent")
    for case in known["gnmax"]:
        run = [
            Gaussian(purpose="answers", noise=case["sigma2"], repeats=case["answers"], changed=2),
            Gaussian(purpose="checks", noise=case["sigma1"] or 0, repeats=case["threshold_checks"]),
        ]
        assert epsilon_of(run, case["delta"]) == pytest.approx(case["eps_exact"], rel=1e-7)
    for case in known["lnmax"]:
        run = [Laplace(purpose="", noise=1 / case["gamma"], repeats=case["answers"], changed=2)]
        expected = case["eps_pld_two_laplace"]
        assert epsilon_of(run, case["delta"]) == pytest.approx(expected, rel=1e-3)
    for case in known["conversion"]:
        epsilon = renyi_to_epsilon(case["rdp"], case["orders"], case["delta"])
        assert epsilon == pytest.approx(case["eps_tight"], rel=1e-7)


def test_nothing_costs_nothing_and_no_noise_costs_everything():
    assert epsilon_of([], 1e-5) == epsilon_of([steps(1, repeats=0)], 1e-5) == 0
    assert epsilon_of([steps(1)], 1e-5) == epsilon_of([steps(1)], 1e-5) > 0
    assert epsilon_of([steps(0)], 1e-5) == math.inf
    assert 1e4 < epsilon_of([steps(0.01)], 1e-5) < math.inf


def test_the_size_is_added_to_the_dearer_of_the_disjoint_parts():
    size = NoisySize(epsilon=0.1)
    training = Gaussian(purpose="answers", noise=4)
    scores = Gaussian(purpose="scores", noise=2, part="held-out")
    run = [size, training, scores]
    assert epsilon_of(run, 1e-5) == pytest.approx(0.1 + epsilon_of([scores], 1e-5))


@pytest.mark.parametrize("epsilon", [0.01, 3, 100, 1000])
def test_calibration_spends_nearly_all_and_never_more(epsilon):
    noise = calibrate(lambda noise: [steps(noise)], epsilon, 1e-5)
    assert 0.99 * epsilon < epsilon_of([steps(noise)], 1e-5) <= epsilon


@pytest.mark.parametrize(
    ("epsilon", "delta"), [(0, 1e-5), (-1, 1e-5), (math.nan, 1e-5), (1, 0), (1, 0.5)]
)
def test_an_absurd_budget_is_refused(epsilon, delta):
    with pytest.raises(InputError, match="must be between"):
        calibrate(lambda noise: [steps(noise)], epsilon, delta)


def test_a_budget_that_no_noise_can_meet_is_refused():
    with pytest.raises(InputError, match="No amount of noise"):
        calibrate(lambda noise: [NoisySize(epsilon=2), Gaussian(purpose="", noise=noise)], 1, 1e-5)


def test_records_survive_json():
    run = [NoisySize(epsilon=0.1), steps(1), Laplace(purpose="answers", noise=2, changed=2)]
    assert RECORDS.validate_json(RECORDS.dump_json(run)) == run
