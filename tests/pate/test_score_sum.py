"""The sum of scores: its sensitivity, its noise, its teachers, and when it is the default."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import seaglass
from seaglass import InputError, Model
from seaglass.data.example import example_cohort
from seaglass.models.summaries import summaries
from seaglass.privacy.accounting.epsilon import epsilon_of
from seaglass.privacy.audit import audit_sum
from seaglass.privacy.inputs.public import Public
from seaglass.privacy.inputs.sources import read_private
from seaglass.privacy.pate import linear
from seaglass.privacy.pate.options import Ensemble
from seaglass.privacy.pate.plan import plan_pate
from seaglass.privacy.pate.score_sum import SENSITIVITY, ScoreSum, centred, exact_sum
from seaglass.privacy.start import untrained_model
from seaglass.settings import Columns, Design, ReadOptions

ROLES = {"subject": "patient", "time": "hour", "label": "deteriorated"}


@given(st.data(), st.integers(1, 6), st.integers(1, 3))
@settings(max_examples=100, derandomize=True, deadline=None)
def test_no_teacher_moves_the_sum_by_more_than_is_priced(data, questions, outputs):
    first, other, *rest = (data.draw(arrays(float, (questions, outputs))) for _ in range(4))
    for prepare in centred, np.copy:
        for changed in other, -first:
            before, after = (exact_sum(map(prepare, [one, *rest])) for one in (first, changed))
            assert np.linalg.norm(after - before) <= ScoreSum.of(3, 1, 1).answers.changed ** 0.5


def test_the_bound_is_reached_and_a_useless_teacher_adds_nothing():
    scores = np.random.default_rng(0).normal(size=(50, 3))
    moved = exact_sum([centred(1e200 * scores)]) - exact_sum([centred(-1e-200 * scores)])
    assert np.linalg.norm(moved) == pytest.approx(SENSITIVITY, rel=1e-5)
    for useless in np.full((7, 2), [0.1, 0.7]), np.array([[1.0], [np.inf]]), scores * np.nan:
        assert not exact_sum([centred(useless)]).any()


def test_an_audit_stays_below_epsilon_unless_the_noise_is_too_small():
    priced = plan_pate(100, 2, 2, 1e-5, Ensemble(aggregator="scores")).vote
    assert 1.98 < epsilon_of(priced.mechanisms, 1e-5) <= 2
    assert priced.answer([np.zeros(4000)]).std() == pytest.approx(priced.answers.noise, rel=0.07)

    def bound(drawn):
        def release(present):  # the canary turns its teacher right round
            return drawn.answer([centred(np.array([[1e9], [-1e9]]) * (present - 0.5))])[:, 0] @ [
                1,
                -1,
            ]

        return audit_sum(release, priced.mechanisms, 1e-5, canaries=400, guesses=100).lower_bound

    assert bound(priced) < 2 < bound(ScoreSum.of(2, 2, priced.answers.noise / 20))


@pytest.fixture(scope="module")
def taught():
    """A basis, its public rows, and a private table."""
    public = Public.of(Columns(**ROLES), ReadOptions(), public=example_cohort(80, seed=1))
    blend, rows = untrained_model(public, Design(), 0, blend=True).network, public.rows
    basis = linear.Basis.of(blend, public.schema.label, rows, rows.ends - 1)
    return basis, rows, read_private(example_cohort(60), public, None).sequences


def test_a_linear_teacher_gives_the_scores_of_a_ridge_regression(taught):
    basis, public, private = taught
    asked, own = (summaries(basis.blend, s, s.ends - 1).double().numpy() for s in (public, private))
    asked, own = ((each - asked.mean(0)) / basis.spread for each in (asked, own))
    covariance = asked.T @ asked / len(asked)
    penalty = linear.RIDGE * covariance.trace() * np.eye(len(covariance))
    y = np.eye(2)[private.y[private.ends - 1].astype(int)]
    slow = asked @ np.linalg.solve(covariance + penalty, own.T @ (y - y.mean(0)))
    to_scores = asked @ basis.rotation / basis.variances**0.5
    np.testing.assert_allclose(to_scores @ basis.teacher(private), slow, atol=1e-4)


@pytest.mark.parametrize("value", [3.0, 1e38, np.nan])
def test_a_subject_changes_one_linear_teacher(taught, value):
    basis, _, private = taught
    x, assigned = private.x.copy(), np.arange(len(private)) % 3
    x[private.rows_of([1])] = value
    without = np.delete(np.arange(len(private)), 1)
    with np.errstate(all="ignore"):
        after = np.array([*basis.teachers(replace(private, x=x), assigned, 4)])
    before = np.array([*basis.teachers(private.take(without), assigned[without], 4)])
    assert (before != after).any((1, 2)).tolist() == [False, not np.isnan(value), False, False]
    assert np.linalg.norm(exact_sum(after) - exact_sum(before)) <= SENSITIVITY


@pytest.mark.parametrize(
    ("size", "classes", "recurrent", "given", "expected"),
    [
        (3_000, 2, True, {}, (ScoreSum, True)),
        (3_000, 8, True, {}, (ScoreSum, True)),
        (3_000, 2, True, {"teacher_kind": "network"}, (ScoreSum, False)),
        (3_000, 2, True, {"aggregator": "gnmax"}, (None, False)),
        (10**6, 2, True, {}, (ScoreSum, False)),
        (3_000, 0, False, {}, (ScoreSum, False)),
        (7_500, 2, False, {}, (None, False)),
        (7_500, 8, False, {}, (None, False)),
    ],
)
def test_the_default_follows_from_public_facts(size, classes, recurrent, given, expected):
    plan = plan_pate(size, 1000, 3, 1e-5, Ensemble(**given), classes, recurrent)
    assert (ScoreSum if isinstance(plan.vote, ScoreSum) else None, plan.linear) == expected


def cohort(subjects, seed, task, by_step=False):
    """Its label follows from the level of the lactate."""
    table = example_cohort(subjects, seed=seed)[["patient", "hour", "lactate", "ward"]]
    rng = np.random.default_rng(seed)
    level = rng.normal(size=len(table))
    if not by_step:
        level = rng.normal(size=subjects + 1)[table.patient.factorize()[0]]
    labels = {
        "binary": level > 1.3,
        "multiclass": np.array(list("abc"))[np.digitize(level, [-0.5, 0.5])],
        "regression": 100 + 20 * level,
    }
    return table.assign(lactate=level + rng.normal(0, 0.1, len(table)), deteriorated=labels[task])


@pytest.mark.parametrize(
    ("task", "by_step", "score", "least"),
    [
        ("binary", False, "auc", 0.95),
        ("binary", True, "auc", 0.95),
        ("multiclass", False, "accuracy", 0.75),
        ("regression", True, "r2", 0.8),
    ],
)
def test_linear_teachers_teach_every_task(task, by_step, score, least, tmp_path):
    private, public, test = (cohort(n, n, task, by_step) for n in (1000, 150, 200))
    tables = {"public": public.drop(columns="deteriorated"), "test": test}
    model = seaglass.train(private, **ROLES, **tables, method="pate", epsilon=8)
    assert model.scores[f"test_{score}"] > least
    assert 7.9 < model.guarantee.epsilon <= 8
    model.save(tmp_path / "model")
    assert Model.load(tmp_path / "model").predict(test).equals(model.predict(test))


def test_labelled_public_rows_teach_what_the_private_ones_cannot():
    private, public, test = (cohort(n, n, "binary") for n in (300, 200, 150))
    private = private.assign(deteriorated=private.patient % 8 == 0)
    model = seaglass.train(private, **ROLES, public=public, test=test, method="pate", epsilon=2)
    assert "Pre-trained on 200" in model.summary and model.scores["test_auc"] > 0.9


@pytest.mark.parametrize(
    ("task", "chosen", "message"),
    [
        ("regression", {"aggregator": "lnmax"}, "vote on classes"),
        ("binary", {"teacher_kind": "linear", "aggregator": "gnmax"}, "Linear teachers"),
        ("binary", {"teacher_kind": "linear", "architecture": "transformer"}, "Linear teachers"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(task, chosen, message):
    private, public = cohort(5, 0, task), cohort(60, 1, task)
    with pytest.raises(InputError, match=message):
        seaglass.train(private, **ROLES, public=public, method="pate", epsilon=1, **chosen)
