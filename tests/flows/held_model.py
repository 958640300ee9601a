"""A model that stops at the last subject while the file `gate` lies beside it, so that a test can
break something in mid-run. It writes its process id to `held`; with the file `die` it exits."""

import os
import time
from pathlib import Path

import torch
from torch import nn

import seaglass

HERE = Path(__file__).parent
MARK = 999.0


class Held(nn.Module):
    def forward(self, x):
        if (x == MARK).any():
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
        scale=1,  # or the flow itself would run the last subject, to find the outputs' spread
    )
