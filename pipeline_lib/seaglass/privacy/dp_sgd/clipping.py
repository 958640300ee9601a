"""The sum of a batch's clipped gradients, by the fastest route that is right for the module."""

import copy
import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import torch
from torch import Tensor, nn

from seaglass.models.devices import without_cudnn
from seaglass.models.seeding import seeded
from seaglass.privacy.dp_sgd.gradients import Loss, PerExample, clipped_sums
from seaglass.privacy.dp_sgd.layerwise import Layerwise
from seaglass.privacy.dp_sgd.losses import Separable
from seaglass.privacy.dp_sgd.routes import OneByOne, Route, Vectorised, gradients_of, trainable
from seaglass.privacy.dp_sgd.screening import perturbed, probe_like, screen
from seaglass.privacy.dp_sgd.tokens import clamp_tokens

CHUNK = 400  # examples at once: enough for the matrix products, few enough for the cache
ELEMENTS = 2**25  # of activations and per-example gradients held at once


class Clipper:
    """Holds a working copy of `module`, whose trainable parameters are views of `weights`.

    Only the shape and type of `like`, a batch of inputs, are read.
    """

    @torch.enable_grad()
    @without_cudnn()
    def __init__(self, module: nn.Module, like: Tensor) -> None:
        probe = probe_like(like)
        screen(module, probe)
        with seeded(0), torch.no_grad():
            self.made_up_outputs = perturbed(module).train()(probe)
        module = clamp_tokens(copy.deepcopy(module)).train()
        module.register_forward_hook(partial(_with_batch_axis, self.made_up_outputs.ndim))
        self._parameters = trainable(module)
        self._slow = OneByOne(module)
        sharing_weights = copy.deepcopy(module, {id(p): p for p in self._parameters})
        self.route = _fastest_route(perturbed(module), probe)(sharing_weights)
        self.weights = torch.cat([p.detach().flatten() for p in self._parameters])
        nn.utils.vector_to_parameters(self.weights, self._parameters)
        self.chunk = max(1, min(CHUNK, ELEMENTS // _elements_an_example(self.route, probe)))

    @without_cudnn()
    def clipped_sum(self, x: Tensor, y: Tensor, loss: Loss, clip: float) -> Tensor:
        """The sum of the examples' clipped gradients, laid out as `weights`.

        An example on which the module or the loss fails adds nothing: an error would betray it.
        """
        total = torch.zeros_like(self.weights)
        if not len(x):
            return total
        chunks = math.ceil(len(x) / self.chunk)
        for some_x, some_y in zip(x.chunk(chunks), y.chunk(chunks), strict=True):
            with suppress(Exception):
                self._add(total, self.route, some_x, some_y, loss, clip)
                continue
            for one_x, one_y in zip(some_x.split(1), some_y.split(1), strict=True):
                with suppress(Exception):
                    self._add(total, self._slow, one_x, one_y, loss, clip)
        return total

    @torch.no_grad()
    def _add(
        self, total: Tensor, route: Route, x: Tensor, y: Tensor, loss: Loss, clip: float
    ) -> None:
        with torch.enable_grad():
            gradients = route(x.clone(), y.clone(), loss)  # either may change them, and then fail
        sums = clipped_sums(list(gradients.values()), clip)
        parts = total.split([p.numel() for p in self._parameters])
        part_of = dict(zip(self._parameters, parts, strict=True))
        for parameter, clipped in zip(gradients, sums, strict=True):
            part_of[parameter] += clipped


def _with_batch_axis(axes: int, _: nn.Module, __: tuple, outputs: Tensor) -> Tensor:
    """A module that ends in `squeeze()` loses the axis of a batch of one."""
    return outputs[None] if outputs.ndim < axes else outputs


def _fastest_route(module: nn.Module, probe: Tensor) -> type[Route]:
    """A faster route is trusted only if it gives the slow one's gradients on made-up examples.

    Going by layer is wrong, for one, where a module moves or reorders its batch axis.
    """

    def together(x: Tensor, y: Tensor, loss: Loss) -> dict[Tensor, PerExample]:
        return gradients_of(loss(module(x), y), module)

    def gradients(route: Route, training: bool) -> list[Tensor]:
        return _probe_gradients(route, route.module.train(training), probe)

    alone = gradients(OneByOne(module), training=False)
    # A module can fail in any way as it runs. Other errors mean that Opacus changed, and must show.
    with suppress(NotImplementedError):
        layerwise = Layerwise(copy.deepcopy(module))
        with suppress(Exception):
            # Dropout draws other masks for an example alone, so in training the batch is the twin.
            in_training = _probe_gradients(together, module.train(), probe)
            if _agree(gradients(layerwise, training=False), alone) and _agree(
                gradients(layerwise, training=True), in_training
            ):
                return Layerwise
    with suppress(Exception):
        vectorised = Vectorised(copy.deepcopy(module))
        gradients(vectorised, training=True)  # it cannot mix examples, so it need only run
        if _agree(gradients(vectorised, training=False), alone):
            return Vectorised
    return OneByOne


def _agree(found: list[Tensor], expected: list[Tensor]) -> bool:
    rounding = 1e-6 * max(wanted.norm() for wanted in expected)
    pairs = zip(found, expected, strict=True)
    return all((got - wanted).norm() <= 1e-3 * wanted.norm() + rounding for got, wanted in pairs)


def _probe_gradients(route: Callable, module: nn.Module, probe: Tensor) -> list[Tensor]:
    def loss(outputs: Tensor, y: Tensor) -> Tensor:
        flat = outputs.reshape(len(y), -1)
        return (flat * (torch.arange(flat.shape[1]).to(y) + y[:, None]).cos()).sum(1)

    with seeded(0):
        found = route(probe.clone(), torch.arange(len(probe), device=probe.device), Separable(loss))
    return [
        found[p].whole() if p in found else p.new_zeros(len(probe), p.numel())
        for p in trainable(module)
    ]


def _elements_an_example(route: Route, probe: Tensor) -> int:
    sizes = [p.numel() for p in trainable(route.module)]

    def count(saved: Tensor) -> Tensor:
        sizes.append(saved.numel() // len(probe))
        return saved.detach()

    with seeded(0), torch.autograd.graph.saved_tensors_hooks(count, lambda saved: saved):
        route.module(probe)
    return sum(sizes)
