"""Sending a run to MLflow. The run's folder keeps all of it, so an outage loses nothing."""

import json
import logging
import math
import os
import re
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from filelock import FileLock
from pydantic import BaseModel
from upath import UPath

from seaglass.errors import InputError
from seaglass.home import home
from seaglass.lazy import LazyModule
from seaglass_tasks.runs.home import local_tracking_uri, tracking_uri
from seaglass_tasks.runs.storage import copy_model, digest
from seaglass_tasks.runs.urls import (
    FOLDERS,
    as_markdown,
    markdown_links,
    mlflow_ui,
    without_credentials,
)

mlflow = LazyModule("mlflow")  # workers import this module, and never use MLflow
logger = logging.getLogger("seaglass.tracking")
UPDATE_SECONDS = 0.5
REPORT = "report.html"
MODE = "workflowType=machine_learning"  # without it, MLflow opens its pages for language models


class Dataset(BaseModel):
    """A table that a run read. It holds no cell, and not the number of rows."""

    name: str
    location: str
    digest: str
    context: str  # what the run used it for
    columns: dict[str, str]  # each one's type, in MLflow's words


class Record(BaseModel):
    """What MLflow gets of one run: the content of tracking.json."""

    name: str
    parameters: dict[str, Any] = {}
    tags: dict[str, str] = {}
    metrics: list[tuple[str, float, int, int]] = []  # name, value, milliseconds, step
    files: list[str] = []
    datasets: list[Dataset] = []
    model_name: str | None = None
    model_tags: dict[str, str] = {}
    links: dict[str, str] = {}  # addresses, by their text
    summary: list[str] | None = None  # paragraphs of plain text, for the run's description
    children: list["Record"] = []
    run_id: str | None = None
    model_uri: str | None = None
    model_version: int | None = None

    def add_metrics(self, metrics: dict[str, float], step: int = 0, at: int | None = None) -> None:
        """Record metrics at a step. `at` is in milliseconds since 1970, and by default now."""
        now = at or int(time.time() * 1000)
        self.metrics += [(name, float(value), now, step) for name, value in metrics.items()]

    @property
    def registered(self) -> str | None:
        """The URI of the model's version in the registry."""
        known = self.model_uri and self.model_version
        return f"models:/{self.model_name}/{self.model_version}" if known else None

    def paragraphs(self, folder: UPath) -> list[str]:
        """The summary in Markdown, with where the model and the results are."""
        model = [f"Model: `{self.registered}`"] if self.registered else []
        return [*model, *map(as_markdown, self.summary or []), f"Results: {as_markdown(folder)}"]


@contextmanager
def reaching_mlflow() -> Iterator[Any]:
    """A client for the start of a run, when a server that does not answer is bad input."""
    mlflow.set_tracking_uri(tracking_uri())
    try:
        with FileLock(home() / "mlflow.lock"):  # the first use creates the store and the experiment
            yield mlflow.MlflowClient()
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"MLflow at {without_credentials(tracking_uri())} cannot be used "
            f"({getattr(error, 'error_code', type(error).__name__)}). Start it, or correct "
            "MLFLOW_TRACKING_URI; unset that to use the local store."
        ) from None


def run_url(run_id: str) -> str | None:
    """The page of a run, if this store has it."""
    with suppress(InputError), reaching_mlflow() as client:
        return page_of(client.get_run(run_id).info.experiment_id, run_id)
    return None


def page_of(experiment: str, run_id: str | None) -> str:
    """A run's page in MLflow's UI."""
    return f"{mlflow_ui()}/#/experiments/{experiment}/runs/{run_id}?{MODE}"


def create_experiment(client: Any, name: str) -> str:
    """The id of a new experiment, whose artifacts stay in the home if the store is there."""
    local = tracking_uri() == local_tracking_uri()
    artifacts = (home() / "artifacts").as_uri() if local else None
    tags = {"mlflow.experimentKind": "custom_model_development"}
    return client.create_experiment(name, artifacts, tags)


class Tracker:
    """Sends a run's record to the MLflow experiment."""

    def __init__(self) -> None:
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or "seaglass"
        with reaching_mlflow() as self.client:
            if experiment := self.client.get_experiment_by_name(name):
                if experiment.lifecycle_stage != "active":
                    raise InputError(
                        f"The MLflow experiment {name!r} was deleted, so it takes no runs. Restore "
                        f"it (mlflow experiments restore -x {experiment.experiment_id}), or name "
                        "another in MLFLOW_EXPERIMENT_NAME."
                    )
                self.experiment = experiment.experiment_id
            else:
                self.experiment = create_experiment(self.client, name)
        self.down = False
        self._sent, self._due = 0, -math.inf

    def url(self, run_id: str | None) -> str:
        """The run's page in MLflow's UI."""
        return page_of(self.experiment, run_id)

    @property
    def runs_url(self) -> str:
        """The page that lists the experiment's runs."""
        return f"{mlflow_ui()}/#/experiments/{self.experiment}/runs?{MODE}"

    def holds(self, record: Record) -> bool:
        """Whether the record's run is in this experiment."""
        query = f"attributes.run_id = '{record.run_id}'"
        return bool(record.run_id and self.client.search_runs([self.experiment], query))

    def report_url(self, record: Record, folder: UPath, ui: str) -> str | None:
        """MLflow's copy of the report if it has one, or else the folder's own."""
        if record.run_id and REPORT in record.files:
            run = f"{ui}/#/experiments/{self.experiment}/runs/{record.run_id}"
            return f"{run}/artifacts/{REPORT}?{MODE}"
        files = _files_url(record, ui)
        return files + REPORT if files and (folder / REPORT).exists() else None

    def links(self, record: Record, folder: UPath, ui: str) -> dict[str, str]:
        """Where a finished run leads, the report first. `ui` is the address of MLflow's UI."""
        version = f"{quote(record.model_name or '')}/versions/{record.model_version}?{MODE}"
        links = {
            "Open the report": self.report_url(record, folder, ui),
            "Open the registered model": record.registered and f"{ui}/#/models/{version}",
            "Open the model's run": record.tags.get("model.url"),
            **record.links,
            "Open the files": _files_url(record, ui),
        }
        return {text: url for text, url in links.items() if url}

    def start(self, record: Record) -> None:
        """Open the record's run, going on with an earlier attempt's if this store has it."""
        with self._surviving():
            self._open(record)

    def update(self, record: Record) -> None:
        """Send the new metrics, unless MLflow is down or has just had some: it slows the work."""
        if not self.down and time.monotonic() > self._due:
            with self._surviving():
                self._send_metrics(record, self._sent)
                self._sent, self._due = len(record.metrics), time.monotonic() + UPDATE_SECONDS

    def flush(self, record: Record) -> bool:
        """Send the tags and the new metrics now, unless MLflow is down. Say if they arrived."""
        if not self.down:
            self.start(record)
        self._due = -math.inf
        self.update(record)
        return not self.down

    def finish(self, record: Record, folder: UPath) -> bool:
        """Send all the rest, and say whether it arrived."""
        self.down = False
        with self._surviving():
            run_id = self._open(record)
            self._send_metrics(record, self._sent)
            if record.datasets:
                self.client.log_inputs(run_id, list(map(_as_input, record.datasets)))
            for child in record.children:
                child_id = self._open(child, {"mlflow.parentRunId": run_id})
                self._send_metrics(child)
                self.client.set_terminated(child_id)
            with tempfile.TemporaryDirectory() as scratch:
                for name in record.files:
                    copy = Path(scratch, UPath(name).name)
                    copy.write_bytes((folder / name).read_bytes())
                    self.client.log_artifact(run_id, str(copy), name.rpartition("/")[0] or None)
                if record.model_name and not record.model_uri:
                    copy_model(folder / "model", UPath(scratch, "model"))
                    record.model_uri = self._log_model(record, f"{scratch}/model")
            if record.summary is not None:
                self._describe(record, folder)
            self.client.set_terminated(run_id)
        return not self.down

    def abandon(self, record: Record, status: str) -> None:
        """End an unfinished run with this status and the metrics so far, if MLflow answers."""
        if record.run_id and not self.down:
            with self._surviving():
                self._send_metrics(record, self._sent)
                self.client.set_terminated(record.run_id, status)

    def end_runs_of(self, flow_run_id: str) -> None:
        """Mark what a killed flow left running."""
        query = f"tags.`prefect.flow_run_id` = '{flow_run_id}' AND attributes.status = 'RUNNING'"
        for run in self.client.search_runs([self.experiment], query):
            self.client.set_terminated(run.info.run_id, "KILLED")

    def _describe(self, record: Record, folder: UPath) -> None:
        links = self.links(record, folder, ".")  # relative, so right on whichever port it is served
        links["Open this run in Prefect"] = record.tags["prefect.flow_run_url"]
        text = "\n\n".join([markdown_links(links), *record.paragraphs(folder)])
        description = mlflow.entities.RunTag("mlflow.note.content", text)
        self.client.log_batch(record.run_id, tags=[description])

    def _open(self, record: Record, tags: dict[str, str] | None = None) -> str:
        if not (record.run_id and self.holds(record)):
            record.run_id = self.client.create_run(
                self.experiment, run_name=record.name
            ).info.run_id
            record.model_uri = None
            parameters = [
                mlflow.entities.Param(name, str(value)[:6000])
                for name, value in record.parameters.items()
            ]
            self.client.log_batch(record.run_id, params=parameters)
        self.client.update_run(record.run_id, "RUNNING")
        tagged = [
            mlflow.entities.RunTag(name, value)
            for name, value in (record.tags | (tags or {})).items()
        ]
        self.client.log_batch(record.run_id, tags=tagged)
        return record.run_id

    def _send_metrics(self, record: Record, start: int = 0) -> None:
        keys = distinct_names((name for name, *_ in record.metrics), _key)
        metrics = [
            mlflow.entities.Metric(keys[name], *rest) for name, *rest in record.metrics[start:]
        ]
        self.client.log_batch(record.run_id, metrics)

    def _log_model(self, record: Record, folder: str) -> str:
        # By ids, because a user's script may have another experiment or run active.
        parameters = self.client.get_run(record.run_id).data.params
        entry = self.client.create_logged_model(
            self.experiment, "model", record.run_id, tags=record.model_tags, params=parameters
        )
        # No input example and no input schema: the one stores rows, the other fixes column types.
        allow_drift = mlflow.types.ParamSpec("allow_drift", "boolean", default=False)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*An input example was not provided")
            logged = mlflow.models.Model.log(
                artifact_path=None,
                flavor=mlflow.pyfunc,
                name="model",
                run_id=record.run_id,
                model_id=entry.model_id,
                loader_module="seaglass_tasks.pyfunc",
                data_path=folder,
                signature=mlflow.models.ModelSignature(
                    params=mlflow.types.ParamSchema([allow_drift])
                ),
                pip_requirements=[f"seaglass=={version('seaglass')}"],
            )
        name = record.model_name
        try:
            self.client.create_registered_model(name)
        except mlflow.MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        entered = self.client.create_model_version(
            name,
            logged.model_uri,
            record.run_id,
            tags=record.model_tags,
            description=markdown_links(record.links) or None,
            model_id=logged.model_id,
        )
        record.model_version = int(entered.version)
        return logged.model_uri

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.down = True
            logger.warning("MLflow failed (%s). The run goes on without it.", type(error).__name__)
            logger.debug("MLflow's error", exc_info=True)


def _files_url(record: Record, ui: str) -> str | None:
    """Only `seaglass up` serves folders: those of the runs in the home's store."""
    served = record.run_id and tracking_uri() == local_tracking_uri()
    return f"{ui}/{FOLDERS}/{record.run_id}/" if served else None


def _as_input(dataset: Dataset) -> Any:
    # MLflow's own datasets store the number of rows, and a digest of only the first 10,000.
    columns = [{"name": name, "type": kind} for name, kind in dataset.columns.items()]
    entity = mlflow.entities.Dataset(
        name=dataset.name,
        digest=dataset.digest,
        source_type="local",
        source=json.dumps({"uri": dataset.location}),
        schema=json.dumps({"mlflow_colspec": columns}),
    )
    context = mlflow.entities.InputTag("mlflow.data.context", dataset.context)
    return mlflow.entities.DatasetInput(entity, [context])


def distinct_names(names: Iterable[str], simplify: Callable[[str], str]) -> dict[str, str]:
    """Each name simplified. Those that would become one, as CD4+ and CD4% do, end in a hash."""
    simple = {name: simplify(name) for name in names}
    uses = Counter(simple.values())
    return {
        name: key if key == name or uses[key] == 1 else f"{key[:240]}-{digest(name)[:8]}"
        for name, key in simple.items()
    }


def _key(name: str) -> str:
    """A metric's name in the characters that MLflow allows."""
    return re.sub(r"[^\w\- /]", "_", name)[:250]
