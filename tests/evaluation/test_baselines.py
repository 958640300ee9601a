"""The baselines see only the past and the training labels, and are not easy to beat."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from seaglass.data.cohort import Cohort
from seaglass.data.inference import infer_schema
from seaglass.evaluation import baselines
from seaglass.evaluation.baselines import Baselines
from seaglass.evaluation.summaries import summaries
from seaglass.settings import Columns, ReadOptions


def read(table):
    columns, options = Columns(subject="id", time="t", label="y"), ReadOptions()
    schema = infer_schema(Cohort.of(table, "id", "t"), columns, options)
    return schema, schema.read(table, options, labelled=True)


def visits(subjects, seed=0):
    random, rows = np.random.default_rng(seed), 8 * subjects
    table = pd.DataFrame(
        {
            "id": np.arange(subjects).repeat(8),
            "t": random.uniform(1, 2, rows).cumsum(),
            "a": random.normal(size=rows),
            "b": np.where(random.random(rows) < 0.6, np.nan, random.normal(size=rows)),
            "ward": random.choice(["x", "z", None], rows),
        }
    )
    return table.assign(y=(table.groupby("id")["a"].cummax() > 1.8).astype(int))


def test_summaries_are_those_of_the_subjects_rows_so_far():
    schema, cohort = read(visits(12).assign(y=np.arange(96) % 2))
    rows = np.random.default_rng(1).permutation(96)[:25]
    for row, found in zip(rows, summaries(cohort, schema.features, rows), strict=True):
        past = cohort.rows.iloc[row - row % 8 : row + 1]
        alone = summaries(Cohort.of(past, "id", "t"), schema.features, np.array([row % 8]))
        np.testing.assert_array_equal(found, alone[0])
        b, now = past["b"].ffill(), past["t"].iloc[-1]
        expected = [row % 8, now - past["t"].iloc[0], past["b"].count()]
        expected += [now - past["t"][past["b"].notna()].max(), b.iloc[-1], b.min(), b.max()]
        expected += [past["b"].mean(), *(b.iloc[-1] - b.tail(n).iloc[0] for n in (2, 7))]
        np.testing.assert_allclose([*found[:2], *found[8:16]], expected, rtol=1e-5)


def test_sampled_baselines_learn_keep_the_rate_and_ignore_test_labels(monkeypatch):
    monkeypatch.setattr(baselines, "MOST_ROWS", 900)
    monkeypatch.setattr(baselines, "MOST_CELLS", 2_700)
    table = visits(900)
    training, tested = (table["id"] < 400).to_numpy(), np.flatnonzero(table["id"] >= 500)
    validation, y = table["id"].between(400, 499).to_numpy(), table["y"][tested]

    def predictions(table):
        schema, cohort = read(table)
        return Baselines.fit(schema, cohort, training, validation).predict(cohort, tested)

    found = predictions(table)
    assert found["constant"] == pytest.approx(table["y"][training].mean(), rel=0.12)
    for name in ("linear", "boosted"):
        assert roc_auc_score(y, found[name]) > 0.98
        assert found[name].mean() == pytest.approx(y.mean(), rel=0.15)
    table.loc[tested, "y"] = 1 - y
    np.testing.assert_equal(predictions(table), found)


def test_a_class_that_training_lacks_gets_no_probability():
    table = visits(30)
    table["y"] = np.where(table["id"] == 29, "a", np.where(table["a"] > 0, "b", "c"))
    schema, cohort = read(table)
    fitted = Baselines.fit(schema, cohort, cohort.owners < 20, cohort.owners >= 20)
    predicted = fitted.predict(cohort, np.arange(240))["boosted"]
    assert not predicted[:, 0].any()
    assert ((predicted[:, 1] > 0.5) == (table["a"] > 0)).mean() > 0.9
