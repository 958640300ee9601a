"""Reading tables, beside pandas and pyarrow."""

import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet

from benchmarks import harness
from seaglass.io.files import read_table

Case = tuple[str, Path, dict[str, str]]


def write_csv(table: pd.DataFrame, path: Path) -> Path:
    csv.write_csv(pa.table(table), path, csv.WriteOptions(quoting_style="none"))
    return path


def cases(folder: Path) -> Iterator[Case]:
    """Each input, with what pandas must be told to read it."""
    data = harness.SHARED / "data"
    icu = pd.read_parquet(data / "cohorts/physionet2012_a_hourly.parquet")
    tenfold = pd.concat([icu.assign(subject_id=icu.subject_id + n * 10**6) for n in range(10)])
    tenfold = tenfold.reset_index(drop=True)
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(20_000, 500)).round(4))
    market = pd.read_parquet(data / "market/sp500_prices.parquet").astype({"date": "str"})

    yield "Liver cohort, CSV", data / "cohorts/pbcseq_long.csv", {}
    yield "ICU cohort, CSV", write_csv(icu, folder / "icu.csv"), {}
    yield "ICU × 10, CSV", write_csv(tenfold, folder / "tenfold.csv"), {}
    yield "500 features, CSV", write_csv(wide.add_prefix("x"), folder / "wide.csv"), {}
    yield "S&P 500 panel, CSV", write_csv(market, folder / "market.csv"), {}
    european = folder / "european.csv"
    european.write_text((folder / "icu.csv").read_text().replace(",", ";").replace(".", ","))
    yield "ICU cohort, decimal commas", european, {"sep": ";", "decimal": ","}
    tenfold.to_parquet(folder / "tenfold.parquet")
    yield "ICU × 10, Parquet", folder / "tenfold.parquet", {}


def arrow_frame(path: Path, sep: str = ",", decimal: str = ".") -> pd.DataFrame:
    if path.suffix == ".parquet":
        return parquet.read_table(path).to_pandas()
    parse, convert = csv.ParseOptions(delimiter=sep), csv.ConvertOptions(decimal_point=decimal)
    return csv.read_csv(path, parse_options=parse, convert_options=convert).to_pandas()


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, path, dialect in cases(Path(folder)):
            by_pandas = pd.read_parquet if path.suffix == ".parquet" else pd.read_csv
            readers = [
                partial(read_table, path),
                partial(by_pandas, path, **dialect),
                partial(arrow_frame, path, **dialect),
            ]
            table = read_table(path)
            pd.testing.assert_frame_equal(table, readers[1](), check_dtype=False)
            pa.set_cpu_count(1)
            alone = harness.seconds(readers[0])
            pa.set_cpu_count(os.cpu_count())
            ours, pandas, arrow = map(harness.seconds, readers)
            rows.append(
                {
                    "input": name,
                    "rows × columns": "{:,} × {}".format(*table.shape),
                    "Seaglass, s": f"{ours:.3f}",
                    "on one thread": f"{alone:.3f}",
                    "pandas, s": f"{pandas:.3f}",
                    "pyarrow, s": f"{arrow:.3f}",
                    "speed against pandas": f"{pandas / ours:.2f}×",
                    "against pyarrow": f"{arrow / ours:.2f}×",
                }
            )
    harness.publish(
        "files_speed",
        "Reading tables",
        "From a file to a pandas frame, best of three, with each reader's default threads: "
        "one for each core, though pandas uses only one below 5 MB. Commands use one. The "
        "peers are told the separator and the decimal mark; `read_table` finds them, and also "
        "checks for ids that numbers would merge. It parses with pyarrow, so that is its floor.",
        harness.table(rows),
    )
