"""Which groups, lags and fields move a forecast: the mean size of their Shapley values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.report import wording

MOST_LEADERS = 3
STANDS_OUT = 1.4  # times an even share


@dataclass(frozen=True)
class Mode:
    """An axis of the weight tensor: its name, and its entries' labels and groups."""

    name: str
    labels: list[str]
    groups: Sequence[str | None] = ()


def shares(x: NDArray, dense: NDArray, modes: list[Mode], per_entity: bool) -> dict[str, pd.Series]:
    """Each group's (or entity's), lag's and field's share of the effect among its kind.

    `x` holds standardised windows, so a cell's Shapley value is its weight times its input.
    """
    lag, entity, field = modes
    own = "e" * per_entity  # effects on different forecasts do not cancel

    def sizes(mode: Mode, axis: str) -> pd.Series:
        values = np.abs(np.einsum(f"nlef,lef->{axis}n{own}", x, dense))
        return pd.Series(values.reshape(len(values), -1).mean(1), mode.labels)

    grouped = bool(len(entity.groups))
    names = pd.Series(entity.groups if grouped else entity.labels, dtype="str").fillna("no group")
    values = pd.DataFrame(np.einsum("nlef,lef->en", x, dense))
    if per_entity:  # a group is no more important for having more members
        groups = values.abs().mean(axis=1).groupby(names).mean()
    else:
        groups = values.groupby(names).sum().abs().mean(axis=1)
    found = {"group" if grouped else "entity": groups}
    found |= {"lag": sizes(lag, "l"), "field": sizes(field, "f")}
    return {
        kind: (size / size.sum()).sort_values(ascending=False)
        for kind, size in found.items()
        if len(size) > 1 and size.sum() > 0
    }


def sentence(model: str, shares: dict[str, pd.Series]) -> str:
    """Names the leaders of each kind: those with at least half the share of the first."""
    parts = []
    for kind, share in shares.items():
        clear = share[(share >= share.iloc[0] / 2) & (share > STANDS_OUT / len(share))]
        if (leaders := clear.head(MOST_LEADERS)).empty:
            parts.append(f"no {kind} in particular")
            continue
        kinds = kind if len(leaders) == 1 else f"{kind}s".replace("ys", "ies")
        names = wording.listing(list(leaders.index))
        parts.append(f"the {kinds} {names} ({leaders.sum():.0%} of the effect)")
    return f"What moves {model}'s forecast most: {'; '.join(parts)}."
