"""A saved model of either kind opens only if it is whole."""

import json
import re
from dataclasses import replace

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


@pytest.mark.parametrize("make", [sequence_model, tensor_model])
def test_a_runs_folder_opens_once_the_run_has_finished(make, tmp_path):
    (model := make()).save(tmp_path / "model")
    (tmp_path / "_work").mkdir()
    with pytest.raises(InputError, match="has not finished"):
        type(model).load(tmp_path)
    (tmp_path / "run.json").write_text("{}")
    assert repr(type(model).load(str(tmp_path))) == repr(model)


def test_the_other_kind_is_named(kind, tmp_path):
    other = TensorModel if kind is Model else Model
    with pytest.raises(InputError, match=f"seaglass.{kind.__name__}.load"):
        other.load(tmp_path)


def test_what_is_missing_is_named(kind, tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        kind.load(tmp_path / "nowhere")
    (tmp_path / "weights.safetensors").unlink()
    with pytest.raises(InputError, match="safetensors is missing"):
        kind.load(tmp_path)
    (tmp_path / "model.json").unlink()
    with pytest.raises(InputError, match="holds no model"):
        kind.load(tmp_path)


def test_scores_from_training_are_kept(tmp_path):
    replace(sequence_model(), scores={"test_auc": 0.75}, summary="By subject.").save(tmp_path)
    model = Model.load(tmp_path)
    assert (model.scores, model.summary) == ({"test_auc": 0.75}, "By subject.")
