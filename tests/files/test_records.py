"""No guess drops, merges or reorders the records of a plain table."""

import pandas as pd
import pytest

from seaglass import InputError, read_table
from seaglass.data.panel import read_panel
from seaglass.data.schema import Schema
from seaglass.models.model import Model
from seaglass.models.supervised import train_model
from seaglass.settings import ReadOptions, Training
from seaglass_tasks.settings.train import TrainSettings
from seaglass_tasks.train import load_problem

OPTIONS = ReadOptions()


@pytest.fixture
def written(tmp_path):
    def written(rows, header="id,t,x,y", name="table.csv"):
        (tmp_path / name).write_text("".join(f"{line}\n" for line in [header, *rows]))
        return str(tmp_path / name)

    return written


def problem(data, **given):
    roles = {"subject": "id", "time": "t", "label": "y", "test_share": 0, "validation_share": 0}
    return load_problem.fn(TrainSettings(data=data, split="subject", **roles | given))


@pytest.mark.parametrize("first", ["P1,31 Jan 2024,<5,<0.01", "P1,31 Jan 2024,high,low"])
def test_a_first_record_without_plain_numbers_is_no_row_of_units(written, first):
    rows = ["P2,1 Feb 2024,12,0.5", "P3,2 Feb 2024,7,0.2"]
    for above in ([], [",,mg/L,ng/mL"]):
        table = read_table(written([*above, first, *rows], "id,date,crp,trop"))
        assert table.id.tolist() == ["P1", "P2", "P3"]


@pytest.mark.parametrize("last", ["SUM,3,5", "TOTAL,2024-01-31,5"])
def test_a_last_record_is_no_row_of_sums(written, last):
    assert len(read_table(written(["F,1,2", last], "id,t,x"))) == 2


def test_stray_quotes_take_in_no_rows(written):
    with pytest.raises(InputError, match=r"Line 2 has a quote"):
        read_table(written(['a,1,"', "b,1,z", 'c,1,"'], "id,t,note"))


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (["1E2", "10E1"], ["1E2", "10E1"]),
        (["1", "1.0", "+1", "TRUE"], ["1", "1.0", "+1", "TRUE"]),
        (["100000000000000001.0", "100000000000000002.0"], [10**17 + 1, 10**17 + 2]),
        (["10", "2"], [10, 2]),
    ],
)
def test_ids_stay_apart(written, ids, expected):
    path = written([f"{name},1,{n}.5,{n % 2}" for n, name in enumerate(ids)])
    assert read_table(path, ids=["id"]).id.tolist() == expected
    assert len(problem(path).cohort) == len(read_panel(path, "t", "id").entities) == len(ids)


@pytest.mark.parametrize("codes", [["1", "1,000", "none of these"], ["250.1", "250.10", "401.90"]])
def test_levels_stay_apart(written, codes):
    rows = [f'{n},1,"{code}",{n % 2}' for n, code in enumerate(codes)]
    test = written([f'9,1,"{codes[1]}",1'], name="test.csv")
    found = problem(written(rows), categorical=["x"], test=test)
    assert found.schema.features[0].levels == codes
    assert found.test.x.tolist() == [[0, 1, 0]]


def test_classes_stay_apart(written):
    rows = [f"{n},1,{n},{code}" for n, code in enumerate(["250.1", "250.10", "401.90"])]
    label = problem(written(rows), task="multiclass").schema.label
    assert label.classes == ["250.1", "250.10", "401.90"]


def inputs(levels, cells, **marked):
    label = {"name": "y", "task": "regression", "by_subject": True}
    feature = {"kind": "category", "name": "x", "levels": levels, "flagged": False} | marked
    schema = Schema(subject="id", time="t", label=label, features=[feature])
    table = pd.DataFrame({"id": range(len(cells)), "t": 0, "x": cells})
    return schema.encode(schema.read(table, OPTIONS)).x.tolist()


def test_levels_that_were_saved_as_numbers_still_match_by_value(written):
    cells = read_table(written(["1,1,401.90,0", "2,1,250.0,0"])).x
    assert inputs(["250", "401.9"], cells) == [[0, 1], [1, 0]]
    assert inputs(["250", "V10"], ["250.00", "v10"]) == [[1, 0], [0, 1]]


def test_a_frame_of_numbers_matches_written_codes_unless_that_is_open():
    assert inputs(["250.1", "401.90"], [401.9], as_written=True) == [[0, 1]]
    assert inputs(["1", "2"], ["2.0"], as_written=True) == [[0, 1]]
    with pytest.raises(InputError, match="Give the column as text"):
        inputs(["250.1", "250.10"], [250.1], as_written=True)


def series(times):
    return [
        f"{name},{time},{n},{int(name == 'a')}" for name in "ab" for n, time in enumerate(times)
    ]


@pytest.mark.parametrize(
    "times",
    [
        ["11.2019", "12.2019", "01.2020"],
        ["31122019", "01012020"],
        ["1.2", "2.2"],
        ["9:00", "23:00"],
    ],
)
def test_times_are_in_order(written, times):
    path = written(series(times))
    assert problem(path).cohort.rows.x.tolist() == [*range(len(times))] * 2
    assert read_panel(path, "t", "id").values[:, 0, 0].tolist() == [*range(len(times))]


@pytest.mark.parametrize("times", [["1.9", "1.10"], ["23:00", "00:00"]])
def test_times_that_leave_their_order_open_are_refused(written, times):
    path = written(series(times))
    for read in (problem, lambda path: read_panel(path, "t", "id")):
        with pytest.raises(InputError, match=f"'t' has '{times[1]}'.*before or after"):
            read(path)


def test_a_folder_of_text_files_is_a_table(written, tmp_path):
    written(["1|2.5", "2|NaN"], "t|x", "p10.psv")
    written(["3|1"], "x|t", "p9.psv")
    expected = pd.DataFrame({"id": ["p9", "p10", "p10"], "t": [1, 1, 2], "x": [3, 2.5, None]})
    pd.testing.assert_frame_equal(read_table(tmp_path, ids=["id"]), expected, check_like=True)
    written(["1|2", "2"], "t|x", "p11.psv")
    with pytest.raises(InputError, match=r"p11.psv.*Line 3"):
        read_table(tmp_path)
    written(["1|2"], "t|x", "p11.psv")
    written(["1,2"], "t,x", "p11.csv")
    with pytest.raises(InputError, match="files are named 'p11'"):
        read_table(tmp_path)


def test_a_model_predicts_from_codes_as_written(written, tmp_path):
    rows = [f"{n},1,{code},{n % 2}" for n, code in enumerate(["250.1", "250.10", "401.90"])]
    found = problem(written(rows), categorical=["x"])
    train_model(found.schema, found.train, found.validation, Training(epochs=1)).save(
        tmp_path / "m"
    )
    model = Model.load(tmp_path / "m")
    table = model.long_table(written(rows), OPTIONS)
    assert model.predict(table).prediction.nunique() == 3
