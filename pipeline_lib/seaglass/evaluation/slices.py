"""The subgroups and the times that are scored apart. None is of a single subject among many."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.attribution.table.moments import read_moment, shown
from seaglass.errors import InputError
from seaglass.evaluation.outcomes import BY, DATE, PERIOD, last_rows
from seaglass.io.levels import to_levels
from seaglass.settings import ReadOptions

LEAST_SUBJECTS = 5
MOST_GROUPS = 20
MOST_NUMBERS = 10  # a column with more is cut at its quartiles
EMPTY, OTHERS = "(empty)", "(others)"


@dataclass(frozen=True)
class Slice:
    """Rows of the outcomes, and the subgroup or the time that they stand for."""

    rows: NDArray
    by: str = ""
    group: str = ""
    at: str = ""


def subgroups(scored: pd.DataFrame) -> Iterator[Slice]:
    """The groups of each `by` column. Small ones are merged, and so are those past the largest."""
    for column in scored.columns[scored.columns.str.startswith(BY)]:
        names = _group_names(scored[column])
        sizes = scored["subject"].groupby(names).nunique()
        kept = sizes[sizes >= _least(scored)].nlargest(MOST_GROUPS).index.sort_values()
        if kept.empty:
            continue
        groups = {str(name): names == name for name in kept} | {OTHERS: ~names.isin(kept)}
        for name, within in groups.items():
            if scored["subject"][within].nunique() >= _least(scored):
                yield Slice(scored.index[within].to_numpy(), column.removeprefix(BY), name)


def at_times(outcomes: pd.DataFrame, at: Sequence[object], options: ReadOptions) -> Iterator[Slice]:
    """Each subject's last labelled prediction at or before each time."""
    times = outcomes["time"]
    for moment in dict.fromkeys(read_moment(str(text), times, options, "at") for text in at):
        rows = last_rows(outcomes[times <= moment])
        if len(rows) < _least(outcomes):
            raise InputError(
                f"Too few subjects have a labelled prediction at or before {shown(moment)}: "
                f"{len(rows)}. The times run from {shown(times.min())} to {shown(times.max())}. "
                "Change `at`."
            )
        yield Slice(rows, at=shown(moment))


def at_steps(outcomes: pd.DataFrame) -> Iterator[Slice]:
    """The subjects that have a labelled prediction at each of a few steps, from the first on."""
    steps = np.unique(np.quantile(outcomes["step"], [0, 0.25, 0.5, 0.75], method="lower"))
    for step in steps if len(steps) > 1 else ():
        rows = np.flatnonzero(outcomes["step"] == step)
        if len(rows) >= LEAST_SUBJECTS:
            yield Slice(rows, at=f"step {step}")


def periods(scored: pd.DataFrame) -> Iterator[Slice]:
    """The walk-forward periods, or else four runs of dates, one after another."""
    times = scored[DATE if DATE in scored else "time"]
    places, dates = pd.factorize(times, sort=True)
    for _, run in times.groupby(scored.get(PERIOD, places * 4 // len(dates))):
        if scored["subject"][run.index].nunique() >= _least(scored):
            yield Slice(run.index.to_numpy(), at=f"{shown(run.min())} to {shown(run.max())}")


def _least(outcomes: pd.DataFrame) -> int:
    return min(LEAST_SUBJECTS, outcomes["subject"].nunique())


def _group_names(cells: pd.Series) -> pd.Series:
    """As a category, in the order of the values."""
    if cells.dtype.kind in "iufM" and cells.nunique() > MOST_NUMBERS:
        cuts = cells.quantile([0.25, 0.5, 0.75], interpolation="lower").drop_duplicates()
        ends = [f"{cut:.6g}" if cells.dtype.kind == "f" else shown(cut) for cut in cuts]
        names = [f"up to {ends[0]}"]
        names += [f"over {low}, up to {high}" for low, high in pairwise(ends)]
        names += [f"over {ends[-1]}"]
        places = sum((cells > cut).to_numpy(int, na_value=0) for cut in cuts)
        levels = pd.Series(np.array(names)[places], cells.index).where(cells.notna())
    else:
        levels = to_levels(cells)
        ordered = to_levels(cells.dropna().drop_duplicates().sort_values(key=_sortable))
        names = ordered.tolist()
    order = pd.CategoricalDtype(list(dict.fromkeys([*names, EMPTY])), ordered=True)
    return levels.fillna(EMPTY).astype(order)


def _sortable(cells: pd.Series) -> pd.Series:
    return cells.astype("str") if cells.dtype == object else cells
