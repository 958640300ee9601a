import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seaglass import InputError
from seaglass.data.cohort import Cohort
from seaglass.data.columns import Category
from seaglass.data.example import COLUMNS, example_cohort
from seaglass.data.periods import TEST, TRAIN, VALIDATION
from seaglass.models.supervised import Problem
from seaglass.settings import ReadOptions, Split

OPTIONS = ReadOptions()


def encode(schema, table):
    return schema.encode(schema.read(table, OPTIONS)).x


def slow_encode(schema, table):
    rows = []
    for _, subject in table.sort_values(["patient", "hour"], kind="stable").groupby("patient"):
        latest = {}
        for _, row in subject.iterrows():
            inputs = []
            for feature in schema.features:
                if measured := pd.notna(row[feature.name]):
                    latest[feature.name] = row[feature.name]
                value = latest.get(feature.name, feature.typical("mean"))
                if isinstance(feature, Category):
                    inputs += [value == level for level in feature.levels]
                else:
                    inputs += [np.clip(np.arcsinh((value - feature.median) / feature.scale), -5, 5)]
                inputs += [feature.name in latest] * feature.starts_unknown
                inputs += [measured] * feature.flagged
            rows.append(inputs)
    return np.array(rows, float)


@given(st.integers(0, 1000))
def test_encoding_equals_a_row_by_row_loop(seed):
    rng = np.random.default_rng(seed)
    table = example_cohort(8, seed).assign(deteriorated=lambda t: t.patient % 2)
    table["ward"] = table["ward"].mask(rng.random(len(table)) < 0.3)
    table["hour"] //= 4  # repeated times
    table = table.sample(frac=1, random_state=seed)
    schema = Problem.of(table, COLUMNS, split=Split(test_share=0)).schema
    np.testing.assert_allclose(encode(schema, table), slow_encode(schema, table), atol=1e-6)


def test_statistics_come_from_training_rows_alone():
    table = example_cohort(100)
    problem = Problem.of(table, COLUMNS)
    held_out = problem.parts != TRAIN
    changed = table.assign(
        lactate=table.lactate.mask(held_out, 99), ward=table.ward.mask(held_out, "new")
    )
    assert Problem.of(changed, COLUMNS).schema == problem.schema
    lactate = next(f for f in problem.schema.features if f.name == "lactate")
    assert lactate.mean == pytest.approx(table.lactate[~held_out].mean())


def test_no_input_looks_ahead():
    table = example_cohort(30)
    schema = Problem.of(table, COLUMNS).schema
    early = (table.hour < 8).to_numpy()
    assert (encode(schema, table[early]) == encode(schema, table)[early]).all()


def test_one_mistyped_value_does_not_move_the_reference():
    table = example_cohort(200)
    table.loc[::500, "temperature"] = 37_000
    features = Problem.of(table, COLUMNS).schema.features
    assert next(f.mean for f in features if f.name == "temperature") == pytest.approx(37, abs=0.1)


def test_the_order_of_rows_and_columns_and_a_constant_remark_change_nothing():
    table = example_cohort(40)
    shuffled = table.sample(frac=1, random_state=1).iloc[:, ::-1].assign(remark="checked")
    one, other = Problem.of(table, COLUMNS), Problem.of(shuffled, COLUMNS)
    assert one.schema == other.schema
    assert (one.train.x == other.train.x).all()


def test_dates_in_text_are_sorted_as_dates():
    table = pd.DataFrame(
        {"id": 1, "day": ["13/01/2020", "02/02/2020", "31/12/2019"], "v": [2, 3, 1]}
    )
    assert Cohort.of(table, "ID", "Day").rows["v"].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("values", "task", "classes"),
    [
        ([0.0, 1.0], "binary", ["0", "1"]),
        ([True, False], "binary", ["False", "True"]),
        (["dead", "survived", "Dead", "dead"], "binary", ["survived", "dead"]),
        ([10, 2, 1], "multiclass", ["1", "2", "10"]),
        (["b", "a", "c"], "multiclass", ["a", "b", "c"]),
        ([0.5, 1.5, 2.25], "regression", []),
        (list(range(30)), "regression", []),
    ],
)
def test_the_task_is_inferred(values, task, classes):
    table = example_cohort(20)
    table["deteriorated"] = (values * len(table))[: len(table)]
    label = Problem.of(table, COLUMNS).schema.label
    assert (label.task, label.classes, label.by_subject) == (task, classes, False)


def test_the_task_can_be_overridden():
    table = example_cohort(20).assign(deteriorated=lambda t: t.hour % 3)
    columns = COLUMNS.model_copy(update={"task": "regression"})
    assert Problem.of(table, columns).schema.label.task == "regression"


def test_a_label_on_one_row_is_the_subjects():
    table = example_cohort(50)
    sparse = table.assign(deteriorated=table.deteriorated.where(table.hour == 0))
    assert (Problem.of(sparse, COLUMNS).train.y == Problem.of(table, COLUMNS).train.y).all()


def test_subjects_are_split_whole_with_their_classes_in_proportion():
    table = example_cohort(200)
    table["part"] = Problem.of(table, COLUMNS).parts
    assert (table.groupby("patient").part.nunique() == 1).all()
    subjects = table.groupby("patient").last()
    assert subjects.part.value_counts().to_dict() == {TRAIN: 136, VALIDATION: 24, TEST: 40}
    positive = subjects.deteriorated == "yes"
    assert abs(positive[subjects.part == TEST].sum() - positive.sum() / 5) <= 1


def test_a_split_in_time_trains_on_the_past():
    table = example_cohort(50).assign(deteriorated=lambda t: t.lactate > 2.5)
    problem = Problem.of(table, COLUMNS, split=Split(split="time"))
    hours = table.hour.groupby(problem.parts).agg(["min", "max"])
    assert hours.loc[TRAIN, "max"] < hours.loc[VALIDATION, "min"]
    assert hours.loc[VALIDATION, "max"] < hours.loc[TEST, "min"]
    assert len(problem.train.x) == (problem.parts == TRAIN).sum()
    assert np.isfinite(problem.test.y).sum() == (problem.parts == TEST).sum()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.drop(columns="lactate"), "lactate"),
        (lambda t: t.assign(lactate="high"), "text where numbers belong"),
        (lambda t: t.assign(ward=7), "none of the levels"),
        (lambda t: t.assign(hour=t.hour.mask(t.index == 2)), "empty in 1 of"),
        (lambda t: t.head(0), "no rows"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(spoil, message):
    table = example_cohort(30)
    with pytest.raises(InputError, match=message):
        Problem.of(table, COLUMNS).schema.read(spoil(table), OPTIONS)
