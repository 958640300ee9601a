"""The user's own names, ids, times and raw values, for tables and plots."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor

from seaglass.attribution.arrays import as_array
from seaglass.attribution.subjects import Groups, Subjects
from seaglass.data.results import STATUSES, UNKNOWN
from seaglass.errors import InputError


@dataclass(frozen=True)
class Labels:
    """What results show in place of positions."""

    features: list[str]  # one for each group
    ids: pd.Index
    times: pd.Index  # flat, over (subjects, steps)
    raw: NDArray  # (subjects, steps, groups)
    status: NDArray  # the same shape: positions in STATUSES, or UNKNOWN
    static_names: list[str]
    static_raw: NDArray  # (subjects, statics)

    def take(self, chosen: NDArray) -> "Labels":
        """Those of the subjects at these positions."""
        rows = np.arange(len(self.times)).reshape(len(self.ids), -1)[chosen].ravel()
        arrays = {name: getattr(self, name)[chosen] for name in ("raw", "status", "static_raw")}
        return replace(self, ids=self.ids[chosen], times=self.times[rows], **arrays)


def label(
    subjects: Subjects,
    groups: Groups | None,
    names: Any,
    ids: Any,
    times: Any,
    raw: Any,
    status: Any,
    static_raw: Any,
) -> Labels:
    """Check the arguments of `explain` that go by these names."""
    count, steps, _ = subjects.x.shape
    cells = (count, steps, subjects.groups)
    index = (
        pd.RangeIndex(count)
        if ids is None
        else pd.Index(as_array(ids) if isinstance(ids, Tensor) else ids)
    )
    if len(index) != count or not index.is_unique:
        raise InputError(f"ids must hold a different id for each of {count} subjects.")
    features, group_of = _features(names, groups, subjects), subjects.group_of
    split = subjects.packing.sequence_columns
    x, static = subjects.x[..., :split], subjects.x[:, 0, split : len(group_of)]
    static_raw = _shown(static, group_of[split:]) if static_raw is None else static_raw
    times = np.tile(np.arange(steps), (count, 1)) if times is None else times
    return Labels(
        features=features[: subjects.groups],
        ids=index,
        times=pd.Index(_shaped(times, "times", cells[:2]).ravel()).infer_objects(),
        raw=_shown(x, group_of[:split]) if raw is None else _shaped(raw, "raw", cells),
        status=status_codes(status, cells),
        static_names=features[subjects.groups :],
        static_raw=_shaped(static_raw, "static_raw", (count, subjects.statics)),
    )


def distinct_names(names: Any, count: int, argument: str) -> list[str]:
    """So many different texts; by default, the numbers from 0."""
    texts = [str(name) for name in (range(count) if names is None else names)]
    if len(texts) != count or len(set(texts)) != count:
        raise InputError(f"{argument} must hold {count} different names, not {len(set(texts))}.")
    return texts


def _features(names: Any, groups: Groups | None, subjects: Subjects) -> list[str]:
    """Names may be given for the groups or for the columns: those of x, or of x and static."""
    packing, count = subjects.packing, subjects.groups + subjects.statics
    columns = [name for each in packing.fields for name in each.column_names]
    by_group = [*map(str, groups)] if names is None and isinstance(groups, Mapping) else []
    if names is not None and len(names) in (subjects.groups, count):
        by_group = distinct_names(names, len(names), "names")
    elif names is not None:
        given = len(columns) if len(names) == len(columns) else packing.sequence_columns
        columns[:given] = distinct_names(names, given, "names")
    by_column, rest = np.array(columns), range(len(by_group), count)
    joined = [" + ".join(by_column[subjects.group_of == group]) for group in rest]
    return distinct_names(by_group + joined, count, "names")


def _shaped(values: Any, name: str, shape: tuple[int, ...]) -> NDArray:
    array = as_array(values)
    if array.shape != shape:
        raise InputError(f"{name} must be shaped {shape}, not {array.shape}.")
    return array


def status_codes(status: Any, shape: tuple[int, ...]) -> NDArray:
    """The argument `status`, from names, or from codes already."""
    if status is None:
        return np.full(shape, UNKNOWN, np.int8)
    given = _shaped(status, "status", shape)
    if given.dtype.kind == "i" and given.min() >= UNKNOWN and given.max() < len(STATUSES):
        return given
    codes, distinct = pd.factorize(given.ravel())
    if unknown := set(distinct.tolist()) - {*STATUSES, ""}:
        raise InputError(f"status must be one of {STATUSES} or None, not {unknown.pop()!r}.")
    return np.append(pd.Index(STATUSES).get_indexer(distinct), UNKNOWN)[codes].reshape(shape)


def _shown(x: NDArray, group_of: NDArray) -> NDArray:
    """The model's inputs as raw values. A group of several columns has no one value."""
    _, first, sizes = np.unique(group_of, return_index=True, return_counts=True)
    if np.array_equal(first, np.arange(len(group_of))):
        return x
    return np.where(sizes == 1, x[..., first], np.nan)
