"""Slow and obvious: Shapley's formula over all coalitions, through the module's plain forward."""

import copy
import inspect
from math import comb

import numpy as np
import pandas as pd
import torch


def all_coalitions(players):
    return (np.arange(2**players)[:, None] >> np.arange(players) & 1).astype(bool)


def shapley(values):
    """(players, ...) from the values (2**players, ...) of `all_coalitions`."""
    players = len(values).bit_length() - 1
    coalitions = all_coalitions(players)
    weights = np.array([1 / (players * comb(players - 1, size)) for size in range(players)])
    result = []
    for player in range(players):
        without = np.flatnonzero(~coalitions[:, player])
        gains = values[without + 2**player] - values[without]
        result.append(np.tensordot(weights[coalitions[without].sum(axis=1)], gains, 1))
    return np.array(result)


def forward(module, x, step=-1):
    """(batch, outputs) for sequences of one length. Test modules give (batch[, steps], outputs)."""
    module = copy.deepcopy(module).eval()
    x = torch.tensor(x, dtype=next(module.parameters()).dtype)
    takes_lengths = "lengths" in inspect.signature(module.forward).parameters
    with torch.no_grad():
        y = module(x, torch.full((len(x),), x.shape[1])) if takes_lengths else module(x)
    y = y[0] if isinstance(y, tuple) else y
    return (y[:, step] if y.ndim == 3 else y).double().numpy()


def game(module, rows, owners, background=None, step=-1, link=lambda y: y):
    """Values (players, outputs), v(none) and v(all). A cell whose owner is −1 always stays."""
    owners = np.broadcast_to(owners, rows.shape)
    present = all_coalitions(owners.max() + 1)[:, owners] | (owners < 0)
    background = np.zeros((1, rows.shape[1])) if background is None else np.atleast_2d(background)
    played = [link(forward(module, np.where(present, rows, row), step)) for row in background]
    values = np.mean(played, axis=0)
    return shapley(values), values[0], values[-1]


def step_game(module, rows, step, group_of=None, **options):
    owners = np.full((step + 1, rows.shape[1]), -1)
    owners[step] = np.arange(rows.shape[1]) if group_of is None else group_of
    return game(module, rows[: step + 1], owners, **options)


def owners_of(players, steps, features):
    cells = np.arange(steps * features).reshape(steps, features)
    return {"features": cells % features, "steps": cells // features, "cells": cells}[players]


def occlusion(module, rows):
    """(steps, outputs), deleting one step at a time."""
    shorter = [np.delete(rows, step, axis=0) for step in range(len(rows))]
    shorter = np.array(shorter) if len(rows) > 1 else np.zeros_like(rows)[None]
    return forward(module, rows[None]) - forward(module, shorter)


def filled(table, unmeasured):
    """Inputs (steps, 2 × features) for a table with gaps: each latest value, then its flag."""
    values = pd.DataFrame(table).ffill().fillna(dict(enumerate(unmeasured))).to_numpy()
    return np.dstack([values, ~np.isnan(table)]).reshape(len(table), -1).astype(np.float32)


def status_of(table):
    seen = pd.DataFrame(table).ffill().notna()
    return np.select([~np.isnan(table), seen], ["measured", "carried forward"], "never measured")


def measurement_owners(table, players, constant=(), merged=0):
    """The players' names, and each cell's place among them, by walking down every column."""
    names, owners = [], np.empty(table.shape, int)
    for feature in range(table.shape[1]):
        measured_at = 0
        for step in range(len(table)):
            measured_at = measured_at if np.isnan(table[step, feature]) else step
            name = (measured_at, feature if players == "cells" else None)
            name = (None, None) if measured_at < merged else name
            name = (None, feature) if feature in constant else name
            names += [name] * (name not in names)
            owners[step, feature] = names.index(name)
    return names, owners
