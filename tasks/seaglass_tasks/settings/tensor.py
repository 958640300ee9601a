"""The settings of `seaglass tensor` and `seaglass tensor-synthetic`."""

from pydantic import Field

from seaglass.settings import ReadOptions, Settings
from seaglass.tensor.forecasting.settings import GraphOptions, Search, Splitting, Windowing
from seaglass_tasks.settings.run import ClusterSettings, Location, RunSettings


class PanelFiles(Settings):
    """The files that a tensor forecast reads, and its model's name."""

    panel: Location
    """A long table, with a row for each time and entity and a column for each field."""
    target: Location | None = None
    """A table with the time column and the series to predict, unless the panel holds it. With
    `per_entity` it has the entity column too."""
    graph: Location | None = None
    """Which entities are alike: group labels, an edge list or an adjacency matrix."""
    model_name: str | None = Field(None, pattern=r"^[\w][\w .-]*$", max_length=200)
    """The model's name in MLflow's registry. By default it follows the target."""


class SearchSettings(ClusterSettings, RunSettings, Search):
    """What the tensor flows share."""


class TensorSettings(ReadOptions, SearchSettings, Splitting, GraphOptions, Windowing, PanelFiles):
    """Forecast a series from a panel by graph-regularized tensor regression, beside baselines."""

    flow = "tensor"
    reads = ("panel", "target", "graph")


class SyntheticSettings(SearchSettings):
    """Compare the tensor regressions on generated data whose true weights are known."""

    flow = "tensor-synthetic"

    seeds: int = Field(3, ge=1, le=100)
    """How many problems to generate."""
