"""The compiled backward pass against autograd."""

from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from seaglass.attribution.recurrent import through_time
from seaglass.attribution.recurrent.backward import QuickGradients
from tests.attribution import zoo


def assert_like_autograd(run, inputs, compiled):
    """Each output's gradients, from one forward pass."""
    inputs = [part.requires_grad_() for part in inputs]
    expected, calls, forward = run(*inputs), [], through_time.forward
    with pytest.MonkeyPatch.context() as patch, QuickGradients():
        patch.setattr(through_time, "forward", lambda *given: calls.append(1) or forward(*given))
        actual = run(*inputs)
    assert bool(calls) == compiled
    close = partial(torch.testing.assert_close, atol=2e-5, rtol=1e-4, equal_nan=True)
    close(actual, expected)
    for ours, theirs in zip(actual, expected, strict=True):
        seed = torch.tensor(zoo.normal(*ours.shape, seed=3)).to(ours)
        close(*(torch.autograd.grad(y, inputs, seed, retain_graph=True) for y in (ours, theirs)))


@given(
    layer=st.sampled_from([nn.LSTM, nn.GRU, nn.RNN, partial(nn.RNN, nonlinearity="relu")]),
    sizes=st.tuples(st.integers(1, 20), st.integers(1, 40), st.integers(1, 3)),
    flags=st.fixed_dictionaries(
        dict.fromkeys(["bias", "bidirectional", "batch_first"], st.booleans())
    ),
    shape=st.tuples(st.sampled_from([1, 2, 7, through_time.CHUNK + 3]), st.integers(1, 5)),
    packed=st.booleans(),
)
def test_our_gradients_equal_autograds(layer, sizes, flags, shape, packed):
    torch.manual_seed(0)
    module, (rows, steps), first = layer(*sizes, **flags), shape, flags["batch_first"]
    x = torch.tensor(3 * zoo.normal(*(shape if first else shape[::-1]), sizes[0]))
    layers = sizes[2] * (1 + flags["bidirectional"])
    start = torch.tensor(zoo.normal(2, layers, rows, sizes[1], seed=1))

    def run(x, start):
        x = pack_padded_sequence(x, [steps] * rows, first) if packed else x
        out, last = module(x, tuple(start) if layer is nn.LSTM else start[0])
        out = pad_packed_sequence(out, first)[0] if packed else out
        return [out, *(last if layer is nn.LSTM else [last])]

    assert_like_autograd(run, [x, start], compiled=packed or layer is not nn.LSTM)


def test_a_module_may_write_to_a_layers_output():
    module = nn.GRU(3, 4)
    x = torch.tensor(zoo.normal(5, 2, 3))
    assert_like_autograd(lambda x: [module(x)[0].relu_()], [x], compiled=True)


@pytest.mark.parametrize("case", ["float64", "projections", "ragged", "nan", "computed weights"])
def test_what_our_cell_cannot_run_is_left_to_torch(case):
    module = nn.LSTM(3, 4, proj_size=2 * (case == "projections"))
    x = torch.tensor(zoo.normal(5, 2, 3))
    if case == "float64":
        module, x = module.double(), x.double()
    if case == "nan":
        x[2, 0, 0] = torch.nan

    def run(x):
        given = pack_padded_sequence(x, [5, 3 if case == "ragged" else 5])
        weights = {"bias_ih_l0": x.mean().repeat(16)} if case == "computed weights" else {}
        return [torch.func.functional_call(module, weights, (given,))[1][0]]

    assert_like_autograd(run, [x], compiled=False)
