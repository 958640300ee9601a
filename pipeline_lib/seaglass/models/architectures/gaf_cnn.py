"""A convolutional network on the Gramian angular fields of a window."""

from typing import ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from seaglass.candles.gaf import culr_images, gaf
from seaglass.errors import InputError
from seaglass.models.architectures.contract import FixedEncoding, Optimisation, Range
from seaglass.models.architectures.sizes import Sizes
from seaglass.settings import Design

LARGEST_SIDE = 32  # a longer window is averaged down to this many steps
MOST_COMPARED = 8  # past this many channels, each is compared with its own last value only


class GafCnn(FixedEncoding):
    """Raw windows (batch, steps, channels) to logits (batch, outputs).

    Our recipe sees a window's shape and, if it is `sized`, its size. The paper's sees no size.
    """

    search_space: ClassVar[dict[str, Range]] = {"hidden": Range(8, 64, log=True)}

    def __init__(
        self,
        steps: int,
        channels: int,
        outputs: int,
        hidden: int | None = None,
        recipe: str = "seaglass",
        sized: bool = True,
    ) -> None:
        super().__init__()
        side, filters = min(steps, LARGEST_SIDE), hidden or 16
        self.contrasts: Contrasts | None = None
        self.sizes: Sizes | None = None
        if recipe == "paper":
            if channels != 4 or steps < 3:
                raise InputError(
                    "The paper's recipe needs three or more bars of open, high, low and close, "
                    f"not {steps} steps of {channels} channels. Use the recipe 'seaglass'."
                )
            self.layers = nn.Sequential(
                nn.Conv2d(channels, filters, 2),
                nn.ReLU(),
                nn.Conv2d(filters, filters, 2, stride=2, padding=1),  # or it skips the last bar
                nn.ReLU(),
                nn.Flatten(),
                nn.Linear(filters * ((side + 1) // 2) ** 2, 256),
                nn.ReLU(),
                nn.Linear(256, outputs),
            )
        else:
            self.contrasts = Contrasts(channels)
            series, patches = len(self.contrasts.scale), (side + 1) // 2
            shape = nn.Sequential(nn.Conv2d(series, filters, 2, stride=2), nn.Tanh(), nn.Flatten())
            if sized:
                self.sizes, self.revision = Sizes(steps), 1
                dense = nn.Linear(filters * patches**2 + Sizes.WIDTH, outputs)
                self.layers = ShapeAndSize(shape, dense, (series, 2 * patches, 2 * patches))
            else:
                self.layers = shape.append(nn.Linear(filters * patches**2, outputs))

    @classmethod
    def build(
        cls, design: Design, inputs: int, outputs: int, steps: int | None, dropout: float
    ) -> Self:
        """16 filters by default. It has no dropout."""
        assert steps is not None
        return cls(steps, inputs, outputs, design.hidden, design.recipe)

    @classmethod
    def rebuild(
        cls, design: Design, inputs: int, outputs: int, steps: int | None, revision: int
    ) -> Self:
        """Revision 0 sees no size."""
        assert steps is not None
        return cls(steps, inputs, outputs, design.hidden, design.recipe, sized=revision > 0)

    @classmethod
    def optimisation(cls, design: Design) -> Optimisation:
        """The paper's recipe has the paper's optimiser."""
        if design.recipe == "paper":
            return Optimisation("momentum", learning_rate=0.01, decay=0, batch_size=100)
        return Optimisation()

    def adapt(self, x: Tensor) -> None:
        """Fit the encoding's scales to these windows. It needs no labels, and is optional."""
        if self.contrasts is not None:
            self.contrasts.adapt(_shorten(x))
        if self.sizes is not None:
            self.sizes.adapt(x)

    def encode(self, x: Tensor) -> Tensor:
        """Each window's images (batch, series, side, side), or those in a row with its sizes."""
        if self.contrasts is None:
            return culr_images(_shorten(x))
        # The root puts each contrast itself on its image's diagonal, and keeps the image centred.
        images = gaf(((1 + self.contrasts(_shorten(x))) / 2).sqrt())
        return images if self.sizes is None else torch.cat([images.flatten(1), self.sizes(x)], 1)


class ShapeAndSize(nn.Module):
    """A window's images pass through `shape`, and its sizes join them at the `dense` layer."""

    def __init__(self, shape: nn.Module, dense: nn.Linear, images: tuple[int, int, int]) -> None:
        super().__init__()
        self.shape, self.dense, self.images = shape, dense, images

    def forward(self, encoded: Tensor) -> Tensor:
        """Logits (batch, outputs)."""
        pixels, sizes = encoded.tensor_split([-Sizes.WIDTH], 1)
        return self.dense(torch.cat([self.shape(pixels.unflatten(1, self.images)), sizes], 1))


class Contrasts(nn.Module):
    """Windows to series in (−1, 1): how each value compares with those of its step and the last.

    Scaled levels hide small differences, and a network needs many examples to find them again.
    """

    pairs: Tensor
    scale: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        # Positions in [the last step's channels, this step's channels].
        if channels <= MOST_COMPARED:
            pairs = [(other, c) for c in range(channels, 2 * channels) for other in range(c)]
        else:
            pairs = [(c, c + channels) for c in range(channels)]
        self.register_buffer("pairs", torch.tensor(pairs).T, persistent=False)
        self.register_buffer("scale", torch.ones(len(pairs), 1))

    def adapt(self, x: Tensor) -> None:
        """Scale each contrast by its mean size in these windows."""
        typical = self._differences(x).abs().nanmean((0, 2))[:, None]
        self.scale.copy_(torch.where(typical > 0, typical, 1))

    def forward(self, x: Tensor) -> Tensor:
        """(batch, pairs, steps), padded to an even number of steps."""
        steps = x.shape[1]
        # The prediction is made at the window's end, so older steps start with less weight.
        age = torch.arange(steps, 0, -1, device=x.device)
        squashed = functional.softsign(4 * self._differences(x) / self.scale) / age
        return functional.pad(squashed, (steps % 2, 0))  # whole 2 × 2 patches

    def _differences(self, x: Tensor) -> Tensor:
        """(batch, pairs, steps), in units of the window's mean difference."""
        now = x.mT
        values = torch.cat([torch.cat([now[..., :1], now[..., :-1]], -1), now], 1)
        differences = values[:, self.pairs[1]] - values[:, self.pairs[0]]
        typical = differences.abs().mean((1, 2), keepdim=True)
        return differences / typical.masked_fill(typical == 0, 1)


def _shorten(x: Tensor) -> Tensor:
    if x.shape[1] <= LARGEST_SIDE:
        return x
    return functional.adaptive_avg_pool1d(x.mT, LARGEST_SIDE).mT
