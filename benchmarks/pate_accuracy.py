"""The GAF-CNN without privacy and with PATE, beside the paper's recipe."""

from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks import harness
from seaglass import train_pate
from seaglass.candles.windows import label_windows
from seaglass.models.architectures.gaf_cnn import GafCnn
from seaglass.models.scores import scores
from seaglass.models.supervised import Problem
from seaglass.privacy.accounting.epsilon import calibrate
from seaglass.privacy.pate.aggregation import Vote
from seaglass.settings import Columns, ReadOptions, Training
from seaglass.study.arms import PAPER_ANSWERS, Study
from seaglass.study.grid import Arm, Recipe

RUNS, DELTA, EPSILONS = 5, 1e-5, (14, 6.32)
COLUMNS = Columns(subject="window", time="step", label="pattern")
KNOWN_RULES = (
    "The encoding of Seaglass's recipe was chosen knowing the eight rules: it compares each bar's "
    "prices with one another and with the bar before, as they do. Expect less on other labels."
)


def ether() -> list[pd.DataFrame]:
    parts = ("private", "public", "test")
    return [pd.read_parquet(harness.SHARED / f"data/candles/{part}.parquet") for part in parts]


def stocks() -> list[pd.DataFrame]:
    """Half as many private and public windows, from daily bars of three separate periods."""
    prices = pd.read_parquet(harness.SHARED / "data/market/sp500_prices.parquet")
    prices = prices.assign(timestamp=prices.date.dt.tz_localize("UTC"))
    parts = []
    for first, last, count in [(2010, 2016, 3750), (2017, 2018, 900), (2019, 2020, 1446)]:
        period = prices[prices.date.dt.year.between(first, last)]
        found = [
            label_windows(bars).assign(window=lambda table, t=ticker: t + " " + table.window)
            for ticker, bars in period.groupby("ticker")
        ]
        windows = pd.concat(found, ignore_index=True)
        chosen = windows.window.drop_duplicates().sample(count, random_state=0)
        parts.append(windows[windows.window.isin(chosen)])
    return parts


def study_of(tables: list[pd.DataFrame], seed: int) -> tuple[Study, Study]:
    """With a validation part for plain training, and with every private window for PATE."""
    private, public, test = tables
    problem = Problem.of(private, COLUMNS, test=test, windows=True, seed=seed)
    schema = problem.schema
    parts = problem.train, problem.validation, problem.test
    unlabelled = schema.encode(schema.read(public, ReadOptions()))
    plain = Study(schema, *parts, unlabelled, Training(architecture="gaf-cnn"), DELTA, seed)
    return plain, replace(plain, train=schema.encode(problem.cohort))


def without_privacy(study: Study, recipe: Recipe) -> float:
    return study.run(Arm(method="no privacy", recipe=recipe)).models[0].metrics["accuracy"]


def our_pate(study: Study, epsilon: float) -> float:
    (x, y), (public, _) = study.train.padded(), study.public.padded()
    labels = y[:, -1].astype(int)
    result = train_pate(
        lambda: GafCnn(10, 4, 8), x, labels, public, epsilon=epsilon, delta=DELTA, seed=study.seed
    )
    return scores(result.model, study.test, study.schema.label)["accuracy"]


def papers_pate(study: Study) -> list[float]:
    def mechanisms(noise: float) -> list:
        return Vote.of("lnmax", 50, PAPER_ANSWERS, PAPER_ANSWERS, noise).mechanisms

    gammas = tuple(1 / calibrate(mechanisms, epsilon, DELTA) for epsilon in EPSILONS)
    arm = Arm(method="PATE", recipe="paper", epochs=100, teachers=50, gammas=gammas)
    return [model.metrics["accuracy"] for model in study.run(arm).models]


def ours(tables: list[pd.DataFrame], seed: int) -> list[float]:
    plain, whole = study_of(tables, seed)
    return [without_privacy(plain, "seaglass"), *(our_pate(whole, e) for e in EPSILONS)]


def papers(tables: list[pd.DataFrame], seed: int) -> list[float]:
    plain, whole = study_of(tables, seed)
    return [without_privacy(plain, "paper"), *papers_pate(whole)]


def main() -> None:
    headings = ["no privacy", *(f"PATE, ε = {epsilon:g}" for epsilon in EPSILONS)]
    rows: list[dict[str, object]] = []
    for market, tables, recipe, run in [
        ("ETH, 7,501 windows", ether(), "Seaglass", ours),
        ("S&P 500 stocks, 3,750 windows", stocks(), "Seaglass", ours),
        ("ETH, 7,501 windows", ether(), "the paper's", papers),
    ]:
        found = np.array([run(tables, seed) for seed in range(RUNS)]).T
        cells = [f"{runs.mean():.1%} ± {runs.std(ddof=1):.1%}" for runs in found]
        rows.append({"market": market, "recipe": recipe} | dict(zip(headings, cells, strict=True)))
        print(rows[-1], flush=True)
    harness.publish(
        "pate_accuracy",
        "Candlestick patterns without privacy and with PATE",
        f"Test accuracy with default settings: the mean and standard deviation of {RUNS} runs. "
        f"ε is data-independent, at δ = {DELTA:g}, and ours includes the noisy count. The defaults "
        "were chosen on the latest sixth of the private ETH windows; the stocks (daily bars, 900 "
        "public windows) had no part in that. The paper's recipe is its CULR images and network, "
        f"50 teachers and {PAPER_ANSWERS} LNMax answers. On its own data, which is not public, the "
        "paper reports 93.17% without privacy and 60.54% at ε = 16.28.",
        harness.table(rows),
        KNOWN_RULES,
    )
