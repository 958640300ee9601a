"""The games to play: the output that each explains, and the cells that each player owns."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from seaglass import limits
from seaglass.attribution.predictors.network import Network
from seaglass.attribution.subjects import Subjects
from seaglass.errors import InputError

USUAL_PLAYERS = {"steps": 256, "cells": 1024}  # past these, old steps merge unless the user says
Players = Literal["step-features", "features", "steps", "cells"]


@dataclass(frozen=True)
class Layout:
    """What each game explains, and which cells its players own."""

    players: Players
    subject: NDArray  # (games,)
    step: NDArray  # (games,): the step whose output is explained
    seen: NDArray  # (games,): the rows that the module is given
    merged: NDArray  # (games,): the oldest steps, which together are one player
    groups: int

    @property
    def count(self) -> int:
        """The players of the largest game."""
        if self.players in ("step-features", "features"):
            return self.groups
        kept = int((self.seen - self.merged).max())
        return 1 + kept * (self.groups if self.players == "cells" else 1)

    def owners(self, games: NDArray, steps: int, first: NDArray | int = 0) -> NDArray:
        """(games, steps, groups): each cell's player. Player 0 holds the merged steps, if any."""
        group = np.arange(self.groups)
        recent = np.arange(steps)[:, None] + (first - self.merged[games])[:, None, None]
        if self.players == "steps":
            owners = np.maximum(1 + recent, 0)
        elif self.players == "cells":
            owners = np.maximum(1 + recent * self.groups + group, 0)
        else:
            owners = group
        return np.broadcast_to(owners, (len(games), steps, self.groups))

    def by_prediction(self, rows: NDArray, shape: tuple[int, ...]) -> NDArray:
        """From (games, ...) to (subjects, steps, ...) or, in a sequence game, (subjects, ...)."""
        if self.players != "step-features":
            return rows
        grid = np.zeros(shape[:2] + rows.shape[1:], rows.dtype)
        grid[self.subject, self.step] = rows
        return grid

    def by_player(self, values: NDArray, shape: tuple[int, ...]) -> NDArray:
        """From (games, players, outputs) to the axes of x that the players stand for."""
        if self.players not in USUAL_PLAYERS:
            return self.by_prediction(values, shape)
        owners = self.owners(self.subject, shape[1])
        owners = owners if self.players == "cells" else owners[..., :1]
        # The merged player is spread evenly over its cells. Rows that the module never saw get 0.
        shares = np.where(owners, 1, self.merged[:, None, None] * owners.shape[2])
        weights = (np.arange(shape[1]) < self.seen[:, None])[..., None] / shares
        cells = values[self.subject[:, None, None], np.minimum(owners, self.count - 1)]
        cells *= weights[..., None]
        return cells if self.players == "cells" else cells[:, :, 0]


def lay_out(
    network: Network, subjects: Subjects, players: Players, step: int | None, max_steps: int | None
) -> Layout:
    lengths, groups = subjects.lengths, subjects.groups
    if players == "step-features" and not network.causal:
        raise looks_ahead() if network.takes_prefixes else _no_step_game("needs a longer sequence")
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


def looks_ahead() -> InputError:
    return _no_step_game("depends on later rows")


def _no_step_game(why: str) -> InputError:
    return InputError(
        f"This module has no step game: its output at a step {why}. "
        'Use a sequence game: players="features", "steps" or "cells".'
    )


def _chosen_steps(lengths: NDArray, step: int | None) -> NDArray:
    step = -1 if step is None else step
    if not -lengths.min() <= step < lengths.min():
        raise InputError(
            f"The subject at position {lengths.argmin()} has {lengths.min()} steps, so no step "
            f"{step}. Steps count from 0, or from −1 at each subject's end."
        )
    return step % lengths
