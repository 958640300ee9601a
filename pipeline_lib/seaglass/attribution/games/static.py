"""Step games of a recurrent module whose state depends on its static players."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.chunks import alike
from seaglass.attribution.games.layout import Layout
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
    everyone = np.arange(len(subjects.x))
    nobody = np.zeros((1, subjects.statics), bool)
    without = _variants(subjects, everyone, np.s_[:1], nobody)
    if np.array_equal(carry.run(network, without, subjects.lengths).states, trace.states):
        return Carried  # they join after the recurrent layers
    fits = _count(subjects) <= MOST_VARIANTS and _numbers(subjects, trace) <= 2 * STATE_NUMBERS
    return CarriedByStatic if fits else None


class CarriedByStatic(Carried):
    """Each subject has a trace for every coalition of its static players, and every reference."""

    def __init__(
        self,
        network: Network,
        subjects: Subjects,
        layout: Layout,
        keys: NDArray,
        trace: Trace,
        window: int = 1,
    ) -> None:
        super().__init__(network, subjects, layout, keys, trace, window)
        self._block = block = max(STATE_NUMBERS // _numbers(subjects, trace), 1)
        present = (np.arange(2**subjects.statics)[:, None] >> np.arange(subjects.statics) & 1) > 0

        @lru_cache(2)
        def traces(index: int) -> Trace:
            chosen = np.arange(index * block, min((index + 1) * block, len(subjects.x)))
            x = _variants(subjects, chosen, np.s_[:], present)
            return carry.run(network, x, subjects.lengths[chosen].repeat(_count(subjects)))

        self._traces = traces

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
