import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from seaglass.candles.gaf import culr_images, gaf, inverse_gaf, to_unit
from seaglass.errors import InputError
from seaglass.models.architectures.gaf_cnn import GafCnn
from seaglass.models.seeding import seeded
from seaglass.report.gallery import price_images


def bars(count=6, steps=10, seed=0):
    rng = np.random.default_rng(seed)
    path = 100 + rng.normal(size=(count, steps + 1)).cumsum(1)
    opening, close = path[:, :-1], path[:, 1:]
    high = np.maximum(opening, close) + rng.random((count, steps))
    low = np.minimum(opening, close) - rng.random((count, steps))
    return torch.tensor(np.stack([opening, high, low, close], -1), dtype=torch.float32)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_the_image_is_the_cosine_of_summed_angles_and_inverts(values):
    unit = torch.tensor(values, dtype=torch.float64)
    angles = np.arccos(values)
    np.testing.assert_allclose(gaf(unit), np.cos(angles[:, None] + angles), atol=1e-7)
    np.testing.assert_allclose(inverse_gaf(gaf(unit)), values, atol=1e-7)


def test_the_gallery_draws_the_networks_fields_of_prices_scaled_together():
    windows = bars().double()
    windows[0] = 5
    expected = gaf(to_unit(windows, (1, 2)).mT)
    np.testing.assert_allclose(price_images(windows.numpy()), expected, atol=1e-7)


def test_a_series_and_its_negative_have_different_images():
    series = torch.tensor([1.0, 3, 2, 5, 4])
    assert (gaf(to_unit(series, 0)) - gaf(to_unit(-series, 0))).abs().max() > 1


def test_the_papers_channels_are_close_shadows_and_body():
    opening, high, low, close = bars(1)[0].double().numpy().T
    channels = [close, high - np.maximum(opening, close), np.minimum(opening, close) - low]
    expected = [(c - c.min()) / np.ptp(c) for c in [*channels, close - opening]]
    np.testing.assert_allclose(inverse_gaf(culr_images(bars(1)[0].double())), expected, atol=1e-7)


@pytest.mark.parametrize(
    ("steps", "channels", "recipe"),
    [(10, 4, "paper"), (99, 4, "paper")]
    + [(*shape, "seaglass") for shape in [(10, 4), (1, 1), (3, 7), (500, 40)]],
)
def test_flat_windows_give_finite_logits_and_gradients(steps, channels, recipe):
    flat = torch.full((3, steps, channels), 5.0, requires_grad=True)
    network = GafCnn(steps, channels, 8, recipe=recipe)
    network.adapt(flat.detach())
    logits = network(flat)
    logits.sum().backward()
    assert logits.shape == (3, 8)
    assert logits.isfinite().all()
    assert flat.grad.isfinite().all()


@pytest.mark.parametrize("recipe", ["seaglass", "paper"])
def test_a_windows_logits_ignore_its_currency_and_the_rest_of_the_batch(recipe):
    network = GafCnn(10, 4, 8, recipe=recipe).double().eval()
    windows = bars(50).double()
    network.adapt(windows)
    torch.testing.assert_close(network(windows[:1] * 40), network(windows)[:1])


@pytest.mark.parametrize(("recipe", "level"), [("seaglass", 100), ("seaglass", 0), ("paper", 100)])
def test_only_our_recipe_tells_a_window_from_a_larger_one_of_its_shape(recipe, level):
    network = GafCnn(10, 4, 8, recipe=recipe).double()
    moves = bars(50).double() - 100
    network.adapt(level + moves)
    change = (network(level + 3 * moves) - network(level + moves)).abs().amax(1)
    assert change.max() < 1e-6 if recipe == "paper" else change.min() > 1e-3


def test_the_papers_recipe_refuses_other_channels():
    with pytest.raises(InputError, match="open, high, low"):
        GafCnn(10, 3, 8, recipe="paper")


def test_our_recipe_can_learn_a_label_that_depends_on_the_first_steps():
    windows = bars(1500)
    y = (windows[:, 1, 3] > windows[:, 0, 3]).long()
    with seeded(0):
        network = GafCnn(10, 4, 2)
        network.adapt(windows[:1000])
        images, optimiser = network.encode(windows), torch.optim.AdamW(network.parameters(), 3e-3)
        for batch in torch.randint(1000, (300, 32)):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(network.layers(images[batch]), y[batch]).backward()
            optimiser.step()
    assert (network(windows[1000:]).argmax(1) == y[1000:]).float().mean() > 0.9


@pytest.mark.parametrize("recipe", ["seaglass", "paper"])
@pytest.mark.parametrize("steps", [9, 10])
def test_every_pixel_reaches_the_logits(recipe, steps):
    network = GafCnn(steps, 4, 8, recipe=recipe)
    images = network.encode(bars(20, steps)).requires_grad_()
    network.layers(images).sum().backward()
    assert images.grad.abs().sum(0).min() > 0
