import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils import rnn

from seaglass.errors import InputError
from seaglass.models.architectures.gaf_cnn import GafCnn
from seaglass.models.architectures.recurrent import Recurrent
from seaglass.models.seeding import seeded
from seaglass.privacy.dp_sgd.clipping import Clipper, OneByOne, Vectorised, trainable
from seaglass.privacy.dp_sgd.layerwise import Layerwise

pytestmark = pytest.mark.filterwarnings("ignore:Full backward hook")


@pytest.fixture(autouse=True)
def _repeatable():
    with seeded(0):
        yield


class Wired(nn.Module):
    def __init__(self, wiring, *layers):
        super().__init__()
        self.wiring, self.layers = wiring, nn.ModuleList(layers)

    def forward(self, x):
        return self.wiring(x, *self.layers)


class Gain(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.rand(3))

    def forward(self, x):
        return x * self.gain


def losses(outputs, y):
    return (outputs.reshape(len(y), -1) - y[:, None]).square().sum(1)


def clip_and_sum(rows, clip):
    return sum(row * min(1, clip / row.norm()) for row in rows if row.isfinite().all())


def one_at_a_time(module, x, y):
    for i in range(len(x)):
        loss = losses(module(x[i : i + 1]), y[i : i + 1]).sum()
        gradients = torch.autograd.grad(loss, trainable(module), materialize_grads=True)
        yield torch.cat([gradient.flatten() for gradient in gradients])


def ours(clipper, x, y, clip):
    return clipper.clipped_sum(x, y, losses, clip)


def check(module, x, route):
    module, x = module.double(), x.double() if x.is_floating_point() else x
    y = torch.randn(len(x)).double()
    rows = list(one_at_a_time(module, x, y))
    clip = torch.stack(rows).norm(dim=1).nanmedian().item()  # some are clipped, and some not
    clipper = Clipper(module, x)
    clipper.chunk = 4
    assert type(clipper.route) is route
    torch.testing.assert_close(ours(clipper, x, y, clip), clip_and_sum(rows, clip))


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: GafCnn(10, 4, 8, recipe="paper"), (10, 4)),
        (lambda: Recurrent("lstm", 3, 2, 5, layers=2), (6, 3)),
        (lambda: Recurrent("gru", 3, 2, 5), (6, 3)),
    ],
)
def test_the_fast_path_gives_the_gradients_of_opacus(make, shape):
    from opacus import GradSampleModule
    from opacus.optimizers import DPOptimizer
    from opacus.validators import ModuleValidator

    module, x, y = make(), torch.randn(9, *shape), torch.randn(9)
    theirs = GradSampleModule(ModuleValidator.fix(module), loss_reduction="sum")
    optimiser = DPOptimizer(
        torch.optim.SGD(theirs.parameters()),
        noise_multiplier=0,
        max_grad_norm=0.7,
        expected_batch_size=None,
        loss_reduction="sum",
    )
    losses(theirs(x), y).sum().backward()
    optimiser.pre_step()
    expected = [
        theirs.get_parameter(f"_module.{name}").grad for name, _ in module.named_parameters()
    ]

    clipper = Clipper(module, x)
    assert type(clipper.route) is Layerwise
    torch.testing.assert_close(ours(clipper, x, y, 0.7), torch.cat([g.flatten() for g in expected]))


@given(
    kind=st.sampled_from([nn.GRU, nn.LSTM, nn.RNN]),
    options=st.fixed_dictionaries(
        {"num_layers": st.integers(1, 2), "bias": st.booleans(), "bidirectional": st.booleans()}
    ),
    steps=st.integers(1, 5),
    hidden=st.sampled_from([2, 24]),
    final=st.booleans(),
)
def test_recurrent_layers(kind, options, steps, hidden, final):
    def wiring(x, layer):
        states, last = layer(x.transpose(0, 1))
        return ((last[1] if kind is nn.LSTM else last) if final else states).transpose(0, 1)

    check(Wired(wiring, kind(3, hidden, **options)), torch.randn(6, steps, 3), Layerwise)


@given(
    axes=st.integers(1, 3),
    options=st.fixed_dictionaries(
        {
            "kernel_size": st.integers(1, 3),
            "stride": st.integers(1, 3),
            "padding": st.integers(0, 2),
            "dilation": st.integers(1, 2),
            "bias": st.booleans(),
        }
    ),
)
def test_convolutions(axes, options):
    layer = [nn.Conv1d, nn.Conv2d, nn.Conv3d][axes - 1](2, 3, **options)
    check(
        nn.Sequential(layer, nn.ReLU(inplace=True)), torch.randn(6, 2, *(5, 6, 7)[:axes]), Layerwise
    )


def packed(x, layer):
    lengths = x.any(2).sum(1)
    return layer(rnn.pack_padded_sequence(x, lengths, True, enforce_sorted=False))[1][0]


def sorted_by_length(x, before, inner):
    order = x.any(2).sum(1).argsort(descending=True, stable=True)
    return inner(before(x)[order])[order.argsort()]


def dense():
    return nn.Linear(3, 3)


@pytest.mark.parametrize(
    ("make", "route"),
    [
        (lambda: nn.Sequential(dense(), nn.LayerNorm(3), Gain(), nn.PReLU()), Layerwise),
        (lambda: nn.Sequential(nn.Conv1d(4, 4, 2, groups=2), nn.GroupNorm(2, 4)), Layerwise),
        (lambda: nn.Sequential(dense(), nn.ReLU(inplace=True), dense()), Layerwise),
        (lambda: nn.Sequential(dense().requires_grad_(False), dense()), Layerwise),
        (lambda: Wired(lambda x, twice, unused: twice(twice(x)), dense(), dense()), Layerwise),
        (lambda: Wired(lambda x, tied: tied(x) @ tied.weight, dense()), Vectorised),
        (lambda: Wired(lambda x, f: f(x.flatten(0, 1)).view(x.shape), dense()), Vectorised),
        (lambda: Wired(sorted_by_length, dense(), dense()), Vectorised),
        (lambda: nn.TransformerEncoderLayer(3, 1, 4, dropout=0, batch_first=True), Vectorised),
        (lambda: Wired(packed, nn.GRU(3, 2)), OneByOne),
    ],
)
def test_any_other_module_takes_a_route_that_is_right_for_it(make, route):
    x = torch.randn(6, 4, 3)
    x[1, 2:] = 0
    check(make(), x, route)


def test_embeddings():
    check(nn.Sequential(nn.Embedding(7, 3), dense()), torch.randint(7, (6, 4)), Layerwise)


@pytest.mark.parametrize("broken", [torch.nan, torch.inf])
def test_a_broken_example_adds_nothing(broken):
    module = nn.Sequential(nn.Conv1d(2, 2, 2), nn.Flatten(), nn.Linear(4, 2))
    x, y = torch.randn(5, 2, 3), torch.randn(5)
    x[0, 0, 0] = broken
    clipper = Clipper(module, x)
    torch.testing.assert_close(ours(clipper, x, y, 1), ours(clipper, x[1:], y[1:], 1))
    assert not ours(clipper, x[:1], y[:1], 1).any()


@given(scale=st.integers(-20, 30), jitter=st.sampled_from([0, 1e-6, 1e-4, 1]))
def test_no_example_passes_the_clip_even_where_its_terms_cancel(scale, jitter):
    module = Wired(lambda x, f: f(x).diff(dim=1), nn.Linear(32, 32))
    x = 10.0**scale * (torch.randn(1, 1, 32) + jitter * torch.randn(1, 2, 32))
    assert ours(Clipper(module, x), x, torch.ones(1), 1).norm() <= 1 + 1e-5


class Remembering(nn.Linear):
    def __init__(self):
        super().__init__(3, 3)
        self.register_buffer("seen", torch.zeros(3))

    def forward(self, x):
        self.seen += x.detach().sum(0)
        return super().forward(x)


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.Sequential(dense(), nn.BatchNorm1d(3, affine=False).eval()), "1 .BatchNorm1d. mixes"),
        (nn.InstanceNorm1d(3, affine=True, track_running_stats=True), "keeps statistics"),
        (nn.Embedding(3, 3, max_norm=1), "max_norm"),
        (Wired(lambda x, f: f(x - x.mean(0)), dense()), "depends on other examples"),
        (Wired(lambda x, f: f(x)[0], nn.GRU(3, 3)), "depends on other examples"),
        (Remembering(), "changes seen"),
        (nn.Tanh(), "no parameters"),
        (nn.Linear(4, 1), "fails on .* shape .3,."),
    ],
)
def test_what_breaks_the_guarantee_is_refused(module, message):
    before = copy.deepcopy(module.state_dict())
    with pytest.raises(InputError, match=message):
        Clipper(module, torch.zeros(0, 3))
    torch.testing.assert_close(module.state_dict(), before)
