"""Awkward shapes: time and memory."""

import resource
from functools import partial

import numpy as np

import seaglass
from benchmarks import harness
from seaglass.models.architectures.recurrent import Recurrent
from seaglass.models.seeding import seeded

SHAPES = {  # subjects, steps, features, outputs
    "one subject of 5,000 steps": (1, 5000, 20, 1),
    "500 features": (10, 10, 500, 1),
    "100,000 short subjects": (100_000, 2, 5, 1),
    "20 classes": (50, 10, 20, 20),
}


def measure(name: str, players: str) -> dict[str, object]:
    *shape, outputs = SHAPES[name]
    with seeded(0):
        module = Recurrent("gru", shape[2], outputs, 64)
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    link = "softmax" if outputs > 1 else "sigmoid"
    explain = partial(seaglass.explain, module, players=players, link=link)
    explain(x[:1, :2])  # loads the compiled code
    seconds = harness.seconds(lambda: explain(x).to_tables(), repeats=1)
    return {
        "input": f"{name} ({' × '.join(map(str, shape))})",
        "game": f"`{players}`",
        "seconds": f"{seconds:.1f}",
    }


def main() -> None:
    runs = [(name, players) for name in SHAPES for players in ("step-features", "features")]
    runs[2:2] = [("one subject of 5,000 steps", players) for players in ("steps", "cells")]
    rows = [measure(*run) for run in runs]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    harness.publish(
        "explain_shapes_speed",
        "Explaining awkward shapes",
        "`explain` and `to_tables` with default settings, on an untrained GRU of 64 units and one "
        f"core. One process ran them all, and peaked at {peak:.1f} GB with its imports. "
        f"{harness.load()}",
        harness.table(rows),
    )
