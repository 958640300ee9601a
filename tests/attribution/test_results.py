"""Tables, shap's plots and the report."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import shap
from numpy.testing import assert_allclose

from seaglass import InputError, explain
from tests.attribution import zoo

GAMES = ["step-features", "features", "steps", "cells"]
X, LENGTHS = zoo.normal(2, 4, 3), [4, 2]
HOURS = pd.date_range("2024-01-01", periods=8, freq="h", tz="Europe/Lisbon")
RAW = np.stack([100 * X[..., 0].astype(object), np.full((2, 4), "icu", object)], axis=2)
LABELS = {
    "groups": {"pulse": [0], "ward": [1, 2]},
    "outputs": ["died", "lived"],
    "ids": ["007", "008"],
    "times": HOURS.to_numpy().reshape(2, 4),
    "raw": RAW,
    "status": np.broadcast_to(["measured", "carried forward"], RAW.shape),
}


@pytest.mark.parametrize("name", ["gru", "last state"])
@pytest.mark.parametrize("players", GAMES)
def test_tables_add_up(players, name):
    e = explain(zoo.build(name, 3), X, LENGTHS, players, max_steps=2, **LABELS)
    attributions, steps = e.to_tables()
    keys = ["subject", "output", *["step"] * (players == "step-features")]
    explained = steps.dropna(subset="base").set_index(keys).sort_index()
    assert len(explained) == (12 if players == "step-features" else 4)
    total = attributions.groupby(keys).shap.sum() + explained.base + explained.history.fillna(0)
    assert_allclose(total, explained.prediction, atol=1e-6)
    assert len(steps) == steps.importance.count() == 12
    assert steps.prediction.count() == (12 if name == "gru" else len(explained))


def test_tables_show_the_users_own_labels():
    e = explain(zoo.build("gru", 3), X, LENGTHS, **LABELS)
    table = e.to_tables()[0].set_index(["subject", "step", "feature", "output"])
    pulse, ward = table.loc["008", 1, "pulse", "lived"], table.loc["008", 1, "ward", "died"]
    assert (pulse.time, pulse.value, pulse.status) == (HOURS[5], RAW[1, 1, 0], "measured")
    assert (pulse.shap, ward.shap) == (e.values[1, 1, 0, 1], e.values[1, 1, 1, 0])
    assert (ward.level, ward.status) == ("icu", "carried forward")
    assert pd.isna([pulse.level, ward.value]).all()


def test_merged_steps_are_one_row():
    table, _ = explain(zoo.build("gru", 3), X, LENGTHS, "cells", max_steps=2).to_tables()
    merged = table[table.step.isna()]
    assert merged.subject.tolist() == [0, 0]
    assert merged[["time", "feature", "value"]].isna().all(axis=None)
    assert set(table[table.subject == 0].step.dropna()) == {2, 3}


def test_column_types_do_not_depend_on_the_game_or_the_data():
    module = zoo.build("gru", 3)
    tables = [explain(module, X, LENGTHS, players, max_steps=2).to_tables() for players in GAMES]
    tables.append(explain(module, X, **LABELS | {"ids": None, "times": None}).to_tables())
    for kind in zip(*tables, strict=True):
        assert len({pa.Schema.from_pandas(table).remove_metadata() for table in kind}) == 1


@pytest.mark.parametrize("players", GAMES)
def test_shaps_plots_take_it(players):
    plt.switch_backend("agg")
    e = explain(zoo.build("gru", 3), X, LENGTHS, players, **LABELS)
    converted = e.to_shap()[:, :, 1]
    last = e.prediction[-1, 1, 1] if players == "step-features" else e.prediction[-1, 1]
    assert_allclose(converted.base_values[-1] + converted.values[-1].sum(), last, atol=1e-6)
    for plot, shown in [("bar", converted), ("beeswarm", converted), ("waterfall", converted[0])]:
        getattr(shap.plots, plot)(shown, show=False)
        ticks = " ".join(tick.get_text() for tick in plt.gcf().axes[0].get_yticklabels())
        assert ("step 0" if players == "steps" else "pulse") in ticks
        plt.close("all")


def test_the_report_plays_the_cells_game(tmp_path):
    module = zoo.build("gru", 3)
    e = explain(module, X, LENGTHS, reference="mean", link="softmax", **LABELS)
    direct = explain(module, X, LENGTHS, "cells", "mean", link="softmax", **LABELS)
    assert_allclose(e.cells_game(np.array([1])).values, direct.values[1:], atol=1e-6)
    e.report(tmp_path / "report.html")
    assert "its mean over the explained rows" in (tmp_path / "report.html").read_text()
    e = explain(module, X, LENGTHS)
    module.head.bias.data[0] += 1
    with pytest.raises(InputError, match="has changed"):
        e.report(tmp_path / "stale.html")


def test_a_notebook_ranks_an_early_spike_above_the_last_rows_pulse():
    def risk(x):
        return x[..., 1].cumsum(axis=1) + 0.3 * x[..., 0]

    x = np.zeros((2, 8, 2))
    x[..., 0], x[:, 1, 1] = 1, 2
    shown = explain(risk, x, names=["pulse", "lactate"])._repr_html_()
    assert shown.index("lactate") < shown.index("pulse")


@pytest.mark.parametrize("options", [{}, {"players": "cells", "since": 0}])
def test_the_report_does_not_call_a_chosen_prediction_final(options, tmp_path):
    e = explain(zoo.build("gru", 3), X, step=2, **options)
    e.report(tmp_path / "report.html")
    assert "prediction at step 2" in (tmp_path / "report.html").read_text()
