"""What `Model` and `OwnModel` share: a table becomes inputs, which a module turns into outputs."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.attribution.table.request import Arguments
from seaglass.data.cohort import Cohort
from seaglass.data.partitions import Partitioned
from seaglass.data.results import ResultTables
from seaglass.models.contract import TableModel
from seaglass.models.encoding import Encoding
from seaglass.settings import ReadOptions

if TYPE_CHECKING:
    from seaglass.attribution.table.result import TableExplanation
    from seaglass.data.drift import Drift


class SequenceModel(TableModel):
    """A table model that is explained by playing games on its module."""

    if TYPE_CHECKING:  # a kind of model may hold these as fields or as properties

        @property
        def module(self) -> Callable[..., Any]:
            """The `model` of `seaglass.explain`."""

        @property
        def gives(self) -> str:
            """What the module gives: values, probabilities or logits."""

        @property
        def outputs(self) -> Sequence[Any] | None:
            """The outputs' names, if they are known."""

        @property
        def per_step(self) -> bool | None:
            """Whether the module has an output at each step, if that is known."""

        @property
        def output(self) -> str | int | None:
            """The key, attribute or position that holds the module's result."""

        @property
        def channels_first(self) -> bool:
            """Whether the module takes (batch, inputs, steps)."""

        @property
        def windows(self) -> bool:
            """Whether it takes only whole windows of one length."""

        @property
        def trusted(self) -> bool:
            """Whether the module is known to read nothing but each subject's own rows."""

        @property
        def opaque(self) -> bool:
            """Whether its weights cannot be read, so that only its outputs identify it."""

    @abstractmethod
    def read(self, table: pd.DataFrame, options: ReadOptions) -> Cohort:
        """The table, checked and sorted."""

    @abstractmethod
    def inputs(self, cohort: Cohort) -> Encoding:
        """What the module gets for a cohort from `read`."""

    @abstractmethod
    def static_columns(self, cohort: Cohort, sources: Sequence[str]) -> list[str]:
        """Those of the inputs' columns that repeat one fact about a subject on all its rows."""

    @abstractmethod
    def importance_scale(self, log_odds: bool) -> Any:
        """The `scale` of `seaglass.explain`, or None to take it from the outputs."""

    @abstractmethod
    def own_reference(self, statistic: str | None) -> tuple[Any, str] | None:
        """The model's row of inputs for "mean", "median" or the default, and that in words.

        None if the statistic has to come from the explained table.
        """

    def reference_inputs(self, rows: pd.DataFrame, options: ReadOptions) -> Encoding:
        """The inputs for reference rows, each of which is a subject of its own."""
        return self.inputs(self.read(rows, options))

    def drift(self, cohorts: Partitioned[Cohort], allowed: bool) -> "Drift | None":
        """How a cohort from `read` differs from the training table, if the model knows that table.

        Unless drift is `allowed`, one that cannot hold the same quantities is an `InputError`.
        """
        return None

    def filling(self) -> tuple[NDArray, NDArray] | None:
        """`flags` and `unmeasured` of `seaglass.explain`, or None if only a table can show them."""
        return None

    def attributes_hash(self) -> str | None:
        """Of whatever shapes its outputs and is not saved with its weights."""
        return None

    def _explain(
        self, table: pd.DataFrame, arguments: Arguments, reference_rows: pd.DataFrame | None
    ) -> "TableExplanation":
        # Numba takes a second to import, and a model that only predicts does without it.
        from seaglass.attribution.table.explainer import explain_table

        return explain_table(self, table, arguments, reference_rows)


def prediction_table(cohort: Cohort, predictions: NDArray, outputs: list[str]) -> pd.DataFrame:
    """(rows, outputs) as the long table of a run's folder, less the rows that hold NaN."""
    rows = np.flatnonzero(~np.isnan(predictions).all(1))
    times = pd.Index(cohort.rows[cohort.time])
    tables = ResultTables(pd.Index(cohort.ids), times, cohort.starts, outputs)
    return tables.predictions(cohort.owners[rows], cohort.steps[rows], predictions[rows])
