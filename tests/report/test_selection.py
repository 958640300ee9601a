import numpy as np
import pandas as pd

from seaglass.report import selection
from seaglass.report.selection import choose_circles, choose_subjects


def last_steps(predictions, length=1):
    """A steps table for predictions shaped (subjects, outputs)."""
    table = pd.DataFrame(predictions).rename_axis(index="subject", columns="output").stack()
    return table.rename("prediction").reset_index().assign(step=length - 1, base=0.0)


def test_few_subjects_are_all_chosen():
    assert sorted(choose_subjects(last_steps(np.zeros((100, 1))))) == list(range(100))


def test_the_choice_has_both_ends_and_a_spread_whatever_the_order_of_rows():
    ranks = np.random.default_rng(0).permutation(4000)
    steps = last_steps(ranks[:, None] ** 3.0, length=48)
    chosen = choose_subjects(steps)
    held = np.sort(ranks[chosen])
    assert len(set(chosen)) == selection.SHEETS
    assert {*range(20), *range(3980, 4000)} <= set(held)
    assert np.diff(held).max() < 4000 / 25
    assert choose_subjects(steps.sample(frac=1, random_state=0)) == chosen
    assert len(choose_circles(steps)) == 4000


def test_every_class_has_its_highest_subject():
    predictions = np.random.default_rng(0).dirichlet(np.ones(20), 1000)
    assert set(predictions.argmax(axis=0)) <= set(choose_subjects(last_steps(predictions, 10)))


def test_long_or_many_subjects_stay_within_the_bounds():
    predictions = np.arange(100_000.0)[:, None]
    assert len(choose_subjects(last_steps(predictions[:50], 5000))) == 4
    assert len(choose_circles(last_steps(predictions[:500], 5000))) == 200
    assert choose_circles(last_steps(np.ones((1, 20)), 100_000)) == [0]
    assert len(choose_circles(last_steps(predictions, 3))) == selection.CIRCLE_SUBJECTS
