"""A job for each feature, on generated data: its flow's settings, and its calls in Python."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import seaglass
from seaglass.candles.example import example_bars
from seaglass.candles.windows import label_windows
from seaglass.data.example import COLUMNS, example_cohort
from seaglass.privacy.accounting.ledger import Ledger
from seaglass.privacy.accounting.mechanisms import Gaussian
from seaglass.tensor.example import example_market, example_noise

SEED = 1618  # no default was chosen on it
EPOCHS = 5
ROLES = COLUMNS.model_dump(exclude_defaults=True)


@dataclass(frozen=True)
class Size:
    subjects: int
    stocks: int
    days: int
    bars: int
    runs: int

    def __str__(self) -> str:
        return (
            f"{self.subjects:,} subjects, {self.stocks} stocks on {self.days:,} days, "
            f"{self.bars:,} bars, and a ledger of {self.runs:,} runs"
        )


SIZES = {
    "small": Size(200, 5, 250, 20_000, 10),
    "large": Size(40_000, 300, 1_250, 5_000_000, 1_000),
}


@dataclass(frozen=True)
class Job:
    flow: str
    settings: dict
    library: Callable[..., object] | None = None
    """It takes `out` and the settings. Without one, Python has only `run_flow`."""


def train(out, data, **settings):
    seaglass.train(data, **settings).save(out)


def evaluate(out, data, model, **settings):
    seaglass.Model.load(model).evaluate(data, **settings).report(f"{out}.html")


def predict(out, data, model):
    seaglass.Model.load(model).predict(data).to_parquet(out)


def explain(out, data, model, **settings):
    seaglass.Model.load(model).explain(data, **settings).report(f"{out}.html")


def candles(out, bars, **settings):
    label_windows(seaglass.read_bars(bars), **settings).to_parquet(out)


def budget(out, dataset):
    return Ledger().account(dataset).spent


def jobs(folder: Path, size: Size) -> dict[str, Job]:
    """The jobs by their names, with inputs of that size in this new folder."""

    def saved(name, table):
        table.to_parquet(path := folder / f"{name}.parquet", index=False)
        return str(path)

    folder.mkdir()
    table, public = example_cohort(size.subjects, SEED), example_cohort(200, SEED + 1)
    public["patient"] *= -1
    cohort = {"data": saved("cohort", table)}
    events = table.drop(columns=["ward", COLUMNS.label]).melt(["patient", "hour"]).dropna()
    facts = table.groupby("patient")[["ward", COLUMNS.label]].first().reset_index()
    events = {"data": saved("events", events), "static": saved("facts", facts), **ROLES}
    events |= {"variable": "variable", "epochs": EPOCHS}
    train(folder / "model", public, **ROLES, epochs=EPOCHS)
    applied = cohort | {"model": str(folder / "model")}
    terms = {"dataset": f"cohort of {size.subjects}", "epsilon": 8}
    private = cohort | ROLES | terms | {"public": saved("public", public)}
    noise = saved("noise", example_noise(size.days, size.stocks, seed=SEED))
    walking = {"data": noise, "subject": "ticker", "time": "date", "label": "label"}
    walking |= {"walk_forward": 2, "epochs": EPOCHS}
    panel, _, sectors = example_market(size.days, size.stocks, SEED)
    market = {"panel": saved("panel", panel), "graph": saved("sectors", sectors), "time": "date"}
    market |= {"entity": "ticker", "target_column": "close", "log_returns": True, "ranks": [1]}
    bars = {"bars": [saved("bars", example_bars(size.bars, SEED))]}
    ledger, charged = Ledger(), f"charged {size.runs} times"
    for run, scale in enumerate(np.linspace(5, 10, size.runs)):
        ledger.charge(charged, f"run {run}", [Gaussian(purpose="a count", noise=scale)])
    return {
        "`train`, from events": Job("train", events, train),
        "`evaluate --by`": Job("evaluate", applied | {"by": ["ward"]}, evaluate),
        "`predict`": Job("predict", applied, predict),
        "`explain`, by measurements": Job("explain", applied | {"players": "cells"}, explain),
        "`dp-sgd`": Job("dp-sgd", private, train),
        "`pate`": Job("pate", private, partial(train, method="pate")),
        "`explain --epsilon`": Job("explain", applied | terms | {"trained_on_others": True}),
        "`budget`": Job("budget", {"dataset": charged}, budget),
        "`train --walk-forward 2`": Job("train", walking, train),
        "`candles --label volatility`": Job("candles", bars | {"label": "volatility"}, candles),
        "`tensor --ahead 5 --per-entity`": Job("tensor", market | {"ahead": 5, "per_entity": True}),
    }
