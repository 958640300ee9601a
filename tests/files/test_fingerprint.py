"""A run's fingerprint changes whenever the table that it reads would."""

import pytest

from seaglass_tasks.runs.storage import fingerprint


@pytest.mark.parametrize(
    ("before", "after"), [("p1.csv", "p2.csv"), ("year=2023/a.parquet", "year=2024/a.parquet")]
)
def test_names_within_a_folder_count_and_the_folders_own_does_not(tmp_path, before, after):
    files = [tmp_path / "first" / before, tmp_path / "copy" / before, tmp_path / "renamed" / after]
    for file in files:
        file.parent.mkdir(parents=True)
        file.write_text("t,x\n1,2\n")
    first, copy, renamed = (fingerprint([tmp_path / name]) for name in ("first", "copy", "renamed"))
    assert first == copy != renamed
    assert len({fingerprint([file]) for file in files}) == 1
