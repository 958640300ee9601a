"""A deployment's parameters, flat or as its form groups them, and the names of its runs."""

from datetime import UTC, datetime

import pytest
from prefect.utilities.callables import parameter_schema
from prefect.utilities.names import generate_slug
from prefect.utilities.schema_tools import validate

from seaglass_flows.catalog import DEPLOYED
from seaglass_tasks.runs.names import described, is_random
from seaglass_tasks.settings.candles import CandlesSettings
from seaglass_tasks.settings.explain import ExplainSettings
from seaglass_tasks.settings.form import GROUPS
from seaglass_tasks.settings.train import TrainSettings

TRAIN = {"data": "a.csv", "subject": "id", "time": "day", "label": "died"}


def faults(kind, settings):
    """The places that Prefect's server would refuse."""

    def flow(settings: kind): ...

    schema = parameter_schema(flow).model_dump_for_openapi()
    return [error.json_path for error in validate({"settings": settings}, schema)]


@pytest.mark.parametrize("kind", DEPLOYED)
def test_a_form_starts_with_few_fields_and_shows_each_once(kind):
    shown = list(kind.model_json_schema()["properties"].items())
    assert [field["position"] for _, field in shown] == list(range(len(shown)))
    top = {name: field for name, field in shown if name not in GROUPS}
    assert list(top) == [name for name, _ in shown[: len(top)]] and len(top) <= 7
    assert {name for name, field in kind.model_fields.items() if field.is_required()} <= set(top)
    assert all(shown[0][0] == first for first in getattr(kind, "reads", ())[:1])
    fields = [
        *top.items(),
        *(f for _, each in shown[len(top) :] for f in each["properties"].items()),
    ]
    assert sorted(name for name, _ in fields) == sorted(kind.model_fields)
    assert all(field["description"] for _, field in fields)


def test_flat_and_grouped_parameters_are_the_same_settings():
    flat = TRAIN | {"epochs": 3, "hidden": None, "out": "here", "ignore": ["x"], "task": None}
    grouped = TrainSettings.folded(flat)
    assert grouped["training"] == {"epochs": 3, "hidden": None}
    assert TrainSettings(**grouped) == TrainSettings(**flat)
    assert TrainSettings(**flat, training={"epochs": 4}).epochs == 4
    assert not faults(TrainSettings, TrainSettings(**flat).model_dump(mode="json"))
    assert not faults(TrainSettings, TRAIN | {"training": {"epochs": 3, "hidden": None}})


@pytest.mark.parametrize(
    ("wrong", "place"),
    [
        ({"epochs": 0}, ".epochs"),
        ({"training": {"epochs": 0}}, ".training.epochs"),
        ({"training": {"epoch": 3}}, ".training"),
        ({"more_tables": {"test": "s3://key:secret@bucket"}}, ".more_tables.test"),
    ],
)
def test_the_server_names_a_wrong_value_in_either_shape(wrong, place):
    assert faults(TrainSettings, TRAIN | wrong) == [f"$.settings{place}"]


def test_enter_is_dropped_and_a_columns_spaces_are_kept():
    typed = TrainSettings(**TRAIN | {"data": "a.csv\n", "column_roles": {"ignore": [" x \r\n"]}})
    assert (typed.data, typed.ignore) == ("a.csv", [" x "])


def test_split_dates_are_typed_and_in_utc():
    assert "date-time" not in str(CandlesSettings.model_json_schema())
    typed = {"bars": ["a.csv"], "splitting": {"split_at": ["2024-01-31\n", "2024-03-01"]}}
    assert not faults(CandlesSettings, typed)
    assert CandlesSettings(**typed).split_at[0] == datetime(2024, 1, 31, tzinfo=UTC)


def test_runs_that_differ_in_settings_differ_in_name():
    many = [f"column {number}" for number in range(40)]
    changes = [{}, {"hidden": 8}, {"label": "left"}, {"test": "/data/later.csv"}, {"seed": 1}]
    changes += [{"ignore": many}, {"ignore": many, "seed": 1}]
    names = [described(TrainSettings(**TRAIN | change), "gru on a.csv") for change in changes]
    assert names[1] == "train gru on a.csv (label=died, hidden=8)"
    assert len(set(names)) == len(names) and max(map(len, names)) < 120
    assert "1042" not in described(ExplainSettings(data="a", model="m", subjects=["1042"]), "m")


def test_opening_a_group_changes_neither_a_run_nor_its_name():
    fields = ExplainSettings.model_json_schema()["properties"]["options"]["properties"]
    untouched = {
        name: field.get("default", [])
        for name, field in fields.items()
        if "default" in field or field["type"] == "array"
    }
    opened = ExplainSettings(data="a", model="m", options=untouched)
    assert opened == ExplainSettings(data="a", model="m")
    assert described(opened, "m on a") == "explain m on a"


def test_only_prefects_own_names_count_as_random():
    assert all(is_random(generate_slug(2)) for _ in range(500)) and is_random("Generic-Douc")
    assert not any(map(is_random, ["first-try", "Liver-GRU", "liver, 2 layers", "Small-network"]))
