"""The games that a user can ask for: who the players are, and which cells each of them owns.

A cell is one group of columns at one step. Settings import this module, so it imports nothing
heavy: arrays come in as arguments.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

from seaglass.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import NDArray

NOBODY = -1  # owns the cells that are present in every coalition


@dataclass(frozen=True)
class Game(ABC):
    """One way to divide a subject's cells among players."""

    name: str
    has_step: bool = True
    """Whether a player belongs to one step. If so, the values have an axis for the steps."""
    has_feature: bool = True
    """The same, for the features."""
    usual_players: int | None = None
    """Past this many players the oldest steps merge into player 0. None if they never do."""

    stepwise: ClassVar[bool] = False
    """Whether each step's output has a game of its own, in which earlier rows are history."""

    @property
    def merges(self) -> bool:
        """Whether old steps may be one player."""
        return self.usual_players is not None

    def width(self, groups: int) -> int:
        """The players that share one row."""
        return groups if self.has_feature else 1

    def count(self, kept: int, groups: int) -> int:
        """The players of a game in which `kept` steps are not merged."""
        return groups

    @abstractmethod
    def owners(self, recent: "NDArray", ahead: "NDArray", group: "NDArray") -> "NDArray":
        """Each cell's player, or NOBODY. A player may own any set of cells.

        The arguments broadcast to (games, steps, groups). They count a cell's step from the first
        that is not merged, its step from the explained one, and its group.
        """


class StepGame(Game):
    """The features of the explained step's own row."""

    stepwise = True

    def owners(self, recent: "NDArray", ahead: "NDArray", group: "NDArray") -> "NDArray":
        """Only that row has players."""
        return (ahead == 0) * (group - NOBODY) + NOBODY


class FeatureGame(Game):
    """Whole features, at all their steps."""

    def owners(self, recent: "NDArray", ahead: "NDArray", group: "NDArray") -> "NDArray":
        """A cell belongs to its feature."""
        return group


class TimeGame(Game):
    """Whole steps, or their cells. Player 0 holds the merged steps, if there are any."""

    def count(self, kept: int, groups: int) -> int:
        """The merged player, and those of each kept step."""
        return 1 + kept * self.width(groups)

    def owners(self, recent: "NDArray", ahead: "NDArray", group: "NDArray") -> "NDArray":
        """Players are numbered row by row."""
        width = self.width(len(group))
        return (1 + recent * width + group[:width]).clip(min=0)


STEP_FEATURES = StepGame("step-features")
FEATURES = FeatureGame("features", has_step=False)
STEPS = TimeGame("steps", has_feature=False, usual_players=256)
CELLS = TimeGame("cells", usual_players=1024)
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
