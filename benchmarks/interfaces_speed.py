"""Every feature through Python, the command line and a deployment, on a small and a large input."""

import json
import logging
import os
import subprocess
import tempfile
import traceback
from contextlib import contextmanager
from functools import partial
from itertools import product
from pathlib import Path

from benchmarks import harness, jobs
from benchmarks.commands import SEAGLASS, as_a_user
from seaglass.home import home
from seaglass_flows.catalog import DEPLOYED, flow_for
from seaglass_flows.servers.processes import listen
from seaglass_flows.services import run_flow

SETTINGS = {settings.flow: settings for settings in DEPLOYED}
LONGEST = 900  # seconds, after which a run has failed


def given(job, out):
    """The settings of a run with a folder of its own, which no earlier one may answer for."""
    more = {"out": out} | ({"draw_again": True} if "epsilon" in job.settings else {})
    return job.settings | {k: v for k, v in more.items() if k in SETTINGS[job.flow].model_fields}


def in_python(job, out):
    if job.library:
        job.library(out, **job.settings)
    else:
        run_flow(SETTINGS[job.flow](**given(job, out)))


def on_the_command_line(job, out):
    words = []
    for number, (name, value) in enumerate(given(job, out).items()):
        flag = f"--{name.replace('_', '-')}"
        for one in value if isinstance(value, list) else [value]:
            words.append(one if number == 0 else flag if one is True else f"{flag}={one}")
    command(job.flow, *words)


def command(*words):
    quiet = {"capture_output": True, "text": True, "timeout": LONGEST}
    done = subprocess.run([*SEAGLASS, *words], env=as_a_user(home()), **quiet)
    assert done.returncode == 0, done.stderr


def deployed(job, out):
    from prefect.deployments import run_deployment
    from prefect.settings import temporary_settings

    api = json.loads((home() / "up.json").read_text())["PREFECT_API_URL"]
    name, parameters = f"{job.flow}/{job.flow}", {"settings": given(job, out)}
    with temporary_settings({"api.url": api}):
        run = run_deployment(name, parameters=parameters, poll_interval=0.25, timeout=LONGEST)
    assert run.state.is_completed(), run.state.message


WAYS = {"Python": in_python, "command": on_the_command_line, "deployed": deployed}


def free_port():
    with listen() as socket:
        return socket.getsockname()[1]


@contextmanager
def serving():
    """Start `seaglass up`. The result waits until it is ready."""
    ports = [f"--{name}-port={free_port()}" for name in ("prefect", "mlflow", "dask")]
    with subprocess.Popen(
        [*SEAGLASS, "up", *ports], env=as_a_user(home()), stdout=subprocess.PIPE, text=True
    ) as up:
        try:
            yield lambda: next(line for line in up.stdout if line.startswith("Ready"))
        finally:
            up.terminate()


def timed(work):
    try:
        return f"{harness.seconds(work, 1):.2f}"
    except Exception:
        traceback.print_exc()
        return "failed"


def measure(folder):
    """Each job's row of the table, and the rows about starting up."""
    with serving() as ready:
        sized = {name: jobs.jobs(folder / name, size) for name, size in jobs.SIZES.items()}
        small = sized["small"]
        for job in small.values():
            flow_for(SETTINGS[job.flow])
        for name in ("`explain`, by measurements", "`pate`"):  # for late imports, and to compile
            in_python(small[name], str(folder / "first"))
        ready()
        helping = timed(partial(command, "--help"))
        rows = {name: {"Job": name} for name in small}
        for size, (way, run) in product(sized, WAYS.items()):
            for number, (name, job) in enumerate(sized[size].items()):
                seconds = timed(partial(run, job, str(folder / f"{size}-{way}-{number}")))
                rows[name][f"{way}, {size}"] = seconds
                print(name, way, size, seconds, flush=True)
    alone = timed(partial(on_the_command_line, small["`predict`"], str(folder / "alone")))
    starts = {"`seaglass --help`": helping, "The small `predict`, without `seaglass up`": alone}
    return list(rows.values()), [{"Start-up": k, "Seconds": v} for k, v in starts.items()]


def main():
    logging.disable(logging.INFO)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SEAGLASS_HOME"] = f"{folder}/home"
        rows, starts = measure(Path(folder))
    harness.publish(
        "interfaces_speed",
        "Every feature through every interface",
        "Seconds from the files to the results, in one run each. One `seaglass up` serves "
        "throughout, and the commands share its Prefect and its Dask workers. Python is the "
        "library, in one process that has made its imports. It writes a report only for `evaluate` "
        "and `explain`, and fits no baseline but in a walk forward. `explain --epsilon` and "
        "`tensor` are flows in Python too, through `run_flow`. A command and a deployment each "
        "start a process, and record the run in Prefect and MLflow.",
        f"The inputs are generated, and a subject has 7 to 14 steps. Small is "
        f"{jobs.SIZES['small']}. Large is {jobs.SIZES['large']}: ten times an ICU cohort of 4,000 "
        "stays, an index of 30 stocks and a year of minute bars. ε is 8. To keep the runs short, "
        f"`train` has {jobs.EPOCHS} epochs and `tensor` tries one rank. The other settings are the "
        "defaults.",
        harness.table(rows),
        harness.table(starts),
    )
