"""From a model's output to the quantity that is explained."""

from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray
from scipy import special

from seaglass.errors import InputError

Link = Literal["sigmoid", "softmax", "logit", "softmax-logit"]


def check_link(link: Link | None, outputs: int) -> None:
    """Refuse a link that is unknown, or does not suit so many outputs."""
    if link is not None and link not in get_args(Link):
        raise InputError(f"link must be None or one of {get_args(Link)}, not {link!r}.")
    if link in ("softmax", "softmax-logit") and outputs == 1:
        raise InputError('A softmax needs several outputs. For one, use link="sigmoid" or None.')


def apply_link(link: Link | None, y: NDArray, eps: float) -> NDArray:
    """y has the outputs last. `eps` is the precision in which the model computed it."""
    match link:
        case "sigmoid":
            return special.expit(y)
        case "softmax":
            return special.softmax(y, axis=-1)
        case "logit":
            if ((y < 0) | (y > 1)).any():
                raise InputError('link="logit" needs probabilities, but an output is outside 0–1.')
            return special.logit(y.clip(eps / 2, 1 - eps / 2))
        case "softmax-logit":
            # The likeliest class is set against the rest directly: its 1 − p may round to 0.
            likeliest = np.arange(y.shape[-1]) == y.argmax(axis=-1, keepdims=True)
            rest = special.logsumexp(np.where(likeliest, -np.inf, y), axis=-1, keepdims=True)
            log_p = np.where(likeliest, -np.inf, special.log_softmax(y, axis=-1))
            return np.where(likeliest, y - rest, log_p - np.log1p(-np.exp(log_p)))
    return y
