"""The step game against shap, and instance importance against a loop."""

from functools import partial

import numpy as np
import torch

import seaglass
from benchmarks import explain_cases as cases
from benchmarks import harness
from benchmarks.explain_cases import Case, Contest, seconds_a_game


def step_game(name: str, case: Case, subjects: int | None = None) -> dict[str, object]:
    contest = Contest(case, "step-features", subjects=32, long_run=20_000)
    return {"model": name} | contest.against_shap(partial(seconds_a_game, case, subjects), seeds=3)


def importance(name: str, case: Case) -> dict[str, object]:
    def loop() -> None:
        for rows, length in zip(case.x, case.lengths, strict=True):
            for deleted in [[], *range(length)]:
                case.module(torch.from_numpy(np.delete(rows[:length], deleted, axis=0))[None])

    ours = harness.seconds(lambda: seaglass.instance_importance(case.module, case.x, case.lengths))
    theirs = harness.seconds(loop, repeats=2)
    times = {"loop: s": f"{theirs:.2f}", "Seaglass: s": f"{ours:.3f}"}
    return {"model": name, **times, "speed-up": f"**{theirs / ours:.0f}×**"}


def main() -> None:
    lstm, gru = Case.article(cases.our_lstm), Case.article(cases.LastStateGru)
    steps = [
        step_game("our LSTM", lstm),
        step_game("our LSTM, weights not tripled", Case.article(cases.our_lstm, gain=1)),
        step_game("a user's packed LSTM", Case.article(cases.PackedLstm)),
        step_game("a user's loop over an LSTM cell", Case.article(cases.CellLoop)),
        step_game("a user's GRU", Case.article(partial(cases.LastStateGru, hidden=0))),
        step_game("a user's GRU with a ReLU head", gru),
        step_game("two LSTM layers", Case.article(lambda: cases.our_lstm(2)), subjects=30),
        step_game("trained ICU GRU, 250 stays", Case.icu()),
    ]
    harness.publish(
        "explain_speed",
        "The step game and instance importance",
        "Processor time for one step's game on one core, against `shap.KernelExplainer(l1_reg=0)` "
        "handed the carried state. Seaglass's time is a whole warm `explain` call over every step, "
        "with its checks and instance importance. Errors are on 32 games. "
        f"{cases.MATCHED} {cases.ERROR} {cases.ARTICLE}",
        harness.table(steps),
        "Instance importance on the article's shape, against deleting one step at a time:",
        harness.table(
            [importance("our LSTM", lstm), importance("a user's GRU with a ReLU head", gru)]
        ),
    )
