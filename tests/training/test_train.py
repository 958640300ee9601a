"""`seaglass.train`, as it is called from a notebook."""

import subprocess
import sys

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import seaglass
from seaglass import InputError
from seaglass.data.example import example_cohort
from seaglass.settings import Supervised

TABLE = example_cohort(60)
ROLES = {"subject": "patient", "time": "hour", "label": "deteriorated"}


def train(table=TABLE, **settings):
    return seaglass.train(table, **ROLES | {"epochs": 2, "hidden": 8} | settings)


@pytest.fixture(scope="module")
def plain():
    return train()


@pytest.mark.parametrize(
    "kept",
    [
        lambda t: t.set_index(["patient", "hour"]),
        lambda t: t.set_index("patient", drop=False),
        lambda t: t.sample(frac=1, random_state=0),
        lambda t: t.set_axis([0] * len(t)),
        lambda t: t.convert_dtypes(),
        lambda t: t.convert_dtypes(dtype_backend="pyarrow"),
        lambda t: t.astype(object),
        lambda t: t.astype(dict.fromkeys(["patient", "ward", "deteriorated"], "category")),
        lambda t: t.assign(hour=pd.to_timedelta(t.hour, "h")),
        lambda t: t.assign(hour=pd.Timestamp(0, tz="UTC") + pd.to_timedelta(t.hour, "h")),
        lambda t: t.assign(hour=[pd.Period("2020-01-01", "h") + hour for hour in t.hour]),
        lambda t: t.assign(deteriorated=t.deteriorated == "yes"),
        lambda t: t.rename(columns={"blood_pressure": 0}),
    ],
    ids=[
        *("indexed", "index and column", "shuffled", "repeated index", "nullable", "arrow"),
        *("objects", "categories", "durations", "dates", "periods", "flags", "a numbered column"),
    ],
)
def test_a_frame_gives_one_model_however_it_is_kept(plain, kept):
    table = kept(TABLE)
    before, model = table.copy(), train(table)
    pd.testing.assert_frame_equal(table, before)
    assert model.scores == plain.scores
    assert model.predict(table).prediction.equals(plain.predict(TABLE).prediction)


@pytest.mark.parametrize("kind", ["timestamp[us][pyarrow]", "date32[pyarrow]", "period[D]", object])
def test_shared_dates_of_any_type_are_split_in_time(kind):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(TABLE.hour, "D")
    model = train(TABLE.assign(hour=days.astype(kind), deteriorated=TABLE.heart_rate > 80))
    assert "The split is in time" in model.summary


def test_paths_and_a_test_table(tmp_path):
    test = example_cohort(40, seed=1).assign(patient=lambda t: t.patient + 100)
    TABLE.to_csv(tmp_path / "table.csv", index=False)
    test.to_parquet(tmp_path / "test.parquet")
    model = train(test=test)
    assert train(tmp_path / "table.csv", test=str(tmp_path / "test.parquet")).scores == model.scores
    truth = test.groupby("patient").deteriorated.last() == "yes"
    predicted = model.predict(test).groupby("subject").prediction.last()
    assert model.scores["test_auc"] == pytest.approx(roc_auc_score(truth, predicted))
    assert "40 for the test scores" in model.summary
    assert "test_auc" in repr(model)


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (TABLE, {"epoch": 3}, "no setting `epoch`. Did you mean `epochs`"),
        (TABLE, {"epsilom": 3}, "Did you mean `epsilon`"),
        (TABLE, {"epsilom": 3, "public": TABLE}, "`public` is a setting of private training"),
        (TABLE, {"out": "runs"}, "no setting `out`"),
        (TABLE, {"epochs": 0}, "`epochs`: .* greater than or equal to 1"),
        (TABLE, {"architecture": "GPT"}, "`architecture`: .*'gru'"),
        (TABLE, {"ignore": "ward"}, "`ignore`: .* list"),
        (TABLE, {"label": "deteriorate"}, "'deteriorate'"),
        (TABLE, {"test": [1]}, "`test` must be a pandas DataFrame or a file's path, not a list"),
        (TABLE.to_numpy(), {}, "`table` must be .* not a numpy.ndarray"),
        (TABLE.rename(columns={"sodium": "glucose"}), {}, "two columns named 'glucose'"),
        (TABLE.assign(codes=[[1]] * len(TABLE)), {}, "'codes' holds lists"),
        (pd.concat({"a": TABLE}, axis=1), {}, "several levels"),
        (TABLE, {"trials": 2, "validation_share": 0}, "Leave `trials` out"),
    ],
)
def test_a_bad_argument_is_named(table, settings, message):
    with pytest.raises(InputError, match=message):
        train(table, **settings)


def test_a_missing_role_is_named():
    with pytest.raises(InputError, match="give `label`, or `event_time`"):
        seaglass.train(TABLE, subject="patient", time="hour")


def test_its_help_names_every_setting():
    assert [name for name in Supervised.model_fields if name not in seaglass.train.__doc__] == []


def test_importing_loads_no_torch_and_leaves_the_collector_alone():
    program = (
        "import gc, sys; before = gc.get_threshold(); import seaglass.settings, seaglass_flows; "
        "assert 'torch' not in sys.modules and gc.get_threshold() == before"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
