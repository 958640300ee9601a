"""Running a model's module on a whole cohort, in batches of similar lengths."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.attribution.deletions import LONGEST_REPLAYED
from seaglass.attribution.importance import default_scale
from seaglass.attribution.predictors.checks import require_own_rows
from seaglass.attribution.predictors.links import Link
from seaglass.attribution.predictors.network import Network, probed
from seaglass.attribution.recurrent import carry
from seaglass.attribution.subjects import Subjects
from seaglass.attribution.table.reference import gaps_in, trial_reference
from seaglass.errors import InputError
from seaglass.models.encoding import Encoding
from seaglass.models.networks import similar_lengths
from seaglass.models.sequence import SequenceModel, prediction_table
from seaglass.settings import ReadOptions

Visit = Callable[[NDArray, Network, Subjects], None]


def predict_own(model: SequenceModel, table: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    """The predictions table of a user's module."""
    cohort = model.read(table, options)
    rows, values = [], []

    def predict(chosen: NDArray, network: Network, part: Subjects) -> None:
        if network.per_step:
            rows.append(cohort.rows_of(chosen))
            values.append(network.every_step(part.x, part.lengths)[part.valid])
        else:
            rows.append(cohort.last_rows[chosen])
            values.append(_final_outputs(network, part))

    network = survey(model, model.inputs(cohort), visit=predict)
    predictions = np.full((len(cohort.rows), network.outputs), np.nan)
    predictions[np.concatenate(rows)] = np.concatenate(values)
    return prediction_table(cohort, predictions, network.output_names(model.outputs))


def survey_with_scale(
    model: SequenceModel, inputs: Encoding, log_odds: bool
) -> tuple[Network, list[float] | None]:
    """`survey`, and the default scale of instance importance, from the outputs at every step."""
    found = []

    def collect(_: NDArray, network: Network, part: Subjects) -> None:
        if not network.takes_prefixes:
            return
        if network.link in ("sigmoid", "softmax"):
            found.append(np.ones((1, network.outputs)))  # all probabilities have the same scale
        elif network.per_step:
            found.append(network.every_step(part.x, part.lengths)[part.valid])
        elif trace := carry.trace(network, part):
            found.append(network.linked(trace.outputs[part.valid]))
        else:  # each step costs its whole past
            lengths = np.minimum(part.lengths, LONGEST_REPLAYED)
            y = network.every_step(part.x, lengths)
            found.append(y[np.arange(y.shape[1]) < lengths[:, None]])

    network = survey(model, inputs, log_odds, collect)
    return network, default_scale(np.concatenate(found)).tolist() if found else None


def behaviour(model: SequenceModel, inputs: Encoding) -> NDArray:
    """Outputs for these subjects and for mixtures of their rows, which tell two models apart."""
    found: list[NDArray] = []

    def collect(_: NDArray, network: Network, part: Subjects) -> None:
        found.extend([_final_outputs(network, part), network.probed[:, -1]])

    survey(model, inputs, visit=collect)
    return np.concatenate(found)


def survey(
    model: SequenceModel, inputs: Encoding, log_odds: bool = False, visit: Visit | None = None
) -> Network:
    """Check the module on every batch, and call `visit` with its positions, network and subjects.

    Returns the network of the longest subjects, whose reading of the module holds for them all.
    """
    reference, groups = trial_reference(inputs)
    rows = inputs.matrix()
    extremes = np.stack([np.fmin.reduce(rows), np.fmax.reduce(rows)])
    first: Network | None = None
    steps, per_step = None, model.per_step
    try:
        for chosen in similar_lengths(inputs.lengths):
            with probed(
                model.module,
                **inputs.take(chosen).padded(steps, model.channels_first),
                reference=reference,
                groups=groups,
                per_step=per_step,
                output=model.output,
            ) as (network, part):
                first = first or network
                steps, per_step = first.fixed_steps, first.per_step
                network.link = link_for(model.gives, network.outputs, log_odds)
                if not model.trusted:
                    # Further columns place a row among the fixed inputs. The first place will do.
                    further = [(0, 0), (0, part.x.shape[2] - extremes.shape[1])]
                    require_own_rows(network, part, np.pad(extremes, further).astype(part.x.dtype))
                if visit:
                    visit(chosen, network, part)
                elif model.trusted:
                    break
    except InputError as error:
        if "NaN" not in str(error) or not (gaps := gaps_in(inputs)).any():
            raise
        raise InputError(
            f"An input from {inputs.sources[int(gaps.argmax())]!r} holds NaN, which the model "
            "does not take. Fill it as you did for training."
        ) from error
    assert first
    return first


def _final_outputs(network: Network, part: Subjects) -> NDArray:
    return network.linked(network.last(part.x, np.arange(len(part.x)), part.lengths))


def link_for(gives: str, outputs: int, log_odds: bool) -> Link | None:
    """What turns the module's outputs into those that were asked for."""
    if gives == "logits" and outputs > 1:
        return "softmax-logit" if log_odds else "softmax"
    if gives == "logits":
        return None if log_odds else "sigmoid"
    if log_odds and gives == "values":
        raise InputError("This model gives no probabilities, so no log-odds. Leave `log_odds` out.")
    return "logit" if log_odds else None
