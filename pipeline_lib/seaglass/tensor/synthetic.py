"""The paper's synthetic problem: low-rank weights, far more of them than samples, and true graphs."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from seaglass.tensor.weights import Weights

SHAPE, RANK, NOISE = (10, 10, 10, 10), 5, 0.5
PARTS = {"train": 100, "test": 25, "fresh": 1_000}  # 25 test rows are too few to judge by


@dataclass(frozen=True)
class Synthetic:
    x: NDArray
    y: NDArray
    parts: dict[str, NDArray]  # each part's rows
    weights: NDArray
    graphs: dict[int, NDArray]


def generate(seed: int) -> Synthetic:
    rng = np.random.default_rng(seed)
    factors = [rng.uniform(size=(size, RANK)) for size in SHAPE]
    truth = Weights(np.ones(RANK), factors)
    ends = np.cumsum(list(PARTS.values()))
    x = rng.standard_normal((ends[-1], *SHAPE))
    signal = truth.predict(x)
    y = signal + NOISE * signal.std() * rng.standard_normal(len(x))
    parts = dict(zip(PARTS, np.split(np.arange(len(x)), ends[:-1]), strict=True))
    graphs = {mode: np.exp(-cdist(factor, factor)) for mode, factor in enumerate(factors)}
    return Synthetic(x, y, parts, truth.dense, graphs)
