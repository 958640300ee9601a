"""Private runs on events, static facts, bins and horizons."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import seaglass
from seaglass import InputError
from seaglass.privacy.inputs.sources import read_private, read_public
from seaglass.settings import Design, ReadOptions, Recorded
from tests.privacy.records import recorded

EVENTS, FACTS = recorded(6)
PUBLIC, PUBLIC_FACTS = recorded(30, "p", seed=1)
STATIC = pd.concat([FACTS, PUBLIC_FACTS], ignore_index=True)
ROLES = {"subject": "stay", "time": "hour", "variable": "variable", "unit": "patient"}
LABEL = ROLES | {"label": "died", "ignore": ["onset"]}
HORIZON = ROLES | {"event_time": "onset", "horizon": 3, "every": 2, "ignore": ["died"]}
SCHEMA = {
    "numbers": {"pulse": [60, 100], "weight": [55, 95]},
    "categories": {"rhythm": ["sinus", "af"], "sex": ["F", "M"]},
    "occurrences": ["xray"],
}
MEDS = pd.DataFrame(
    [
        (1, None, "GENDER//F", None),
        (1, "1980-01-01", "MEDS_BIRTH", None),
        (1, "2020-01-01 08:00", "HR", 80),
        (1, "2020-01-01 08:30", "HR", 90),
        (1, "2020-03-01 08:00", "HR", 100),
        (1, "2020-03-05 08:00", "MEDS_DEATH", None),
        (1, "2020-03-06 08:00", "HR", 0),
    ],
    columns=["subject_id", "time", "code", "numeric_value"],
)
MEDS_ROLES = {"subject": "subject_id", "time": "time", "event_time": "MEDS_DEATH"}
MEDS_ROLES |= {"horizon": "30d", "every": "1h"}
MEDS_SCHEMA = {
    "numbers": {"HR": [60, 100], "age from MEDS_BIRTH": [20, 60]},
    "occurrences": ["GENDER//F"],
    "untimed": ["GENDER//F"],
}


def known(roles, private=EVENTS, static=STATIC, **sources):
    sources = {"schema": None, "public": None, "test": None} | sources
    given = Recorded(**roles)
    return read_public(
        given, Design(), ReadOptions(), private=private, unit=given.unit, static=static, **sources
    )


def same(one, other):
    for part in ("x", "y", "lengths"):
        np.testing.assert_array_equal(getattr(one, part), getattr(other, part))


@pytest.fixture(scope="module", params=["label", "horizon", "schema"])
def public(request):
    if request.param == "schema":
        return known(HORIZON, schema=SCHEMA)
    return known({"label": LABEL, "horizon": HORIZON}[request.param], public=PUBLIC)


@pytest.fixture(scope="module")
def alone(public):
    return read_private(EVENTS, public, "patient", FACTS)


def test_private_records_are_shaped_as_plain_ones(public, alone, tmp_path):
    schema = public.schema
    assert {each.name for each in schema.features} == {"pulse", "rhythm", "xray", "weight", "sex"}
    long = schema.shaping.apply(EVENTS, FACTS, ReadOptions(), labelled=True)
    plain = schema.encode(schema.read(long, ReadOptions(), labelled=True))
    same(alone.sequences, plain)
    assert alone.size == 3

    EVENTS.to_csv(tmp_path / "events.csv", index=False)
    STATIC.to_csv(tmp_path / "static.csv", index=False)
    files = read_private(tmp_path / "events.csv", public, "patient", tmp_path / "static.csv")
    same(files.sequences, plain)
    assert read_private(EVENTS[:0], public, "patient", FACTS).size == 0
    assert read_private(EVENTS, public, "patient", FACTS[:0]).size == 0


JUNK = [None, "x", "inf", 1e300, -1e29, "1,234", "2020-01-01", 7, 1, 0.1, True, "pulse", "af", [1]]
JUNK += [pd.Timestamp("2020-01-01", tz="UTC"), "rhythm", "23:00"]


def junk(table):
    cells = [st.sampled_from(["new", "newer", None])] + [st.sampled_from(JUNK)] * (
        table.shape[1] - 1
    )
    rows = st.lists(st.tuples(*cells), min_size=1, max_size=4)
    return rows.map(lambda rows: pd.DataFrame(rows, columns=table.columns, dtype=object))


@settings(max_examples=6)
@given(junk(EVENTS), junk(FACTS), st.booleans())
def test_no_unit_changes_how_another_is_shaped(public, alone, events, facts, fits):
    if fits:
        facts = FACTS[:1].assign(stay="new", patient="another")
    events = pd.concat([events, EVENTS, EVENTS[:9].assign(stay="new")], ignore_index=True)
    data = read_private(events, public, "patient", pd.concat([facts, FACTS], ignore_index=True))
    assert np.isfinite(data.sequences.x).all()
    same(data.take(np.isin(data.units, alone.units)).sequences, alone.sequences)


def test_units_that_share_an_id_are_shaped_apart(public, alone):
    events = EVENTS.merge(FACTS[["stay", "patient"]])
    other = events[:9].assign(patient="another", hour=lambda rows: rows.hour - 0.7)
    facts = pd.concat([FACTS, FACTS[:1].assign(patient="another", weight=1)])
    data = read_private(pd.concat([events, other]), public, "patient", facts)
    assert data.size == 4
    same(data.take(data.units != "another").sequences, alone.sequences)


def test_a_subject_whose_outcome_is_unclear_is_left_out_silently(caplog):
    public = known(HORIZON, schema=SCHEMA)
    facts = pd.concat([FACTS, FACTS[:1].assign(onset=99), FACTS[4:]]).astype({"onset": object})
    facts.loc[facts.stay == "s3", "onset"] = "soon"
    facts.loc[facts.stay == "s2", "onset"] = "NA"
    data = read_private(EVENTS, public, "patient", facts)
    assert data.units.tolist() == ["of s0", "of s1", "of s2", "of s2"]
    assert not caplog.records


@pytest.mark.parametrize("saved", [False, True])
def test_private_rows_of_static_reach_nothing_public(saved, tmp_path):
    def seen(static):
        if saved:
            static.to_csv(tmp_path / "static.csv", index=False)
        found = known(LABEL, static=tmp_path / "static.csv" if saved else static, test=PUBLIC)
        return found.schema, found.options, found.note, found.test.x.tolist(), found.test.y.tolist()

    odd = FACTS.assign(weight=["1,5", None, "x", 1e9, True, 3], sex="secret", died="maybe")
    assert seen(pd.concat([odd, FACTS, PUBLIC_FACTS])) == seen(PUBLIC_FACTS)


def test_a_public_id_cannot_fetch_a_private_row():
    with pytest.raises(InputError, match="ids of their own"):
        known(LABEL, public=recorded(4, seed=1)[0])


def test_meds_needs_only_a_schema():
    public = known(MEDS_ROLES, MEDS, None, schema=MEDS_SCHEMA)
    found = read_private(MEDS, public, None).sequences
    assert found.y.tolist() == [0, 0, 1]
    np.testing.assert_allclose(np.sinh(found.x[:, 0]), [0, 1, 2], atol=1e-6)
    np.testing.assert_allclose(np.sinh(found.x[:, 2]), 0, atol=0.02)
    assert (found.x[:, 4] > 0).all()
    assert read_private(MEDS.assign(time=range(7)), public, None).size == 0


def test_no_setting_is_lost_on_a_declared_schema():
    schema = SCHEMA | {"label": {"per": "subject", "classes": [0, 1]}}
    assert known(LABEL | {"positive": 0}, schema=schema).schema.label.outputs == ["0"]
    with pytest.raises(InputError, match="0 or 1 at each step"):
        known(HORIZON, schema=schema)
    fewer = known(HORIZON | {"ignore": ["pulse", "sex"]}, schema=SCHEMA).schema
    assert set(fewer.sources) == {"weight", "xray", "rhythm"}
    with pytest.raises(InputError, match="another role"):
        known(HORIZON, schema={"numbers": {"onset": [0, 9]}})
    with pytest.raises(InputError, match="most_variables"):
        known(HORIZON | {"most_variables": 2}, schema=SCHEMA)


@pytest.mark.parametrize(
    "method", [{"epochs": 1}, {"method": "pate", "teachers": 2}], ids=["dp-sgd", "pate"]
)
def test_a_private_model_predicts_from_raw_events(method, tmp_path):
    events, facts = recorded(80)
    static = pd.concat([facts, PUBLIC_FACTS])
    model = seaglass.train(events, **HORIZON, static=static, public=PUBLIC, epsilon=20, **method)
    assert model.guarantee.unit == "patient"
    model.save(tmp_path)
    predicted = seaglass.Model.load(tmp_path).predict(EVENTS, static=FACTS)
    assert set(predicted.subject) == set(EVENTS.stay)
    pd.testing.assert_frame_equal(predicted, model.predict(EVENTS, static=FACTS))
