"""A study's tables, figures and page."""

from collections.abc import Sequence
from datetime import date
from pathlib import PurePath

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, PercentFormatter

from seaglass.privacy.accounting.guarantee import round_up
from seaglass.report import style
from seaglass.report.page import Section
from seaglass.study.arms import Outcome, Study
from seaglass.study.grid import GRIDS, StudyGrid

PRACTICAL = 14  # the largest ε that the paper calls usable
BANDS = (1, 2, 6.32, PRACTICAL, 100)
NOT_PRIVATE = (
    "This study is NOT private. Each ε is what that one model would cost alone, for one subject, "
    "if the columns' scales and the number of subjects were public. No ε covers the comparison, "
    "so protect it as you do the data."
)
INTERVAL = ["accuracy_low", "accuracy_high"]
CHANCE = (
    "Brackets and bars are 95% intervals, from resampling the test subjects. They leave out the "
    "noise of training: each model was trained once, and a new draw would score differently."
)
NAMES = {"paper": "paper's recipe", "seaglass": "Seaglass"}
COLOURS = {"DP-SGD": style.BLUE, "PATE": style.VERMILION}


def model_table(outcomes: Sequence[Outcome]) -> pd.DataFrame:
    """A row a model: `model, method, recipe, setting`, then its metrics."""
    rows = []
    for outcome in outcomes:
        method, recipe = outcome.arm.method, NAMES[outcome.arm.recipe]
        for trained in outcome.models:
            name = ", ".join(filter(None, [method, recipe, trained.setting]))
            names = {"model": name, "method": method, "recipe": recipe, "setting": trained.setting}
            rows.append(names | trained.metrics)
    return pd.DataFrame(rows)


def scope(study: Study, data: str, dataset: str | None, day: date) -> str:
    """What was studied and when, in words."""
    training, label = study.training, study.schema.label
    named = f"Dataset {dataset!r}, table" if dataset else "Table"
    own = study.fits_paper and training.architecture == "gaf-cnn"
    network = "The paper's recipe uses " + ("its own network." if own else "the same network.")
    return (
        f"{named} {PurePath(data).name}, studied on {day.isoformat()}. Each model is a "
        f"{training.architecture} that predicts {label.name!r}, from {len(study.train):,} training "
        f"subjects, and is scored on {len(study.test):,} others. {network}"
    )


def shortened(grid: StudyGrid) -> list[str]:
    """A warning, if this grid trains the paper's recipe for less than the full one does."""
    full = GRIDS["paper"]
    epochs = {
        "teachers and students": (grid.teacher_epochs, full.teacher_epochs),
        "DP-SGD": (grid.descent_epochs, full.descent_epochs),
    }
    cuts = [f"{name} to {n} epochs of {of}" for name, (n, of) in epochs.items() if n < of]
    warning = (
        f"This grid cuts the paper's recipe short: {', and '.join(cuts)}. Those models' accuracy "
        "and DP-SGD's ε are not the full recipe's, which the grid “paper” runs."
    )
    return [warning] if cuts else []


def comparison(models: pd.DataFrame) -> pd.DataFrame:
    """`model, split, metric, value`. Scores are of the test split, and privacy of the training."""
    metrics = models.select_dtypes("number").columns.tolist()
    long = models.melt("model", metrics, var_name="metric").dropna(ignore_index=True)
    scores = ("accuracy", *INTERVAL, "auc", "auprc", "brier")
    long.insert(1, "split", ["test" if m in scores else "train" for m in long.metric])
    return long


def verdict(models: pd.DataFrame, majority: float) -> str:
    """Each method's best accuracy at a practical ε, beside the `majority` class's, in words."""
    plain = models.loc[models[models.method == "no privacy"].accuracy.idxmax()]
    usable = _within(models, PRACTICAL)
    best = usable.loc[usable.groupby(["method", "recipe"]).accuracy.idxmax()]
    found = "; ".join(
        f"{row.method} ({row.recipe}) {_accuracy(row)} at ε = {_stated(row.epsilon):g}"
        for _, row in best.sort_values("accuracy", ascending=False).iterrows()
    )
    return (
        f"Test accuracy is {_accuracy(plain)} without privacy, and {majority:.1%} for always "
        f"answering the majority class. The best at ε ≤ {PRACTICAL}: {found}."
    )


def figures(outcomes: Sequence[Outcome], majority: float) -> dict[str, Figure]:
    """The report's figures, by name."""
    with_curves = [outcome for outcome in outcomes if outcome.curve]
    return {
        "accuracy_by_epsilon": _accuracy_by_epsilon(model_table(outcomes), majority),
        "teacher_accuracy": _teacher_bands([o for o in with_curves if o.arm.method == "PATE"]),
        "dp_sgd_curves": _descent_curves([o for o in with_curves if o.arm.method == "DP-SGD"]),
    }


def sections(
    models: pd.DataFrame, summary: Sequence[str], drawn: dict[str, Figure], delta: float
) -> list[Section]:
    """The report, from `model_table`, the paragraphs that open it, and `figures`."""
    audited = models.dropna(subset="audit_lower_bound")
    audits = pd.DataFrame(
        {
            "claimed ε": audited.epsilon.map(_stated),
            "lower bound": audited.audit_lower_bound,
            "lower bound with the noise removed": audited.audit_without_noise,
        }
    )
    exceeded = (audited.audit_lower_bound > audited.epsilon).any()
    listed = models[
        ["method", "recipe", "setting", "accuracy", "epsilon", "data_dependent_epsilon"]
    ]
    headings = {"epsilon": "ε", "data_dependent_epsilon": "data-dependent ε"}
    return [
        Section("Verdict", *summary, drawn["accuracy_by_epsilon"]),
        Section(
            "Best accuracy by ε",
            f"Every ε is at δ = {delta:g}. The best is picked on the test scores, which "
            "flatters a recipe with many settings.",
            _best_by_epsilon(models),
        ),
        Section(
            "The paper's teachers",
            "The band spans the teachers' test accuracies, and the line is their median.",
            drawn["teacher_accuracy"],
        ),
        Section("The paper's DP-SGD", drawn["dp_sgd_curves"]),
        Section(
            "Audit of DP-SGD",
            "Canaries join one run at random, and an attack guesses from the weights which did. "
            "Its success gives a lower bound on ε, with 95% confidence. The last column shows the "
            "most that this attack can detect.",
            audits.round(2),
            "A bound exceeds its claim. If that recurs in a new study, DP-SGD is at fault."
            if exceeded
            else "No lower bound exceeds its claim. That finds no fault, but proves no privacy.",
        ),
        Section(
            "Every model",
            "The data-dependent ε is a function of the votes, and is never a guarantee.",
            listed.assign(
                accuracy=models.apply(_accuracy, axis=1),
                epsilon=listed.epsilon.map(_stated, na_action="ignore"),
            )
            .round(2)
            .rename(columns=headings),
        ),
    ]


def _stated(epsilon: float) -> float:
    """Rounded up, so that no model looks more private than it is."""
    return float(round_up(epsilon, 2))


def _accuracy(model: pd.Series) -> str:
    """With its interval, unless there were too few test subjects for one."""
    low, high = model.reindex(INTERVAL)
    return f"{model.accuracy:.1%}" + (f" [{low:.1%}, {high:.1%}]" if pd.notna(low) else "")


def _within(models: pd.DataFrame, epsilon: float) -> pd.DataFrame:
    return models[models.epsilon <= epsilon]


def _best_by_epsilon(models: pd.DataFrame) -> pd.DataFrame:
    named = models.assign(series=models.method + ", " + models.recipe)
    ranked = named.assign(shown=named.apply(_accuracy, axis=1)).sort_values("accuracy")
    best = {f"{e:g}": _within(ranked, e).groupby("series").shown.last() for e in BANDS}
    return pd.DataFrame(best).T.reset_index(names="ε at most")


def _accuracy_by_epsilon(models: pd.DataFrame, majority: float) -> Figure:
    figure, axes = style.figure(height=4)
    for (method, recipe), group in models.sort_values("epsilon").groupby(["method", "recipe"]):
        ours, label = recipe == NAMES["seaglass"], f"{method}, {recipe}"
        if method == "no privacy":
            dashes = "-" if ours else ":"
            axes.axhline(group.accuracy.max(), color=style.MUTED, ls=dashes, lw=1, label=label)
        else:
            look = {"marker": "o"} if ours else {"marker": "x", "ls": ""}
            axes.plot(group.epsilon, group.accuracy, color=COLOURS[method], label=label, **look)
            low, high = group.reindex(columns=INTERVAL).to_numpy().T
            axes.vlines(group.epsilon, low, high, color=COLOURS[method], lw=1)
    axes.axhline(majority, color=style.MUTED, ls="-.", lw=1, label="majority class")
    axes.axvline(PRACTICAL, color=style.INK, ls="--", lw=1)
    axes.annotate(f"ε = {PRACTICAL}", (PRACTICAL, 0), (5, 5), textcoords="offset points", size=9)
    axes.set(xscale="log", xlabel="ε (smaller is more private)")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    _accuracy_axis(axes)
    style.legend(axes, ncols=3)
    figure.set_label("Test accuracy against ε, for each method and recipe")
    return figure


def _teacher_bands(outcomes: Sequence[Outcome]) -> Figure:
    figure, grid = style.figure(height=2.8, columns=len(outcomes), sharey=True, squeeze=False)
    for axes, outcome in zip(grid[0], outcomes, strict=True):
        curve = pd.DataFrame(outcome.curve)
        axes.fill_between(
            curve.epoch, curve.lowest, curve.highest, color=style.SKY, alpha=0.4, lw=0
        )
        axes.plot(curve.epoch, curve.accuracy)
        _epoch_axis(axes, f"{outcome.arm.teachers} teachers")
    _accuracy_axis(grid[0, 0])
    figure.set_label("The range and median of the teachers' accuracy by epoch")
    return figure


def _descent_curves(outcomes: Sequence[Outcome]) -> Figure:
    clips = sorted({outcome.arm.clip for outcome in outcomes})
    figure, grid = style.figure(height=3.2, columns=len(clips), sharey=True, squeeze=False)
    for axes, clip in zip(grid[0], clips, strict=True):
        for outcome in (outcome for outcome in outcomes if outcome.arm.clip == clip):
            curve = pd.DataFrame(outcome.curve)
            axes.plot(curve.epoch, curve.accuracy, label=f"noise {outcome.arm.noise:g}")
        _epoch_axis(axes, f"clip {clip:g}")
    _accuracy_axis(grid[0, 0])
    lines = grid[0, 0].get_legend_handles_labels()
    figure.legend(*lines, frameon=False, fontsize=8, loc="outside upper right", ncols=5)
    figure.set_label("DP-SGD's test accuracy by epoch, for each clip and noise")
    return figure


def _epoch_axis(axes: Axes, title: str) -> None:
    style.step_axis(axes)
    axes.set_xlabel("epoch")
    axes.set_title(title, fontsize=10)


def _accuracy_axis(axes: Axes) -> None:
    axes.set(ylabel="test accuracy", ylim=(0, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
