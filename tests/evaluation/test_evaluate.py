"""`model.evaluate` and its report, against the model's own predictions."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn import metrics as sk

import seaglass
from seaglass.evaluation.baselines import Baselines
from seaglass.evaluation.outcomes import outcomes_of
from seaglass.report.evaluation_wording import figure_of
from seaglass.settings import ReadOptions

HOSTILE = "<img src=x onerror=alert(1)> $a_$"


@pytest.fixture(scope="module")
def table():
    random, subjects = np.random.default_rng(0), 200
    x = random.normal(size=subjects).repeat(4)
    noisy = x + random.normal(size=subjects).repeat(4)
    return pd.DataFrame(
        {
            "id": [f"patient-{n}" for n in np.arange(subjects).repeat(4)],
            "hour": np.tile([0, 6, 12, 18], subjects),
            "x": x + random.normal(0, 0.3, len(x)),
            "ward": random.choice(["east", HOSTILE], subjects).repeat(4),
            "died": np.where(noisy > 0.5, "yes", "no"),
            "grade": np.array(["a", "b", "c"])[np.digitize(noisy, [-1, 1])],
            "level": x + random.normal(size=len(x)),
        }
    ).sample(frac=1, random_state=0)


def own(module=expit, **more):
    def prepare(table):
        return seaglass.Inputs(table[["x"]], sources=["x"])

    return seaglass.OwnModel(module=module, prepare=prepare, subject="id", time="hour", **more)


def value(result, score, **keys):
    wanted = {"model": "model", "group": "", "at": "", "output": "", "score": score} | keys
    rows = result.scores[(result.scores[list(wanted)] == pd.Series(wanted)).all(axis=1)]
    return rows["value"].item()


@pytest.fixture(scope="module")
def trained(table):
    columns = ["id", "hour", "x", "died"]
    return seaglass.train(table[columns], subject="id", time="hour", label="died", epochs=1)


def test_groups_and_times_are_scored_on_the_predictions(table, trained):
    result = trained.evaluate(table, by="ward", at=[7, 12])
    rows = trained.predict(table).merge(table, left_on=["subject", "time"], right_on=["id", "hour"])
    for keys, chosen in [
        ({}, "hour == 18"),
        ({"group": "east"}, "hour == 18 and ward == 'east'"),
        ({"at": "7"}, "hour == 6"),
        ({"at": "12"}, "hour == 12"),
    ]:
        part = rows.query(chosen)
        truth = part["died"] == "yes", part["prediction"]
        assert value(result, "auc", **keys) == pytest.approx(sk.roc_auc_score(*truth))
        assert value(result, "brier", **keys) == pytest.approx(sk.brier_score_loss(*truth))
    assert {"test_auprc", "test_brier"} <= set(trained.scores)
    renamed = trained.evaluate(table.rename(columns={"died": "dead"}), label="dead")
    assert renamed.metrics() == result.metrics()


def test_the_verdict_follows_the_paired_interval(table, trained):
    cohort = trained.schema.read(table, ReadOptions(), labelled=True)
    baselines = Baselines.fit(trained.schema, cohort, cohort.owners < 100)
    outcomes = outcomes_of(trained, cohort, cohort.owners >= 100, baselines)
    assert outcomes["subject"].nunique() == 100

    def verdict(risk):
        changed = outcomes.assign(**{"model:0": risk})
        return seaglass.Evaluation.of(changed, trained.schema.label).sentences()[0]

    linear = outcomes["linear:0"].fillna(0.5)
    assert re.search(r"no better than a linear model.*is better than a constant", verdict(linear))
    assert re.search(r"worse than a constant .*, a linear .* and boosted", verdict(1 - linear))
    assert "no better" not in verdict(outcomes["label"])


def three_classes(x):
    return softmax(x * np.array([-2, 0, 2]), axis=-1)


@pytest.mark.parametrize("label", ["died", "grade", "level"])
def test_the_page_shows_the_predictions_scores_and_no_subject(label, table, browser, tmp_path):
    last = table[table["hour"] == 18]
    x = last["x"].to_numpy()
    model, more, expected = {
        "died": (own(), {"positive": "yes"}, sk.roc_auc_score(last["died"], x)),
        "grade": (
            own(three_classes, outputs=["a", "b", "c"]),
            {},
            sk.roc_auc_score(last["grade"], three_classes(x[:, None]), multi_class="ovr"),
        ),
        "level": (
            own(np.tanh),
            {},
            sk.root_mean_squared_error(table["level"], np.tanh(table["x"])),
        ),
    }[label]
    result = model.evaluate(table, label=label, by=["ward", "id"], **more)
    result.report(tmp_path / "report.html")
    page = browser.new_page()
    page.goto((tmp_path / "report.html").as_uri())
    shown = page.locator("table").first.locator("td").nth(1).inner_text()
    assert float(shown.split()[0]) == pytest.approx(expected, abs=6e-4)
    assert shown in page.locator("section p").first.inner_text()
    text = page.inner_text("body")
    assert HOSTILE in text and "patient-" not in text
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert "<img" not in result._repr_html_()


def test_a_percentage_is_rounded_as_its_share_is_in_the_table():
    ids = np.arange(400)
    table = pd.DataFrame({"id": ids, "hour": 0, "x": np.where(ids < 177, 1, -1), "y": ids % 2})
    result = own().evaluate(table, label="y", threshold=0.5)
    assert figure_of(value(result, "flagged")) == "0.443"
    assert "flags 44.3% of all cases" in " ".join(result.sentences())


def test_labels_of_one_class_are_said_to_leave_the_auc_undefined(table):
    result = own().evaluate(table.assign(died=0), label="died")
    assert "AUC is undefined" in result.sentences()[0]
    assert "auc" not in result.metrics() and "brier" in result.metrics()
    assert "<td>undefined</td>" in result.html()


def test_units_and_shared_dates_are_resampled_whole(table):
    def width(rows, **more):
        result = own(np.tanh).evaluate(rows, label="level", **more)
        return result.resampled, np.ptp(result.overall().loc["rmse", ["low", "high"]])

    copies = pd.concat(table.assign(person=table["id"], id=table["id"] + c) for c in "abcd")
    assert width(copies, unit="person") == ("units", pytest.approx(width(table)[1], rel=0.2))
    assert width(copies)[1] < 0.7 * width(table)[1]
    days = np.tile(pd.date_range("2020-01-01", periods=100), 8)
    assert width(table.assign(id=np.arange(8).repeat(100), hour=days))[0] == "blocks of dates"


def test_the_positive_class_chooses_among_two_outputs(table):
    model = own(lambda x: expit(x * np.array([1, -1])), outputs=["yes", "no"])
    expected = own().evaluate(table, label="died", positive="yes").metrics()
    assert model.evaluate(table, label="died").metrics() == pytest.approx(expected)
    other = model.evaluate(table, label="died", positive="no").metrics()
    assert other["mean_observed"] == pytest.approx(1 - expected["mean_observed"])


def test_events_are_shaped_and_labelled_as_in_training(table):
    events = table.melt(["id", "hour"], ["x", "level"], "code")
    facts = table.groupby("id", as_index=False)[["ward", "died"]].first()
    facts = facts.assign(
        person=facts.index // 2, end=30, death=np.where(facts.pop("died") == "yes", 20, np.nan)
    )
    roles = {"subject": "id", "time": "hour", "variable": "code", "value": "value"}
    outcome = {"event_time": "death", "end_time": "end", "horizon": "10", "unit": "person"}
    model = seaglass.train(events, static=facts, epochs=1, **roles, **outcome)
    result = model.evaluate(events, static=facts, by="ward")
    rows = model.predict(events, static=facts).merge(facts, left_on="subject", right_on="id")
    expected = sk.average_precision_score(rows["death"] - rows["time"] <= 10, rows["prediction"])
    assert result.metrics()["auprc"] == pytest.approx(expected)
    assert result.resampled == "units" and "east" in result.html()


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        (own(), {}, "Name the column in `label`"),
        (own(), {"label": "died"}, "`positive`"),
        (own(gives="probabilities"), {"label": "died"}, "`positive`"),
        (own(), {"label": "died", "positive": "dead"}, "`positive`"),
        (own(np.tanh), {"label": "died", "positive": "yes"}, "gives='logits'"),
        (own(three_classes), {"label": "grade"}, "`outputs`"),
        (own(), {"label": "level", "by": "sex"}, "sex"),
        (own(), {"label": "level", "at": -1}, "Change `at`"),
        (own(), {"label": "level", "unit": "hour"}, "one `unit`"),
    ],
)
def test_what_cannot_be_scored_is_refused(table, model, settings, message):
    with pytest.raises(seaglass.InputError, match=message):
        model.evaluate(table, **settings)
