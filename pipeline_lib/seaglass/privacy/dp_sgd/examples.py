"""The units that DP-SGD samples from, and their tensors."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from seaglass.data.sequences import Sequences
from seaglass.models.networks import batches
from seaglass.privacy.noise import poisson_sample, uniform

Batches = Iterator[tuple[Tensor, Tensor]]


class Units:
    """From each subject's unit, where a unit may hold several."""

    def __init__(self, units: NDArray) -> None:
        self._by_unit = np.argsort(units, kind="stable")
        _, self._firsts, self._sizes = np.unique(
            units[self._by_unit], return_index=True, return_counts=True
        )

    def sample(self, rate: float) -> NDArray[np.intp]:
        """A Poisson sample of units. One of its subjects, at random, stands for each."""
        units = poisson_sample(len(self._firsts), rate)
        places = (uniform(len(units)) * self._sizes[units]).astype(int)
        return self._by_unit[self._firsts[units] + places]


@dataclass(frozen=True)
class ExampleSampler:
    """Examples of one shape. Without `units`, each is a unit."""

    x: Tensor
    y: Tensor
    units: Units | None = None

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
        places = self.units.sample(rate) if self.units else poisson_sample(len(self.x), rate)
        chosen = torch.from_numpy(places).to(self.x.device)
        yield self.x.index_select(0, chosen), self.y.index_select(0, chosen)


class UnitSampler:
    """Ragged sequences. `units` gives each one's unit, which gives one clipped gradient.

    Subjects are padded only for a `causal` network. `cut` makes sampled subjects shorter.
    """

    def __init__(
        self,
        sequences: Sequences,
        units: NDArray,
        steps: int | None = None,
        causal: bool = False,
        cut: Callable[[Sequences, NDArray], Sequences] = Sequences.take,
    ) -> None:
        self.sequences, self.units, self.causal, self.cut = sequences, Units(units), causal, cut
        self.like = torch.zeros(0, steps or 4, sequences.x.shape[1])
        self.labels_like = self.like[..., 0]

    def sample(self, rate: float) -> Batches:
        """A Poisson sample of units, in batches of like lengths."""
        sampled = self.cut(self.sequences, self.units.sample(rate))
        for group in batches(sampled.lengths, self.causal):
            x, y = sampled.take(group).padded()
            yield torch.from_numpy(x), torch.from_numpy(y)
