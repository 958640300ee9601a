"""A user's model, with a scaler, forward fill and flags that are not Seaglass's."""

from dataclasses import replace

import numpy as np
import torch
from sklearn.preprocessing import MinMaxScaler
from torch import nn

import seaglass

SIGNALS = ["lactate", "glucose", "heart_rate"]
SCALER = MinMaxScaler().fit([[0, 50, 40], [5, 200, 120]])


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(6, 8, batch_first=True)
        self.head = nn.Linear(8, 1)

    def forward(self, x):
        states, last = self.lstm(x)
        return self.head(states).squeeze(-1), last


def preprocess(table):
    filled = table.groupby("patient")[SIGNALS].ffill().fillna(100).to_numpy()
    return np.hstack([SCALER.transform(filled), table[SIGNALS].isna()])


def load():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        module = Net()
    return seaglass.OwnModel(
        module=module,
        prepare=lambda table: seaglass.Inputs(preprocess(table), SIGNALS * 2),
        subject="patient",
        time="hour",
        gives="logits",
    )


def load_callable():
    def risk(lactate, first):
        return 2 * np.nan_to_num(lactate[:, -1]) + first

    def prepare(table):
        first = {"first": table.groupby("patient").heart_rate.first()}
        return seaglass.Inputs({"lactate": table.lactate}, ["lactate"], first, ["heart_rate"])

    return seaglass.OwnModel(module=risk, prepare=prepare, subject="patient", time="hour")


def load_by_subject():
    return replace(load_callable(), by_subject=True)
