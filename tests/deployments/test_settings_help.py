"""What a settings class says of its fields, in `help()` and in a form."""

import pydoc

import pytest

from seaglass.settings import ReadOptions, Training
from seaglass_flows.catalog import DEPLOYED


@pytest.mark.parametrize("model", [ReadOptions, Training, *DEPLOYED])
def test_help_describes_each_field_and_a_form_does_so_once(model):
    shown = " ".join(pydoc.plain(pydoc.render_doc(model)).replace(" | ", " ").split())
    for name, field in model.model_fields.items():
        assert " ".join(f"{field.alias or name}: {field.description}".split()) in shown
    assert "Default:" not in model.model_json_schema()["description"]
