import functools

import numpy as np
import pandas as pd
import pytest
import torch

import seaglass
from seaglass.data.results import STATUSES
from tests.report.reading import visitor

NAMES = ["<script>", "</script><!--", "cost in $ or $", "ward", "心拍数"]
IDS = ['say "hi"', "O'Brien", "<b>bold</b>", "007", "a & b", "$x^$", "plain"]
LENGTHS = [6, 4, 1, 6, 3, 5, 2]


class Tiny(torch.nn.Module):
    def __init__(self, features, outputs, last_only):
        super().__init__()
        self.gru = torch.nn.GRU(features, 4, batch_first=True)
        self.head = torch.nn.Linear(4, outputs)
        self.last_only = last_only

    def forward(self, x):
        y = 3 * self.head(self.gru(x)[0])
        return y[:, -1] if self.last_only else y


@functools.cache
def explained(players="step-features", outputs=1, features=5, last_only=False, **options):
    """The tables of a small real explanation, with awkward names and ids."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((len(IDS), max(LENGTHS), features)).astype("float32")
    status = rng.choice(STATUSES, x.shape, p=[0.6, 0.3, 0.1])
    raw = (100 + 20 * x.astype(float)).round(1).astype(object)
    raw[..., 3] = rng.choice(["<i>east</i>", "west"], x.shape[:2])
    raw[status == "never measured"] = None
    with torch.random.fork_rng():
        torch.manual_seed(0)
        module = Tiny(features, outputs, last_only)
    days = pd.date_range("2024-03-01", periods=x.shape[1], freq="2D").to_numpy()
    return seaglass.explain(
        module,
        x,
        LENGTHS,
        players,
        names=NAMES + [f"signal {i}" for i in range(len(NAMES), features)],
        outputs=["<low>", "mid", "high"][:outputs],
        ids=IDS,
        times=np.tile(days, (len(IDS), 1)),
        raw=raw,
        status=status,
        **{"link": "softmax" if outputs > 1 else "sigmoid", **options},
    ).to_tables()


@pytest.fixture(scope="session")
def tables():
    return explained


@pytest.fixture
def visit(browser):
    with visitor(browser) as open_file:
        yield open_file
