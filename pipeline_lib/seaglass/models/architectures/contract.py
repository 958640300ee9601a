"""What training, tuning, saving and the private methods ask of an architecture."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self

import torch
from torch import Tensor, nn

from seaglass.settings import Design, OptimiserKind


class Range(NamedTuple):
    """The values that tuning may give a setting: whole numbers if both ends are `int`."""

    low: float
    high: float
    log: bool = False


class Optimisation(NamedTuple):
    """How a network is trained without privacy, where the user does not say."""

    optimiser: OptimiserKind = "adam"
    learning_rate: float = 3e-3
    decay: float = 0.05
    batch_size: int | None = None  # by default it follows from the number of subjects


class Architecture(nn.Module, ABC):
    """A network from (batch, steps, inputs) to logits, at each step or once a sequence.

    A subclass writes `build` and `forward`, and is listed in `ARCHITECTURES`. It sees padding only
    if it is `causal`, or if its `forward` takes `lengths=None`: each sequence's number of steps,
    or None for a batch without padding. Otherwise a batch holds subjects of one length.
    """

    causal: ClassVar[bool] = False
    """Whether it has an output at each step, which no later step affects. Privacy rests on this,
    so it is not inherited: each class declares it for itself."""
    timed: ClassVar[bool] = False
    """Whether `forward` also takes `time` (batch, steps), since each subject's first row."""
    fixed_length: ClassVar[bool] = False
    """Whether it takes whole windows of one length, as raw numbers, and gives one output for each.
    By default such a window is explained by its steps, against its own mean."""
    search_space: ClassVar[dict[str, Range]] = {}
    """The training settings to tune, besides the learning rate and the batch size."""
    revision: int = 0
    """Which form of the architecture this network has. It is saved, and given to `rebuild`."""

    @classmethod
    @abstractmethod
    def build(
        cls, design: Design, inputs: int, outputs: int, steps: int | None, dropout: float
    ) -> Self:
        """A new network. `steps` is given if the length is fixed. A misfit is an `InputError`."""

    @classmethod
    def rebuild(
        cls, design: Design, inputs: int, outputs: int, steps: int | None, revision: int
    ) -> Self:
        """A network for saved weights. Override it once `build` no longer gives revision 0."""
        return cls.build(design, inputs, outputs, steps, 0)

    @classmethod
    def private_design(cls, design: Design) -> Design:
        """The design with the defaults that suit private training, such as fewer weights."""
        return design

    @classmethod
    def optimisation(cls, design: Design) -> Optimisation:
        """The optimiser and its defaults."""
        return Optimisation()

    def output_layers(self) -> list[nn.Linear]:
        """The layers that the logits are linear in. The first adds its bias straight to them.

        By default it is the last `Linear` that the network made.
        """
        return [[layer for layer in self.modules() if isinstance(layer, nn.Linear)][-1]]

    @torch.no_grad()
    def rescale(self, scale: float, shift: Sequence[float]) -> None:
        """Change the weights so that the logits become `scale` × the logits + `shift`."""
        layers = self.output_layers()
        for parameter in nn.ModuleList(layers).parameters():
            parameter.mul_(scale)
        layers[0].bias.add_(layers[0].bias.new_tensor(shift))


class FixedEncoding(Architecture):
    """Windows pass through `encode`, which learns nothing, and then through `layers`.

    A trainer may therefore encode each window once, and train `layers` alone.
    """

    fixed_length = True
    layers: nn.Module

    def adapt(self, x: Tensor) -> None:
        """Fit the encoding to unlabelled windows. In private training they are public ones."""

    @abstractmethod
    def encode(self, x: Tensor) -> Tensor:
        """The input of `layers` for each window, whatever else is in the batch."""

    def forward(self, x: Tensor) -> Tensor:
        """Logits (batch, outputs)."""
        return self.layers(self.encode(x))
