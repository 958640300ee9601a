"""A game laid over some subjects: the outputs to explain, and where the players' values go."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from seaglass import limits
from seaglass.attribution.games.catalog import NOBODY, Game
from seaglass.attribution.predictors.network import Network
from seaglass.attribution.subjects import Subjects
from seaglass.data.results import SPANS
from seaglass.errors import InputError

PER_STEP = "If its output's second axis is the steps, set `per_step=True`."


@dataclass(frozen=True)
class Layout:
    """What each game explains, and which cells its players own."""

    game: Game
    subject: NDArray  # (games,)
    step: NDArray  # (games,): the step whose output is explained
    seen: NDArray  # (games,): the rows that the model is given
    merged: NDArray  # (games,): the oldest steps, which together are one player
    groups: int
    statics: int  # the first players of every game

    @property
    def count(self) -> int:
        """The players of the largest game."""
        return self.statics + self.game.count(int((self.seen - self.merged).max()), self.groups)

    def owners(self, games: NDArray, steps: int, first: NDArray | int = 0) -> NDArray:
        """(games, steps, groups): the player of each cell from row `first` on, or NOBODY.

        Static players are not counted here.
        """
        recent, ahead = (
            np.arange(steps)[:, None] + (first - origin[games])[:, None, None]
            for origin in (self.merged, self.step)
        )
        owners = self.game.owners(recent, ahead, np.arange(self.groups))
        return np.broadcast_to(owners, (len(games), steps, self.groups))

    def all_owners(self, games: NDArray, steps: int, first: NDArray | int = 0) -> NDArray:
        """(games, steps, groups + statics): the same, with the static players and their cells."""
        owners = self.owners(games, steps, first)
        if not self.statics:
            return owners
        static = np.broadcast_to(np.arange(self.statics), (len(games), steps, self.statics))
        return np.dstack([np.where(owners == NOBODY, NOBODY, owners + self.statics), static])

    def by_static(self, values: NDArray, shape: tuple[int, ...]) -> NDArray:
        """From (games, players, outputs) to (subjects[, steps], statics, outputs)."""
        return self.by_prediction(values[:, : self.statics], shape)

    def by_prediction(self, rows: NDArray, shape: tuple[int, ...]) -> NDArray:
        """From (games, ...) to (subjects, steps, ...) or, in a sequence game, (subjects, ...)."""
        if not self.game.stepwise:
            return rows
        grid = np.zeros(shape[:2] + rows.shape[1:], rows.dtype)
        grid[self.subject, self.step] = rows
        return grid

    def by_game(self, shaped: NDArray) -> NDArray:
        """The inverse of `by_prediction`."""
        return shaped[self.subject, self.step] if self.game.stepwise else shaped

    def by_player(self, values: NDArray, shape: tuple[int, ...]) -> NDArray:
        """From (games, players, outputs) to the axes of x that the players stand for."""
        values = values[:, self.statics :]
        if not self.game.merges:
            return self.by_prediction(values, shape)
        owners = self.owners(self.subject, shape[1])[..., : self.game.width(self.groups)]
        # The merged player is spread evenly over its cells. Rows that the model never saw get 0.
        shares = np.where(owners, 1, self.merged[:, None, None] * owners.shape[2])
        weights = (np.arange(shape[1]) < self.seen[:, None])[..., None] / shares
        cells = values[self.subject[:, None, None], np.minimum(owners, values.shape[1] - 1)]
        cells *= weights[..., None]
        return cells if self.game.has_feature else cells[:, :, 0]

    def players(self, lengths: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """The subject, step and group of each player in the tables. SPANS stands for several."""
        # Position 0 along the steps and along the groups is for a player that spans them.
        exists = np.zeros((len(lengths), 1 + lengths.max(), 1 + self.groups), bool)
        groups = slice(1, None) if self.game.has_feature else slice(1)
        if self.game.merges:
            step = np.arange(lengths.max())
            kept = (step >= self.merged[:, None]) & (step < lengths[:, None])
            exists[:, 1:, groups] = kept[..., None]
            exists[:, 0, 0] = self.merged > 0
        else:
            exists[self.subject, 1 + self.step if self.game.has_step else 0, groups] = True
        subject, step, group = np.nonzero(exists)
        return subject, step - 1, group - 1

    def at_players(
        self, shaped: NDArray, subject: NDArray, step: NDArray, group: NDArray
    ) -> NDArray:
        """(players, outputs): the inverse of `by_player`, for the result of `players`."""
        axes = [subject] + [step] * self.game.has_step + [group] * self.game.has_feature
        values = shaped[tuple(np.maximum(axis, 0) for axis in axes)].reshape(len(subject), -1)
        merged = (step == SPANS) & (group == SPANS)
        values[merged] *= self.merged[subject[merged], None] * self.game.width(self.groups)
        return values


def lay_out(
    network: Network, subjects: Subjects, game: Game, step: int | None, max_steps: int | None
) -> Layout:
    """The games that explain `step`, or by default every step or the last, of every subject."""
    lengths, groups = subjects.lengths, subjects.groups
    if game.stepwise and not network.causal:
        raise (
            looks_ahead()
            if network.takes_prefixes
            else _no_step_game("needs a longer sequence", f" {PER_STEP}")
        )
    if game.stepwise and step is None:
        subject, steps = np.nonzero(subjects.valid)
    else:
        subject, steps = np.arange(len(lengths)), _chosen_steps(lengths, step)
    seen = steps + 1 if network.causal or not network.per_step else lengths
    if (seen < lengths[subject]).any() and not network.takes_prefixes:
        raise InputError(
            f"This model's output is for the whole sequence. Leave `step` out. {PER_STEP}"
        )

    merged = np.zeros_like(seen)
    if max_steps is not None and max_steps < 1:
        raise InputError(f"max_steps must be at least 1, not {max_steps}.")
    if game.usual_players:
        usual = max(game.usual_players // game.width(groups), 1)
        merged = np.maximum(steps + 1 - (max_steps or usual), 0)
    layout = Layout(game, subject, steps, seen, merged, groups, subjects.statics)
    if layout.count > limits.PLAYERS + game.merges:
        raise InputError(
            f"This game has about {layout.count:,} players; the limit is {limits.PLAYERS:,}. "
            "Join features with `groups`, or old steps with `max_steps`."
        )
    return layout


def looks_ahead() -> InputError:
    """The refusal of a step game for a model whose outputs depend on later rows."""
    return _no_step_game("depends on later rows")


def _no_step_game(why: str, hint: str = "") -> InputError:
    return InputError(
        f"This model has no step game: its output at a step {why}. "
        f'Use a sequence game: players="features", "steps" or "cells".{hint}'
    )


def _chosen_steps(lengths: NDArray, step: int | None) -> NDArray:
    step = -1 if step is None else step
    if not -lengths.min() <= step < lengths.min():
        raise InputError(
            f"The subject at position {lengths.argmin()} has {lengths.min()} steps, so no step "
            f"{step}. Steps count from 0, or from −1 at each subject's end."
        )
    return step % lengths
