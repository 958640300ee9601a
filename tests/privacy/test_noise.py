"""The draws cannot be seeded, so each check fails by chance about once in 10⁹ runs."""

import numpy as np
import pytest
import torch
from scipy import stats

from seaglass.privacy.accounting.mechanisms import Gaussian, Laplace, NoisySize
from seaglass.privacy.noise import add_noise, normal, poisson_sample, secret_generator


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


def test_the_secret_generator_is_a_twister_keyed_by_624_secret_words(monkeypatch):
    key = np.random.default_rng(0).integers(2**32, size=624, dtype=np.uint32)
    monkeypatch.setattr("ssl.RAND_bytes", lambda size: key.tobytes()[:size])
    twister = np.random.MT19937()
    twister.state = {"bit_generator": "MT19937", "state": {"key": key, "pos": 624}}
    with secret_generator():
        np.testing.assert_array_equal(torch.randint(256, (2000,)), twister.random_raw(2000) % 256)
