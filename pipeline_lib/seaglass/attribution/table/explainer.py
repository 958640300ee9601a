"""From a model, a raw table and a request to its explanation."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.attribution.explain import explain
from seaglass.attribution.explanation import Explanation
from seaglass.attribution.games.catalog import CELLS, STEP_FEATURES, STEPS, Game, game_named
from seaglass.attribution.table.description import Description
from seaglass.attribution.table.encoded import EncodedCohort
from seaglass.attribution.table.moments import Moments
from seaglass.attribution.table.outputs import survey, survey_with_scale
from seaglass.attribution.table.reference import (
    given_reference,
    requested_reference,
    require_gaps_absent,
)
from seaglass.attribution.table.request import Arguments, Request
from seaglass.attribution.table.result import TableExplanation, Tables, about
from seaglass.attribution.tables import attributions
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
    description: Description
    steps: int | None = None
    """The only length that the module takes, if there is one."""

    @property
    def part_rows(self) -> int:
        """The rows that are explained at a time."""
        values = len(self.options["groups"]) * len(self.options["outputs"])
        return max(1, min(PART_ROWS, PART_VALUES // values) // len(self.reference or [0]))

    def explain(self, model: SequenceModel, part: EncodedCohort) -> Tables:
        """The tables that `description` names, for some subjects."""
        game = self.description.game
        tables = self._play(model, part, game).to_tables()
        if self.description.adds_drivers:  # a budget that suits features would starve measurements
            return *tables, attributions(self._play(model, part, CELLS, budget=None))
        return (*tables, tables[0]) if game == CELLS else tables

    def _play(
        self, model: SequenceModel, part: EncodedCohort, game: Game, **changes: Any
    ) -> Explanation:
        arguments = self.options | changes | part.arguments(game, self.steps, model.channels_first)
        if self.reference is None:
            reference = arguments["x"].mean(axis=1, keepdims=True)
        else:
            reference = np.array(self.reference, float)
        return explain(
            model.module, players=game.name, reference=reference, output=model.output, **arguments
        )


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
    parts = map(encoded.take, encoded.split(explainer.part_rows))
    return TableExplanation.of(
        (explainer.explain(model, part) for part in parts),
        explainer.description,
        about(model, table),
        arguments.call(reference_rows is not None),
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
    game = _game(model, request)
    moments = Moments.of(cohort, request, options)
    asked = _places_of(request.subjects, cohort.ids)
    moments.require_rows(cohort, asked, named=bool(request.subjects))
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
            "groups": groups,
            "link": network.link,
            "outputs": network.output_names(model.outputs),
            "seed": seed,
        }
        | {"scale": scale, "per_step": network.per_step},
        reference=None if reference is None else np.atleast_2d(reference).tolist(),
        description=Description(
            players=game.name,
            reference=words,
            label=model.label,
            time=model.time,
            unit=_unit(model, request),
            private=model.private,
            chosen=request.at is not None or request.step not in (None, -1),
            choices=moments.notes(asked),
        ),
        steps=network.fixed_steps,
    )
    static = model.static_columns(cohort, inputs.sources)
    encoded = EncodedCohort.of(cohort, inputs, groups, static, moments.steps)
    if len(kept := asked[moments.kept[asked]]) < len(cohort):
        encoded = encoded.take(kept)
    # Whatever the module or the request rules out shows here, before the work starts.
    explainer.explain(model, encoded.take([encoded.cohort.lengths.argmin()]))
    return explainer, encoded


def _game(model: SequenceModel, request: Request) -> Game:
    if model.windows and (request.at is not None or request.since is not None):
        raise InputError(
            "This model gives one prediction for a whole window. Leave `at` and `since` out, and "
            "choose windows with `subjects`."
        )
    usual = CELLS if request.since is not None else STEPS if model.windows else STEP_FEATURES
    game = game_named(request.players or usual.name)
    if game.stepwise and request.since is not None:
        raise InputError("The step game explains no change. With `since`, leave `players` out.")
    return game


def _unit(model: SequenceModel, request: Request) -> str:
    return "" if model.gives == "values" else "log-odds" if request.log_odds else "probability"


def _places_of(wanted: list[str], ids: pd.Series) -> NDArray[np.int64]:
    if not wanted:
        return np.arange(len(ids))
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
