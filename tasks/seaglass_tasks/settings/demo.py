"""The settings of `seaglass demo`."""

from typing import Literal

from seaglass_tasks.settings.run import ClusterSettings, RunSettings


class DemoSettings(ClusterSettings, RunSettings):
    """Train and explain on generated data."""

    flow = "demo"

    example: Literal["cohort", "private", "tensor"] = "cohort"
    """A cohort with known drivers, DP-SGD and PATE on bars, or the tensor regression protocol."""
