"""The units that DP-SGD samples from, and their tensors."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from seaglass.data.sequences import Sequences
from seaglass.models.networks import batches
from seaglass.privacy.noise import poisson_sample, uniform

Batches = Iterator[tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class ExampleSampler:
    """Examples of one shape, each a unit."""

    x: Tensor
    y: Tensor

    @property
    def like(self) -> Tensor:
        """No examples, but their shape and type."""
        return self.x[:0]

    @property
    def labels_like(self) -> Tensor:
        """No labels, but their shape and type."""
        return self.y[:0]

    def sample(self, rate: float) -> Batches:
        """A Poisson sample, in one batch."""
        chosen = torch.from_numpy(poisson_sample(len(self.x), rate)).to(self.x.device)
        yield self.x.index_select(0, chosen), self.y.index_select(0, chosen)


class UnitSampler:
    """Ragged sequences. `units` gives each one's unit, where a unit may hold several.

    A sampled unit is stood for by one of its subjects, at random, so it gives one clipped gradient.
    Subjects are padded only for a `causal` network.
    """

    def __init__(
        self, sequences: Sequences, units: NDArray, steps: int | None = None, causal: bool = False
    ) -> None:
        self.sequences, self.causal = sequences, causal
        self.like = torch.zeros(0, steps or 4, sequences.x.shape[1])
        self.labels_like = self.like[..., 0]
        self._by_unit = np.argsort(units, kind="stable")
        _, self._firsts, self._sizes = np.unique(
            units[self._by_unit], return_index=True, return_counts=True
        )

    def sample(self, rate: float) -> Batches:
        """A Poisson sample of units, in batches of like lengths."""
        units = poisson_sample(len(self._firsts), rate)
        places = (uniform(len(units)) * self._sizes[units]).astype(int)
        subjects = self._by_unit[self._firsts[units] + places]
        for group in batches(self.sequences.lengths[subjects], self.causal):
            x, y = self.sequences.take(subjects[group]).padded()
            yield torch.from_numpy(x), torch.from_numpy(y)
