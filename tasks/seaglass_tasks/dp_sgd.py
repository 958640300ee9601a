"""Steps of the dp-sgd flow."""

import torch
from torch import nn

from seaglass.models.model import Model
from seaglass.models.scores import scores
from seaglass.privacy.dp_sgd.plan import Plan, schedule
from seaglass.privacy.dp_sgd.subjects import trained_weights, untrained_model
from seaglass_tasks.private.run import Arrays, PrivateRun
from seaglass_tasks.private.sealed import sealed
from seaglass_tasks.runs.progress import private_progress
from seaglass_tasks.settings.private import DpSgdSettings
from seaglass_tasks.task import task


def plan_training(settings: DpSgdSettings, size: int, epsilon: float) -> Plan:
    return schedule(size, epsilon, settings).within(epsilon, settings.delta)


@sealed
def train_privately(private: PrivateRun, settings: DpSgdSettings) -> Model:
    plan = plan_training(settings, private.size, private.epsilon)
    model = untrained_model(private.public, settings, settings.seed)
    private.summary.append(
        f"Planned for {private.size:,} training units: {plan.epochs} epochs, batches of about "
        f"{plan.divisor:,}, a clip of {plan.clip:g}, a noise multiplier of "
        f"{plan.mechanism.noise:.3g} and a learning rate of {plan.learning_rate:.3g}."
    )

    def train() -> Arrays:
        with private_progress("Training", plan.epochs) as advance:

            def on_epoch(epochs: int, _: nn.Module) -> None:
                private.note_spent([plan.after(epochs)])
                advance()

            weights = trained_weights(model, private.training, plan, on_epoch)
        return {name: weight.numpy() for name, weight in weights.items()}

    weights = private.draw("weights", [plan.mechanism], train)
    model.network.load_state_dict({name: torch.tensor(w) for name, w in weights.items()})
    return model


@task
@sealed
def diagnose(private: PrivateRun, model: Model) -> None:
    """The true sizes and exact scores. Rows that were left out show as a shortfall."""
    private.keep_diagnostics(
        {
            name: {"units": data.size, "rows": len(data.sequences.x)}
            | (scores(model.network, data.sequences, model.schema.label) if data.size else {})
            for name, data in [("training", private.training), ("held_out", private.held_out)]
        }
    )
