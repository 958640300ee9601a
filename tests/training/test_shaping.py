"""Events, static facts, bins and horizons become the long table that a slow loop would make."""

import json
import math

import numpy as np
import pandas as pd
import pytest

import seaglass
from seaglass.data.periods import TEST, TRAIN, VALIDATION
from seaglass.data.recorded import shape
from seaglass.models.supervised import Problem
from seaglass.settings import ReadOptions, Recorded, Supervised
from tests.training.meds import meds_events, write_meds

OPTIONS = ReadOptions()
EVENTS = {"subject": "id", "time": "t", "variable": "code"}
MEDS = {"subject": "subject_id", "time": "time", "event_time": "MEDS_DEATH", "horizon": "20d"}


def random_events(seed, count=400, subjects=12):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "id": rng.integers(subjects, size=count),
            "t": rng.integers(3, 60, count),
            "code": rng.choice(["hr", "bp", "visit", "rhythm"], count),
            "value": rng.normal(size=count).round(2).astype(object),
        }
    )
    table.loc[table.code == "rhythm", "value"] = rng.choice(["af", "sinus"], count)[
        table.code == "rhythm"
    ]
    table.loc[(table.code == "visit") | (rng.random(count) < 0.1), "value"] = None
    died = np.where(np.arange(subjects) % 2, rng.integers(20, 70, subjects), np.nan)
    return table, pd.DataFrame(
        {"id": range(subjects), "died": died, "end": 65, "age": rng.random(subjects)}
    )


def slow_rows(table, static, every, horizon):
    rows = {}
    for subject, died, end, age in static.itertuples(index=False):
        own = table[table.id == subject].sort_values("t", kind="stable")
        for _, t, code, value in own.itertuples(index=False):
            if every:
                t = own.t.min() + math.ceil((t - own.t.min()) / every) * every
            if t >= died:
                continue
            row = rows.setdefault((subject, t), {"id": subject, "t": t, "age": age})
            if died <= t + horizon:
                row["label"] = 1
            elif not np.isnan(died) or end >= t + horizon:
                row["label"] = 0
            if code == "visit" or value is not None:
                row[code] = 1 if code == "visit" else str(value)
    return pd.DataFrame(rows.values())


def shaped_events(table, static, every):
    outcome = {"event_time": "died", "end_time": "end", "horizon": 15}
    return shape(table, Recorded(**EVENTS, **outcome, every=every), OPTIONS, static)


@pytest.mark.parametrize("every", [None, 1, 7, 2.5])
def test_the_long_table_is_that_of_a_loop_over_the_events(every):
    for seed in range(3):
        table, static = random_events(seed)
        shaped, slow = shaped_events(table, static, every), slow_rows(table, static, every, 15)
        fast = shaped.table.partitions[0].rename(columns={"died within 15": "label"})
        assert slow.label.hasnans
        pd.testing.assert_frame_equal(fast[slow.columns], slow, check_dtype=False)
        assert set(shaped.columns.ignore) == {"died", "end"}


@pytest.mark.parametrize("every", [None, 7, 2.5])
def test_no_row_depends_on_a_later_event_or_on_another_subject(every):
    for seed in range(3):
        table, static = random_events(seed)
        shaped = shaped_events(table, static, every)
        features = ["id", "t", "hr", "bp", "visit", "rhythm", "age"]
        for subject, t in (
            shaped.table.partitions[0].sample(4, random_state=seed)[["id", "t"]].to_numpy()
        ):
            known = table[(table.id == subject) & (table.t <= t)]
            then = shaped.shaping.apply(known, static[["id", "age"]], OPTIONS)
            whole = (
                shaped.table.partitions[0]
                .query("id == @subject and t <= @t")
                .reset_index(drop=True)
            )
            pd.testing.assert_frame_equal(then[features], whole[features], check_dtype=False)


def test_silent_shaping_gives_the_same_rows_whatever_others_have_recorded(caplog):
    table, static = random_events(0)
    shaped = shaped_events(table, static, 7)
    junk = pd.DataFrame({"id": [98, 99, None], "t": ["soon", 1, 2], "code": ["hr", None, "new"]})
    twice = pd.DataFrame({"id": 99, "died": ["never", 4]})
    dirty = pd.concat([table, junk]), pd.concat([static, twice])
    silent = shaped.shaping.apply(*dirty, OPTIONS, labelled=True, silent=True)
    columns = ["t", "hr", "visit", "age", "died within 15"]
    pd.testing.assert_frame_equal(
        silent[silent.id != 99][columns], shaped.table.partitions[0][columns], check_dtype=False
    )
    assert not caplog.records
    for few in (junk[:0], junk[:1], junk[2:]):
        assert shaped.shaping.apply(few, static[:0], OPTIONS, labelled=True, silent=True).empty


def test_a_meds_folder_trains_a_model_that_remembers_its_shaping(tmp_path):
    events = meds_events()
    folder = write_meds(events, tmp_path / "meds")
    trained = seaglass.train(folder, **MEDS, most_variables=5, epochs=15, learning_rate=0.02)
    features = {feature.name for feature in trained.schema.features}
    assert features == {"LAB//lactate", "RHYTHM", "ADMISSION", "GENDER//F", "GENDER//M", "age"}
    assert "60 are left out" in trained.summary
    assert trained.scores["test_auc"] > 0.9
    first = trained.long_table(events, OPTIONS).iloc[0]
    assert (first.age, first["GENDER//F"], first["GENDER//M"], first.time.year) == (60, 1, 0, 2150)

    trained.save(tmp_path / "model")
    assert json.loads((tmp_path / "model" / "model.json").read_text())["format"] == 2
    model = seaglass.Model.load(tmp_path / "model")
    before_death = events[~events.code.str.contains("DEATH|DIED")]
    pd.testing.assert_frame_equal(model.predict(before_death), trained.predict(folder))


def test_a_model_asks_for_its_static_facts_but_not_for_the_outcome(tmp_path):
    table, static = random_events(1, 1500, 40)
    table.to_csv(events := tmp_path / "events.csv", index=False)
    static.assign(died=static.died.notna()).to_csv(facts := tmp_path / "facts.csv", index=False)
    model = seaglass.train(
        events, **EVENTS, label="died", static=facts, ignore=["end", "bp"], every=10, epochs=1
    )
    assert [feature.name for feature in model.schema.features] == ["age", "hr", "rhythm", "visit"]
    pd.testing.assert_frame_equal(
        model.predict(table, static=static[["id", "age"]]), model.predict(events, static=facts)
    )
    with pytest.raises(seaglass.InputError, match=r"\['age'\]. Give them as `static`"):
        model.predict(table)


def test_the_stays_of_one_person_fall_in_one_part():
    table, static = random_events(2, 3000, 120)
    static = static.assign(died=static.died.notna(), person=static.id // 3)
    settings = Supervised(**EVENTS, label="died", unit="person")
    problem = Problem.read(table, settings, static=static)
    parts = pd.Series(problem.parts).groupby(problem.cohort.rows["id"] // 3)
    assert (parts.nunique() == 1).all()
    assert set(parts.first()) == {0, 1, 2}
    assert "person" not in problem.schema.sources
    with pytest.raises(seaglass.InputError, match="shares 1 of its 'person'"):
        Problem.read(table[table.id < 100], settings, table[table.id >= 100], static)


def test_censored_rows_stay_unlabelled_when_no_subject_changes_its_label():
    visits = pd.DataFrame({"id": np.repeat(range(20), 4), "t": [0, 1, 2, 3] * 20, "x": range(80)})
    visits["died"] = np.where(visits.id % 2, 4, np.nan)
    settings = Supervised(subject="id", time="t", event_time="died", end_time="end", horizon=4)
    problem = Problem.read(visits.assign(end=5), settings)
    y = problem.schema.encode(problem.cohort).y
    np.testing.assert_array_equal(y[:8], [0, 0, np.nan, np.nan, 1, 1, 1, 1])


def test_in_time_no_label_looks_ahead_into_a_later_part():
    table, static = random_events(3, 3000, 60)
    problem = Problem.read(
        table, Supervised(**EVENTS, event_time="died", horizon=4, split="time"), static=static
    )
    times = problem.cohort.rows["t"].groupby(problem.parts)
    first, last = times.min(), times.max()
    assert (last[TRAIN] + 4, last[VALIDATION] + 4) == (first[VALIDATION], first[TEST])
    labels = problem.cohort.rows["died within 4"][problem.parts == TRAIN]
    assert np.isfinite(problem.train.y).sum() == labels.count()


def test_dates_written_as_numbers_take_no_span():
    visits = pd.DataFrame({"id": 1, "t": [20240131, 20240201], "x": 1, "y": [0, 1]})
    with pytest.raises(seaglass.InputError, match="dates written as numbers"):
        seaglass.train(visits, subject="id", time="t", label="y", every=7)


@pytest.mark.parametrize(
    ("settings", "change", "message"),
    [
        ({"every": "1h"}, None, "holds numbers, whose unit is not known"),
        ({"every": "0"}, None, "no span of time"),
        ({"horizon": "1m"}, None, "no span of time"),
        ({"horizon": 500}, None, "No row is followed for 500"),
        ({"event_time": "death"}, None, "neither a column nor a variable"),
        ({"label": "age"}, None, "not both"),
        ({"horizon": None}, None, "Say what to predict"),
        ({"ignore": ["nothing"]}, None, "no column 'nothing'"),
        ({"unit": "age", "split": "time"}, None, "would part the rows of one `unit`"),
        ({}, lambda s: pd.concat([s, s.assign(age=3)]), "several rows for the subject '0'"),
        ({}, lambda s: s.assign(id=s.id + 100), "none of the table's subjects"),
        ({}, lambda s: s.assign(hr=1), "Both the table and `static` have 'hr'"),
        ({}, lambda s: s.assign(died="2020-01-31"), "holds dates, but 't' holds numbers"),
    ],
)
def test_bad_input_is_refused_with_its_cause(settings, change, message):
    table, static = random_events(0)
    given = EVENTS | {"event_time": "died", "horizon": 15, "ignore": ["end"]} | settings
    with pytest.raises(seaglass.InputError, match=message):
        seaglass.train(table, static=change(static) if change else static, **given)


@pytest.mark.parametrize("setting", [{"value": "x"}, {"most_variables": 1}], ids=str)
@pytest.mark.parametrize("private", [False, True])
def test_settings_for_events_are_refused_on_a_long_table(setting, private):
    visits = pd.DataFrame({"id": 1, "t": [1, 2], "x": 1, "y": [0, 1]})
    privacy = {"epsilon": 1, "public": visits.assign(id=2)} if private else {}
    with pytest.raises(seaglass.InputError, match=f"`{next(iter(setting))}` is for an events"):
        seaglass.train(visits, subject="id", time="t", label="y", **setting, **privacy)
