"""The report's numbers and findings, in plain words."""

import os
from collections import defaultdict
from collections.abc import Sequence

import pandas as pd


def number(value: float, digits: int = 3) -> str:
    """To so many significant digits, but a large number in full."""
    if 10**digits - 1 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value:.{digits}g}"


def rounded(value: float, digits: int = 7) -> float:
    """To so many significant digits, because the page stores its numbers as text."""
    return float(f"{value:.{digits}g}")


def count(how_many: int, noun: str) -> str:
    """Such as "1 step" or "1,200 steps"."""
    return f"{how_many:,} {noun}{'' if how_many == 1 else 's'}"


def listing(names: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def some(names: Sequence[str], most: int = 12) -> str:
    """The first names, and how many more there are."""
    return listing([*names[:most], *[f"{len(names) - most:,} more"] * (len(names) > most)])


def shorten(name: str, length: int = 28) -> str:
    """Cut from the middle, because long names often differ only at the end."""
    name = " ".join(name.split())
    half = length // 2
    return name if len(name) <= length else f"{name[:half]}…{name[half + 1 - length :]}"


def distinct(names: Sequence[str], length: int = 28) -> list[str]:
    """Shortened so that no two look alike: names that would, show where they part."""
    alike = defaultdict(set)
    for name in names:
        alike[shorten(name, length)].add(name)
    short: dict[str, str] = {}
    for cut, group in alike.items():
        start = max(len(os.path.commonprefix(list(group))) - 4, 0)  # noqa: RUF071
        parted = {name: f"{name[:6]}…{name[start : start + length - 8]}…" for name in group}
        if len(set(parted.values())) < len(group):
            parted = {name: name for name in group}
        short |= parted if len(group) > 1 else dict.fromkeys(group, cut)
    return [short[name] for name in names]


def predicted(output: str, label: str, unit: str, forecast: bool = False) -> str:
    """What a prediction is, such as "probability of death = yes"."""
    name = f"{label} = {output}" if label not in ("", output) else f"“{output}”"
    return f"{unit or ('forecast' if forecast else 'prediction')} of {name}"


def leaders(what: str, names: list[str], share: float, players: str, subjects: str) -> str:
    """The sentence that names the leading players, with their share of the total effect."""
    part = f"{share:.0%}" if share >= 0.1 else f"{100 * share:.2g}%"
    return (
        f"The {what} moved most with {listing(names)}: {part} of the total effect of "
        f"{players}, across {subjects}."
    )


def directions(points: dict[str, pd.DataFrame]) -> str:
    """Which way each feature pushes, where its values and their effects clearly rank together."""
    verbs: dict[str, list[str]] = {"raise": [], "lower": []}
    for feature, rows in points.items():
        agreement = rows[["value", "shap"]].corr("spearman", min_periods=20).loc["value", "shap"]
        if abs(agreement) > 0.5:
            verbs["raise" if agreement > 0 else "lower"].append(feature)
    return " ".join(
        f"Higher values of {listing(names)} tend to {verb} it."
        for verb, names in verbs.items()
        if names
    )


def precision(error: float, size: float) -> str:
    """The sentence on the usual size and standard error of a value."""
    if not error:
        return "Every SHAP value has a standard error of 0."
    return (
        f"A single SHAP value is {number(size, 2)} in size on average, with a standard error of "
        f"about {number(error, 2)}."
    )


def predictions(final: pd.DataFrame, what: str) -> str:
    """What the model said, given the last explained rows. `what` names the prediction."""
    predictions = final["prediction"]
    if final["output"].nunique() > 1:
        highest = final.sort_values("prediction").drop_duplicates("subject", keep="last")
        shares = highest["output"].value_counts(normalize=True).head(3)
        named = [f"“{output}” for {share:.0%}" for output, share in shares.items()]
        return f"The highest output is {listing(named)} of the subjects."
    low, middle, high = (number(value) for value in predictions.quantile([0, 0.5, 1]))
    if len(final) == 1:
        return f"The {what} is {middle}."
    return f"The {what} runs from {low} to {high}, with a median of {middle}."


def change(final: pd.DataFrame) -> str:
    """How far the prediction moved since an earlier time."""
    measured = (final["prediction"] - final["base"]).abs().mean()
    return (
        "This report explains a change. On average, new measurements moved the prediction by "
        f"{number(measured, 2)}, and time passing by "
        f"{number(final['time_passing'].abs().mean(), 2)}."
    )


def history(final: pd.DataFrame) -> str:
    """How much of the last prediction was settled before the last step."""
    earlier = final["history"].abs().sum()
    latest = (final["prediction"] - final["base"] - final["history"]).abs().sum()
    if not earlier:
        return ""
    return (
        f"At the explained step, {earlier / (earlier + latest):.0%} of the push "
        "comes from history, which is what the model remembers of earlier steps. "
        "The ranking counts only what each feature does at its own step."
    )
