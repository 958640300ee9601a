"""Games of many players: the estimator on games written by hand, and gradients on modules."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.special import expit
from torch import nn

import seaglass
from seaglass.attribution.estimators import choice, owen
from seaglass.attribution.estimators.kernel import Estimate, StoppingRule, mix
from seaglass.errors import InputError
from tests.attribution import twins

TEAM = 8


class Teams:
    """Copies of a sum of small games, each of its own players, so that the truth is known."""

    outputs = 1

    def __init__(self, kind, teams=20, copies=12):
        rng = np.random.default_rng(0)
        self.weights = rng.normal(0, 0.5, (teams, TEAM, 3)) * rng.random((teams, TEAM, 1))
        self.heads = rng.normal(size=(teams, 3)) * 0.8 ** np.arange(teams)[:, None]
        self.kind, self.evaluated = kind, np.zeros(copies, int)
        self.active = np.ones((copies, teams * TEAM), bool)
        self.keys = mix(np.zeros(copies, np.uint64), np.arange(copies))
        tables = self.by_team(np.tile(twins.all_coalitions(TEAM), teams))[0]
        self.truth = np.concatenate([twins.shapley(table) for table in tables.T])

    def by_team(self, rows):
        present = rows.reshape(len(rows), -1, TEAM)
        z = np.einsum("rtp,tph->rth", present - 0.3, self.weights)
        h = np.maximum(z, 0) if self.kind == "kinked" else expit(2 * z + 3 * (self.kind == "flat"))
        slope = 1.0 * (z > 0) if self.kind == "kinked" else 2 * h * (1 - h)
        values = (h * self.heads).sum(axis=2)
        if self.kind == "threshold":  # of a player whose gradient is all but 0
            values[:, -1] += present[:, -1, 0]
        guesses = np.einsum("rth,tph->rtp", slope * self.heads, self.weights).reshape(rows.shape)
        if self.kind == "codes":
            guesses[:, :3] = np.nan
        return values, guesses * {"misleading": -1, "detached": 0}.get(self.kind, 1)

    def batches(self, chosen, most):
        yield chosen.tolist()

    def values(self, asked):
        return {game: values for game, (values, _) in self.guesses(asked).items()}

    def guesses(self, asked):
        found = {}
        for game, rows in asked.items():
            self.evaluated[game] += len(rows)
            values, guesses = self.by_team(rows) if len(rows) else (np.zeros((0, 1)), rows)
            found[game] = values.sum(axis=1, keepdims=True), guesses[..., None]
        return found

    def estimate(self, rule):
        copies, players = self.active.shape
        shapes = np.zeros((2, copies, players, 1)), np.zeros((2, copies, 1))
        found = Estimate(*shapes[0], *shapes[1], np.zeros(copies, int))
        owen.estimate_into(found, self, np.arange(copies), rule, guided=True)
        return found.values[..., 0] - self.truth, found.standard_errors[..., 0], found


KINDS = ["smooth", "kinked", "flat", "threshold", "codes", "misleading", "detached"]


@pytest.mark.parametrize("kind", KINDS)
def test_default_values_are_close_add_up_and_have_honest_intervals(kind):
    games = Teams(kind)
    errors, standard_errors, found = games.estimate(StoppingRule())
    assert (errors**2).sum(axis=1).mean() < 1e-2 * (games.truth**2).sum()
    assert_allclose(errors.sum(axis=1), 0, atol=1e-9)
    held = np.abs(errors) < 1.96 * standard_errors
    assert held.mean() >= 0.9
    assert held[:, np.argsort(-np.abs(games.truth))[:10]].mean() >= 0.9
    assert (standard_errors**2).sum() < (15 if kind == "misleading" else 4) * (errors**2).sum()
    assert (games.evaluated <= found.coalitions).all()


@pytest.mark.parametrize("kind", ["smooth", "kinked", "misleading"])
def test_the_bias_goes_as_the_budget_grows(kind):
    games = Teams(kind, teams=10, copies=3)
    few, many = (games.estimate(StoppingRule(budget)) for budget in (400, 16_000))
    assert (many[0] ** 2).sum() < (few[0] ** 2).sum() / 6
    assert 0.9 * 16_000 < many[2].coalitions.min() <= many[2].coalitions.max() <= 16_000


def test_a_tolerance_bounds_the_standard_errors_of_guesses():
    games = Teams("smooth", copies=3)
    loose, tight = (games.estimate(StoppingRule(tolerance=t))[1].max() for t in (1e-2, 2e-3))
    assert tight <= 2e-3 < loose <= 1e-2


class Mixed(nn.Module):
    """Takes floats, codes and static facts, writes to its input, and has three classes."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.embed, self.gru = nn.Embedding(4, 2), nn.GRU(6, 8, batch_first=True)
        self.head = nn.Linear(10, 3)

    def forward(self, x, code, facts):
        h = self.gru(torch.cat([x.mul_(2).mT, self.embed(code)], 2))[0].mean(1)
        return self.head(torch.cat([8 * h, facts], 1))


def explain_mixed(model, chosen=np.s_[:], **settings):
    rng = np.random.default_rng(0)
    x = {"x": rng.normal(size=(3, 4, 34)).astype("f"), "code": rng.integers(4, size=(3, 34))}
    return seaglass.explain(
        model,
        {name: each[chosen] for name, each in x.items()},
        np.array([34, 34, 33])[chosen],
        "cells",
        static={"facts": rng.normal(size=(3, 2)).astype("f")[chosen]},
        channels_first=True,
        link="softmax",
        **settings,
    )


def test_gradients_give_the_values_of_kernel_shap_and_leave_the_module_alone(monkeypatch):
    model = Mixed().train()
    reference = {"x": np.array([[0.0] * 4, [0.5] * 4]), "code": 0, "facts": 0}
    guessed = explain_mixed(model, reference=reference, budget=1500)
    assert model.training
    assert all(weight.grad is None for weight in model.parameters())
    monkeypatch.setattr(choice, "GUESSED_FROM", 10_000)
    solved = explain_mixed(model, reference=reference, budget=3000)
    assert not np.array_equal(guessed.coalitions, solved.coalitions)
    assert ((guessed.values - solved.values) ** 2).sum() < 1e-2 * (solved.values**2).sum()
    assert_allclose(guessed.static_values, solved.static_values, atol=5e-3)
    assert_allclose(guessed.base, solved.base, atol=1e-6)
    assert_allclose(guessed.values.sum(axis=-1), 0, atol=1e-6)


def test_guessed_values_do_not_depend_on_the_batch():
    together, alone = (explain_mixed(Mixed(), chosen, budget=300) for chosen in (np.s_[:], [1]))
    assert_allclose(together.values[1], alone.values[0], atol=1e-5)


class Summed(nn.Module):
    def __init__(self, each):
        super().__init__()
        self.each = each

    def forward(self, x):
        return self.each(x).sum((1, 2))


@pytest.mark.parametrize(
    "each",
    [
        lambda x: x.detach() ** 2,
        lambda x: (x > 0.5).float(),
        lambda x: torch.from_numpy(x.numpy() ** 2),
        lambda x: x.sigmoid().mul_(2),  # its backward pass fails
        lambda x: x.abs().sqrt(),  # its gradient at the reference is not finite
        lambda x: 0.01 * x + 5 * (x > 2),
    ],
)
def test_a_module_without_useful_gradients_gets_the_right_values(each):
    x = torch.tensor(np.random.default_rng(0).normal(size=(1, 20, 5)))
    found = seaglass.explain(Summed(each), x, players="cells")
    truth = (each(x) - each(0 * x)).numpy()
    assert ((found.values - truth) ** 2).sum() < 1e-2 * (truth**2).sum()


def test_thousands_of_players_need_no_gradients_but_a_larger_budget():
    x = np.random.default_rng(0).normal(size=(1, 60, 20))
    square = lambda x: (x**2).sum((1, 2))  # noqa: E731
    assert_allclose(
        seaglass.explain(square, x, players="cells", budget=2408).values, x**2, atol=1e-7
    )
    with pytest.raises(InputError, match="least budget is 2408"):
        seaglass.explain(square, x, players="cells", budget=200)
    with pytest.raises(InputError, match="least budget is 146"):
        seaglass.explain(Summed(torch.square), x, players="cells", budget=100)


def test_a_large_budget_finds_a_threshold_too_small_for_the_search():
    x = torch.tensor(np.random.default_rng(0).normal(size=(1, 20, 5)))
    x[0, 0, 0] = 9
    each = lambda x: torch.sin(x.clamp(max=4)) + 1e-6 * x + 0.05 * (x > 8)  # noqa: E731
    found = seaglass.explain(Summed(each), x, players="cells", budget=20_000)
    assert_allclose(found.values, each(x) - each(0 * x), atol=2e-3)
