"""Cross-validation: which rows each fold sees, and that it sees no others."""

import numpy as np
import pandas as pd
import pytest

from seaglass import InputError, train
from seaglass.data.example import COLUMNS, example_cohort
from seaglass.data.periods import TEST, TRAIN, VALIDATION
from seaglass.evaluation.folds import fold_parts, run_fold
from seaglass.models.supervised import Problem
from seaglass.settings import Supervised

TABLE = example_cohort(90)


def folds_of(table, **settings):
    settings = Supervised(**COLUMNS.model_dump() | {"epochs": 1} | settings)
    problem = Problem.read(table, settings)
    return problem, settings, np.array(fold_parts(problem, settings))


@pytest.mark.parametrize("folds", [2, 3, 7])
def test_each_row_is_tested_once_and_no_unit_straddles(folds):
    problem, _, parts = folds_of(TABLE.assign(home=TABLE.patient // 3), unit="home", folds=folds)
    assert ((parts == TEST).sum(0) == 1).all()
    homes = problem.cohort.rows.patient // 3
    assert (pd.DataFrame(parts.T).groupby(homes).nunique() == 1).all(axis=None)
    assert (parts == TEST).mean(1) == pytest.approx(1 / folds, abs=0.06)
    assert (parts == TRAIN).mean(1).min() > 0.7 * (1 - 1 / folds)


def test_folds_in_time_train_only_on_what_came_before():
    days = pd.date_range("2020-01-01", periods=100)
    table = pd.MultiIndex.from_product([list("abcd"), days], names=["patient", "hour"])
    table = table.to_frame(index=False)
    table[["x", "deteriorated"]] = np.random.default_rng(0).normal(size=(len(table), 2))
    problem, _, parts = folds_of(table, folds=4, ignore=[], categorical=[])
    for number, fold in enumerate(parts, 1):
        trained, validation, test = (
            problem.cohort.rows.hour[fold == part] for part in (TRAIN, VALIDATION, TEST)
        )
        assert trained.max() < validation.min() <= validation.max() < test.min()
        assert set(test) == set(days[20 * number : 20 * number + 20])


def test_a_folds_predictions_owe_nothing_to_its_other_test_subjects():
    problem, settings, parts = folds_of(TABLE, folds=3)
    tested = np.unique(problem.cohort.rows.patient[parts[0] == TEST])
    others = TABLE.patient.isin(tested[1:])
    changed = Problem.read(TABLE.assign(lactate=TABLE.lactate + 50 * others), settings)
    assert changed.schema != problem.schema
    before, after = (
        run_fold(each.schema, each.table, parts[0], settings, 0) for each in (problem, changed)
    )
    assert not before.equals(after)
    pd.testing.assert_frame_equal(*(t[t.subject == tested[0]] for t in (before, after)), atol=1e-6)


@pytest.mark.parametrize("folds", [1, 20])
def test_impossible_folds_are_refused(folds):
    with pytest.raises(InputError, match="`folds`"):
        train(example_cohort(12), **COLUMNS.model_dump(), folds=folds)
