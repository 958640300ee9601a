"""The user's own names, ids, times and raw values, for tables and plots."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import Tensor

from seaglass.attribution.subjects import Groups, Subjects, as_array
from seaglass.data.results import STATUSES, UNKNOWN
from seaglass.errors import InputError


@dataclass(frozen=True)
class Labels:
    features: list[str]  # one for each group
    ids: pd.Index
    times: pd.Index  # flat, over (subjects, steps)
    raw: NDArray  # (subjects, steps, groups)
    status: NDArray  # the same shape: positions in STATUSES, or UNKNOWN


def label(
    subjects: Subjects,
    groups: Groups | None,
    names: Any,
    ids: Any,
    times: Any,
    raw: Any,
    status: Any,
) -> Labels:
    count, steps, _ = subjects.x.shape
    cells = (count, steps, subjects.groups)
    index = (
        pd.RangeIndex(count)
        if ids is None
        else pd.Index(as_array(ids) if isinstance(ids, Tensor) else ids)
    )
    if len(index) != count or not index.is_unique:
        raise InputError(f"ids must hold a different id for each of {count} subjects.")
    if names is None and isinstance(groups, Mapping):
        names = list(groups)
    times = np.tile(np.arange(steps), (count, 1)) if times is None else times
    return Labels(
        features=_features(names, subjects),
        ids=index,
        times=pd.Index(_shaped(times, "times", cells[:2]).ravel()).infer_objects(),
        raw=_inputs(subjects) if raw is None else _shaped(raw, "raw", cells),
        status=_status_codes(status, cells),
    )


def distinct_names(names: Any, count: int, argument: str) -> list[str]:
    texts = [str(name) for name in (range(count) if names is None else names)]
    if len(texts) != count or len(set(texts)) != count:
        raise InputError(f"{argument} must hold {count} different names, not {len(set(texts))}.")
    return texts


def _features(names: Any, subjects: Subjects) -> list[str]:
    """Names may be given for the groups or for the columns."""
    columns = len(subjects.group_of)
    if names is None:
        names = [f"x{column}" for column in range(columns)]
    elif len(names) == subjects.groups:
        return distinct_names(names, subjects.groups, "names")
    by_column = np.array(distinct_names(names, columns, "names"))
    return [" + ".join(by_column[subjects.group_of == group]) for group in range(subjects.groups)]


def _shaped(values: Any, name: str, shape: tuple[int, ...]) -> NDArray:
    array = as_array(values)
    if array.shape != shape:
        raise InputError(f"{name} must be shaped {shape}, not {array.shape}.")
    return array


def _status_codes(status: Any, shape: tuple[int, ...]) -> NDArray:
    """From names, or from codes already."""
    if status is None:
        return np.full(shape, UNKNOWN, np.int8)
    given = _shaped(status, "status", shape)
    if given.dtype.kind == "i" and given.min() >= UNKNOWN and given.max() < len(STATUSES):
        return given
    codes, distinct = pd.factorize(given.ravel())
    if unknown := set(distinct.tolist()) - {*STATUSES, ""}:
        raise InputError(f"status must be one of {STATUSES} or None, not {unknown.pop()!r}.")
    return np.append(pd.Index(STATUSES).get_indexer(distinct), UNKNOWN)[codes].reshape(shape)


def _inputs(subjects: Subjects) -> NDArray:
    """The module's inputs as raw values. A group of several columns has no one value."""
    _, first, sizes = np.unique(subjects.group_of, return_index=True, return_counts=True)
    if np.array_equal(first, np.arange(len(subjects.group_of))):
        return subjects.x
    return np.where(sizes == 1, subjects.x[..., first], np.nan)
