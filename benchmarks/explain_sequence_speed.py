"""The sequence games against the best peer at equal error."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from benchmarks import harness, peers, truth
from benchmarks import sequence_cases as cases
from benchmarks.explain_cases import Case
from benchmarks.sequence_cases import Convolution, Run, Thresholds, Transformer, gru, untrained

NETWORKS = {"GRU": gru, "convolution": Convolution, "Transformer": Transformer}
DENSE = {(4, 25, 20): (4, 20), (3, 50, 40): (2, 5), (2, 100, 50): (2, 5)}
"""Subjects, steps and features, with the peers' ladder."""
MANY_STAYS = 32  # a few stays carry most of a peer's error, so a ratio from eight can be half off


@dataclass(frozen=True)
class Race:
    name: str
    case: Case
    players: str
    evaluations: int  # of each game's truth
    copies: int = 6
    ladder: tuple[int, int] | None = None

    def field(self) -> peers.Field:
        games = [self.case.sequence_game(s, self.players) for s in range(len(self.case.x))]
        return peers.Field(games, self.evaluations, self.ladder)

    def row(self) -> dict[str, object]:
        field = self.field()
        run = Run.of(self.case, self.players, self.copies)
        error = float(np.mean([field.error(values) for values in run.values]))
        noise = field.noise
        # An error far below the truth's own variance cannot be told from it.
        peer, seconds = field.best(max(error, noise / 4))
        resolved = error >= noise / 4
        return {
            "model": self.name,
            "game": f"`{self.players}`",
            "players": f"{field.players:,}",
            "games": len(field.games),
            "Seaglass: ms": f"{1e3 * run.seconds:.1f}",
            "error": f"{error:.1e}" if resolved else f"< {noise / 4:.1e}",
            "best peer": peer,
            "its ms": f"{1e3 * seconds:,.0f}",
            "speed-up": "> " * (not resolved) + peers.ratio(seconds / run.seconds),
        }


def by_measurement() -> Iterator[Race]:
    yield Race("ICU", cases.icu(MANY_STAYS), "cells", 100_000, ladder=(6, 30))
    yield Race("sepsis", cases.sepsis(MANY_STAYS), "cells", 100_000, ladder=(4, 20))


def dense() -> Iterator[Race]:
    for name, build in NETWORKS.items():
        for shape, ladder in DENSE.items():
            yield Race(name, untrained(build, *shape), "cells", 30_000, copies=4, ladder=ladder)


def few_players() -> Iterator[Race]:
    for players in ("features", "steps"):
        yield Race("ICU", cases.icu(), players, 40_000)
        for name, build in NETWORKS.items():
            yield Race(name, untrained(build, 6, 25, 20), players, 40_000)


def without_gradients() -> Iterator[Race]:
    thresholds, convolution = (untrained(build, 4, 25, 20) for build in (Thresholds, Convolution))
    for players in ("cells", "features"):
        yield Race("thresholds, then a convolution", thresholds, players, 60_000)
        yield Race("convolution, from NumPy", cases.behind_numpy(convolution), players, 60_000)
    yield Race("ICU, from NumPy", cases.behind_numpy(cases.icu()), "cells", 100_000, 2, (6, 30))


TABLES = {
    "By measurement, each with the cells that it is carried into:": by_measurement,
    "Every cell a player, with none merged:": dense,
    "Whole features and whole steps:": few_players,
    "Models without gradients:": without_gradients,
}


def main() -> None:
    parts = [
        part
        for caption, races in TABLES.items()
        for part in (caption, harness.table([race.row() for race in races()]))
    ]
    harness.publish(
        "explain_sequence_speed",
        "Sequence games",
        "Processor time for one subject's last prediction, on one thread. Seaglass's is a whole "
        "warm `explain` call on a few copies of each subject, which get different seeds. Its "
        f"settings are the defaults. {cases.MODELS}",
        f"{peers.METHOD} {truth.METHOD} With so few games the ratios are rough, most of all the "
        f"largest. {harness.load()}",
        *parts,
    )
