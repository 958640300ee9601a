"""Several networks of one shape, run as one. Inputs and logits are (batch, networks, ...)."""

import copy
from collections.abc import Iterator

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.func import functional_call, stack_module_state, vmap

from seaglass.data.sequences import Sequences
from seaglass.models.architectures.recurrent import is_recurrent
from seaglass.models.networks import parts_of_batch


class Stack:
    """Each network keeps its own weights, buffers and dropout masks. Those given are unchanged."""

    def __init__(self, networks: list[nn.Module]) -> None:
        self.network = copy.deepcopy(networks[0])
        self.state = stack_module_state(networks)
        self.weights = list(self.state[0].values())

    def __call__(self, x: Tensor, shared: bool = False) -> Tensor:
        """A `shared` input has no axis for the networks."""

        def one(state: tuple, x: Tensor) -> Tensor:
            return functional_call(self.network, state, (x,))

        return vmap(one, (0, None if shared else 1), 1, randomness="different")(self.state, x)

    def parts(self, sequences: Sequences, subjects: NDArray) -> Iterator[NDArray]:
        """The whole batch, as a stack's sequences have one length."""
        yield subjects


class Single:
    """A stack of one, for a network that is not `stackable`."""

    def __init__(self, network: nn.Module) -> None:
        self.network = network
        self.weights = list(network.parameters())

    def __call__(self, x: Tensor, shared: bool = False) -> Tensor:
        """The one network's outputs, with an axis for the teachers."""
        return self.network(x if shared else x[:, 0])[:, None]

    def parts(self, sequences: Sequences, subjects: NDArray) -> Iterator[NDArray]:
        """The batch, in the parts that the network can take at once."""
        return (part[:, None] for part in parts_of_batch(self.network, sequences, subjects[:, 0]))


def stackable(network: nn.Module, public: Tensor) -> bool:
    """Whether vmap can run it on a public batch. Recurrent layers are left to train alone."""
    if is_recurrent(network):
        return False
    try:
        Stack([copy.deepcopy(network).train()] * 2)(torch.stack([public, public], dim=1))
    except RuntimeError:
        return False
    return True
