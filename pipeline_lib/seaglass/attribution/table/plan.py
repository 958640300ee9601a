"""From a model, a raw table and a request to the arguments of `explain`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import nn

from seaglass.attribution.explain import explain
from seaglass.attribution.importance import LONGEST_REPLAYED, default_scale
from seaglass.attribution.labels import distinct_names
from seaglass.attribution.predictors.checks import require_own_rows
from seaglass.attribution.predictors.modules import evaluating
from seaglass.attribution.predictors.network import Network
from seaglass.attribution.recurrent import carry
from seaglass.attribution.subjects import Subjects, as_array, gather, typical_row
from seaglass.attribution.table.batch import Batch
from seaglass.attribution.table.request import Request
from seaglass.data.cohort import Cohort
from seaglass.data.columns import to_levels
from seaglass.data.sequences import pad
from seaglass.errors import InputError
from seaglass.io.values import find_column
from seaglass.models.model import Model, prediction_table
from seaglass.models.networks import similar_lengths
from seaglass.models.own import Inputs, OwnModel
from seaglass.settings import ReadOptions, Settings

TableModel = Model | OwnModel
PART_ROWS, PART_VALUES = 2_500, 200_000  # a part takes seconds, and little memory


class Plan(Settings):
    """All that every batch of one explanation shares."""

    options: dict[str, Any]
    """Arguments of `explain`."""
    reference: list[list[float]] | None
    """Rows of inputs, or None for each window's own mean."""
    reference_words: str
    unit: str
    steps: int | None = None
    """The only length that the module takes, if there is one."""

    @property
    def part_rows(self) -> int:
        values = len(self.options["groups"]) * len(self.options["outputs"])
        return max(1, min(PART_ROWS, PART_VALUES // values) // len(self.reference or [0]))

    def for_drivers(self) -> "Plan":
        """The game that says which features drove one prediction."""
        changes = {"players": "features", "max_steps": None}
        return self.model_copy(update={"options": self.options | changes})

    def explain(self, model: TableModel, batch: Batch) -> tuple[pd.DataFrame, pd.DataFrame]:
        arguments = batch.arguments(self.steps)
        reference = self.reference or arguments["x"].mean(axis=1, keepdims=True)
        return explain(model.module, reference=reference, **arguments, **self.options).to_tables()


def plan_explanation(
    model: TableModel,
    table: pd.DataFrame,
    request: Request,
    options: ReadOptions,
    reference_table: pd.DataFrame | None = None,
    seed: int = 0,
) -> tuple[Plan, Batch]:
    cohort = model.read(table, options)
    inputs = model.inputs(cohort)
    groups = _groups(list(inputs.sources), request.group)
    windows = isinstance(model, Model) and model.schema.steps is not None
    players = request.players or ("steps" if windows else "step-features")
    with evaluating(module := model.module):
        network, outputs = _network(model, module, cohort, inputs, request.log_odds)
        # What is decided here holds for every part, whichever subjects it has.
        scale: Any = None if request.log_odds and isinstance(model, Model) else model.scale
        if isinstance(model, OwnModel):
            _require_own_rows(network, cohort, inputs)
        if scale is None:
            scale = _table_scale(network, cohort, inputs)
    if reference_table is not None:
        reference, words = (
            _given_rows(model, reference_table, options),
            "its value in the given rows",
        )
    elif windows and request.reference is None:
        reference, words = None, "its mean over the window's own bars"
    else:
        reference, words = _reference(model, inputs, request, seed)
    plan = Plan(
        options=request.model_dump(include={"step", "tolerance", "budget", "max_steps"})
        | {
            "players": players,
            "groups": groups,
            "link": network.link,
            "outputs": outputs,
            "seed": seed,
        }
        | {"scale": scale, "per_step": network.per_step},
        reference=None if reference is None else np.atleast_2d(reference).tolist(),
        reference_words=words,
        steps=network.fixed_steps,
        unit="" if model.gives == "values" else "log-odds" if request.log_odds else "probability",
    )
    batch = Batch.of(cohort, inputs, groups)
    if request.subjects:
        batch = batch.take(places_of(request.subjects, cohort.ids))
    # Whatever the module or the request rules out shows here, before the work starts.
    plan.explain(model, batch.take([batch.cohort.lengths.argmin()]))
    return plan, batch


def places_of(wanted: list[str], ids: pd.Series) -> NDArray[np.int64]:
    names = pd.Index(to_levels(ids))
    asked = to_levels(pd.Series(wanted))
    if len(absent := asked[~asked.isin(names)]):
        raise InputError(f"The table has no subject {absent.iloc[0]!r}. Check `subjects`.")
    return np.flatnonzero(names.isin(asked))


def predict_own(model: OwnModel, table: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    """The predictions table of a user's module."""
    cohort = model.read(table, options)
    inputs = model.inputs(cohort)
    with evaluating(model.module):
        network, outputs = _network(model, model.module, cohort, inputs, log_odds=False)
        _require_own_rows(network, cohort, inputs)
        predictions = np.full((len(cohort.rows), len(outputs)), np.nan)
        for chosen, part in _parts(cohort, inputs):
            if network.per_step:
                y = network.every_step(part.x, part.lengths)
                predictions[cohort.rows_of(chosen)] = y[part.valid]
            else:
                y = network.last(part.x, np.arange(len(chosen)), part.lengths)
                predictions[cohort.last_rows[chosen]] = network.linked(y)
    return prediction_table(cohort, predictions, outputs)


def _parts(cohort: Cohort, inputs: Inputs) -> Iterator[tuple[NDArray, Subjects]]:
    """Subjects of like lengths, the longest first, with their positions."""
    _, columns = np.unique(inputs.sources, return_inverse=True)
    groups = [np.flatnonzero(columns == column).tolist() for column in range(columns.max() + 1)]
    typical = typical_row("mean", inputs.values, columns)
    for chosen in similar_lengths(cohort.lengths):
        lengths = cohort.lengths[chosen]
        x = pad(inputs.values[cohort.rows_of(chosen)], lengths)
        yield chosen, gather(x, lengths, typical, groups, x.dtype.type)


def _require_own_rows(network: Network, cohort: Cohort, inputs: Inputs) -> None:
    extremes = np.stack([inputs.values.min(axis=0), inputs.values.max(axis=0)])
    for _, part in _parts(cohort, inputs):
        require_own_rows(network, part, extremes)


def _table_scale(network: Network, cohort: Cohort, inputs: Inputs) -> list[float] | None:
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


def _network(
    model: TableModel, module: nn.Module, cohort: Cohort, inputs: Inputs, log_odds: bool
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


def _groups(sources: list[str], wanted: list[str]) -> dict[str, list[int]]:
    """Each player's inputs: those of one column, or of the columns that the user joins."""
    player = {source: source for source in sources}
    for text in wanted:
        name, equals, listed = (part.strip() for part in text.partition("="))
        if not (name and equals):
            raise InputError(f"The group {text!r} has no name. Write it as NAME=COLUMN,COLUMN.")
        members = [find_column(list(player), column) for column in listed.split(",")]
        taken = name in {player[source] for source in player if source not in members}
        if taken or any(player[member] != member for member in members):
            raise InputError(f"The group {name!r} repeats another's name or column. Change it.")
        player |= dict.fromkeys(members, name)
    groups: dict[str, list[int]] = {}
    for column, source in enumerate(sources):
        groups.setdefault(player[source], []).append(column)
    return groups


def _reference(
    model: TableModel, inputs: Inputs, request: Request, seed: int
) -> tuple[NDArray, str]:
    x, statistic = inputs.values, request.reference or "mean"
    if statistic == "zeros":
        return np.zeros(x.shape[1]), "0 on the model's input scale"
    if statistic == "background":
        rows = np.random.default_rng(seed).choice(len(x), min(request.background, len(x)), False)
        return x[
            rows
        ], f"its value in each of {len(rows):,} sampled rows, averaging the predictions"
    if isinstance(model, Model):
        row = {feature.name: feature.typical(statistic) for feature in model.schema.features}
        words = f"its training {statistic} (for a category, the most common level)"
        return model.schema.encode_reference(row), words
    if model.reference is not None and request.reference is None:
        return as_array(model.reference), "the reference that the model's function gives"
    column_of = pd.factorize(pd.Series(inputs.sources))[0]
    return typical_row(statistic, x, column_of), f"its inputs' {statistic} over the explained table"


def _given_rows(model: TableModel, table: pd.DataFrame, options: ReadOptions) -> NDArray:
    """Each row as a subject of its own, so that nothing is carried from one to the next."""
    rows = table.assign(**{model.subject: np.arange(len(table)), model.time: 0})
    if isinstance(model, Model):
        schema = model.schema.model_copy(update={"steps": None})
        return schema.encode(schema.read(rows, options)).x
    return model.inputs(model.read(rows, options)).values
