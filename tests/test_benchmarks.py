"""The benchmarks take too long to run here, but the page that they write is checked."""

from benchmarks import harness, overview


def test_the_leading_table_has_the_sections_figures():
    page = harness.PAGE.read_text()
    stated = overview.Section.named("overview", page).table(0)
    assert list(stated.itertuples(index=False, name=None)) == list(overview.comparisons(page))
