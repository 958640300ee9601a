import gzip
import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seaglass import InputError, limits, read_table

# Reading any of the tables below whole would take over 400 MB more than the imports do.
UNDER_A_CAP = """
import resource, sys
import psutil
from seaglass import InputError
from seaglass.io.files import read_cells, read_table
from seaglass.settings import ReadOptions

cap = psutil.Process().memory_info().data + 200 * 2**20
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
for path in sys.argv[1:]:
    for read in (read_table, lambda path: read_cells(path, ReadOptions(), ["a", "b"])):
        try:
            read(path)
        except InputError as error:
            print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_too_many_rows_are_refused_under_a_memory_cap(tmp_path):
    text, parquet, million = tmp_path / "long.csv.gz", tmp_path / "long", 10**6
    rows = 8 * 2**30 // 160
    parts = rows // million + 1
    text.write_bytes(gzip.compress(b"a,b\n") + gzip.compress(b"1,2\n" * million) * parts)
    parquet.mkdir()
    pq.write_table(pa.table({"a": np.zeros(million), "b": np.zeros(million)}), parquet / "0")
    for part in range(1, parts):
        (parquet / str(part)).hardlink_to(parquet / "0")
    command = [sys.executable, "-c", UNDER_A_CAP, text, parquet]
    variables = os.environ | {"SEAGLASS_MEMORY_GB": "8"}
    printed = subprocess.check_output(command, text=True, env=variables)
    assert printed.count(f"more than {rows:,} rows") == printed.count("the 8 GB of memory") == 4


@pytest.mark.parametrize("columns", [limits.FEATURES + 1, 10**6])
def test_too_many_columns_are_refused(tmp_path, columns):
    (tmp_path / "wide.csv").write_text(",".join(f"c{n}" for n in range(columns)) + "\n")
    with pytest.raises(InputError, match=f"{limits.FEATURES:,}"):
        read_table(tmp_path / "wide.csv")


def test_a_wider_table_may_have_fewer_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CELLS", 12)
    (tmp_path / "table.csv").write_text("a,b,c\n" + "1,2,3\n" * 4)
    assert len(read_table(tmp_path / "table.csv")) == 4
    (tmp_path / "table.csv").write_text("a,b,c\n" + "1,2,3\n" * 5)
    with pytest.raises(
        InputError, match=r"more than 4 rows, which with 3 columns do not fit in the .* GB"
    ):
        read_table(tmp_path / "table.csv")
