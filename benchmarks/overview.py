"""The table that leads the performance page. Every figure is read from the page's own sections."""

import re
from dataclasses import dataclass

import pandas as pd

from benchmarks import harness


@dataclass(frozen=True)
class Section:
    """What one benchmark published."""

    text: str

    @classmethod
    def named(cls, name: str, page: str) -> "Section":
        return cls(harness.section_pattern(name).findall(page)[0])

    def table(self, number: int) -> pd.DataFrame:
        lines = re.findall(r"(?:^\|.*\n)+", self.text, re.MULTILINE)[number].splitlines()
        head, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
        return pd.DataFrame(rows, columns=head).set_index(head[0], drop=False)

    def link(self, job: str) -> str:
        title = re.findall(r"^## (.*)", self.text, re.MULTILINE)[0]
        anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
        return f"[{job}](#{anchor})"


def numbers(cells) -> pd.Series:
    """Each cell's first number."""
    first = pd.Series(list(cells)).str.replace(",", "").str.extract(r"(-?[\d.]+)")[0]
    return first.astype(float)


def speed(ratios) -> tuple[str, ...]:
    """The measure, Seaglass's figures, the peer's, and the cases in which Seaglass is ahead."""
    ratios = numbers(ratios)
    span = f"{ratios.min():g}–{ratios.max():g}×"
    return "speed", span, "1×", f"{(ratios > 1).sum()} of {len(ratios)}"


def score(measure: str, ours, theirs, better: int = 1) -> tuple[str, ...]:
    """The same for scores, of which a lower is `better` if that is −1."""
    ahead = better * (numbers(ours) - numbers(theirs)) > 0
    shown = (", ".join(cell.split()[0] for cell in cells) for cells in (ours, theirs))
    return measure, *shown, f"{ahead.sum()} of {len(ahead)}"


def best_of_others(measure: str, cells: pd.Series, ours: str) -> tuple[str, ...]:
    """The peer with the least error in a column, and its score."""
    others = cells.drop(ours)
    peer = others.index[numbers(others).argmin()]
    return peer, *score(measure, [cells[ours]], [others[peer]], better=-1)


def explaining(table: pd.DataFrame) -> tuple[str, ...]:
    return ", ".join(table["best peer"].unique()), *speed(table["speed-up"])


def comparisons(page: str):
    """Each job's link, its best peer, and what `speed` or `score` gives."""
    games = Section.named("explain_sequence_speed", page)
    players = ["measurement", "cell", "feature or step", "cell or feature, with no gradient"]
    for number, player in enumerate(players):
        yield games.link(f"Explain by {player}"), *explaining(games.table(number))
    steps = Section.named("explain_speed", page)
    yield steps.link("Explain every step"), *explaining(steps.table(0))
    own = Section.named("own_models_speed", page)
    ratios = own.table(0)["against the faster"]
    yield own.link("Explain another library's model"), "shap Kernel or Permutation", *speed(ratios)

    train = Section.named("train_accuracy", page)
    ours, trees = map(train.table(0).groupby("Model").get_group, ["Seaglass", "LightGBM"])
    ratios = numbers(trees["CPU s a fold"]) / numbers(ours["CPU s a fold"])
    yield train.link("Predict an outcome"), "LightGBM", *score("AUC", ours.AUC, trees.AUC)
    yield train.link("Train that model"), "LightGBM", *speed(ratios.round(2).astype(str))
    descent = Section.named("dp_sgd_speed", page)
    yield descent.link("Train by DP-SGD"), "Opacus", *speed(descent.table(0).ratio)
    pate = Section.named("pate_speed", page)
    ratios = [*pate.table(0)["speed-up"], *pate.table(1)["speed-up"]]
    yield pate.link("Train PATE's teachers"), "a loop in torch", *speed(ratios)

    walk = Section.named("backtest_accuracy", page)
    found = best_of_others("RMSE", walk.table(1)["all"], "`train`")
    yield walk.link("Forecast volatility with `train`"), *found
    tensor = Section.named("tensor_backtest_accuracy", page)
    found = best_of_others("MSE", tensor.table(1)["mean squared error"], "`tensor` (GRTR)")
    yield tensor.link("Forecast volatility with `tensor`"), *found
    market = Section.named("tensor_market_accuracy", page)
    errors = market.table(0)["mean squared error"]
    naive = errors[["GRTR", "L2LR", "training mean", "last value", "autoregression"]]
    yield market.link("Forecast the index's return"), *best_of_others("MSE", naive, "GRTR")
    windows, line = Section.named("volatility_windows_accuracy", page), "a line in the mean range"
    fits = windows.table(0)["R²"]
    found = score("R²", [fits["GAF-CNN"]], [fits[line]])
    yield windows.link("Forecast volatility from recent bars"), line, *found
    sweeps = Section.named("tensor_speed", page)
    yield sweeps.link("Fit a tensor regression"), "TensorLy", *speed(sweeps.table(0).ratio)

    bars = Section.named("candles_speed", page)
    yield bars.link("Read and label bars"), "pandas", *speed(bars.table(0)["speed-up"])
    files = Section.named("files_speed", page)
    table = files.table(0)
    ratios = map(min, numbers(table["speed against pandas"]), numbers(table["against pyarrow"]))
    yield files.link("Read a table"), "pandas or pyarrow", *speed(map(str, ratios))


def overview(page: str) -> str:
    headings = ["Job", "Best peer", "Measure", "Seaglass", "Peer", "Cases ahead"]
    return harness.table([dict(zip(headings, row, strict=True)) for row in comparisons(page)])


def main() -> None:
    harness.publish(
        "overview",
        "Against the best peer",
        "Each row is read from the section that it links to. Explainers are timed at an equal "
        "error. A case is a row of that section's table, and counts as ahead by any margin: the "
        "sections have the intervals.",
        overview(harness.PAGE.read_text()),
    )
