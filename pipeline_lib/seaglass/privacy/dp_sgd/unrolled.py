"""Torch's recurrent layers, step by step, so that the gradient at their gates can be read."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

State = tuple[Tensor, ...]  # the hidden state, then an LSTM's cell state
Tap = Callable[[Tensor, Tensor, Tensor, Tensor | None], None]  # output, input, weight, bias


def unrolled(
    layer: nn.RNNBase, tap: Tap, x: Tensor, hx: Tensor | State | None = None
) -> tuple[Tensor, Tensor | State]:
    """What `layer(x, hx)` gives. `tap` is told of each affine map, over all steps at once."""
    if not isinstance(x, Tensor) or layer.proj_size:
        raise NotImplementedError("packed sequences and projections are not unrolled")
    is_lstm, directions = layer.mode == "LSTM", 1 + layer.bidirectional
    x = x.transpose(0, 1).contiguous() if layer.batch_first else x
    if hx is None:
        zeros = x.new_zeros(layer.num_layers * directions, x.shape[1], layer.hidden_size)
        hx = (zeros, zeros) if is_lstm else zeros
    starts = list(zip(*((hx,) if isinstance(hx, Tensor) else hx), strict=True))
    ends = []
    for depth in range(layer.num_layers):
        if depth:
            x = functional.dropout(x, layer.dropout, layer.training)
        outputs = []
        for backwards in range(directions):
            index = depth * directions + backwards
            steps = x.flip(0) if backwards else x
            states, end = _sweep(layer.mode, layer.all_weights[index], tap, steps, starts[index])
            outputs.append(states.flip(0) if backwards else states)
            ends.append(end)
        x = torch.cat(outputs, dim=2) if layer.bidirectional else outputs[0]
    final = tuple(torch.stack(part) for part in zip(*ends, strict=True))
    x = x.transpose(0, 1) if layer.batch_first else x
    return x, final if is_lstm else final[0]


def _sweep(mode: str, weights: list, tap: Tap, x: Tensor, state: State) -> tuple[Tensor, State]:
    """One layer in one direction, over x (steps, batch, inputs)."""
    input_weight, hidden_weight, *biases = weights
    input_bias, hidden_bias = biases or (None, None)
    from_input = functional.linear(x, input_weight, input_bias)
    if mode == "GRU":  # its reset gate scales the hidden side alone, which so needs its own tap
        bias = x.new_zeros(()) if hidden_bias is None else hidden_bias
        offsets = bias.detach().expand_as(from_input).requires_grad_()
    else:
        offsets = from_input if hidden_bias is None else from_input + hidden_bias
    hidden, transposed = [state[0]], hidden_weight.T.contiguous()
    for step_input, offset in zip(from_input, offsets, strict=True):
        state = _cell(mode, step_input, torch.addmm(offset, state[0], transposed), state)
        hidden.append(state[0])
    states = torch.stack(hidden)
    if from_input.requires_grad:
        tap(from_input, x, input_weight, input_bias)
    tap(offsets, states[:-1], hidden_weight, hidden_bias)
    return states[1:], state


def _cell(mode: str, from_input: Tensor, gates: Tensor, state: State) -> State:
    if mode == "LSTM":
        enter, forget, candidate, leave = gates.chunk(4, dim=1)
        cell = forget.sigmoid() * state[1] + enter.sigmoid() * candidate.contiguous().tanh()
        return leave.sigmoid() * cell.tanh(), cell
    if mode == "GRU":
        width = state[0].shape[1]
        (input_gates, input_new), (hidden_gates, hidden_new) = (
            side.split([2 * width, width], dim=1) for side in (from_input, gates)
        )
        reset, keep = (input_gates + hidden_gates).sigmoid().chunk(2, dim=1)
        candidate = torch.addcmul(input_new, reset, hidden_new).tanh()
        return (torch.lerp(candidate, state[0], keep),)
    return (gates.tanh() if mode == "RNN_TANH" else gates.relu(),)
