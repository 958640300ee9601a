"""From a model, a raw table and a request to its explanation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.attribution.explain import explain
from seaglass.attribution.games.catalog import FEATURES, STEP_FEATURES, STEPS, Game, game_named
from seaglass.attribution.table.encoded import EncodedCohort
from seaglass.attribution.table.outputs import survey, survey_with_scale
from seaglass.attribution.table.reference import (
    given_reference,
    requested_reference,
    require_gaps_absent,
)
from seaglass.attribution.table.request import Arguments, Request
from seaglass.attribution.table.result import TableExplanation, Tables, joined
from seaglass.errors import InputError
from seaglass.io.levels import to_levels
from seaglass.io.values import find_column
from seaglass.models.encoding import Encoding
from seaglass.models.sequence import SequenceModel
from seaglass.settings import ReadOptions, Settings

PART_ROWS, PART_VALUES = 2_500, 200_000  # a part takes seconds, and little memory


class Explainer(Settings):
    """All that the parts of one explanation share. It goes to workers as JSON."""

    options: dict[str, Any]
    """Arguments of `explain`."""
    reference: list[list[float | None]] | None
    """Rows of inputs, in which None is NaN. Or None, for each window's own mean."""
    reference_words: str
    unit: str
    steps: int | None = None
    """The only length that the module takes, if there is one."""

    @property
    def game(self) -> Game:
        """The game that it plays."""
        return game_named(self.options["players"])

    @property
    def part_rows(self) -> int:
        """The rows that are explained at a time."""
        values = len(self.options["groups"]) * len(self.options["outputs"])
        return max(1, min(PART_ROWS, PART_VALUES // values) // len(self.reference or [0]))

    def for_drivers(self) -> "Explainer":
        """The game that says which features drove one prediction."""
        changes = {"players": FEATURES.name, "max_steps": None}
        return self.model_copy(update={"options": self.options | changes})

    def explain(self, model: SequenceModel, part: EncodedCohort) -> Tables:
        """The attributions and the steps of some subjects."""
        arguments = part.arguments(self.steps, model.channels_first) | self.options
        if self.reference is None:
            reference = arguments["x"].mean(axis=1, keepdims=True)
        else:
            reference = np.array(self.reference, float)
        e = explain(model.module, reference=reference, output=model.output, **arguments)
        return e.to_tables()

    def explain_in_parts(self, model: SequenceModel, encoded: EncodedCohort) -> Tables:
        """The same for any number of subjects, one part after another."""
        parts = map(encoded.take, encoded.split(self.part_rows))
        return joined(self.explain(model, part) for part in parts)


def explain_table(
    model: SequenceModel,
    table: pd.DataFrame,
    arguments: Arguments,
    reference_rows: pd.DataFrame | None,
) -> TableExplanation:
    """In this process, what the explain flow does on its workers."""
    explainer, encoded = make_explainer(
        model, table, arguments, arguments, reference_rows, arguments.seed
    )

    def drivers(ids: Sequence[Any]) -> pd.DataFrame:
        return explainer.for_drivers().explain_in_parts(model, encoded.named(ids))[0]

    return TableExplanation(
        *explainer.explain_in_parts(model, encoded),
        game=explainer.game,
        reference=explainer.reference_words,
        label=model.label,
        unit=explainer.unit,
        private=model.private,
        drivers=drivers,
    )


def make_explainer(
    model: SequenceModel,
    table: pd.DataFrame,
    request: Request,
    options: ReadOptions,
    reference_table: pd.DataFrame | None = None,
    seed: int = 0,
) -> tuple[Explainer, EncodedCohort]:
    """The explainer for a request, and the subjects that it asks for."""
    cohort = model.read(table, options)
    inputs = model.inputs(cohort)
    groups = _groups(inputs, request)
    players = request.players or (STEPS if model.windows else STEP_FEATURES).name
    # What is decided here holds for every part, whichever subjects it has.
    if (scale := model.importance_scale(request.log_odds)) is None:
        network, scale = survey_with_scale(model, inputs, request.log_odds)
    else:
        network = survey(model, inputs, request.log_odds)
    codes = [each.name for each in network.packing.fields if each.codes]
    reference, words = (
        requested_reference(model, inputs, codes, request, seed)
        if reference_table is None
        else given_reference(model, reference_table, options)
    )
    if reference is not None:
        require_gaps_absent(reference, inputs)
        reference = reference.astype(object)
        reference[pd.isna(reference)] = None  # JSON has no NaN
    explainer = Explainer(
        options=request.model_dump(include={"step", "tolerance", "budget", "max_steps"})
        | {
            "players": players,
            "groups": groups,
            "link": network.link,
            "outputs": network.output_names(model.outputs),
            "seed": seed,
        }
        | {"scale": scale, "per_step": network.per_step},
        reference=None if reference is None else np.atleast_2d(reference).tolist(),
        reference_words=words,
        steps=network.fixed_steps,
        unit="" if model.gives == "values" else "log-odds" if request.log_odds else "probability",
    )
    encoded = EncodedCohort.of(cohort, inputs, groups)
    if request.subjects:
        encoded = encoded.take(_places_of(request.subjects, cohort.ids))
    # Whatever the module or the request rules out shows here, before the work starts.
    explainer.explain(model, encoded.take([encoded.cohort.lengths.argmin()]))
    return explainer, encoded


def _places_of(wanted: list[str], ids: pd.Series) -> NDArray[np.int64]:
    names = pd.Index(to_levels(ids))
    asked = to_levels(pd.Series(wanted))
    if len(absent := asked[~asked.isin(names)]):
        raise InputError(f"The table has no subject {absent.iloc[0]!r}. Check `subjects`.")
    return np.flatnonzero(names.isin(asked))


def _groups(inputs: Encoding, request: Request) -> dict[str, list[int]]:
    """Each player's inputs: those of one column, or of the columns that the user joins."""
    timed, static = inputs.sources[: inputs.width("x")], inputs.sources[inputs.width("x") :]
    sources = [*timed, *(f"{name} (static)" if name in timed else name for name in static)]
    player = {source: source for source in sources}
    for name, columns in request.joined_columns():
        members = [find_column(list(player), column) for column in columns]
        taken = name in {player[source] for source in player if source not in members}
        if taken or any(player[member] != member for member in members):
            raise InputError(f"The group {name!r} repeats another's name or column. Change it.")
        if len({member in timed for member in members}) > 1:
            raise InputError(f"The group {name!r} joins static inputs with others. Split it.")
        player |= dict.fromkeys(members, name)
    groups: dict[str, list[int]] = {}
    for column, source in enumerate(sources):
        groups.setdefault(player[source], []).append(column)
    return groups
