"""Training a `Blend`: each member on its own, then their weights, then a curve by elapsed time."""

import copy
from collections.abc import Callable
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from seaglass.data.columns import Label
from seaglass.data.sequences import Sequences
from seaglass.models.architectures.blend import Blend, Clocked
from seaglass.models.architectures.running import ELAPSED_PIECES, Clock
from seaglass.models.distillation import distil
from seaglass.models.networks import logits_of
from seaglass.models.penalised import Targets, grouped_ridge, minimise
from seaglass.models.summaries import add_linear, summaries
from seaglass.settings import Training

MOST_ROWS, MOST_CELLS = 40_000, 40_000_000  # that the additive member is fitted on
SMOOTHNESS = 5.0  # the loss for a squared change of the curve, so that a few rows cannot bend it
CLEARLY_BETTER = 0.9  # a ratio of validation losses
EVENNESS = 10.0  # the loss for a member's squared distance from an even weight


def train_blend(
    train: Sequences,
    validation: Sequences,
    label: Label,
    training: Training,
    fit: Callable[[nn.Module, Sequences], nn.Module],
) -> Blend:
    """`fit` trains the recurrent member. Call it within `seeded`."""
    shape = training, train.x.shape[1], len(label.outputs), training.dropout
    recurrent, additive = Clocked(*shape), Blend(*shape).eval()
    recurrent.clock.adapt(torch.from_numpy(train.times()))
    if label.forecast:  # elapsed time is then the date, and its curve would keep the last regime
        recurrent.clock.ignore_elapsed()
    _calibrate(recurrent, [train], [torch.zeros(len(train.y), len(label.outputs))], label)
    additive.load_state_dict(recurrent.state_dict(), strict=False)
    recurrent = _fit_recurrent(recurrent, train, validation, label, fit)
    _fit_additive(additive, train, label)
    blend = _weighted(additive, recurrent, *_member_weights(additive, recurrent, validation, label))
    # Training rows count too: a mean hardly overfits, and validation has few rows at each time.
    parts = [part for part in (train, validation) if part]
    _calibrate(blend, parts, [logits_of(blend, part) for part in parts], label)
    return blend


def _fit_recurrent(
    start: Clocked,
    train: Sequences,
    validation: Sequences,
    label: Label,
    fit: Callable[[nn.Module, Sequences], nn.Module],
) -> Clocked:
    """On softer labels, unless it clearly beats the trees that gave them.

    Then it has found something that they miss, such as an order of events, and they hold it back.
    """
    if distilled := distil(train, validation, label):
        network = fit(copy.deepcopy(start), distilled.train)
        rows, targets = _sample(validation, label, len(validation))
        loss = targets.loss(logits_of(network, validation)[rows]) / len(rows)
        if loss > CLEARLY_BETTER * distilled.validation_loss:
            return cast(Clocked, network)
    return cast(Clocked, fit(start, train))


def _fit_additive(blend: Blend, train: Sequences, label: Label) -> None:
    """Make the blend its additive member alone, starting from the curves that it has."""
    inputs = train.x.shape[1]
    rows, targets = _sample(train, label, min(MOST_ROWS, MOST_CELLS // (4 * inputs)))
    features = summaries(blend, train, rows)
    groups = torch.cat([torch.arange(inputs).repeat(4), torch.full([Clock.width], inputs)])
    base = blend.curves(features[:, -Clock.width :]).detach()
    for layer in blend.recurrent.head, blend.additive.of_value, blend.additive.of_negative:
        for parameter in layer.parameters():
            nn.init.zeros_(parameter)
    add_linear(blend, *grouped_ridge(features, groups, base, targets))


def _sample(train: Sequences, label: Label, most: int) -> tuple[NDArray, Targets]:
    """About `most` of the rows that would be scored, with weights that stand for them all.

    Each class gets an equal share, so a rare one keeps all its rows.
    """
    rows = train.ends - 1 if label.by_subject else np.arange(len(train.y))
    rows = rows[~np.isnan(train.y[rows])]
    classes = train.y[rows].astype(int) * (label.task != "regression")
    counts = np.bincount(classes)[classes]
    chance = np.minimum(1, most / len(np.unique(classes)) / counts) if len(rows) > most else 1
    chance = np.broadcast_to(chance, rows.shape)
    chosen = torch.rand(len(rows)).numpy() < chance
    rows = rows[chosen]
    y, weights = train.y[rows], (train.weights()[rows] / chance[chosen]).astype(np.float32)
    return rows, Targets(torch.from_numpy(y), torch.from_numpy(weights), label.task)


def _member_weights(
    additive: Blend, recurrent: Clocked, validation: Sequences, label: Label
) -> list[float]:
    """Those with the least validation loss. Few labels leave them near a half each.

    A forecast's validation rows are one stretch of dates, whose best weights do not last.
    """
    if label.forecast or not validation:
        return [0.5, 0.5]
    rows, targets = _sample(validation, label, MOST_ROWS)
    members = torch.stack([logits_of(each, validation)[rows] for each in (additive, recurrent)], -1)
    centre = members.mean((0, -1), keepdim=True)

    def loss(found: Tensor) -> Tensor:
        logits = (members - centre) @ found[:2] + centre[..., 0] + found[2:]
        return targets.loss(logits) + EVENNESS * (found[:2] - 0.5).square().sum()

    start = torch.tensor([0.5, 0.5] + [0.0] * len(label.outputs))
    return minimise(loss, start)[:2].clamp(min=0).tolist()


@torch.no_grad()
def _weighted(blend: Blend, recurrent: Clocked, of_additive: float, of_recurrent: float) -> Blend:
    """Add the recurrent member to a blend that is its additive member alone."""
    blend.recurrent = recurrent.recurrent
    for parameter in blend.recurrent.head.parameters():
        parameter.mul_(of_recurrent)
    for layer in blend.additive.of_value, blend.additive.of_negative:
        layer.weight.mul_(of_additive)
    for own, other in zip(blend.curves.parameters(), recurrent.curves.parameters(), strict=True):
        own.copy_(of_additive * own + of_recurrent * other)
    return blend


def _calibrate(
    network: Clocked, parts: list[Sequences], logits: list[Tensor], label: Label
) -> None:
    """Shift the curve by elapsed time, so that the mean prediction is right at every time."""
    y = torch.from_numpy(np.concatenate([part.y for part in parts]))
    time = torch.from_numpy(np.concatenate([part.times() for part in parts])) / network.clock.unit
    weights = torch.from_numpy(np.concatenate([part.weights() for part in parts]))
    before, time, weights, y = (each[~y.isnan()] for each in (torch.cat(logits), time, weights, y))
    times, place = time.unique(return_inverse=True)
    pieces = network.clock.pieces(times, times)[:, :ELAPSED_PIECES]
    targets = Targets(y, weights, label.task)

    def loss(shift: Tensor) -> Tensor:
        shifted = before + (shift[0] + pieces @ shift[1:]).index_select(0, place)
        return targets.loss(shifted) + SMOOTHNESS * shift[1:].square().sum()

    shift = minimise(loss, torch.zeros(1 + ELAPSED_PIECES, before.shape[1]))
    with torch.no_grad():
        network.curves.bias.add_(shift[0])
        network.curves.weight[:, :ELAPSED_PIECES] += shift[1:].T
