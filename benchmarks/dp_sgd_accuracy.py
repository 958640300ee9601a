"""DP-SGD's test scores on candlesticks, Fashion-MNIST and the ICU cohort."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

import seaglass
from benchmarks import cohorts, harness
from benchmarks.pate_accuracy import KNOWN_RULES
from seaglass.data.sequences import Sequences
from seaglass.data.split import TEST
from seaglass.models.scores import scores
from seaglass.privacy.dp_sgd.options import Descent
from seaglass.privacy.dp_sgd.pipeline import run_dp_sgd
from seaglass.privacy.dp_sgd.subjects import examples_and_loss
from seaglass.privacy.inputs.public import Public
from seaglass.privacy.inputs.sources import read_private
from seaglass.privacy.run import PrivateRun
from seaglass.privacy.start import untrained_model
from seaglass.settings import Columns, Design, ReadOptions

DELTA = 1e-5
FASHION = Path("/usr/share/datasets/fashion-mnist")
PAPER = Descent(batch_size=100, clip=1, optimiser="momentum", learning_rate=0.03)  # by validation


def runs(
    table: pd.DataFrame,
    public: Public,
    test: Sequences,
    design: Design,
    descent: Descent,
    epsilon: float,
    count: int,
) -> pd.DataFrame:
    """The scores of several runs, with all of ε for counting and training."""
    data, found = read_private(table, public, None), []
    for seed in range(count):
        run, model = PrivateRun(epsilon, DELTA), untrained_model(public, design, seed)
        examples, loss = examples_and_loss(model, data)
        network, _ = run_dp_sgd(run, run.count(data.size), model.network, examples, loss, descent)
        found.append(scores(network, test, public.schema.label))
    return pd.DataFrame(found)


def candles() -> str:
    private, rows, test = (
        pd.read_parquet(harness.SHARED / f"data/candles/{name}.parquet")
        for name in ("private", "public", "test")
    )
    columns = Columns(subject="window", time="step", label="pattern")
    public = Public.of(columns, ReadOptions(), public=rows, test=test, windows=True)
    assert public.test is not None
    half = private[pd.factorize(private.window)[0] % 2 == 0]
    table = []
    for name, windows, recipe, descent in [
        ("Seaglass's defaults", private, "seaglass", Descent()),
        ("Seaglass's defaults", half, "seaglass", Descent()),
        ("the paper's", private, "paper", PAPER),
    ]:
        design = Design(architecture="gaf-cnn", recipe=recipe)
        row: dict[str, object] = {"recipe": name, "windows": f"{windows.window.nunique():,}"}
        for epsilon in (6.32, 1):
            accuracy = runs(windows, public, public.test, design, descent, epsilon, 5).accuracy
            row[f"ε = {epsilon}"] = f"{accuracy.mean():.1%} ± {100 * accuracy.std():.1f}"
        table.append(row)
    return harness.table(table)


def fashion_images(part: str) -> tuple[Tensor, Tensor]:
    def read(kind: str, header: int) -> Tensor:
        content = gzip.decompress((FASHION / f"{part}-{kind}-ubyte.gz").read_bytes())
        return torch.tensor(np.frombuffer(content, np.uint8, offset=header))

    return read("images-idx3", 16).view(-1, 1, 28, 28) / 127.5 - 1, read("labels-idx1", 8)


def fashion_network() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 8, stride=2, padding=2), nn.Tanh(), nn.MaxPool2d(2, 1)),
        *(nn.Conv2d(16, 32, 4, stride=2), nn.Tanh(), nn.MaxPool2d(2, 1)),
        *(nn.Flatten(), nn.Linear(512, 32), nn.Tanh(), nn.Linear(32, 10)),
    )


def fashion() -> str:
    result = seaglass.train_dp_sgd(fashion_network(), *fashion_images("train"), epsilon=3)
    x, y = fashion_images("t10k")
    with torch.no_grad():
        accuracy = (result.model(x).argmax(1) == y).float().mean()
    return (
        f"**Fashion-MNIST**, a small tanh CNN through `train_dp_sgd` with its defaults, one run: "
        f"{accuracy:.1%} at ε = {result.epsilon:.2f}. Tramèr and Boneh's published figure for such "
        "a network is 86.0% at ε = 3, by a looser accountant (about 2.4 by ours)."
    )


def icu() -> str:
    problem = cohorts.icu_problem()
    table, held = problem.cohort.rows, problem.parts == TEST
    schema = Path(__file__).with_name("icu_schema.yaml")
    roles = cohorts.ICU_COLUMNS.model_dump(include={"subject", "time", "label"})

    def auc(epsilon: float, blend: bool) -> float:
        model = seaglass.train(table[~held], **roles, epsilon=epsilon, schema=schema, blend=blend)
        test = model.schema.encode(model.schema.read(table[held], ReadOptions(), labelled=True))
        return scores(model.network, test, model.schema.label)["auc"]

    rows = []
    for name, blend in [("the default", True), ("a GRU alone", False)]:
        row = {"network": name}
        for epsilon in (8, 3, 1):
            found = pd.Series([auc(epsilon, blend) for _ in range(3)])
            row[f"ε = {epsilon}"] = f"{found.mean():.3f} ± {found.std():.3f}"
        rows.append(row)
    return harness.table(rows)


def main() -> None:
    harness.publish(
        "dp_sgd_accuracy",
        "DP-SGD: accuracy",
        "δ is 1e-5, and every ε includes the noisy count. The defaults were chosen on validation "
        "parts of the training data. Noise has no seed, so a rerun differs a little.",
        "**Candlesticks**: test accuracy, the mean and standard deviation of five runs. The "
        "paper's recipe has its CULR images, network, batches of 100, momentum and a clip of 1.",
        candles(),
        KNOWN_RULES,
        "**ICU mortality**: test AUC on one split, from a declared schema "
        "(`benchmarks/icu_schema.yaml`) and no public rows; three runs for each ε. "
        "The split's own standard error is about 0.02.",
        icu(),
        fashion(),
    )
