"""Whether the error bars of the sequence games hold the truth."""

from collections.abc import Iterator

import numpy as np

from benchmarks import harness, truth
from benchmarks import sequence_cases as cases
from benchmarks.explain_cases import Case
from benchmarks.sequence_cases import Run, untrained

COPIES, LARGEST = 10, 10
NETWORKS = {
    "GRU": cases.gru,
    "GRU, saturated": cases.Saturated,
    "ReLU convolution": cases.Convolution,
    "ReLU layers, largest over steps": cases.Perceptron,
    "Transformer": cases.Transformer,
    "thresholds, no gradient": cases.Thresholds,
}


def trials() -> Iterator[tuple[str, Case, str, int]]:
    """A name, a case, a game, and the evaluations of each truth."""
    yield "ICU", cases.icu(), "cells", 100_000
    yield "sepsis", cases.sepsis(), "cells", 100_000
    yield "ICU", cases.icu(), "features", 40_000
    yield "ICU", cases.icu(), "steps", 40_000
    for name, build in NETWORKS.items():
        for players in ("cells", "features"):
            yield name, untrained(build, 5, 10, 20), players, 100_000


def coverage(name: str, case: Case, players: str, evaluations: int) -> dict[str, object]:
    games = [case.sequence_game(s, players) for s in range(len(case.x))]
    truths, run = truth.truths(games, evaluations), Run.of(case, players, COPIES)
    columns = []
    for copy in zip(run.values, run.standard_errors, strict=True):
        for known, values, errors in zip(truths, *copy, strict=True):
            variances = errors[known.scored] ** 2 + known.variances
            held = np.abs(values[known.scored] - known.values) <= 1.96 * np.sqrt(variances)
            largest = np.isin(known.scored, np.argsort(-np.abs(values))[:LARGEST])
            columns.append([held, known.weights, largest, known.variances / variances])
    held, weights, largest, share = np.hstack(columns)
    return {
        "model": name,
        "game": f"`{players}`",
        "players": round(np.mean([game.players for game in games])),
        "all values": f"{np.average(held, weights=weights):.1%}",
        f"the {LARGEST} largest": f"{np.average(held, weights=largest):.1%}",
        "the truth's share of the variance": f"{np.nanmedian(share):.0%}",
    }


def main() -> None:
    harness.publish(
        "explain_intervals_accuracy",
        "Error bars of the sequence games",
        "How often a default run's value ± 1.96 standard errors holds the truth, over "
        f"{COPIES} seeds on each of 5 to {cases.STAYS} subjects. The models and truths are made as "
        "in [Sequence games](#sequence-games), and the saturated GRU has its logits multiplied by "
        "8. The largest values are those that the run itself ranks first. The truth's variance is "
        "added to the run's. The last column gives its median share: the larger it is, the less "
        "the row tests Seaglass.",
        harness.table([coverage(*trial) for trial in trials()]),
    )
