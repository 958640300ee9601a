"""Seaglass's optimisers against torch's classes."""

import subprocess
import sys
from functools import partial

import pytest
import torch
from torch import optim

from seaglass.models.optimisers import Optimiser
from seaglass.models.penalised import minimise

TWINS = {"adam": optim.AdamW, "momentum": partial(optim.SGD, momentum=0.9), "sgd": optim.SGD}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("kind", TWINS)
def test_steps_are_torchs_when_gradients_come_and_go(kind, dtype):
    torch.manual_seed(0)
    ours = [torch.randn(shape, dtype=dtype) for shape in [(3, 2), (4,), ()]]
    theirs = [each.clone() for each in ours]
    optimiser, twin = Optimiser(ours, kind, 0.1, 0.05), TWINS[kind](theirs, 0.1, weight_decay=0.05)
    for step in range(12):
        for period, (mine, other) in enumerate(zip(ours, theirs, strict=True), 2):
            if step % period:  # so that no weight has one at the first step
                mine.grad = torch.randn_like(mine)
                other.grad = mine.grad.clone()
        optimiser.rate = twin.param_groups[0]["lr"] = 0.1 / (1 + step)
        optimiser.step()
        twin.step()
        twin.zero_grad()
    torch.testing.assert_close(ours, theirs)


def test_minimise_finds_least_squares():
    torch.manual_seed(0)
    x, y = torch.randn(50, 4), torch.randn(50, 2)
    found = minimise(lambda w: (x @ w - y).square().mean(), torch.zeros(4, 2))
    torch.testing.assert_close(found, torch.linalg.lstsq(x, y).solution, atol=2e-3, rtol=0)


def test_training_and_explaining_do_without_torchs_compiler():
    code = """
import sys, seaglass
from seaglass.data.example import COLUMNS, example_cohort
table, roles = example_cohort(150), COLUMNS.model_dump(exclude_defaults=True)
seaglass.train(table, **roles, epochs=1).explain(table, subjects=[1])
public = example_cohort(60, 1).eval("patient = -1 - patient")
for method in ("dp-sgd", "pate"):
    seaglass.train(table, **roles, epsilon=8, public=public, method=method, dataset=method)
assert "torch._dynamo" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
