"""How torch calls its recurrent operations. A failure here means that it has changed."""

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence
from torch.overrides import TorchFunctionMode

from seaglass import explain
from seaglass.attribution.recurrent.operations import CELLS, KINDS, Operation, UnknownOperationError
from tests.attribution import zoo


class Decoding(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if func in KINDS or func in CELLS:
            self.operation, self.result = Operation.decode(func, args), result
        return result


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
@pytest.mark.parametrize("layout", ["packed", "batch first", "steps first"])
@pytest.mark.parametrize("bidirectional", [False, True])
def test_torch_calls_layers_as_we_decode_them(kind, layout, bidirectional):
    layer = kind(2, 3, 4, batch_first=layout == "batch first", bidirectional=bidirectional)
    x = torch.ones(5, 5, 2)
    with Decoding() as seen:
        layer(pack_padded_sequence(x, [5, 4, 3, 2, 1]) if layout == "packed" else x)
    found = seen.operation
    assert (found.depth, found.bidirectional) == (4, bidirectional)
    assert found.batch_first == (layout == "batch first")
    assert (found.batch_sizes is not None) == (layout == "packed")
    assert list(map(id, found.weights)) == list(map(id, layer.parameters()))
    torch.testing.assert_close(found.run(found.state), seen.result)


@pytest.mark.parametrize("kind", [nn.LSTMCell, nn.GRUCell, nn.RNNCell])
@pytest.mark.parametrize("bias", [False, True])
def test_torch_calls_cells_as_we_decode_them(kind, bias):
    with Decoding() as seen:
        kind(2, 3, bias)(torch.ones(5, 2))
    layer = seen.operation.as_layer()
    h = seen.result[0] if kind is nn.LSTMCell else seen.result
    torch.testing.assert_close(layer.run(layer.state)[1][0], h)


def test_an_unknown_call_does_not_blame_the_model(monkeypatch):
    decode = Operation.decode
    monkeypatch.setattr(Operation, "decode", lambda func, args: decode(func, (*args, "new")))
    with pytest.raises(UnknownOperationError, match="Your model is not at fault"):
        explain(zoo.build("gru", 2), zoo.normal(2, 3, 2))
