"""What every architecture in the registry must do, with no code of its own outside its file."""

import numpy as np
import pandas as pd
import pytest
import torch

import seaglass
from seaglass.data.example import COLUMNS, PLANTED_FEATURES, PLANTED_STEP, example_cohort
from seaglass.models import train
from seaglass.models.architectures import ARCHITECTURES, architecture
from seaglass.models.networks import is_causal
from seaglass.settings import Training
from tests.architectures import FIXED_LENGTH, INPUTS, network_of

ROLES = {"subject": "id", "time": "t", "label": "y"}
ANY_LENGTH = [name for name in ARCHITECTURES if name not in FIXED_LENGTH]
ONE_OF_EACH_CLASS = list({architecture(name): name for name in reversed(ANY_LENGTH)}.values())
CAUSAL = [name for name in ARCHITECTURES if is_causal(network_of(name, 1))]
every_architecture = pytest.mark.parametrize("name", ARCHITECTURES)


def windows(count, seed=0):
    """Three steps each. The label is whether `a` ends above `b`."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=count).repeat(3)
    a, b = rng.normal(size=(2, 3 * count))
    ids = 10_000 * seed + np.arange(count).repeat(3)
    return pd.DataFrame({"id": ids, "t": [0, 1, 2] * count, "a": a + 8 * y - 4, "b": b, "y": y})


@every_architecture
def test_it_trains_is_saved_and_is_explained(name, tmp_path):
    table = windows(100)
    model = seaglass.train(table, **ROLES, architecture=name, hidden=6, layers=2, epochs=8)
    assert model.scores["test_auc"] > 0.95
    model.save(tmp_path)
    loaded, some = seaglass.Model.load(tmp_path), table.head(12)
    pd.testing.assert_frame_equal(loaded.predict(some), model.predict(some))
    steps = loaded.explain(some).steps
    np.testing.assert_allclose(steps.prediction, model.predict(some).prediction, atol=1e-5)


@every_architecture
def test_it_is_tuned_within_its_search_space(name, monkeypatch):
    tried, run_trial = [], train.run_trial

    def watched(*arguments):
        tried.append((arguments[3], run_trial(*arguments)))
        return tried[-1][1]

    monkeypatch.setattr(train, "run_trial", watched)
    model = seaglass.train(windows(80), **ROLES, architecture=name, epochs=1, trials=3)
    best, scores = min(tried, key=lambda trial: trial[1]["validation_loss"])
    assert (model.design, model.scores["validation_auc"]) == (best, scores["validation_auc"])
    assert tried[-1][0] == Training(architecture=name, epochs=1)
    for setting, (low, high, _) in architecture(name).search_space.items():
        assert all(low <= getattr(training, setting) <= high for training, _ in tried[:-1])


@pytest.mark.parametrize("method", ["dp-sgd", "pate"])
@every_architecture
def test_it_trains_privately(name, method):
    pate = {"epsilon": 500, "teachers": 2, "teacher_kind": "network"}
    quick = {"dp-sgd": {"epsilon": 8, "epochs": 5, "blend": False}, "pate": pate}[method]
    tables = {"public": windows(60, 1).drop(columns="y"), "test": windows(60, 2)}
    settings = ROLES | tables | quick | {"architecture": name, "hidden": 8, "size": 600}
    model = seaglass.train(windows(600), method=method, **settings)
    assert model.private and type(model.network) is architecture(name)
    assert model.scores["test_auc"] > 0.9


@pytest.mark.parametrize("name", ONE_OF_EACH_CLASS)
def test_it_learns_the_planted_cause(name):
    table = example_cohort(600)
    model = seaglass.train(table, **COLUMNS.model_dump(), architecture=name)
    assert model.scores["test_auc"] > 0.9
    cells = model.explain(table[table.patient <= 10], players="cells").attributions
    sizes = cells.shap.abs().groupby([cells.feature, cells.step]).sum()
    assert set(sizes.nlargest(2).index) == {(name, PLANTED_STEP) for name in PLANTED_FEATURES}


@pytest.mark.parametrize("name", CAUSAL)
def test_a_long_series_starts_with_the_outputs_of_its_start(name):
    network = network_of(name, 2).eval()
    x = torch.randn(2, 300, INPUTS, generator=torch.Generator().manual_seed(0))
    for steps in (1, 5, 128, 129, 299):
        torch.testing.assert_close(network(x[:, :steps]), network(x)[:, :steps])


@pytest.mark.parametrize("name", ANY_LENGTH)
def test_memory_for_training_grows_no_faster_than_the_steps(name):
    def kept_bytes(steps):
        kept = {}

        def keep(saved):
            kept[saved.untyped_storage().data_ptr()] = saved.untyped_storage().nbytes()
            return saved.detach()

        with torch.autograd.graph.saved_tensors_hooks(keep, lambda saved: saved):
            network_of(name, 1)(torch.zeros(1, steps, INPUTS))
        return sum(kept.values())

    assert kept_bytes(1024) <= 4.2 * kept_bytes(256)
