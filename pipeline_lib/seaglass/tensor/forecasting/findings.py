"""What a comparison found, for its report."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.report import wording
from seaglass.tensor import synthetic
from seaglass.tensor.forecasting import baselines, effects, scores
from seaglass.tensor.forecasting.effects import Mode
from seaglass.tensor.forecasting.forecast import Forecast, Period, trial_of
from seaglass.tensor.forecasting.graph_files import Graph
from seaglass.tensor.forecasting.scores import TunedModels
from seaglass.tensor.forecasting.trials import TunedModel, main_model


@dataclass(frozen=True)
class Findings:
    """What a tensor run found, ready for its report."""

    comparison: pd.DataFrame
    split: str  # the part that the models are judged on
    trials: Sequence[TunedModels]
    main: str
    modes: list[Mode]
    notes: list[str]  # on the data and the protocol
    is_level: bool = False  # whether the target is such as a price, and not a change
    per_entity: bool = False
    dates: list[dict[str, str]] = field(default_factory=list)  # of each period's parts
    shares: dict[str, pd.Series] = field(default_factory=dict)  # see `effects.shares`

    @property
    def shown(self) -> TunedModel:
        """The main model of the last trial."""
        return self.trials[-1][self.main]

    @property
    def direction(self) -> str:
        """What directional accuracy is about, in words."""
        return "direction of the change" if self.is_level else "sign"

    @property
    def summary(self) -> list[str]:
        """The main result, as sentences."""

        def score(metric: str, model: str) -> float:
            return scores.lookup(self.comparison, self.split, metric).value[model]

        # Yesterday's value explains most of a level's variance, and entities' means much of theirs.
        if self.is_level or self.per_entity:
            forecast, error = next(scores.naive_errors(self.comparison, self.split).items())
            result = (
                f"{self.main} has a mean squared error of {score('mse', self.main):.3g}, and the "
                f"{forecast} {error:.3g}."
            )
        else:
            explained = score("explained_variance", self.main)
            result = f"{self.main} explains {explained:z.1%} of the variance."
        rules = scores.naive_accuracies(self.comparison, self.split)
        if len(rules) and rules.iloc[0] < 1:
            right = score("directional_accuracy", self.main)
            result += (
                f" It gets the {self.direction} right {right:.1%} of the time; "
                f"“{rules.index[0]}” does {rules.iloc[0]:.1%}."
            )
        else:
            result += f" A naive rule never gets the {self.direction} wrong, so it is no test."
        lines = [scores.verdict(self.comparison, self.split), result]
        if self.shares:
            skill = scores.lookup(self.comparison, self.split, "skill").low[self.main]
            doubt = " Its error is not clearly below the naive ones', so that may be chance."
            lines.append(effects.sentence(self.main, self.shares) + doubt * (not skill > 0))
        unfinished = [m for m in self.trials[0] if not all(t[m].converged for t in self.trials)]
        if unfinished:
            lines.append(f"Not converged: {', '.join(unfinished)}. Raise `sweeps`.")
        return lines


def of_forecast(
    forecast: Forecast, graph: Graph | None, periods: Sequence[TunedModels], seed: int
) -> Findings:
    """The findings of a forecast, from the models fitted before each test period."""
    panel, window = forecast.features, forecast.window
    modes = [
        Mode("lag", [f"t − {lag}" for lag in range(window, 0, -1)]),
        Mode("entity", panel.entities, graph.groups if graph else ()),
        Mode("field", panel.fields),
    ]
    first = forecast.periods[0] | {"test": forecast.test_windows}
    spans = [f"{len(rows):,} {part} ({_dates(forecast, rows)})" for part, rows in first.items()]
    between = first["validation"][0] - first["train"][-1] - 1
    apart = f" The gap before validation is {wording.count(between, 'window')}." * bool(between)
    notes = [
        f"A window is {window} days × {len(panel.entities):,} entities × {len(panel.fields)} "
        f"fields, and its last day is t − 1. The models forecast {forecast.windowing.predicted}. "
        f"The windows are split in time: {', '.join(spans)}.{apart}",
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
    naive = [_baselines(forecast, period) for period in forecast.periods]
    comparison = scores.over_periods(periods, seed, naive, forecast.is_level, forecast.overlap)
    main, per_entity = main_model(graph is not None), forecast.windowing.per_entity
    weights, last = periods[-1][main].weights, forecast.periods[-1]
    assert weights
    x = trial_of(panel.values, forecast.y, last, None).x[last["train"][0] : last["train"][-1] + 1]
    return Findings(
        comparison,
        "test",
        periods,
        main,
        modes,
        notes,
        forecast.is_level,
        per_entity,
        [{part: _dates(forecast, rows) for part, rows in p.items()} for p in forecast.periods],
        effects.shares(x, weights.dense, modes, per_entity),
    )


def _dates(forecast: Forecast, windows: NDArray) -> str:
    return " to ".join(forecast.last_days(windows[[0, -1]]).astype(str))


def _baselines(forecast: Forecast, period: Period) -> dict[str, scores.Forecasts]:
    latest, train = forecast.latest, period["train"]
    fitted = baselines.fit_autoregression(latest, forecast.y, train)
    naive = {
        scores.LAST: baselines.last_values(latest, np.nanmean(forecast.y[train], axis=0)),
        scores.AUTOREGRESSION: baselines.autoregress(latest, fitted),
    }
    return {part: {name: f[rows] for name, f in naive.items()} for part, rows in period.items()}


def of_synthetic(repeats: Sequence[TunedModels], seed: int) -> Findings:
    """The findings of the synthetic protocol, from the models fitted to each problem."""
    modes = [Mode(f"mode {n}", list(map(str, range(i)))) for n, i in enumerate(synthetic.SHAPE)]
    notes = [
        f"The true weights have shape {' × '.join(map(str, synthetic.SHAPE))} and rank "
        f"{synthetic.RANK}, and each mode's graph joins similar rows of its true factor. Noise "
        f"leaves {1 / (1 + synthetic.NOISE**2):.0%} of the variance to explain.",
        f"Models are tuned and fitted on {synthetic.PARTS['train']} rows, and judged on "
        f"{synthetic.PARTS['fresh']:,} fresh ones. Scores are medians over {len(repeats)} seeds; "
        "the settings and factors shown are the last seed's.",
    ]
    if 1 < len(repeats) < scores.LEAST_DRAWS:
        notes.append(
            f"With under {scores.LEAST_DRAWS} seeds an interval is their range, which holds the "
            f"true median only {1 - 2 ** (1 - len(repeats)):.0%} of the time."
        )
    return Findings(scores.over_seeds(repeats, seed), "fresh", repeats, "GRTR", modes, notes)
