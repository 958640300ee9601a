"""DP-SGD's default network: a linear fit on summaries, and a recurrent layer where ε allows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import seaglass
from seaglass import Model
from seaglass.data.columns import Label
from seaglass.models.architectures.blend import Blend
from seaglass.models.networks import logits_of
from seaglass.models.seeding import seeded
from seaglass.models.supervised import WARM_UP, WINDOW
from seaglass.privacy.accounting.mechanisms import SampledGaussian
from seaglass.privacy.dp_sgd.basis import Basis, bounded_sum, mean_from
from seaglass.privacy.dp_sgd.descent import descend
from seaglass.privacy.dp_sgd.examples import ExampleSampler, Units
from seaglass.privacy.dp_sgd.linear import Linear, Sampling
from seaglass.privacy.dp_sgd.losses import Separable
from seaglass.privacy.dp_sgd.pieces import LAST_ROWS, LabelledRows, Pieces
from seaglass.privacy.dp_sgd.plan import DpSgdPlan
from seaglass.settings import Design
from tests.architectures import INPUTS, neighbours, sequences_of

ROLES = {"subject": "id", "time": "t", "label": "y"}
CLIP = 0.01
EVERYONE = SampledGaussian(purpose="one step", noise=0, rate=1, repeats=1)
ONE_STEP = DpSgdPlan(EVERYONE, divisor=1, epochs=1, clip=CLIP, optimiser="sgd", learning_rate=1)


def table(subjects, label, seed=0):
    a, b = np.random.default_rng(seed).normal(size=(2, 2 * subjects))
    ids = np.arange(subjects).repeat(2)
    return pd.DataFrame({"id": ids, "t": [0, 1] * subjects, "a": a, "b": b, "y": label(a, b)})


def timed(sequences):
    steps = np.concatenate([np.arange(length) for length in sequences.lengths])
    return replace(sequences, time=steps.astype("f"))


def parts(by_subject):
    """A blend with weights in every member, a basis for it, and a linear fit that has not begun."""
    label = Label(name="y", task="multiclass", by_subject=by_subject, classes=list("abc"))
    with seeded(0):
        blend = Blend.build(Design(hidden=4), INPUTS, 3, None, 0).eval()
    sampling = Sampling(blend, label, rows=4, usual_length=3)
    x, y = sampling.features(timed(sequences_of([5] * 30)), lambda rows: rows)
    basis = Basis.whitening(x.flatten(0, 1), y[..., 1].flatten(), outputs=3, most=8)
    return sampling, basis, Linear(8 + 3, label, ONE_STEP, kept=0.5)


@pytest.mark.parametrize("by_subject", [True, False])
def test_a_subject_moves_a_step_of_the_linear_fit_by_at_most_the_clip(by_subject):
    sampling, basis, linear = parts(by_subject)

    def step(cohort):
        units = Units(np.arange(len(cohort)))
        subjects = ExampleSampler(*sampling.features(timed(cohort), basis), units)
        after = descend(linear, subjects, Separable(linear.losses), ONE_STEP)
        return torch.nn.utils.parameters_to_vector(after.parameters()).detach()

    with_it, without, alone = map(step, neighbours("gru", 0, classes=3, by_subject=by_subject))
    assert alone.norm() == pytest.approx(CLIP, rel=1e-3)
    assert (with_it - without - alone).norm() <= CLIP * 0.001


def test_the_blend_gives_what_the_linear_fit_was_trained_to():
    sampling, basis, linear = parts(by_subject=True)
    with seeded(1):
        linear.layer.reset_parameters()
    linear.speed, cohort = 3, timed(sequences_of([1, 1, 1], seed=1))
    x, y = sampling.features(cohort, basis)
    expected = (linear(x) + 0.5 * y[..., 2:])[:, -1]
    found = logits_of(linear.added_to(sampling.blend, basis), cohort)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_a_unit_adds_a_length_of_at_most_one_to_the_sums_behind_the_mean():
    features = torch.rand(200, 30, generator=torch.Generator().manual_seed(0)) / 2
    torch.testing.assert_close(mean_from(bounded_sum(features), noise=0), features.mean(0))
    for odd in (0, 5, -1e30, torch.inf, torch.nan):
        more = torch.cat([features, torch.full((1, 30), odd)])
        assert (bounded_sum(more) - bounded_sum(features)).norm() <= 1 + 1e-9


def test_a_schema_alone_gives_a_model_that_is_saved_and_explained(tmp_path):
    schema = {
        "label": {"per": "step", "classes": [False, True]},
        "numbers": {"a": [-2, 2], "b": [-2, 2]},
    }
    private, new = (table(n, lambda a, b: a > 1, seed=n) for n in (1000, 100))
    model = seaglass.train(private, **ROLES, epsilon=4, schema=schema)
    assert model.guarantee.recomputed_epsilon() == model.guarantee.epsilon <= 4
    model.save(tmp_path)
    model = Model.load(tmp_path)
    assert ((model.predict(new).prediction > 0.5) == new.y).mean() > 0.92
    sizes = model.explain(new.head(20)).attributions.groupby("feature").shap.std()
    assert sizes["a"] > 2 * sizes["b"]


def test_a_label_that_is_not_additive_is_learnt_where_epsilon_allows():
    private, test = (table(n, lambda a, b: a * b > 0, seed=n) for n in (2000, 200))
    model = seaglass.train(private, **ROLES, epsilon=8, test=test)
    assert model.scores["test_auc"] > 0.8
    assert 7.9 < model.guarantee.recomputed_epsilon() <= 8


def test_without_blend_the_network_is_the_recurrent_layer_alone():
    private, test = (table(n, lambda a, b: a > 0, seed=n) for n in (300, 20))
    assert not seaglass.train(private, **ROLES, epsilon=8, test=test, blend=False, epochs=1).timed


def test_a_long_subject_gives_a_bounded_piece_that_has_labels():
    cohort = sequences_of([3, 5000, WINDOW], by_subject=False)
    cohort.x[:, 0] = np.arange(len(cohort.x))
    cohort.y[100:4000] = np.nan
    cut, firsts = Pieces(cohort, by_subject=False), set()
    for _ in range(50):
        pieces = cut(cohort, np.arange(3))
        assert pieces.lengths.tolist() == [3, WINDOW, WINDOW]
        np.testing.assert_array_equal(pieces.take([0, 2]).y, cohort.take([0, 2]).y)
        long = pieces.take([1])
        rows = long.x[:, 0].astype(int)
        warm = WARM_UP * (rows[0] > 3)
        assert rows[0] >= 3 and rows[-1] < 5003 and (np.diff(rows) == 1).all()
        assert np.isnan(long.y[:warm]).all() and not np.isnan(long.y).all()
        np.testing.assert_array_equal(long.y[warm:], cohort.y[rows[warm:]])
        firsts.add(rows[0])
    assert len(firsts) > 20
    last = Pieces(cohort, by_subject=True)(cohort, np.array([1]))
    np.testing.assert_array_equal(last.x[:, 0], np.arange(5003 - LAST_ROWS, 5003))


def test_a_subject_without_labels_borrows_no_row_of_another():
    cohort = sequences_of([2, 3, 2])
    cohort.y[2:6] = np.nan
    found = LabelledRows(cohort).at(np.arange(3)[:, None], np.array([0, 0.99]))
    assert found.tolist() == [[0, 1], [4, 4], [6, 6]]
