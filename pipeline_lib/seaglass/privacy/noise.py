"""Randomness that protects privacy. All of it comes from the operating system; none has a seed."""

import secrets
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from seaglass.models.seeding import seeded
from seaglass.privacy.accounting.mechanisms import Gaussian, Laplace, NoisySize

# Counts get exact discrete noise on a grid of 2⁻⁴⁰. It differs from the continuous noise that
# is priced by the square of that, far below the accountant's own rounding up.
GRID_EXPONENT = -40
# The Mersenne Twister's 624 words in torch's state, read as 64-bit integers. A test checks this.
TWISTER_WORDS = slice(3, 627)


def add_noise(counts: ArrayLike, mechanism: Gaussian | Laplace | NoisySize) -> NDArray[np.float64]:
    """Counts of any shape, each with its own draw of the mechanism's noise from OpenDP."""
    from opendp import domains, measurements, metrics, mod

    mod.enable_features("contrib")
    values = np.array(counts, dtype=np.float64)
    domain = domains.vector_domain(domains.atom_domain(T=float, nan=False), size=values.size)
    scale = 1 / mechanism.epsilon if isinstance(mechanism, NoisySize) else mechanism.noise
    if isinstance(mechanism, Gaussian):
        make, metric = measurements.make_gaussian, metrics.l2_distance(T=float)
    else:
        make, metric = measurements.make_laplace, metrics.l1_distance(T=float)
    release = make(domain, metric, scale, k=GRID_EXPONENT)
    return np.reshape(release(values.ravel().tolist()), values.shape)


def poisson_sample(size: int, rate: float) -> NDArray[np.intp]:
    """The indices below `size`, each taken independently with chance `rate`."""
    return np.flatnonzero(uniform(size) < rate)


def normal(size: int, spread: float) -> Tensor:
    """Noise for gradients. Add it in double precision, then round the sum to the weights' type.

    That rounding hides the gaps between floating-point draws, which could betray the sum.
    """
    return torch.from_numpy(_signed(size)).erfinv_().mul_(spread * 2**0.5)


@contextmanager
def secret_generator() -> Iterator[None]:
    """Torch's generators in a state that cannot be guessed, and afterwards as they were.

    On the CPU torch uses 32 bits of a seed, few enough to try them all, so its whole state is set.
    """
    with seeded(secrets.randbits(63)):
        state = torch.get_rng_state()
        words = state.numpy().view(np.uint64)[TWISTER_WORDS]
        words[:] = np.frombuffer(ssl.RAND_bytes(4 * len(words)), np.uint32)
        torch.set_rng_state(state)
        yield


def uniform(size: int) -> NDArray[np.float64]:
    """Draws strictly inside (0, 1), symmetric about ½."""
    return (_signed(size) + 1) / 2


def _signed(size: int) -> NDArray[np.float64]:
    """Odd multiples of 2⁻⁵² between −1 and 1, all equally likely."""
    # OpenSSL's generator, as in OpenDP: keyed by the operating system, and 15 times as fast.
    bits = np.frombuffer(ssl.RAND_bytes(8 * size), dtype=np.int64) >> 11
    bits |= 1
    return bits * 2.0**-52
