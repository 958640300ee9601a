"""Instance importance: how much each step matters to one prediction of a subject."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.base import reference_outputs
from seaglass.attribution.deletions import LONGEST_REPLAYED, Deletions
from seaglass.attribution.labels import status_codes
from seaglass.attribution.measurements import Measurements, read_measurements
from seaglass.attribution.predictors.checks import require_own_rows
from seaglass.attribution.predictors.links import Link
from seaglass.attribution.predictors.network import Network, probed
from seaglass.attribution.predictors.outputs import Output
from seaglass.attribution.recurrent import carry
from seaglass.attribution.recurrent.carry import Trace
from seaglass.attribution.subjects import Groups, Subjects
from seaglass.errors import InputError


@dataclass(frozen=True)
class Importance:
    """Each is (subjects, steps[, outputs]): 0 for padding and NaN after the explained step."""

    occlusion: NDArray
    variation: NDArray
    importance: NDArray


def instance_importance(
    model: Callable,
    x: Any,
    lengths: Any = None,
    *,
    reference: Any = None,
    link: Link | None = None,
    per_step: bool | None = None,
    scale: Any = None,
    static: Any = None,
    fixed: Any = None,
    along_steps: Any = None,
    output: Output = None,
    channels_first: bool = False,
    groups: Groups | None = None,
    status: Any = None,
    flags: Any = None,
    unmeasured: Any = None,
) -> Importance:
    """Score each step by deleting it, and by how far it moved the output.

    The reference stands in for the deleted row of a subject that has no other. The arguments are
    those of `explain`. A deleted step leaves the `fixed` arrays too, and `static` stays as it is.
    With `status`, the copies of a deleted measurement take the value that came before it.

    Returns:
        `occlusion`, the last output less the last output without the step; `variation`, the change
        from the step before; and `importance`, their blend, between −1 and 1.
    """
    arrays = {"static": static, "fixed": fixed, "along_steps": along_steps}
    arrays["channels_first"] = channels_first
    with probed(
        model, x, lengths, reference, groups, link=link, per_step=per_step, output=output, **arrays
    ) as (network, subjects):
        scale = read_scale(scale, network.outputs)
        if not network.takes_prefixes:
            raise InputError(
                "Instance importance deletes steps, but the model does not take shorter "
                'sequences. Use explain(players="steps").'
            )
        require_own_rows(network, subjects)
        codes = status_codes(status, (*subjects.x.shape[:2], subjects.groups))
        measurements = read_measurements(subjects, codes, [], None, flags, unmeasured)
        deletions = Deletions.of(network, subjects, measurements, subjects.lengths - 1)
        carried = deletions.from_states(carry.trace(network, subjects))
        return _score(deletions, *carried or deletions.from_rows(), scale)


def timeline(
    network: Network,
    subjects: Subjects,
    measurements: Measurements,
    step: NDArray,
    trace: Trace | None,
    scale: NDArray | None,
) -> tuple[NDArray | None, Importance | None]:
    """What `explain` adds to its games: the output at every step, and importance for `step`.

    Each is None where the model does not allow it. Without a carried state, importance takes
    quadratic time, so very long subjects get NaN.
    """
    deletions = Deletions.of(network, subjects, measurements, step)
    if carried := deletions.from_states(trace):
        every_step = squeezed(carried[0]) if network.per_step else None
        return every_step, _score(deletions, *carried, scale)
    y = network.every_step(subjects.x, subjects.lengths) if network.per_step else None
    every_step = None if y is None else squeezed(y)
    if not network.takes_prefixes:
        return every_step, None
    if y is not None and scale is None:
        scale = default_scale(y[subjects.valid])
    skipped = subjects.lengths > LONGEST_REPLAYED
    subjects = replace(subjects, lengths=np.where(skipped, 1, subjects.lengths))
    deletions = replace(deletions, subjects=subjects, step=np.where(skipped, 0, step))
    try:
        importance = _score(deletions, *deletions.from_rows(y), scale)
    except InputError:  # no output for some shorter sequence, such as one whose rows are all masked
        return every_step, None
    for scores in vars(importance).values():
        scores[skipped] = np.nan
    return every_step, importance


def read_scale(scale: Any, outputs: int) -> NDArray | None:
    """The argument `scale`, checked."""
    if scale is None:
        return None
    found = np.asarray(scale, float)
    if found.shape not in ((), (outputs,)) or not ((found > 0) & (found < np.inf)).all():
        raise InputError(f"scale must be a number above 0, or one for each output, not {scale}.")
    return found


def default_scale(y: NDArray) -> NDArray:
    """For each column of y (rows, outputs): 1 if it lies in [0, 1], or else its spread."""
    spread, size = y.std(axis=0), np.abs(y).max(axis=0)
    steady = spread <= 1e-6 * size  # rounding is no spread
    return np.where(((y >= 0) & (y <= 1)).all(axis=0), 1, np.where(steady, size, spread))


def _score(deletions: Deletions, y: NDArray, without: NDArray, scale: NDArray | None) -> Importance:
    network, subjects = deletions.network, deletions.subjects
    scale = default_scale(y[subjects.valid]) if scale is None else scale
    valid = subjects.valid[..., None]
    explained = y[np.arange(len(y)), deletions.step]
    single = np.flatnonzero(subjects.lengths == 1)
    if len(single):
        first = np.zeros_like(single)
        alone = subjects.take(single).keeping_static()
        without[single, 0] = reference_outputs(network, alone, np.arange(len(single)), first)
    occlusion = (explained[:, None] - without) * valid
    variation = np.diff(y, axis=1, prepend=y[:, :1]) * valid
    later = np.arange(y.shape[1]) > deletions.step[:, None]
    occlusion[later & subjects.valid] = variation[later & subjects.valid] = np.nan
    blend = 0.7 * occlusion + 0.3 * variation
    blend[:, 0] = occlusion[:, 0]
    return Importance(*map(squeezed, (occlusion, variation, np.tanh(4 * blend / scale))))


def squeezed(values: NDArray) -> NDArray:
    """Results have an axis for outputs only if there are several."""
    return values[..., 0] if values.shape[-1] == 1 else values
