"""Calibration: what one unit can move, and that the predictions come out right."""

import numpy as np
import pytest
import torch
from scipy.special import expit, softmax

from seaglass.data.example import example_cohort
from seaglass.data.sequences import Sequences
from seaglass.models.architectures import ARCHITECTURES
from seaglass.models.architectures.blend import Blend
from seaglass.models.networks import build_network, logits_of
from seaglass.privacy import calibration
from seaglass.privacy.accounting.mechanisms import Gaussian
from seaglass.privacy.audit import audit_sum
from seaglass.privacy.calibration import (
    ROUNDS,
    Reference,
    exact_sums,
    noisy_line,
    sums_of_means,
    units_by_rows,
)
from seaglass.privacy.inputs.public import Public
from seaglass.privacy.inputs.sources import read_private
from seaglass.privacy.options import Privacy
from seaglass.privacy.scored import Scored
from seaglass.privacy.start import untrained_model
from seaglass.privacy.table_run import TableRun
from seaglass.privacy.tested import evaluation_on_test
from seaglass.settings import Columns, Design, ReadOptions

OUTPUTS = {"binary": 1, "multiclass": 4, "regression": 1}


def rounds(noise, many_rows=False):
    return Gaussian(purpose="", noise=noise, repeats=ROUNDS + many_rows)


@pytest.fixture
def seeded_noise(monkeypatch):
    random = np.random.default_rng(0)
    monkeypatch.setattr(
        calibration, "add_noise", lambda sums, m: random.normal(sums, m.noise, np.shape(sums))
    )


@pytest.mark.parametrize("task", OUTPUTS)
def test_one_unit_moves_each_release_by_at_most_one(task):
    random, outputs, moves = np.random.default_rng(0), OUTPUTS[task], []
    for _ in range(100):
        units = np.arange(6).repeat(random.choice([1, 3, 400], 6))
        logits = random.normal(size=(len(units), outputs)) * 10.0 ** random.choice([-2, 0, 1, 30])
        y = random.integers(max(outputs, 2), size=len(units)) * (random.random(6) < 0.7)[units]
        y = y * (random.choice([-1e30, 1.0]) if task == "regression" else 1.0)
        reference = Reference.of(task, random.normal(size=(20, outputs)))
        line, bound = 3 * random.normal(size=1 + outputs), random.choice([1, 16])
        kept = units != random.integers(6)
        pair = Scored(logits, y, units), Scored(logits[kept], y[kept], units[kept])
        moves.append(np.subtract(*(exact_sums(each, reference, line, bound) for each in pair)))
        moved = np.subtract(*(sums_of_means(each.logits, each.units) for each in pair))
        assert np.linalg.norm(moved) <= 1 + 1e-9
        assert np.abs(np.subtract(*(units_by_rows(each, task) for each in pair))).sum() <= 1
    assert np.linalg.norm(moves, axis=1).max() == pytest.approx(1)


@pytest.mark.parametrize("task", OUTPUTS)
@pytest.mark.parametrize(("slope", "level"), [(1, 0), (0.01, 0.3), (3, -2)])
def test_scores_of_any_level_and_scale_become_calibrated(task, slope, level, seeded_noise):
    random, size = np.random.default_rng(1), 6000
    truth = random.normal(size=(size, OUTPUTS[task]))
    if task == "binary":
        truth = 1.4 * truth - 2.4
        y = random.random(size) < expit(truth[:, 0])
    elif task == "multiclass":
        truth = 1.5 * truth - np.arange(4)
        y = (truth + random.gumbel(size=truth.shape)).argmax(1)
    else:
        truth = 0.7 * truth + 0.5
        y = truth[:, 0] + random.normal(0, 0.7, size)
    scores = slope * (truth - truth.mean(0)) + level
    scored = Scored(scores, y.astype(float), np.arange(size))
    scale, shift = noisy_line(scored, Reference.of(task, scores), size, rounds(10))

    assert scale * slope == pytest.approx(1, abs=0.2)
    mean = {"binary": expit, "multiclass": lambda z: softmax(z, 1), "regression": np.array}[task]
    assert mean(scale * scores + shift).mean(0) == pytest.approx(mean(truth).mean(0), rel=0.15)


def test_the_mean_risk_is_that_of_rows_when_long_subjects_have_more_positives(seeded_noise):
    random, size = np.random.default_rng(2), 4000
    long = random.random(size) < 0.1
    lengths = np.where(long, 150, 20)
    units = np.arange(size).repeat(lengths)
    to_end = lengths.cumsum()[units] - np.arange(len(units))
    y = (random.random(size) < np.where(long, 0.9, 0.01))[units] & (to_end <= 14)
    by_unit = (np.bincount(units, y) / lengths).mean()
    assert by_unit < 0.5 * y.mean()

    scores = (y + random.normal(size=len(y)))[:, None]
    reference = Reference.of("binary", scores, 20)
    scale, shift = noisy_line(Scored(scores, y * 1.0, units), reference, size, rounds(15, True))
    assert expit(scale * scores + shift).mean() == pytest.approx(y.mean(), rel=0.1)


def test_long_subjects_whose_risks_outweigh_any_subjects_labels_do_not_raise_the_mean(seeded_noise):
    random, size = np.random.default_rng(3), 4000
    long = random.random(size) < 0.03
    lengths = np.where(long, 300, 30)
    units = np.arange(size).repeat(lengths)
    to_end = lengths.cumsum()[units] - np.arange(len(units))
    y = (random.random(size) < 0.09)[units] & (to_end <= 8)

    scores = (y + 1.3 * long[units] + random.normal(size=len(y)))[:, None]
    reference = Reference.of("binary", scores, 30)
    scale, shift = noisy_line(Scored(scores, y * 1.0, units), reference, size, rounds(5, True))
    assert expit(scale * scores + shift).mean() == pytest.approx(y.mean(), rel=0.1)


def test_a_table_of_nobody_gives_a_finite_line():
    nobody = Scored(np.empty((0, 1)), np.empty(0), np.empty(0, int))
    reference = Reference.of("binary", np.arange(5.0)[:, None])
    assert np.isfinite(np.r_[noisy_line(nobody, reference, 100, rounds(10, True))]).all()


@pytest.mark.parametrize("name", [*ARCHITECTURES, "blend"])
def test_the_line_is_folded_into_every_architecture(name):
    torch.manual_seed(0)
    design = Design(architecture="gru" if name == "blend" else name)
    network = Blend(design, 4, 3, 0) if name == "blend" else build_network(design, 4, 3, 6)
    for weight in network.eval().parameters():
        weight.detach().add_(0.1 * torch.randn_like(weight) * weight.requires_grad)
    time = np.tile(np.arange(6, dtype=np.float32), 2)
    rows = Sequences(torch.randn(12, 4).numpy(), time, np.array([6, 6]), time)
    shift = np.array([1.0, -2, 0.5])
    after = logits_of(calibration.calibrated(network, 2.5, shift), rows)
    np.testing.assert_allclose(after, 2.5 * logits_of(network, rows).numpy() + shift, atol=1e-4)


@pytest.mark.parametrize("noise_kept", [1, 0.05])
def test_an_audit_stays_below_epsilon_unless_noise_is_missing(noise_kept):
    claimed = calibration.calibration_mechanism([], False, 1, 1e-5)
    used = claimed.model_copy(update={"noise": claimed.noise * noise_kept})
    reference = Reference.of("binary", np.arange(5.0)[:, None])
    line = reference.start()
    canary = Scored(np.full((99, 1), -50.0), np.ones(99), np.zeros(99, int))
    nobody = Scored(np.empty((0, 1)), np.empty(0), np.empty(0, int))
    sums = [exact_sums(each, reference, line, 1) for each in (nobody, canary)]

    def release(present):
        return calibration.add_noise([sums[present]] * ROUNDS, used).sum(0) @ sums[1]

    found = audit_sum(release, [claimed], 1e-5, canaries=300, guesses=100)
    assert (found.lower_bound < found.claimed_epsilon) == (noise_kept == 1)


def test_the_test_table_is_scored_by_unit_beside_public_baselines():
    test = example_cohort(80, seed=2).assign(family=lambda rows: rows.patient // 2)
    columns = Columns(subject="patient", time="hour", label="deteriorated")
    sources = {"public": example_cohort(120, seed=1), "test": test, "unit": "family"}
    public = Public.of(columns, ReadOptions(), **sources)
    model = untrained_model(public, Design(), 0)
    found = evaluation_on_test(model, public, 0)
    assert found.resampled == "units" and {"linear", "boosted"} <= set(found.predicted)
    assert "fitted on the labelled rows of the public table" in found.html()


@pytest.mark.parametrize("public", [True, False])
def test_a_run_draws_what_it_pays_for_and_fits_nothing_on_the_test_table(public, monkeypatch):
    drawn = []
    monkeypatch.setattr(calibration, "add_noise", lambda sums, m: drawn.append(m) or sums)
    table = example_cohort(400).assign(deteriorated=lambda rows: rows.index % 10 == 0)
    test = example_cohort(50, seed=2).assign(deteriorated=lambda rows: rows.index % 10 > 0)
    columns = Columns(subject="patient", time="hour", label="deteriorated")
    rows = example_cohort(50, seed=1).drop(columns="deteriorated") if public else None
    known = Public.of(columns, ReadOptions(), public=rows, test=test)
    run = TableRun(Privacy(epsilon=8), known, read_private(table, known, None), b"key")
    model = run.finish(untrained_model(known, Design(), 0), "nothing")

    paid = model.guarantee.mechanisms[-1]
    assert [m.noise for m in drawn] == [
        paid.noise
    ] * paid.repeats and 7.99 < model.guarantee.epsilon <= 8
    assert model.predict(table)["prediction"].mean() == pytest.approx(0.1, rel=0.05)
