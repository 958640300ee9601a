"""Choosing training settings with Optuna, by the validation loss."""

from collections.abc import Callable
from typing import Any

from seaglass.data.schema import Schema
from seaglass.data.sequences import Sequences
from seaglass.errors import InputError
from seaglass.lazy import LazyModule
from seaglass.models.architectures import architecture
from seaglass.models.architectures.contract import Range
from seaglass.models.scores import scores
from seaglass.models.supervised import train_model
from seaglass.models.training import mean_loss
from seaglass.settings import Training

optuna = LazyModule("optuna")  # most training runs tune nothing
Trial = tuple[Training, dict[str, float]]
LOSS = "validation_loss"
ALWAYS_TUNED = {
    "learning_rate": Range(3e-4, 3e-2, log=True),
    "batch_size": Range(16, 256, log=True),
}


def run_trial(
    schema: Schema, train: Sequences, validation: Sequences, training: Training, seed: int
) -> dict[str, float]:
    """Validation scores; none if training diverged."""
    try:
        network = train_model(schema, train, validation, training, seed).network
    except InputError:
        return {}
    found = scores(network, validation, schema.label)
    found["loss"] = mean_loss(network, validation, schema.label)
    return {f"validation_{name}": score for name, score in found.items()}


def search(
    given: Training,
    trials: int,
    evaluate: Callable[[list[Training]], list[dict[str, float]]],
    seed: int = 0,
) -> list[Trial]:
    """Try the given settings, and others in place of those left at their defaults.

    Trials go in rounds whose size does not depend on the workers, so neither does the result.
    """
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    given = Training(**given.model_dump(include=set(Training.model_fields)))
    fixed = given.model_dump(exclude_defaults=True)
    ranges = ALWAYS_TUNED | architecture(given.architecture).search_space
    space = {name: _distribution(values) for name, values in ranges.items() if name not in fixed}
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, constant_liar=True))
    done: list[Trial] = []
    while len(done) < trials:
        first = [] if done else [given]
        size = min(max(4, trials // 6), trials - len(done))
        asked = [study.ask(space) for _ in range(size - len(first))]
        candidates = [given.model_copy(update=trial.params) for trial in asked] + first
        results = evaluate(candidates)
        for trial, result in zip(asked, results, strict=False):
            study.tell(trial, result.get(LOSS, float("inf")))
        done += zip(candidates, results, strict=True)
    return done


def best_of(trials: list[Trial]) -> Training:
    """The settings with the least validation loss."""
    return min(trials, key=lambda trial: trial[1].get(LOSS, float("inf")))[0]


def describe_best(trials: list[Trial]) -> str:
    """A sentence that says which settings won."""
    chosen = best_of(trials).model_dump(exclude_defaults=True)
    listed = ", ".join(f"{name} {value}" for name, value in chosen.items())
    return f"The best of {len(trials)} trials: {listed or 'the defaults'}."


def _distribution(values: Range) -> Any:
    low, high, log = values
    if isinstance(low, int) and isinstance(high, int):
        return optuna.distributions.IntDistribution(low, high, log)
    return optuna.distributions.FloatDistribution(low, high, log)
