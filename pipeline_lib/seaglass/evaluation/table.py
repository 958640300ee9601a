"""Evaluating a trained model of any kind, on a labelled long table."""

import pandas as pd

from seaglass.data.partitions import Partitioned
from seaglass.evaluation.request import ScoringArguments
from seaglass.evaluation.result import Evaluation
from seaglass.models.contract import TableModel
from seaglass.models.sequence import SequenceModel


def evaluate_table(
    model: TableModel, table: Partitioned[pd.DataFrame], asked: ScoringArguments
) -> Partitioned[Evaluation]:
    """`TableModel.evaluate`, for a table from `long_table`. The result has one partition."""
    # Each kind imports only its own code, so that a tensor model does without torch.
    if isinstance(model, SequenceModel):
        from seaglass.evaluation.sequences import evaluate_sequences

        return evaluate_sequences(model, table, asked)
    from seaglass.evaluation.panel import evaluate_panel
    from seaglass.tensor.forecasting.model import TensorModel

    assert isinstance(model, TensorModel)
    return table.then(lambda panel: evaluate_panel(model, panel, asked))
