"""Trial inputs, on which an unknown model shows what it takes and what it gives."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.packing import Packing
from seaglass.attribution.subjects import Subjects
from seaglass.errors import InputError


def make_probe(subjects: Subjects) -> NDArray:
    """A few sequences of real rows in random order, some of their groups absent."""
    rng = np.random.default_rng(0)
    steps, packing = subjects.x.shape[1], subjects.packing
    shape = (7 if steps in (3, 4, 5) else 4, steps)  # the batch axis must not pass for the steps
    subject = rng.integers(len(subjects.x), size=shape)
    rows = subjects.x[subject, rng.integers(subjects.lengths[subject])]
    absent = subjects.reference[subject, rng.integers(subjects.reference.shape[1], size=shape)]
    present = rng.random((*shape, subjects.groups + subjects.statics)) < 0.7
    present[0, -1] = present[1, steps // 2] = False  # a model may take such a row for padding
    players = rows[..., : packing.player_columns]
    np.copyto(players, absent, where=~present[..., subjects.group_of])
    players[..., packing.sequence_columns :] = players[:, :1, packing.sequence_columns :]
    # Masks and time stamps keep their order. They are those of the longest subjects.
    longest = np.resize(np.flatnonzero(subjects.lengths == subjects.lengths.max()), len(rows))
    step = np.minimum(np.arange(steps), subjects.lengths.max() - 1)
    positions = np.s_[packing.player_columns :]
    rows[..., positions] = subjects.x[longest[:, None], step, positions]
    return rows


def find_codes(subjects: Subjects, forward: Callable[[Packing, NDArray], NDArray]) -> list[str]:
    """The arrays of integers that the model reads as such: it refuses floats, or truncates them."""
    packing, probe = subjects.packing, make_probe(subjects)
    integers = [each for each in packing.fields if each.integer is not None]
    for each in integers:
        probe[..., each.columns] = np.nan_to_num(probe[..., each.columns]).round()
    errors = []
    for chosen in _subsets(integers):
        codes = [each.name for each in chosen]
        try:
            y = forward(trial := packing.with_integers(codes), probe.copy())
            break
        except InputError as error:
            errors.append(error)
    else:
        raise errors[-1]  # for the arrays as the user gave them
    alone = np.bincount(subjects.group_of)[subjects.group_of] == 1  # a one-hot group stays one-hot
    for each in integers:
        rows = subjects.reference[:1, :, each.columns][..., alone[each.columns]]
        if each in chosen or not (rows % 1 > 0).any():  # then no fraction is there to truncate
            continue
        nudged = probe.copy()
        nudged[..., each.columns] += 0.75 * alone[each.columns]
        try:
            if np.array_equal(forward(trial, nudged), y):
                forward(packing.with_integers([*codes, each.name]), probe.copy())
                codes.append(each.name)
        except InputError:
            continue
    return codes


def find_whole(subjects: Subjects, forward: Callable[[Packing, NDArray], NDArray]) -> Packing:
    """The packing that leaves uncut the `fixed` arrays which only seem to run along the steps.

    The model shows which they are, by refusing a longer sequence if they grow with it. If it takes
    an array both ways and the outputs differ, only the user can tell.
    """
    packing = subjects.packing
    if packing.whole is not None:
        return packing
    # The rows at both ends move, as they do when a sequence is cut or loses a row.
    longer = make_probe(subjects)[:, [-1, *range(packing.steps - 1), 0]]

    def output(whole: Collection[str]) -> NDArray | None:
        try:
            return forward(replace(packing, whole=whole), longer.copy()).copy()
        except InputError:
            return None

    axes = {name: axis for name, axis in packing.step_axes().items() if name in packing.fixed}
    for whole in _subsets(list(axes)):
        if (y := output(whole)) is not None:
            break
    else:
        return packing  # it takes one length
    for name, axis in axes.items():
        if name in whole or packing.steps == 1 or _marks_padding(subjects, name, axis):
            continue
        other = output([*whole, name])
        if other is None or other.shape != y.shape:
            continue
        if not np.allclose(other, y, rtol=1e-6, atol=0, equal_nan=True):
            raise InputError(
                f"fixed[{name!r}] is as long as the {packing.steps} steps, and the model's output "
                "depends on whether it is cut with them. List in `along_steps` the fixed arrays "
                f"that have an entry for each step: [{name!r}] if it has, or else []."
            )
    return replace(packing, whole=whole)


def _marks_padding(subjects: Subjects, name: str, axis: int) -> bool:
    """Whether a fixed array is 1 at just the real rows, or at just the padding."""
    array, valid = np.moveaxis(subjects.packing.fixed[name], axis, 1), subjects.valid
    return array.dtype.kind in "biuf" and any(
        (array.reshape(*valid.shape, -1) == mask[..., None]).all() for mask in (valid, ~valid)
    )


def _subsets(items: Sequence) -> Iterator[tuple]:
    """The smallest first."""
    return (chosen for size in range(len(items) + 1) for chosen in combinations(items, size))
