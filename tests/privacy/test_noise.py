"""The draws cannot be seeded, so each check fails by chance about once in 10⁹ runs."""

import numpy as np
import pytest
import torch
from scipy import stats

from seaglass.privacy.mechanisms import Gaussian, Laplace, NoisySize
from seaglass.privacy.noise import add_noise, normal, poisson_sample


@pytest.mark.parametrize(
    ("mechanism", "law"),
    [
        (Gaussian(purpose="", noise=3), stats.norm(7, 3)),
        (Laplace(purpose="", noise=3), stats.laplace(7, 3)),
        (NoisySize(epsilon=0.25), stats.laplace(7, 4)),
    ],
)
def test_counts_get_the_noise_that_is_priced(mechanism, law):
    noisy = add_noise(np.full((1000, 10), 7), mechanism)
    assert noisy.shape == (1000, 10)
    assert stats.kstest(noisy.ravel(), law.cdf).pvalue > 1e-9


def test_gradient_noise_is_normal():
    assert stats.kstest(normal(200_000, 3), stats.norm(0, 3).cdf).pvalue > 1e-9


def test_batch_sizes_vary_as_a_binomial():
    sizes = [len(poisson_sample(500, 0.3)) for _ in range(2000)]
    assert np.mean(sizes) == pytest.approx(500 * 0.3, abs=1.5)
    assert np.var(sizes) == pytest.approx(500 * 0.3 * 0.7, rel=0.21)


def test_no_seed_repeats_the_draws():
    def draws():
        with torch.random.fork_rng():
            torch.manual_seed(0)
            return normal(4, 1), poisson_sample(200, 0.5), add_noise(0, NoisySize(epsilon=1))

    assert not any(map(np.array_equal, draws(), draws()))
