"""How Prefect's form shows settings: a few fields first, and the others folded into groups."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any, ClassVar

from pydantic import GetJsonSchemaHandler, model_validator

from seaglass.settings import ReadOptions, Settings
from seaglass_tasks.settings.foreign import ForeignSettings

Schema = dict[str, Any]
TOP, OTHERS = "", "options"
GROUPS = {  # in the form's order
    "more_tables": "static test public schema target graph graph_kind graph_column reference_file",
    "column_roles": "label ignore categorical task positive unit weight",
    "events": "variable value most_variables every event_time end_time horizon",
    "privacy": "epsilon dataset delta size clip trained_on_others diagnostics draw_again dry_run "
    "data_is_public share_report",
    OTHERS: "",
    "splitting": "split test_share validation_share split_at embargo walk_forward folds",
    "training": "architecture hidden layers recipe epochs batch_size learning_rate dropout blend "
    "optimiser trials teachers answers aggregator teacher_kind ranks ridges smoothnesses restarts "
    "sweeps",
    "foreign_model": " ".join(ForeignSettings.model_fields),
    "file_format": " ".join([*ReadOptions.model_fields, "bad_bars"]),
    "results_and_workers": "out overwrite model_name seed cluster workers",
}
_GROUP_OF = {name: group for group, names in GROUPS.items() for name in names.split()}


class FormSettings(Settings):
    """Settings that a deployment takes, either flat or in the groups that its form submits."""

    placed: ClassVar[dict[str, str]] = {}
    """Fields that leave their usual group for another, or for the TOP beside the required ones."""

    @classmethod
    def group_of(cls, name: str) -> str:
        """The group in which the form shows a field."""
        usual = TOP if cls.model_fields[name].is_required() else _GROUP_OF.get(name, OTHERS)
        return cls.placed.get(name, usual)

    @classmethod
    def folded(cls, flat: Mapping[str, Any]) -> dict[str, Any]:
        """Values by field, with those of each group under its name."""
        groups: dict[str, dict[str, Any]] = {}
        for name, value in flat.items():
            group = cls.group_of(name) if name in cls.model_fields else TOP
            groups.setdefault(group, {})[name] = value
        return groups.pop(TOP, {}) | {group: groups[group] for group in GROUPS if group in groups}

    @model_validator(mode="before")
    @classmethod
    def _unfolded(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        groups = [name for name in GROUPS if isinstance(given.get(name), dict)]
        flat = {name: value for name, value in given.items() if name not in groups}
        for group in groups:  # they win, since the form shows them and no flat twin
            flat |= given[group]
        return {name: _on_one_line(value) for name, value in flat.items()}

    @classmethod
    def __get_pydantic_json_schema__(cls, core: Any, handler: GetJsonSchemaHandler) -> Schema:
        schema = handler.resolve_ref_schema(reference := handler(core))
        fields, first = schema["properties"], getattr(cls, "reads", ())[:1]
        order = sorted(fields, key=lambda name: name not in first)
        shown = cls.folded({name: _as_one_input(fields[name]) for name in order})
        schema["properties"] = _numbered(
            {name: _fold(name, each) if name in GROUPS else each for name, each in shown.items()}
        )
        # The server checks flat values by these, and the form draws none of them.
        schema["patternProperties"] = {f"^{n}$": fields[n] for n in fields if n not in shown}
        return reference


def _on_one_line(value: Any) -> Any:
    """The form's inputs are text areas, which keep the Enter that ends what was typed."""
    if isinstance(value, list):
        return list(map(_on_one_line, value))
    return value.strip("\r\n") if isinstance(value, str) else value


def _as_one_input(field: Schema) -> Schema:
    """An optional text or number is a box to leave empty, in place of a tab for each type."""
    match field:
        case {
            "anyOf": [{"type": "string" | "number" | "integer"} as kind, {"type": "null"}],
            "default": None,
            **rest,
        } if "enum" not in kind:
            return kind | rest
    return field


def _fold(group: str, fields: dict[str, Schema]) -> Schema:
    """The form draws a choice as tabs, and only the chosen one's fields: here at first none."""
    members = {"properties": _numbered(fields), "additionalProperties": False}
    return {
        "title": group.replace("_", " ").capitalize(),
        "description": ", ".join(field["title"] for field in fields.values()),
        "anyOf": [
            {"title": "Defaults", "type": "object"},
            {"title": "Change", "type": "object", **deepcopy(members)},
        ],
        **members,  # checked outside the choice, so that an error names its field
    }


def _numbered(fields: dict[str, Schema]) -> dict[str, Schema]:
    """PostgreSQL does not keep the order of keys."""
    return {name: field | {"position": n} for n, (name, field) in enumerate(fields.items())}
