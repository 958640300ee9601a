"""The transformer's attention, which goes a few steps at a time, against the whole matrix."""

import pytest
import torch

from seaglass.models.architectures.transformer import QUERIES, SLOPES, _attend, _bias
from seaglass.privacy.dp_sgd.clipping import Clipper
from seaglass.privacy.dp_sgd.layerwise import Layerwise
from tests.architectures import INPUTS, network_of


@pytest.mark.parametrize("steps", [1, 7, QUERIES, QUERIES + 1, 2 * QUERIES + 30])
def test_attention_and_its_gradient_equal_the_whole_matrixs(steps):
    generator = torch.Generator().manual_seed(steps)
    given = torch.randn(3, 2, len(SLOPES), steps, 4, generator=generator, requires_grad=True)
    queries, keys, values = given
    back = torch.arange(steps)[:, None] - torch.arange(steps)
    scores = queries @ keys.mT / 2 - torch.tensor(SLOPES)[:, None, None] * back
    expected = scores.masked_fill(back < 0, -torch.inf).softmax(-1) @ values
    found = _attend(queries, keys, values, _bias(steps))
    torch.testing.assert_close(found, expected)
    gradients = (torch.autograd.grad(y.sin().sum(), given) for y in (found, expected))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_dp_sgd_takes_its_fastest_route():
    clipper = Clipper(network_of("transformer", 1), torch.zeros(0, 4, INPUTS))
    assert isinstance(clipper.route, Layerwise)
