"""How much of a large `explain` spreads over workers, and what many workers would cost."""

import asyncio
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import psutil

from benchmarks import cohorts, copies, harness
from benchmarks.commands import as_a_user, cost

GAME, COPIES, SIZES = ["--players", "steps", "--step", "2"], 10, (8, 32, 256)
TIMED_STAYS = 300


def calling(function, *arguments):
    code = f"from benchmarks.cluster_speed import {function}; import sys; {function}(*sys.argv[1:])"
    return [sys.executable, "-c", code, *arguments]


def with_stages_timed(log, *arguments):
    """The command line, which also notes the tasks and the seconds of each fan-out."""
    from seaglass_flows import cli
    from seaglass_flows.dask.fan_out import Workers

    def timed(name, place):
        def call(self, *given, **more):
            self._await_workers()  # starting them is no part of a stage
            start, result = time.perf_counter(), original(self, *given, **more)
            tasks = math.inf if place is None else len(given[place])
            with Path(log).open("a") as file:
                print(json.dumps([name, tasks, time.perf_counter() - start]), file=file)
            return result

        original = getattr(Workers, name)
        setattr(Workers, name, call)

    for name, place in {"call": 0, "map": 1, "compute": None}.items():
        timed(name, place)
    sys.argv[1:] = arguments
    cli.main()


def idle_workers(address, count):
    from distributed import Worker

    async def serve():
        await asyncio.gather(
            *(
                Worker(address, nthreads=1, memory_limit=0, dashboard_address=None)
                for _ in range(int(count))
            )
        )
        await asyncio.Event().wait()

    asyncio.run(serve())


def seconds_of(pid):
    return sum(psutil.Process(pid).cpu_times()[:2])


def waiting_costs(log):
    """The processor seconds of the scheduler, Prefect and the flow, for tasks that only wait."""
    import prefect
    from prefect.settings import PREFECT_API_URL, temporary_settings

    from seaglass_flows.dask.fan_out import MOST_TASKS, dask_workers
    from seaglass_flows.servers.processes import listen
    from seaglass_flows.services import web_server
    from seaglass_tasks.settings.run import ClusterSettings
    from seaglass_tasks.task import task

    @prefect.flow
    def fan_out(count, processes):
        with dask_workers(ClusterSettings(), 1) as workers:
            workers._client().wait_for_workers(count, timeout=300)
            before = {name: seconds_of(each) for name, each in processes.items()}
            workers.map(task(wait), [{}] * MOST_TASKS, "Waiting")
            time.sleep(3)  # for Prefect to take in the last events
            return {name: seconds_of(each) - before[name] for name, each in processes.items()}

    def wait():
        time.sleep(0.25)

    found = {}
    with web_server("api", listen()) as url, temporary_settings({PREFECT_API_URL: f"{url}/api"}):
        (server,) = psutil.Process().children()
        for count in SIZES:
            with listen() as free:
                address = f"tcp://127.0.0.1:{free.getsockname()[1]}"
            os.environ["DASK_SCHEDULER_ADDRESS"] = address
            command = ["scheduler", "--host", address, "--dashboard-address", "127.0.0.1:0"]
            quiet = {"stderr": subprocess.DEVNULL}
            scheduler = psutil.Popen([sys.executable, "-m", "dask", *command], **quiet)
            workers = psutil.Popen(calling("idle_workers", address, str(count)), **quiet)
            try:
                processes = {"scheduler": scheduler.pid, "prefect": server.pid, "flow": os.getpid()}
                found[count] = fan_out(count, processes)
            finally:
                workers.kill()
                scheduler.kill()
    Path(log).write_text(json.dumps(found))


def default_game_seconds():
    """For one stay, with the default model and game."""
    from seaglass import Model

    model, table = Model.load(copies.default_model()), pd.read_parquet(cohorts.SEPSIS)
    stays = table[
        table.patient.isin(table.patient.drop_duplicates().sample(TIMED_STAYS, random_state=0))
    ]
    model.explain(stays.head(200), allow_drift=True)
    return harness.seconds(lambda: model.explain(stays), 1) / TIMED_STAYS * table.patient.nunique()


def main():
    cohorts.sepsis_model()
    with tempfile.TemporaryDirectory() as folder:
        scratch, environment = Path(folder), as_a_user(Path(folder, "home"))
        subprocess.run(calling("waiting_costs", scratch / "waiting"), env=environment, check=True)
        waiting = json.loads((scratch / "waiting").read_text())
        print(waiting, flush=True)
        table = copies.shuffled(scratch / "table", COPIES)
        explain = ["explain", table, "--model", cohorts.SEPSIS_MODEL, *GAME]
        run = cost(calling("with_stages_timed", scratch / "stages", *explain), environment)
        stages = [json.loads(line) for line in (scratch / "stages").read_text().splitlines()]
    print(stages, run, flush=True)
    serial = run.seconds - sum(seconds for _, tasks, seconds in stages if tasks > 1)
    (explaining,) = (2 * seconds for name, _, seconds in stages if name == "map")
    others = [
        (tasks, 2 * seconds) for name, tasks, seconds in stages if name != "map" and tasks > 1
    ]
    rows = []
    for game, work in {"as run": explaining, "default": COPIES * default_game_seconds()}.items():
        alone = serial + work + sum(seconds for _, seconds in others)
        rows.append(
            {"Game": game, "Work, s": f"{alone:,.0f}", "Not spread": f"{serial / alone:.1%}"}
        )
        for size in SIZES:
            spread = work / size + sum(seconds / min(size, tasks) for tasks, seconds in others)
            seconds = serial + spread + sum(waiting[str(size)].values())
            rows[-1][f"{size} workers"] = f"{seconds:,.0f} s, {alone / seconds:.1f}×"
    costs = [
        {"Workers": size} | {f"{name.title()}, CPU s": f"{s:.1f}" for name, s in each.items()}
        for size, each in waiting.items()
    ]
    harness.publish(
        "cluster_speed",
        "A large explanation, and larger clusters",
        f"One run of `seaglass explain {' '.join(GAME)}` with a plain GRU and two workers, on "
        f"{COPIES} shuffled copies of the sepsis cohort. That game is cheap, so that the run takes "
        f"minutes and not hours.",
        harness.table([copies.row("explain", COPIES, run)]),
        "What a fan-out of 256 Prefect tasks costs outside its workers, when each task only waits:",
        harness.table(costs),
        f"**Estimates**, not runs. The run above spent {serial:.0f} s outside stages of several "
        "tasks: starting, planning from a sample, and writing the report. An estimate adds that, "
        "each stage's work over as many workers as it has tasks, and all the costs of the last "
        "table. `default` puts in the cost of the default model and game, from "
        f"{TIMED_STAYS} stays; it leaves out their dearer summaries.",
        harness.table(rows),
    )
