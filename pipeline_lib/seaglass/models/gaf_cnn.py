"""A convolutional network on the Gramian angular fields of a window."""

import torch
from torch import Tensor, nn

from seaglass.candles.gaf import culr_images, window_images
from seaglass.errors import InputError


class GafCnn(nn.Module):
    """Raw windows (batch, steps, channels) to logits (batch, outputs).

    `encode` learns nothing, so a trainer may apply it once and train `layers` on the result.
    """

    mean: Tensor
    whitening: Tensor

    def __init__(
        self,
        steps: int,
        channels: int,
        outputs: int,
        hidden: int | None = None,
        recipe: str = "seaglass",
    ) -> None:
        super().__init__()
        self.recipe = recipe
        filters = hidden or 16
        if recipe == "paper" and (channels != 4 or steps < 3):
            raise InputError(
                "The paper's recipe needs three or more bars of open, high, low, close."
            )
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("whitening", torch.eye(channels))
        if recipe == "paper":
            self.layers = nn.Sequential(
                nn.Conv2d(4, filters, 2),
                nn.ReLU(),
                nn.Conv2d(filters, filters, 2, stride=2),
                nn.ReLU(),
                nn.Flatten(),
                nn.Linear(filters * ((steps - 1) // 2) ** 2, 256),
                nn.ReLU(),
                nn.Linear(256, outputs),
            )
        else:
            self.layers = nn.Sequential(
                nn.Conv2d(channels, filters, 2, padding=1),
                nn.Tanh(),
                nn.Conv2d(filters, filters, 2, stride=2),
                nn.Tanh(),
                nn.Flatten(),
                nn.Linear(filters * ((steps + 1) // 2) ** 2, outputs),
            )

    def adapt(self, x: Tensor) -> None:
        if self.recipe == "paper":
            return
        pixels = window_images(x).movedim(1, -1).flatten(0, 2).double()
        values, vectors = torch.linalg.eigh(torch.atleast_2d(pixels.T.cov(correction=0)))
        self.mean.copy_(pixels.mean(0))
        self.whitening.copy_(vectors * (values + 1e-4).rsqrt())

    def encode(self, x: Tensor) -> Tensor:
        if self.recipe == "paper":
            return culr_images(x)
        return ((window_images(x).movedim(1, -1) - self.mean) @ self.whitening).movedim(-1, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(self.encode(x))
