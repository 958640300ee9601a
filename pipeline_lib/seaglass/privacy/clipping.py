"""The sum of a batch's clipped gradients, by the fastest route that is right for the module."""

import copy
import math
import warnings

import torch
from torch import Tensor, nn

from seaglass.models.devices import without_cudnn
from seaglass.models.seeding import seeded
from seaglass.privacy.gradients import Loss, PerExample, Whole, clipped_sums
from seaglass.privacy.layerwise import Layerwise
from seaglass.privacy.screening import probe_like, screen

CHUNK = 400  # examples at once: enough for the matrix products, few enough for the cache
ELEMENTS = 2**25  # of activations and per-example gradients held at once


class Vectorised:
    """Each example alone, under `vmap`: for attention, and weights used outside their layer."""

    def __init__(self, module: nn.Module) -> None:
        self.module = module

    def __call__(self, x: Tensor, y: Tensor, loss: Loss) -> dict[Tensor, PerExample]:
        def one(weights: dict[str, Tensor], x: Tensor, y: Tensor) -> Tensor:
            return loss(torch.func.functional_call(self.module, weights, x[None]), y[None]).sum()

        named = {name: p for name, p in self.module.named_parameters() if p.requires_grad}
        each = torch.vmap(torch.func.grad(one), (None, 0, 0), randomness="different")
        with warnings.catch_warnings(action="ignore"):  # of operations that vmap loops over
            found = each({name: p.detach() for name, p in named.items()}, x, y)
        return {p: Whole(found[name].reshape(len(x), -1)) for name, p in named.items()}


class OneByOne:
    """Each example alone, in a loop: slow, and right for every module."""

    def __init__(self, module: nn.Module) -> None:
        self.module = module

    def __call__(self, x: Tensor, y: Tensor, loss: Loss) -> dict[Tensor, PerExample]:
        parameters = trainable(self.module)
        found = [
            torch.autograd.grad(loss(self.module(xi), yi).sum(), parameters, materialize_grads=True)
            for xi, yi in zip(x.split(1), y.split(1), strict=True)
        ]
        return {
            p: Whole(torch.stack(each).reshape(len(x), -1))
            for p, each in zip(parameters, zip(*found, strict=True), strict=True)
        }


Route = Layerwise | Vectorised | OneByOne


def trainable(module: nn.Module) -> list[Tensor]:
    return [p for p in module.parameters() if p.requires_grad]


class Clipper:
    """Holds a working copy of `module`, whose trainable parameters are views of `weights`.

    Only the shape and type of `like`, a batch of inputs, are read.
    """

    @torch.enable_grad()
    @without_cudnn()
    def __init__(self, module: nn.Module, like: Tensor) -> None:
        probe = probe_like(like)
        screen(module, probe)
        self.route = _fastest_route(module, probe)
        self._parameters = trainable(self.route.module.train())
        self.weights = torch.cat([p.detach().flatten() for p in self._parameters])
        nn.utils.vector_to_parameters(self.weights, self._parameters)
        self.chunk = max(1, min(CHUNK, ELEMENTS // _elements_an_example(self.route, probe)))

    @without_cudnn()
    def clipped_sum(self, x: Tensor, y: Tensor, loss: Loss, clip: float) -> Tensor:
        """The sum of the examples' clipped gradients, laid out as `weights`."""
        total = torch.zeros_like(self.weights)
        if not len(x):
            return total
        parts = total.split([p.numel() for p in self._parameters])
        part_of = dict(zip(self._parameters, parts, strict=True))
        chunks = math.ceil(len(x) / self.chunk)
        for some_x, some_y in zip(x.chunk(chunks), y.chunk(chunks), strict=True):
            with torch.enable_grad():
                gradients = self.route(some_x, some_y, loss)
            with torch.no_grad():
                sums = clipped_sums(list(gradients.values()), clip)
            for parameter, clipped in zip(gradients, sums, strict=True):
                part_of[parameter] += clipped
        return total


def _fastest_route(module: nn.Module, probe: Tensor) -> Route:
    """A faster route is trusted only if it gives the slow one's gradients on made-up examples.

    Going by layer is wrong, for one, where a module moves or reorders its batch axis.
    """
    slow = OneByOne(copy.deepcopy(module).eval())
    expected = _probe_gradients(slow, probe)
    for kind in (Layerwise, Vectorised):
        try:
            route = kind(copy.deepcopy(module).eval())
            errors = [
                (found - wanted).norm() - 1e-3 * wanted.norm()
                for found, wanted in zip(_probe_gradients(route, probe), expected, strict=True)
            ]
        except Exception:  # a user's module can fail on a route in any way; the next may suit it
            continue
        if all(error <= 1e-6 * max(wanted.norm() for wanted in expected) for error in errors):
            return route
    return slow


def _elements_an_example(route: Route, probe: Tensor) -> int:
    sizes = [p.numel() for p in trainable(route.module)]

    def count(saved: Tensor) -> Tensor:
        sizes.append(saved.numel() // len(probe))
        return saved.detach()

    with seeded(0), torch.autograd.graph.saved_tensors_hooks(count, lambda saved: saved):
        route.module(probe)
    return sum(sizes)


def _probe_gradients(route: Route, probe: Tensor) -> list[Tensor]:
    def loss(outputs: Tensor, y: Tensor) -> Tensor:
        flat = outputs.reshape(len(y), -1)
        return (flat * (torch.arange(flat.shape[1]).to(y) + y[:, None]).cos()).sum(1)

    found = route(probe, torch.arange(len(probe), device=probe.device), loss)
    return [
        found[p].whole() if p in found else p.new_zeros(len(probe), p.numel())
        for p in trainable(route.module)
    ]
