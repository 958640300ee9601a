"""Bringing each subject's rows together, with Dask's peer-to-peer shuffle."""

from collections.abc import Sequence
from functools import partial
from uuid import uuid4

import dask
import numpy as np
import pandas as pd
from upath import UPath

from seaglass_flows.dask.client import hidden
from seaglass_flows.dask.fan_out import Workers
from seaglass_tasks.runs.gathering import Load, partition_of
from seaglass_tasks.runs.storage import write_table

PARTITION, ROW = "__partition__", "__row__"


def shuffle(
    workers: Workers,
    pieces: Sequence[Load],
    like: pd.DataFrame,
    subject: str,
    firsts: pd.Index,
    files: Sequence[UPath],
) -> None:
    """Write a file for each range of ids. Its rows keep the table's order.

    `like` has the pieces' columns. If a worker dies, Dask starts the shuffle again.
    """
    import dask.dataframe as dd  # slow to import

    numbered = hidden(partial(_numbered, subject=subject, firsts=firsts))
    jobs = [hidden(partial(_with_number, load, n)) for n, load in enumerate(pieces)]
    meta = like.assign(**dict.fromkeys([PARTITION, ROW], np.zeros(0, np.int64)))
    name = uuid4().hex  # or Dask would take two runs' tasks for the same ones
    with dask.config.set({"dataframe.convert-string": False}):
        table = dd.from_map(lambda job, _: numbered(job()), jobs, args=[name], meta=meta)
        divisions = list(range(len(files) + 1))
        table = table.set_index(PARTITION, divisions=divisions, shuffle_method="p2p")
        write = hidden(partial(_write, files=files))
        workers.compute(table.map_partitions(write, meta=pd.Series(dtype=int)))


def _with_number(load: Load, number: int) -> tuple[pd.DataFrame, int]:
    return load(), number


def _numbered(given: tuple[pd.DataFrame, int], subject: str, firsts: pd.Index) -> pd.DataFrame:
    piece, number = given
    rows = (number << 32) + np.arange(len(piece))
    return piece.assign(**{PARTITION: partition_of(piece[subject], firsts), ROW: rows})


def _write(partition: pd.DataFrame, files: Sequence[UPath]) -> pd.Series:
    write_table(files[partition.index[0]], partition.sort_values(ROW).drop(columns=ROW))
    return pd.Series([len(partition)])
