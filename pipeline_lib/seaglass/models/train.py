"""Training from Python in one call."""

from dataclasses import replace
from typing import Any

from seaglass.data.frames import Table
from seaglass.errors import InputError
from seaglass.evaluation.folds import describe_folds, fold_parts, fold_scores, pooled, run_fold
from seaglass.models.model import Model
from seaglass.models.supervised import Problem, train_model
from seaglass.models.tuning import best_of, describe_best, run_trial, search
from seaglass.settings import Supervised, Training, settings_from

ONLY_PRIVATE = ("public", "schema", "dataset", "method", "delta", "size")


def train(table: Table, **settings: Any) -> Model:
    """Train a model on a long table, and score it on held-out rows. It needs no server.

        model = seaglass.train(visits, subject="id", time="day", label="died")
        model.scores["test_auc"]
        model.predict(new_visits)
        model.explain(new_visits)
        model.save("model")

    The settings are those of the command `seaglass train`, with _ for -, and the same seed gives
    the same weights. The table is left unchanged.

    Args:
        table: A DataFrame, or the path or URL of a CSV, Parquet or Excel file, with a row for each
            subject and time, in any order. Named levels of the index count as columns. Every
            column without a role is a feature: numbers or categories, with empty cells or not.
        subject: The column that names each row's subject. Required.
        time: The column that orders a subject's rows: numbers or dates. Required.
        label: The column to predict. It may be empty on some rows.
        event_time, horizon, end_time: In place of `label`: predict at each row whether the event
            follows within the horizon, a number or a span such as "30d". `event_time` is a column,
            or a variable such as "MEDS_DEATH". Follow-up ends at `end_time`, or at the last record.
        variable, value: The columns of an events table, which has a row for each measurement.
            MEDS needs neither. The `most_variables` (100) that the most subjects have are kept.
        every: Bin time, by a number or a span such as "1h". A bin holds its last values.
        static: A table with a row for each subject: features, and perhaps the label, the unit and
            the event and end times. Give it again to `predict` and `explain`.
        unit: A column that groups subjects, such as the patient behind stays. No split parts one.
        ignore: A list of columns that are not features.
        categorical: A list of numeric columns whose values are category codes.
        task: "binary", "multiclass" or "regression". By default it follows from the label.
        positive: Of two classes, the one whose probability is predicted.
        test: A table of other subjects, or of later rows, for the test scores.
        split: Hold out by "subject", or the latest by "time". By default time, if subjects share
            their dates, or are windows that overlap.
        test_share: The share held out for the test scores (0.2), unless `test` is given.
        validation_share: The share of the rest that decides when training stops (0.15).
        split_at: Two times, in place of the shares: the starts of validation and of the test.
        embargo: How long after its row a label is known, such as "7d". That span is left out before
            each later part. By default the `horizon`, or a guess from the label's autocorrelation.
        walk_forward: Also cut the test dates into this many periods, and train anew before each.
            `scores` gains `walk_forward_rmse`, `walk_forward_autoregressive_rmse` and so on.
        weight: A column that weights each row's label in training. Scores are not weighted.
        architecture: The kind of network, "gru" by default; `seaglass train --help` lists them.
        hidden, layers, recipe: Its shape. See `seaglass.settings.Training`.
        blend: For gru, lstm and rnn, add times, an additive model and calibration (True).
        epochs: The most passes over the data (200). Training stops when validation stops improving.
        batch_size, learning_rate, dropout: See `seaglass.settings.Training`.
        trials: Tune the settings left at their defaults in this many trials, one after another.
        folds: Also cross-validate in this many folds, one after another, beside three baselines.
            `scores` gains `cv_auc`, `cv_boosted_auc` and so on. The model is the same without it.
        seed: Makes the split and the weights repeatable (0).
        decimal, date_order, timezone, sheet, encoding: How to read what a file or a text cell
            leaves open. See `seaglass.settings.ReadOptions`.
        epsilon: Train with differential privacy, by DP-SGD or with `method="pate"`. Then `public`,
            `test` or `schema` must describe the columns, and `dataset` charges the ledger.
            See `help(seaglass.privacy.training.train_privately)`.

    Returns:
        A `Model`. Its `scores` hold `test_auc`, `test_accuracy`, `test_auprc` and `test_brier`, or
        `test_r2` and `test_rmse`, and the same for validation. Its `summary` says what it predicts
        and what was held out.

    Raises:
        InputError: For a setting or a table that cannot be used, with the cause and the remedy.
    """
    if "epsilon" in settings:
        from seaglass.privacy.training import train_privately  # it builds on this folder

        return train_privately(table, **settings)
    if private := [name for name in ONLY_PRIVATE if name in settings]:
        raise InputError(
            f"`{private[0]}` is a setting of private training. Give `epsilon` too, "
            "or leave it out to train without privacy."
        )
    test, static = settings.pop("test", None), settings.pop("static", None)
    given = settings_from(Supervised, settings, also=("test", "static", "epsilon"))
    problem = Problem.read(table, given, test, static)
    folds = fold_parts(problem, given)
    data = problem.schema, problem.train, problem.validation
    training: Training = given
    summary = problem.describe()
    if given.trials:
        trials = search(
            given,
            given.trials,
            lambda some: [run_trial(*data, t, given.seed) for t in some],
            given.seed,
        )
        training, summary = best_of(trials), f"{summary} {describe_best(trials)}"
    model = train_model(*data, training, given.seed)
    scores = problem.scores(model)
    if folds:
        outcomes = [
            run_fold(problem.schema, problem.table, parts, training, given.seed) for parts in folds
        ]
        validated = pooled(problem, given, outcomes)
        scores |= fold_scores(validated)
        summary += f" {describe_folds(validated, bool(given.trials))}"
    return replace(model, scores=scores, summary=summary)
