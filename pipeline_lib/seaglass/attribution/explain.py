"""Shapley values for any sequence model."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from seaglass.attribution.base import reference_outputs
from seaglass.attribution.estimators.choice import estimate
from seaglass.attribution.estimators.kernel import StoppingRule, mix
from seaglass.attribution.explanation import Explanation
from seaglass.attribution.games import paths
from seaglass.attribution.games.catalog import CELLS, Game, Players, game_named
from seaglass.attribution.games.marginals import Marginals
from seaglass.attribution.games.planning import lay_out, read_steps
from seaglass.attribution.importance import read_scale, squeezed, timeline
from seaglass.attribution.labels import Labels, label
from seaglass.attribution.measurements import Measurements, read_measurements
from seaglass.attribution.predictors.checks import require_own_rows
from seaglass.attribution.predictors.links import Link
from seaglass.attribution.predictors.modules import evaluating
from seaglass.attribution.predictors.network import CHECKED, Network, probed
from seaglass.attribution.predictors.outputs import Output
from seaglass.attribution.recurrent import carry
from seaglass.attribution.references import HELD, describe_reference
from seaglass.attribution.subjects import Groups, Subjects
from seaglass.errors import InputError


def explain(
    model: Callable,
    x: Any,
    lengths: Any = None,
    players: Players = "step-features",
    reference: Any = None,
    groups: Groups | None = None,
    budget: int | None = None,
    seed: int = 0,
    *,
    static: Any = None,
    fixed: Any = None,
    along_steps: Any = None,
    output: Output = None,
    channels_first: bool = False,
    step: Any = None,
    since: Any = None,
    tolerance: float | None = None,
    max_steps: int | None = None,
    link: Link | None = None,
    per_step: bool | None = None,
    names: Any = None,
    outputs: Any = None,
    ids: Any = None,
    times: Any = None,
    raw: Any = None,
    static_raw: Any = None,
    status: Any = None,
    constant: Any = None,
    flags: Any = None,
    unmeasured: Any = None,
    importance: bool = True,
    scale: Any = None,
    progress: bool = False,
) -> Explanation:
    """Explain a model from (batch, steps, features) to (batch[, steps][, outputs...]).

    Args:
        model: a torch module, which gets tensors, or any other callable, which gets NumPy arrays.
        x: (subjects, steps[, features]), padded at the end; or a dict from the model's argument
            names to such arrays, whose columns are then explained in order. Integers stay integers
            for a model that needs them. NaN is allowed where the reference is NaN.
        lengths: each subject's number of real rows.
        players: "step-features" explains every step's output by the features of that step's row.
            "features", "steps" and "cells" explain one output by the whole sequence.
        reference: what an absent player is set to. None (zeros), "mean", "median", a number such
            as NaN, a row, a background (rows, features), a row for each subject
            (subjects, 1, features), or a dict of these by the names in `x` and `static`.
        groups: lists of columns that are one player each, or a mapping from names to such lists.
            Static columns are numbered after those of x, and may be left out.
        budget: the most coalitions in one game. By default, enough to match shap's accuracy
            or, for many players, to reach a relative squared error of 0.01.
        seed: of the sampling of coalitions.
        static: a dict from argument names to arrays (subjects[, features]). Each column is a
            player with no step, whose value is in `static_values`.
        fixed: a dict from argument names to arrays (subjects, ...) that are no players, such as
            masks and time stamps. One that runs along the steps is cut wherever x is.
        along_steps: the names in `fixed` of the arrays that do so. It is needed only if an array
            is as long as the steps, and the model takes it both cut and whole, with two results.
        output: the key, attribute or position that holds the model's result.
        channels_first: whether x and the model have (subjects, features, steps). Results and the
            other arguments keep their usual shapes.
        step: the step to explain, or one for each subject; negative ones count from its end.
        since: an earlier step, given likewise. A sequence game then explains the change from
            there, by what was measured in between. An absent player leaves its column as it was.
        tolerance: sampling stops once every standard error of a game is this small.
        max_steps: for "steps" and "cells", the recent steps kept apart. Older ones are one player.
            By default none are merged below about 8,000 measurements.
        link: "sigmoid" or "softmax" explains the probabilities of a model that gives logits,
            and "softmax-logit" each class's log-odds against the rest. "logit" explains the
            log-odds of a model that gives probabilities.
        per_step: whether the output's second axis is the steps, where probing cannot tell.
        names, outputs: the names of the features (or groups) and of the outputs. Static players'
            names may follow. Outputs on several axes, such as horizon × target, become one axis,
            and may be named by a list for each.
        ids, times: shaped (subjects,) and (subjects, steps).
        raw, status: shaped (subjects, steps, groups). The values to show, and whether each was
            "measured", "carried forward" or "never measured". In "steps" and "cells" a
            measurement owns its copies, and occlusion fills them again.
        constant: the features of x that are static facts: names, positions, or booleans shaped
            (subjects, groups). In "steps" and "cells" each is one player, in `static_values`.
        flags, unmeasured: the columns of x that are not carried with their value, such as "was
            measured" flags; and the row of x in which nothing has been measured yet. Occlusion
            and `since` need them. By default they are read off x and `status`.
        static_raw: (subjects, static players). The values to show for those.
        importance: whether to find instance importance and the output at every step too.
        scale: the spread of a regression's target, for instance importance, or one for each
            output. By default 1 for outputs in [0, 1], and otherwise their standard deviation.
        progress: whether to show a progress bar.

    Returns:
        An `Explanation`, with `values`, `standard_errors`, `to_tables()` and `report(path)`.

    Example:
        >>> flat = lambda x: forest.predict_proba(x.reshape(len(x), -1))
        >>> e = seaglass.explain(flat, x, players="features", reference="mean")
    """
    game = game_named(players)
    if not 0 <= seed < 2**63:
        raise InputError(f"seed must be a whole number from 0 up, not {seed}.")
    rule = StoppingRule(budget, tolerance)
    arrays = {"static": static, "fixed": fixed, "along_steps": along_steps}
    arrays["channels_first"] = channels_first
    with probed(
        model, x, lengths, reference, groups, link=link, per_step=per_step, output=output, **arrays
    ) as (network, subjects):
        labels = label(subjects, groups, names, ids, times, raw, status, static_raw)
        measurements = read_measurements(
            subjects, labels.status, labels.features, constant, flags, unmeasured
        )
        job = _Job(
            game,
            rule,
            read_steps(step, subjects.lengths, "step"),
            read_steps(since, subjects.lengths, "since"),
            max_steps,
            network.output_names(outputs),
            describe_reference(reference, subjects.reference) if since is None else HELD,
            importance,
            read_scale(scale, network.outputs),
            progress,
        )
        keys = _keys(subjects, None if ids is None else labels.ids, seed)
        return _run(job, network, subjects, measurements, labels, keys)


@dataclass(frozen=True)
class _Job:
    """What `explain` was asked for, checked."""

    game: Game
    rule: StoppingRule
    step: NDArray | None
    since: NDArray | None
    max_steps: int | None
    outputs: list[str]
    reference: str
    importance: bool
    scale: NDArray | None
    progress: bool


def _run(
    job: _Job,
    network: Network,
    subjects: Subjects,
    measurements: Measurements,
    labels: Labels,
    keys: NDArray,
) -> Explanation:
    require_own_rows(network, subjects)
    layout = lay_out(network, subjects, measurements, job.game, job.step, job.since, job.max_steps)
    # Tracing runs step by step. For whole sequences it only saves checks, and only among many.
    carries = job.game.stepwise or job.importance or layout.merged.any()
    trace = carry.trace(network, subjects) if carries or len(subjects.x) > CHECKED else None
    playing = subjects if job.since is None else measurements.held_at(subjects, job.since)
    games = paths.choose(network, playing, layout, keys, trace)
    layout, shape = games.layout, subjects.x.shape
    with tqdm(total=len(layout.subject), unit=" games", disable=not job.progress) as bar:
        marginals = None if job.game.stepwise else Marginals(games)
        found = estimate(games, marginals, _with_margin(job.rule, job.game, network), bar.update)
    base, time_passing = found.empty, None
    if job.game.stepwise:
        base = reference_outputs(network, subjects, layout.subject, layout.step, bool(trace))
    if job.since is not None:
        earlier = network.linked(network.last(subjects.x, layout.subject, job.since + 1))
        time_passing = squeezed(base - earlier)
    every_step, importance, last = None, None, layout.last_games
    if job.importance:
        read = replace(subjects, lengths=layout.seen[last])
        every_step, importance = timeline(
            network, read, measurements, layout.step[last], trace, job.scale
        )
    return Explanation(
        values=squeezed(layout.by_player(found.values, shape)),
        standard_errors=squeezed(layout.by_player(found.standard_errors, shape)),
        static_values=squeezed(layout.by_static(found.values, shape)),
        static_standard_errors=squeezed(layout.by_static(found.standard_errors, shape)),
        prediction=squeezed(layout.by_prediction(found.full, shape)),
        base=squeezed(layout.by_prediction(base, shape)),
        history=squeezed(layout.by_prediction(found.empty - base, shape)),
        since=job.since,
        time_passing=time_passing,
        coalitions=layout.by_prediction(found.coalitions, shape),
        importance=importance,
        every_step=every_step,
        lengths=subjects.lengths,
        outputs=job.outputs,
        reference=job.reference,
        link=network.link,
        labels=labels,
        layout=layout,
        estimate=found,
        cells_game=partial(
            _cells_game,
            job,
            network.predictor.model,
            subjects,
            measurements,
            labels,
            keys,
            link=network.link,
            per_step=network.per_step,
            output=network.predictor.output,
        ),
    )


def _with_margin(rule: StoppingRule, game: Game, network: Network) -> StoppingRule:
    """shap's uneven sampling suits games in which a few steps stand in for all the others."""
    suits_shap = not game.has_feature or not (game.stepwise or network.recurrent)
    return replace(rule, margin=2 * rule.margin) if suits_shap else rule


def _keys(subjects: Subjects, ids: Any, seed: int) -> NDArray[np.uint64]:
    """Each subject's randomness: from its id or, without ids, from its rows."""
    if ids is None:
        rows = subjects.x[..., : subjects.packing.player_columns]
        sources = [x[:n].tobytes() for x, n in zip(rows, subjects.lengths, strict=True)]
    else:
        sources = [str(name).encode() for name in ids]
    return mix(np.array([zlib.crc32(source) for source in sources], np.uint64), np.array([seed]))


def _cells_game(
    job: _Job,
    model: Callable,
    subjects: Subjects,
    measurements: Measurements,
    labels: Labels,
    keys: NDArray,
    chosen: NDArray,
    **options: Any,
) -> Explanation:
    """The measurements that drove some subjects' last explained prediction, for the report."""
    step, since = (None if steps is None else steps[chosen] for steps in (job.step, job.since))
    rule = replace(job.rule, budget=None)
    job = replace(job, game=CELLS, rule=rule, step=step, since=since)
    job = replace(job, importance=False, progress=False)
    subjects, measurements = subjects.take(chosen), measurements.take(chosen)
    with evaluating(model):
        network = Network(model, subjects, **options)
        return _run(job, network, subjects, measurements, labels.take(chosen), keys[chosen])
