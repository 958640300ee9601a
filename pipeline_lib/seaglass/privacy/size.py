"""The number of units is private too, so a run plans from a declared size or a noisy count."""

from seaglass.privacy.mechanisms import NoisySize
from seaglass.privacy.noise import add_noise

SHARE = 0.02  # of ε: a count within about 50 / ε is enough to plan from


def size_mechanism(epsilon: float) -> NoisySize:
    """The count that a run with this whole budget pays for."""
    return NoisySize(epsilon=SHARE * epsilon)


def noisy_size(count: int, mechanism: NoisySize) -> int:
    """The count with noise, and no smaller than the noise's scale, below which it says nothing."""
    return round(max(float(add_noise(count, mechanism)), 1 / mechanism.epsilon, 1))
