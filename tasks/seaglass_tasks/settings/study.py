"""The settings of the study flow."""

from pydantic import Field

from seaglass.settings import Columns, ReadOptions, Split, Training
from seaglass.study.grid import GridName
from seaglass_tasks.settings.run import ClusterSettings, Location, RunSettings


class StudySettings(ReadOptions, ClusterSettings, RunSettings, Split, Training, Columns):
    """Compare plain training, PATE and DP-SGD, as the paper does. The result is NOT private."""

    flow = "study"
    reads = ("data", "test", "public")

    data: Location
    """The long table that every model learns from."""
    test: Location | None = None
    """The table on which every model is scored. By default some of DATA is held out."""
    public: Location
    """A table like DATA, labels optional, for PATE's students."""
    grid: GridName = "medium"
    """The study's size: a quick trial, every setting with DP-SGD cut to 20 epochs, or all 100."""
    delta: float = Field(default=1e-5, ge=1e-12, le=1e-3)
    """The δ at which every ε is stated. Keep it well below 1 / the number of subjects."""
    dataset: str | None = Field(default=None, min_length=1, max_length=200)
    """DATA's name in the ledger, needed once any dataset has a cap. A capped one is refused."""
