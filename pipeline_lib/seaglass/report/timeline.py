"""The layout of the force plot along time."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from seaglass.report.wording import rounded

BANDS = 6  # the features with a band of their own; the rest share one
HISTORY = "history"


class Band(NamedTuple):
    """The area from the timeline's middle out to `edge`, which later bands paint over."""

    label: str
    role: str
    edge: list[float]
    caption: tuple[int, float] | None  # the position and height at which its name fits


class Timeline(NamedTuple):
    """The force plot along time. Without a `base`, the middle is zero and not the prediction."""

    middle: list[float]
    base: float | None
    bands: list[Band]
    layers: list[str]  # the bands' labels, from the middle outward


def lay_out_timeline(players: np.ndarray, path: np.ndarray, stepwise: bool) -> Timeline | None:
    """From one subject's records. Without bands to draw, it is the prediction's line alone."""
    if not len(players) or (stepwise and np.isnan(path["history"]).any()):
        predicted = len(path) > 1 and np.isfinite(path["prediction"]).all()
        line = [rounded(y) for y in path["prediction"]]
        return Timeline(line, rounded(np.nanmean(path["base"])), [], []) if predicted else None

    layers = _layers(players, path["step"])
    if stepwise:
        layers.append((HISTORY, HISTORY, path["history"]))
    middle = path["prediction"] if stepwise else np.zeros(len(path))
    sizes = np.array([layer[2] for layer in layers])
    # As in a force plot, what raises a prediction pushes it from below. Around zero, up is up.
    outward = -1 if stepwise else 1
    sides = {"raises": sizes.clip(min=0) * outward, "lowers": sizes.clip(max=0) * outward}
    edges = {role: middle + side.cumsum(axis=0) for role, side in sides.items()}
    height = np.ptp([middle, *(edge[-1] for edge in edges.values())])
    decimals = 3 - math.floor(math.log10(height or 1))

    bands = []
    taken: list[tuple[int, float]] = []
    for role, side in sides.items():
        for (label, own_role, _), size, edge in zip(layers, side, edges[role], strict=True):
            if size.any():
                caption = _caption(size, edge, height, taken) if label else None
                taken += [caption] if caption else []
                bands.append(Band(label, own_role or role, edge.round(decimals).tolist(), caption))
    base = rounded(path["base"][-1]) if stepwise else None
    return Timeline([rounded(y) for y in middle], base, bands[::-1], [layer[0] for layer in layers])


def _layers(players: np.ndarray, steps: np.ndarray) -> list[tuple[str, str, np.ndarray]]:
    """Label, role if it is fixed, and SHAP at each step: the largest features, then the rest."""
    codes, names = pd.factorize(np.where(players["is_feature"], players["name"], ""))
    grid = np.zeros((len(names), len(steps)))
    grid[codes, np.searchsorted(steps, players["step"])] = players["shap"]
    order = np.argsort(-np.abs(grid).sum(axis=1), kind="stable")
    shown = len(order) if len(order) == BANDS + 1 else BANDS
    layers = [(names[row], "", grid[row]) for row in order[:shown]]
    if len(order) > shown:
        layers.append(("others", "", grid[order[shown:]].sum(axis=0)))
    return layers


def _caption(
    size: np.ndarray, edge: np.ndarray, height: float, taken: list[tuple[int, float]]
) -> tuple[int, float] | None:
    """Where a band is thickest and clear of other captions, if a line of text fits there."""
    centre, line = edge - size / 2, 0.07 * height
    room = np.abs(size)
    for position, level in taken:
        near = np.abs(np.arange(len(size)) - position) <= len(size) / 6
        room[near & (np.abs(centre - level) < line)] = 0
    best = int(room.argmax())
    return (best, rounded(centre[best])) if room[best] > 0.8 * line else None
