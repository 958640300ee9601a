"""DP-SGD from a budget to weights: plan, charge, train. Every caller comes through here."""

import copy
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial

import torch
from torch import nn

from seaglass.models.model import Model
from seaglass.privacy.dp_sgd.descent import EpochCallback, descend
from seaglass.privacy.dp_sgd.examples import ExampleSampler, UnitSampler
from seaglass.privacy.dp_sgd.gradients import Loss
from seaglass.privacy.dp_sgd.options import Descent
from seaglass.privacy.dp_sgd.plan import DpSgdPlan, plan_dp_sgd
from seaglass.privacy.dp_sgd.subjects import examples_and_loss
from seaglass.privacy.run import PrivateRun, Release
from seaglass.privacy.sealed import sealed
from seaglass.privacy.table_run import TableRun

Progress = Callable[[int], AbstractContextManager[Callable[[], object]]]  # given the epochs


def _no_progress(_: int) -> AbstractContextManager[Callable[[], object]]:
    return nullcontext(lambda: None)


def run_dp_sgd(
    run: PrivateRun,
    size: int,
    module: nn.Module,
    examples: ExampleSampler | UnitSampler,
    loss: Loss,
    descent: Descent,
    *,
    noise: float | None = None,
    on_epoch: EpochCallback | None = None,
    progress: Progress = _no_progress,
) -> tuple[nn.Module, DpSgdPlan]:
    """A trained copy of `module`, and its plan for a declared or noisy `size`.

    It spends all that `run` has left, unless the `noise` multiplier is given.
    """
    plan = plan_dp_sgd(size, run.left, run.delta, descent, noise)
    run.summary.append(
        f"Planned for {size:,} training units: {plan.epochs} epochs, batches of about "
        f"{plan.divisor:,}, a clip of {plan.clip:g}, a noise multiplier of "
        f"{plan.mechanism.noise:.3g} and a learning rate of {plan.learning_rate:.3g}."
    )

    def after_epoch(advance: Callable[[], object], epochs: int, so_far: nn.Module) -> None:
        run.note_spent([plan.after(epochs)])
        advance()
        if on_epoch:
            on_epoch(epochs, so_far)

    def train() -> Release:
        with progress(plan.epochs) as advance:
            trained = descend(module, examples, loss, plan, partial(after_epoch, advance))
        return {name: weight.detach() for name, weight in trained.named_parameters()}

    weights, trained = run.draw("weights", [plan.mechanism], train), copy.deepcopy(module).eval()
    for name, weight in trained.named_parameters():
        weight.detach().copy_(torch.as_tensor(weights[name]))
    return trained, plan


@sealed
def dp_sgd_model(
    run: TableRun, untrained: Model, descent: Descent, progress: Progress = _no_progress
) -> Model:
    """Train one of Seaglass's models on the run's table, score it and state its guarantee."""
    examples, loss = examples_and_loss(untrained, run.training)
    network, _ = run_dp_sgd(
        run, run.size, untrained.network, examples, loss, descent, progress=progress
    )
    return run.finish(replace(untrained, network=network), "DP-SGD")
