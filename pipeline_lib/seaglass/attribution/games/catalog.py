"""The games that a user can ask for. Settings import this module, so it imports nothing heavy."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from seaglass.errors import InputError

NOBODY = -1  # owns the cells that are present in every coalition


@dataclass(frozen=True)
class Game:
    """One way to divide a subject's cells among players. A cell is one group at one step."""

    name: str
    has_step: bool = True
    """Whether a player belongs to one step. If so, the values have an axis for the steps."""
    has_feature: bool = True
    """The same, for the features."""
    stepwise: bool = False
    """Whether each step's output has a game of its own, in which earlier rows are history."""
    least_steps: int = 1
    """The recent steps that stay apart by default, however many measurements they hold."""

    @property
    def merges(self) -> bool:
        """Whether its players are measurements, or rows of them. Old ones may be one player."""
        return self.has_step and not self.stepwise


STEP_FEATURES = Game("step-features", stepwise=True)
FEATURES = Game("features", has_step=False)
STEPS = Game("steps", has_feature=False, least_steps=256)
CELLS = Game("cells")
GAMES = {game.name: game for game in (STEP_FEATURES, FEATURES, STEPS, CELLS)}

if TYPE_CHECKING:
    Players = str
else:
    Players = Literal[tuple(GAMES)]


def game_named(players: str) -> Game:
    """The game that the setting `players` names."""
    if players not in GAMES:
        raise InputError(f"`players` must be one of {tuple(GAMES)}, not {players!r}.")
    return GAMES[players]
