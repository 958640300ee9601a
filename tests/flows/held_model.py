"""A model that stops at the last subject while the file `gate` lies beside it, so that a test can
break something in mid-run. It writes its process id to `held`; with the file `die` it exits."""

import os
import time
from pathlib import Path

import torch
from distributed import get_worker
from torch import nn

import seaglass

HERE = Path(__file__).parent
MARK = 999.0


def on_a_worker():
    """The flow runs the model on every subject too, to check it."""
    try:
        return bool(get_worker())
    except ValueError:
        return False


class Held(nn.Module):
    def forward(self, x):
        if (x == MARK).any() and on_a_worker():
            if (HERE / "die").exists():
                os._exit(1)
            while (HERE / "gate").exists():
                (HERE / "held").write_text(str(os.getpid()))
                time.sleep(0.2)
        return torch.tanh(x.prod(-1))


def load():
    return seaglass.OwnModel(
        module=Held(),
        prepare=lambda table: seaglass.Inputs(table[["a", "b"]], ["a", "b"]),
        subject="id",
        time="t",
        outputs=["y"],
        reference=[0, 0],
    )
