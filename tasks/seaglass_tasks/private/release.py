"""The end of a private run: its scores, its model and its guarantee."""

from seaglass.models.model import Model
from seaglass.models.scores import scores
from seaglass.privacy import held_out
from seaglass.privacy.accounting.epsilon import epsilon_of
from seaglass.privacy.accounting.guarantee import Guarantee
from seaglass_tasks.private.run import PrivateRun
from seaglass_tasks.private.sealed import sealed
from seaglass_tasks.private.statement import write_statement
from seaglass_tasks.task import task


@sealed
def score(private: PrivateRun, model: Model) -> dict[str, float]:
    """The last of the private work."""
    label = model.schema.label
    if private.public.test is not None:
        return scores(model.network, private.public.test, label)
    noise = private.allowance.scores
    sums = private.draw(
        "scores",
        [noise],
        lambda: {"sums": held_out.noisy_sums(model.network, private.held_out, label, noise)},
    )["sums"]
    found = held_out.scores_from(sums, label, noise.noise)
    private.summary.append(
        "The scores are noisy estimates from held-out units."
        if found
        else "Too few units were held out for a score to show through the noise. Give `test`."
    )
    return found


@task
@sealed
def release(private: PrivateRun, model: Model, found: dict[str, float], method: str) -> None:
    """Save the model, and state its scores and guarantee in the folder and in MLflow."""
    run, settings, label = private.run, private.settings, model.schema.label
    guarantee = Guarantee(
        method=method,
        unit=settings.unit or model.schema.subject,
        epsilon=epsilon_of(private.mechanisms, settings.delta),
        delta=settings.delta,
        size=private.units,
        mechanisms=private.mechanisms,
        ledger=private.entry,
    )
    for paragraph in private.summary:
        run.log_summary(paragraph)
    for step, spent in enumerate(private.curve):
        run.log_curve(step, {"epsilon": spent})
    run.save_model(model)
    run.log_model(settings.model_name or f"{label.name}-{settings.flow}-{settings.architecture}")
    run.log_metrics(private.metrics | {f"test_{name}": value for name, value in found.items()})
    run.log_metrics({"epsilon": guarantee.epsilon, "delta": guarantee.delta})
    write_statement(run, guarantee, private.curve)
