"""Choosing the quickest way to play the games that gives what the model's plain forward gives.

Each fast path is compared with a slower one on coalitions of the subjects. One difference shows
that the path does not suit the model, and then nobody takes it.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from seaglass.attribution.chunks import blocks
from seaglass.attribution.games.layout import Layout
from seaglass.attribution.games.planning import looks_ahead, require_a_past
from seaglass.attribution.games.playing import Carried, Plain, Replayed, Resumed
from seaglass.attribution.games.static import carried_games
from seaglass.attribution.predictors.network import Network
from seaglass.attribution.predictors.predictor import Reach
from seaglass.attribution.recurrent import carry
from seaglass.attribution.recurrent.carry import Trace
from seaglass.attribution.subjects import Subjects

PAIRS = 16  # of coalitions in a close check, which are all that five players have
CONTEXT = 64  # rows that a close check replays, beyond those of the fast path


def choose(
    network: Network, subjects: Subjects, layout: Layout, keys: NDArray, trace: Trace | None
) -> Replayed:
    """The games. If the rows after the explained step turn out to matter, they become players."""
    plain = Plain(network, subjects, layout, keys)
    if layout.game.stepwise:
        paths = _step_paths(plain, keys, trace)
    else:
        whole = replace(layout, seen=subjects.lengths)
        if network.per_step and (layout.seen < whole.seen).any():
            uncut = Plain(network, subjects, whole, keys)
            if not _agree(plain, uncut, layout.subject, PAIRS):
                require_a_past(not layout.start.any())
                plain, trace = uncut, None
        paths = _sequence_paths(plain, keys, trace)
    last = layout.last_games
    if trace:
        last = last[network.worth_checking(len(last))]
    games = next((fast for fast, pairs in paths if _agree(fast, plain, last, pairs)), plain)
    # A carried state has already given the outputs of the whole sequences.
    if layout.game.stepwise and network.per_step and not isinstance(games, Carried):
        _require_no_look_ahead(games)
    return games


def _step_paths(plain: Plain, keys: NDArray, trace: Trace | None) -> Iterator[tuple[Replayed, int]]:
    """Paths, the quickest first, each with the pairs of coalitions on which to try it.

    Where older rows may reach the output by a way that the path leaves out, the model may hold
    a rule for rare values. Then every game is checked closely.
    """
    network, subjects, layout = plain.network, plain.subjects, plain.layout
    parts, every = (network, subjects, layout, keys), np.arange(len(layout.subject))
    if trace and (carried := carried_games(network, subjects, trace)):
        fast = carried(*parts, trace)
        if network.reach_past_state is Reach.NO:
            yield fast, PAIRS if subjects.statics else 1
        else:
            resumable = not trace.states.size or carry.resumes(network)
            if _agree(fast, carried(*parts, trace, CONTEXT) if resumable else plain, every, PAIRS):
                yield fast, PAIRS
    steps = subjects.x.shape[1]
    for window, reach in carry.windows(network, subjects):
        recent = Replayed(*parts, window)
        if reach is Reach.NO:
            yield recent, 1
        elif _agree(recent, Replayed(*parts, window + CONTEXT), every, PAIRS):
            yield recent, PAIRS
    if network.recurrent:
        yield Replayed(*parts, steps), 1


def _sequence_paths(
    plain: Plain, keys: NDArray, trace: Trace | None
) -> Iterator[tuple[Replayed, int]]:
    network, subjects, layout = plain.network, plain.subjects, plain.layout
    # A rule for rare values may need any cells at all, so no sample of coalitions would do.
    resumable = trace and layout.merged.any() and network.reach_past_state is Reach.NO
    only_rows = subjects.packing.sequence_columns == subjects.packing.player_columns
    one_owner = not layout.start.any() and not len(layout.constant)  # of all cells in old rows
    if trace and resumable and only_rows and one_owner and carry.resumes(network):
        yield Resumed(network, subjects, layout, keys, trace), 1
    if network.recurrent:
        yield Replayed(network, subjects, layout, keys, subjects.x.shape[1]), 1


def _agree(fast: Replayed, slow: Replayed, games: NDArray, pairs: int) -> bool:
    players = slow.layout.count
    coalitions = _coalitions(players, pairs)
    for block in blocks(len(games), players + 2 * len(coalitions) * fast.outputs):
        some = games[block]
        player_of = np.broadcast_to(np.arange(players), (len(some), players))
        # Players that only the slower path has are the last ones.
        ours = fast.play(some, player_of[:, : fast.layout.count], coalitions, linked=False)
        theirs = slow.play(some, player_of, coalitions, linked=False)
        shape = len(some), -1, fast.outputs
        if not fast.network.agree(ours.reshape(shape), theirs.reshape(shape), slack=4):
            return False
    return True


def _coalitions(players: int, pairs: int) -> NDArray[np.bool_]:
    """One side of each pair. Among several, any two players meet in all four ways."""
    if pairs > 1 and 2**players <= 2 * pairs:
        return (np.arange(2**players // 2)[:, None] >> np.arange(players) & 1).astype(bool)
    coalitions = np.random.default_rng(0).random((pairs, players)) < 0.5
    if pairs > 1:
        digits = np.arange(players.bit_length() + 1)  # the last is 0 for all: the empty coalition
        coalitions[: len(digits)] = np.arange(players) >> digits[:, None] & 1
    return coalitions


def _require_no_look_ahead(games: Replayed) -> None:
    """The games cut each sequence at their step, which must not change the output there."""
    network, subjects, layout = games.network, games.subjects, games.layout
    whole = np.zeros((*subjects.x.shape[:2], network.outputs))
    for batch, steps in network.batches(subjects.lengths):
        whole[batch, :steps] = network.raw(subjects.x[batch, :steps])
    every = np.arange(len(layout.subject))
    nobody = np.empty((len(every), 0), int)  # a player that is left out stays present
    cut = games.play(every, nobody, np.ones((1, 1), bool), linked=False)[:, :, 0]
    if not network.agree(cut, whole[layout.subject, layout.step, None], slack=10):
        raise looks_ahead()
