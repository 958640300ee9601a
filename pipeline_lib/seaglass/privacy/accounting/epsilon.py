"""What a list of mechanisms costs, for adding or removing one unit."""

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import get_args

import dp_accounting as dp
import numpy as np
from scipy.optimize import brentq

from seaglass.errors import InputError
from seaglass.privacy.accounting.mechanisms import Gaussian, Laplace, Mechanism, NoisySize, Part

Events = tuple[dp.SelfComposedDpEvent, ...]

EPSILONS = (1e-3, 1e4)
DELTAS = (1e-12, 1e-3)  # below these, the distribution's rounding errors would count
ORDERS = (*range(2, 33), 40, 48, 64, 96, 128, 256, 512, 1024)
_MEANINGLESS = 1e7  # an ε that is not worth tightening


def check_budget(epsilon: float, delta: float) -> None:
    """Refuse an ε or a δ that the accountant cannot price."""
    if not EPSILONS[0] <= epsilon <= EPSILONS[1]:
        raise InputError(
            f"epsilon must be between {EPSILONS[0]:g} and {EPSILONS[1]:g}, not {epsilon:g}. "
            "Usual values are 1 to 10; smaller is more private."
        )
    if not DELTAS[0] <= delta <= DELTAS[1]:
        raise InputError(
            f"delta must be between {DELTAS[0]:g} and {DELTAS[1]:g}, not {delta:g}. "
            "Choose it well below 1 / the number of subjects, such as 1e-5."
        )


def epsilon_of(mechanisms: Sequence[Mechanism], delta: float) -> float:
    """A tight upper bound on ε: the noisy size's, plus that of the dearer of the disjoint parts."""
    size = sum(m.epsilon for m in mechanisms if isinstance(m, NoisySize))
    return size + max(_tight_epsilon(part, delta) for part in _parts(mechanisms))


def renyi_to_epsilon(costs: Sequence[float], orders: Sequence[float], delta: float) -> float:
    """The least ε that Rényi costs at these orders imply."""
    return float(dp.rdp.compute_epsilon(orders, costs, delta)[0])


def calibrate(build: Callable[[float], Sequence[Mechanism]], epsilon: float, delta: float) -> float:
    """The least noise, to 1 part in 10,000, at which `build(noise)` costs no more than ε."""
    check_budget(epsilon, delta)
    enough = []

    @cache
    def excess(log_noise: float) -> float:
        cost = epsilon_of(build(math.exp(log_noise)), delta)
        if cost <= epsilon:
            enough.append(log_noise)
        return math.log(max(cost / epsilon, 1e-9))

    # From much noise downwards, since little noise is slow to price.
    high = 3.0
    while excess(high) > 0:
        high += 2
        if high > 25:
            raise InputError(f"No amount of noise brings the cost down to ε = {epsilon:g}.")
    low = high
    while excess(low) <= 0 and low > -10:
        high, low = low, low - 1
    if excess(low) > 0:
        brentq(excess, low, high, xtol=1e-4)
    return math.exp(min(enough))


def _parts(mechanisms: Sequence[Mechanism]) -> list[Events]:
    events: dict[str, list] = {part: [] for part in get_args(Part)}
    for m in mechanisms:
        if isinstance(m, NoisySize) or not m.repeats:
            continue
        if not m.noise:
            event, count = dp.NonPrivateDpEvent(), 1
        elif isinstance(m, Gaussian):
            event, count = dp.GaussianDpEvent(m.noise / math.sqrt(m.repeats * m.changed)), 1
        elif isinstance(m, Laplace):
            event, count = dp.LaplaceDpEvent(m.noise), m.repeats * m.changed
        else:
            event, count = dp.PoissonSampledDpEvent(m.rate, dp.GaussianDpEvent(m.noise)), m.repeats
        events[m.part].append(dp.SelfComposedDpEvent(event, count))
    return [tuple(part) for part in events.values()]


def _divergences(events: Sequence[dp.DpEvent], orders: Sequence[float]) -> list[float]:
    accountant = dp.rdp.RdpAccountant(orders).compose(dp.ComposedDpEvent(list(events)))
    return np.maximum(accountant.rdp, 0).tolist()


@lru_cache(maxsize=256)
def _tight_epsilon(events: Events, delta: float) -> float:
    if all(isinstance(e.event, dp.GaussianDpEvent) for e in events):  # together, one Gaussian
        precision = sum(e.event.noise_multiplier**-2 for e in events)
        return float(dp.get_epsilon_gaussian(precision**-0.5, delta)) if events else 0.0

    # Every estimate is an upper bound. Each sizes the next one's grid, which keeps any ε prompt.
    bound = renyi_to_epsilon(_divergences(events, ORDERS), ORDERS, delta)
    cells = np.clip(200 * math.sqrt(sum(e.count for e in events)), 2_000, 20_000)
    while 0 < bound < _MEANINGLESS:
        accountant = dp.pld.PLDAccountant(value_discretization_interval=min(bound / cells, 10))
        with np.errstate(over="ignore"):
            tighter = accountant.compose(dp.ComposedDpEvent(list(events))).get_epsilon(delta)
        if tighter > bound / 3:
            return float(min(bound, tighter))
        bound = tighter
    return float(bound)
