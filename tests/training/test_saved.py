"""A saved model of either kind opens only if it is whole."""

import json
import re

import numpy as np
import pytest

from seaglass import InputError, Model
from seaglass.data import example
from seaglass.models.model import network_for
from seaglass.models.supervised import Problem
from seaglass.settings import Design
from seaglass.tensor.forecasting.features import Scaling
from seaglass.tensor.forecasting.model import TensorModel
from seaglass.tensor.forecasting.settings import Windowing
from seaglass.tensor.weights import Weights


def sequence_model():
    schema = Problem.of(example.example_cohort(30), example.COLUMNS).schema
    return Model(schema, Design(), network_for(schema, Design()))


def tensor_model():
    windowing = Windowing(time="day", entity="stock", target_column="index", window=2)
    weights = Weights(np.ones(1), [np.ones((2, 1)), np.ones((1, 1)), np.ones((1, 1))], 0.0)
    return TensorModel(windowing, ["A"], ["close"], Scaling(*np.ones((2, 1, 1))), weights)


@pytest.fixture(params=[sequence_model, tensor_model])
def kind(request, tmp_path):
    (model := request.param()).save(tmp_path)
    return type(model)


def test_weights_with_a_zeroed_tail_are_refused(kind, tmp_path):
    weights = tmp_path / "weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-8] + bytes(8))
    with pytest.raises(InputError, match="checksum"):
        kind.load(tmp_path)


def test_a_truncated_description_is_named(kind, tmp_path):
    (tmp_path / "model.json").write_text('{"format": 1, "ki')
    with pytest.raises(InputError, match=re.escape("model.json")):
        kind.load(tmp_path)


def test_a_model_without_a_checksum_opens(kind, tmp_path):
    description = json.loads((tmp_path / "model.json").read_text())
    del description["weights_sha256"]
    (tmp_path / "model.json").write_text(json.dumps(description))
    assert isinstance(kind.load(tmp_path), kind)
