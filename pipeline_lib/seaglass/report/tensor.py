"""The report of a tensor regression."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from seaglass.report import tensor_figures, wording
from seaglass.report.page import Section, Target, write_page
from seaglass.tensor.forecasting import scores
from seaglass.tensor.forecasting.findings import Findings

LISTED = 1_000  # the most entries of one mode in a table
MODELS = (
    "LR is linear regression on every cell and TR is tensor regression; L2 adds a ridge. GRTR "
    "also makes neighbours in the graph alike. If it does no better than with a shuffled graph, "
    "the graph's content adds nothing. Brackets and lines are 95% intervals."
)
NAIVE = (
    "The last value and the autoregression use only what is known of the target when a window "
    "ends. The autoregression is linear in the means of its last 1, 5, 22 and 66 values."
)


def write_report(
    target: Target, title: str, findings: Findings, figures: Mapping[str, Figure]
) -> None:
    """`figures` are `tensor_figures.figures(findings)`."""
    sections = [
        Section("Result", *findings.summary, figures["comparison"]),
        Section("Comparison", MODELS, comparison_table(findings.comparison, findings.split)),
        *_periods(findings),
        Section("Data", *findings.notes),
        Section(
            "Validation surface",
            f"{findings.main}'s validation error at each setting, as a share above the least.",
            figures["validation"],
            _chosen(findings),
        ),
        *_effects(findings),
        *_factors(findings, figures),
    ]
    write_page(target, title, sections)


def comparison_table(comparison: pd.DataFrame, split: str) -> pd.DataFrame:
    """A row for each model, its scores as text."""
    columns = {}
    for heading, part, metric, form in [
        ("mean squared error", split, "mse", ".3g"),
        ("explained variance", split, "explained_variance", "z.1%"),
        ("directional accuracy", split, "directional_accuracy", ".1%"),
        ("error of the weights", "train", "weight_mse", ".3f"),
        ("parameters", "train", "parameters", ",.0f"),
        ("seconds", "train", "seconds", ".1f"),
    ]:
        if len(rows := scores.lookup(comparison, part, metric).dropna(subset="value")):
            columns[heading] = rows.apply(_with_interval, axis="columns", form=form)
    return pd.DataFrame(columns, comparison["model"].unique()).reset_index(names="model")


def _periods(findings: Findings) -> Iterator[Section]:
    if not findings.dates:
        return
    rows, names = [], scores.period_names(len(findings.dates))
    for number, name in enumerate(names, 1):
        errors, skill = (scores.lookup(findings.comparison, name, m) for m in ("mse", "skill"))
        shown = {m: _with_interval(errors.loc[m], ".3g") for m in [findings.main, *scores.NAIVE]}
        removed = _with_interval(skill.loc[findings.main], "z.1%")
        rows.append({"period": number, **shown, "error removed": removed})
    yield Section(
        "Periods",
        f"Mean squared errors in each test period, and the share of the best naive forecast's that "
        f"{findings.main} removes. Intervals resample blocks of days. {NAIVE}",
        pd.DataFrame(rows),
        "The days on which each period's windows end:",
        pd.DataFrame({"period": n, **dates} for n, dates in enumerate(findings.dates, 1)),
    )


def _effects(findings: Findings) -> Iterator[Section]:
    rows = [
        {"kind": kind, "name": name, "share of the effect": f"{share:.1%}"}
        for kind, shares in findings.shares.items()
        for name, share in shares.head(tensor_figures.ROWS).items()
    ]
    if rows:
        yield Section(
            "What matters",
            "An effect is the mean size of a Shapley value on the training days. Shares add up "
            f"within a kind, of which the {tensor_figures.ROWS} largest are listed.",
            pd.DataFrame(rows),
        )


def _with_interval(row: pd.Series, form: str) -> str:
    value, low, high = (format(number, form) for number in row)
    return value if low == high or row.hasnans else f"{value} [{low}, {high}]"


def _chosen(findings: Findings) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "model": model,
            **dict.fromkeys(findings.shown.chosen),
            **outcome.chosen,
            "validation error": outcome.surface.error.min(),
            "settings tried": len(outcome.surface),
            "of those, not converged": int((~outcome.surface.converged).sum()),
        }
        for model, outcome in findings.trials[-1].items()
    )


def _factors(findings: Findings, figures: Mapping[str, Figure]) -> Iterator[Section]:
    weights = findings.shown.weights
    assert weights
    scales = weights.scales[weights.scales > 0]
    if not len(scales):
        yield Section("Factors", f"Validation chose no weights: {findings.main} is the mean.")
        return
    yield Section(
        "Factors",
        f"{findings.main} has {wording.count(len(scales), 'component')}, of scale "
        f"{wording.listing([wording.number(scale) for scale in scales])}. In each, a standardised "
        "input's weight is the scale times the input's entry in every mode. Factors describe the "
        "fit; they are evidence about the data only if the model beats the naive ones.",
        *(figure for name, figure in figures.items() if name.startswith("factors")),
    )
    for mode, factor in zip(findings.modes, weights.factors, strict=True):
        if len(factor) > tensor_figures.ROWS:
            names = [f"component {number + 1}" for number in range(len(scales))]
            table = pd.DataFrame(factor[:, : len(scales)], columns=names)
            table.insert(0, mode.name, mode.labels)
            table.insert(0, "group", list(mode.groups) or None)
            table = table.iloc[np.argsort(-np.abs(factor).max(1))[:LISTED]]
            yield Section(
                f"Factors by {mode.name}",
                f"The {LISTED:,} largest." if len(factor) > LISTED else f"All {len(factor):,}.",
                table.sort_values(["group", names[0]], ascending=[True, False]).dropna(
                    axis="columns", how="all"
                ),
            )
