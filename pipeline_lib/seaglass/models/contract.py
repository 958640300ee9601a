"""What every model of a table offers: `Model`, `OwnModel` and `TensorModel`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from seaglass.attribution.table.request import Arguments
from seaglass.data.frames import Table, as_frame, table_of
from seaglass.data.partitions import InMemory, Partitioned
from seaglass.data.shaping import Shaping
from seaglass.evaluation.request import ScoringArguments
from seaglass.settings import ReadOptions, settings_from

if TYPE_CHECKING:
    from seaglass.attribution.table.result import TableExplanation
    from seaglass.data.drift import Drift
    from seaglass.evaluation.result import Evaluation

NOT_COVERED = (
    "This model was trained privately, but its ε does not cover predictions or explanations: "
    "they reveal the rows that they are about. Protect them as you do the data."
)


class TableModel(ABC):
    """A model that predicts from a raw long table, and explains its predictions."""

    if TYPE_CHECKING:  # a kind of model may hold these as fields or as properties

        @property
        def subject(self) -> str:
            """The column that names each row's subject."""

        @property
        def time(self) -> str:
            """The column that orders a subject's rows."""

        @property
        def label(self) -> str:
            """The column that it predicts, or nothing if that is not known."""

        @property
        def codes(self) -> Sequence[str]:
            """The columns to read as text, even where they look like numbers."""

        @property
        def private(self) -> bool:
            """Whether it was trained with differential privacy."""

        @property
        def by_subject(self) -> bool:
            """Whether no subject has a say in another's results, so that a table may be cut."""

    @property
    def shaping(self) -> Shaping | None:
        """How it turns what was recorded into a long table; None if it takes a long table."""
        return None

    @property
    def growth(self) -> float:
        """About how many cells' worth of memory a cell of a table takes on its way through."""
        return 1

    def long_table(
        self,
        table: Table,
        options: ReadOptions,
        static: Table | None = None,
        labelled: bool = False,
    ) -> pd.DataFrame:
        """The table as the model sees it: shaped as in training, with the columns of `static`.

        With `labelled`, a label that follows from an event time and a horizon is worked out too.
        """
        table = table_of(table, options, self)
        if static is None and self.shaping is None:
            return table
        facts = None if static is None else table_of(static, options, self, "static")
        shaping = self.shaping or Shaping(subject=self.subject, time=self.time)
        return shaping.apply(table, facts, options, labelled)

    def predict_long(self, table: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
        """`predict`, for a table from `long_table`."""
        return self._predict(table, options)

    def predict(
        self,
        table: Table,
        options: ReadOptions | None = None,
        *,
        static: Table | None = None,
        allow_drift: bool = False,
        **reading: Any,
    ) -> pd.DataFrame:
        """Predict for every subject and step of a long table.

        Args:
            table: a row for each subject and time, in any order, with the model's columns in raw
                units. The subject and the time may be in the index. A file's path will do too.
                A model that was trained on events takes events. No label is needed.
            static: a row of facts for each subject, if the model was trained with such a table.
            options, reading: how to read cells that are text: `decimal`, `date_order` and
                `timezone`, as keywords or as one `ReadOptions`.
            allow_drift: predict even if a column cannot hold what it did in training, as after a
                change of units. Otherwise that is an `InputError`, which names the column.

        Returns:
            The columns `subject, step, time, output, prediction`, sorted by subject and step.
        """
        options = settings_from(ReadOptions, _of(options) | reading)
        long = self.long_table(table, options, static)
        return self.predict_with_drift(InMemory(long), options, allow_drift)[0].only(pd.DataFrame)

    def predict_with_drift(
        self, table: Partitioned[pd.DataFrame], options: ReadOptions, allowed: bool
    ) -> "tuple[Partitioned[pd.DataFrame], Drift | None]":
        """A long table's predictions, and its drift if the model knows its training table."""
        return table.then(lambda rows: self._predict(rows, options)), None

    def explain(
        self,
        table: Table,
        players: str | None = None,
        options: ReadOptions | None = None,
        *,
        static: Table | None = None,
        **settings: Any,
    ) -> "TableExplanation":
        """Explain the predictions for a long table with Shapley values, as `seaglass explain` does.

            result = model.explain(table, players="features", subjects=[1042])
            result.report("report.html")

        Args:
            table, static, options: as for `predict`, whose keywords apply too.
            players: "step-features" explains each step's prediction by that step's features.
                "features", "steps" and "cells" explain one prediction by whole features, whole
                steps, or each feature at each step. The default is "step-features", but "steps"
                for a model of windows, and "cells" for a tensor model or with `since`.
            subjects: the ids to explain. By default all.
            step: the step to explain, from 0, or from −1 at the end. By default all, or the last.
            at: explain each subject's last prediction at or before this time: a number, a date or
                its text. Subjects with no row by then are left out; one in `subjects` is an error.
            since: explain how the prediction changed from this time to `at`, or to the last row,
                by the measurements in between. Subjects without a row on each side are left out.
            group: columns that count as one player, as {"liver": ["bili", "ast"]}.
            reference: what an absent feature takes: "mean", "median", "zeros", "background" (each
                of `background` sampled rows, 50 by default), or a frame of rows in raw units.
            log_odds: explain log-odds in place of probabilities.
            tolerance: sample until every standard error is this small.
            budget: the most coalitions in one game.
            max_steps: for "steps" and "cells", the recent steps kept apart from the older ones.
            seed: for the sampling of coalitions and of the background.

        Returns:
            A `TableExplanation`, with `.attributions`, `.steps`, `.report(path)` and `.to_shap()`.
            Beside the step game, `.drivers` has what each measurement added to the last prediction.
        """
        rows = None
        if isinstance(settings.get("reference"), pd.DataFrame):
            rows = as_frame(settings.pop("reference"))
        arguments = settings_from(Arguments, _of(options) | settings | {"players": players})
        return self._explain(self.long_table(table, arguments, static), arguments, rows)

    def evaluate(
        self,
        table: Table,
        options: ReadOptions | None = None,
        *,
        static: Table | None = None,
        **settings: Any,
    ) -> "Evaluation":
        """Score the predictions for a labelled table, with intervals, as `seaglass evaluate` does.

            result = model.evaluate(table, by="sex", at=[12, 48])
            result.report("evaluation.html")

        Args:
            table, static, options: as for `predict`, whose keywords apply too. They hold the label,
                and should hold no subject that the model was trained on.
            by: a column, or several, whose groups are scored apart.
            at: a time, or several, at which to score each subject's last labelled prediction.
            threshold: the risk from which a prediction is flagged. By default the observed rate.
            label: the column of true outcomes, if the model does not know it.
            positive: for your own model, the class that it predicts, unless labels are 0 and 1.
            unit: a column of units, such as patients, that the intervals resample whole. By
                default the one from training, if the table has it.
            seed: for the resampling.

        Returns:
            An `Evaluation`, with `.scores`, `.sentences()`, `.figures()` and `.report(path)`.
        """
        from seaglass.evaluation.table import evaluate_table  # it builds on this folder

        asked = settings_from(ScoringArguments, _of(options) | settings)
        long = InMemory(self.long_table(table, asked, static, labelled=True))
        return evaluate_table(self, long, asked).only(lambda evaluation: evaluation)

    @abstractmethod
    def _predict(self, table: pd.DataFrame, options: ReadOptions) -> pd.DataFrame: ...

    @abstractmethod
    def _explain(
        self, table: pd.DataFrame, arguments: Arguments, reference_rows: pd.DataFrame | None
    ) -> "TableExplanation": ...

    @abstractmethod
    def _facts(self) -> dict[str, str]:
        """What to show of the model, by heading."""

    def __repr__(self) -> str:
        facts = (f"  {heading}: {text}" for heading, text in self._facts().items() if text)
        return "\n".join([f"seaglass.{type(self).__name__}", *facts])

    def _repr_html_(self) -> str:
        from seaglass.report.notebook import facts_html

        facts = {heading: text for heading, text in self._facts().items() if text}
        return facts_html(f"seaglass.{type(self).__name__}", facts)


def _of(options: ReadOptions | None) -> dict[str, Any]:
    """A flow's settings are ReadOptions too, with more besides."""
    return options.model_dump(include=set(ReadOptions.model_fields)) if options else {}
