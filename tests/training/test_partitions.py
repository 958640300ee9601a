"""Results do not depend on how a table is cut, nor on whether its rows are in memory."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from upath import UPath

import seaglass
from seaglass import InputError, limits
from seaglass.data import drift, recorded, training_table
from seaglass.data.cohort import Cohort
from seaglass.data.example import COLUMNS, example_cohort
from seaglass.data.partitions import InMemory
from seaglass.data.sampling import counted_and_sampled, in_sample
from seaglass.evaluation.held_out import held_out_outcomes
from seaglass.models.supervised import Problem
from seaglass.settings import ReadOptions, Supervised
from seaglass_tasks.runs.partitions import InFiles, call_here

TABLE, ROLES = example_cohort(300), COLUMNS.model_dump(exclude_defaults=True)


@pytest.fixture(scope="module")
def model():
    return seaglass.train(TABLE, **ROLES, epochs=1)


def in_files(table, scratch, count=4):
    parts = (partial(pd.DataFrame, rows) for _, rows in table.groupby(table.patient * 7 % count))
    return InFiles(list(parts), call_here, UPath(scratch))


@given(st.lists(st.integers(0, 29), max_size=40))
def test_stored_rows_are_the_matrixs(tmp_path_factory, rows):
    matrix = np.arange(90, dtype=np.float32).reshape(30, 3)
    loaders = [partial(tuple, (part, None)) for part in np.split(matrix, [4, 4, 20])]
    stored, _ = InFiles(loaders, call_here, UPath(tmp_path_factory.mktemp("rows"))).stacked()
    rows = np.array(rows, int)
    np.testing.assert_array_equal(stored[::-1][rows], matrix[::-1][rows])


@pytest.mark.parametrize("events", [False, True])
def test_a_sampled_table_poses_one_problem_however_it_is_cut(tmp_path, monkeypatch, events):
    table, settings = TABLE, Supervised(**ROLES)
    if events:
        table = TABLE.drop(columns="ward").melt(["patient", "hour", "deteriorated"]).dropna()
        settings = Supervised(**ROLES, variable="variable")
    unsampled = Problem.read(table, settings)
    for module in (training_table, recorded):
        monkeypatch.setattr(module, "TRAINING_CELLS", TABLE.size // 2)
    whole, cut = (Problem.read(each, settings) for each in (table, in_files(table, tmp_path)))
    assert whole.schema == cut.schema != unsampled.schema
    assert whole.describe() == cut.describe()
    for part in ("train", "validation", "test"):
        for name in ("x", "y", "lengths", "time"):
            np.testing.assert_array_equal(*(getattr(getattr(p, part), name) for p in (whole, cut)))


def test_baselines_and_a_test_tables_history_come_from_every_partition(tmp_path):
    table = TABLE.assign(deteriorated=TABLE.lactate.shift(-1, fill_value=2))
    early, later = table[table.hour < 10], table[(table.hour >= 10) & (table.patient < 50)]
    model = seaglass.train(early, **ROLES, epochs=1)
    problems = [
        Problem.of(each, COLUMNS, test=later) for each in (early, in_files(early, tmp_path))
    ]
    np.testing.assert_array_equal(*(each.test.x for each in problems))
    outcomes = (held_out_outcomes(model, each.table, each.parts, 0) for each in problems)
    pd.testing.assert_frame_equal(*outcomes, atol=1e-5)


def test_drift_counts_every_row_and_samples_the_same_subjects(model, tmp_path, monkeypatch):
    monkeypatch.setattr(drift, "SAMPLED_CELLS", TABLE.size // 3)
    whole, cut = (
        model.predict_with_drift(each, ReadOptions(), False)[1]
        for each in (InMemory(TABLE), in_files(TABLE, tmp_path))
    )
    pd.testing.assert_frame_equal(whole.columns, cut.columns)
    empty = cut.columns.set_index("column").empty_share
    assert (empty["glucose"], cut.subjects) == (pytest.approx(TABLE.glucose.isna().mean()), 300)


def test_only_the_whole_table_can_lack_every_known_level(model, tmp_path):
    def predict(table):
        return model.predict_with_drift(in_files(table, tmp_path), ReadOptions(), False)

    predict(TABLE.assign(ward=TABLE.ward.mask(TABLE.patient % 4 == 0, "new")))
    with pytest.raises(InputError, match="none of the levels"):
        predict(TABLE.assign(ward="new"))


def test_rows_times_classes_are_refused_before_they_are_made(monkeypatch):
    table = TABLE.assign(deteriorated=(TABLE.patient % 40).astype(str) + " class")
    monkeypatch.setattr(limits, "CELLS", 3 * TABLE.size)
    Problem.of(TABLE, COLUMNS)
    with pytest.raises(InputError, match=r"40 outputs, do not fit in the .* GB"):
        Problem.of(table, COLUMNS)


@pytest.mark.parametrize(("cuts", "reads"), [([75, 150, 225], 1), ([2, 4, 6], 2)])
def test_a_table_is_counted_and_sampled_in_one_reading_unless_it_is_cut_unevenly(
    tmp_path, cuts, reads
):
    def load(rows):
        loaded.append(len(rows))
        return Cohort.of(rows, "patient", "hour")

    loaded, most = [], TABLE.size // 3
    parts = [partial(load, rows) for _, rows in TABLE.groupby(np.digitize(TABLE.patient, cuts))]
    table = InFiles(parts, call_here, UPath(tmp_path))
    size, counts, sample = counted_and_sampled(table, len, most)
    expected = TABLE[in_sample(TABLE.patient, size.share(most))].reset_index(drop=True)
    pd.testing.assert_frame_equal(sample.only(lambda cohort: cohort.rows), expected)
    assert (size.cells, sum(counts), sum(loaded)) == (TABLE.size, 300, reads * len(TABLE))
