"""Papernot and others' data-dependent analysis (2017, 2018). For diagnostics only.

It is a function of the votes, so it is not private itself. It bounds what the *winners* of the
votes reveal, not the noisy shares, and is never the guarantee. Counts are (questions, classes);
Rényi costs are (questions, orders).
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_ndtr, logsumexp

from seaglass.privacy.accounting.epsilon import ORDERS, epsilon_of, renyi_to_epsilon
from seaglass.privacy.accounting.mechanisms import Laplace
from seaglass.privacy.pate.aggregation import Vote


def data_dependent_epsilon(vote: Vote, counts: NDArray, delta: float) -> float:
    """The ε of these votes' winners. For Confident-GNMax, an expectation with no cap on answers."""
    if isinstance(vote.answers, Laplace):
        costs = lnmax_cost(counts, 1 / vote.answers.noise, ORDERS)
    elif vote.checks is None:
        costs = gnmax_cost(counts, vote.answers.noise, ORDERS)
    else:
        costs = confident_cost(
            counts, vote.threshold, vote.checks.noise, vote.answers.noise, ORDERS
        )
    # Where teachers disagree, the guarantee's tighter accounting is the better bound.
    found = renyi_to_epsilon(costs.sum(0).tolist(), ORDERS, delta)
    return min(found, epsilon_of(vote.mechanisms, delta))


def lnmax_cost(counts: NDArray, gamma: float, orders: ArrayLike) -> NDArray:
    """Of the winners under Laplace noise of scale 1/γ."""
    gaps = gamma * _gaps(counts)
    log_q = _log_upset(np.log((2 + gaps) / 4) - gaps)[:, None]
    order, pure = np.asarray(orders), 2 * gamma
    with np.errstate(all="ignore"):
        log_a = _log1m_exp(log_q) - _log1m_exp(log_q + pure)
        bound = _mixture(log_q, log_a, pure, order)
    holds = log_q <= -np.logaddexp(0, pure)
    return np.minimum(np.where(holds, bound, np.inf), np.minimum(pure, order * pure**2 / 2))


def gnmax_cost(counts: NDArray, sigma: float, orders: ArrayLike) -> NDArray:
    """Of the winners under Gaussian noise."""
    return _gaussian_cost(_log_upset(log_ndtr(-_gaps(counts) / (2**0.5 * sigma))), sigma, orders)


def check_cost(counts: NDArray, threshold: float, sigma: float, orders: ArrayLike) -> NDArray:
    """Of telling whether each noisy top count reaches the threshold."""
    margin = np.abs(counts.max(1) - threshold) / sigma
    return _gaussian_cost(log_ndtr(-margin), 2**0.5 * sigma, orders)


def confident_cost(
    counts: NDArray, threshold: float, check_sigma: float, sigma: float, orders: ArrayLike
) -> NDArray:
    """Every check, and each answer by the chance that it is given."""
    answered = np.exp(log_ndtr((counts.max(1, keepdims=True) - threshold) / check_sigma))
    checks = check_cost(counts, threshold, check_sigma, orders)
    return checks + answered * gnmax_cost(counts, sigma, orders)


def _gaps(counts: NDArray) -> NDArray:
    """How far each other class trails the top one."""
    ranked = np.sort(counts, axis=1).astype(float)
    return ranked[:, -1:] - ranked[:, :-1]


def _log_upset(log_overtakes: NDArray) -> NDArray:
    """ln q: a bound on the chance that noise lets any other class win."""
    others = log_overtakes.shape[1]
    return np.minimum(logsumexp(log_overtakes, axis=1), np.log(others / (others + 1)))


def _gaussian_cost(log_q: NDArray, sigma: float, orders: ArrayLike) -> NDArray:
    """Theorem 6 of the 2018 paper where its conditions hold, else the data-independent cost."""
    log_q, order = log_q[:, None], np.asarray(orders)
    low = sigma * np.sqrt(-log_q)
    high = low + 1
    with np.errstate(all="ignore"):
        ceiling = (low - 1) * low / sigma**2 - low * np.log(high / (low - 1))
        holds = (low > 1) & (high > order) & (-log_q > low / sigma**2) & (log_q <= ceiling)
        log_a = _log1m_exp(log_q) - _log1m_exp((log_q + low / sigma**2) * (1 - 1 / low))
        bound = _mixture(log_q, log_a, high / sigma**2 - log_q / low, order)
    return np.minimum(np.where(holds, bound, np.inf), order / sigma**2)


def _mixture(log_q: NDArray, log_a: NDArray, log_b: NDArray | float, order: NDArray) -> NDArray:
    """ln[(1 − q)·A^(α − 1) + q·B^(α − 1)] / (α − 1)."""
    power = order - 1
    return np.logaddexp(_log1m_exp(log_q) + power * log_a, log_q + power * log_b) / power


def _log1m_exp(x: NDArray) -> NDArray:
    return np.where(x < -1, np.log1p(-np.exp(x)), np.log(-np.expm1(x)))
