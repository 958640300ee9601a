"""Every flow through Python, the command line and a deployment, on a small and a large input."""

import json
import logging
import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import harness
from benchmarks.commands import SEAGLASS, as_a_user, cost
from seaglass.candles.example import example_bars
from seaglass.candles.windows import label_windows
from seaglass.data.example import COLUMNS, example_cohort
from seaglass.tensor.example import example_market
from seaglass_flows.catalog import FLOWS
from seaglass_flows.servers.processes import listen
from seaglass_flows.services import run_flow

SETTINGS = {settings.flow: settings for settings in FLOWS}
SEED = 2718  # no default was chosen on it


def cases(folder, size):
    """Each case's flow and settings, on generated data of this many times the small size."""

    def saved(name, table):
        table.to_parquet(path := folder / f"{name}-{size}.parquet", index=False)
        return str(path)

    cohort = {"data": saved("cohort", example_cohort(300 * size, SEED))}
    model = cohort | {"model": str(folder / f"train-{size}-python")}
    bars = example_bars(60_000 * size, SEED)
    public = saved("public", label_windows(example_bars(60_000, SEED + 1)))
    windows = {"data": saved("windows", label_windows(bars)), "public": public}
    windows |= {"subject": "window", "time": "step", "label": "pattern", "architecture": "gaf-cnn"}
    private = windows | {"dataset": "generated", "epsilon": 8}
    panel, index, sectors = example_market(stocks=12 * size, seed=SEED)
    market = {"panel": saved("panel", panel), "target": saved("index", index)}
    market |= {"graph": saved("graph", sectors), "time": "date", "entity": "ticker"}
    yield "train", "train", cohort | COLUMNS.model_dump(exclude_defaults=True)
    yield "predict", "predict", model
    for players in ("step-features", "features", "steps", "cells"):
        yield f"explain {players}", "explain", model | {"players": players}
    yield "candles", "candles", {"bars": [saved("bars", bars)]}
    yield "dp-sgd", "dp-sgd", private
    yield "pate", "pate", private
    yield "study", "study", windows | {"test": public, "grid": "small"}
    yield "tensor", "tensor", market | {"target_column": "close", "log_returns": True}


def in_python(flow, settings, environment):
    run_flow(SETTINGS[flow](**settings))


def on_the_command_line(flow, settings, environment):
    first = settings.pop(SETTINGS[flow].reads[0])
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    cost([*SEAGLASS, flow, *([first] if isinstance(first, str) else first), *flags], environment)


def deployed(flow, settings, environment):
    from prefect.deployments import run_deployment
    from prefect.settings import temporary_settings

    api = json.loads(Path(environment["SEAGLASS_HOME"], "up.json").read_text())["PREFECT_API_URL"]
    with temporary_settings({"api.url": api}):
        run = run_deployment(
            f"{flow}/{flow}", parameters={"settings": settings}, poll_interval=0.25
        )
    assert run.state.is_completed(), run.state.message


def free_port():
    with listen() as socket:
        return socket.getsockname()[1]


def main():
    logging.disable(logging.INFO)
    interfaces = {"python": in_python, "command": on_the_command_line, "deployed": deployed}
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SEAGLASS_HOME"] = folder
        environment = as_a_user(folder)
        ports = [f"--{name}-port={free_port()}" for name in ("prefect", "mlflow", "dask")]
        with subprocess.Popen(
            [*SEAGLASS, "up", *ports], env=environment, stdout=subprocess.PIPE
        ) as up:
            try:
                up.stdout.readline()
                for size in (1, 10):
                    for name, flow, settings in cases(Path(folder), size):
                        for way, run in interfaces.items():
                            given = settings | {"out": f"{folder}/{name}-{size}-{way}"}
                            took = harness.seconds(partial(run, flow, given, environment), 1)
                            rows.setdefault(name, {"Flow": name})[f"{way}, {size}×"] = f"{took:.1f}"
                        print(rows[name])
            finally:
                up.terminate()
    harness.publish(
        "interfaces_speed",
        "Every flow through every interface",
        "Seconds for one whole run, with its report, while `seaglass up` serves. Python is "
        "`run_flow` in one process, which pays each import once. The generated inputs at 1× are "
        "300 subjects, 60,000 bars (about 800 windows) and 12 stocks. The study's grid is small.",
        harness.table(list(rows.values())),
    )
