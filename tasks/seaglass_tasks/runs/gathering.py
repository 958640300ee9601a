"""Planning how each subject's rows come together, from what the table's pieces hold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from seaglass.data.sampling import id_hashes

Load = Callable[[], pd.DataFrame]
SAMPLED = 200  # rows of a whole piece, whose subjects show where to part the ids
SCATTERED = 4  # rows: a piece that has fewer of each subject, and not in runs, is shuffled


@dataclass(frozen=True)
class Subjects:
    """Whose rows a piece holds."""

    sample: pd.Series
    """The ids of some rows, drawn at one rate from every piece."""
    hashes: NDArray[np.uint64] | None
    """Of each id. None where the rows are so scattered that there would be about one a row."""

    @classmethod
    def of(cls, piece: pd.DataFrame, subject: str, cells: int) -> "Subjects":
        """For pieces that were cut to about so many `cells`."""
        ids = piece[subject]
        drawn = min(-(-SAMPLED * piece.size // cells), len(ids))
        hashes = id_hashes(ids)
        distinct, runs = np.unique(hashes), 1 + np.count_nonzero(hashes[1:] != hashes[:-1])
        known = runs <= len(distinct) or SCATTERED * len(distinct) <= len(ids)
        return cls(ids.sample(drawn, random_state=0).dropna(), distinct if known else None)


def without_shuffle(loads: Sequence[Load], found: Sequence[Subjects], subject: str) -> list[Load]:
    """Each partition's loader, if the pieces hold whole subjects, or nearly. Otherwise none.

    A subject belongs to the first piece that has it, so one that a cut has parted is no obstacle.
    """
    hashes = [each.hashes for each in found if each.hashes is not None]
    if len(hashes) < len(found):
        return []
    pieces = np.repeat(range(len(hashes)), list(map(len, hashes)))
    held = pd.DataFrame({"hash": np.concatenate(hashes), "piece": pieces})
    held["owner"] = held.groupby("hash")["piece"].transform("min")
    strays = held[held["piece"] != held["owner"]]
    if len(strays.drop_duplicates(["piece", "owner"])) > len(loads):
        return []
    partitions: list[Load] = []
    for owner in held["owner"].unique():
        lent = strays.loc[strays["piece"] == owner, "hash"].to_numpy()
        borrowed = strays[strays["owner"] == owner].groupby("piece")["hash"]
        more = [(loads[piece], theirs.to_numpy()) for piece, theirs in borrowed]
        partitions.append(partial(_whole_subjects, subject, loads[owner], lent, more))
    return partitions


def boundaries(found: Sequence[Subjects], partitions: int) -> pd.Index:
    """The first id of each partition but the first, for about so many of like size."""
    ids = pd.concat([each.sample for each in found]).sort_values()
    firsts = ids.iloc[np.arange(partitions) * len(ids) // partitions] if len(ids) else ids
    return pd.Index(firsts.drop_duplicates())[1:]


def partition_of(ids: pd.Series, firsts: pd.Index) -> NDArray[np.int64]:
    """Each row's partition. Rows without an id go to the first."""
    codes, distinct = pd.factorize(ids)
    return np.append(firsts.searchsorted(distinct, side="right"), 0)[codes]


def _whole_subjects(
    subject: str, own: Load, lent: NDArray, borrowed: Sequence[tuple[Load, NDArray]]
) -> pd.DataFrame:
    def rows(load: Load, hashes: NDArray, others: bool) -> pd.DataFrame:
        piece = load()
        return piece[np.isin(id_hashes(piece[subject]), hashes, invert=others)]

    if not len(lent) and not borrowed:
        return own()
    frames = [rows(own, lent, True), *(rows(*each, False) for each in borrowed)]
    return pd.concat(frames, ignore_index=True)
