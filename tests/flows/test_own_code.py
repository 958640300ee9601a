"""A run with a user's own model is that of the code as it is now."""

import numpy as np
import pandas as pd
import pytest

from seaglass_tasks.models.finding import found_model
from seaglass_tasks.settings.predict import PredictSettings

FILES = {
    "mine.py": """
from pathlib import Path
import seaglass
from my_layers.net import Net

def prepare(table):
    from my_units import UNIT
    return seaglass.Inputs(table[["a"]] * UNIT, ["a"])

def load():
    net = Net(float(Path(__file__).with_name("gain.txt").read_text()))
    return seaglass.OwnModel(module=net, prepare=prepare, subject="id", time="t", reference=[0])
""",
    "my_layers/__init__.py": "",
    "my_layers/net.py": """
from torch import nn
from .factor import FACTOR

class Net(nn.Module):
    def __init__(self, gain):
        super().__init__()
        self.gain = gain

    def forward(self, x):
        return x.sum(-1) * self.gain * FACTOR
""",
    "my_layers/factor.py": "FACTOR = 1",
    "my_units.py": "UNIT = 1",
    "gain.txt": "1",
}
TABLE = pd.DataFrame({"id": [1, 1, 1, 2, 2], "t": [0, 1, 2, 0, 1], "a": [1.0, 2, 3, 4, 5]})


def project(folder, edits=()):
    for name, text in (FILES | dict(edits)).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return f"{folder}/mine.py:load"


def opened(model):
    return found_model(PredictSettings(data="unread.csv", model=model))


def state(model):
    with opened(model) as found:
        return found.state


@pytest.mark.parametrize(
    ("flow", "edit"),
    [
        ("predict", {"gain.txt": "2"}),
        ("explain", {"gain.txt": "2"}),
        ("explain", {"my_layers/factor.py": "FACTOR = 2"}),
    ],
)
def test_an_edited_model_gives_the_new_result(seaglass, tmp_path, flow, edit):
    TABLE.to_csv(data := tmp_path / "data.csv", index=False)
    command = [flow, data, "--model", project(tmp_path), "--out", tmp_path / "out", "--overwrite"]
    for factor in (1, 2):
        found = pd.read_parquet(seaglass(*command).folder / "predictions.parquet")
        np.testing.assert_allclose(found.prediction, factor * TABLE.a)
        project(tmp_path, edit)


@pytest.mark.parametrize("name", [name for name in FILES if name.endswith(".py")])
def test_every_imported_file_counts_and_no_other(tmp_path, name):
    first = state(project(tmp_path))
    assert state(project(tmp_path, {"unused.py": "A = 1"})) == first
    assert state(project(tmp_path, {name: FILES[name] + "\nA = 1"})) != first


def test_a_package_without_an_init_file_is_imported_afresh_too(tmp_path):
    net = FILES["my_layers/net.py"].replace("from .factor import FACTOR", "from . import factor")
    for factor in (3, 4):
        edits = {"my_layers/net.py": net.replace("FACTOR", "factor.FACTOR")}
        model = project(tmp_path, edits | {"my_layers/factor.py": f"FACTOR = {factor}"})
        (tmp_path / "my_layers" / "__init__.py").unlink()
        with opened(model) as found:
            assert found.model.module(np.ones(1)) == factor


def test_two_models_keep_their_own_neighbours(tmp_path):
    for factor in (3, 4):
        edit = {"my_layers/factor.py": f"FACTOR = {factor}"}
        with opened(project(tmp_path / str(factor), edit)) as found:
            assert found.model.module(np.ones(1)) == factor
