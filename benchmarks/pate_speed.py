"""Fifty teachers as stacks, beside a plain loop over them."""

import numpy as np
import pandas as pd
import torch
from torch.nn import functional

from benchmarks import harness
from seaglass.data.sequences import Sequences
from seaglass.models.architectures.gaf_cnn import GafCnn
from seaglass.models.architectures.recurrent import CELLS, Recurrent
from seaglass.models.loss import subject_losses
from seaglass.privacy.pate.learning import MakeModule, Schedule, as_sequences
from seaglass.privacy.pate.options import Ensemble
from seaglass.privacy.pate.plan import plan_pate
from seaglass.privacy.pate.teachers import asking, assign_teachers, poll, shards_of

TEACHERS, QUESTIONS = 50, 100
INPUTS = 32  # of a recurrent teacher


def windows(count: int) -> Sequences:
    rows = pd.read_parquet(harness.SHARED / "data/candles/private.parquet")[: 10 * count]
    x = rows[["open", "high", "low", "close"]].to_numpy(np.float32).reshape(count, 10, 4)
    return as_sequences(x, rows.pattern.factorize()[0].astype(np.float32).reshape(count, 10))


def plain_loop(make: MakeModule, data: Sequences, asked: Sequences, schedule: Schedule) -> None:
    """The same work one teacher at a time, with images encoded once and a fused optimiser."""
    assigned = assign_teachers(range(len(data)), b"key", TEACHERS)
    questions = make().encode(torch.from_numpy(asked.padded()[0]))
    for shard in shards_of(data, assigned, range(TEACHERS)):
        network, (x, y) = make(), map(torch.from_numpy, shard.padded())
        images, labels = network.encode(x), y[:, -1].long()
        optimiser = torch.optim.AdamW(network.parameters(), schedule.learning_rate, fused=True)
        for batch in torch.randint(len(shard), (schedule.steps, schedule.batch_size)):
            optimiser.zero_grad()
            functional.cross_entropy(network.layers(images[batch]), labels[batch]).backward()
            optimiser.step()
        with torch.no_grad():
            network.layers(questions).argmax(1)


def compare(recipe: str, count: int, threads: int) -> dict[str, object]:
    def make() -> GafCnn:
        return GafCnn(10, 4, 8, recipe=recipe)

    torch.set_num_threads(threads)
    data = windows(count)
    asked = asking(data, data.ends[:QUESTIONS] - 1)
    schedule = plan_pate(count, QUESTIONS, 14, 1e-5, Ensemble(teachers=TEACHERS)).teaching
    loop = harness.seconds(lambda: plain_loop(make, data, asked, schedule), 2)
    ours = harness.seconds(lambda: poll(make, data, range(count), TEACHERS, asked, schedule, 0), 2)
    return {
        "network": recipe,
        "windows": f"{count:,}",
        "steps × batch": f"{schedule.steps} × {schedule.batch_size}",
        "threads": threads,
        "loop, s": f"{loop:.2f}",
        "stacks, s": f"{ours:.2f}",
        "speed-up": f"{loop / ours:.1f}×",
    }


def stays(count: int) -> Sequences:
    """Random stays of 12 to 48 steps, with a label at each."""
    rng = np.random.default_rng(0)
    lengths = rng.integers(12, 49, count)
    x = rng.normal(size=(lengths.sum(), INPUTS)).astype(np.float32)
    return Sequences(x, (x[:, 0] > 0).astype(np.float32), lengths)


def recurrent_loop(make: MakeModule, data: Sequences, asked: Sequences, schedule: Schedule) -> None:
    """One teacher at a time on torch's own layers, each batch cut to its longest subject."""
    assigned = assign_teachers(range(len(data)), b"key", TEACHERS)
    questions = torch.from_numpy(asked.padded()[0])
    for shard in shards_of(data, assigned, range(TEACHERS)):
        network, (x, y) = make(), map(torch.from_numpy, shard.padded())
        optimiser = torch.optim.AdamW(network.parameters(), schedule.learning_rate, fused=True)
        for batch in torch.randint(len(shard), (schedule.steps, schedule.batch_size)):
            steps = shard.lengths[batch.numpy()].max()
            optimiser.zero_grad()
            subject_losses(network(x[batch, :steps]), y[batch, :steps], "binary").mean().backward()
            optimiser.step()
        with torch.no_grad():
            network(questions)


def compare_recurrent(cell: str, count: int = 1000) -> dict[str, object]:
    def make() -> Recurrent:
        return Recurrent(cell, INPUTS, 1, hidden=32)

    torch.set_num_threads(1)
    data = stays(count)
    asked = asking(data, data.ends[:QUESTIONS] - 1)
    schedule = plan_pate(count, QUESTIONS, 14, 1e-5, Ensemble(teachers=TEACHERS)).teaching
    ours = harness.cpu_seconds(
        lambda: poll(make, data, range(count), TEACHERS, asked, schedule, 0), repeats=1
    )
    loop = harness.cpu_seconds(lambda: recurrent_loop(make, data, asked, schedule), repeats=1)
    return {
        "network": cell.upper(),
        "steps × batch": f"{schedule.steps} × {schedule.batch_size}",
        "loop, CPU s": f"{loop:.2f}",
        "stacks, CPU s": f"{ours:.2f}",
        "speed-up": f"{loop / ours:.1f}×",
    }


def main() -> None:
    cases = [
        ("seaglass", 7500, 1),
        ("seaglass", 7500, 2),
        ("seaglass", 2000, 1),
        ("paper", 7500, 1),
    ]
    harness.publish(
        "pate_speed",
        "Training fifty teachers",
        "Fifty GAF-CNN teachers on candlestick windows, with PATE's default schedule. Both sides "
        f"shard, encode each window once, take the same steps and vote on {QUESTIONS} windows. "
        "The best of two runs.",
        harness.table([compare(*case) for case in cases]),
        f"Fifty recurrent teachers of 32 units, on 1,000 random stays of 12 to 48 steps and "
        f"{INPUTS} inputs. The loop uses torch's own layers, of which only the LSTM is one fused "
        "kernel. One run each, on one thread.",
        harness.table([compare_recurrent(cell) for cell in CELLS]),
    )
