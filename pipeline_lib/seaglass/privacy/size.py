"""The number of units is private too, so a run plans from a declared size or a noisy count."""

from seaglass.privacy.accounting.mechanisms import NoisySize
from seaglass.privacy.noise import add_noise

SHARE = 0.02  # of ε: a count within about 50 / ε is enough to plan from
RECOUNT_SHARE = 0.1
CLEAR = 7  # scales of noise, which a count of nobody passes once in 2,000 times


def size_mechanism(epsilon: float, declared: int | None = None) -> NoisySize:
    """The count that a run with this whole budget pays for.

    With a declared size it need only tell a quarter of that from nobody, which may cost less.
    """
    enough = 4 * CLEAR / declared if declared else epsilon
    return NoisySize(epsilon=min(SHARE * epsilon, enough))


def recount_mechanism(epsilon: float) -> NoisySize:
    """A sharper count, for when the first cannot tell a small table from an empty one."""
    return NoisySize(epsilon=RECOUNT_SHARE * epsilon, purpose="the number of units, more exactly")


def noisy_size(count: int, mechanism: NoisySize) -> int:
    """The count with noise, and no smaller than the noise's scale, below which it says nothing."""
    return round(max(float(add_noise(count, mechanism)), 1 / mechanism.epsilon, 1))


def largest_near_nothing(mechanism: NoisySize) -> int:
    """The largest noisy size that a table of nobody could well give."""
    return max(1, round(CLEAR / mechanism.epsilon))
