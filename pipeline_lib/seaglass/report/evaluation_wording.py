"""An evaluation's findings, in plain words."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from seaglass.report import wording

if TYPE_CHECKING:
    from seaglass.evaluation.result import Evaluation

NAMES = {
    "auc": "AUC",
    "auprc": "AUPRC",
    "brier": "Brier score",
    "accuracy": "accuracy",
    "rmse": "RMSE",
    "mae": "mean absolute error",
    "r2": "R²",
    "mean_predicted": "mean predicted",
    "mean_observed": "mean observed",
    "calibration_slope": "calibration slope",
    "flagged": "share flagged",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "precision": "precision",
    "net_benefit": "net benefit",
}
BASELINES = {
    "constant": "a constant",
    "last_value": "the last value",
    "autoregressive": "an autoregression",
    "linear": "a linear model",
    "boosted": "boosted trees",
}
UNDEFINED = "undefined"
FEW = 20  # cases of the rarer class
NOT_PRIVATE = (
    "This model was trained privately, but its ε does not cover this evaluation, which is exact. "
    "Protect it as you do the data."
)
ON_PUBLIC_ROWS = (
    "These scores are exact, because the test table is public. The model was neither trained nor "
    "calibrated on it, and no baseline has seen the private table."
)
ONLY_CONSTANT = (
    "Without the training rows no baseline can be fitted, and the constant is the mean of these "
    "labels. The scores are fair only if the model was not trained on these rows."
)


def left_out(column: str) -> str:
    """The note on subgroups that are not shown."""
    return f"Groups of {column} that have too few subjects, even together, are not shown apart."


def main_score(result: "Evaluation") -> str:
    """The score that decides which model is better."""
    return "rmse" if result.label.task == "regression" else "auc"


def figure_of(value: float, score: str = "") -> str:
    """A score as text: three decimals, unless it is in the label's units or very small."""
    if score in ("rmse", "mae") or abs(value) >= 10 or 1e-9 < abs(value) < 0.01:
        return wording.number(value, 2 if abs(value) < 0.01 else 4)
    return f"{value:z.3f}"


def with_interval(row: pd.Series, score: str = "") -> str:
    """Such as "0.851 [0.832, 0.870]", from `value`, `low` and `high`."""
    if np.isnan(row["value"]):
        return UNDEFINED
    value, low, high = (figure_of(row[name], score) for name in ("value", "low", "high"))
    if np.isnan(row["low"]) or value == low == high:
        return value
    return f"{value} [{low},\N{NO-BREAK SPACE}{high}]"


def findings(result: "Evaluation") -> list[str]:
    """The verdict, and then what was scored and how well."""
    scores = result.overall()
    found = [_verdict(result), _scored(result), _accuracy(result, scores)]
    if result.label.task == "multiclass":
        found.append(_calibration_of_classes(result))
    else:
        found.append(_calibration(result, scores))
    if result.label.task == "binary":
        found.append(_decisions(result, scores))
    return list(filter(None, [*found, _subgroups(result), _undefined(scores)]))


def _verdict(result: "Evaluation") -> str:
    score = main_score(result)
    name, ours = NAMES[score], result.overall().loc[score]
    if np.isnan(ours["value"]):
        only = result.label.classes[int(result.y[0])]
        return (
            f"These labels cannot show whether the model is any good: every one is “{only}”, so "
            "the AUC is undefined."
        )
    gaps = result.differences[result.differences["score"] == score].set_index("baseline")
    sign = -1 if score == "rmse" else 1
    verdicts: dict[str, list[str]] = {
        "is worse than": [],
        "is no better than": [],
        "is better than": [],
        "cannot be told, on so few labels, from": [],
    }
    worse, level, better, unknown = verdicts.values()
    for baseline, gap in gaps.iterrows():
        low, high = sorted([sign * gap["low"], sign * gap["high"]])
        kind = unknown if np.isnan(low) else better if low > 0 else worse if high < 0 else level
        theirs = figure_of(result.overall(str(baseline))["value"][score], score)
        kind.append(f"{BASELINES[str(baseline)]} ({theirs})")
    said = [f"It {verb} {wording.listing(names)}." for verb, names in verdicts.items() if names]
    chance = " “No better” means that chance could explain the difference." * bool(level)
    return f"The model's {name} is {with_interval(ours, score)}. {' '.join(said)}{chance}"


def _scored(result: "Evaluation") -> str:
    label, subjects = result.label, wording.count(result.scores["subjects"].iloc[0], "subject")
    if label.by_subject:
        text = f"It was scored on {subjects}, each at its last step."
    else:
        text = f"It was scored on {wording.count(len(result.y), 'labelled step')} of {subjects}."
    if label.task == "binary":
        cases = int(result.y.sum())
        text += f" {label.name} is “{label.classes[1]}” in {cases:,} of them."
        if 0 < min(cases, len(result.y) - cases) < FEW:
            text += " With so few of one class, the scores and their intervals are rough."
    if result.overall()["low"].isna().all():
        return f"{text} There are too few {result.resampled} to give intervals."
    return f"{text} Brackets hold 95% intervals, from resampling {result.resampled}."


def _accuracy(result: "Evaluation", scores: pd.DataFrame) -> str:
    value = scores["value"]
    if result.label.task == "regression":
        text = f"Its predictions are off by {figure_of(value['mae'], 'mae')} on average"
        r2 = with_interval(scores.loc["r2"])
        return f"{text}. R², the share of the variance that it explains, is {r2}."
    if result.label.task == "multiclass":
        return (
            f"Its likeliest class is right {value['accuracy']:.1%} of the time, and a constant's "
            f"{result.overall('constant')['value']['accuracy']:.1%}."
        )
    if np.isnan(value["auc"]):
        return ""
    return (
        f"Of two cases, one of each class, it gives the higher risk to the right one "
        f"{value['auc']:.1%} of the time. Its AUPRC is {with_interval(scores.loc['auprc'])}, "
        f"where guessing gets {figure_of(value['mean_observed'])}."
    )


def _calibration(result: "Evaluation", scores: pd.DataFrame) -> str:
    means = scores["value"][["mean_predicted", "mean_observed"]]
    binary = result.label.task == "binary"
    predicted, observed = (_percent(mean) if binary else figure_of(mean) for mean in means)
    error, slope = scores.loc["mean_error"], scores.loc["calibration_slope"]
    side = ": too high" if error["low"] > 0 else ": too low" if error["high"] < 0 else ""
    text = f"On average it predicts {predicted}, where {observed} was observed{side}."
    if np.isnan(slope["value"]):
        return text
    text += f" The calibration slope, which should be 1, is {with_interval(slope)}"
    if slope["high"] < 1:
        return f"{text}: its predictions are too extreme."
    return text + (": its predictions are too cautious." if slope["low"] > 1 else ".")


def _calibration_of_classes(result: "Evaluation") -> str:
    rows = result.scores[result.scores["output"] != ""]
    means = rows.pivot(index="output", columns="score", values="value")
    worst = means.iloc[int(means["mean_error"].abs().argmax())]
    return (
        f"Its mean probability is furthest off for “{worst.name}”: "
        f"{_percent(worst['mean_predicted'])}, where {_percent(worst['mean_observed'])} was "
        "observed."
    )


def _decisions(result: "Evaluation", scores: pd.DataFrame) -> str:
    value = scores["value"]
    if np.isnan(value["auc"]):
        return ""
    text = f"Flagging a risk of {_percent(result.threshold)} or more"
    if not value["flagged"]:
        return f"{text} flags nothing."
    everyone = (value["mean_observed"] - result.threshold) / (1 - result.threshold)
    return (
        f"{text} flags {_percent(value['flagged'])} of all cases and finds "
        f"{_percent(value['sensitivity'])} of those that are “{result.label.classes[1]}”; "
        f"{_percent(value['precision'])} of the flags are right. The net benefit is "
        f"{with_interval(scores.loc['net_benefit'])}, against {figure_of(max(everyone, 0))} for "
        "the better of flagging all and flagging none."
    )


def _subgroups(result: "Evaluation") -> str:
    score, said = main_score(result), []
    rows = result.scores.query("model == 'model' and by != ''").dropna(subset="value")
    for column, groups in rows[rows["score"] == score].groupby("by", sort=False):
        if len(groups) > 1:
            low, high = (
                f"{with_interval(row, score)} for “{row['group']}”"
                for _, row in groups.sort_values("value").iloc[[0, -1]].iterrows()
            )
            said.append(f"By {column}, the {NAMES[score]} runs from {low} to {high}.")
    return " ".join(said)


def _undefined(scores: pd.DataFrame) -> str:
    names = [name for score, name in NAMES.items() if np.isnan(scores["value"].get(score, 0))]
    return f"Undefined on these rows: {wording.listing(names)}." if names else ""


def _percent(share: float) -> str:
    """Rounded before it is scaled, so that a tie such as 0.4425 falls as in the table."""
    return f"{wording.number(100 * wording.rounded(share, 3))}%"
