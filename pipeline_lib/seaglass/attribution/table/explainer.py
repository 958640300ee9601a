"""From a model, a raw table and a request to its explanation."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from seaglass.attribution.explain import explain
from seaglass.attribution.explanation import Explanation
from seaglass.attribution.games.catalog import CELLS, STEP_FEATURES, STEPS, Game, game_named
from seaglass.attribution.measurements import find_filling
from seaglass.attribution.references import HELD
from seaglass.attribution.table.choice import Choice, Tally, describe_choice
from seaglass.attribution.table.description import Description
from seaglass.attribution.table.encoded import EncodedCohort
from seaglass.attribution.table.outputs import survey, survey_with_scale
from seaglass.attribution.table.reference import (
    given_reference,
    requested_reference,
    require_gaps_absent,
)
from seaglass.attribution.table.request import Arguments, Request
from seaglass.attribution.table.result import TableExplanation, Tables, about
from seaglass.attribution.table.status import without_fed
from seaglass.attribution.tables import attributions
from seaglass.data.cohort import Cohort
from seaglass.data.partitions import InMemory, Partitioned
from seaglass.data.sampling import counted_and_sampled
from seaglass.errors import InputError
from seaglass.io.values import find_column
from seaglass.models.encoding import Encoding
from seaglass.models.sequence import SequenceModel
from seaglass.settings import ReadOptions, Settings

PART_ROWS, PART_VALUES = 2_500, 200_000  # a part takes seconds, and little memory
SAMPLED_CELLS = 10_000_000  # of a large table, from which its parts' settings are taken


class Explainer(Settings):
    """All that the parts of one explanation share. It goes to workers as JSON."""

    options: dict[str, Any]
    """Arguments of `explain`."""
    reference: list[list[float | None]] | None
    """Rows of inputs, in which None is NaN. Or None, for each window's own mean."""
    unmeasured: list[float | None]
    """The inputs before anything is measured."""
    description: Description
    steps: int | None = None
    """The only length that the module takes, if there is one."""
    static: list[str] = Field(default_factory=list)
    """The columns that repeat one fact about each subject."""

    @property
    def part_rows(self) -> int:
        """The rows that are explained at a time."""
        values = len(self.options["groups"]) * len(self.options["outputs"])
        return max(1, min(PART_ROWS, PART_VALUES // values) // len(self.reference or [0]))

    def parts(self, encoded: EncodedCohort) -> Iterator[EncodedCohort]:
        """The subjects, as many at a time as `explain` should take."""
        return map(encoded.take, encoded.split(self.part_rows))

    def explain(self, model: SequenceModel, part: EncodedCohort) -> Tables:
        """The tables that `description` names, for some subjects."""
        game = self.description.game
        values, steps = self._play(model, part, game).to_tables()
        if self.description.adds_drivers:  # a budget that suits features would starve measurements
            drivers = attributions(self._play(model, part, CELLS, budget=None, importance=False))
            return without_fed(values), steps, drivers
        return (values, steps, values) if game == CELLS else (without_fed(values), steps)

    def _play(
        self, model: SequenceModel, part: EncodedCohort, game: Game, **changes: Any
    ) -> Explanation:
        arguments = self.options | changes | part.arguments(self.steps, model.channels_first)
        arguments["unmeasured"] = np.array(self.unmeasured, float)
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
    cohort = InMemory(model.read(table, arguments))
    if not arguments.allow_drift:
        model.drift(cohort, allowed=False)
    explainer, encoded = plan_explanation(
        model, cohort, arguments, arguments, reference_rows, arguments.seed
    )
    parts = encoded.only(explainer.parts)
    return TableExplanation.of(
        (explainer.explain(model, part) for part in parts),
        explainer.description,
        about(model, table, arguments.call(reference_rows is not None)),
    )


def plan_explanation(
    model: SequenceModel,
    cohorts: Partitioned[Cohort],
    request: Request,
    options: ReadOptions,
    reference_table: pd.DataFrame | None = None,
    seed: int = 0,
) -> tuple[Explainer, Partitioned[EncodedCohort]]:
    """The explainer for a request, and the subjects that it asks for of a cohort from `read`."""
    game = _game(model, request)

    def count(cohort: Cohort) -> Tally:
        return Choice.of(cohort, request, options).tally(cohort)

    def with_inputs(cohort: Cohort) -> tuple[Cohort, Encoding]:
        return cohort, model.inputs(cohort)

    def settle(pair: tuple[Cohort, Encoding]) -> Explainer:
        return _explainer(model, *pair, game, request, options, reference_table, seed, notes)

    def encode(pair: tuple[Cohort, Encoding]) -> EncodedCohort:
        choice, groups = Choice.of(pair[0], request, options), explainer.options["groups"]
        encoded = EncodedCohort.of(*pair, groups, explainer.static, choice.moments.steps)
        return encoded if len(choice.kept) == len(pair[0]) else encoded.take(choice.kept)

    def rehearse(encoded: EncodedCohort) -> None:
        """Whatever the module or the request rules out shows here, before the work starts."""
        explainer.explain(model, encoded.take([encoded.cohort.lengths.argmin()]))

    most = SAMPLED_CELLS if model.by_subject else np.inf
    _, tallies, sample = counted_and_sampled(cohorts, count, most)
    notes, inputs = describe_choice(tallies, request), cohorts.then(with_inputs)
    explainer = (inputs if sample is cohorts else sample.then(with_inputs)).only(settle)
    encoded = inputs.take([n for n, tally in enumerate(tallies) if tally.kept]).then(encode)
    encoded.take([0]).only(rehearse)
    return explainer, encoded


def _explainer(
    model: SequenceModel,
    cohort: Cohort,
    inputs: Encoding,
    game: Game,
    request: Request,
    options: ReadOptions,
    reference_table: pd.DataFrame | None,
    seed: int,
    notes: list[str],
) -> Explainer:
    """What is decided here holds for every part, whichever subjects it has."""
    groups = groups_of(inputs, request)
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
    static = sorted(model.static_columns(cohort, inputs.sources))
    flags, unmeasured = model.filling() or _filling_shown(
        EncodedCohort.of(cohort, inputs, groups, static, {}), groups, reference
    )
    return Explainer(
        options=request.model_dump(include={"step", "tolerance", "budget", "max_steps"})
        | {
            "groups": groups,
            "link": network.link,
            "outputs": network.output_names(model.outputs),
            "seed": seed,
            "flags": flags.tolist(),
        }
        | {"scale": scale, "per_step": network.per_step},
        reference=None if reference is None else _for_json(np.atleast_2d(reference)),
        unmeasured=_for_json(unmeasured),
        description=Description(
            players=game.name,
            reference=words if request.since is None else HELD,
            label=model.label,
            time=model.time,
            unit=unit_of(model, request),
            private=model.private,
            chosen=request.at is not None or request.step not in (None, -1),
            choices=notes,
        ),
        steps=network.fixed_steps,
        static=static,
    )


def _filling_shown(
    encoded: EncodedCohort, groups: dict[str, list[int]], reference: Any
) -> tuple[NDArray, NDArray]:
    """How a user's preprocessing fills gaps, as the whole table shows it."""
    width = encoded.inputs.width("x")
    player = {column: place for place, group in enumerate(groups.values()) for column in group}
    status = encoded.status[:, [player[column] for column in range(width)]]
    usual = np.quantile(np.atleast_2d(reference)[:, :width], 0.5, axis=0, method="lower")
    return find_filling(encoded.inputs.matrix()[None, :, :width], status[None], usual)


def _for_json(numbers: NDArray) -> list:
    """JSON has no NaN."""
    return np.where(np.isnan(numbers), np.array(None), numbers).tolist()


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


def unit_of(model: SequenceModel, request: Request) -> str:
    """What the values are in: "probability", "log-odds", or "" for the label's own units."""
    return "" if model.gives == "values" else "log-odds" if request.log_odds else "probability"


def groups_of(inputs: Encoding, request: Request) -> dict[str, list[int]]:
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
