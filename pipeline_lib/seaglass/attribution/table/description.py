"""What an explanation says of itself, in a flow's report and in a notebook's alike."""

from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING, Any

from pydantic import Field

from seaglass.attribution.games.catalog import CELLS, Game, game_named
from seaglass.models.contract import NOT_COVERED
from seaglass.settings import Settings

if TYPE_CHECKING:
    from seaglass.data.partitions import Partitioned
    from seaglass.report.gathering import Explained
    from seaglass.report.page import Target
    from seaglass.report.summary import Summary


class Description(Settings):
    """All that a report needs besides the tables."""

    players: str
    reference: str
    """Words that finish "An absent feature takes …"."""
    label: str
    time: str
    """The name of the time column."""
    unit: str = ""
    """"probability", "log-odds", or "" for the label's own units."""
    private: bool = False
    forecast: bool = False
    """Whether subjects are days, and steps are lags."""
    chosen: bool = False
    """Whether the explained prediction need not be a subject's last."""
    choices: list[str] = Field(default_factory=list)
    """Which predictions a time chose, and who was left out. It may count subjects."""

    @property
    def game(self) -> Game:
        """The game that is played."""
        return game_named(self.players)

    @property
    def tables(self) -> list[str]:
        """The names of the results."""
        return ["attributions", "steps", *["drivers"] * (self.game == CELLS or self.adds_drivers)]

    @property
    def adds_drivers(self) -> bool:
        """Whether the cells game is played too, to say which measurements are behind a feature."""
        return self.game.has_feature and self.game != CELLS and not self.forecast

    @property
    def notes(self) -> list[str]:
        """What a reader must know before the findings."""
        return self.choices + [NOT_COVERED] * self.private

    def write_report(
        self,
        target: "Target",
        tables: "Partitioned[Explained]",
        about: dict[str, str],
        seed: int = 0,
        **options: Any,
    ) -> "Summary":
        """`about` names the model and the data. `options` are those of `write_report`."""
        from seaglass.report.explanation import write_gathered
        from seaglass.report.gathering import gather

        if not self.adds_drivers:
            tables = tables.then(lambda each: replace(each, drivers=None))
        return write_gathered(
            target,
            gather(tables, self.game, self.time, seed),
            self.game,
            has_drivers=self.adds_drivers,
            notes=self.notes,
            about=about | {"Explained on": date.today().isoformat()},
            **self.model_dump(exclude={"players", "time", "private", "choices"}),
            **options,
        )
