"""Running a model's module on a whole cohort, in batches of similar lengths."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import nn

from seaglass.attribution.importance import LONGEST_REPLAYED, default_scale
from seaglass.attribution.labels import distinct_names
from seaglass.attribution.predictors.checks import require_own_rows
from seaglass.attribution.predictors.modules import evaluating
from seaglass.attribution.predictors.network import Network
from seaglass.attribution.recurrent import carry
from seaglass.attribution.references import typical_row
from seaglass.attribution.subjects import Subjects, gather
from seaglass.data.cohort import Cohort
from seaglass.data.sequences import pad
from seaglass.errors import InputError
from seaglass.models.inputs import Encoding
from seaglass.models.networks import similar_lengths
from seaglass.models.sequence import SequenceModel, prediction_table
from seaglass.settings import ReadOptions


def predict_own(model: SequenceModel, table: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    """The predictions table of a user's module."""
    cohort = model.read(table, options)
    inputs = model.inputs(cohort)
    with evaluating(model.module):
        network, outputs = linked_network(model, model.module, cohort, inputs, log_odds=False)
        check_subjects(network, cohort, inputs)
        predictions = np.full((len(cohort.rows), len(outputs)), np.nan)
        for chosen, part in _parts(cohort, inputs):
            if network.per_step:
                y = network.every_step(part.x, part.lengths)
                predictions[cohort.rows_of(chosen)] = y[part.valid]
            else:
                y = network.last(part.x, np.arange(len(chosen)), part.lengths)
                predictions[cohort.last_rows[chosen]] = network.linked(y)
    return prediction_table(cohort, predictions, outputs)


def _parts(cohort: Cohort, inputs: Encoding) -> Iterator[tuple[NDArray, Subjects]]:
    """Subjects of like lengths, the longest first, with their positions."""
    _, columns = np.unique(inputs.sources, return_inverse=True)
    groups = [np.flatnonzero(columns == column).tolist() for column in range(columns.max() + 1)]
    typical = typical_row("mean", inputs.values, columns)
    for chosen in similar_lengths(cohort.lengths):
        lengths = cohort.lengths[chosen]
        x = pad(inputs.values[cohort.rows_of(chosen)], lengths)
        yield chosen, gather(x, lengths, typical, groups, x.dtype.type)


def check_subjects(network: Network, cohort: Cohort, inputs: Encoding) -> None:
    extremes = np.stack([inputs.values.min(axis=0), inputs.values.max(axis=0)])
    for _, part in _parts(cohort, inputs):
        require_own_rows(network, part, extremes)


def table_scale(network: Network, cohort: Cohort, inputs: Encoding) -> list[float] | None:
    """The default scale of instance importance, from the outputs at the whole table's steps."""
    if not network.takes_prefixes:
        return None
    if network.link in ("sigmoid", "softmax"):
        return [1.0] * network.outputs
    found = []
    for _, part in _parts(cohort, inputs):
        if network.per_step:
            found.append(network.every_step(part.x, part.lengths)[part.valid])
        elif trace := carry.trace(network, part):
            found.append(network.linked(trace.outputs[part.valid]))
        else:  # each step costs its whole past
            lengths = np.minimum(part.lengths, LONGEST_REPLAYED)
            y = network.every_step(part.x, lengths)
            found.append(y[np.arange(y.shape[1]) < lengths[:, None]])
    return default_scale(np.concatenate(found)).tolist()


def linked_network(
    model: SequenceModel, module: nn.Module, cohort: Cohort, inputs: Encoding, log_odds: bool
) -> tuple[Network, list[str]]:
    """The module, linked to give what was asked for, and its outputs' names."""
    _, longest = next(_parts(cohort, inputs))
    network = Network(module, longest, None, model.per_step)
    if model.gives == "logits" and network.outputs > 1:
        network.link = "softmax-logit" if log_odds else "softmax"
    elif model.gives == "logits":
        network.link = None if log_odds else "sigmoid"
    elif log_odds and model.gives == "values":
        raise InputError("This model gives no probabilities, so no log-odds. Leave `log_odds` out.")
    elif log_odds:
        network.link = "logit"
    return network, distinct_names(model.outputs, network.outputs, "outputs")
