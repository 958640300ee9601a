"""The settings of `seaglass demo`."""

from typing import ClassVar, Literal

from seaglass_tasks.settings.form import TOP
from seaglass_tasks.settings.run import ClusterSettings, RunSettings


class DemoSettings(ClusterSettings, RunSettings):
    """Train and explain on generated data."""

    flow = "demo"
    placed: ClassVar = {"example": TOP}

    example: Literal["cohort", "private", "tensor"] = "cohort"
    """A cohort with known drivers, DP-SGD and PATE on bars, or the tensor regression protocol."""
