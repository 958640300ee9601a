import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.report_speed import Shape
from benchmarks.report_speed import tables as random_tables
from seaglass.errors import InputError
from seaglass.report import summary as summaries
from seaglass.report.summary import period_of, summarise


def test_the_ranking_is_the_tables_mean(tables):
    attributions, _ = tables(outputs=3, features=14, budget=100)
    summary = summarise(attributions)
    for output in (None, "mid"):
        rows = attributions[attributions.output == output] if output else attributions
        ranking = summary.ranking(output)
        assert ranking.mean_abs_shap.is_monotonic_decreasing
        assert len(ranking) == 14
        for player, mean, error in ranking.itertuples(index=False):
            own = rows[rows.feature == player]
            assert mean == pytest.approx(own.shap.abs().mean(), rel=1e-5)
            sums = own.shap.abs().groupby(own.subject).agg(["sum", "size"])
            left = sums["sum"] - mean * sums["size"]
            assert error == pytest.approx(left.sem() / sums["size"].mean(), rel=1e-4)


@pytest.mark.parametrize("players", ["steps", "cells"])
def test_a_sequence_game_is_ranked_by_each_subjects_total_and_over_all_of_them(tables, players):
    rows, _ = tables(players)
    player = rows.feature.fillna("step " + rows.step.astype("str"))
    sizes = rows.shap.groupby([rows.subject, player]).sum().abs().unstack(fill_value=0)
    ranking = summarise(rows, players=players).ranking().set_index("player")
    np.testing.assert_allclose(ranking.mean_abs_shap, sizes.mean()[ranking.index], rtol=1e-5)
    np.testing.assert_allclose(ranking.standard_error, sizes.sem()[ranking.index], rtol=1e-4)


def test_importance_over_time_is_the_tables_mean(tables):
    attributions, _ = tables()
    expected = attributions.shap.abs().groupby([attributions.feature, attributions.step]).mean()
    found = summarise(attributions).over_time().sort_index()
    np.testing.assert_allclose(found, expected.unstack(), rtol=1e-5)


def test_merged_steps_are_not_ranked_beside_single_ones(tables):
    ranking = summarise(tables("steps", max_steps=2)[0]).ranking()
    assert sorted(ranking.player) == [f"step {step}" for step in range(6)]


@settings(max_examples=10)
@given(st.lists(st.integers(0, 3), min_size=12, max_size=12), st.sampled_from([70, 10_000]))
def test_the_split_into_parts_does_not_matter(part_of, batch_rows):
    attributions, _ = random_tables(Shape(12, 5, 3, outputs=2), np.arange(12))
    parts = [rows for _, rows in attributions.groupby(np.take(part_of, attributions.subject))]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(summaries, "SAMPLE_ROWS", 6 * 7)
        whole = summarise(attributions)
        patch.setattr(summaries, "BATCH_ROWS", batch_rows)
        split = summarise(iter(parts))
    assert split.subjects == 12
    pd.testing.assert_frame_equal(split.ranking(), whole.ranking())
    assert len(split.sample) == 6 * 7
    assert sorted(split.sample.shap) == sorted(whole.sample.shap)


def test_the_sample_is_bounded_fair_and_seeded():
    attributions, _ = random_tables(Shape(400, 10, 2), np.arange(400))
    first, again, other = (
        summarise(attributions, seed).points("feature 1", "class 0") for seed in (0, 0, 1)
    )
    assert len(first) == summaries.POINTS
    assert list(first.shap) == list(again.shap) != list(other.shap)
    drawn = attributions[attributions.shap.isin(first.shap)]
    assert drawn.step.value_counts().between(50, 110).all()
    assert drawn.subject.nunique() > 330


def test_periods_are_single_steps_at_first_and_stay_few():
    steps = np.arange(-1, 100_000)
    periods = period_of(steps)
    assert (periods[:129] == steps[:129]).all()
    assert (periods <= steps).all()
    assert (steps - periods <= 0.02 * abs(steps)).all()
    assert len(set(periods)) < 800


def test_the_headline_names_the_leaders_and_their_directions():
    attributions, _ = random_tables(Shape(50, 4, 6), np.arange(50))
    attributions.loc[attributions.feature == "feature 1", "shap"] *= -1
    attributions.loc[attributions.feature == "feature 2", "value"] = 7.0
    share = attributions.shap.abs().groupby(attributions.feature).sum()
    assert summarise(attributions).headline() == (
        "The prediction moved most with feature 0, feature 1 and feature 2: "
        f"{share[:3].sum() / share.sum():.0%} of the total effect of 6 features, across 50 "
        "subjects. Higher values of feature 0 tend to raise it. "
        "Higher values of feature 1 tend to lower it."
    )


def test_bad_requests_say_what_to_do(tables):
    attributions, _ = tables()
    with pytest.raises(InputError, match="empty"):
        summarise(attributions[:0])
    with pytest.raises(InputError, match=r"no output 'top'.*'<low>'"):
        summarise(attributions).ranking("top")
