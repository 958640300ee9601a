"""What the cohort's figures need of the attributions, gathered a part at a time."""

import functools
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from seaglass.attribution.games.catalog import game_named
from seaglass.errors import InputError
from seaglass.report import wording
from seaglass.report.tables import MERGED, Parts, each_part, one_of, player_names, step_numbers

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
    added: bool
    """Whether a player's rows are added within a subject, as parts of one prediction."""
    totals: pd.DataFrame
    """By output, player and period: the count of values, Σ|SHAP| and Σ standard error²."""
    reached: pd.Series
    """By period: the steps that have a player, over all subjects."""
    moments: pd.DataFrame
    """By output and player: sums over subjects of their size s and count n, and of ss, sn and nn.
    A null output is the mean of them all."""
    sample: pd.DataFrame
    """For each output and player, the effects whose hash of seed, subject and step is lowest."""

    def __add__(self, other: "Summary") -> "Summary":
        return Summary(
            self.subjects + other.subjects,
            self.has_features and other.has_features,
            self.added,
            _sum_by(pd.concat([self.totals, other.totals]), ["output", "player", "period"]),
            self.reached.add(other.reached, fill_value=0),
            _sum_by(pd.concat([self.moments, other.moments]), ["output", "player"]),
            _lowest_draws(pd.concat([self.sample, other.sample], ignore_index=True)),
        )

    @property
    def outputs(self) -> list[str]:
        """The outputs' names, in the tables' order."""
        return list(self.totals["output"].unique())

    @property
    def has_steps(self) -> bool:
        """Whether any player belongs to one step."""
        return not self.reached.empty

    @property
    def interval(self) -> float:
        """The standard errors on each side of a 95% interval, by Student's t."""
        return float(stdtrit(max(self.subjects - 1, 1), 0.975))

    def ranking(self, output: str | None = None) -> pd.DataFrame:
        """The players by mean |SHAP|, largest first, for one output or averaged over all.

        The standard error comes from the spread between subjects, so one subject has none.
        """
        sums = self.moments[self.moments["output"].isna()]
        if output is not None:
            sums = self.moments[self.moments["output"] == one_of(output, self.outputs, "output")]
        subjects = self.subjects
        if self.added:  # a subject that lacks a player counts, with no effect
            sums = sums.assign(n=subjects, nn=subjects, sn=sums["s"])
        mean = sums["s"] / sums["n"]
        squares = (sums["ss"] - 2 * mean * sums["sn"] + mean**2 * sums["nn"]).clip(lower=0)
        error = np.sqrt(squares * subjects / (subjects - 1 or np.nan)) / sums["n"]
        ranking = pd.DataFrame(
            {"player": sums["player"], "mean_abs_shap": mean, "standard_error": error}
        )
        return ranking.sort_values(
            ["mean_abs_shap", "player"], ascending=[False, True], ignore_index=True
        )

    def over_time(self, output: str | None = None) -> pd.DataFrame:
        """Mean |SHAP|: a row for each feature, and a column for each period's first step.

        A feature that was not measured at a step, while another was, counts as 0 there.
        """
        totals = self.totals[self.totals["period"] >= 0]  # static players belong to none
        if output is not None:
            totals = totals[totals["output"] == one_of(output, self.outputs, "output")]
        if not self.has_features:
            totals = totals.assign(player="all features")
        sizes = totals.groupby(["player", "period"])["size"].sum().unstack(fill_value=0)
        return sizes / self.reached[sizes.columns] / totals["output"].nunique()

    def points(self, player: str, output: str) -> pd.DataFrame:
        """The sampled effects of one player: shap, standard_error, value, level and status.

        An effect that adds several measurements has the raw value of the largest.
        """
        return self.sample[(self.sample["player"] == player) & (self.sample["output"] == output)]

    def headline(self, output: str | None = None, forecast: bool = False) -> str:
        """The leading players and which way they push, for one output or averaged over all."""
        ranking = self.ranking(output)
        sizes = ranking.set_index("player")["mean_abs_shap"]
        static = (self.totals["period"] < 0) & (self.totals["player"] != MERGED)
        noun = "feature" if self.has_features else "player" if static.any() else "step"
        leading = list(sizes.index[sizes > sizes.max() / 4][: 3 if len(sizes) > 3 else 1])
        what = "forecast" if forecast else "prediction"
        if not leading:
            return f"No {noun} moved the {what}."
        several = len(self.outputs) > 1
        if several and output is None:
            what += f", averaged over its {len(self.outputs)} outputs,"
        elif several:
            what += f" of “{output}”"
        sentence = wording.leaders(
            what,
            leading,
            sizes[leading].sum() / sizes.sum(),
            wording.count(len(sizes), noun),
            wording.count(self.subjects, "forecast" if forecast else "subject"),
        )
        if several and output is None:
            return sentence
        points = {player: self.points(player, output or self.outputs[0]) for player in leading}
        return f"{sentence} {wording.directions(points)}".strip()

    def precision(self) -> str:
        """The usual size and standard error of one value, in plain words."""
        count, size, variance = self.totals[["count", "size", "variance"]].sum()
        return wording.precision(np.sqrt(variance / count), size / count)


def summarise(attributions: Parts, seed: int = 0, players: str | None = None) -> Summary:
    """Summarise one frame, or parts that each hold whole subjects. The split does not matter.

    `players` names the game. In a sequence game, such as the "cells" of a run's drivers, a
    feature's measurements are added within a subject, and the size of that sum is averaged over
    subjects. In the step game, and without `players`, each row is an effect of its own.
    """
    return require_rows(summary_if_any(attributions, seed, players))


def summary_if_any(attributions: Parts, seed: int, players: str | None) -> Summary | None:
    """`summarise`, for a share of the subjects that may have no rows."""
    added = players is not None and not game_named(players).stepwise
    return total(_summarise(rows, added, seed) for rows in batches(attributions))


def total(summaries: Iterable[Summary | None]) -> Summary | None:
    """The summary of all their subjects, if there are any."""
    found = filter(None, summaries)
    first = next(found, None)
    return first and functools.reduce(operator.add, found, first)


def require_rows(summary: Summary | None) -> Summary:
    """The summary, unless nothing was explained."""
    if summary is None:
        raise InputError("The attributions table is empty. Explain at least one subject.")
    return summary


def period_of(step: np.ndarray) -> np.ndarray:
    """The first step of the period that holds each step."""
    dropped = np.maximum(np.frexp(step)[1] - STEP_BITS, 0)
    return step >> dropped << dropped


def batches(attributions: Parts) -> Iterator[pd.DataFrame]:
    """Join small parts and cut large ones, between subjects."""
    waiting: list[pd.DataFrame] = []
    seen: set[object] = set()
    rows = 0
    for part in each_part(attributions):
        subject, ids = pd.factorize(part["subject"])
        if not seen.isdisjoint(ids):
            raise InputError("A subject is split between parts. Join those parts first.")
        seen.update(ids)
        piece_of = np.bincount(subject).cumsum() // BATCH_ROWS
        for piece in np.unique(piece_of):
            waiting.append(part[piece_of[subject] == piece])
            rows += len(waiting[-1])
            if rows >= BATCH_ROWS / 2:
                yield pd.concat(waiting, ignore_index=True)
                waiting, rows = [], 0
    if waiting:
        yield pd.concat(waiting, ignore_index=True)


def _summarise(attributions: pd.DataFrame, added: bool, seed: int) -> Summary:
    step = step_numbers(attributions)
    subject, ids = pd.factorize(attributions["subject"])
    hashes = pd.util.hash_array(np.array([f"{seed} {name}" for name in ids], dtype=object))
    rows = attributions[["shap", "standard_error", "value", "level", "status"]].assign(
        subject=subject,
        output=attributions["output"].astype("str"),
        player=player_names(attributions),
        draw=pd.util.hash_array(hashes[subject] + step.astype("uint64") * (not added)),
    )
    terms = rows[["output", "player"]].assign(
        period=period_of(step),
        count=1,
        size=rows["shap"].astype("float64").abs(),
        variance=rows["standard_error"].astype("float64") ** 2,
    )
    played = pd.DataFrame({"subject": subject, "step": step})[step >= 0].drop_duplicates()
    whole_steps = attributions["feature"].isna() & attributions["step"].notna()
    effects = _added(rows) if added else rows
    return Summary(
        len(ids),
        not whole_steps.any(),
        added,
        _sum_by(terms, ["output", "player", "period"]),
        pd.Series(period_of(played["step"].to_numpy())).value_counts(),
        # Merged steps are many players in one, so they cannot be ranked beside single ones.
        _moments(effects[effects["player"] != MERGED]),
        _lowest_draws(effects),
    )


def _added(rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each subject, output and player: its largest, with the effect of them all."""
    group = rows.groupby(["subject", "output", "player"], sort=False).ngroup()
    largest = rows["shap"].abs().groupby(group).idxmax()
    # The errors of a sum's terms are correlated, so the sum has none to show.
    return rows.loc[largest].assign(
        shap=np.bincount(group, rows["shap"]),
        standard_error=np.where(np.bincount(group) > 1, np.nan, rows["standard_error"][largest]),
    )


def _moments(effects: pd.DataFrame) -> pd.DataFrame:
    keys = ["subject", "output", "player"]
    each = _sum_by(effects[keys].assign(s=effects["shap"].astype("float64").abs(), n=1), keys)
    overall = each.groupby(["subject", "player"], as_index=False)[["s", "n"]].mean()
    both = pd.concat([each, overall]).drop(columns="subject")
    s, n = both["s"], both["n"]
    return _sum_by(both.assign(ss=s * s, sn=s * n, nn=n * n), ["output", "player"])


def _sum_by(terms: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    return terms.groupby(keys, sort=False, as_index=False, dropna=False).sum()


def _lowest_draws(rows: pd.DataFrame) -> pd.DataFrame:
    groups = rows.groupby(["output", "player"], sort=False)
    kept = np.clip(SAMPLE_ROWS // groups.ngroups, 1, POINTS)
    order = np.argsort(rows["draw"].to_numpy())
    group = groups.ngroup().iloc[order]
    return rows.iloc[order[group.groupby(group.to_numpy()).cumcount() < kept]]
