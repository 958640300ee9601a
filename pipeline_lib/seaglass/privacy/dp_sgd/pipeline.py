"""DP-SGD from a budget to weights: plan, charge, train. Every caller comes through here."""

from dataclasses import replace

from torch import nn

from seaglass.models.architectures.blend import Blend
from seaglass.models.architectures.recurrent import CELLS
from seaglass.models.model import Model
from seaglass.privacy.accounting.mechanisms import Mechanism
from seaglass.privacy.dp_sgd.blend import plan_blend, train_blend
from seaglass.privacy.dp_sgd.descent import EpochCallback
from seaglass.privacy.dp_sgd.examples import ExampleSampler, UnitSampler
from seaglass.privacy.dp_sgd.gradients import Loss
from seaglass.privacy.dp_sgd.options import Descent, DpSgd
from seaglass.privacy.dp_sgd.plan import DpSgdPlan, plan_dp_sgd
from seaglass.privacy.dp_sgd.stage import Progress, follow, no_progress
from seaglass.privacy.dp_sgd.subjects import examples_and_loss
from seaglass.privacy.inputs.public import Public
from seaglass.privacy.run import PrivateRun
from seaglass.privacy.sealed import sealed
from seaglass.privacy.table_run import TableRun
from seaglass.settings import Design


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
    progress: Progress = no_progress,
) -> tuple[nn.Module, DpSgdPlan]:
    """A trained copy of `module`, and its plan for a declared or noisy `size`.

    It spends all that `run` has left, unless the `noise` multiplier is given.
    """
    plan = plan_dp_sgd(size, run.left, run.delta, descent, noise)
    run.summary.append(f"Planned for {size:,} training units: {plan}.")
    return follow(run, plan, module, examples, loss, on_epoch=on_epoch, progress=progress), plan


def planned_mechanisms(
    public: Public, design: Design, settings: DpSgd, size: int, epsilon: float, delta: float
) -> list[Mechanism]:
    """What `dp_sgd_model` draws to train on `size` units for this ε."""
    if settings.blend and design.architecture in CELLS:
        return plan_blend(public, size, epsilon, delta, settings).mechanisms
    return [plan_dp_sgd(size, epsilon, delta, settings).mechanism]


@sealed
def dp_sgd_model(
    run: TableRun, start: Model, descent: Descent, progress: Progress = no_progress
) -> Model:
    """Train one of Seaglass's models on the run's table, score it and state its guarantee."""
    run.summary += filter(None, [start.summary])
    network: nn.Module
    if isinstance(start.network, Blend):
        plan = plan_blend(run.public, run.size, run.left, run.delta, descent)
        network = train_blend(run, run.size, start, run.public, run.training, plan, progress)
    else:
        examples, loss = examples_and_loss(start, run.training)
        network, _ = run_dp_sgd(
            run, run.size, start.network, examples, loss, descent, progress=progress
        )
    return run.finish(replace(start, network=network), "DP-SGD")
