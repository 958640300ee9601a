"""No record of private data changes how another is read, stops the reading or is quoted."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from seaglass import InputError
from seaglass.io.files import read_cells
from seaglass.settings import ReadOptions

OPTIONS, COLUMNS = ReadOptions(), ["id", "dose", "note"]
SOUND = [b'007,1,1.5,"a, ""b"""', b"7,2,NA, c "]
CELLS = [["007", "1.5", 'a, "b"'], ["7", "NA", "c"]]
PIECES = [b",", b",", b";", b'"', b"\xff", b"\0", b"\r", b"\xef\xbb\xbf", b"x", b"1", b" "]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("private") / "table.csv"

    def read(*lines, columns=COLUMNS):
        path.write_bytes(b"\n".join(lines))
        return read_cells(path, OPTIONS, columns)[0]

    return read


@given(broken=st.lists(st.sampled_from(PIECES), max_size=12).map(b"".join), place=st.integers(0, 2))
@example(broken=b'x,1,1,"open', place=0)
@example(broken=b"x;1;1;1;1;1;1;1", place=0)
@example(broken=b"x,1,1," + b"long" * 2**21, place=1)
def test_a_broken_record_spoils_no_other(read, broken, place):
    table = read(b"A title", b"ID,t,Dose ,note", *SOUND[:place], broken, *SOUND[place:])
    assert table[table.id.isin(["007", "7"])].to_numpy().tolist() == CELLS
    assert list(table.dtypes) == ["str"] * 3


@pytest.mark.parametrize("header", [b"id,dose,note", b"id,dose,note,", b'"id", "dose", "note"'])
def test_last_separators_and_spaced_quotes_lose_no_record(read, header):
    table = read(header, b"1,2,a,", b"3,4,b", b'"5", "6", "c",,')
    assert table.to_numpy().tolist() == [["1", "2", "a"], ["3", "4", "b"], ["5", "6", "c"]]


def test_ids_whose_bytes_are_no_text_stay_apart(read, tmp_path):
    ids = [b"Zo\xeb" * 4 + b"1234", b"Zo\xe9" * 4 + b"1234"]
    assert read(b"id,dose,note", *(name + b",1,a" for name in ids)).id.nunique() == 2
    for kind in (pa.binary(), pa.binary(16), pa.uuid()):
        pq.write_table(pa.table({"id": pa.array(ids, kind)}), tmp_path / "ids.parquet")
        read_ids = read_cells(tmp_path / "ids.parquet", OPTIONS, ["id"])[0].id
        assert (read_ids.dtype, read_ids.nunique()) == ("str", 2)


def test_no_records_are_no_error(read):
    table = read(b"id,t,dose,note")
    assert table.empty
    assert list(table.columns) == COLUMNS


@pytest.mark.parametrize("first", [b"id,t,doze,note", b"secret,1,2,doze"])
def test_a_missing_column_quotes_nothing_from_the_file(read, first):
    with pytest.raises(InputError, match="'dose'") as refusal:
        read(first, b"id,t,dose,note" if first.startswith(b"id") else b"secret,1,2,3")
    assert not any(word in str(refusal.value) for word in ("secret", "doze"))


def test_a_gap_or_bad_bytes_in_parquet_change_no_other_cell(tmp_path):
    notes = pa.array([b"a ", b"\xff"]).view(pa.string())
    columns = {"ID": [2**53 + 1, None], "dose": [True, None], "note": notes, "other": [1, 2]}
    pq.write_table(pa.table(columns), tmp_path / "gap.parquet")
    pq.write_table(pa.table(columns)[:1], tmp_path / "whole.parquet")
    whole, gap = (
        read_cells(tmp_path / f"{n}.parquet", OPTIONS, COLUMNS)[0] for n in ("whole", "gap")
    )
    pd.testing.assert_frame_equal(gap[:1], whole)
    assert whole.iloc[0].tolist() == [2**53 + 1, True, "a"]


def test_a_workbook_is_read_as_text(tmp_path):
    table = pd.DataFrame({"id": ["007", 7], "dose": [1.5, "lots"], "note": ["a", "b"]})
    table.to_excel(tmp_path / "book.xlsx", startrow=2)
    read = read_cells(tmp_path / "book.xlsx", OPTIONS, COLUMNS)[0]
    assert read.to_numpy().tolist() == [["007", "1.5", "a"], ["7", "lots", "b"]]
