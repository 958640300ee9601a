"""A private ranking: the plain quantity, a unit's bounded say in it, and honest intervals."""

import numpy as np
import pandas as pd
import pytest

import seaglass
from seaglass.attribution.table.request import Request
from seaglass.data.example import example_cohort
from seaglass.errors import InputError
from seaglass.privacy.accounting.epsilon import epsilon_of
from seaglass.privacy.audit import audit_sum
from seaglass.privacy.ranking import sums
from seaglass.privacy.ranking.effects import Effects, Question
from seaglass.privacy.ranking.pipeline import rank
from seaglass.privacy.ranking.reading import subjects_reader
from seaglass.privacy.ranking.sums import Ranking, exact_sums, noisy_sums, sums_mechanism
from seaglass.privacy.run import PrivateRun
from seaglass.report.summary import summarise
from seaglass.settings import ReadOptions
from tests.privacy.records import recorded

ROLES = {"subject": "patient", "time": "hour", "label": "deteriorated"}


@pytest.fixture(scope="module")
def model():
    return seaglass.train(example_cohort(80), **ROLES, epochs=4)


def vectors_of(model, table, unit=None, static=None, **request):
    question = Question.of(model, Request(**request), ReadOptions())
    data = subjects_reader(table, model.schema, ReadOptions(), unit, static).read()
    found = Effects(model, question).of_units(data.sequences, data.units)
    return pd.DataFrame(found, columns=question.features)


def assert_as_plain(model, table, static=None, **request):
    result = model.explain(table, static=static, allow_drift=True, **request)
    game = request["players"]
    plain = summarise(result.attributions, players=game).ranking().set_index("player")
    ours = vectors_of(model, table, static=static, **request).mean()
    expected = plain.mean_abs_shap.reindex(ours.index)
    np.testing.assert_allclose(ours, expected, atol=0.03 * expected.max())


@pytest.mark.parametrize(
    "request_",
    [
        {"players": "cells"},
        {"players": "cells", "max_steps": 3, "reference": "median", "log_odds": True},
        {"players": "features", "group": ["labs=glucose,sodium"], "reference": "zeros"},
    ],
)
def test_the_vectors_average_to_the_plain_ranking(model, request_):
    assert_as_plain(model, example_cohort(6, seed=1).drop(columns="deteriorated"), **request_)


def test_a_private_regression_and_a_model_of_windows_are_ranked_too():
    table = example_cohort(120).drop(columns=["glucose", "sodium", "ward"])
    table = table[table.hour < 12]
    windows = seaglass.train(table, **ROLES, architecture="gaf-cnn", epochs=1)
    assert_as_plain(windows, table[table.patient < 4], players="cells")
    table = table.assign(deteriorated=table.lactate / 3)
    public, private = table[table.patient < 30], table[table.patient >= 30]
    regression = seaglass.train(private, **ROLES, public=public, epsilon=20, epochs=1)
    assert_as_plain(regression, table[table.patient < 4], players="cells")


def test_events_and_static_facts_need_no_outcome():
    events, static = recorded(60)
    roles = {"subject": "stay", "time": "hour", "variable": "variable", "every": 2}
    outcome = {"event_time": "onset", "horizon": 3, "ignore": ["died", "patient"]}
    model = seaglass.train(events, static=static, **roles, **outcome, epochs=2, blend=False)
    events, static = recorded(6, seed=1)
    for facts in (static, static.drop(columns=["onset", "died"])):
        assert_as_plain(model, events, facts, players="cells")


def test_a_unit_changes_no_other_vector_and_moves_the_sums_by_at_most_one(model):
    table = example_cohort(5, seed=2).astype({"lactate": object}).assign(home=lambda t: t.patient)
    before = vectors_of(model, table, "home").to_numpy()
    one = table[table.patient == 1].assign(patient=9, home=9)
    additions = [
        one.assign(lactate=1e29, blood_pressure=-1e29, ward="unheard of"),
        one[:1].assign(lactate="text"),
        pd.concat([one] * 12).assign(hour=lambda t: np.arange(len(t)) * 1e28 / len(t)),
        pd.concat([one.assign(patient=patient) for patient in (1, 2, 10, 11)]),
    ]
    for added in additions:
        after = vectors_of(model, pd.concat([added, table], ignore_index=True), "home").to_numpy()
        assert len(after) == len(before) + 1
        np.testing.assert_array_equal(after[:-1], before)
        assert 0.9 < np.linalg.norm(exact_sums(after, 1e-6) - exact_sums(before, 1e-6)) <= 1
    fewer = vectors_of(model, table[table.patient != 1], "home").to_numpy()
    np.testing.assert_array_equal(fewer, before[1:])


def test_a_subject_that_fails_is_left_out_alone(model, monkeypatch):
    table = example_cohort(4, seed=3)
    before, of_subject = vectors_of(model, table), Effects.of_subject
    outcomes = iter([lambda: 1 / 0, lambda: np.nan, lambda: 1, lambda: 1])
    monkeypatch.setattr(Effects, "of_subject", lambda *a: of_subject(*a) * next(outcomes)())
    np.testing.assert_array_equal(vectors_of(model, table), before[2:])


def test_no_vector_adds_more_than_one():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(300, 4)) ** 9 * 10.0 ** rng.integers(-200, 200, (300, 1))
    for vector in [*vectors, [np.nan] * 4, [np.inf, 0, 0, 0], [1e308] * 4, [0] * 4, [9, 0, 0, 0]]:
        with np.errstate(over="ignore"):
            assert np.linalg.norm(exact_sums(np.array([vector], float), 0.3)) <= 1


@pytest.mark.parametrize("flaw", [1, 30])
def test_an_audit_stays_below_epsilon_unless_the_noise_is_too_small(flaw):
    claimed = sums_mechanism(2, 1e-5)
    used = claimed.model_copy(update={"noise": claimed.noise / flaw})
    others, canary = np.full((5, 2), 0.1), np.array([[100.0, 0]])

    def release(present):
        vectors = np.vstack([others, *[canary] * present])
        return noisy_sums(vectors, 1, used) @ exact_sums(canary, 1)

    found = audit_sum(release, [claimed], 1e-5, canaries=400, guesses=100)
    assert (found.lower_bound > found.claimed_epsilon) == (flaw > 1)


@pytest.mark.parametrize("epsilon", [0.3, 3, 100])
def test_the_intervals_cover_the_population_s_means(epsilon):
    rng, means = np.random.default_rng(0), np.array([0.2, 0.1, 0.02, 0])
    mechanism, covered = sums_mechanism(epsilon, 1e-5), []
    for _ in range(150):
        exact = exact_sums(means * rng.gamma(4, 0.25, (1000, 4)), 1)
        noisy = rng.normal(exact, mechanism.noise)
        table = Ranking.of(noisy, list("abcd"), 1, mechanism).table.sort_values("player")
        covered.append((table.low <= means) & (means <= table.high))
    assert 0.93 < np.mean(covered) < 0.995


def test_a_run_spends_its_epsilon_and_a_retry_draws_nothing(monkeypatch):
    vectors, draws = np.tile([0.1, 0.3, 0.2], (3000, 1)), {}

    def ranked():
        run = PrivateRun(1, 1e-5, draws=draws)
        return run, rank(run, len(vectors), lambda: vectors, list("abc"), usual=0.3)

    run, first = ranked()
    assert 0.999 < epsilon_of(run.mechanisms, 1e-5) <= 1
    assert first.table.player.tolist() == list("bca") and first.places.worst.tolist() == [1, 2, 3]
    assert first.table.mean_abs_shap.tolist() == pytest.approx([0.3, 0.2, 0.1], abs=0.02)
    monkeypatch.delattr(sums, "add_noise")
    pd.testing.assert_frame_equal(ranked()[1].table, first.table)


def test_a_table_of_nobody_pays_only_for_counting(monkeypatch):
    monkeypatch.setattr("seaglass.privacy.size.add_noise", lambda count, mechanism: count)
    with pytest.raises(InputError, match=r"perhaps none.*ε = 0\.12"):
        rank(PrivateRun(1, 1e-5), 0, pytest.fail, ["a"], usual=1)
