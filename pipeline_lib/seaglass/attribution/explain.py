"""Shapley values for any sequence model."""

import zlib
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import nn
from tqdm import tqdm

from seaglass.attribution.estimators.kernel import Effort, estimate, mix
from seaglass.attribution.explanation import Explanation
from seaglass.attribution.games import paths
from seaglass.attribution.games.catalog import FEATURES, Game, Players, game_named
from seaglass.attribution.games.layout import lay_out
from seaglass.attribution.importance import fresh_outputs, read_scale, squeezed, timeline
from seaglass.attribution.labels import Labels, distinct_names, label
from seaglass.attribution.predictors.checks import require_own_rows
from seaglass.attribution.predictors.links import Link
from seaglass.attribution.predictors.modules import evaluating, precision
from seaglass.attribution.predictors.network import Network
from seaglass.attribution.recurrent import carry
from seaglass.attribution.subjects import Groups, Subjects, describe_reference, gather
from seaglass.errors import InputError


def explain(
    module: nn.Module,
    x: Any,
    lengths: Any = None,
    players: Players = "step-features",
    reference: Any = None,
    groups: Groups | None = None,
    budget: int | None = None,
    seed: int = 0,
    *,
    step: int | None = None,
    tolerance: float | None = None,
    max_steps: int | None = None,
    link: Link | None = None,
    per_step: bool | None = None,
    names: Any = None,
    outputs: Any = None,
    ids: Any = None,
    times: Any = None,
    raw: Any = None,
    status: Any = None,
    scale: Any = None,
    progress: bool = False,
) -> Explanation:
    """Explain a module from (batch, steps, features) to (batch[, steps][, outputs]).

    Args:
        x: (subjects, steps, features), padded at the end.
        lengths: each subject's number of real rows.
        players: "step-features" explains every step's output by the features of that step's row.
            "features", "steps" and "cells" explain one output by the whole sequence.
        reference: what an absent player is set to. None (zeros), "mean", "median", a row, a
            background (rows, features), or a row for each subject (subjects, 1, features).
        groups: lists of columns that are one player each, or a mapping from names to such lists.
        budget: the most coalitions in one game. By default, enough to match shap's accuracy.
        step: the step to explain; negative ones count from each subject's end.
        tolerance: sampling stops once every standard error of a game is this small.
        max_steps: for "steps" and "cells", the recent steps kept apart. Older ones are one player.
        link: "sigmoid" or "softmax" explains the probabilities of a module that gives logits,
            and "softmax-logit" each class's log-odds against the rest. "logit" explains the
            log-odds of a module that gives probabilities.
        per_step: whether the output's second axis is the steps, where probing cannot tell.
        names, outputs: the names of the features (or groups) and of the outputs.
        ids, times: shaped (subjects,) and (subjects, steps).
        raw, status: shaped (subjects, steps, groups). The values to show, and whether each was
            "measured", "carried forward" or "never measured".
        scale: the spread of a regression's target, for instance importance, or one for each
            output. By default 1 for outputs in [0, 1], and otherwise their standard deviation.
    """
    game = game_named(players)
    if not 0 <= seed < 2**63:
        raise InputError(f"seed must be a whole number from 0 up, not {seed}.")
    effort = Effort(budget, tolerance)
    subjects = gather(x, lengths, reference, groups, precision(module, x))
    labels = label(subjects, groups, names, ids, times, raw, status)
    with evaluating(module):
        network = Network(module, subjects, link, per_step)
        outputs = distinct_names(outputs, network.outputs, "outputs")
        scale = read_scale(scale, network.outputs)
        require_own_rows(network, subjects)
        layout = lay_out(network, subjects, game, step, max_steps)
        keys = _keys(subjects, None if ids is None else labels.ids, seed)
        trace = carry.trace(network, subjects)
        games = paths.choose(network, subjects, layout, keys, trace)
        layout = games.layout
        with tqdm(total=len(layout.subject), unit=" games", disable=not progress) as bar:
            found = estimate(games, _with_margin(effort, game, network), bar.update)
        base = found.empty
        if game.stepwise:
            base = fresh_outputs(network, subjects, layout.subject)
        every_step, importance = timeline(network, subjects, trace, scale)

    shape = subjects.x.shape
    again: dict[str, Any] = {
        "groups": groups,
        "seed": seed,
        "step": step,
        "tolerance": tolerance,
        "link": link,
    }
    return Explanation(
        values=squeezed(layout.by_player(found.values, shape)),
        standard_errors=squeezed(layout.by_player(found.standard_errors, shape)),
        prediction=squeezed(layout.by_prediction(found.full, shape)),
        base=squeezed(layout.by_prediction(base, shape)),
        history=squeezed(layout.by_prediction(found.empty - base, shape)),
        coalitions=layout.by_prediction(found.coalitions, shape),
        importance=importance,
        every_step=every_step,
        lengths=subjects.lengths,
        outputs=outputs,
        reference=describe_reference(reference),
        link=link,
        labels=labels,
        layout=layout,
        features_game=partial(
            _features_game, module, subjects, labels, per_step=per_step, outputs=outputs, **again
        ),
    )


def _with_margin(effort: Effort, game: Game, network: Network) -> Effort:
    """shap's uneven sampling suits games in which a few steps stand in for all the others."""
    suits_shap = not game.has_feature or not (game.stepwise or network.recurrent)
    return replace(effort, margin=2 * effort.margin) if suits_shap else effort


def _keys(subjects: Subjects, ids: Any, seed: int) -> NDArray[np.uint64]:
    """Each subject's randomness: from its id or, without ids, from its rows."""
    if ids is None:
        sources = [x[:n].tobytes() for x, n in zip(subjects.x, subjects.lengths, strict=True)]
    else:
        sources = [str(name).encode() for name in ids]
    return mix(np.array([zlib.crc32(source) for source in sources], np.uint64), np.array([seed]))


def _features_game(
    module: nn.Module, subjects: Subjects, labels: Labels, chosen: NDArray, **options: Any
) -> Explanation:
    """What drove the final prediction of some subjects, for their sheets in the report."""
    shared = subjects.shares_reference
    return explain(
        module,
        subjects.x[chosen],
        subjects.lengths[chosen],
        FEATURES.name,
        subjects.reference[0] if shared else subjects.reference[chosen],
        names=labels.features,
        ids=labels.ids[chosen],
        times=labels.times.to_numpy().reshape(subjects.x.shape[:2])[chosen],
        raw=labels.raw[chosen],
        status=labels.status[chosen],
        **options,
    )
