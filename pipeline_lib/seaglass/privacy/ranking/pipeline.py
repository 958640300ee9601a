"""A private ranking from start to end: count, choose the clip, explain, and draw once."""

from collections.abc import Callable

from numpy.typing import NDArray

from seaglass.errors import InputError
from seaglass.models.model import Model
from seaglass.privacy.accounting.guarantee import round_up
from seaglass.privacy.accounting.mechanisms import Mechanism
from seaglass.privacy.ranking.clip import clip_for, usual_length
from seaglass.privacy.ranking.effects import Effects, Question
from seaglass.privacy.ranking.sums import Ranking, noisy_sums, sums_mechanism
from seaglass.privacy.run import PrivateRun
from seaglass.privacy.size import largest_near_nothing, recount_mechanism, size_mechanism


def expected_mechanisms(epsilon: float, delta: float, size: int | None) -> list[Mechanism]:
    """What a run draws, unless it has to count twice."""
    count = size_mechanism(epsilon, size)
    return [count, sums_mechanism(epsilon - count.epsilon, delta)]


def rehearse(model: Model, question: Question) -> float:
    """The usual length of a vector, from made-up subjects.

    Whatever the model or the question rules out shows here, since later it would be silent.
    """
    if not (usual := usual_length(Effects(model, question), model.schema)) > 0:
        raise InputError(
            "No feature moves this model's prediction for made-up subjects, so there is nothing "
            "to rank. Check the model."
        )
    return usual


def rank(
    run: PrivateRun,
    units: int,
    vectors: Callable[[], NDArray],
    features: list[str],
    usual: float,
    size: int | None = None,
    clip: float | None = None,
) -> Ranking:
    """Spend the run's ε on a ranking.

    Args:
        run: pays for the count and the sums.
        units: their true number, which is private.
        vectors: gives `Effects.of_units` for them all. It is not called if the cap forbids a draw.
        features: the names of the vectors' columns.
        usual: from `rehearse`.
        size, clip: a public number of units, and a public clip, if there are any.
    """
    counted = _count(run, units, size)
    mechanism = sums_mechanism(run.left, run.delta)
    clip = clip or clip_for(usual, size or counted, mechanism.noise)
    run.check("ranking", [mechanism])
    found = vectors()
    drawn = run.draw(
        "ranking", [mechanism], lambda: {"sums": noisy_sums(found, clip, mechanism), "clip": clip}
    )
    return Ranking.of(drawn["sums"], features, float(drawn["clip"]), mechanism)


def _count(run: PrivateRun, units: int, declared: int | None) -> int:
    if size := run.count_clearly(units, declared):
        return size
    most = largest_near_nothing(recount_mechanism(run.epsilon))
    raise InputError(
        f"By a noisy count, at most {most:,} units of the private table "
        "fit the model, and perhaps none. A row needs an id and a time that can be read: dates "
        "such as 13/02/2020 need `date_order`. Correct the table; one that really is so small "
        "needs a larger `epsilon`. Nothing was ranked, and counting cost "
        f"ε = {round_up(run.spent)}."
    )
