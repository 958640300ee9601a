"""Records of what a private run releases. They describe noise; `accounting` prices it."""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from seaglass.settings import Settings

Part = Literal["training", "held-out"]


class _Release(Settings):
    purpose: str
    """What is released, in plain words."""
    noise: float = Field(ge=0)
    """A Gaussian's standard deviation or a Laplace's scale, for a change of 1 in each value."""
    repeats: int = Field(default=1, ge=0)
    """The most releases that may be made, fixed before the first."""
    part: Part = "training"
    """The units that it reads. No unit is in both parts."""


class SampledGaussian(_Release):
    """Steps of DP-SGD: a Poisson sample's clipped gradients, summed, with noise × clip added."""

    kind: Literal["sampled-gaussian"] = "sampled-gaussian"
    rate: float = Field(gt=0, le=1)
    """The chance that a step reads a given unit."""


class _NoisyCounts(_Release):
    changed: int = Field(default=1, ge=1)
    """How many counts of one release a unit can move, each by at most 1: 2 for a vote."""


class Gaussian(_NoisyCounts):
    """Counts with Gaussian noise: votes, threshold checks, scores."""

    kind: Literal["gaussian"] = "gaussian"


class Laplace(_NoisyCounts):
    """Counts with Laplace noise. For votes the scale is 1/γ."""

    kind: Literal["laplace"] = "laplace"


class NoisySize(Settings):
    """The number of units, with Laplace noise, from which the run's other mechanisms are planned.

    Loss distributions compose only mechanisms that are fixed in advance, so this one's ε is added.
    """

    kind: Literal["noisy-size"] = "noisy-size"
    purpose: str = "the number of units"
    epsilon: float = Field(gt=0)
    """Its pure ε. The noise has scale 1/ε."""


Mechanism = Annotated[SampledGaussian | Gaussian | Laplace | NoisySize, Field(discriminator="kind")]
RECORDS = TypeAdapter(list[Mechanism])  # to and from JSON
