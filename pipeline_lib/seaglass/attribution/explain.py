"""Shapley values for any sequence model."""

import zlib
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray
from torch import nn
from tqdm import tqdm

from seaglass import limits
from seaglass.attribution.estimator import Effort, Estimate, estimate, mix
from seaglass.attribution.explanation import Explanation
from seaglass.attribution.games import Layout, Players, Replayed
from seaglass.attribution.importance import fresh_outputs, require_scale, score_steps, squeezed
from seaglass.attribution.labels import distinct_names, label
from seaglass.attribution.network import Link, Network, evaluating, precision
from seaglass.attribution.subjects import Groups, Subjects, gather
from seaglass.errors import InputError

USUAL_PLAYERS = {"steps": 256, "cells": 1024}  # past these, old steps merge unless the user says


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
    scale: float = 1,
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
        link: "sigmoid" or "softmax" explains the probabilities of a module that gives logits;
            "logit" explains the log-odds of one that gives probabilities.
        per_step: whether the output's second axis is the steps, where probing cannot tell.
        names, outputs: the names of the features (or groups) and of the outputs.
        ids, times: shaped (subjects,) and (subjects, steps).
        raw, status: shaped (subjects, steps, groups). The values to show, and whether each was
            "measured", "carried forward" or "never measured".
        scale: the spread of a regression's target, for instance importance.
    """
    if players not in get_args(Players):
        raise InputError(f"players must be one of {get_args(Players)}, not {players!r}.")
    require_scale(scale)
    effort = Effort(budget, tolerance)
    subjects = gather(x, lengths, reference, groups, precision(module, x))
    labels = label(subjects, groups, names, ids, times, raw, status)
    with evaluating(module):
        network = Network(module, subjects, link, per_step)
        outputs = distinct_names(outputs, network.outputs, "outputs")
        layout = _lay_out(network, subjects, players, step, max_steps)
        keys = _keys(subjects, None if ids is None else labels.ids, seed)
        with tqdm(total=len(layout.subject), unit=" games", disable=not progress) as bar:
            found = estimate(Replayed(network, subjects, layout, keys), effort, bar.update)

        every_step = importance = None
        if network.per_step or (players == "step-features" and step is None):
            every_step = network.every_step(subjects.x, subjects.lengths)
            if network.takes_prefixes:
                importance = score_steps(network, subjects, every_step, scale)
        if players == "step-features":
            results = _by_step(
                found, layout, subjects, fresh_outputs(network, subjects, layout.subject)
            )
        else:
            results = _by_subject(found, layout, subjects)
    return Explanation(
        *results,
        lengths=subjects.lengths,
        outputs=outputs,
        labels=labels,
        layout=layout,
        every_step=None if every_step is None else squeezed(every_step),
        importance=importance,
    )


def _lay_out(
    network: Network, subjects: Subjects, players: Players, step: int | None, max_steps: int | None
) -> Layout:
    lengths, groups = subjects.lengths, subjects.groups
    if players == "step-features" and not network.causal:
        why = "depends on later rows" if network.takes_prefixes else "needs a longer sequence"
        raise InputError(
            f"This module has no step game: its output at a step {why}. "
            'Use a sequence game: players="features", "steps" or "cells".'
        )
    if players == "step-features" and step is None:
        subject, steps = np.nonzero(subjects.valid)
    else:
        subject, steps = np.arange(len(lengths)), _chosen_steps(lengths, step)
    seen = steps + 1 if network.causal or not network.per_step else lengths
    if (seen < lengths[subject]).any() and not network.takes_prefixes:
        raise InputError("This module gives one output, for the whole sequence. Leave `step` out.")

    merged = np.zeros_like(seen)
    if max_steps is not None and max_steps < 1:
        raise InputError(f"max_steps must be at least 1, not {max_steps}.")
    if players in USUAL_PLAYERS:
        usual = max(USUAL_PLAYERS[players] // (groups if players == "cells" else 1), 1)
        merged = np.maximum(steps + 1 - (max_steps or usual), 0)
    layout = Layout(players, subject, steps, seen, merged, groups)
    if layout.count > limits.PLAYERS + (players in USUAL_PLAYERS):
        raise InputError(
            f"This game has about {layout.count:,} players; the limit is {limits.PLAYERS:,}. "
            "Join features with `groups`, or old steps with `max_steps`."
        )
    return layout


def _chosen_steps(lengths: NDArray, step: int | None) -> NDArray:
    step = -1 if step is None else step
    if not -lengths.min() <= step < lengths.min():
        raise InputError(
            f"The subject at position {lengths.argmin()} has {lengths.min()} steps, so no step "
            f"{step}. Steps count from 0, or from −1 at each subject's end."
        )
    return step % lengths


def _keys(subjects: Subjects, ids: Any, seed: int) -> NDArray[np.uint64]:
    """Each subject's randomness: from its id or, without ids, from its rows."""
    if ids is None:
        sources = [x[:n].tobytes() for x, n in zip(subjects.x, subjects.lengths, strict=True)]
    else:
        sources = [str(name).encode() for name in ids]
    return mix(np.array([zlib.crc32(source) for source in sources], np.uint64), np.array([seed]))


def _by_step(found: Estimate, layout: Layout, subjects: Subjects, base: NDArray) -> list[NDArray]:
    def padded(rows: NDArray) -> NDArray:
        grid = np.zeros(subjects.x.shape[:2] + rows.shape[1:], rows.dtype)
        grid[layout.subject, layout.step] = rows
        return grid

    results = (found.values, found.standard_errors, found.full, base, found.empty - base)
    return [*(padded(squeezed(rows)) for rows in results), padded(found.coalitions)]


def _by_subject(found: Estimate, layout: Layout, subjects: Subjects) -> list[NDArray]:
    values, errors = found.values, found.standard_errors
    if layout.players != "features":
        steps = subjects.x.shape[1]
        owners = layout.owners(layout.subject, steps)
        owners = owners if layout.players == "cells" else owners[..., :1]
        # The merged player is spread evenly over its cells. Rows that the module never saw get 0.
        shares = np.where(owners, 1, np.maximum(layout.merged, 1)[:, None, None] * owners.shape[2])
        weights = ((np.arange(steps) < layout.seen[:, None])[..., None] / shares)[..., None]
        place = layout.subject[:, None, None], np.minimum(owners, layout.count - 1)
        values, errors = values[place] * weights, errors[place] * weights
        if layout.players == "steps":
            values, errors = values[:, :, 0], errors[:, :, 0]
    results = (values, errors, found.full, found.empty, np.zeros_like(found.full))
    return [*map(squeezed, results), found.coalitions]
