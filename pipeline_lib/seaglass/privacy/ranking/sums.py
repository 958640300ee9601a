"""The mechanism: one Gaussian on a sum to which each unit adds a vector of length at most 1."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from seaglass.privacy.accounting.epsilon import calibrate
from seaglass.privacy.accounting.mechanisms import Gaussian
from seaglass.privacy.noise import add_noise

# The weights of a unit's four parts. Each part is at most 1 long, and their squares add up to
# just under 1, so that rounding cannot pass it.
SIZES, SQUARES, COUNT, CLIPPED = np.sqrt([0.8, 0.1, 0.05, 0.05]) * (1 - 1e-6)
Z = float(ndtri(0.975))


def sums_mechanism(epsilon: float, delta: float) -> Gaussian:
    """The noise that `noisy_sums` needs to cost this ε."""

    def mechanisms(noise: float) -> list[Gaussian]:
        return [Gaussian(purpose="the features' summed effects", noise=noise)]

    return mechanisms(calibrate(mechanisms, epsilon, delta))[0]


def exact_sums(vectors: NDArray, clip: float) -> NDArray[np.float64]:
    """Over units: their clipped sizes, those squared, 1 each, and 1 for each that was clipped."""
    vectors = np.abs(vectors[np.isfinite(vectors).all(axis=1)], dtype=float)
    lengths = np.hypot.reduce(vectors, axis=1, keepdims=True)
    sizes = vectors / np.maximum(lengths, clip)
    parts = [SIZES * sizes, SQUARES * sizes**2, np.full_like(lengths, COUNT)]
    return np.hstack([*parts, CLIPPED * (lengths > clip)]).sum(axis=0)


def noisy_sums(vectors: NDArray, clip: float, mechanism: Gaussian) -> NDArray[np.float64]:
    """All that is released of `vectors`, which has a row for each unit."""
    return add_noise(exact_sums(vectors, clip), mechanism)


@dataclass(frozen=True)
class Ranking:
    """What follows from the noisy sums. All of it may be published."""

    table: pd.DataFrame
    """Largest first: player, mean_abs_shap, standard_error, and a 95% interval, low and high."""
    units: int
    """A noisy count of those that were explained."""
    clipped: float
    """A noisy estimate of the share of them whose vector was longer than the clip."""
    clip: float
    noise: float
    """The standard deviation of the noise in one mean."""

    @classmethod
    def of(cls, sums: NDArray, features: list[str], clip: float, mechanism: Gaussian) -> "Ranking":
        """The intervals hold the noise, in the count too, and the spread between units."""
        sigma, (sizes, squares) = mechanism.noise, sums[:-2].reshape(2, -1)
        units = max(sums[-2], sigma, COUNT) / COUNT  # a count below its noise says nothing
        raw = sizes / SIZES / units
        mean = raw.clip(0, 1)
        # The squares are noisy too, so they are taken a standard deviation higher. No variance of
        # numbers from 0 to 1 passes mean × (1 − mean).
        variance = ((squares + sigma) / SQUARES / units - mean**2).clip(0, mean * (1 - mean))
        noise = sigma / SIZES / units
        error = np.sqrt(noise**2 + (mean * sigma / COUNT / units) ** 2 + variance / units)
        columns = {
            "mean_abs_shap": mean,
            "standard_error": error,
            "low": (raw - Z * error).clip(0, 1),
            "high": (mean + Z * error).clip(0, 1),
        }
        table = pd.DataFrame({"player": features} | {k: clip * v for k, v in columns.items()})
        return cls(
            table.take(np.argsort(-raw, kind="stable")).reset_index(drop=True),
            round(units),
            float(np.clip(sums[-1] / CLIPPED / units, 0, 1)),
            clip,
            clip * noise,
        )

    @property
    def places(self) -> pd.DataFrame:
        """Each row's `best` and `worst` place from 1, with all the means within their intervals."""
        low, high = (self.table[end].to_numpy() for end in ("low", "high"))
        above, below = (low > high[:, None]).sum(axis=1), (high < low[:, None]).sum(axis=1)
        return pd.DataFrame({"best": 1 + above, "worst": len(low) - below})
