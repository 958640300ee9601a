"""Sequence games on networks and subjects that no estimator was tuned on, and Seaglass's values."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from benchmarks import cohorts
from benchmarks.explain_cases import Case
from seaglass.models.architectures.recurrent import Recurrent
from seaglass.models.seeding import seeded

SEED, STAYS, WIDTH = 700, 8, 32
MODELS = (
    "The ICU and sepsis models are plain GRUs, explained on held-out stays. The sepsis model had "
    f"only {cohorts.SEPSIS_STAYS:,} stays and {cohorts.SEPSIS_EPOCHS} epochs. The other networks "
    f"are {WIDTH} units wide and untrained, on standard normal inputs: torch's initial weights, "
    "tripled but for the Transformer's, so that players interact."
)


class Convolution(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.conv, self.head = nn.Conv1d(features, WIDTH, 3), nn.Linear(WIDTH, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.conv(x.mT).relu().mean(2))


class Transformer(nn.Module):
    """One encoder layer, with learnt positions, and the mean over steps."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.embed, self.head = nn.Linear(features, WIDTH), nn.Linear(WIDTH, 1)
        self.positions = nn.Parameter(torch.randn(128, WIDTH) / 2)
        self.layer = nn.TransformerEncoderLayer(WIDTH, 2, 2 * WIDTH, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.layer(self.embed(x) + self.positions[: x.shape[1]]).mean(1))


class Perceptron(nn.Module):
    """Two ReLU layers on each row, and the largest of each unit over the steps."""

    def __init__(self, features: int) -> None:
        super().__init__()
        layers = nn.Linear(features, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU()
        self.rows, self.head = nn.Sequential(*layers), nn.Linear(WIDTH, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.rows(x).amax(1)) / 10


class Saturated(nn.Module):
    """A GRU whose logits are multiplied, so that most probabilities are near 0 or 1."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.gru = gru(features)

    def forward(self, x: Tensor) -> Tensor:
        return 8 * self.gru(x)


class Thresholds(nn.Module):
    """A convolution that reads only whether each input is high or low, so its gradient is 0."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.network = Convolution(features)

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x.round().clamp(-1, 1))


def gru(features: int) -> nn.Module:
    return Recurrent("gru", features, 1, WIDTH)


def untrained(build: Callable[[int], nn.Module], subjects: int, steps: int, features: int) -> Case:
    with seeded(SEED):
        module = build(features).eval().requires_grad_(False)
    for weight in module.parameters():
        weight *= 1 if build is Transformer else 3
    x = np.random.default_rng(SEED).standard_normal((subjects, steps, features), np.float32)
    reference = np.zeros(features, np.float32)
    return Case(module, x, np.full(subjects, steps), reference, np.arange(features))


def behind_numpy(case: Case) -> Case:
    """The same network as a plain function of arrays, as a model of another library would be."""
    return replace(case, module=lambda x: case.module(torch.as_tensor(x)).numpy())


@cache
def icu(stays: int = STAYS) -> Case:
    return Case.measured(cohorts.icu_model(), cohorts.icu_problem(), stays)


@cache
def sepsis(stays: int = STAYS) -> Case:
    return Case.measured(cohorts.sepsis_model(), cohorts.sepsis_problem(), stays)


@dataclass(frozen=True)
class Run:
    """One `explain` call on several copies of some subjects, each with a seed of its own."""

    values: list[list[NDArray]]  # by copy and subject, for the players that are not null
    standard_errors: list[list[NDArray]]
    seconds: float
    """Processor time of the whole call, for each game in it."""

    @classmethod
    def of(cls, case: Case, players: str, copies: int, **options: Any) -> "Run":
        chosen = np.tile(np.arange(len(case.x)), copies)
        many = case.take(chosen)
        many.explain(1, players=players, **options)  # loads the compiled code
        start = time.process_time()
        e = many.explain(players=players, ids=np.arange(len(chosen)), seed=SEED, **options)
        seconds = (time.process_time() - start) / len(chosen)

        def by_player(array: NDArray) -> list[list[NDArray]]:
            by_copy = array.reshape(copies, len(case.x), *array.shape[1:])
            return [[_players(case, players, *one) for one in enumerate(c)] for c in by_copy]

        found = cls(by_player(e.values), by_player(e.standard_errors), seconds)
        totals = [values.sum() for copy in found.values for values in copy]
        assert np.allclose(totals, e.prediction - e.base, atol=1e-4), "the players differ"
        return found


def _players(case: Case, players: str, subject: int, array: NDArray) -> NDArray:
    """From the shape of `explain`'s values to the active players of `Case.sequence_game`."""
    owners, active = case.owners(subject, players), case.sequence_game(subject, players).active
    if players == "cells":
        array = np.bincount(owners.ravel(), array[: len(owners)].ravel())
    return array[: len(active)][active]
