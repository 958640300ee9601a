"""Have the installed release store one of everything, from generated data.

Run it once for each release that changes a format, with that release's code:

    python tests/released/write.py tests/released/0.1.0
"""

import json
import os
import shlex
import shutil
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

COHORT = "inputs/cohort.csv --subject patient --time hour"
BARS = "--subject window --time step --label pattern --architecture gaf-cnn --hidden 2"
PRIVATE = f"{COHORT} --label deteriorated --public inputs/public.csv --hidden 4"
GRID = "--ranks 1 --ridges 0.02 --smoothnesses 1 --sweeps 10"
RUNS = {
    "demo": "demo",
    "train": f"train {COHORT} --label deteriorated --hidden 4 --epochs 3",
    "train-lstm": f"train {COHORT} --label ward --architecture lstm --layers 2 --hidden 4 "
    "--epochs 3",
    "train-rnn": f"train {COHORT} --label heart_rate --categorical dx --architecture rnn "
    "--hidden 4 --epochs 3",
    "candles": "candles inputs/bars.parquet --split-at 2024-01-05 2024-01-06",
    "train-gaf": f"train runs/candles/private.parquet {BARS} --epochs 2",
    "train-gaf-paper": f"train runs/candles/private.parquet {BARS} --epochs 2 --recipe paper",
    "predict": "predict inputs/few.csv --model runs/train",
    "explain": "explain inputs/few.csv --model runs/train",
    "dp-sgd": f"dp-sgd {PRIVATE} --dataset capped --epsilon 2 --epochs 2",
    "pate": f"pate {PRIVATE} --dataset uncapped --epsilon 8 --teachers 4 --answers 20",
    "study": f"study {PRIVATE} --grid small --epochs 2",
    "tensor": "tensor inputs/panel.csv --target inputs/index.csv --graph inputs/sectors.csv "
    f"--time date --entity ticker --target-column close --log-returns {GRID}",
    "tensor-synthetic": f"tensor-synthetic --seeds 1 {GRID}",
}
PREDICTED = dict.fromkeys(["demo", "train", "train-lstm", "train-rnn"], "inputs/few.csv")
PREDICTED |= dict.fromkeys(["dp-sgd", "pate"], "inputs/few.csv") | {"tensor": "inputs/panel.csv"}
PREDICTED |= dict.fromkeys(["train-gaf", "train-gaf-paper"], "runs/candles/test.parquet")


def write_inputs():
    import numpy as np

    from seaglass.candles.example import example_bars
    from seaglass.data.example import example_cohort
    from seaglass.tensor.example import example_market

    Path("inputs").mkdir()
    for seed, (name, subjects) in enumerate({"cohort": 120, "public": 40, "few": 4}.items()):
        table = example_cohort(subjects, seed)
        table["patient"] += 1000 * seed
        table["dx"] = np.resize(["401.90", "250.00", "38.9", "428"], len(table))
        table.to_csv(f"inputs/{name}.csv", index=False)
    example_bars(10_000).to_parquet("inputs/bars.parquet")
    for name, table in zip(["panel", "index", "sectors"], example_market(120, 6), strict=True):
        table.to_csv(f"inputs/{name}.csv", index=False)


def write_results():
    import mlflow

    from seaglass_flows.cli import run_command

    def seaglass(command):
        assert run_command(shlex.split(command)) == 0, command

    seaglass("budget cap capped --epsilon 5")
    for name, command in RUNS.items():
        seaglass(f"{command} --out runs/{name}")
    Path("expected").mkdir()
    for name, table in PREDICTED.items():
        seaglass(f"predict {table} --model runs/{name} --out predicted/{name}")
        shutil.copy(f"predicted/{name}/predictions.parquet", f"expected/{name}.parquet")
    with Path("expected/budget.txt").open("w") as file, redirect_stdout(file):
        seaglass("budget")
    logged = json.loads(Path("runs/train/run.json").read_text())["mlflow_model_uri"]
    mlflow.artifacts.download_artifacts(logged, dst_path="mlflow-model")
    shutil.copy("home/ledger.db", "ledger.db")
    Path("commands.json").write_text(json.dumps({"runs": RUNS, "predicted": PREDICTED}, indent=1))


def main(target):
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ |= {"SEAGLASS_HOME": f"{scratch}/home", "PREFECT_HOME": f"{scratch}/prefect"}
        from seaglass_flows.servers.processes import listen
        from seaglass_flows.services import environment, web_server

        write_inputs()
        with web_server("api", listen()) as url, environment({"PREFECT_API_URL": f"{url}/api"}):
            import httpx

            httpx.get(f"{url}/api/health", timeout=180)
            write_results()
        shutil.copytree(".", target, ignore=shutil.ignore_patterns("home", "prefect", "predicted"))
    for path in target.rglob("*"):
        if path.suffix == ".json" or path.name == "MLmodel":  # they name the scratch folder
            path.write_text(path.read_text().replace(f"{scratch}/", ""))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
