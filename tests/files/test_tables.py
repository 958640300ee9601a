"""Files as people have them give the clean file's table, or a message that names the cause."""

import bz2
import datetime
import decimal
import gzip
import lzma
import zipfile

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seaglass import InputError, read_table
from seaglass.settings import ReadOptions

HEADER = "id,day,dose,ward"
ROWS = ["007,1,1234.5,Zoë", "007,2,,Zoë", "7,1,0.25,East", "12,3,-2,"]
CLEAN = pd.DataFrame(
    {
        "id": ["007", "007", "7", "12"],
        "day": [1, 2, 1, 3],
        "dose": [1234.5, np.nan, 0.25, -2],
        "ward": ["Zoë", "Zoë", "East", None],
    }
)
TEXT = "\n".join([HEADER, *ROWS, ""])


def each_line(change):
    return "".join(change(line) + "\n" for line in TEXT.splitlines())


FORMS = {
    "clean": TEXT,
    "bom and crlf": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "cr": "Title\r\r" + TEXT.replace("\n", "\r"),
    "no last line end": TEXT.rstrip(),
    "tabs": TEXT.replace(",", "\t"),
    "bars": TEXT.replace(",", "|"),
    "semicolons": TEXT.replace(",", ";"),
    "decimal comma": TEXT.replace(",", ";").replace(".", ","),
    "thousands points": TEXT.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "thousands commas": TEXT.replace("1234.5", '"$1,234.5"'),
    "thousands spaces": TEXT.replace("1234.5", "1\u202f234.5").replace("-2", "−２"),
    "negative in brackets": TEXT.replace("-2", "(2)"),
    "minus behind": TEXT.replace("-2", "2.00-"),
    "exponent": TEXT.replace("1234.5", "1.2345E+03").replace(",3,", ",3.0,"),
    "quoted": each_line(lambda line: ",".join(f'"{cell}"' for cell in line.split(","))),
    "spaced quotes": each_line(lambda line: ", ".join(f'"{cell}"' for cell in line.split(","))),
    "spaces": TEXT.replace(",", " , "),
    "separate accent": TEXT.replace("Zoë", "Zoe\u0308", 1),
    "title": "Ward report,,,\n,,,\n" + TEXT,
    "notes": '# By: us; today\nExported,2023-08-15\n"Two\nlines"\n\n' + TEXT,
    "separator hint": "sep=;\n" + TEXT.replace(",", ";"),
    "groups": "Who,Who,What,What\n" + TEXT,
    "units": TEXT.replace(HEADER, HEADER + "\n,days,mg,"),
    "numbered columns": TEXT.replace(HEADER, HEADER + "\n(1),(2),(3),(4)"),
    "empty rows": TEXT.replace("\n7,", "\n\n  \n,,,\n7,") + ",,,\n,\n\n",
    "total": TEXT + "Total,7,1232.75,\n",
    "fence": f"```csv\n{TEXT}```\n",
    "last separator": each_line(lambda line: line + ","),
    "last separator in rows": "\n".join([HEADER, *(row + "," for row in ROWS)]),
    "saved index": CLEAN.to_csv(),
    "index saved twice": "Unnamed: 0" + CLEAN.to_csv(),
    **{f"missing as {na}": CLEAN.to_csv(index=False, na_rep=na) for na in ("NA", "#N/A", "null")},
    **{f"no dose as {na}": TEXT.replace(",2,,", f",2,{na},") for na in ("-", ".", "None", "NaN")},
}


@pytest.fixture
def read(tmp_path):
    def read(text, ids=(), **options):
        (tmp_path / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(tmp_path / "table.csv", ReadOptions(**options), ids)

    return read


def assert_clean(table):
    pd.testing.assert_frame_equal(table, CLEAN, check_exact=True)


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_text(read, form):
    assert_clean(read(FORMS[form]))


@given(
    numbers=st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=8),
    note=st.text(' ,;|\t"\nab', max_size=8).map("x{}x".format),
    separator=st.sampled_from(",;\t|"),
)
def test_what_pandas_writes_comes_back(numbers, note, separator):
    table = pd.DataFrame({"id": range(len(numbers)), "x": numbers, "note": note, "half": 0.5})
    table.to_csv("memory://written.csv", sep=separator, index=False)
    read = read_table("memory://written.csv")
    pd.testing.assert_frame_equal(read.astype({"x": float}), table, check_exact=True)


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("BZ2", bz2), ("xz", lzma)])
def test_compressed_text(tmp_path, suffix, module):
    path = tmp_path / f"a [1].csv.{suffix}"
    path.write_bytes(module.compress(TEXT.encode()))
    assert_clean(read_table(path))
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(InputError, match="damaged"):
        read_table(path)


def test_an_archive_must_hold_one_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("readme.txt", "__MACOSX/._a.csv", "a.csv"):
            archive.writestr(name, TEXT if name == "a.csv" else "other")
    assert_clean(read_table(tmp_path / "a.zip"))
    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.writestr("b.csv", TEXT)
    with pytest.raises(InputError, match="one table"):
        read_table(tmp_path / "a.zip")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("rows_before", [0, 5000])
def test_another_encoding_is_asked_for(read, encoding, rows_before):
    text = TEXT.replace(HEADER, HEADER + "\n1,1,1,a" * rows_before).encode(encoding)
    with pytest.raises(InputError, match="`encoding`"):
        read(text)
    assert_clean(read(text, encoding=encoding)[rows_before:].reset_index(drop=True))


@pytest.mark.parametrize(
    ("text", "as_point", "as_comma"),
    [
        ('a,b\n1,"1,234"\n', 1234, 1.234),
        ("a;b\n1;1,234\n", 1234, 1.234),
        ("a;b\n1;1.234\n", 1.234, 1234),
    ],
)
def test_an_open_decimal_mark_is_asked_for(read, text, as_point, as_comma):
    with pytest.raises(InputError, match=r"'b'.*'1.234'.*`decimal`"):
        read(text)
    assert read(text, decimal="point").b[0] == as_point
    assert read(text, decimal="comma").b[0] == as_comma


def test_any_cell_of_the_table_settles_the_decimal_mark(read):
    assert read("a;b\n" + "1;1.234\n" * 3000 + "0,5;1\n").b[0] == 1234
    assert read('a,b\n0.5,"1,234"\n').b[0] == 1234
    assert read("a,b\n1,1.234\n").b[0] == 1.234
    with pytest.raises(InputError, match="both decimal marks"):
        read("a;b\n0,5;0.5\n")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["AAPL", "NA", "MSFT", "NAN", "F", "N/A"], ["AAPL", "NA", "MSFT", "NAN", "F", None]),
        (["M", "NA", "F"], ["M", None, "F"]),
        (["None", "Light", "Heavy"], ["None", "Light", "Heavy"]),
        (["+", "-"], ["+", "-"]),
        (["1.5", "about 2", "3"], ["1.5", "about 2", "3"]),
        (["1"] * 3000 + ["01"], ["1"] * 3000 + ["01"]),
        ([2**53, 2**53 + 1], [2**53, 2**53 + 1]),
        ([2**53 + 1, ""], pd.array([2**53 + 1, None], "Int64")),
        ([10**20, 10**20 + 1], [str(10**20), str(10**20 + 1)]),
        (["1", "inf", "-Infinity"], [1, np.inf, -np.inf]),
        (["TRUE", "false"], [True, False]),
        (["True", "NA"], [1, np.nan]),
        (["", "NA"], [np.nan, np.nan]),
    ],
)
def test_kinds_of_column(read, cells, expected):
    table = read("n,x\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells)))
    pd.testing.assert_series_equal(table.x, pd.Series(expected, name="x"), check_exact=True)


@pytest.mark.parametrize("slip", ["amzn", "AMZN."])
def test_two_spellings_of_an_id_are_refused(read, slip):
    with pytest.raises(InputError, match=f"both 'AMZN' and '{slip}'"):
        read(f"id,x\nAMZN,1\nＡＭＺＮ,2\n{slip},3\nGOOG,4\n", ids=["id"])
    assert read("id,x\naXb,1\nAxB,2\n", ids=["id"]).id.tolist() == ["aXb", "AxB"]


@pytest.mark.parametrize(
    ("late", "expected"),
    [("-", np.nan), ('"1,234.5"', 1234.5), ("high", "high"), ('"a\nb"', "a\nb")],
)
def test_a_surprise_far_below_the_head(read, late, expected):
    np.testing.assert_equal(read("n,x\n" + "1,0.5\n" * 500 + f"2,{late}\n").x[500], expected)


def test_a_saved_index_may_hold_ids(read):
    table = read(",x\nNA,1\nFord,2\n", ids=["unnamed index"])
    assert table["unnamed index"].tolist() == ["NA", "Ford"]


def test_ids_are_names(read):
    table = read(
        "Site ID,ticker,n\n1.1,NA,1\n1.10,Ford,2\n", ids=["site_id", "ticker", "n", "gone"]
    )
    assert table.to_dict("list") == {
        "Site ID": ["1.1", "1.10"],
        "ticker": ["NA", "Ford"],
        "n": [1, 2],
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,0,1\n5,6,7\n", {"id": [5], "0": [6], "1": [7]}),
        ("1,2.5\n3,4.5\n", {"unnamed 1": [1, 3], "unnamed 2": [2.5, 4.5]}),
        (",x\n2020-01-31,1\n", {"unnamed index": ["2020-01-31"], "x": [1]}),
        ("Sectors\na,b\nF,Cars\nT,Cars\n", {"a": ["F", "T"], "b": ["Cars", "Cars"]}),
        ("a,b,w\nF,T,far\nT,V,1\n", {"a": ["F", "T"], "b": ["T", "V"], "w": ["far", "1"]}),
        ("Exported,2023-08-15\nday,x\n1,2\n", {"day": [1], "x": [2]}),
        ("a,b\nTOTAL,1\nTOTAL,2\n", {"a": ["TOTAL", "TOTAL"], "b": [1, 2]}),
        ("a,b,c\nF,(2.5),(1)\nT,1,2\n", {"a": ["F", "T"], "b": [-2.5, 1], "c": [-1, 2]}),
        ("t,T\n1,2\n", {"t": [1], "T": [2]}),
        ("a b\n1 2\n", {"a": [1], "b": [2]}),
    ],
)
def test_headers(read, text, expected):
    assert read(text).to_dict("list") == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        (HEADER + "\n\n", "no rows"),
        (TEXT + "13,4", "Line 6 has 2 cells where the table has 4"),
        (TEXT.replace("0.25", "0,25"), "Line 4 has 5 cells"),
        (TEXT.replace("East", '"East'), "never closes"),
        (TEXT.replace("Zoë", '"Zoë'), "never closes"),
        (TEXT.replace("dose", "day"), "Several columns are named 'day'"),
        (TEXT.replace("dose", ""), "Column 3 has values but no name"),
    ],
)
def test_refusals_name_the_file_and_the_cause(read, text, cause):
    with pytest.raises(InputError, match=f"table.csv.*{cause}"):
        read(text)


def test_paths_that_hold_no_table(tmp_path):
    (tmp_path / "cut.parquet").write_bytes(CLEAN.to_parquet()[:-20])
    (tmp_path / "text.xlsx").write_text(TEXT)
    (tmp_path / "folder").mkdir()
    causes = {
        "cut.parquet": "damaged",
        "text.xlsx": "damaged",
        "folder": "no Parquet",
        "x": "no such",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            read_table(tmp_path / name)
    with pytest.raises(InputError, match="kind of URL"):
        read_table("unheard://a.csv")


def test_a_workbook(tmp_path):
    path = tmp_path / "book.XLSX"
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        CLEAN.to_excel(book, sheet_name="Visits", index=False, startrow=2, startcol=1)
        book.sheets["Visits"]["A1"] = "A title"
        book.book.create_sheet("Empty")
    assert_clean(read_table(path))
    assert_clean(read_table(path, ReadOptions(decimal="comma")))
    with pd.ExcelWriter(path, engine="openpyxl", mode="a") as book:
        dates = pd.DataFrame({"at": [datetime.datetime(2020, 2, 1, 13, 45)], "x": [1.234]})
        dates.to_excel(book, sheet_name="Dates", index=False)
    with pytest.raises(InputError, match=r"Visits.*Dates.*`sheet`"):
        read_table(path)
    read = read_table(path, ReadOptions(sheet="dates"))
    assert read.to_dict("list") == {"at": ["2020-02-01 13:45:00"], "x": [1.234]}


@pytest.mark.parametrize(
    "stored",
    [
        CLEAN,
        CLEAN.set_index("id"),
        CLEAN.set_index(["id", "day"]),
        CLEAN.set_axis([9, 4, 6, 1]),
        CLEAN.astype({"ward": "category"}),
    ],
)
def test_parquet_with_any_index(stored):
    stored.to_parquet("memory://table.data")
    assert_clean(read_table("memory://table.data")[list(CLEAN)])
    assert read_table("memory://table.data").shape == CLEAN.shape


def test_parquet_types(tmp_path):
    pd.DataFrame({"x": [1.5, 2]}, pd.RangeIndex(5, 7, name="id")).to_parquet(tmp_path / "a")
    assert read_table(tmp_path / "a").id.tolist() == [5, 6]
    columns = {"price": [decimal.Decimal("1.10")], "day": [datetime.date(2020, 1, 31)], "id": ["7"]}
    pq.write_table(pa.table(columns), tmp_path / "b")
    assert read_table(tmp_path / "b").iloc[0].tolist() == [1.1, pd.Timestamp("2020-01-31"), "7"]


def test_a_folder_of_parquet_parts_at_a_url():
    for number, rows in {2: CLEAN[:2], 10: CLEAN[2:]}.items():
        rows.to_parquet(f"memory://parts/part.{number}.parquet", index=False)
    fsspec.filesystem("memory").pipe({"parts/_SUCCESS": b"", "parts/notes.txt": b"x"})
    assert_clean(read_table("memory://parts/"))


def test_values_in_folder_names_keep_their_zeros(tmp_path):
    CLEAN.to_parquet(tmp_path, partition_cols=["id", "day"])
    table = read_table(tmp_path).sort_values("dose")[list(CLEAN)]
    assert table.reset_index(drop=True).equals(CLEAN.sort_values("dose", ignore_index=True))


def test_a_cell_with_a_line_break_is_whole_wherever_a_block_of_the_file_ends(read, monkeypatch):
    monkeypatch.setattr("seaglass.io.delimited.BLOCK", 64)
    assert read("n,x\n" + '1,"a\nb"\n' * 100).x.tolist() == ["a\nb"] * 100
