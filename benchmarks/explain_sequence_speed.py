"""The sequence games against shap."""

from functools import partial

from torch import Tensor, nn

from benchmarks import explain_cases as cases
from benchmarks import harness
from benchmarks.explain_cases import FEATURES, Case, Contest, seconds_a_game


class Convolution(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv, self.head = nn.Conv1d(FEATURES, 32, 3), nn.Linear(32, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.conv(x.mT).relu().mean(2))


def attention() -> nn.Module:
    layer = nn.TransformerEncoderLayer(32, 2, 64, batch_first=True)
    return nn.Sequential(nn.Linear(FEATURES, 32), layer, nn.Linear(32, 1))


def compare(name: str, case: Case, players: str, subjects: int) -> dict[str, object]:
    contest = Contest(case, players, subjects, long_run=8_000)
    our_seconds = partial(seconds_a_game, case, subjects, players=players)
    row = {"model": name, "game": f"`{players}`", "games": subjects}
    return row | contest.against_shap(our_seconds, seeds=2)


def main() -> None:
    icu, lstm = Case.icu(24), Case.article(cases.our_lstm)
    rows = [
        compare("trained ICU GRU", icu, "features", 24),
        compare("trained ICU GRU", icu, "steps", 12),
        compare("our LSTM", lstm, "features", 10),
        compare("our LSTM", lstm, "steps", 10),
        compare("our LSTM", lstm, "cells", 3),
        compare("our LSTM, weights not tripled", Case.article(cases.our_lstm, 1), "features", 10),
        compare("a user's GRU with a ReLU head", Case.article(cases.LastStateGru), "features", 10),
        compare("convolution", Case.article(Convolution), "features", 10),
        compare("attention, weights not tripled", Case.article(attention, gain=1), "features", 10),
    ]
    harness.publish(
        "explain_sequence_speed",
        "Sequence games",
        "Processor time for one game on one core, against "
        "`shap.KernelExplainer(l1_reg=0)` on the module's plain forward. All but the ICU model "
        f"have the article's shape. {cases.MATCHED} {cases.ERROR}",
        harness.table(rows),
    )
