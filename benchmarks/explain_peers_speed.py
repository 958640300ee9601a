"""Error against time, for Seaglass and each of its peers."""

import numpy as np

from benchmarks import harness, peers, sequence_cases
from benchmarks.explain_cases import Case
from benchmarks.sequence_cases import Run
from seaglass.report import style

IMAGE = "images/explain-error.png"
GAMES = 4
PANELS = {  # the game, its truth's evaluations, Seaglass's budgets and the peers' pairs
    "ICU stays by measurement": ("cells", 100_000, (200, 750, 3000), (2, 5, 10)),
    "ICU stays by feature": ("features", 40_000, (200, 750, 3000), (3, 8, 20)),
}


def curves(
    case: Case, players: str, evaluations: int, budgets: tuple[int, ...], ladder: tuple[int, ...]
) -> dict[str, list[tuple[float, float]]]:
    field = peers.Field([case.sequence_game(s, players) for s in range(GAMES)], evaluations)
    runs = [Run.of(case, players, copies=6, budget=budget) for budget in budgets]
    ours = [(run.seconds, np.mean([field.error(v) for v in run.values])) for run in runs]
    return {"Seaglass": ours} | {
        name: [field.run(name, pairs) for pairs in ladder] for name in peers.PEERS
    }


def main() -> None:
    icu = sequence_cases.icu().take(np.arange(GAMES))
    figure, axes = style.figure(width=10, height=4.4, columns=2)
    for axis, (title, panel) in zip(axes, PANELS.items(), strict=True):
        styles = zip(curves(icu, *panel).items(), style.SERIES, "os^vDPX", strict=False)
        for (name, points), colour, marker in styles:
            seconds, errors = np.transpose(points)
            axis.loglog(1e3 * seconds, errors, marker=marker, color=colour, label=name)
        axis.set(title=title, xlabel="milliseconds a stay", ylabel="relative squared error")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(harness.PAGE.parent / IMAGE, dpi=110)
    harness.publish(
        "explain_peers_speed",
        "Error against time, beside other explainers",
        f"Every peer at three budgets, on the first {GAMES} ICU stays of "
        f"[Sequence games](#sequence-games), and by its method. {harness.load()}",
        f"![Error against time for seven explainers]({IMAGE})",
    )
