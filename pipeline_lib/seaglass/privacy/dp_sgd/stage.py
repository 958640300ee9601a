"""One plan of DP-SGD as one charged draw."""

import copy
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import TypeVar

import torch
from torch import nn

from seaglass.privacy.dp_sgd.descent import EpochCallback, descend
from seaglass.privacy.dp_sgd.examples import ExampleSampler, UnitSampler
from seaglass.privacy.dp_sgd.gradients import Loss
from seaglass.privacy.dp_sgd.plan import DpSgdPlan
from seaglass.privacy.run import PrivateRun, Release

M = TypeVar("M", bound=nn.Module)
Progress = Callable[[int], AbstractContextManager[Callable[[], object]]]  # given the epochs


def no_progress(_: int) -> AbstractContextManager[Callable[[], object]]:
    """The `Progress` that shows nothing."""
    return nullcontext(lambda: None)


def follow(
    run: PrivateRun,
    plan: DpSgdPlan,
    module: M,
    examples: ExampleSampler | UnitSampler,
    loss: Loss,
    name: str = "weights",
    on_epoch: EpochCallback | None = None,
    progress: Progress = no_progress,
) -> M:
    """A copy of `module`, trained by the plan. Its weights are the run's draw of this `name`."""

    def after_epoch(advance: Callable[[], object], epochs: int, so_far: nn.Module) -> None:
        run.note_spent([plan.after(epochs)])
        advance()
        if on_epoch:
            on_epoch(epochs, so_far)

    def train() -> Release:
        with progress(plan.epochs) as advance:
            trained = descend(module, examples, loss, plan, partial(after_epoch, advance))
        return {key: weight.detach() for key, weight in trained.named_parameters()}

    weights, trained = run.draw(name, [plan.mechanism], train), copy.deepcopy(module).eval()
    for key, weight in trained.named_parameters():
        weight.detach().copy_(torch.as_tensor(weights[key]))
    return trained
