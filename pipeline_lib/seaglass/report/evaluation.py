"""The report of an evaluation: plain sentences first, and no row about a single subject."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import pandas as pd

from seaglass.report.evaluation_wording import NAMES, main_score, with_interval
from seaglass.report.page import Block, Section, Target, write_page

if TYPE_CHECKING:
    from seaglass.evaluation.result import Evaluation

RANKING = ("auc", "auprc", "brier", "accuracy", "rmse", "mae", "r2")
CALIBRATION = ("mean_predicted", "mean_observed", "calibration_slope")
DECISIONS = ("flagged", "sensitivity", "specificity", "precision", "net_benefit")
BASELINES = (
    "The baselines were fitted on {}, or a sample of them if they are many, "
    "and scored on the same rows as the model. The linear model and the boosted trees see each "
    "feature's last, least, greatest and mean value so far, its recent change, and how often and "
    "how lately it was measured."
)
PAST_LABELS = (
    "The last value and the autoregression see no feature, only earlier labels of the same series "
    "that were already known at the row's time. The autoregression is linear in the means of the "
    "last 1, 5, 22 and 66 of them."
)
PAIRED = (
    "The model's score less each baseline's. Both are scored on the same resamples, so a "
    "difference can be clear where their own intervals overlap. Lower is better for errors and "
    "the Brier score, and higher for the rest."
)
CURVE = (
    "The predictions are sorted into up to ten bins of equal size. For a calibrated model, each "
    "bin's mean label equals its mean prediction. A slope under 1 means that the predictions are "
    "too extreme."
)
NET_BENEFIT = (
    "Net benefit is the share of cases that are rightly flagged, less the share wrongly flagged "
    "times the threshold's odds. A model is of use at a threshold where it beats both flagging "
    "all and flagging none."
)
PERIODS = "Each period has a model and baselines of its own, which learnt only from earlier dates."
GROUPS = (
    "Numbers are cut at their quartiles, and small groups are merged. A score is undefined where "
    "a group lacks what it needs, such as both classes."
)


def title(result: "Evaluation") -> str:
    """The page's heading."""
    return f"How well the model predicts {result.label.name}"


def facts(result: "Evaluation") -> dict[str, str]:
    """The model's scores on the whole table, as text, by heading."""
    rows = result.overall()
    return {NAMES[s]: with_interval(rows.loc[s], s) for s in NAMES if s in rows.index}


def write_report(target: Target, result: "Evaluation", more: Sequence[Section] = ()) -> None:
    """Write the page to a path or a binary file, with `more` sections after the result."""
    first, *rest = _sections(result)
    write_page(target, title(result), [first, *more, *rest])


def _sections(result: "Evaluation") -> Iterator[Section]:
    figures, scores = result.figures(), result.scores

    def drawn(name: str) -> list[Block]:
        return [figures[name]] if name in figures else []

    whole = scores.query("by == '' and at == '' and output == ''")
    yield Section("Result", *result.sentences(), *result.notes, *drawn("comparison"))
    yield Section(
        "Beside the baselines",
        *[BASELINES.format(result.fitted_on)] * ("linear" in result.predicted),
        *[PAST_LABELS] * ("autoregressive" in result.predicted),
        _table(whole, ["model"], RANKING),
        PAIRED,
        _table(result.differences, ["baseline"], list(NAMES)),
        *drawn("roc"),
    )
    if result.label.task == "multiclass":
        classes = scores[scores["output"] != ""].rename(columns={"output": "class"})
        yield Section(
            "Each class",
            "Each class against the rest. The AUC and AUPRC above are the means of these. "
            "Sensitivity and precision are for a probability of 50% or more.",
            _table(classes, ["class"], ["auc", "auprc", "sensitivity", "precision"]),
        )
        calibration = _table(classes, ["class"], CALIBRATION)
    else:
        calibration = _table(whole, ["model"], CALIBRATION)
    yield Section("Calibration", CURVE, *drawn("calibration"), calibration)
    if result.label.task == "binary":
        yield Section(
            f"Flagging a risk of {100 * result.threshold:g}% or more",
            _table(whole, ["model"], DECISIONS),
            NET_BENEFIT,
            *drawn("net-benefit"),
        )
    if len(rows := scores[scores["by"] != ""]):
        tables = _slice_tables(result, rows, ["by", "group"])
        yield Section("By subgroup", GROUPS, *drawn("subgroups"), *tables)
    if len(rows := scores[scores["at"] != ""]):
        heading = (
            ("By period", PERIODS) if "period" in result.outcomes else ("By time", _times(rows))
        )
        yield Section(*heading, *drawn("time"), *_slice_tables(result, rows, ["at"]))


def _times(rows: pd.DataFrame) -> str:
    first = rows["at"].iloc[0]
    if first.startswith("step "):
        return "The subjects with a labelled prediction at each step. A subject's first step is 0."
    if " to " in first:
        return "The scored rows, in runs of dates."
    return "Each subject's last labelled prediction at or before each time, however long before."


def _slice_tables(result: "Evaluation", rows: pd.DataFrame, keys: list[str]) -> Iterator[Block]:
    ours = rows[rows["model"] == "model"]
    yield _table(ours, [*keys, "subjects"], RANKING)
    for scores in (CALIBRATION, DECISIONS):
        if ours["score"].isin(scores).any():
            yield _table(ours, keys, scores)
    score = main_score(result)
    theirs = rows[(rows["model"] != "model") & (rows["score"] == score)]
    if (theirs["model"] != "constant").any():
        yield f"The baselines' {NAMES[score]} on the same rows:"
        yield _table(theirs.assign(score=theirs["model"]), keys, list(result.predicted))


def _table(rows: pd.DataFrame, keys: list[str], scores: Sequence[str]) -> pd.DataFrame:
    """A row for each value of the keys, and a column of text for each score that there is."""
    lines: dict[tuple, dict[str, str]] = {}
    for _, row in rows.iterrows():
        line = lines.setdefault(tuple(row[keys]), {})
        line[row["score"]] = with_interval(row, row["score"])
    texts = pd.DataFrame(list(lines.values())).filter(scores).rename(columns=NAMES)
    return pd.concat([pd.DataFrame(list(lines), columns=keys), texts], axis="columns")
