"""A labelled cohort to train on, whose features may lie in partitions elsewhere."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.data.cohort import Cohort
from seaglass.data.partitions import Partitioned
from seaglass.data.sampling import TRAINING_CELLS, Size, in_sample
from seaglass.data.schema import Schema
from seaglass.data.sequences import Sequences
from seaglass.io.values import find_column
from seaglass.settings import ReadOptions


@dataclass(frozen=True)
class TrainingTable:
    """Splitting needs every row's keys and label, and nothing else. Those are held here."""

    keys: Cohort
    """Every row, in order. A table of one partition has its features here too."""
    cohorts: Partitioned[Cohort]
    places: list[NDArray[np.int64]]
    """Each partition's subjects, by their place among `keys`."""
    columns: int
    weights: NDArray[np.float32] | None = None
    """Of each row's label, in training."""

    @classmethod
    def of(
        cls, cohorts: Partitioned[Cohort], label: str, unit: str | None = None
    ) -> "TrainingTable":
        """`label` and `unit` name columns."""
        if len(cohorts) == 1:
            cohort = cohorts.only(lambda whole: whole).in_units(unit)
            return cls(cohort, cohorts, [np.arange(len(cohort))], cohort.rows.shape[1])

        def keys_of(cohort: Cohort) -> tuple[Cohort, int]:
            names = [find_column(cohort.rows.columns, name) for name in (label, unit) if name]
            kept = list(dict.fromkeys([cohort.subject, cohort.time, *names]))
            return replace(cohort, rows=cohort.rows[kept]), cohort.rows.shape[1]

        each, (columns, *_) = zip(*cohorts.map(keys_of), strict=True)
        rows = pd.concat([cohort.rows for cohort in each], ignore_index=True)
        keys = Cohort.sorted(rows, each[0].subject, each[0].time).in_units(unit)
        ids = pd.Index(keys.ids)
        return cls(keys, cohorts, [ids.get_indexer(cohort.ids) for cohort in each], columns)

    def beside(self, values: NDArray) -> Partitioned[tuple[Cohort, NDArray]]:
        """Each partition, with its share of values that are given for every row."""
        if len(self.cohorts) == 1:
            return self.cohorts.beside([values])
        return self.cohorts.beside([values[self.keys.rows_of(each)] for each in self.places])

    def gathered(self, of_rows: Callable[[Cohort], NDArray]) -> NDArray:
        """A value for every row, in order, from a function that gives those of a partition."""
        found = np.concatenate(self.cohorts.map(of_rows))
        ordered = np.empty_like(found)
        ordered[self.keys.rows_of(np.concatenate(self.places))] = found
        return ordered

    def sample(self, values: NDArray) -> Partitioned[tuple[Cohort, NDArray]]:
        """One partition to take statistics from, as from `beside`. A large table gives a sample."""
        rows = len(self.keys.rows)
        share = Size(len(self.keys), rows, rows * self.columns).share(TRAINING_CELLS)
        if share == 1 and len(self.cohorts) == 1:
            return self.beside(values)
        chosen = in_sample(self.keys.ids, share)
        values = values[chosen[self.keys.owners]]
        return self.subjects(chosen).beside([values])

    def subjects(self, chosen: NDArray[np.bool_]) -> Partitioned[Cohort]:
        """One partition of the chosen subjects, with their features."""
        subject, time = self.keys.subject, self.keys.time
        marked = self.cohorts.beside([chosen[each] for each in self.places])
        rows = marked.then(lambda pair: pair[0].where(pair[1][pair[0].owners]).rows)
        return rows.joined().then(lambda rows: Cohort.sorted(rows, subject, time))

    def read(self, schema: Schema, options: ReadOptions) -> "TrainingTable":
        """As the schema reads it."""
        cohorts = self.cohorts.then(lambda each: schema.read(each.rows, options, labelled=True))
        if len(cohorts) == 1:
            keys = replace(cohorts.only(lambda whole: whole), groups=self.keys.groups)
        else:
            labels = schema.read_labels(self.keys.rows[schema.label.name], options)
            keys = replace(self.keys, rows=self.keys.rows.assign(**{schema.label.name: labels}))
        return replace(self, keys=keys, cohorts=cohorts, columns=len(schema.features) + 3)

    def encode(self, schema: Schema) -> Sequences:
        """Every subject's inputs, for a table from `read`. A large table's stay on disk."""

        def encode(cohort: Cohort) -> tuple[NDArray, tuple[NDArray, NDArray]]:
            encoded = schema.encode(cohort)
            return np.asarray(encoded.x), (encoded.y, encoded.times())

        x, others = self.cohorts.then(encode).stacked()
        y, time = map(np.concatenate, zip(*others, strict=True))
        places = np.concatenate(self.places)
        encoded = Sequences(x, y, self.keys.lengths[places], time)
        encoded = encoded if len(self.cohorts) == 1 else encoded.take(places.argsort())
        return replace(encoded, weight=self.weights)
