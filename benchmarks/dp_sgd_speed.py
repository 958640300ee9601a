"""Examples a second of DP-SGD, beside each of Opacus's modes."""

import copy
import time
import warnings
from collections.abc import Callable

import numpy as np
import torch
from opacus import PrivacyEngine
from opacus.validators import ModuleValidator
from torch import Tensor, nn

import seaglass
from benchmarks import harness
from seaglass.models.architectures.gaf_cnn import GafCnn
from seaglass.models.architectures.recurrent import Recurrent

MODES = ["hooks", "functorch", "ew", "ghost"]
EPOCHS = 4


class LastStep(nn.Module):
    def forward(self, outputs: Tensor) -> Tensor:
        return outputs[:, -1]


def lstm(inputs: int, hidden: int) -> nn.Module:
    return nn.Sequential(Recurrent("lstm", inputs, 8, hidden), LastStep())


def ours(module: nn.Module, x: Tensor, y: Tensor, batch: int, tick: Callable[[], None]) -> None:
    seaglass.train_dp_sgd(
        module,
        x,
        y,
        noise_multiplier=1,
        clip=1,
        size=len(x),
        batch_size=batch,
        epochs=EPOCHS,
        optimiser="momentum",
        learning_rate=0.01,
        on_epoch=lambda *_: tick(),
    )


def opacus(
    mode: str, module: nn.Module, x: Tensor, y: Tensor, batch: int, tick: Callable[[], None]
) -> None:
    module = ModuleValidator.fix(copy.deepcopy(module))
    criterion = nn.CrossEntropyLoss()
    made = PrivacyEngine().make_private(
        module=module,
        optimizer=torch.optim.SGD(module.parameters(), 0.01, momentum=0.9),
        criterion=criterion,
        data_loader=torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, y), batch),
        noise_multiplier=1,
        max_grad_norm=1,
        grad_sample_mode=mode,
    )
    model, optimiser, criterion = made[:3] if mode == "ghost" else (*made[:2], criterion)
    for _ in range(EPOCHS):
        for _ in range(len(x) // batch):
            chosen = torch.rand(len(x)) < batch / len(x)  # faster than its own loader
            optimiser.zero_grad()
            criterion(model(x[chosen]), y[chosen]).backward()
            optimiser.step()
        tick()


def rate(train: Callable[..., None], *arguments: object, examples: int) -> float:
    """Examples a second in the median epoch after the first; NaN if this mode cannot run."""
    ticks: list[float] = []
    try:
        train(*arguments, lambda: ticks.append(time.process_time()))
    except (RuntimeError, NotImplementedError):
        if train is ours:
            raise
        return np.nan
    return examples / np.median(np.diff(ticks))


def main() -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    paper = GafCnn(10, 4, 8, recipe="paper").layers
    cases = [
        ("the paper's CNN", paper, (4, 10, 10), 100, 30),
        ("the paper's CNN", paper, (4, 10, 10), 256, 10),
        ("the paper's CNN", paper, (4, 10, 10), 1024, 3),
        ("LSTM of 32, 10 steps × 4", lstm(4, 32), (10, 4), 256, 8),
        ("LSTM of 64, 48 steps × 40", lstm(40, 64), (48, 40), 128, 2),
    ]
    rows = []
    for name, module, shape, batch, steps in cases:
        x, y = torch.randn(batch * steps, *shape), torch.randint(8, (batch * steps,))
        theirs = {mode: rate(opacus, mode, module, x, y, batch, examples=len(x)) for mode in MODES}
        mine = rate(ours, module, x, y, batch, examples=len(x))
        rows.append(
            {"network": name, "batch": batch}
            | {f"Opacus {m}": "fails" if np.isnan(r) else f"{r:,.0f}" for m, r in theirs.items()}
            | {"Seaglass": f"{mine:,.0f}", "ratio": f"{mine / np.nanmax([*theirs.values()]):.1f}×"}
        )
    harness.publish(
        "dp_sgd_speed",
        "DP-SGD: speed",
        "Examples a CPU second on one thread, for whole steps: Poisson sampling, clipping, noise "
        "and SGD with momentum. The ratio is to Opacus's best mode. Opacus draws its noise from "
        "torch's generator; Seaglass draws from a cryptographic one, in double precision.",
        harness.table(rows),
    )
