"""What the cohort's figures need of the attributions, gathered a part at a time."""

import functools
import operator
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from seaglass.errors import InputError
from seaglass.report import wording
from seaglass.report.tables import MERGED, Parts, each_part, one_of, player_names

POINTS = 800  # sampled for each output and player,
SAMPLE_ROWS = 400_000  # or fewer, so that the whole sample stays under this
BATCH_ROWS = 500_000
STEP_BITS = 7  # steps from 2⁷ up share periods, each under 2% of the way from the start


@dataclass(frozen=True)
class Summary:
    """Sums and a sample, of bounded size. The summaries of separate subjects add with `+`."""

    subjects: int
    has_features: bool
    """False if the players are whole steps, with or without static ones beside them."""
    totals: pd.DataFrame
    """By output, player and period: the count of values, Σ|SHAP| and Σ standard error²."""
    sample: pd.DataFrame
    """For each output and player, the rows whose hash of seed, subject and step is lowest."""

    def __add__(self, other: "Summary") -> "Summary":
        return Summary(
            self.subjects + other.subjects,
            self.has_features and other.has_features,
            _sum_by(pd.concat([self.totals, other.totals]), ["output", "player", "period"]),
            _lowest_draws(pd.concat([self.sample, other.sample], ignore_index=True)),
        )

    @property
    def outputs(self) -> list[str]:
        """The outputs' names, in the tables' order."""
        return list(self.totals["output"].unique())

    @property
    def has_steps(self) -> bool:
        """Whether any player belongs to one step."""
        return bool((self.totals["period"] >= 0).any())

    def ranking(self, output: str | None = None) -> pd.DataFrame:
        """The players by mean |SHAP|, largest first, for one output or averaged over all.

        The standard error is what sampling coalitions leaves in that mean.
        """
        sums = _sum_by(self._totals_of(output), ["player"])
        ranking = pd.DataFrame(
            {
                "player": sums["player"],
                "mean_abs_shap": sums["size"] / sums["count"],
                "standard_error": np.sqrt(sums["variance"]) / sums["count"],
            }
        )
        return ranking.sort_values(
            ["mean_abs_shap", "player"], ascending=[False, True], ignore_index=True
        )

    def over_time(self, output: str | None = None) -> pd.DataFrame:
        """Mean |SHAP|: a row for each feature, and a column for each period's first step."""
        totals = self._totals_of(output)
        if self.has_steps:  # static players belong to none
            totals = totals[totals["period"] >= 0]
        if not self.has_features:
            totals = totals.assign(player="all features")
        sums = _sum_by(totals, ["player", "period"]).set_index(["player", "period"])
        return (sums["size"] / sums["count"]).unstack().sort_index(axis="columns")

    def points(self, player: str, output: str) -> pd.DataFrame:
        """The sampled rows of one player: shap, standard_error, value, level and status."""
        return self.sample[(self.sample["player"] == player) & (self.sample["output"] == output)]

    def headline(self) -> str:
        """The leading players and, with one output, which way they push, in plain words."""
        ranking = self.ranking()
        static = (self._totals_of(None)["period"] < 0).any()
        noun = "feature" if self.has_features else "player" if static else "step"
        notable = ranking["mean_abs_shap"] > ranking["mean_abs_shap"].max() / 4
        leading = list(ranking["player"][notable].head(3 if len(ranking) > 3 else 1))
        if not leading:
            return f"No {noun} moved the prediction."
        sizes = self._totals_of(None).groupby("player")["size"].sum()
        share, players = sizes[leading].sum() / sizes.sum(), wording.count(len(ranking), noun)
        sentence = wording.leaders(leading, share, players, self.subjects)
        if len(self.outputs) > 1:
            return sentence
        points = {player: self.points(player, self.outputs[0]) for player in leading}
        return f"{sentence} {wording.directions(points)}".strip()

    def findings(self, final: pd.DataFrame) -> list[str]:
        """The paragraphs that open a report, given each subject's last explained rows."""
        predictions = f"{wording.final_predictions(final)} {self.precision()}"
        return list(filter(None, [self.headline(), predictions, wording.history(final)]))

    def precision(self) -> str:
        """The usual size and standard error of one value, in plain words."""
        count, size, variance = self.totals[["count", "size", "variance"]].sum()
        return wording.precision(np.sqrt(variance / count), size / count)

    def _totals_of(self, output: str | None) -> pd.DataFrame:
        # Merged steps are many players in one, so they cannot be ranked beside single ones.
        totals = self.totals[self.totals["player"] != MERGED]
        if output is None:
            return totals
        return totals[totals["output"] == one_of(output, self.outputs, "output")]


def summarise(attributions: Parts, seed: int = 0) -> Summary:
    """Summarise one frame, or parts that each hold whole subjects. The split does not matter."""
    summaries = (_summarise(rows, subjects, seed) for rows, subjects in _batches(attributions))
    first = next(summaries, None)
    if first is None:
        raise InputError("The attributions table is empty. Explain at least one subject.")
    return functools.reduce(operator.add, summaries, first)


def period_of(step: np.ndarray) -> np.ndarray:
    """The first step of the period that holds each step."""
    dropped = np.maximum(np.frexp(step)[1] - STEP_BITS, 0)
    return step >> dropped << dropped


def _batches(attributions: Parts) -> Iterator[tuple[pd.DataFrame, int]]:
    """Join small parts and cut large ones. Each batch comes with a count of new subjects."""
    waiting: list[pd.DataFrame] = []
    subjects = rows = 0
    for part in each_part(attributions):
        subjects += part["subject"].nunique()
        for start in range(0, len(part), BATCH_ROWS):
            waiting.append(part.iloc[start : start + BATCH_ROWS])
            rows += len(waiting[-1])
            if rows >= BATCH_ROWS:
                yield pd.concat(waiting, ignore_index=True), subjects
                waiting, subjects, rows = [], 0, 0
    if waiting:
        yield pd.concat(waiting, ignore_index=True), subjects


def _summarise(attributions: pd.DataFrame, subjects: int, seed: int) -> Summary:
    step = attributions["step"].astype("Int64").to_numpy("int64", na_value=-1)
    rows = attributions[["shap", "standard_error", "value", "level", "status"]].assign(
        output=attributions["output"].astype("str"),
        player=player_names(attributions),
        draw=_draws(attributions["subject"], step, seed),
    )
    terms = rows[["output", "player"]].assign(
        period=period_of(step),
        count=1,
        size=rows["shap"].astype("float64").abs(),
        variance=rows["standard_error"].astype("float64") ** 2,
    )
    totals = _sum_by(terms, ["output", "player", "period"])
    whole_steps = attributions["feature"].isna() & attributions["step"].notna()
    return Summary(subjects, not whole_steps.any(), totals, _lowest_draws(rows))


def _sum_by(terms: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    return terms.groupby(keys, sort=False, as_index=False)[["count", "size", "variance"]].sum()


def _draws(subject: pd.Series, step: np.ndarray, seed: int) -> np.ndarray:
    codes, ids = pd.factorize(subject)
    hashes = pd.util.hash_array(np.array([f"{seed} {name}" for name in ids], dtype=object))
    return pd.util.hash_array(hashes[codes] + step.astype("uint64"))


def _lowest_draws(rows: pd.DataFrame) -> pd.DataFrame:
    groups = rows.groupby(["output", "player"], sort=False)
    kept = np.clip(SAMPLE_ROWS // groups.ngroups, 1, POINTS)
    order = np.argsort(rows["draw"].to_numpy())
    group = groups.ngroup().iloc[order]
    return rows.iloc[order[group.groupby(group.to_numpy()).cumcount() < kept]]
