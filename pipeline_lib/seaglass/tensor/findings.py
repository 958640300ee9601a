"""What a comparison found, for its report."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from seaglass.tensor import scores, synthetic
from seaglass.tensor.forecast import Forecast
from seaglass.tensor.graph_files import Graph
from seaglass.tensor.scores import Outcomes
from seaglass.tensor.trials import Outcome, main_model


@dataclass(frozen=True)
class Mode:
    name: str
    labels: list[str]
    groups: Sequence[str | None] = ()


@dataclass(frozen=True)
class Findings:
    comparison: pd.DataFrame
    split: str  # the part that the models are judged on
    trials: Sequence[Outcomes]
    main: str
    modes: list[Mode]
    notes: list[str]  # on the data and the protocol

    @property
    def shown(self) -> Outcome:
        """The main model of the last trial."""
        return self.trials[-1][self.main]

    @property
    def summary(self) -> list[str]:
        def score(metric: str, model: str) -> float:
            return scores.lookup(self.comparison, self.split, metric).value[model]

        lines = [
            scores.verdict(self.comparison, self.split),
            f"{self.main} explains {score('explained_variance', self.main):.1%} of the variance, "
            f"and gets the sign right {score('directional_accuracy', self.main):.1%} of the time; "
            f"“{scores.UP}” does {score('directional_accuracy', scores.UP):.1%}.",
        ]
        unfinished = [m for m in self.trials[0] if not all(t[m].converged for t in self.trials)]
        if unfinished:
            lines.append(f"Not converged: {', '.join(unfinished)}. Raise --sweeps.")
        return lines


def of_forecast(
    forecast: Forecast, graph: Graph | None, periods: Sequence[Outcomes], seed: int
) -> Findings:
    panel, window = forecast.features, forecast.window
    modes = [
        Mode("lag", [f"t − {lag}" for lag in range(window, 0, -1)]),
        Mode("entity", panel.entities, graph.groups if graph else ()),
        Mode("field", panel.fields),
    ]
    spans = []
    for part, windows in forecast.periods[0].items():
        windows = forecast.test_windows if part == "test" else windows
        first, last = forecast.last_days(windows[[0, -1]]).astype(str)
        spans.append(f"{len(windows):,} {part} ({first} to {last})")
    notes = [
        f"A window is {window} days × {len(panel.entities):,} entities × {len(panel.fields)} "
        f"fields, and predicts the next day, t. The windows are split in time: {', '.join(spans)}.",
        *forecast.notes,
    ]
    if len(periods) > 1:
        notes.append(
            f"The test days are cut into {len(periods)} periods. Before each, the training days "
            "grow, the validation days move on, and every model is scaled, tuned and fitted anew. "
            "The saved model is the last period's."
        )
    if graph:
        notes.append(
            f"The graph was read as {graph.origin}. It has {graph.adjacency.nnz // 2:,} edges, and "
            f"leaves {(graph.adjacency.sum(1) == 0).sum():,} of the entities without a neighbour."
        )
    comparison = scores.over_periods(periods, seed)
    return Findings(comparison, "test", periods, main_model(graph is not None), modes, notes)


def of_synthetic(repeats: Sequence[Outcomes], seed: int) -> Findings:
    modes = [Mode(f"mode {n}", list(map(str, range(i)))) for n, i in enumerate(synthetic.SHAPE)]
    notes = [
        f"The true weights have shape {' × '.join(map(str, synthetic.SHAPE))} and rank "
        f"{synthetic.RANK}, and each mode's graph joins similar rows of its true factor. Noise "
        f"leaves {1 / (1 + synthetic.NOISE**2):.0%} of the variance to explain.",
        f"Models are tuned and fitted on {synthetic.PARTS['train']} rows, and judged on "
        f"{synthetic.PARTS['fresh']:,} fresh ones. Scores are medians over {len(repeats)} seeds; "
        "the settings and factors shown are the last seed's.",
    ]
    return Findings(scores.over_seeds(repeats, seed), "fresh", repeats, "GRTR", modes, notes)
