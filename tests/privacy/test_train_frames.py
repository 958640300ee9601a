"""Private training on DataFrames, as a notebook does it."""

import datetime as dt
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import seaglass
from seaglass import InputError, Model
from seaglass.data.example import example_cohort
from seaglass.privacy.accounting.ledger import URL_VARIABLE, Ledger
from seaglass.privacy.dp_sgd import descent
from seaglass.privacy.inputs.sources import read_private, read_public
from seaglass.settings import Columns, Design, ReadOptions

ROLES = {"subject": "patient", "time": "hour", "label": "deteriorated"}
SCHEMA = {
    "label": {"per": "subject", "classes": ["no", "yes"]},
    "numbers": {"lactate": (1, 4)},
    "categories": {"ward": ["medical", "surgical", "cardiac"]},
}
QUICK = {"schema": SCHEMA, "epsilon": 8, "epochs": 1, "batch_size": 200, "hidden": 4}


def cohort(subjects, seed=0):
    """With an outcome so plain that the noise, which has no seed, cannot hide it."""
    table = example_cohort(subjects, seed).groupby("patient").head(3)
    table = table[["patient", "hour", "lactate", "ward"]]
    return table.assign(deteriorated=np.where(table.ward == "cardiac", "yes", "no"))


PRIVATE, PUBLIC = cohort(600), cohort(100, seed=1)


def train(table=PRIVATE, **settings):
    return seaglass.train(table, **ROLES | settings)


@pytest.fixture(autouse=True)
def ledger(tmp_path, monkeypatch):
    monkeypatch.setenv(URL_VARIABLE, f"sqlite:///{tmp_path}/ledger.db")
    return Ledger(tmp_path / "ledger.db")


@pytest.mark.parametrize(
    "settings",
    [
        {"epochs": 10, "batch_size": 100, "learning_rate": 0.05},
        {"method": "pate", "teachers": 4, "answers": 60},
    ],
    ids=["dp-sgd", "pate"],
)
def test_a_model_learns_and_keeps_its_guarantee(settings, ledger, tmp_path):
    public = PUBLIC.drop(columns="deteriorated")
    model = train(epsilon=2000, public=public, test=cohort(100, 2), hidden=8, **settings)
    assert model.scores["test_auc"] > 0.9
    assert 1990 < model.guarantee.epsilon == model.guarantee.recomputed_epsilon() <= 2000
    assert (model.guarantee.unit, model.guarantee.ledger, ledger.accounts()) == (
        "patient",
        None,
        [],
    )
    model.save(tmp_path / "model")
    loaded = Model.load(tmp_path / "model")
    assert (loaded.private, loaded.guarantee) == (True, model.guarantee)
    pd.testing.assert_frame_equal(loaded.predict(public), model.predict(public))


def test_noisy_scores_of_a_file_with_a_larger_unit(tmp_path):
    PRIVATE.assign(family=PRIVATE.patient // 2).to_csv(tmp_path / "private.csv", index=False)
    model = train(tmp_path / "private.csv", **QUICK | {"epsilon": 100}, unit="family")
    assert model.guarantee.unit == "family" and abs(model.guarantee.size - 300) < 15
    assert "test_accuracy" in model.scores and "noisy estimates" in model.summary


def test_a_dataset_is_charged_before_each_draw_and_refused_past_its_cap(ledger, monkeypatch):
    guarantee = train(**QUICK, dataset="ICU").guarantee
    kinds = [m.kind for m in guarantee.mechanisms]
    assert kinds == ["noisy-size", "gaussian", "sampled-gaussian", *["gaussian"] * 2]
    assert ledger.account("icu").runs == {guarantee.ledger.run: guarantee.mechanisms}

    monkeypatch.setattr(descent, "normal", lambda *_: float("a private cell"))
    with pytest.raises(RuntimeError, match="withheld"):
        train(**QUICK, dataset="icu")
    paid = ledger.account("icu").runs
    assert [m.kind for m in [*paid.values()][1]] == ["noisy-size", "gaussian", "sampled-gaussian"]

    ledger.set_cap("icu", 10)
    with pytest.raises(InputError, match="past its cap"):
        train(**QUICK, dataset="icu")
    assert ledger.account("icu").runs == paid


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"public": PRIVATE}, "`public` is the private table itself"),
        ({"test": PRIVATE.copy()}, "`test` is the private table itself"),
        ({"table": "a.csv", "public": "./a.csv"}, "`public` is the private table itself"),
        ({"table": "~/a.csv", "test": Path.home() / "a.csv"}, "`test` is the private table itself"),
        ({"public": PUBLIC.to_numpy()}, "`public` must be"),
        ({"schema": None}, "Nothing public"),
        ({"schema": {"numbers": {"lactate": [4, 1]}}}, "Correct `schema`"),
        ({"trials": 3}, "no setting `trials`"),
        ({"method": "other"}, "`method`"),
        ({"epsilon": 0}, "`epsilon`"),
        ({"unit": "family"}, "no column 'family'"),
    ],
)
def test_bad_input_is_refused_for_free(settings, message, ledger):
    with pytest.raises(InputError, match=message):
        train(**QUICK | settings, dataset="icu")
    assert not ledger.accounts()


def test_pate_needs_public_rows():
    with pytest.raises(InputError, match="Give `public`"):
        train(method="pate", epsilon=1, schema=SCHEMA)


SMALL = pd.DataFrame(
    {
        "id": [1, 1, 2, 2],
        "t": [2, 1, 1, 2],
        "x": [0.5, 1.125, np.nan, 3],
        "code": [1, 2, 2, 1],
        "y": [True, True, False, False],
    }
)
DATED = SMALL.assign(
    t=pd.Timestamp("2020-01-01", tz="Europe/Paris") + pd.to_timedelta(SMALL.t, "h")
)
KNOWN = read_public(
    Columns(subject="id", time="t", label="y"),
    Design(),
    ReadOptions(decimal="comma"),
    private=SMALL,
    unit=None,
    schema={
        "label": {"per": "subject", "classes": [False, True]},
        "numbers": {"x": [0, 4]},
        "categories": {"code": ["01", "02"]},
    },
    public=None,
    test=None,
)


def read(table):
    """Subjects 1 and 2, as they are trained on."""
    data = read_private(table, KNOWN, None)
    assert np.isfinite(data.sequences.x).all()
    sequences = data.take(np.isin(data.units, ["1", "2"])).sequences
    return sequences.x.tolist(), sequences.y.tolist(), sequences.lengths.tolist()


@pytest.mark.parametrize("table", [SMALL, DATED], ids=["numbered", "dated"])
def test_a_frame_of_any_dtypes_is_read_as_its_file(table, tmp_path):
    table.to_parquet(tmp_path / "table.parquet")
    expected = read(tmp_path / "table.parquet")
    assert expected[1:] == ([1, 1, 0, 0], [2, 2])
    for same in [
        table,
        table.astype(object),
        table.astype("category"),
        table.astype({"id": float, "x": "float16", "code": "Sparse[int]"}),
        table.convert_dtypes(),
        table.convert_dtypes(dtype_backend="pyarrow"),
        table.set_index(["id", "t"]),
        table.set_axis([7] * 4),
    ]:
        assert read(same) == expected


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("column", ["id", "t", "x", "code", "y"])
def test_no_column_of_extreme_values_raises(column):
    for dtype in ["datetime64[s]", "timedelta64[s]", "uint64", "complex64", "longdouble", ">i8"]:
        cells = np.array([1, 2, 3, 2**62]).astype(dtype)
        assert len(read(SMALL.assign(**{column: cells}))[2]) <= 2


ODD = [None, pd.NA, pd.NaT, np.inf, 1e300, 7, 10**400, True, 3j, "x", "\ud800", b"\xff", [1], {}]
ODD += [np.ones(2), Decimal("sNaN"), dt.date.max, dt.time(3), dt.timedelta.max, object()]
ODD += [pd.Timestamp("2020-01-01", tz="UTC"), pd.Period("2020"), np.datetime64(10**17, "s")]


@pytest.mark.filterwarnings("error")
@settings(max_examples=30)
@given(st.booleans(), st.lists(st.integers(0, len(ODD) - 1), min_size=5, max_size=5))
def test_no_cell_raises_warns_or_changes_another(dated, picks):
    table = DATED if dated else SMALL
    odd = pd.DataFrame(
        {c: pd.Series([ODD[i]], dtype=object) for c, i in zip(table, picks, strict=True)}
    )
    assert read(pd.concat([odd, odd.assign(id=9), table.astype(object)])) == read(table)
