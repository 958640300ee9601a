"""The step game against shap and shapiq, and instance importance against a loop."""

from functools import partial

import numpy as np
import torch

import seaglass
from benchmarks import explain_cases as cases
from benchmarks import harness, peers, truth
from benchmarks.explain_cases import Case, Contest, seconds_a_game

GAMES, RACED, TIMED = 16, 8, 30  # for errors, for the best peer's, and subjects in a timed call


def against_kernel(name: str, case: Case) -> dict[str, object]:
    contest = Contest(case, "step-features", subjects=GAMES, long_run=20_000)
    return {"model": name} | contest.against_shap(partial(seconds_a_game, case, TIMED), seeds=3)


def against_the_best(name: str, case: Case) -> dict[str, object]:
    field = peers.Field([case.step_game(subject) for subject in range(RACED)], 60_000)
    errors = []
    for seed in range(3):
        values = case.explain(RACED, step=-1, seed=seed).values
        last = values[np.arange(RACED), case.lengths[:RACED] - 1]
        errors.append(field.error([v[g.active] for v, g in zip(last, field.games, strict=True)]))
    ours, error = seconds_a_game(case, TIMED), float(np.mean(errors))
    peer, theirs = field.best(error)
    return {
        "model": name,
        "Seaglass: ms": f"{1e3 * ours:.3g}",
        "error": f"{error:.1e}",
        "best peer": peer,
        "its ms at that error": f"{1e3 * theirs:.1f}",
        "speed-up": peers.ratio(theirs / ours),
    }


def importance(name: str, case: Case) -> dict[str, object]:
    def loop() -> None:
        for rows, length in zip(case.x, case.lengths, strict=True):
            for deleted in [[], *range(length)]:
                case.module(torch.from_numpy(np.delete(rows[:length], deleted, axis=0))[None])

    ours = harness.cpu_seconds(
        lambda: seaglass.instance_importance(case.module, case.x, case.lengths)
    )
    theirs = harness.cpu_seconds(loop, repeats=1)
    times = {"loop: s": f"{theirs:.2f}", "Seaglass: s": f"{ours:.3f}"}
    return {"model": name, **times, "speed-up": f"**{theirs / ours:.0f}×**"}


def main() -> None:
    raced = {
        "our LSTM": Case.article(cases.our_lstm),
        "a user's GRU with a ReLU head": Case.article(cases.LastStateGru),
        "two LSTM layers": Case.article(lambda: cases.our_lstm(2)),
        "trained ICU GRU": Case.icu(TIMED),
    }
    others = {
        "our LSTM, weights not tripled": Case.article(cases.our_lstm, gain=1),
        "a user's packed LSTM": Case.article(cases.PackedLstm),
        "a user's loop over an LSTM cell": Case.article(cases.CellLoop),
        "a user's GRU": Case.article(partial(cases.LastStateGru, hidden=0)),
    }
    harness.publish(
        "explain_speed",
        "The step game and instance importance",
        "Processor time for one step's game on one core. Peers are handed the carried state. "
        f"Seaglass's time is a whole warm `explain` call over every step of {TIMED} subjects, with "
        f"its checks and instance importance. {cases.ARTICLE} {harness.load()}",
        f"The default against the best peer, on {RACED} games. {peers.METHOD} {truth.METHOD}",
        harness.table([against_the_best(*each) for each in raced.items()]),
        f"Against `shap.KernelExplainer(l1_reg=0)` with its default budget, on {GAMES} games. "
        f"{cases.MATCHED} {cases.ERROR}",
        harness.table([against_kernel(*each) for each in (raced | others).items()]),
        "Instance importance on the article's shape, against deleting one step at a time:",
        harness.table([importance(*each) for each in list(raced.items())[:2]]),
    )
