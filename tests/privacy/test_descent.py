import json

import numpy as np
import pytest
import torch
from torch import nn

from seaglass import InputError, train_dp_sgd
from seaglass.data.sequences import Sequences
from seaglass.models.architectures.recurrent import Recurrent
from seaglass.models.seeding import seeded
from seaglass.privacy.accounting.epsilon import epsilon_of
from seaglass.privacy.audit import audit, epsilon_lower_bound
from seaglass.privacy.dp_sgd import descent
from seaglass.privacy.dp_sgd.examples import UnitSampler
from seaglass.privacy.dp_sgd.options import Descent
from seaglass.privacy.dp_sgd.plan import schedule


def blobs(count):
    x = np.random.default_rng(0).normal(size=(count, 4))
    return x, (x[:, 0] > 0).astype(int)


def linear(outputs=2):
    with seeded(0):
        return nn.Linear(4, outputs)


def flat(module):
    return nn.utils.parameters_to_vector(module.parameters()).detach()


def test_it_learns_within_epsilon_and_leaves_the_callers_things_alone():
    x, y = blobs(930)
    module, state = linear(), torch.get_rng_state()
    result = train_dp_sgd(module, x, y, epsilon=3, delta=1e-5, epochs=3, batch_size=10)
    assert 2.97 < result.epsilon <= 3
    assert result.epsilon == epsilon_of(result.mechanisms, 1e-5)
    assert (result.model(torch.tensor(x).float()).argmax(1).numpy() == y).mean() > 0.85
    assert torch.equal(flat(module), flat(linear())) and module.training
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("labels", ["classes", "steps", "values"])
def test_a_recurrent_module_learns_labels_of_each_kind(labels):
    x = torch.tensor(blobs(600)[0]).float()[:, None].repeat(1, 3, 1)
    positive = x[:, :, 0] > 0
    y = {"classes": positive[:, 0], "steps": positive.long(), "values": x[:, 0, 0]}[labels]
    with seeded(0):
        module = Recurrent("lstm", 4, 1, 8)
    model = train_dp_sgd(module, x, y, epsilon=8, epochs=5, batch_size=60).model
    assert type(model.rnn) is nn.LSTM
    assert ((model(x)[:, -1, 0] > 0) == positive[:, 0]).float().mean() > 0.8


def test_without_noise_or_clipping_it_is_plain_sgd():
    x, y = (torch.tensor(values) for values in blobs(40))
    plain = linear().double()
    settings = {"noise_multiplier": 0, "clip": 1e9, "optimiser": "sgd", "learning_rate": 0.1}
    result = train_dp_sgd(plain, x, y, size=40, batch_size=40, epochs=5, **settings)
    optimiser = torch.optim.SGD(plain.parameters(), 0.1)
    for _ in range(5):
        optimiser.zero_grad()
        nn.functional.cross_entropy(plain(x), y).backward()
        optimiser.step()
    torch.testing.assert_close(flat(result.model), flat(plain))
    assert result.epsilon == np.inf


def test_empty_batches_get_the_noise_that_is_charged():
    module = nn.Linear(200, 100, bias=False)
    settings = {"noise_multiplier": 3, "clip": 0.5, "optimiser": "sgd", "learning_rate": 1}
    result = train_dp_sgd(
        module, np.zeros((0, 200)), np.zeros(0, int), size=30, batch_size=2, epochs=4, **settings
    )
    assert result.plan.mechanism.repeats == 60
    moved = flat(result.model) - flat(module)
    assert moved.std().item() == pytest.approx(3 * 0.5 * 60**0.5 / 2, rel=0.035)


def test_thirty_records_at_one_in_thirty():
    result = train_dp_sgd(linear(), *blobs(30), epsilon=3, size=30, batch_size=1, epochs=2)
    assert (result.plan.mechanism.rate, result.plan.mechanism.repeats) == (1 / 30, 60)
    assert flat(result.model).isfinite().all()


def test_the_plan_tells_nothing_of_the_true_size():
    def plan(count, **settings):
        return train_dp_sgd(linear(), *blobs(count), epochs=1, batch_size=512, **settings).plan

    assert plan(1024, epsilon=1, size=1000) == plan(1025, epsilon=1, size=1000)
    assert len({plan(1024, noise_multiplier=1).mechanism.rate for _ in range(8)}) > 1


def test_one_seed_gives_different_noise():
    def weights():
        with seeded(0):
            return flat(
                train_dp_sgd(linear(), *blobs(9), noise_multiplier=1, size=9, epochs=1).model
            )

    assert not torch.equal(weights(), weights())


def test_broken_records_spoil_nothing():
    x, y = blobs(400)
    x[0], x[1, 2], y[2], y[3] = np.nan, np.inf, 99, -1
    result = train_dp_sgd(linear(), x, y, epsilon=8, epochs=5, batch_size=100)
    assert flat(result.model).isfinite().all()


def test_nothing_that_a_layer_keeps_leaves_with_the_model():
    class Keeping(nn.Linear):
        kept = None

        def forward(self, x):
            self.kept = x
            return super().forward(x)

    seen = []
    settings = {"noise_multiplier": 1, "size": 20, "epochs": 2}
    result = train_dp_sgd(Keeping(4, 2), *blobs(20), on_epoch=lambda *a: seen.append(a), **settings)
    assert [(epoch, model.kept) for epoch, model in seen] == [(1, None), (2, None)]
    assert result.model.kept is None
    assert torch.equal(flat(seen[-1][1]), flat(result.model))


def test_a_unit_gives_one_subject_a_step_however_many_it_has():
    units = np.array([5, 9, 5, 5, 7, 9])
    ids = np.arange(6, dtype=np.float32)
    subjects = UnitSampler(Sequences(ids[:, None], ids, np.ones(6, int)), units)
    draws = [torch.cat([y for _, y in subjects.sample(1)]).long().flatten() for _ in range(80)]
    assert all(sorted(units[draw]) == [5, 7, 9] for draw in draws)
    assert set(torch.cat(draws).tolist()) == set(range(6))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "either epsilon"),
        ({"epsilon": 0}, "epsilon must be"),
        ({"epsilon": 1, "delta": 0.5}, "delta must be"),
        ({"epsilon": 1, "batch_size": 0}, "batch_size"),
        ({"noise_multiplier": -1}, "at least 0"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        train_dp_sgd(linear(), *blobs(20), **settings)


def test_the_audits_bound_matches_the_known_answers(shared):
    for case in json.loads((shared / "oracles/tuning_and_audit.json").read_text())["audit"]:
        found = epsilon_lower_bound(*(case[k] for k in ("canaries", "guesses", "correct", "delta")))
        assert found == pytest.approx(case["eps_lower"], abs=1e-5)


def test_the_audit_passes_and_catches_missing_noise(monkeypatch):
    plan = schedule(500, 2, Descent(epochs=5, batch_size=100)).within(2, 1e-5)
    honest = audit(plan, 1e-5)
    assert honest.lower_bound < honest.claimed_epsilon <= 2
    monkeypatch.setattr(descent, "normal", lambda size, _: torch.zeros(size).double())
    assert audit(plan, 1e-5).lower_bound > 2


def test_the_audit_guesses_no_canary_twice():
    with pytest.raises(InputError, match="guesses"):
        audit(schedule(500, 2, Descent(epochs=1)).with_noise(1), 1e-5, canaries=100, guesses=200)
