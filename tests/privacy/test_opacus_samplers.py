"""If these fail after an upgrade, Opacus has changed what `opacus_samplers` uses of it."""

import pytest
import torch
from torch import nn

from seaglass.privacy.dp_sgd.opacus_samplers import opacus_rule
from seaglass.privacy.dp_sgd.routes import gradients_of

X = torch.linspace(-1, 2, 24).cos().view(4, 2, 3)


@pytest.mark.parametrize(
    ("layer", "x"),
    [(nn.LayerNorm(3), X), (nn.Embedding(5, 3), torch.arange(8).view(4, 2) % 5), (nn.PReLU(), X)],
    ids=["in its registry", "of tokens", "through its functorch"],
)
def test_opacus_still_gives_each_examples_gradient(layer, x):
    rule, upstream = opacus_rule(layer), X.flip(0)
    expected = gradients_of((layer(x) * upstream).sum((1, 2)), layer)
    found = rule(x, upstream)
    for parameter in layer.parameters():
        torch.testing.assert_close(found[parameter].whole(), expected[parameter].whole())
