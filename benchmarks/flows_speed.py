"""What starting services costs a command."""

import sys
import tempfile
from pathlib import Path

from benchmarks import cohorts, harness
from benchmarks.commands import SEAGLASS, as_a_user, cost, flags

# The flow called as Prefect's guide shows, so that it and each worker start a temporary server.
EPHEMERAL = """
from seaglass_flows.{0} import {0}
from seaglass_tasks.settings.{0} import {1}
{0}({1}(**{2!r}))
"""


def toy_rows(scratch):
    ours = as_a_user(scratch / "home")
    default = as_a_user(scratch / "other") | {"PREFECT_HOME": str(scratch / "prefect")}
    model, toy = scratch / "toy", str(cohorts.TOY)
    train = [*SEAGLASS, "train", toy, *flags(cohorts.TOY_COLUMNS)]
    explain = [*SEAGLASS, "explain", toy, "--model", model]
    columns = cohorts.TOY_COLUMNS.model_dump(exclude_defaults=True)
    theirs = {
        "train": EPHEMERAL.format("train", "TrainSettings", {"data": toy, **columns}),
        "explain": EPHEMERAL.format(
            "explain", "ExplainSettings", {"data": toy, "model": str(model), "workers": 2}
        ),
    }
    for run, command, script in [
        ("`train`, first use of a home", [*train, "--out", model], theirs["train"]),
        ("`train`", train, theirs["train"]),
        ("`explain`", explain, theirs["explain"]),
    ]:
        mine, other = cost(command, ours), cost([sys.executable, "-c", script], default)
        yield {
            "Toy table": run,
            "Seaglass, s": f"{mine.seconds:.1f}",
            "Prefect's ephemeral server, s": f"{other.seconds:.1f}",
            "Share": f"{mine.seconds / other.seconds:.2f}",
        }


def main():
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        toy = list(toy_rows(scratch))
        helping = cost([*SEAGLASS, "--help"], as_a_user(scratch))
    harness.publish(
        "flows_speed",
        "Commands: start-up",
        "One run each, with nothing configured. The baseline is the same flow called from a script "
        "without `PREFECT_API_URL`, with a Dask worker a core. `seaglass --help` takes "
        f"{helping.seconds:.1f} s.",
        harness.table(toy),
    )
