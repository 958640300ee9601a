"""Telling codes, such as a merchant's, from quantities and from ids."""

import logging

import numpy as np
import pandas as pd

from seaglass import limits
from seaglass.data.cohort import Cohort
from seaglass.data.profile import grows, words_of
from seaglass.errors import InputError

logger = logging.getLogger(__name__)

FEW_LEVELS = 20
CODE_WORDS = {"code", "id", "mcc", "merchant", "zip", "zipcode", "postcode", "sku", "icd", "drg"}
CODE_WORDS |= {"store", "shop", "vendor", "branch", "terminal", "provider", "diagnosis"}
DATE = r"\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}\b.*"


def are_codes(numbers: pd.Series, cohort: Cohort) -> bool:
    """Whether many whole numbers have a code's name. Those that only look like codes are named."""
    values = numbers.dropna().to_numpy()
    if (values != values.round()).any() or len(distinct := pd.unique(values)) <= FEW_LEVELS:
        return False
    if CODE_WORDS.intersection(words_of(str(numbers.name))[-1:]):
        return True
    # A quantity's values thin out towards its ends, and codes do not.
    is_even = np.histogram(distinct, 10)[0].min() > len(distinct) / 20
    if is_even and limits.CATEGORIES < len(distinct) < len(values) / 2:
        counts = np.histogram(values, 10)[0]
        if counts.max() < 10 * counts.min() and not grows(cohort, numbers):
            logger.warning(
                "Column %r is taken as a quantity, but its whole numbers could be codes. If they "
                "are, name it as categorical.",
                numbers.name,
            )
    return False


def refuse_id(names: pd.Series, cohort: Cohort) -> None:
    """Refuse a column whose levels are dates, or hardly recur, so that none can be learnt from."""
    distinct = pd.Series(names.dropna().unique())
    if len(distinct) <= FEW_LEVELS:
        return
    is_static = names.groupby(cohort.owners).nunique().max() == 1
    uses = len(np.unique(cohort.owners[names.notna()])) if is_static else names.count()
    is_id = len(distinct) == uses and uses in (len(cohort), len(names))
    if len(distinct) > limits.CATEGORIES:
        is_id = 2 * len(distinct) > uses or distinct.str.fullmatch(DATE).mean() > 0.9
    if is_id:
        raise InputError(
            f"Column {names.name!r} has {len(distinct):,} different values, so it looks like an "
            "id, a date or a note, and not a category. Name it in `ignore`."
        )
