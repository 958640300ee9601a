"""The evaluation of a private model that has no test table: what its noisy scores allow."""

import pandas as pd

from seaglass.data.columns import Label
from seaglass.report.evaluation_wording import NAMES, figure_of, with_interval
from seaglass.report.page import Section

HOW = (
    "The scores come from noisy sums over a tenth of the private units, on which the model was "
    "neither trained nor calibrated. Brackets hold 95% intervals, which include both the noise and "
    "the chance of which units were held out. A score that would be mostly noise is left out."
)
BY_STEP = (
    "Each unit counts once here, however many labelled steps it has. The model is calibrated for "
    "steps, so its rate on a test table can differ from these means."
)
LIMITS = {
    "binary": "The AUC and AUPRC are from thirteen bins of risk, so they can be a little low.",
    "regression": "Labels and errors are capped at twice the label's public standard deviation.",
}
MORE = "Curves, fitted baselines and exact scores need a public table in --test."
NOTHING = "Too few units were held out for any score to show through the noise."


def noisy_result(scores: pd.DataFrame, label: Label) -> Section:
    """The page's first section, from each score's `value, low, high`."""
    if scores.empty:
        return Section("Result", NOTHING, MORE)
    texts = {name: with_interval(scores.loc[name], name) for name in NAMES if name in scores.index}
    table = pd.DataFrame({"score": [NAMES[name] for name in texts], "model": list(texts.values())})
    if constant := _constant(scores["value"], label):
        table["a constant"] = [constant.get(name, "") for name in texts]
    main = next(name for name in ("auc", "rmse", "accuracy") if name in texts)
    said = f"The model's {NAMES[main]} is about {texts[main]}."
    if "mean_observed" in texts:
        said += (
            f" On average it predicts {texts['mean_predicted']}, where {texts['mean_observed']} "
            "was observed."
        )
    binned = label.task != "binary" or "auc" in texts
    notes = [HOW, BY_STEP * (not label.by_subject), LIMITS.get(label.task, "") * binned, MORE]
    return Section("Result", said, table, *filter(None, notes))


def _constant(values: pd.Series, label: Label) -> dict[str, str]:
    """What predicting the noisy mean label for everyone would score."""
    found = {}
    if label.task == "binary":
        rate = values["mean_observed"]
        found = {"auc": 0.5, "auprc": rate, "brier": rate * (1 - rate)}
        found["accuracy"] = max(rate, 1 - rate)
    elif "r2" in values and values["r2"] < 1:
        found = {"r2": 0, "rmse": values["rmse"] / (1 - values["r2"]) ** 0.5}
    return {name: figure_of(value, name) for name, value in found.items()}
