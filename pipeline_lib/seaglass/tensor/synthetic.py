"""The paper's synthetic problem: low-rank weights, few samples, and graphs that are true."""

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from seaglass.tensor.forecasting.trials import Trial
from seaglass.tensor.weights import Weights

SHAPE, RANK, NOISE = (10, 10, 10, 10), 5, 0.5
PARTS = {"train": 100, "test": 25, "fresh": 1_000}  # 25 test rows are too few to judge by
FOLDS = 5


def generate(seed: int) -> Trial:
    """Settings are chosen by cross-validation within the training rows."""
    rng = np.random.default_rng(seed)
    factors = [rng.uniform(size=(size, RANK)) for size in SHAPE]
    truth = Weights(np.ones(RANK), factors)
    ends = np.cumsum(list(PARTS.values()))
    x = rng.standard_normal((ends[-1], *SHAPE))
    signal = truth.predict(x)
    y = signal + NOISE * signal.std() * rng.standard_normal(len(x))
    parts = dict(zip(PARTS, np.split(np.arange(len(x)), ends[:-1]), strict=True))
    graphs = {mode: sparse.csr_array(np.exp(-cdist(f, f))) for mode, f in enumerate(factors)}
    folds = [(np.setdiff1d(parts["train"], held), held) for held in np.split(parts["train"], FOLDS)]
    return Trial(x, y, graphs, parts, folds, truth.dense)
