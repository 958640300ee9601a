"""Models that someone else logged to MLflow, against their own predictions and enumeration."""

import importlib
import sys
from uuid import uuid4

import mlflow
import numpy as np
import pandas as pd
import pytest
import torch
from mlflow.models import ModelSignature, infer_signature
from mlflow.types import Schema, TensorSpec
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from upath import UPath

from seaglass.data.partitions import InMemory
from seaglass.errors import InputError
from seaglass_tasks.explain import prepare
from seaglass_tasks.models.finding import found_model, stage_model, worker_model
from seaglass_tasks.predict import predict_table
from seaglass_tasks.runs.tracking import Tracker
from seaglass_tasks.settings.explain import ExplainSettings
from seaglass_tasks.settings.predict import PredictSettings
from tests.attribution import twins

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "id": np.arange(30).repeat(4),
        "hour": np.tile(np.arange(4), 30),
        "a": rng.normal(size=120),
        "b": rng.normal(size=120),
        "lactate": np.where(rng.random(120) < 0.3, np.nan, rng.gamma(2, size=120)),
        "doses": rng.integers(0, 5, 120),
        "ward": rng.choice(["01", "1", "icu"], 120, p=[0.2, 0.2, 0.6]),
    }
)
X = TABLE[["b", "a"]].to_numpy(np.float32).reshape(30, 4, 2)
ROLES = {"subject": "id", "time": "hour"}
SEQUENCES = ROLES | {"columns": ["b", "a"], "gives": "values"}
NET = """
import torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gru, self.head = torch.nn.GRU(2, 4, batch_first=True), torch.nn.Linear(4, 1)

    def forward(self, x):
        return {gain} * self.head(self.gru(x)[0])
"""


@pytest.fixture
def data(tmp_path):
    TABLE[::-1].to_csv(path := tmp_path / "data.csv", index=False)
    return str(path)


@pytest.fixture
def log():
    def log(flavor, model=None, **options):
        tracker = Tracker()
        given = [] if model is None else [model]
        with mlflow.start_run(experiment_id=tracker.experiment):
            return flavor.log_model(*given, name="m", pip_requirements=[], **options).model_uri

    return log


def planned(found, settings):
    plan = prepare.fn(found, InMemory(found.model.long_table(settings.data, settings)), settings)
    return plan.explainer, *plan.encoded.partitions


def tensors(*shape, name=None):
    return ModelSignature(Schema([TensorSpec(np.dtype("float32"), shape, name)]))


def predicted(data, model, **settings):
    settings = PredictSettings(data=data, model=model, **settings)
    with found_model(settings) as found:
        table = InMemory(found.model.long_table(data, settings))
        return predict_table.fn(found, table, settings).predictions.only(pd.DataFrame)


def explained(data, model, **settings):
    settings = ExplainSettings(data=data, model=model, subjects=["3"], **settings)
    with found_model(settings) as found:
        explainer, encoded = planned(found, settings)
        return explainer.explain(found.model, encoded)[0]


def enumerated(predict, rows, reference):
    """By column, for a function of a DataFrame whose last result counts."""
    values = [
        predict(rows.assign(**{c: reference[c] for c in rows.columns[~present]}))[-1]
        for present in twins.all_coalitions(rows.shape[1])
    ]
    return dict(zip(rows, twins.shapley(np.array(values)), strict=True))


def test_a_classifier_of_rows_with_text_counts_and_gaps(seaglass, log, data, mlflow_client):
    rows = TABLE[["ward", "doses", "lactate", "a"]]
    died = (rows.a + (rows.ward == "01") * rows.doses > rows.lactate.fillna(-1)).map(
        {True: "died", False: "alive"}
    )
    model = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["ward"]), remainder="passthrough"),
        HistGradientBoostingClassifier(max_iter=10, min_samples_leaf=3),
    ).fit(rows, died)
    options = {"signature": infer_signature(rows), "serialization_format": "cloudpickle"}
    log(mlflow.sklearn, model, registered_model_name=(name := uuid4().hex), **options)
    flags = [data, "--model", f"models:/{name}/1", "--subject", "id", "--time", "hour"]

    found = pd.read_parquet(seaglass("predict", *flags).folder / "predictions.parquet")
    assert set(found.output) == {"died"}
    np.testing.assert_allclose(found.prediction, model.predict_proba(rows)[:, 1], rtol=1e-12)

    outcome = seaglass("explain", *flags)
    found = pd.read_parquet(outcome.folder / "attributions.parquet").set_index("feature")
    reference = {"ward": "icu", "doses": round(rows.doses.mean()), "lactate": np.nan}
    for row in rows.query("ward == '01'").index[:4]:
        exact = enumerated(
            lambda rows: model.predict_proba(rows)[:, 1],
            rows.loc[[row]],
            reference | {"a": rows.a.mean()},
        )
        shown = found[(found.subject == row // 4) & (found.step == row % 4)]
        assert shown.shap.to_dict() == pytest.approx(exact, abs=1e-6)
    tags = mlflow_client.get_run(outcome.run["mlflow_run_id"]).data.tags
    assert tags["model.source"] == f"models:/{name}/1"


def test_each_version_of_a_module_is_another_model_and_runs_its_own_code(
    log, data, tmp_path, monkeypatch
):
    name, states = uuid4().hex, []
    settings = ExplainSettings(data=data, model=f"models:/{name}@best", **SEQUENCES)
    for version, gain in enumerate((1, 10), 1):
        (folder := tmp_path / str(gain)).mkdir()
        (code := folder / "their_net.py").write_text(NET.format(gain=gain))
        with monkeypatch.context() as patch:  # the author's machine
            patch.syspath_prepend(folder)
            patch.setitem(sys.modules, "their_net", None)
            del sys.modules["their_net"]
            torch.manual_seed(0)
            net = importlib.import_module("their_net").Net()
            options = {"serialization_format": "pickle", "code_paths": [str(code)]}
            log(mlflow.pytorch, net, registered_model_name=name, **options)
        code.unlink()
        mlflow.MlflowClient().set_registered_model_alias(name, "best", str(version))
        with found_model(settings) as found, found_model(settings) as again:
            states += [found.state, again.state]
            explainer, encoded = planned(found, settings)
            staged = stage_model(found, UPath(folder))
        shown = explainer.explain(worker_model(staged, found.state, staged), encoded)[0]
        shown = shown.query("subject == 3 and step == 2").set_index("feature").shap
        exact, *_ = twins.step_game(net, X[3], 2, background=X.mean((0, 1)))
        np.testing.assert_allclose(shown[["b", "a"]], exact[:, 0], atol=1e-5)
    assert states[0] == states[1] != states[2] == states[3]


class Pooled(torch.nn.Module):
    """Takes (batch, features, steps)."""

    def __init__(self):
        super().__init__()
        self.convolution = torch.nn.Conv1d(2, 3, 2)

    def forward(self, x):
        return self.convolution(x).tanh().mean(2).prod(1, keepdim=True)


def test_an_exported_module_that_takes_channels_first(log, data):
    torch.manual_seed(0)
    net, example = Pooled(), X.transpose(0, 2, 1).copy()
    uri = log(mlflow.pytorch, net, input_example=example, signature=tensors(-1, 2, 4))
    own = net(torch.from_numpy(example)).detach()[:, 0]
    np.testing.assert_allclose(predicted(data, uri, **SEQUENCES).prediction, own, atol=1e-6)

    def predict(rows):
        return net(torch.tensor(rows.to_numpy(np.float32).T[None])).detach().numpy()[0]

    exact = enumerated(predict, TABLE.query("id == 3")[["b", "a"]], TABLE[["a", "b"]].mean())
    found = explained(data, uri, players="features", **SEQUENCES).set_index("feature")
    assert found.shap.to_dict() == pytest.approx(exact, abs=1e-6)


def python_model(function):
    class Model(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            return function(model_input)

    return Model()


def test_a_python_model_with_a_named_tensor_and_several_results(log, data):
    model = python_model(lambda x: {"risk": x["w"].prod(2).sum(1), "size": x["w"].sum((1, 2))})
    uri = log(mlflow.pyfunc, python_model=model, signature=tensors(-1, -1, 2, name="w"))
    with pytest.raises(InputError, match="`output` to one of 'risk', 'size'"):
        predicted(data, uri, **SEQUENCES)
    found = predicted(data, uri, output="risk", **SEQUENCES)
    np.testing.assert_allclose(found.prediction, X.prod(2).sum(1), atol=1e-6)
    exact = enumerated(
        lambda rows: [rows.prod(axis=1).sum()],
        TABLE.query("id == 3")[["b", "a"]],
        TABLE[["a", "b"]].mean(),
    )
    found = explained(data, uri, players="features", output="risk", **SEQUENCES)
    assert found.set_index("feature").shap.to_dict() == pytest.approx(exact, abs=1e-5)


def test_a_column_of_a_returned_frame_is_chosen_by_name(log, data):
    model = python_model(lambda rows: pd.DataFrame({"band": "low", "mean": rows.a * rows.b}))
    uri = log(mlflow.pyfunc, python_model=model, signature=infer_signature(TABLE[["a", "b"]]))
    found = predicted(data, uri, gives="logits", output="mean", **ROLES)
    np.testing.assert_allclose(found.prediction, 1 / (1 + np.exp(-TABLE.a * TABLE.b)))


def test_a_regression_without_a_signature_names_its_own_columns(log, data):
    model = LinearRegression().fit(rows := TABLE[["b", "a"]], TABLE.a - 2 * TABLE.b)
    uri = log(mlflow.sklearn, model, serialization_format="cloudpickle")
    found = predicted(data, uri, gives="values", **ROLES)
    np.testing.assert_allclose(found.prediction, model.predict(rows))
    with pytest.raises(InputError, match=r"names its own columns, \['b', 'a'\]"):
        predicted(data, uri, gives="values", columns=["a", "b"], **ROLES)


@pytest.mark.parametrize("mixed", [lambda a: a.ffill().fillna(0), lambda a: a.diff().fillna(0)])
def test_a_model_whose_rows_depend_on_each_other_is_refused(log, data, mixed):
    model = python_model(lambda rows: mixed(rows["lactate"]))
    uri = log(mlflow.pyfunc, python_model=model, signature=infer_signature(TABLE[["lactate"]]))
    with pytest.raises(InputError, match="depends on other rows"):
        predicted(data, uri, gives="values", **ROLES)


@pytest.mark.parametrize(
    ("signature", "settings", "asked"),
    [
        (tensors(-1, 4, 2), {}, "`subject` and `time`"),
        (tensors(-1, 4, 2), ROLES, "in order, as `columns`"),
        (tensors(-1, 4, 2), SEQUENCES | {"gives": None}, "Say with `gives`"),
        (tensors(-1, 2, 2), SEQUENCES, "either axis.*`channels_first`"),
        (tensors(-1, 8), SEQUENCES, "takes 8 features, but `columns` lists 2"),
        (None, SEQUENCES, "Say with `takes`"),
        (infer_signature(TABLE[["id", "a"]]), ROLES, "takes the subject"),
        (
            infer_signature(TABLE[["doses"]].set_axis(["a"], axis=1)),
            ROLES | {"gives": "values"},
            "'a' as int64",
        ),
    ],
)
def test_what_would_be_a_guess_is_asked(log, data, signature, settings, asked):
    uri = log(mlflow.pyfunc, python_model=python_model(lambda x: x), signature=signature)
    with pytest.raises(InputError, match=asked):
        predicted(data, uri, **settings)


def test_a_model_that_describes_itself_takes_none_of_these_settings(trained, cohort_file):
    with pytest.raises(InputError, match="`subject` is for an MLflow model"):
        predicted(str(cohort_file), str(trained), subject="patient")
