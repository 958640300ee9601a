"""A table that is read in pieces is the table that is read whole."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seaglass import InputError, read_table
from seaglass.io.agreement import PieceReader, agree
from seaglass.io.pieces import cut
from seaglass.io.stored import files_of
from seaglass.io.times import to_times
from seaglass.settings import ReadOptions
from seaglass_tasks.runs.gathering import Subjects, boundaries, partition_of, without_shuffle
from seaglass_tasks.runs.partitions import call_here

ROWS = 300
LATE = np.arange(ROWS) >= ROWS - 3
TABLE = pd.DataFrame({"id": np.arange(ROWS) // 7, "t": np.arange(ROWS) % 7, "x": np.arange(ROWS)})


def in_pieces(path, cells=100):
    pieces = cut(files_of(path)[0], cells, ReadOptions())
    assert len(pieces) > 3
    reader = PieceReader(path, ReadOptions(), "id", "t", [])
    reader, _ = agree(reader, pieces, call_here, len)
    return pd.concat(map(reader.read, pieces), ignore_index=True), reader.options


def late(early, last):
    return np.where(LATE, last, early)


@pytest.mark.parametrize(
    "columns",
    [
        {"x": late(TABLE.x.astype(str), "0.5")},
        {"x": late(TABLE.x.astype(str), "")},
        {"x": late(TABLE.x.astype(str), "V45")},
        {"x": late("", "word")},
        {"x": late("", "3")},
        {"x": late("TRUE", "")},
        {"x": late("TRUE", "7")},
        {"x": late("1,234", "0,5")},
        {"x": late("1.234", "0,5")},
        {"id": late(TABLE.id.astype(str), "A1")},
        {"id": late(TABLE.id.astype(str), "007")},
        {"note": ['two\nlines; "quoted"', "one", "line"] * (ROWS // 3)},
    ],
)
def test_the_last_rows_may_decide_a_columns_kind(tmp_path, columns):
    (path := tmp_path / "table.csv").write_text(
        "A title\n\n" + TABLE.assign(**columns).to_csv(index=False, sep=";")
    )
    pd.testing.assert_frame_equal(in_pieces(path)[0], read_table(path, ids=["id"], time="t"))


def test_one_date_settles_the_order_of_all(tmp_path):
    TABLE.assign(t=late("01/02/2020", "13/02/2020")).to_csv(path := tmp_path / "t.csv", index=False)
    table, options = in_pieces(path)
    assert to_times(table.t[:5], options)[0] == pd.Timestamp("2020-02-01")


def test_a_broken_line_is_named_by_its_place_in_the_file(tmp_path):
    lines = TABLE.to_csv(index=False).splitlines()
    lines[249] += ",more,cells"
    (path := tmp_path / "table.csv").write_text("\n".join(lines))
    with pytest.raises(InputError, match="Line 250 has 5 cells"):
        in_pieces(path)


@pytest.mark.parametrize("group", [7, 100, 1000])
def test_parquet_is_cut_within_row_groups_and_keeps_its_index(tmp_path, group):
    TABLE.rename_axis("row").to_parquet(path := tmp_path / "table.parquet", row_group_size=group)
    pd.testing.assert_frame_equal(in_pieces(path)[0], read_table(path))


def test_files_that_lack_a_column_or_disagree_on_its_type(tmp_path):
    for number, rows in TABLE.groupby(TABLE.index // 50):
        rows.drop(columns=["x"] * (number == 2)).to_parquet(tmp_path / f"{number}.pq", index=False)
    pd.testing.assert_frame_equal(in_pieces(tmp_path)[0], read_table(tmp_path))
    TABLE.astype({"x": str}).to_parquet(tmp_path / "9.pq", index=False)
    with pytest.raises(InputError, match="disagree on the type of 'x'"):
        in_pieces(tmp_path)


@given(st.sampled_from(["sorted", "by file", "shuffled"]), st.integers(2, 30), st.integers(0, 99))
def test_a_shuffle_is_skipped_only_where_subjects_come_out_whole(layout, count, seed):
    random = np.random.default_rng(seed)
    place = {
        "sorted": TABLE.index * count // ROWS,
        "by file": random.integers(count, size=ROWS)[TABLE.id],
        "shuffled": random.integers(count, size=ROWS),
    }[layout]
    pieces = [rows for _, rows in TABLE.groupby(place)]
    found = [Subjects.of(piece, "id", TABLE.size // count) for piece in pieces]
    loaders = without_shuffle([partial(pd.DataFrame, piece) for piece in pieces], found, "id")
    assert loaders or layout == "shuffled"
    partitions = [load() for load in loaders] or [
        rows for _, rows in TABLE.groupby(partition_of(TABLE.id, boundaries(found, count)))
    ]
    assert sum(rows.id.nunique() for rows in partitions) == TABLE.id.nunique()
    assert sorted(pd.concat(partitions).x) == TABLE.x.tolist()
