"""What a model knows of its table, and the way from such a table to sequences."""

import logging
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from seaglass import limits
from seaglass.data.cohort import Cohort
from seaglass.data.columns import FORECAST_REACH, AnyFeature, Category, Label, LogScale, Number
from seaglass.data.events import events_growth
from seaglass.data.frames import as_frame
from seaglass.data.partitions import doubt
from seaglass.data.profile import Profile
from seaglass.data.results import texts
from seaglass.data.sequences import Sequences
from seaglass.data.shaping import Shaping
from seaglass.errors import InputError
from seaglass.io.levels import SEVERAL, level_codes, to_levels
from seaglass.io.text import MISSING, PLACEHOLDERS
from seaglass.io.values import find_column, numbers_of
from seaglass.settings import ReadOptions, Settings

logger = logging.getLogger(__name__)


class Schema(Settings):
    """A table's columns, and how each becomes the network's inputs. It is saved with a model."""

    subject: str
    time: str
    label: Label
    features: list[AnyFeature]
    steps: int | None = None
    """The length of every sequence, for a network that takes only one."""
    shaping: Shaping | None = Field(default=None, exclude_if=lambda shaping: shaping is None)
    """How what was recorded becomes the long table that `read` takes."""
    profiles: dict[str, Profile] = Field(default_factory=dict, exclude_if=lambda found: not found)
    """What each feature held in training. A declared schema and the first release have none."""

    @property
    def sources(self) -> list[str]:
        """The column behind each of the network's inputs."""
        return [feature.name for feature in self.features for _ in range(feature.width)]

    @property
    def cells_a_row(self) -> int:
        """The memory that a row takes, in a table's cells. An output is a row of a result."""
        return len(self.sources) // 3 + 3 * len(self.label.outputs)

    @property
    def growth(self) -> float:
        """About how many cells' worth of memory a cell of the user's table takes."""
        if self.shaping and self.shaping.variable:
            return events_growth(self.cells_a_row)
        return max(self.cells_a_row / (len(self.features) + 2), 1)

    @property
    def codes(self) -> list[str]:
        """The columns whose cells are compared as they are written."""
        categories = [feature for feature in self.features if isinstance(feature, Category)]
        names = [category.name for category in categories if category.as_written]
        return names + [self.label.name] * self.label.as_written

    def read(self, table: pd.DataFrame, options: ReadOptions, labelled: bool = False) -> Cohort:
        """The table's columns under our names and of our kinds; an error if it does not fit."""
        names = [self.subject, self.time, *(feature.name for feature in self.features)]
        names += [self.label.name] * labelled
        table = as_frame(table)
        table = table[[find_column(table.columns, name) for name in names]].set_axis(names, axis=1)
        for feature in self.features:
            if isinstance(feature, Category):
                table[feature.name] = _known_levels(table[feature.name], feature)
            else:
                table[feature.name] = numbers_of(table[feature.name], options)
        if labelled:
            table[self.label.name] = self.read_labels(table[self.label.name], options)
        cohort = Cohort.of(table, self.subject, self.time, options)
        self._check_size(cohort)
        return cohort

    def encode(self, cohort: Cohort) -> Sequences:
        """Scale and fill a cohort from `read`. No row uses a later one, or another subject."""
        x = np.empty((len(cohort.rows), len(self.sources)), np.float32)
        start = 0
        for feature in self.features:
            cells = cohort.rows[feature.name]
            measured = cells.notna().to_numpy()
            if not measured.all():
                cells = pd.Series(cells.array.take(cohort.latest(measured), allow_fill=True))
            x[:, start : start + feature.width] = feature.encode(cells, measured)
            start += feature.width
        return Sequences(x, self._targets(cohort), cohort.lengths, _elapsed(cohort))

    def fitted_to(self, cohort: Cohort, training: NDArray[np.bool_]) -> "Schema":
        """With the inputs that the `training` rows call for, beyond a value and a flag.

        Those are a log scale for a number that spans orders of magnitude, and whether a column has
        been measured yet. A forecast's numbers are squashed less.
        """
        features = []
        for each in self.features:
            cells, more = cohort.rows[each.name], dict[str, Any]()
            if isinstance(each, Number) and each.scale is not None:
                more["log"] = LogScale.of(cells[training])
                more["reach"] = FORECAST_REACH if self.label.forecast else 1
            known = cohort.latest(cells.notna().to_numpy())[training] >= 0
            more["starts_unknown"] = each.flagged and not each.static and not known.all()
            features.append(each.model_copy(update=more))
        return self.model_copy(update={"features": features})

    def encode_reference(self, row: dict[str, float | str]) -> NDArray[np.float32]:
        """The inputs for one raw value of each feature, with flags in their usual state."""
        inputs = [feature.encode_reference(row[feature.name]) for feature in self.features]
        return np.hstack(inputs)[0].astype(np.float32)

    def filling(self) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """The inputs that are flags, and the row of inputs before anything is measured."""
        last_inputs = np.cumsum([feature.width for feature in self.features]) - 1
        empty = [each.encode(pd.Series([np.nan]), np.array([False])) for each in self.features]
        flagged = [feature.flagged for feature in self.features]
        return last_inputs[flagged], np.hstack(empty)[0].astype(np.float32)

    def _targets(self, cohort: Cohort) -> NDArray[np.float32]:
        if self.label.name not in cohort.rows:
            return np.full(len(cohort.rows), np.nan, np.float32)
        y = self.label.encode(cohort.rows[self.label.name])
        if self.label.by_subject:
            return pd.Series(y).groupby(cohort.owners).transform("last").to_numpy(copy=True)
        return y

    def read_labels(self, cells: pd.Series, options: ReadOptions) -> pd.Series:
        """The label's column as numbers, or in the spelling of our classes."""
        if self.label.task == "regression":
            return numbers_of(cells, options)
        names, unknown = _spelt_as(cells, self.label.classes, self.label.as_written)
        if len(unknown):
            raise InputError(
                f"The label {self.label.name!r} has the class {unknown.iloc[0]!r}, but the "
                f"model's classes are {self.label.classes}. Correct or empty those cells."
            )
        return names

    def _check_size(self, cohort: Cohort) -> None:
        limits.require_room(
            len(cohort.rows) * self.cells_a_row,
            f"{len(cohort.rows):,} rows, each with {len(self.sources):,} inputs and "
            f"{len(self.label.outputs):,} outputs,",
            f"Use fewer subjects, or leave columns out with `ignore`. {limits.IN_PARTITIONS}",
        )
        if self.steps is None:
            return
        if others := int((cohort.lengths != self.steps).sum()):
            raise InputError(
                f"The model takes windows of {self.steps} rows, but {others:,} have another "
                "length. Cut them to one length, or use a recurrent architecture."
            )
        for feature in self.features:
            if cohort.rows[feature.name].isna().any():
                raise InputError(
                    f"The model takes whole windows, but column {feature.name!r} has empty "
                    "cells. Fill them, remove those windows, or use a recurrent architecture."
                )


def _elapsed(cohort: Cohort) -> NDArray[np.float32]:
    """Each row's time since its subject's first: in the column's units, or for dates in seconds."""
    times = cohort.rows[cohort.time]
    if times.dtype.kind not in "mM":
        times = times.astype(float)  # a narrow integer could overflow
    since = times - times.array.take(cohort.starts.repeat(cohort.lengths))
    seconds = since.dt.total_seconds() if since.dtype.kind == "m" else since
    return np.nan_to_num(seconds.to_numpy(np.float32), posinf=0)


def _known_levels(cells: pd.Series, feature: Category) -> pd.Series:
    names, unknown = _spelt_as(cells, feature.levels, feature.as_written)
    if len(unknown) and not feature.others:
        if len(unknown) == names.count():
            doubt(
                f"levels of {cells.name}",
                f"Column {cells.name!r} has none of the levels that the model knows, such as "
                f"{feature.levels[:5]}. Code it as the training table did.",
            )
        logger.warning(
            "Column %r has levels that training never saw; they set no input.", cells.name
        )
    return names


def _spelt_as(cells: pd.Series, levels: list[str], as_written: bool) -> tuple[pd.Series, pd.Series]:
    """The cells in the levels' own spelling, and those of them that name no level."""
    codes = level_codes(cells, levels, as_written)
    if (codes == SEVERAL).any():
        raise InputError(
            f"Column {cells.name!r} holds the number {cells[codes == SEVERAL].iloc[0]}, which "
            "could be several of the model's codes. Give the column as text."
        )
    unknown = to_levels(cells[codes < 0])
    if as_written:
        unknown = unknown.mask(unknown.str.lower().isin(MISSING + PLACEHOLDERS))
    names = texts(levels, codes)
    names[codes < 0] = unknown.array
    return pd.Series(names, cells.index, name=cells.name), unknown.dropna()
