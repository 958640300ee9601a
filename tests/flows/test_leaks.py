"""Values planted in one subject may reach no released file, store or log."""

import hashlib
import json
import pickle
import sqlite3
import struct
import traceback
from contextlib import closing
from datetime import UTC, datetime
from uuid import UUID

import pandas as pd
import pytest
from prefect.client.schemas import filters
from prefect.logging.handlers import APILogHandler

from seaglass.data.example import example_cohort
from seaglass.home import home
from seaglass.privacy.dp_sgd import pipeline
from seaglass.privacy.run import PrivateRun
from seaglass.privacy.sealed import sealed
from seaglass_tasks.runs.storage import fingerprint
from tests.flows.mishaps import wait_for
from tests.privacy.records import recorded

ID, WARD, MISFIT, CLASS, NUMBER = "zqxj7731", "zyzzyva", "quokka88", "wombat55", 91827.3645
PLANTED = [
    *(text.encode() for text in (ID, WARD, MISFIT, CLASS, "91827.3")),
    struct.pack("<d", NUMBER),
]
ROLES = ["--subject", "patient", "--time", "hour", "--label", "deteriorated"]


@pytest.fixture
def planted(tmp_path):
    """A table that can be explained, and the same with broken records."""
    table = example_cohort(150).astype({"patient": str})
    table.loc[table.patient == "7", ["patient", "lactate", "ward"]] = ID, NUMBER, WARD
    table.to_csv(tmp_path / "sound.csv", index=False)
    row = table[table.patient == ID][:1]
    broken = [row.assign(**{column: MISFIT}) for column in ("hour", "glucose")]
    pd.concat([table, *broken, row.assign(deteriorated=CLASS)]).to_csv(
        tmp_path / "broken.csv", index=False
    )
    with (tmp_path / "broken.csv").open("ab") as file:
        file.write(f'{ID},"{MISFIT},'.encode() + b"\xff" + b",1" * 20 + b"\n")
    example_cohort(60, seed=1).to_csv(tmp_path / "public.csv", index=False)
    return tmp_path


@pytest.fixture
def leaks(caplog):
    """What is found in these outcomes, in these folders, and in Prefect, MLflow and the ledger."""
    caplog.set_level("INFO", "seaglass")

    def search(outcomes, folders=(), needles=PLANTED):
        APILogHandler().flush()
        files = [p for folder in (home(), *folders) for p in folder.rglob("*") if p.is_file()]
        places = {str(path): path.read_bytes() for path in files}
        places["terminal"] = "".join([caplog.text, *(o.out + o.err for o in outcomes)]).encode()
        return {(name, n) for name, content in places.items() for n in needles if n in content}

    return search


def private_run(seaglass, folder, flow, out):
    flags = ["--public", folder / "public.csv", "--dataset", "leaks", "--epsilon", 8]
    quick = {"dp-sgd": ["--epochs", 1, "--batch-size", 50], "pate": ["--teachers", 4]}[flow]
    return seaglass(flow, folder / "broken.csv", *ROLES, *flags, *quick, "--out", folder / out)


@pytest.fixture
def draws(monkeypatch):
    """When each draw of noise began. The private work lies between the first and the last."""
    times, draw = [], PrivateRun.draw

    def timed(*arguments):
        times.append(datetime.now(UTC))
        return draw(*arguments)

    monkeypatch.setattr(PrivateRun, "draw", timed)
    return times


def recorded_times(outcome, prefect, mlflow):
    """Each time that the folder, MLflow and Prefect hold of a run, with what it is the time of."""
    ours = filters.FlowRunFilter(id={"any_": [UUID(outcome.run["prefect_flow_run_id"])]})
    wait_for(
        lambda: "release" in str([t.name for t in prefect.read_task_runs(flow_run_filter=ours)])
    )
    for task in prefect.read_task_runs(flow_run_filter=ours):
        yield from ((task.name, time) for time in (task.start_time, task.end_time) if time)
    for line in prefect.read_logs(filters.LogFilter(flow_run_id=ours.id.model_dump())):
        yield line.message, line.timestamp
    for artifact in prefect.read_artifacts(flow_run_filter=ours):
        yield from ((artifact.type, time) for time in (artifact.created, artifact.updated))
    metrics = json.loads((outcome.folder / "tracking.json").read_text())["metrics"]
    curve = mlflow.get_metric_history(outcome.run["mlflow_run_id"], "epsilon")
    for milliseconds in [metric[2] for metric in metrics] + [point.timestamp for point in curve]:
        yield "metric", datetime.fromtimestamp(milliseconds / 1000, UTC)


@pytest.mark.parametrize("flow", ["dp-sgd", "pate"])
def test_a_private_run_and_its_explanation_release_nothing(
    seaglass, planted, leaks, draws, prefect_client, mlflow_client, flow
):
    trained = private_run(seaglass, planted, flow, "model")
    times = list(recorded_times(trained, prefect_client, mlflow_client))
    assert not [what for what, time in times if draws[0] < time < draws[-1]]
    assert {"metric", "markdown"} <= {what for what, _ in times}
    run = json.loads((trained.folder / "privacy.json").read_text())["ledger"]["run"]
    with closing(sqlite3.connect(home() / "ledger.db")) as ledger:
        charged = ledger.execute(
            "select time from seaglass_charges where run = ?", [run]
        ).fetchall()
    assert len(charged) > len(set(charged)) == 1
    assert "does not cover time" in (trained.folder / "privacy.md").read_text()

    data = planted / "broken.csv"
    hashes = [fingerprint([data]), hashlib.sha256(data.read_bytes()).hexdigest()]
    assert not leaks([trained], [trained.folder], [*PLANTED, *map(str.encode, hashes)])
    # The search does reach both servers' stores.
    stores = {name for name, _ in leaks([], needles=[str(data).encode()])}
    assert any("prefect.db" in name for name in stores) and any("mlflow.db" in n for n in stores)

    explained = seaglass(
        "explain", planted / "sound.csv", "--model", trained.folder, "--out", planted / "explained"
    )
    assert ID in set(pd.read_parquet(explained.folder / "attributions.parquet").subject)
    assert not leaks([explained])


def test_a_private_ranking_releases_nothing(
    seaglass, planted, trained, leaks, draws, prefect_client, mlflow_client
):
    data, terms = planted / "broken.csv", ["--dataset", "leaks of a ranking", "--epsilon", 8]
    ranked = seaglass("explain", data, "--model", trained, "--trained-on-others", *terms)
    times = list(recorded_times(ranked, prefect_client, mlflow_client))
    assert not [what for what, time in times if draws[0] < time < draws[-1]]
    assert not [what for what, _ in times if "explain_units" in what]
    hashes = [fingerprint([data]), hashlib.sha256(data.read_bytes()).hexdigest()]
    assert not leaks([ranked], [ranked.folder], [*PLANTED, *map(str.encode, hashes)])
    assert set(ranked.run["files"]) == {
        *["ranking.parquet", "report.html", "figures/mean_abs_shap.png", "figures/epsilon.png"],
        *["privacy.json", "privacy.md", "run.json", "tracking.json"],
    }


def test_a_run_on_events_and_static_facts_releases_nothing(seaglass, tmp_path, leaks):
    events, static = recorded(200)
    names = {"stay": {"s7": ID}}
    events, static = events.replace(names), static.replace(names)
    row = events[events.stay == ID][:1]
    planted = [{"variable": CLASS}, {"value": NUMBER}, {"value": MISFIT}, {"hour": MISFIT}]
    events = pd.concat([events, *(row.assign(**cells) for cells in planted)])
    static.loc[static.stay == ID, ["weight", "sex"]] = NUMBER, WARD
    static = pd.concat([static, static[static.stay == "s8"].assign(weight=MISFIT, onset=MISFIT)])
    public, facts = recorded(40, "p", seed=1)
    tables = {"events": events, "public": public, "static": pd.concat([static, facts])}
    for name, table in tables.items():
        table.drop(columns="died", errors="ignore").to_csv(tmp_path / f"{name}.csv", index=False)
    data, public, static = (tmp_path / f"{name}.csv" for name in tables)

    trained = seaglass(
        *["dp-sgd", data, "--static", static, "--public", public, "--out", tmp_path / "model"],
        *["--subject", "stay", "--time", "hour", "--variable", "variable", "--every", 2],
        *["--event-time", "onset", "--horizon", 3, "--unit", "patient"],
        *["--dataset", "leaks of events", "--epsilon", 8, "--epochs", 1, "--batch-size", 50],
    )
    assert json.loads((trained.folder / "privacy.json").read_text())["unit"] == "patient"
    hashes = [fingerprint([path]).encode() for path in (data, static)]
    assert not leaks([trained], [trained.folder], [*PLANTED, *hashes])


def test_a_chosen_subject_is_named_only_in_the_folder(seaglass, planted, leaks):
    model = private_run(seaglass, planted, "dp-sgd", "model").folder
    explain = ["explain", planted / "sound.csv", "--model", model, "--out", planted / "chosen"]
    explained = seaglass(*explain, "--subjects", ID)
    assert not leaks([explained])
    assert explained.run["parameters"]["subjects"] == [ID]
    assert ID not in (explained.folder / "tracking.json").read_text()
    assert "another run" in seaglass(*explain, "--subjects", 8).err

    absent = seaglass(*explain, "--subjects", MISFIT)
    assert absent.status == 2
    assert {place for place, _ in leaks([absent])} == {"terminal"}


def test_an_error_that_quotes_a_record_is_withheld(seaglass, planted, leaks, monkeypatch):
    monkeypatch.setattr(pipeline, "train_blend", lambda *given: float(max(given[4].units)))
    monkeypatch.setattr("seaglass.privacy.held_out.SHARE", 0)
    with pytest.raises(RuntimeError, match=r"ValueError at test_leaks\.py"):
        private_run(seaglass, planted, "dp-sgd", "failed")
    assert not leaks([], [planted / "failed"])


def test_a_sealed_error_carries_no_trace_of_the_first():
    with pytest.raises(RuntimeError) as caught:
        sealed(lambda cell: float(cell))(MISFIT)
    assert caught.value.__context__ is None
    assert MISFIT not in "".join(traceback.format_exception(caught.value))
    assert MISFIT.encode() not in pickle.dumps(caught.value)
