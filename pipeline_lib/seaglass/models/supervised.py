"""From a raw table to a trained model, without privacy."""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import nn

from seaglass.data.backtest import Backtest
from seaglass.data.chains import Chains
from seaglass.data.checks import check_rare_class, check_training_table
from seaglass.data.cohort import Cohort
from seaglass.data.columns import Label
from seaglass.data.frames import Table
from seaglass.data.inference import infer_label, infer_schema
from seaglass.data.partitions import InMemory, Partitioned
from seaglass.data.periods import PARTS, TEST, TRAIN, VALIDATION
from seaglass.data.recorded import shape
from seaglass.data.schema import Schema
from seaglass.data.sequences import Sequences, row_numbers
from seaglass.data.shaping import Shaping
from seaglass.data.split import (
    SAME_DATES,
    hold_out,
    is_forecast,
    part_of,
    shares_dates,
    with_history,
)
from seaglass.data.training_table import TrainingTable
from seaglass.data.weights import check_weights, weighted
from seaglass.errors import InputError
from seaglass.io.levels import to_levels
from seaglass.models.architectures import architecture
from seaglass.models.architectures.recurrent import CELLS
from seaglass.models.blending import train_blend
from seaglass.models.model import Model, network_for
from seaglass.models.networks import adapt
from seaglass.models.scores import scores
from seaglass.models.seeding import seeded
from seaglass.models.training import EpochCallback, fit
from seaglass.settings import Columns, InTime, ReadOptions, Split, Supervised, Training

C = TypeVar("C", bound=Columns)
WINDOW, WARM_UP = 128, 32  # steps of a long series that one gradient passes through


@dataclass(frozen=True)
class Problem:
    """A table that has been checked, split and encoded."""

    schema: Schema
    table: TrainingTable
    parts: NDArray[np.int64]
    train: Sequences
    validation: Sequences
    test: Sequences
    split_note: str  # how rows were held out, in words
    backtest: Backtest | None = None  # if the latest times were held out
    tested: Cohort | None = None  # the test table, led by its subjects' history
    tested_parts: NDArray[np.int64] | None = None  # TEST, or TRAIN for that history

    @property
    def in_time(self) -> bool:
        """Whether the latest times were held out."""
        return self.backtest is not None

    @property
    def cohort(self) -> Cohort:
        """The table's rows, in order. Of a table in partitions, only their keys and labels."""
        return self.table.keys

    @classmethod
    def of(
        cls,
        table: pd.DataFrame | Partitioned[pd.DataFrame],
        columns: Columns,
        *,
        test: pd.DataFrame | None = None,
        split: Split | None = None,
        options: ReadOptions | None = None,
        windows: bool = False,
        seed: int = 0,
        unit: str | None = None,
        shaping: Shaping | None = None,
        timing: InTime | None = None,
        weight: str | None = None,
    ) -> "Problem":
        """Check a long table, split it and encode it with the statistics of its training rows.

        With a `test` table, no row of `table` is held out for the test scores. `windows` is for an
        architecture of fixed length, such as gaf-cnn. `seed` decides the split, which keeps the
        subjects of a `unit` together. `shaping` is what made the table, for the model to remember.
        `timing` cuts a split in time, and `weight` names a column of weights for the labels.
        """
        split, options = split or Split(), options or ReadOptions()
        columns = _ignoring(columns, weight)
        table = table if isinstance(table, Partitioned) else InMemory(table)
        cohorts = table.then(lambda rows: Cohort.of(rows, columns.subject, columns.time, options))
        whole = TrainingTable.of(cohorts, columns.label, unit)
        cohort = whole.keys
        label = infer_label(cohort, columns, options)
        if shaping and shaping.horizon:  # or a subject's label would fill its censored rows
            label = label.model_copy(update={"by_subject": False, "horizon": shaping.horizon})
        if windows and not label.by_subject:
            raise InputError(
                f"This architecture gives one output a window, but {label.name!r} changes within "
                "windows. Give each window one label, or use a recurrent architecture."
            )
        chains = Chains.of(whole, [label.name, *columns.ignore])
        timing, followed = timing or InTime(), test is not None
        held = hold_out(cohort, label, split, timing, options, seed, chains, followed)
        whole, parts, note = replace(whole, keys=held.cohort), held.parts, held.note
        label = label.model_copy(update={"forecast": is_forecast(held.cohort, label, parts)})
        if weight:
            check_weights(whole := weighted(whole, weight, label, options), parts)
            note += f" Training and the baselines weight rows by {weight}. The scores do not."
        schema, whole = fit_schema(
            whole, columns, options, label, parts == TRAIN, windows, checked=True
        )
        schema, cohort = schema.model_copy(update={"shaping": shaping}), whole.keys
        check_rare_class(cohort, schema.label)
        encoded = whole.encode(schema)
        train, validation, held_out = (
            part_of(encoded, parts == p) for p in (TRAIN, VALIDATION, TEST)
        )
        problem = cls(schema, whole, parts, train, validation, held_out, note, held.backtest)
        if test is None:
            return problem
        tested = schema.read(test, options, labelled=True)
        shared = to_levels(cohort.ids).isin(to_levels(tested.ids)).to_numpy()
        joined = tested
        if shared.any():
            joined = with_history(tested, whole.subjects(shared).only(lambda some: some), label)
        if unit:
            groups = Cohort.of(test, schema.subject, schema.time, options, unit).groups
            joined = replace(joined, groups=groups)
        history = (joined.lengths - tested.lengths)[joined.owners]
        return replace(
            problem,
            test=schema.encode(joined),
            split_note=note + _test_note(tested, joined, cohort, label),
            tested=joined,
            tested_parts=np.where(joined.steps < history, TRAIN, TEST),
        )

    @classmethod
    def read(
        cls,
        table: Table | Partitioned[pd.DataFrame],
        settings: Supervised,
        test: Table | None = None,
        static: Table | None = None,
    ) -> "Problem":
        """The problem that these settings pose, from frames or files."""
        shaped = shape(table, _ignoring(settings, settings.weight), settings, static, test)
        problem = cls.of(
            shaped.table,
            shaped.columns,
            test=shaped.test,
            unit=settings.unit,
            shaping=shaped.shaping,
            split=settings,
            timing=settings,
            weight=settings.weight,
            options=settings,
            windows=architecture(settings.architecture).fixed_length,
            seed=settings.seed,
        )
        if settings.trials and not problem.validation:
            raise InputError("Too few subjects are left to compare trials on. Leave `trials` out.")
        return replace(problem, split_note=f"{problem.split_note} {shaped.note}".strip())

    def scores(self, model: Model) -> dict[str, float]:
        """The held-out scores, by names such as `test_auc` and `validation_r2`."""
        return {
            f"{part}_{name}": score
            for part, sequences in [("validation", self.validation), ("test", self.test)]
            if sequences
            for name, score in scores(model.network, sequences, self.schema.label).items()
        }

    def describe(self) -> str:
        """What is predicted, and how rows were held out, in words."""
        label = self.schema.label
        target = {
            "binary": f"the probability that {label.name} is {label.outputs[0]}",
            "multiclass": f"which of {len(label.classes)} classes {label.name} is",
            "regression": f"the value of {label.name}",
        }[label.task]
        steps = "the last step" if label.by_subject else "every labelled step"
        return (
            f"The model predicts {target} from {len(self.schema.features):,} features. Subjects: "
            f"{len(self.train):,} for training, {len(self.validation):,} for validation and "
            f"{len(self.test):,} for the test scores, which are taken at {steps}. "
            f"{self.split_note}"
        )

    def predictions(self, model: Model) -> pd.DataFrame:
        """The predictions for the table and any test table, with each row's part and label."""
        return self.partitioned_predictions(model).joined().only(pd.DataFrame)

    def partitioned_predictions(self, model: Model) -> Partitioned[pd.DataFrame]:
        """`predictions`. The test table's follow those of the last partition."""
        own = self.table.beside(self.parts).then(lambda pair: _labelled_predictions(model, *pair))
        if self.tested is None or self.tested_parts is None:
            return own
        tested = _labelled_predictions(model, self.tested, self.tested_parts)
        tested = tested[tested["split"] == PARTS[TEST]]
        return own.beside([tested[:0]] * (len(own) - 1) + [tested]).then(_one_after_another)


def _ignoring(columns: C, name: str | None) -> C:
    return columns.model_copy(update={"ignore": [*columns.ignore, name]}) if name else columns


def _one_after_another(tables: tuple[pd.DataFrame, pd.DataFrame]) -> pd.DataFrame:
    both = pd.concat(tables, ignore_index=True)
    # The two tables may write ids or times in different ways, and a column has one type.
    unlike = [
        name for name in ("subject", "time") if tables[0][name].dtype != tables[1][name].dtype
    ]
    return both.astype({name: "str" for name in unlike if both[name].dtype == object})


def fit_schema(
    table: TrainingTable,
    columns: Columns,
    options: ReadOptions,
    label: Label,
    training: NDArray[np.bool_],
    windows: bool,
    checked: bool = False,
) -> tuple[Schema, TrainingTable]:
    """A schema with the statistics of the `training` rows, and the table as it reads it.

    If it is to be `checked`, a table whose scores could not be trusted is refused.
    """

    def fitted(sample: tuple[Cohort, NDArray]) -> Schema:
        cohort, rows = sample
        schema = infer_schema(cohort, columns, options, label=label, training=rows, windows=windows)
        cohort = schema.read(cohort.rows, options, labelled=True)
        if checked:
            check_training_table(cohort, schema)
        return schema.fitted_to(cohort, rows)

    schema = table.sample(training).only(fitted)
    return schema, table.read(schema, options)


def train_model(
    schema: Schema,
    train: Sequences,
    validation: Sequences,
    training: Training,
    seed: int = 0,
    on_epoch: EpochCallback | None = None,
) -> Model:
    """Train a new network on a `Problem`'s `schema`, `train` and `validation`.

    `seaglass.train` does this and the steps before it in one call. After each epoch `on_epoch` gets
    its number and its losses. The same `seed` gives the same weights.
    """
    label = schema.label

    epochs: list[dict[str, float]] = []

    def fitted(network: nn.Module, taught: Sequences) -> nn.Module:
        before = len(epochs)  # a second fit goes on with the first one's numbers

        def report(epoch: int, losses: dict[str, float]) -> None:
            epochs.append(losses | {"kept_epoch": before + losses["kept_epoch"]})
            if on_epoch:
                on_epoch(before + epoch, epochs[-1])

        pieces = taught if label.by_subject else _in_windows(taught)
        return fit(network, pieces, validation, label, training, report)

    with seeded(seed):
        if training.blend and training.architecture in CELLS:
            network: nn.Module = train_blend(train, validation, label, training, fitted)
        else:
            network = network_for(schema, training, training.dropout)
            adapt(network, train)
            network = fitted(network, train)
    return Model(schema, training, network)


def _labelled_predictions(model: Model, cohort: Cohort, parts: NDArray) -> pd.DataFrame:
    label = model.schema.label
    rows = cohort.last_rows if model.schema.steps else np.arange(len(parts))
    rows = rows.repeat(len(label.outputs))
    labels = cohort.rows[label.name]
    if label.by_subject:
        labels = labels.groupby(cohort.owners).transform("last")
    return model.predict_cohort(cohort).assign(
        split=pd.array(PARTS, "str").take(parts[rows]), label=labels.array.take(rows)
    )


def _test_note(test: Cohort, joined: Cohort, cohort: Cohort, label: Label) -> str:
    note = " The test scores are from the test table."
    if len(joined.rows) > len(test.rows):
        note += " Its subjects' earlier rows in DATA are their history."
    seen = test.rows[test.time].isin(cohort.rows[cohort.time]).any()
    return note + f" {SAME_DATES}" * bool(seen and shares_dates(cohort, label))


def _in_windows(sequences: Sequences) -> Sequences:
    """Long series cut into overlapping pieces, so that they fill batches and give many updates."""
    if sequences.lengths.max() <= 2 * WINDOW:
        return sequences
    pieces = -(-sequences.lengths // WINDOW)
    first = WINDOW * row_numbers(np.zeros_like(pieces), pieces)
    warm_up = np.minimum(first, WARM_UP)
    lengths = np.minimum(sequences.lengths.repeat(pieces) - first, WINDOW) + warm_up
    starts = (sequences.ends - sequences.lengths).repeat(pieces) + first - warm_up
    rows = row_numbers(starts, lengths)
    warming = row_numbers(np.zeros_like(lengths), lengths) < warm_up.repeat(lengths)
    return sequences.regrouped(rows, np.where(warming, np.nan, sequences.y[rows]), lengths)
