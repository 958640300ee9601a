"""The report's numbers and findings, in plain words."""

from collections.abc import Sequence

import pandas as pd


def number(value: float, digits: int = 3) -> str:
    """To so many significant digits, but a large number in full."""
    if 10**digits - 1 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value:.{digits}g}"


def count(how_many: int, noun: str) -> str:
    return f"{how_many:,} {noun}{'' if how_many == 1 else 's'}"


def listing(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def shorten(name: str, length: int = 28) -> str:
    """Cut from the middle, because long names often differ only at the end."""
    name = " ".join(name.split())
    half = length // 2
    return name if len(name) <= length else f"{name[:half]}…{name[half + 1 - length :]}"


def leaders(ranking: pd.DataFrame, noun: str, subjects: int) -> str:
    sizes = ranking["mean_abs_shap"]
    if not sizes.any():
        return f"Across {count(subjects, 'subject')}, no {noun} moved the prediction."
    top = ranking[sizes > 0].head(3 if len(ranking) > 3 else 1)
    return (
        f"Across {count(subjects, 'subject')}, {listing(list(top['player']))} moved the "
        f"prediction most, with {top['mean_abs_shap'].sum() / sizes.sum():.0%} of the effect of "
        f"{count(len(ranking), noun)}."
    )


def precision(error: float, size: float) -> str:
    if not error:
        return "Every value has a standard error of 0."
    return (
        f"A single value is {number(size, 2)} in size on average, and has a standard error of "
        f"about {number(error, 2)}."
    )


def final_predictions(final: pd.DataFrame) -> str:
    """What the model said in the end, given the last explained rows."""
    predictions = final["prediction"]
    if final["output"].nunique() > 1:
        highest = final.sort_values("prediction").drop_duplicates("subject", keep="last")
        shares = highest["output"].value_counts(normalize=True).head(3)
        named = [f"{output} for {share:.0%}" for output, share in shares.items()]
        return f"The highest final output is {listing(named)} of the subjects."
    low, middle, high = (number(value) for value in predictions.quantile([0, 0.5, 1]))
    if len(final) == 1:
        return f"The final prediction is {middle}."
    return f"Final predictions run from {low} to {high}, and half are under {middle}."


def history(final: pd.DataFrame) -> str:
    """How much of the last prediction was settled before the last step."""
    earlier = final["history"].abs().sum()
    latest = (final["prediction"] - final["base"] - final["history"]).abs().sum()
    if not earlier:
        return ""
    return (
        f"At a subject's last step, {earlier / (earlier + latest):.0%} of the push on the "
        "prediction comes from history, which is what the model remembers of earlier steps. "
        "The ranking counts only what each feature does at its own step."
    )
