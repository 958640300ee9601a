"""One plan gives both the training and its ε. It is made from public numbers alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from seaglass.privacy.accounting.epsilon import calibrate
from seaglass.privacy.accounting.mechanisms import Mechanism, SampledGaussian
from seaglass.privacy.dp_sgd.options import Descent
from seaglass.settings import OptimiserKind

# Where noise rules, a weight wanders by the learning rate × √steps. These are the best distances.
WANDER = {"adam": 0.2, "momentum": 4.0, "sgd": 40.0}


@dataclass(frozen=True)
class DpSgdPlan:
    """The steps of DP-SGD. `mechanism` has their number, sampling rate and noise multiplier."""

    mechanism: SampledGaussian
    divisor: int  # the expected batch size, never the realised one
    epochs: int
    clip: float
    optimiser: OptimiserKind
    learning_rate: float

    def after(self, epochs: int) -> SampledGaussian:
        """The steps taken when this many epochs have ended."""
        steps = round(self.mechanism.repeats * epochs / self.epochs)
        return self.mechanism.model_copy(update={"repeats": steps})

    def with_noise(self, noise: float) -> "DpSgdPlan":
        """This plan with another noise multiplier."""
        return replace(self, mechanism=self.mechanism.model_copy(update={"noise": noise}))

    def within(self, epsilon: float, delta: float, beside: Sequence[Mechanism] = ()) -> "DpSgdPlan":
        """This plan with the least noise at which it and what is `beside` it cost at most ε."""
        noise = calibrate(lambda noise: [*beside, self.with_noise(noise).mechanism], epsilon, delta)
        return self.with_noise(noise)

    def __str__(self) -> str:
        return (
            f"{self.epochs} epochs, batches of about {self.divisor:,}, a clip of {self.clip:g}, a "
            f"noise multiplier of {self.mechanism.noise:.3g} and a learning rate of "
            f"{self.learning_rate:.3g}"
        )


def schedule(
    size: int, epsilon: float, descent: Descent, purpose: str = "the steps of DP-SGD"
) -> DpSgdPlan:
    """A plan that has no noise yet, for a declared or noisy number of units.

    More units or more ε leave more signal in a step, which pays for more steps.
    """
    epochs = descent.epochs or round(np.clip(10 * math.sqrt(epsilon), 5, 30))
    wanted_steps = np.clip(2.5 * math.sqrt(size * epsilon), 100, 2000)
    batch = min(size, descent.batch_size or math.ceil(epochs * size / wanted_steps))
    steps = round(epochs * size / batch)
    mechanism = SampledGaussian(purpose=purpose, noise=0, rate=batch / size, repeats=steps)
    wander = WANDER[descent.optimiser] / (1 if descent.optimiser == "adam" else descent.clip)
    learning_rate = descent.learning_rate or wander / math.sqrt(max(steps, 25))
    return DpSgdPlan(mechanism, batch, epochs, descent.clip, descent.optimiser, learning_rate)


def plan_dp_sgd(
    size: int, epsilon: float, delta: float, descent: Descent, noise: float | None = None
) -> DpSgdPlan:
    """The plan that costs at most ε, or else the one with this `noise` multiplier."""
    plan = schedule(size, epsilon, descent)
    return plan.within(epsilon, delta) if noise is None else plan.with_noise(noise)
