"""The model that a private method starts from."""

import numpy as np
import pandas as pd
import pytest
import torch

from seaglass.models.networks import logits_of
from seaglass.models.scores import scores
from seaglass.models.summaries import add_linear, summaries
from seaglass.privacy.inputs.public import Public
from seaglass.privacy.start import starting_model
from seaglass.settings import Columns, Design, ReadOptions

COLUMNS = Columns(subject="id", time="t", label="y")


def table(seed, subjects=60):
    a = np.random.default_rng(seed).normal(size=subjects).repeat(2)
    return pd.DataFrame(
        {"id": np.arange(subjects).repeat(2), "t": [0, 1] * subjects, "a": a, "y": a > 0}
    )


def known(public, test):
    return Public.of(COLUMNS, ReadOptions(), public=public, test=test)


@pytest.mark.parametrize("blend", [True, False])
def test_labelled_public_subjects_pretrain_the_network(blend):
    public = known(table(0), table(1))
    model = starting_model(public, Design(), 0, blend)
    assert scores(model.network, public.test, public.schema.label)["auc"] > 0.95
    assert "60 labelled" in model.summary and np.isnan(public.rows.y).all()


def test_the_test_tables_subjects_are_never_trained_on_even_if_they_are_public_too():
    test = table(1)
    assert known(test, test).labelled is None
    assert len(known(test, test[test.id < 20].astype({"id": float})).labelled) == 40
    public = known(table(0).drop(columns="y"), test)
    assert not logits_of(starting_model(public, Design(), 0, blend=True).network, public.test).any()


def test_a_linear_fit_on_the_summaries_goes_into_the_blend():
    public = known(table(0).drop(columns="y"), table(1))
    blend = starting_model(public, Design(), 0, blend=True).network
    features = summaries(blend, public.test, np.arange(120))
    weights = torch.randn(features.shape[1], 1, generator=torch.Generator().manual_seed(0))
    for _ in range(2):
        add_linear(blend, weights, torch.ones(1))
    expected = 2 * (features @ weights + 1)
    torch.testing.assert_close(logits_of(blend, public.test), expected, atol=1e-4, rtol=1e-4)
