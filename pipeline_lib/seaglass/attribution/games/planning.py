"""From what a user asks to have explained, to the layout of the games."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seaglass import limits
from seaglass.attribution.arrays import as_numbers
from seaglass.attribution.games.catalog import Game
from seaglass.attribution.games.layout import Layout
from seaglass.attribution.measurements import Measurements
from seaglass.attribution.predictors.network import Network
from seaglass.attribution.subjects import Subjects
from seaglass.errors import InputError

PER_STEP = "If its output's second axis is the steps, set `per_step=True`."
SEQUENCE_GAME = 'Use a sequence game: players="features", "steps" or "cells".'


def lay_out(
    network: Network,
    subjects: Subjects,
    measurements: Measurements,
    game: Game,
    step: NDArray | None = None,
    since: NDArray | None = None,
    max_steps: int | None = None,
) -> Layout:
    """The games that explain each subject's `step`, or by default its every step or its last."""
    lengths = subjects.lengths
    if game.stepwise and not network.causal:
        raise (
            looks_ahead()
            if network.takes_prefixes
            else _no_step_game("needs a longer sequence", f" {PER_STEP}")
        )
    if game.stepwise and step is None:
        subject, steps = np.nonzero(subjects.valid)
    else:
        subject, steps = np.arange(len(lengths)), lengths - 1 if step is None else step
    seen = steps + 1 if network.causal or not network.per_step else lengths
    if (seen < lengths[subject]).any() and not network.takes_prefixes:
        raise InputError(
            f"This model's output is for the whole sequence. Leave `step` out. {PER_STEP}"
        )
    if max_steps is not None and max_steps < 1:
        raise InputError(f"max_steps must be at least 1, not {max_steps}.")

    start = np.zeros_like(seen) if since is None else _after(since, steps, game, network)
    layout = Layout(game, subject, steps, seen, start, start, measurements, subjects.statics)
    if game.merges:
        kept = max_steps or np.maximum(_steps_that_fit(layout), game.least_steps)
        layout = replace(layout, merged=np.maximum(steps + 1 - kept, start))
    if layout.count > limits.PLAYERS + game.merges:
        raise InputError(
            f"This game has about {layout.count:,} players; the limit is {limits.PLAYERS:,}. "
            "Join features with `groups`, or old steps with `max_steps`."
        )
    return layout


def read_steps(given: Any, lengths: NDArray, argument: str) -> NDArray | None:
    """A step from 0 for each subject, from the argument `step` or `since`."""
    if given is None:
        return None
    steps = as_numbers(given, argument)
    if steps.shape not in ((), lengths.shape) or (steps != np.floor(steps.astype(float))).any():
        raise InputError(
            f"`{argument}` must be a whole number, or one for each of {len(lengths)} subjects."
        )
    steps = np.broadcast_to(steps, lengths.shape)
    if len(wrong := np.flatnonzero((steps < -lengths) | (steps >= lengths))):
        subject = wrong[lengths[wrong].argmin()]
        raise InputError(
            f"The subject at position {subject} has {lengths[subject]} steps, so no step "
            f"{steps[subject]}. Steps count from 0, or from −1 at each subject's end."
        )
    return steps.astype(int) % lengths


def looks_ahead() -> InputError:
    """The refusal of a step game for a model whose outputs depend on later rows."""
    return _no_step_game("depends on later rows")


def require_a_past(causal: bool) -> None:
    """Refuse to explain a change unless the earlier prediction rests on the earlier rows alone."""
    if not causal:
        raise InputError(
            "This model's output at a step needs later rows, so nothing that was measured "
            "in between explains its change. Leave `since` out."
        )


def _no_step_game(why: str, hint: str = "") -> InputError:
    return InputError(
        f"This model has no step game: its output at a step {why}. {SEQUENCE_GAME}{hint}"
    )


def _after(since: NDArray, steps: NDArray, game: Game, network: Network) -> NDArray:
    """The first step that has players, when a change is explained."""
    if game.stepwise:
        raise InputError(f"The step game explains no change `since` a step. {SEQUENCE_GAME}")
    require_a_past(network.causal)
    if (late := since > steps).any():
        subject = late.argmax()
        raise InputError(
            f"For the subject at position {subject}, `since` is step {since[subject]}, which "
            f"comes after the explained step, {steps[subject]}. Choose an earlier one."
        )
    return since + 1


def _steps_that_fit(layout: Layout) -> NDArray:
    """How many steps, back from the explained one, hold no more measurements than may play."""
    from_here_on = layout.measured.sum(axis=2)[:, ::-1].cumsum(axis=1)[:, ::-1]
    return layout.step + 1 - (from_here_on > limits.PLAYERS - layout.stepless).sum(axis=1)
