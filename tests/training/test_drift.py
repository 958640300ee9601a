import numpy as np
import pandas as pd
import pytest

import seaglass
from seaglass import InputError
from seaglass.data.cohort import Cohort
from seaglass.data.drift import Drift
from seaglass.data.example import COLUMNS, example_cohort
from seaglass.data.inference import infer_schema
from seaglass.data.partitions import InMemory
from seaglass.privacy.inputs.declared import Declared
from seaglass.privacy.inputs.public import Public
from seaglass.settings import Columns, ReadOptions

OPTIONS = ReadOptions()
NEW = example_cohort(40, seed=1)
FAHRENHEIT = NEW.assign(temperature=NEW.temperature * 1.8 + 32)


def schema_of(table, subject, time, label, windows=False):
    columns = Columns(subject=subject, time=time, label=label)
    return infer_schema(Cohort.of(table, subject, time), columns, OPTIONS, windows=windows)


def faults(schema, table):
    return " ".join(Drift.of(schema, InMemory(schema.read(table, OPTIONS))).faults)


def as_released(schema):
    return schema.model_copy(update={"profiles": {}})


def swapped(table, one, other):
    return table.rename(columns={one: other, other: one})


either_age = pytest.mark.parametrize("saved", [lambda s: s, as_released], ids=["new", "released"])


@pytest.fixture(scope="module")
def model():
    return seaglass.train(example_cohort(60), **COLUMNS.model_dump(exclude_defaults=True), epochs=1)


@pytest.fixture(scope="module")
def liver(shared):
    table = pd.read_csv(shared / "data/cohorts/pbcseq_long.csv")
    return schema_of(table[table.id % 4 > 0], "id", "day", "label_death_2y"), table[
        table.id % 4 == 0
    ]


@pytest.fixture(scope="module")
def icu(shared):
    table = pd.read_parquet(shared / "data/cohorts/physionet2012_a_hourly.parquet")
    part = table.subject_id % 8
    schema = schema_of(table[part == 0], "subject_id", "hour", "label_in_hospital_death")
    return schema, table[part == 1]


def test_a_saved_model_refuses_other_units_unless_drift_is_allowed(model, tmp_path):
    model.save(tmp_path)
    model = seaglass.Model.load(tmp_path)
    for use in (model.predict, model.explain, model.evaluate):
        with pytest.raises(InputError, match=r"'temperature'.*98\.\d+ now.*`allow_drift`"):
            use(FAHRENHEIT)
    assert len(model.predict(FAHRENHEIT, allow_drift=True)) == len(NEW)
    explained = model.explain(FAHRENHEIT, "features", subjects=[1], allow_drift=True)
    assert set(explained.attributions.subject) == {1}


def test_a_reference_may_lie_anywhere(model):
    reference = FAHRENHEIT.drop(columns=["patient", "hour", "deteriorated"]).head(12)
    explained = model.explain(NEW, "features", subjects=[1], reference=reference)
    assert set(explained.attributions.subject) == {1}


def test_every_row_twice_is_refused(model):
    with pytest.raises(InputError, match="more than once"):
        model.predict(pd.concat([NEW, NEW]))


def test_a_refusal_gives_no_figure_about_a_few_subjects(model):
    found = faults(model.schema, FAHRENHEIT[FAHRENHEIT.patient <= 3])
    assert "'temperature'" in found and "98" not in found


def test_shifts_are_in_training_spreads(model):
    moved = NEW.assign(heart_rate=NEW.heart_rate + 15)
    columns = model.drift(InMemory(model.read(moved, OPTIONS)), allowed=False).columns.set_index(
        "column"
    )
    assert columns["shift"]["heart_rate"] == pytest.approx(1.5, abs=0.25)
    assert columns.empty_share.to_dict() == pytest.approx(
        moved[columns.index].isna().mean().to_dict()
    )


@either_age
def test_liver_visits(liver, saved):
    schema, new = saved(liver[0]), liver[1]
    assert "'albumin' is far" in faults(schema, new.assign(albumin=new.albumin * 10))
    assert "'bili' is empty" in faults(schema, new.assign(bili=np.nan))
    assert "'albumin' and 'bili'" in faults(schema, swapped(new, "bili", "albumin"))
    assert "'ast' and 'platelet'" in faults(schema, swapped(new, "ast", "platelet"))
    illest = new[new.id == new.id[new.bili.idxmax()]]
    for honest in (new, new.groupby("id").head(1), new[new.bili > 10], illest):
        assert not faults(schema, honest)


def test_a_skewed_column_in_other_units_is_refused(liver, icu):
    schema, new = liver
    for visits in (new, new.groupby("id").head(1)):
        assert "'bili' is far" in faults(schema, visits.assign(bili=visits.bili * 17.1))
        assert "'bili' is far" in faults(schema, visits.assign(bili=visits.bili / 17.1))
    schema, new = icu
    for name, factor in {"Bilirubin": 17.1, "Lactate": 9.01, "Creatinine": 88.4}.items():
        assert f"{name!r} is far" in faults(schema, new.assign(**{name: new[name] * factor}))


def test_a_rare_test_that_becomes_routine_may_read_lower():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": range(2000), "t": 0, "y": rng.integers(2, size=2000)})
    table["troponin"] = rng.lognormal(1, 1.2, 2000)
    schema = schema_of(table.assign(troponin=table.troponin.where(table.id < 200)), "id", "t", "y")
    lower = table.assign(troponin=table.troponin / 20)
    assert not faults(schema, lower)
    assert "'troponin'" in faults(schema, lower.assign(troponin=lower.troponin[:200]))


@either_age
def test_icu_stays(icu, saved):
    schema, new = saved(icu[0]), icu[1]
    assert "'Temp' is far" in faults(schema, new.assign(Temp=new.Temp * 1.8 + 32))
    assert "'Glucose' is far" in faults(schema, new.assign(Glucose=new.Glucose / 18))
    assert "'HR' is empty" in faults(schema, new.assign(HR=np.nan))
    assert "'HR' and 'SysABP'" in faults(schema, swapped(new, "HR", "SysABP"))
    stays = new.groupby("subject_id")
    honest = [new, stays.head(1), new[new.ICUType == 2], new[new.label_in_hospital_death == 1]]
    for name in ("Lactate", "ALT", "pH", "SaO2", "WBC"):
        medians = stays[name].median()
        for ids in (medians.nlargest(1), medians.nsmallest(1), medians.nlargest(5)):
            honest.append(new[new.subject_id.isin(ids.index)])
    assert [found for table in honest if (found := faults(schema, table))] == []


@either_age
def test_another_unit_and_rarer_tests_pass(shared, saved):
    table = pd.read_parquet(
        shared / "data/cohorts/physionet2019_a.parquet", filters=[("patient", "<", "p001200")]
    )
    schema = saved(schema_of(table[table.Unit2 != 1], "patient", "ICULOS", "SepsisLabel"))
    other = table[table.Unit2 == 1]
    for honest in (
        other,
        other.assign(HCO3=np.nan),
        table[table.Unit1.isna()],
        table[table.ICULOS > 90],
    ):
        assert not faults(schema, honest)


@either_age
def test_columns_that_grow_pass(saved):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"stock": np.arange(30).repeat(200), "day": np.tile(np.arange(200), 30)})
    walks = 100 * np.exp(rng.normal(0, 0.005, (30, 200)).cumsum(axis=1)).ravel()
    table = table.assign(hours=24 * table.day + 1, level=walks, up=rng.integers(2, size=6000))
    later = table.assign(hours=table.hours + 10**7, level=table.level * 50)
    assert not faults(saved(schema_of(table, "stock", "day", "up")), later)


@pytest.mark.parametrize("windows", [True, False])
def test_windows_of_bars_pass_at_any_price(shared, windows):
    table = pd.read_parquet(shared / "data/candles/test.parquet")
    schema = schema_of(table, "window", "step", "pattern", windows)
    dearer = table.assign(**{f.name: table[f.name] * 100 for f in schema.features})
    assert not faults(schema, dearer)


def test_a_declared_range_is_rough():
    numbers = {"temperature": [36, 38], "lactate": [0, 100], "glucose": [70, 90]}
    declared = Declared.read(
        {"label": {"per": "subject", "classes": ["no", "yes"]}, "numbers": numbers}
    )
    schema = Public.of(COLUMNS, OPTIONS, declared=declared).schema
    assert not faults(schema, NEW)
    assert "'temperature'" in faults(schema, FAHRENHEIT)
