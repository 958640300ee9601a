import numpy as np
import pandas as pd
import pytest

from seaglass import InputError
from seaglass.data.example import COLUMNS, example_cohort
from seaglass.models.supervised import Problem
from seaglass.settings import Columns, ReadOptions

TABLE = example_cohort(200)
ILL = TABLE.deteriorated == "yes"
MERCHANTS = np.random.default_rng(0).integers(1000, 2000, 4 * len(TABLE))
LARGE = pd.concat(
    [TABLE.assign(patient=TABLE.patient + 200 * n) for n in range(4)], ignore_index=True
)


def schema_of(table, **columns):
    return Problem.of(table, Columns(**COLUMNS.model_dump() | columns)).schema


def feature(schema, name):
    return next(each for each in schema.features if each.name == name)


@pytest.mark.parametrize(
    ("name", "cells", "columns"),
    [
        ("payee", [f"m{code}" for code in MERCHANTS], {}),
        ("merchant_code", MERCHANTS, {}),
        ("payee", MERCHANTS, {"categorical": ["payee"]}),
    ],
)
def test_a_thousand_codes_are_a_category_of_the_commonest(name, cells, columns):
    table = LARGE.assign(**{name: cells})
    table.loc[:99, name] = cells[0]
    schema = schema_of(table, **columns)
    levels = feature(schema, name).levels
    assert (len(levels), levels[0]) == (200, str(cells[0]))
    rare = table[~table[name].astype(str).isin(levels)].head(1)
    x = schema.encode(schema.read(rare, ReadOptions())).x
    assert not x[:, np.equal(schema.sources, name)].any()


def test_numbers_that_could_be_codes_are_named(caplog):
    schema = schema_of(LARGE.assign(payee=MERCHANTS, platelets=(LARGE.heart_rate * 10).round()))
    assert feature(schema, "payee").kind == "number"
    assert "'payee'" in caplog.text and "'platelets'" not in caplog.text


@pytest.mark.parametrize(
    "cells",
    [
        "row " + LARGE.index.astype(str),
        "row " + (LARGE.index % 7000).astype(str),
        "person " + (LARGE.patient % 700).astype(str),
        (pd.Timestamp("2020-01-01") + pd.to_timedelta(MERCHANTS, "D")).astype(str),
    ],
)
def test_ids_and_dates_are_no_category(cells):
    with pytest.raises(InputError, match=r"'extra'.*looks like an id"):
        schema_of(LARGE.assign(extra=cells))


@pytest.mark.parametrize(("variable", "value"), [("variable", "value"), ("what", "x")])
def test_an_events_table_is_recognised(variable, value):
    roles = ["patient", "hour", "deteriorated"]
    events = TABLE.drop(columns="ward").melt(roles, var_name=variable, value_name=value).dropna()
    with pytest.raises(InputError, match=f"`variable` to '{variable}' and `value` to '{value}'"):
        schema_of(events)
    assert len(schema_of(events, categorical=[variable]).features) == 2


def test_payments_with_a_code_and_a_value_are_a_long_table():
    table = TABLE.assign(code=(MERCHANTS[: len(TABLE)] % 5).astype(str), value=TABLE.heart_rate)
    assert feature(schema_of(table), "value").kind == "number"


@pytest.mark.parametrize(
    ("rare", "common", "columns", "positive"),
    [
        ("event", "no event", {}, "event"),
        ("no event", "event", {}, "event"),
        ("deteriorated", "stable", {}, "deteriorated"),
        ("worse", "stable", {}, "worse"),
        ("no", "yes", {}, "yes"),
        (0, 1, {}, "1"),
        (0, 1, {"positive": 0}, "0"),
        ("deteriorated", "stable", {"positive": "Stable"}, "stable"),
    ],
)
def test_the_positive_class(rare, common, columns, positive):
    table = TABLE.assign(deteriorated=np.where(TABLE.patient % 4 == 0, rare, common))
    label = schema_of(table, **columns).label
    assert label.outputs == [positive]
    assert (label.encode(table.deteriorated) == (table.deteriorated.astype(str) == positive)).all()


@pytest.mark.parametrize(
    ("changes", "columns", "message"),
    [
        ({}, {"positive": "maybe"}, r"the classes are \['no', 'yes'\]"),
        ({"deteriorated": TABLE.patient % 3}, {"positive": "1"}, "Leave `positive` out"),
        ({"deteriorated": TABLE.patient % 11}, {}, "from 0 to 10. Set `task='regression'`"),
        ({"deteriorated": TABLE.patient == 7}, {}, "only 1 of 200 subjects"),
        ({"deteriorated": TABLE.index == 7}, {}, "only 1 of 200 subjects"),
        ({"deteriorated": TABLE.patient.mask(TABLE.patient < 4, -9999)}, {}, "is -9999 in"),
        ({"deteriorated": (1 * ILL).mask(TABLE.patient < 4, -9999)}, {}, "is -9999 in"),
        ({"outcome": np.where(ILL, "ICU", "home")}, {}, "'outcome' gives the label"),
        ({"outcome": (1 - ILL).where(TABLE.hour == 12)}, {}, "'outcome' gives the label"),
        ({"transfer_day": TABLE.patient.where(ILL)}, {}, "'transfer_day' gives the label"),
        ({"deteriorated": TABLE.lactate + 0.0}, {}, "'lactate' gives the label"),
    ],
)
def test_a_label_that_would_mislead_is_refused(changes, columns, message):
    with pytest.raises(InputError, match=message):
        schema_of(TABLE.assign(**changes), **columns)


def test_a_score_trains_once_its_task_is_given():
    table = TABLE.assign(deteriorated=TABLE.patient % 11)
    assert len(schema_of(table, task="multiclass").label.classes) == 11


def test_a_few_positives_are_named(caplog):
    schema_of(TABLE.assign(deteriorated=TABLE.patient <= 5))
    assert "only 5 of 200 subjects" in caplog.text


def test_a_label_that_is_a_column_in_other_units_is_named(caplog):
    schema_of(TABLE.assign(deteriorated=TABLE.temperature * 1.8 + 32))
    assert "is column 'temperature' in other units" in caplog.text


def test_every_row_twice_is_refused_and_a_few_repeats_are_not():
    with pytest.raises(InputError, match="more than once"):
        schema_of(pd.concat([TABLE, TABLE]))
    assert schema_of(pd.concat([TABLE, TABLE.head(50)])).label.task == "binary"
