"""Several networks of one shape, run as one. Logits are (batch, networks, ...)."""

import copy
from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.func import functional_call, stack_module_state, vmap

from seaglass.data.sequences import Sequences
from seaglass.models.architectures.recurrent import Recurrent, is_recurrent
from seaglass.models.devices import best_device
from seaglass.models.networks import parts_of_batch
from seaglass.privacy.pate.learning import Loss, batch_of
from seaglass.privacy.pate.recurrent_stack import RecurrentStack


class Stack:
    """Each network keeps its own weights, buffers and dropout masks. Those given are unchanged."""

    def __init__(self, networks: list[nn.Module]) -> None:
        self.device = best_device()
        networks = [copy.deepcopy(network).to(self.device) for network in networks]
        self.network, self.state = networks[0], stack_module_state(networks)
        self.weights = list(self.state[0].values())

    @staticmethod
    def fits(shard: Sequences, questions: Sequences) -> bool:
        """Whether all its subjects have the questions' length."""
        return bool((shard.lengths == questions.lengths[0]).all())

    def __call__(self, x: Tensor, axis: int | None = None) -> Tensor:
        """Each network's logits for one input, or for its own along an `axis`."""

        def one(state: tuple, x: Tensor) -> Tensor:
            return functional_call(self.network, state, (x,))

        return vmap(one, (0, axis), 1, randomness="different")(self.state, x.to(self.device)).cpu()

    def losses(self, data: Sequences, subjects: NDArray, loss: Loss) -> Iterator[Tensor]:
        """The total loss of `subjects` (batch, networks), in one part."""
        x, y = batch_of(data, subjects.ravel())
        yield loss(self(x.unflatten(0, subjects.shape), axis=1).flatten(0, 1), y).sum()


class Single:
    """A stack of one, for a network or a shard that fits no other."""

    def __init__(self, network: nn.Module) -> None:
        self.network = network
        self.weights = list(network.parameters())

    def __call__(self, x: Tensor) -> Tensor:
        """The one network's logits, with an axis for the networks."""
        return self.network(x)[:, None]

    def losses(self, data: Sequences, subjects: NDArray, loss: Loss) -> Iterator[Tensor]:
        """The total loss of `subjects` (batch, 1), in the parts that the network takes at once."""
        for part in parts_of_batch(self.network, data, subjects[:, 0]):
            x, y = batch_of(data, part)
            yield loss(self.network(x), y).sum()


AnyStack = Stack | RecurrentStack | Single


def stack_for(network: nn.Module, questions: Sequences) -> type[Stack | RecurrentStack] | None:
    """The kind of stack that can train such networks, if any. Only public rows decide."""
    if type(network) is Recurrent:  # a subclass may have another `forward`
        # Torch's LSTM is one fused kernel, which beats a stack that is mostly padding.
        uneven = questions.lengths.max() > 2 * questions.lengths.mean()
        return None if uneven and isinstance(network.rnn, nn.LSTM) else RecurrentStack
    if is_recurrent(network) or not Stack.fits(questions, questions):
        return None
    public = batch_of(questions, np.zeros(4, int))[0]
    try:
        Stack([copy.deepcopy(network).train()] * 2)(torch.stack([public, public], dim=1), axis=1)
    except RuntimeError:
        return None
    return Stack
