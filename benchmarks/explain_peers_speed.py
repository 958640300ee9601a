"""Error against time in the step game, for Seaglass and its peers."""

from functools import partial

import numpy as np
import shap
import shapiq
import torch
from captum.attr import KernelShap
from numpy.typing import NDArray

from benchmarks import explain_cases as cases
from benchmarks import harness
from benchmarks.explain_cases import Case, Contest, Game, kernel_shap, seconds_a_game
from seaglass.report import style

IMAGE = "images/explain-error.png"
GAMES = 8


def permutation_shap(game: Game, coalitions: int) -> NDArray:
    explainer = shap.PermutationExplainer(game.value, np.zeros((1, game.players)))
    return explainer(np.ones((1, game.players)), max_evals=coalitions, silent=True).values[0]


def captum_shap(game: Game, coalitions: int) -> NDArray:
    explainer = KernelShap(lambda masks: torch.from_numpy(game.value(masks.numpy())))
    options = {"n_samples": coalitions, "perturbations_per_eval": coalitions}
    return explainer.attribute(torch.ones(1, game.players), **options)[0].numpy()


def shapiq_shap(game: Game, coalitions: int) -> NDArray:
    explainer = shapiq.KernelSHAP(game.players, pairing_trick=True, random_state=0)
    return explainer.approximate(coalitions, game.value).get_n_order_values(1)


PEERS = {
    "shap Kernel": kernel_shap,
    "shap Permutation": permutation_shap,
    "captum KernelShap": captum_shap,
    "shapiq KernelSHAP": shapiq_shap,
}


def curves(case: Case) -> dict[str, list[tuple[float, float]]]:
    contest = Contest(case, "step-features", GAMES, long_run=50_000)
    budgets = (170, 400, 1000, 2500)
    ours = [(seconds_a_game(case, 20, budget=b), contest.our_error(b)) for b in budgets]
    found = {"Seaglass": ours}
    for name, method in PEERS.items():
        method(contest.games[0], 200)  # shap compiles on its first call
        found[name] = [contest.peer(partial(method, coalitions=b)) for b in budgets]
    return found


def main() -> None:
    torch.manual_seed(0)
    shown = {
        "LSTM of the article's shape": Case.article(cases.our_lstm),
        "Trained ICU GRU": Case.icu(20),
    }
    figure, axes = style.figure(width=10, height=4, columns=2)
    for axis, (title, case) in zip(axes, shown.items(), strict=True):
        for (name, points), colour, marker in zip(
            curves(case).items(), style.SERIES, "os^vD", strict=False
        ):
            seconds, errors = np.transpose(points)
            axis.loglog(1e3 * seconds, errors, marker=marker, color=colour, label=name)
        axis.set(title=title, xlabel="milliseconds a game", ylabel="relative squared error")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    path = harness.PAGE.parent / IMAGE
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=110)
    harness.publish(
        "explain_peers_speed",
        "Error against time, beside other explainers",
        "The step game on one core, at 170, 400, 1,000 and 2,500 coalitions. Every peer is handed "
        "the carried state and only the players that are not null, and evaluates in batches; "
        f"shapiq samples in pairs. Errors are on {GAMES} games. Seaglass's time is for each game "
        "of a call on 20 subjects.",
        f"![Error against time for five explainers]({IMAGE})",
    )
