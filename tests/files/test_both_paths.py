"""The same bytes give a plain run and a private run the same values, or one message."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seaglass import InputError
from seaglass_tasks.private.inputs import load_public, reader_of
from seaglass_tasks.settings.private import DpSgdSettings

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SCHEMA = "label: {per: subject, classes: [0, 1]}\nnumbers: {x: [0, 4]}\n"


def written(folder, name, rows, header="id,t,x,y"):
    (folder / name).write_text("".join(f"{line}\n" for line in [header, *rows]))
    return str(folder / name)


def taken(data, **given):
    """What a private run knows in public, and what it takes from DATA."""
    roles = {"subject": "id", "time": "t", "label": "y", "epsilon": 1, "dataset": "d"}
    chosen = DpSgdSettings(data=str(data), **roles | given)
    public = load_public.fn(chosen)
    return public, reader_of(chosen, public).read()


def both(folder, rows, header="id,t,x,y", **given):
    """The same rows as --test and as DATA."""
    test = written(folder, "test.csv", [*rows, ""], header)
    public, data = taken(written(folder, "data.csv", rows, header), test=test, **given)
    for part in ("x", "y", "lengths"):
        np.testing.assert_array_equal(getattr(data.sequences, part), getattr(public.test, part))
    return public, data


def by_schema(folder, data, schema=SCHEMA, **given):
    (folder / "schema.yaml").write_text(schema)
    return taken(data, schema=str(folder / "schema.yaml"), **given)[1]


def values(data):
    """The column x of SCHEMA, in its own units."""
    return (np.sinh(data.sequences.x[:, 0].astype(float)) + 2).round(3).tolist()


NUMBERS = ["3,630", "3.630", "0.125", "12", "-7.5", "1,234.5", "1 234.5", "$12", "1.5E3", " 2.5 "]
NUMBERS += ["(2.5)", "2.5-"]
GAPS = ["", "NA", "n/a", "-", "NULL", "#DIV/0!", "inf"]
TIMES = {
    "numbers": ["9", "10", "11.5"],
    "iso": ["2019-12-31", "2020-01-02 08:00", "2020-02-01"],
    "day first": ["31/12/2019", "02/01/2020", "01/02/2020"],
    "month first": ["12/31/2019", "01/02/2020", "02/01/2020"],
    "named": ["31 Dec 2019", "Jan 2, 2020", "01FEB2020"],
    "digits": ["31122019", "02012020", "01022020"],
}
CODES = [
    ["401.90", "250.1", "250.10"],
    ["1", "1,000", "01"],
    ["NA", "US", "FR", "DE"],
    ["a\nb", "c"],
]


@settings(max_examples=30)
@given(
    separator=st.sampled_from(",;\t|"),
    comma=st.booleans(),
    times=st.sampled_from(list(TIMES.values())),
    codes=st.sampled_from(CODES),
    classes=st.sampled_from([("0", "1"), ("FALSE", "true"), ("no", "Yes"), ("0.0", "1.0")]),
    ids=st.sampled_from([("1E2", "10E1"), ("007", "7"), ("1", "2"), ("F", "NA"), ("1.1", "1.10")]),
    numbers=st.lists(st.sampled_from(NUMBERS + GAPS), min_size=5, max_size=5),
    order=st.permutations(range(6)),
)
def test_the_same_bytes_give_the_same_values(
    separator, comma, times, codes, classes, ids, numbers, order
):
    def marked(number):
        return number.translate(str.maketrans(".,", ",.")) if comma else number

    table = pd.DataFrame(
        {
            "id": np.repeat(ids, 3),
            "t": [marked(time) if time == "11.5" else time for time in times] * 2,
            "x": [marked(number) for number in ["0.5", *numbers]],
            "dx": [*(codes * 3)[:5], "n/a"],
            "y": [classes[0], "", classes[0], *[classes[1]] * 3],
        }
    )
    header, *rows = table.take(order).to_csv(sep=separator, index=False).split("\n")
    with tempfile.TemporaryDirectory() as folder:
        public, data = both(Path(folder), rows, header, categorical=["dx"])
    assert data.size == 2
    assert set(public.schema.features[0].levels) == set(codes)


def test_flags_with_a_gap_in_the_test_table_are_the_clean_files_classes(tmp_path):
    public, data = both(tmp_path, ["a,1,1,TRUE", "a,2,2,", "b,1,3,FALSE"])
    assert (data.size, public.schema.label.classes) == (2, ["False", "True"])


@pytest.mark.parametrize("rows", [['a,1,"3,630",0', "b,1,0.5,1"], ["a;1;3.630;0", "b;1;0,5;1"]])
def test_the_public_table_settles_thousands(tmp_path, rows):
    public, _ = both(tmp_path, rows, "id,t,x,y".replace(",", rows[0][1]))
    assert public.schema.features[0].median == (3630 + 0.5) / 2


def test_semicolons_ask_for_the_mark_only_where_thousands_may_occur(tmp_path):
    data = written(tmp_path, "data.csv", ["a;1;3.630;0", "b;1;1,250;1"], "id;t;x;y")
    assert values(by_schema(tmp_path, data)) == [3.63, 1.25]
    with pytest.raises(InputError, match=r"'x'.*`decimal`"):
        by_schema(tmp_path, data, SCHEMA.replace("[0, 4]", "[0, 5000]"))


def test_codes_are_text(tmp_path):
    rows = ["a,1,401.90,0", "b,1,250.1,1", "c,1,250.10,1"]
    public, data = both(tmp_path, rows, categorical=["x"])
    assert sorted(public.schema.features[0].levels) == ["250.1", "250.10", "401.90"]
    assert data.sequences.x.sum(0).tolist() == [1, 1, 1]


def test_a_schemas_codes_are_compared_as_written(tmp_path):
    schema = "label: {per: subject, classes: [0, 1]}\ncategories: {x: [1, 250.1]}"
    data = written(tmp_path, "data.csv", ['a,1,"1,000",TRUE', "b,1,250.10,1.0", "c,1,250.1,0"])
    sequences = by_schema(tmp_path, data, schema).sequences
    assert (sequences.x[:, -1].tolist(), sequences.y.tolist()) == ([0, 0, 1], [1, 1, 0])


def test_an_open_date_order_is_asked_for_before_any_record_is_read(tmp_path):
    data = written(tmp_path, "data.csv", ["a,01/02/2020,2,1", "a,02/01/2020,1,1"], "id,date,x,y")
    with pytest.raises(InputError, match="`date_order`"):
        by_schema(tmp_path, data, time="date")
    assert values(by_schema(tmp_path, data, time="date", date_order="day-first")) == [1, 2]
    test = written(tmp_path, "test.csv", ["b,03/03/2020,1,0", "c,04/04/2020,2,1"], "id,date,x,y")
    with pytest.raises(InputError, match="`date_order`"):
        taken(data, time="date", test=test)


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (["12.2019", "01.2020"], [1, 2]),
        (["23:00", "00:00"], []),
        (["1.9", "1.10"], []),
        (["2024-01-30", "45322"], []),
        (["45322", "45322.5"], [1, 2]),
        (["45322", "soon"], [1]),
        (["02/01/2020", "13/01/2020"], []),
    ],
)
def test_a_private_subject_is_in_order_or_left_out(tmp_path, times, expected):
    rows = [f"a,{times[0]},1,1", f"a,{times[1]},2,1", "b,5,4,0", "b,4,3,0"]
    assert values(by_schema(tmp_path, written(tmp_path, "data.csv", rows))) == [*expected, 3, 4]


@pytest.mark.parametrize("opening", ['"', ' "'])
def test_a_quoted_cell_of_many_lines_is_one_record(tmp_path, opening):
    note = "".join(f"\nfake{n},1,1,1,text" for n in range(500))
    rows = [f'a,1,1,0,{opening}{note}"', 'b,1,2,1,"open', "c,1,3,1,", 'd,1,4,0,"a, b"']
    data = by_schema(tmp_path, written(tmp_path, "data.csv", rows, "id,t,x,y,note"))
    assert data.units.tolist() == ["a", "c", "d"]


def test_a_row_of_totals_is_no_private_subject(tmp_path):
    data = written(tmp_path, "data.csv", ["a,1,1,0", "b,1,2,1", "Total,2,3,1"])
    assert by_schema(tmp_path, data).units.tolist() == ["a", "b"]


def test_one_subjects_parquet_part_spoils_no_other(tmp_path):
    folder = tmp_path / "parts"
    folder.mkdir()
    parts = {"a": {"x": [1.25]}, "b": {"x": ["<0.1"]}, "c": {"x": [3]}, "d": {}}
    for name, x in parts.items():
        pq.write_table(pa.table({"id": [name], "t": [1], "y": [1]} | x), folder / f"{name}.parquet")
    (folder / "e.parquet").write_bytes(b"PAR1 cut short")
    data = by_schema(tmp_path, folder, decimal="comma")
    assert values(data) == [1.25, 2, 3, 2]
    assert data.sequences.x[:, 1].tolist() == [1, 0, 1, 0]


def test_a_folder_of_text_files_has_a_subject_in_each(tmp_path):
    for folder in (tmp_path / "test", tmp_path / "data"):
        folder.mkdir()
        written(folder, "p000001.psv", ["2|NaN|0", "1|1.5|0"], "t|x|y")
        written(folder, "p000002.psv", ["1|1|3"], "y|t|x")
        (folder / "README.txt").write_text("Notes")
    (folder / "p000003.psv").write_bytes(b'\xff\x00"')
    public, data = taken(folder, test=str(tmp_path / "test"))
    assert data.units.tolist() == ["p000001", "p000002"]
    np.testing.assert_array_equal(data.sequences.x, public.test.x)


@pytest.mark.parametrize(
    "odd",
    [
        pa.array([[1, 2]]),
        pa.nulls(1),
        pa.array([True]),
        pa.array([2**64 - 1], pa.uint64()),
        pa.array([2**62], pa.timestamp("ms")),
        pa.array([0], pa.timestamp("ns", "Europe/Paris")),
        pa.array([5], pa.duration("s")),
        pa.array([b"\xff"]),
    ],
    ids=lambda odd: str(odd.type),
)
def test_no_type_in_one_part_fails_the_reading(tmp_path, odd):
    folder, sound = tmp_path / "parts", {"id": ["a"], "t": [1], "x": [1.25], "y": [1]}
    folder.mkdir()
    pq.write_table(pa.table(sound), folder / "a.parquet")
    for name in sound:
        pq.write_table(pa.table(sound | {"id": [name], name: odd}), folder / f"{name}.parquet")
    data = by_schema(tmp_path, folder)
    assert values(data.take(data.units == "a")) == [1.25]
