"""The models that the explanation benchmarks share, and their games as peers are handed them."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shap
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import seaglass
from benchmarks import cohorts
from benchmarks.truth import Game
from seaglass.attribution.estimators.design import least_pairs
from seaglass.attribution.explanation import Explanation
from seaglass.data.results import CARRIED, MEASURED, NEVER
from seaglass.data.sequences import Sequences, pad
from seaglass.data.split import TEST
from seaglass.models.architectures.recurrent import Recurrent
from seaglass.models.model import Model
from seaglass.models.seeding import seeded
from seaglass.models.supervised import Problem

SUBJECTS, STEPS, FEATURES, UNITS = 183, 20, 47, 128
BATCH_CELLS = 2**19  # batches that stay in the processor's cache are the quickest
ARTICLE = (
    "The article's shape is 183 subjects × 20 steps × 47 standard normal features, with 128 units. "
    "Its data are not public, so these models are untrained: torch's initial weights, tripled "
    "unless stated, so that features interact."
)
BUDGETS = [160, 180, 200, 240, 300, 400, 500, 600, 700, 850, 1000, 1200, 1400, 1700, 2000, 3000]
MATCHED = (
    "*Default* sets no budget. *Matched* is the least budget on a fixed ladder with no more error "
    "than shap."
)
ERROR = (
    "Error is the mean of ‖φ̂ − φ‖² / ‖φ‖² over games. φ is a separate, much longer run of "
    "Seaglass, whose own estimated variance is subtracted from every method's error."
)


class PackedLstm(nn.Module):
    """As a user might write it: lengths, packing, dropout, a tuple."""

    def __init__(self) -> None:
        super().__init__()
        self.rnn = nn.LSTM(FEATURES, UNITS, batch_first=True)
        self.head = nn.Sequential(nn.Dropout(0.2), nn.Linear(UNITS, 1))

    def forward(self, x: Tensor, lengths: Tensor) -> tuple[Tensor, Any]:
        states, last = self.rnn(pack_padded_sequence(x, lengths, True, enforce_sorted=False))
        return self.head(pad_packed_sequence(states, batch_first=True)[0]), last


class CellLoop(nn.Module):
    """Its own loop over a cell. Peers are handed `rnn`, a whole layer with the same weights."""

    def __init__(self) -> None:
        super().__init__()
        self.rnn, self.head = nn.LSTM(FEATURES, UNITS, batch_first=True), nn.Linear(UNITS, 1)
        self.cell = nn.LSTMCell(FEATURES, UNITS)
        for name, weight in self.rnn.named_parameters():
            setattr(self.cell, name.removesuffix("_l0"), weight)

    def forward(self, x: Tensor) -> Tensor:
        state = None
        for row in x.unbind(1):
            state = self.cell(row, state)
        return self.head(state[0])


class LastStateGru(nn.Module):
    """One output a sequence, through a hidden layer if it has any `hidden` units."""

    def __init__(self, hidden: int = 32) -> None:
        super().__init__()
        self.rnn = nn.GRU(FEATURES, UNITS, batch_first=True)
        between = [nn.Linear(UNITS, hidden), nn.ReLU()] if hidden else []
        self.head = nn.Sequential(*between, nn.Linear(hidden or UNITS, 1))

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.rnn(x)[1][-1])


@dataclass(frozen=True)
class Case:
    module: Any  # gives logits
    x: NDArray
    lengths: NDArray
    reference: NDArray
    group_of: NDArray
    link: str = "sigmoid"
    status: NDArray | None = None  # (subjects, steps, groups)

    @classmethod
    def article(cls, build: Callable[[], nn.Module], gain: float = 3) -> "Case":
        with seeded(0):
            module = build().eval().requires_grad_(False)
        for weight in module.parameters():
            weight *= gain
        x = np.random.default_rng(0).standard_normal((SUBJECTS, STEPS, FEATURES), np.float32)
        lengths = np.full(SUBJECTS, STEPS)
        return cls(module, x, lengths, np.zeros(FEATURES, np.float32), np.arange(FEATURES))

    @classmethod
    def trained(cls, model: Model, sequences: Sequences) -> "Case":
        features = model.schema.features
        reference = model.schema.encode_reference({f.name: f.typical("mean") for f in features})
        group_of = np.repeat(np.arange(len(features)), [f.width for f in features])
        module = model.network.eval().requires_grad_(False)
        return cls(module, sequences.padded()[0], sequences.lengths, reference, group_of)

    @classmethod
    def icu(cls, subjects: int = 250) -> "Case":
        """Held-out stays."""
        test = cohorts.icu_problem().test
        return cls.trained(cohorts.icu_model(), test.take(np.arange(subjects)))

    @classmethod
    def measured(cls, model: Model, problem: Problem, subjects: int) -> "Case":
        """Held-out subjects, with each cell's status. A constant column is measured once."""
        cohort, names = problem.cohort, [feature.name for feature in model.schema.features]
        cells = cohort.rows[names]
        seen = cells.notna().groupby(cohort.owners).cumsum().to_numpy()
        constant = (cells.groupby(cohort.owners).nunique() <= 1).all().to_numpy()
        fresh = cells.notna().to_numpy() & (~constant | (seen == 1))
        status = np.select([fresh, seen > 0], [MEASURED, CARRIED], NEVER).astype(np.int8)
        chosen = np.flatnonzero(problem.parts[cohort.last_rows] == TEST)[:subjects]
        case = cls.trained(model, model.schema.encode(cohort.take(chosen)))
        return replace(case, status=pad(status[cohort.rows_of(chosen)], case.lengths, NEVER))

    def take(self, chosen: NDArray) -> "Case":
        status = None if self.status is None else self.status[chosen]
        return replace(self, x=self.x[chosen], lengths=self.lengths[chosen], status=status)

    def explain(self, subjects: int | None = None, **options: Any) -> Explanation:
        groups = [np.flatnonzero(self.group_of == group) for group in np.unique(self.group_of)]
        x, lengths = self.x[:subjects], self.lengths[:subjects]
        shared = {"reference": self.reference, "groups": groups, "link": self.link}
        if self.status is not None:
            shared["status"] = self.status[:subjects]
        return seaglass.explain(self.module, x, lengths, **shared | options)

    def step_game(self, subject: int) -> Game:
        """At the subject's last step, from the carried state."""
        rows = self.x[subject, : self.lengths[subject]]
        state = self.module.rnn(torch.from_numpy(rows[None, :-1]))[1]

        def output(x: Tensor) -> Tensor:
            parts = state if isinstance(state, tuple) else [state]
            wide = [part.expand(-1, len(x), -1).contiguous() for part in parts]
            return self.module.head(self.module.rnn(x, wide if len(wide) > 1 else wide[0])[0])

        return self._game(output, rows[-1:], self.group_of[None])

    def owners(self, subject: int, players: str) -> NDArray:
        """(steps, groups): the player of each cell. A measurement owns its copies."""
        shape = self.lengths[subject], self.group_of.max() + 1
        row, group = np.indices(shape)
        if self.status is not None:
            fresh = self.status[subject, : len(row)] == MEASURED
            row = np.maximum.accumulate(np.where(fresh, row, -1))
        # Row −1 stands for the cells before a column's first measurement.
        cells = (row + 1) * shape[1] + group
        return {"features": group, "steps": np.maximum(row, 0), "cells": cells}[players]

    def sequence_game(self, subject: int, players: str) -> Game:
        rows = self.x[subject, : self.lengths[subject]]
        return self._game(self.module, rows, self.owners(subject, players)[:, self.group_of])

    def _game(self, output: Callable[[Tensor], Tensor], rows: NDArray, owners: NDArray) -> Game:
        active = np.isin(np.arange(owners.max() + 1), owners[rows != self.reference])
        column = np.maximum(active.cumsum() - 1, 0)[owners]  # a null player may follow any other
        reference, change = (
            torch.from_numpy(self.reference),
            torch.from_numpy(rows - self.reference),
        )
        batch = max(BATCH_CELLS // rows.size, 64)

        @torch.inference_mode()
        def part(masks: NDArray) -> Tensor:
            present = torch.from_numpy(masks.astype(np.float32).take(column, axis=1))
            x = torch.addcmul(reference, present, change, out=present)
            return torch.as_tensor(output(x)).reshape(len(x), -1)[:, -1]

        def value(masks: NDArray) -> NDArray:
            logits = [part(masks[i : i + batch]) for i in range(0, len(masks), batch)]
            return torch.cat(logits).double().sigmoid().numpy()

        return Game(value, active)


def our_lstm(layers: int = 1) -> nn.Module:
    return Recurrent("lstm", FEATURES, 1, UNITS, layers)


def kernel_shap(game: Game, coalitions: int | str = "auto") -> NDArray:
    explainer = shap.KernelExplainer(game.value, np.zeros((1, game.players)))
    return explainer.shap_values(np.ones(game.players), nsamples=coalitions, l1_reg=0, silent=True)


class Contest:
    """Some subjects' games at their last step, with near-exact values to score methods by."""

    def __init__(self, case: Case, players: str, subjects: int, long_run: int) -> None:
        self.case, self.options = case, {"players": players, "step": -1}
        self.games = [
            case.step_game(s) if players == "step-features" else case.sequence_game(s, players)
            for s in range(subjects)
        ]
        truth = case.explain(subjects, budget=long_run, seed=99, **self.options)
        self.truth, self.noise = self._rows(truth.values), self._rows(truth.standard_errors)

    def our_error(self, budget: int | None = None, seeds: int = 1) -> float:
        runs = [
            self.case.explain(len(self.games), budget=budget, seed=seed, **self.options)
            for seed in range(seeds)
        ]
        return float(np.mean([self._error(self._rows(run.values)) for run in runs]))

    def peer(self, method: Callable[[Game], NDArray], repeats: int = 1) -> tuple[float, float]:
        """Seconds a game, in the quickest repeat, and the mean error."""
        np.random.seed(0)  # noqa: NPY002  # shap has no other seed
        times, errors = [], []
        for _ in range(repeats):
            start = time.process_time()
            found = [method(game) for game in self.games]
            times.append((time.process_time() - start) / len(found))
            errors.append(self._error(found))
        return min(times), float(np.mean(errors))

    def against_shap(self, our_seconds: Callable[..., float], seeds: int) -> dict[str, object]:
        """Times and errors, by default and at the least budget that matches shap's error."""
        their_time, their_error = self.peer(kernel_shap, repeats=2)
        least = 2 * least_pairs(max(game.players for game in self.games)) + 2
        matched = next(b for b in BUDGETS if b >= least and self.our_error(b, seeds) <= their_error)
        row = {"shap: ms": f"{1e3 * their_time:.1f}", "error": f"{their_error:.1e}"}
        for label, budget in [("default", None), ("matched", matched)]:
            time = our_seconds(budget=budget)
            row[f"{label}: ms"] = f"{1e3 * time:.3g}"
            row[f"{label} error"] = f"{self.our_error(budget, seeds):.1e}"
            gain = their_time / time
            row[f"{label} speed-up"] = f"**{gain:.{0 if gain > 10 else 1}f}×**"
        return row | {"matched budget": matched}

    def _rows(self, values: NDArray) -> list[NDArray]:
        if self.options["players"] == "step-features":
            values = values[np.arange(len(values)), self.case.lengths[: len(values)] - 1]
        pairs = zip(values, self.games, strict=True)
        return [row.ravel()[: len(game.active)][game.active] for row, game in pairs]

    def _error(self, found: list[NDArray]) -> float:
        games = zip(found, self.truth, self.noise, strict=True)
        return float(np.mean([((f - t) @ (f - t) - n @ n) / (t @ t) for f, t, n in games]))


def seconds_a_game(case: Case, subjects: int | None = None, **options: Any) -> float:
    """Processor time of a whole `explain` call, for each game in it. The better of two calls."""
    times = []
    for _ in range(2):
        start = time.process_time()
        games = np.count_nonzero(case.explain(subjects, **options).coalitions)
        times.append((time.process_time() - start) / games)
    return min(times)
