"""Games and occlusion on tables with gaps, against enumeration and against editing the table."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from seaglass import InputError, explain, instance_importance, limits
from seaglass.attribution import deletions
from tests.attribution import twins, zoo

_ = np.nan
TABLES = np.array(
    [
        [[1.0, _, 0.7], [_, _, 0.7], [_, -1.5, 0.7], [2.0, _, 0.7], [_, _, 0.7]],
        [[_, 0.5, -1.0], [-2.0, _, -1.0], [_, 1.0, -1.0], [_, _, _], [_, _, _]],
    ]
)
LENGTHS, UNMEASURED = [5, 3], [0.3, -0.2, 0.1]
MODULES = ["gru", "last state", "running sum"]


def arguments(tables, told=True):
    features = tables.shape[2]
    given = {
        "x": np.array([twins.filled(table, UNMEASURED[:features]) for table in tables]),
        "groups": {f"f{n}": [2 * n, 2 * n + 1] for n in range(features)},
        "status": np.array([twins.status_of(table) for table in tables]),
    }
    nothing = twins.filled(np.full((1, features), _), UNMEASURED[:features])[0]
    return given | ({"flags": range(1, 2 * features, 2), "unmeasured": nothing} if told else {})


def predict(module, table, step=-1):
    return twins.forward(module, twins.filled(table, UNMEASURED[: table.shape[1]])[None], step)[0]


def by_name(e, subject):
    """The rows of a subject's attributions, by the names that `measurement_owners` gives."""
    table = e.to_tables()[0].query("subject == @subject")
    found = {}
    for (step, feature), rows in table.groupby(["step", "feature"], dropna=False):
        found[None if pd.isna(step) else step, None if pd.isna(feature) else int(feature[1])] = rows
    return found


def close(actual, expected):
    assert_allclose(actual, np.reshape(expected, np.shape(actual)), atol=2e-5, rtol=0)


@pytest.mark.parametrize("max_steps", [None, 2])
@pytest.mark.parametrize("constant", [[], [2]])
@pytest.mark.parametrize("players", ["cells", "steps"])
@pytest.mark.parametrize("name", [*MODULES, "bidirectional"])
def test_a_measurement_owns_its_copies(name, players, constant, max_steps):
    module, given = zoo.build(name, 6), arguments(TABLES)
    options = {"players": players, "constant": constant, "max_steps": max_steps}
    e = explain(module, lengths=LENGTHS, reference=np.full(6, 0.5), **options, **given)
    for subject, length in enumerate(LENGTHS):
        merged = length - (max_steps or length)
        names, owners = twins.measurement_owners(
            TABLES[subject, :length], players, constant, merged
        )
        rows = given["x"][subject, :length]
        values, empty, full = twins.game(module, rows, owners.repeat(2, axis=1), np.full(6, 0.5))
        found = by_name(e, subject)
        assert set(found) == set(names)
        close([found[name].shap for name in names], values)
        spread = e.values[subject].reshape(-1, 2).sum(axis=0) + e.static_values[subject].sum(axis=0)
        close(spread, full - empty)
        close(e.base[subject], empty)


def test_values_lie_in_the_measurements_own_cells_and_tables_give_their_spans():
    given = arguments(TABLES)
    options = {"lengths": LENGTHS, "players": "cells", "constant": ["f2"]}
    e = explain(zoo.build("gru", 6), **options, **given)
    assert np.argwhere(e.values[0, ..., 0]).tolist() == [[0, 0], [0, 1], [2, 1], [3, 0]]
    assert e.coalitions[0] == 2**5
    assert e.static_names == e.to_shap().feature_names[-1:] == ["f2"]
    spans = {
        name: rows[["status", "first_step", "last_step"]].iloc[0].tolist()
        for name, rows in by_name(e, 0).items()
    }
    assert spans[0, 0] == ["measured", 0, 2]
    assert spans[0, 1] == ["never measured", 0, 1]
    assert spans[2, 1] == ["measured", 2, 4]
    merged = by_name(explain(zoo.build("gru", 6), max_steps=2, **options, **given), 0)[None, None]
    assert merged[["first_step", "last_step"]].iloc[0].tolist() == [0, 2]
    carried = by_name(explain(zoo.build("gru", 6), **given), 0)[4, 1]
    assert carried[["status", "first_step"]].iloc[0].tolist() == ["carried forward", 2]


def test_a_feature_may_be_constant_for_one_subject_only():
    module, given = zoo.build("gru", 6), arguments(TABLES) | {"lengths": LENGTHS}
    marked = np.array([[False, False, True], [False] * 3])
    e = explain(module, players="cells", constant=marked, **given)
    for subject, constant in enumerate([[2], []]):
        alike = by_name(explain(module, players="cells", constant=constant, **given), subject)
        found = by_name(e, subject)
        assert set(found) == set(alike)
        close([found[name].shap for name in alike], [rows.shap for rows in alike.values()])


def test_troponin_drawn_once_is_blamed_at_the_hour_of_its_draw():
    table = np.column_stack([np.full(10, _), zoo.normal(10)])
    table[3, 0] = 4

    def risk(x):
        return x[:, -1, 0] + 0.01 * x[:, :, 2].mean(axis=1)

    cells, steps = (explain(risk, players=p, **arguments(table[None])) for p in ("cells", "steps"))
    close(cells.values[0, :, 0], 4 * (np.arange(10) == 3))
    assert steps.values[0].argmax() == 3
    assert_allclose(steps.importance.occlusion[0, 3], 4 - UNMEASURED[0], atol=0.01)


def test_only_measurements_count_towards_merging(monkeypatch):
    def mean(x):
        return x.mean(axis=(1, 2))

    monkeypatch.setattr(limits, "PLAYERS", 8)
    table = np.full((1, 300, 2), _)
    table[0, ::75] = 1 + np.arange(8).reshape(4, 2)
    options = {"players": "cells", "importance": False}
    assert (None, None) not in by_name(explain(mean, **options, **arguments(table)), 0)
    table[0, -1, 0] = 9
    found = by_name(explain(mean, **options, **arguments(table)), 0)
    assert len(found) == 1 + 7
    assert found[None, None].last_step.item() == 0


@pytest.mark.parametrize("name", MODULES)
def test_history_is_what_real_earlier_rows_add_over_reference_rows(name):
    module, x = zoo.build(name, 3), zoo.normal(2, 6, 3)
    own = zoo.normal(2, 1, 3, seed=1)
    x[0, :5] = own[0]
    e = explain(module, x, reference=own)
    close(e.history[0], np.zeros((6, 2)))
    assert np.abs(e.history[1, 1:]).min() > 1e-4
    for step in (2, 5):
        close(e.base[:, step], explain(module, x, None, "steps", own, step=step).base)


def test_the_base_keeps_the_fixed_arrays_real():
    def timed(x, hours, age):
        return (x.sum(axis=2) + hours).cumsum(axis=1) + age[:, None]

    hours, given = np.array([[1.0, 2, 3], [4, 5, 6]]), {"static": {"age": [7.0, 8]}}
    e = explain(timed, zoo.normal(2, 3, 2), fixed={"hours": hours}, **given)
    close(e.base, hours.cumsum(axis=1))


def sparse(subjects, steps, share):
    values = zoo.normal(subjects, steps, 3)
    return np.where(np.random.default_rng(1).random(values.shape) < share, values, _)


@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize("name", [*MODULES, "bidirectional"])
def test_occlusion_equals_deleting_the_row_from_the_table(name, told):
    module, tables, lengths = zoo.build(name, 6), sparse(8, 6, 0.4), [6, 5, 2, 6, 3, 6, 4, 6]
    found = instance_importance(module, lengths=lengths, **arguments(tables, told)).occlusion
    for subject, length in enumerate(lengths):
        table = tables[subject, :length]
        without = [predict(module, np.delete(table, step, axis=0)) for step in range(length)]
        close(found[subject, :length], predict(module, table) - without)


def test_a_deletion_is_followed_as_long_as_its_copies_last(monkeypatch):
    module, tables = zoo.build("gru", 6, gain=1), sparse(1, 100, 0.5)
    tables[0, 3:, 0], tables[0, 2, 0] = _, 3
    monkeypatch.delattr(deletions.Deletions, "from_rows")  # so the carried states must do
    found = explain(module, players="features", **arguments(tables)).importance.occlusion[0]
    without = [predict(module, np.delete(tables[0], step, axis=0)) for step in range(100)]
    close(found, predict(module, tables[0]) - without)
    assert np.abs(found[2]).max() > 1e-2


@pytest.mark.parametrize("players", ["step-features", "features", "cells"])
@pytest.mark.parametrize("name", MODULES)
def test_with_a_step_everything_is_about_that_prediction(name, players):
    module, given = zoo.build(name, 6), arguments(TABLES) | {"players": players, "scale": 1}
    chosen = explain(module, lengths=LENGTHS, step=[2, -2], **given)
    cut = explain(module, lengths=[3, 2], step=-1, **given)
    for ours, theirs in zip(chosen.to_tables(), cut.to_tables(), strict=True):
        pd.testing.assert_frame_equal(ours, theirs, atol=1e-5)
    assert not chosen.importance.importance[0, 3:].any()
    close(chosen.cells_game(np.array([1])).prediction, predict(module, TABLES[1, :2]))


def test_occlusion_is_against_the_step_of_a_model_that_looks_ahead():
    module, table = zoo.build("bidirectional", 6), TABLES[0]
    e = explain(module, players="steps", step=2, **arguments(table[None]))
    without = [predict(module, np.delete(table, step, axis=0), 1) for step in range(3)]
    close(e.importance.occlusion[0, :3], predict(module, table, 2) - without)
    assert np.isnan(e.importance.importance[0, 3:]).all()


@pytest.mark.parametrize("max_steps", [None, 1])
@pytest.mark.parametrize("players", ["cells", "steps", "features"])
@pytest.mark.parametrize("name", MODULES)
def test_a_change_is_shared_among_the_measurements_in_between(name, players, max_steps):
    module, tables, since, step = zoo.build(name, 6), TABLES.copy(), [1, 0], [3, 2]
    tables[0, 3, 2] = tables[1, 1:, 2] = _  # then no column is measured twice in between
    options = {"since": since, "step": step, "max_steps": max_steps}
    e = explain(module, lengths=LENGTHS, players=players, **options, **arguments(tables))
    steps = e.to_tables()[1].dropna(subset="base")
    for subject, (a, b) in enumerate(zip(since, step, strict=True)):
        table, cells = tables[subject, : b + 1], {}
        for at, feature in np.argwhere(~np.isnan(table)):
            key = {"cells": (at, feature), "steps": (at, None), "features": (None, feature)}[
                players
            ]
            key = (None, None) if max_steps and players != "features" and at < b else key
            if at > a:
                cells.setdefault(key, []).append((at, feature))
        played = []
        for coalition in twins.all_coalitions(len(cells)):
            left = table.copy()
            for present, own in zip(coalition, cells.values(), strict=True):
                if not present:
                    left[tuple(zip(*own, strict=True))] = _
            played.append(predict(module, left))
        found = by_name(e, subject)
        assert players == "features" or set(found) == set(cells)
        close([found[key].shap for key in cells], twins.shapley(np.array(played)))
        row = steps[steps.subject == subject]
        close(row.base, played[0])
        close(row.prediction, played[-1])
        close(row.time_passing, played[0] - predict(module, table[: a + 1]))
        assert set(row.since_step) == {a}


def test_in_a_change_an_absent_measurement_leaves_its_column_as_it_was_at_the_start():
    table = np.array([[[1.0], [5], [3]]])
    e = explain(lambda x: x[:, -1, 0], players="cells", since=0, **arguments(table))
    close(e.values, [0, 0, 2])


def test_in_a_change_a_column_whose_gaps_are_nan_is_not_carried():
    x = np.array([[1.0, 2, _, 5]])
    e = explain(lambda x: np.nansum(x, axis=1), x, players="cells", reference=_, since=1)
    close(e.values, [0, 0, 0, 5])
    close(e.time_passing, 0)


def test_static_facts_explain_no_change_and_nor_does_an_empty_span():
    def model(x, age):
        return x.sum(axis=(1, 2)) * age

    given = arguments(TABLES) | {"static": {"age": [2.0, 3]}, "constant": [2], "lengths": LENGTHS}
    e = explain(model, players="cells", since=[1, 2], **given)
    table = e.to_tables()[0]
    assert table[["subject", "step", "feature"]].to_numpy().tolist() == [[0, 2, "f1"], [0, 3, "f0"]]
    close(e.prediction - e.base, [table.shap.sum(), 0])
    close(e.time_passing[1], 0)
    assert explain(model, players="cells", since=-1, **given).to_tables()[0].empty


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("gru", {"since": 1, "players": "step-features"}, "no change `since`.*sequence game"),
        ("gru", {"since": 2, "step": [3, 1]}, "position 1, `since` is step 2"),
        ("gru", {"since": 3}, "position 1 has 3 steps, so no step 3"),
        ("gru", {"step": [1, 1, 1]}, "`step` must be a whole number, or one for each of 2"),
        ("gru", {"step": 0.5}, "`step` must be a whole number"),
        ("gru", {"constant": ["age"]}, "`constant` holds 'age'"),
        ("gru", {"flags": [6]}, "`flags` holds 6.*0 to 5"),
        ("gru", {"unmeasured": [0, 0]}, r"`unmeasured`.*\(6,\)"),
        ("bidirectional", {"since": 1}, "Leave `since` out"),
    ],
)
def test_what_cannot_be_explained_is_refused(name, options, message):
    given = arguments(TABLES) | {"lengths": LENGTHS, "players": "cells"}
    with pytest.raises(InputError, match=message):
        explain(zoo.build(name, 6), **given | options)
