"""Step games of a recurrent module whose state depends on its static players."""

from collections.abc import Callable
from functools import cached_property, lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.chunks import alike
from seaglass.attribution.games.playing import Carried
from seaglass.attribution.predictors.network import Network
from seaglass.attribution.recurrent import carry
from seaglass.attribution.recurrent.carry import Trace
from seaglass.attribution.subjects import Subjects

MOST_VARIANTS = 2**10  # beyond that, about as many as a game has coalitions
STATE_NUMBERS = 2**24  # in the states of one block of subjects


def carried_games(network: Network, subjects: Subjects, trace: Trace) -> type[Carried] | None:
    """The kind of game that carries this module's state, if one can in bounded memory."""
    if not subjects.statics:
        return Carried
    everyone, nobody = np.arange(len(subjects.x)), np.zeros((1, subjects.statics), bool)
    references = (np.s_[row : row + 1] for row in range(subjects.reference.shape[1]))
    without = (_variants(subjects, everyone, row, nobody) for row in references)
    states = (carry.run(network, x, subjects.lengths).states for x in without)
    if all(np.array_equal(each, trace.states) for each in states):
        return Carried  # they join after the recurrent layers
    fits = _count(subjects) <= MOST_VARIANTS and _numbers(subjects, trace) <= 2 * STATE_NUMBERS
    return CarriedByStatic if fits else None


class CarriedByStatic(Carried):
    """Each subject has a trace for every coalition of its static players, and every reference."""

    @cached_property
    def _block(self) -> int:
        return max(STATE_NUMBERS // _numbers(self.subjects, self.trace), 1)

    @cached_property
    def _traces(self) -> Callable[[int], Trace]:
        return lru_cache(2)(partial(_trace_block, self.network, self.subjects, self._block))

    def _start(
        self, games: NDArray, player_of: NDArray, coalitions: NDArray, references: slice
    ) -> NDArray:
        statics, (_, background, _) = self.subjects.statics, self.subjects.reference.shape
        is_static = (player_of >= 0) & (player_of < statics)
        bits = np.where(is_static, 1 << np.where(is_static, player_of, 0), 0)
        joined = bits @ coalitions[:, : player_of.shape[1]].T
        absent = np.stack([bits.sum(axis=1, keepdims=True) - joined, joined], axis=2)
        reference = np.arange(background)[references, None, None]
        variant = reference * 2**statics + (2**statics - 1 - absent[:, None])
        index, place = np.divmod(self.layout.subject[games], self._block)
        sequence = place[:, None, None, None] * _count(self.subjects) + variant
        first = (self.layout.seen - self.replayed)[games, None, None, None]
        states = np.empty((*sequence.shape, self.trace.states.shape[1]), self.trace.states.dtype)
        for block, some in alike(index):
            states[some] = self._traces(block).before(sequence[some], first[some])
        return states.reshape(-1, states.shape[-1])


def _trace_block(network: Network, subjects: Subjects, size: int, block: int) -> Trace:
    """The trace of every variant of one block of subjects."""
    chosen = np.arange(block * size, min((block + 1) * size, len(subjects.x)))
    present = (np.arange(2**subjects.statics)[:, None] >> np.arange(subjects.statics) & 1) > 0
    x = _variants(subjects, chosen, np.s_[:], present)
    return carry.run(network, x, subjects.lengths[chosen].repeat(_count(subjects)))


def _count(subjects: Subjects) -> int:
    """A subject's variants."""
    return subjects.reference.shape[1] * 2**subjects.statics


def _numbers(subjects: Subjects, trace: Trace) -> int:
    """In the rows and states of one subject's variants."""
    return _count(subjects) * subjects.x.shape[1] * (subjects.x.shape[2] + trace.states.shape[1])


def _variants(subjects: Subjects, chosen: NDArray, references: slice, present: NDArray) -> NDArray:
    """(chosen × references × coalitions, steps, columns), for coalitions of the static players."""
    always = np.ones((len(present), subjects.groups), bool)
    kept = subjects.by_column(np.hstack([always, present]), True)[:, None]
    absent = subjects.absent(chosen, references)[:, :, None, None]
    x = np.where(kept, subjects.x[chosen, None, None], absent)
    return x.reshape(-1, *subjects.x.shape[1:])
