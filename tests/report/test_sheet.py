import numpy as np
import pytest

from seaglass.report.sheet import sheets

WIDE = {"features": 14, "budget": 100}


def close(value):
    return pytest.approx(value, abs=1e-4)


def test_each_steps_pushes_are_the_tables_and_lead_from_base_to_prediction(tables):
    attributions, steps = tables(outputs=3, **WIDE)
    found = dict(sheets(attributions.sample(frac=1, random_state=0), steps[::-1]))
    assert len(found) == 7 * 3
    for row in steps.itertuples():
        start, end, pushes = found[row.subject, row.output].forces[row.step]
        own = attributions.query("subject == @row.subject & output == @row.output")
        own = own[own.step == row.step].sort_values("shap", key=abs, ascending=False)
        assert (start, end) == close((row.base, row.prediction))
        assert [push.label for push in pushes] == [*own.feature[:7], "7 others", "history"]
        expected = [*own.shap[:7], own.shap[7:].sum(), row.history]
        assert [push.shap for push in pushes] == close(expected)
        for side in (1, -1):
            arrows = [push for push in pushes if push.shap * side > 0]
            heads = [push.origin + push.shap for push in arrows]
            assert heads == close([end, *(push.origin for push in arrows)][:-1])


def test_the_bands_are_as_thick_as_their_values(tables):
    attributions, steps = tables(**WIDE)
    for (subject, _), sheet in sheets(attributions, steps):
        path = steps[steps.subject == subject]
        own = attributions[attributions.subject == subject]
        shap = own.pivot(index="step", columns="feature", values="shap")
        middle, _, bands, layers = sheet.timeline
        expected = shap[layers[:6]].assign(
            others=shap.drop(columns=layers[:6]).sum(axis=1), history=path.history.to_numpy()
        )
        drawn = dict.fromkeys(layers, 0)
        inner = {}
        for band in bands[::-1]:
            edge = np.array(band.edge)
            below = bool((edge - middle).sum() < 0)
            drawn[band.label] += inner.get(below, middle) - edge
            inner[below] = edge
        assert middle == close(list(path.prediction))
        for label in layers:
            np.testing.assert_allclose(drawn[label], expected[label], atol=1e-3)


@pytest.mark.parametrize("last_only", [False, True])
@pytest.mark.parametrize("players", ["features", "steps", "cells"])
def test_a_sequence_games_drivers_lead_from_base_to_prediction(tables, players, last_only):
    merging = {} if players == "features" else {"max_steps": 2}
    attributions, steps = tables(players, last_only=last_only, **merging)
    found = dict(sheets(attributions, steps))
    for row in steps.dropna(subset="base").itertuples():
        sheet = found[row.subject, row.output]
        assert sheet.steps[sheet.final] == row.step
        assert sheet.drivers[:2] == close((row.base, row.prediction))
        assert any(sheet.forces) == (players == "cells")
    labels = {push.label for push in found["007", "<low>"].drivers.pushes}
    if players == "steps":
        assert labels == {"2024-03-09", "2024-03-11", "earlier steps, merged"}
        assert found["007", "<low>"].steps == [4, 5]


def test_a_long_subjects_sheet_ends_at_the_explained_step(tables):
    attributions, steps = tables()
    sheet = dict(sheets(attributions, steps, longest=2))["007", "<low>"]
    assert (sheet.steps, sheet.times) == ([4, 5], ["2024-03-09", "2024-03-11"])
    assert sheet.forces[1].end == close(steps[steps.subject == "007"].prediction.iloc[-1])
