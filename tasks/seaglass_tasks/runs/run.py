"""One run of a flow: its folder, and what it tells MLflow and Prefect."""

import logging
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib.metadata import version
from typing import TYPE_CHECKING, Any
from uuid import UUID, uuid4

from prefect import get_client
from prefect.artifacts import create_link_artifact
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import ObjectNotFound
from prefect.settings import get_current_settings
from prefect.states import Crashed
from upath import UPath

from seaglass.errors import InputError
from seaglass.locations import resolved
from seaglass.models import saved
from seaglass_tasks.runs import prefect_page
from seaglass_tasks.runs.contents import FORMAT, read_run
from seaglass_tasks.runs.folder import Claim, FolderLost, claimed
from seaglass_tasks.runs.names import described, name_run
from seaglass_tasks.runs.results import MODEL
from seaglass_tasks.runs.storage import digest, fingerprint, read_json, write_json, writing
from seaglass_tasks.runs.tracking import Dataset, Record, Tracker
from seaglass_tasks.runs.urls import mlflow_ui, without_credentials
from seaglass_tasks.settings.run import RunSettings

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

logger = logging.getLogger("seaglass.run")
VERSIONS = ["seaglass", "torch", "numpy", "pandas", "prefect", "distributed", "mlflow"]
COLUMN_TYPES = {"b": "boolean", "i": "long", "u": "long", "f": "double", "M": "datetime"}


class Run:
    """It stays in the flow's process: workers get locations, and never talk to MLflow.

    Whatever the `log_` methods get leaves for shared servers. Files written to `result` do not.
    """

    def __init__(self, claim: Claim, tracker: Tracker, record: Record) -> None:
        self.folder = claim.folder
        self.work = claim.work
        """For unfinished parts. It survives an interruption, and is deleted on success."""
        self.finished = claim.is_finished()
        """Whether the folder already holds this very run, so that there is nothing to do."""
        self.metrics: dict[str, float] = {}
        self.summary: list[str] = []
        self._claim, self._tracker, self._record = claim, tracker, record
        # A time within a private run depends on its data, so its metrics all carry the start's.
        self._metric_time = int(time.time() * 1000) if claim.settings.private else None

    @cached_property
    def staging(self) -> UPath:
        """The part of `work` for workers. A task that outlives an earlier run has another."""
        if not (name := read_json(self.work / "staging.json")):
            write_json(self.work / "staging.json", name := uuid4().hex)
        return self.work / name

    @property
    def url(self) -> str | None:
        """The run's page in MLflow, if it has one."""
        return self._record.run_id and self._tracker.url(self._record.run_id)

    def result(self, name: str) -> UPath:
        """Where to write this file of the run's folder, or to put a nested run."""
        self.reserve(name)
        return self.folder / name

    def reserve(self, *names: str) -> None:
        """List files of the run's folder that are about to be written, here or by workers."""
        self._claim.reserve(*names)

    def save_model(self, model: Any) -> None:
        """Save a model in the run's folder, as one of the run's own files."""
        self.reserve(*MODEL)
        model.save(self.folder / "model")

    def log_metrics(self, metrics: Mapping[str, float]) -> None:
        """Results, which run.json and the summary hold too."""
        defined = {name: float(value) for name, value in metrics.items() if math.isfinite(value)}
        self.metrics |= defined
        steps = [step for name, _, _, step in self._record.metrics if name in defined]
        self.log_curve(max(steps, default=0), defined)

    def log_curve(self, step: int, metrics: dict[str, float]) -> None:
        """A point on each of these curves, which MLflow gets as the run goes."""
        defined = {name: value for name, value in metrics.items() if math.isfinite(value)}
        self._record.add_metrics(defined, step, self._metric_time)
        self._tracker.update(self._record)

    def log_now(self, metrics: dict[str, float]) -> bool:
        """Metrics that replace their earlier values in MLflow at once, and whether they arrived.

        They bear the present time, so a private run logs none between its draws.
        """
        results = {name: value for name, value in self.metrics.items() if name not in metrics}
        self.metrics = results | metrics  # last, since the terminal shows only the first few
        self._record.add_metrics(metrics)
        return self._tracker.flush(self._record)

    def log_link(self, text: str, url: str) -> None:
        """A link for the run's summary in both UIs, and for its model's page."""
        self._record.links[text] = url

    def log_nested_report(self, folder: UPath) -> None:
        """A link to the report of a finished run inside this one."""
        if url := self._tracker.report_url(_record_in(folder), folder, mlflow_ui()):
            self.log_link(f"Open the {folder.name} report", url)

    def log_model_tags(self, tags: dict[str, str]) -> None:
        """Tags for the registered version of the run's model."""
        self._record.model_tags |= tags

    def log_tags(self, tags: dict[str, str]) -> None:
        """Add tags to the run's record in MLflow."""
        self._record.tags |= tags

    def log_dataset(self, location: str, context: str, types: "pd.Series") -> None:
        """A table's name, its columns (`types` is a frame's dtypes) and a digest of its bytes."""
        path = resolved(location)
        dataset = Dataset(
            name=path.name,
            location=str(path),
            digest=fingerprint([path])[:32],  # MLflow takes 36 characters at most
            context=context,
            columns={str(name): COLUMN_TYPES.get(t.kind, "string") for name, t in types.items()},
        )
        self._record.datasets.append(dataset)

    def log_child(
        self,
        name: str,
        parameters: dict[str, Any],
        metrics: dict[str, float],
        tags: dict[str, str] | None = None,
    ) -> None:
        """A nested MLflow run, such as one trial of a search."""
        child = Record(name=name, parameters=parameters, tags=tags or {})
        child.add_metrics({k: v for k, v in metrics.items() if math.isfinite(v)})
        self._record.children.append(child)

    def log_file(self, name: str) -> None:
        """A file of the run's folder, for MLflow."""
        self._record.files.append(name)

    def log_figure(self, name: str, figure: "Figure") -> None:
        """A cohort-level figure, for the folder, MLflow and Prefect."""
        path = self.result(f"figures/{name}.png")
        with writing(path) as file:
            figure.savefig(file, format="png", dpi=110)
        self.log_file(f"figures/{name}.png")
        prefect_page.show_figure(name, path.read_bytes())

    def log_model(self, name: str) -> None:
        """The folder's `model`, as a new version of this registered model."""
        self._record.model_name = "".join(c if c.isalnum() or c in "._- " else "_" for c in name)

    def log_summary(self, text: str) -> None:
        """A paragraph of plain text for the terminal and both UIs."""
        self.summary.append(text)
        logger.info("%s", text)


@contextmanager
def open_run(
    settings: RunSettings,
    title: str,
    models: Sequence[UPath] = (),
    state: str = "",
    shown: dict[str, Any] | None = None,
) -> Iterator[Run]:
    """Open the run once its input has been checked, so that bad input leaves nothing behind.

    `title` tells the run from its neighbours in the UIs. `models` are the folders of saved models
    that it reads, and `state` is whatever else decides the result besides the settings' files.
    `shown` replaces settings' values in MLflow.
    """
    flow_run = prefect_page.present_flow_run()
    inputs = [resolved(location) for location in settings.inputs]
    reading = [*inputs, *models]
    hashed = fingerprint([*inputs, *(model / name for model in models for name in saved.FILES)])
    tracker = Tracker()
    with claimed(settings, reading, digest([hashed, state]), flow_run) as claim:
        record = _new_record(settings, title, claim, flow_run)
        record.parameters |= shown or {}
        run = Run(claim, tracker, record)
        if run.finished:
            claim.remove_work()
            logger.info("%s already holds this run.", run.folder)
            show_finished(run.folder)
            yield run
            return
        if resumed := claim.is_started():
            logger.info("Finishing the interrupted run in %s.", run.folder)
            claim.resume()
            record.run_id = _take_over(read_json(run.work / "attempt.json") or {}, flow_run)
        else:
            claim.start(reading)
        try:
            tracker.start(record)
            ids = {"prefect_flow_run_id": str(flow_run.id), "mlflow_run_id": record.run_id}
            write_json(run.work / "attempt.json", ids)
            prefect_page.clear_earlier_attempts()
            create_link_artifact(
                tracker.url(record.run_id), "Open this run in MLflow", description="MLflow"
            )
            yield run
            _finish(run, claim, tracker, record, flow_run)
        except BaseException as error:
            tracker.abandon(record, "FAILED" if isinstance(error, Exception) else "KILLED")
            # A private run may have paid for answers that a retry can reuse.
            if not isinstance(error, Exception) or (
                isinstance(error, InputError) and settings.private
            ):
                raise
            if not claim.is_held():
                claim.abandon()
                raise FolderLost(run.folder) from None
            if isinstance(error, InputError) and not (resumed or claim.has_finished_work()):
                claim.clear()
            raise


def track(folder: UPath) -> str:
    """Send a whole run to MLflow afterwards, and return its address there."""
    if not (manifest := read_run(folder)):
        raise InputError(f"{folder} holds no finished run. Give the folder that has run.json.")
    record, tracker = _record_in(folder), Tracker()
    record.tags["seaglass.folder"] = str(folder := folder.resolve())  # it may have been moved
    if not _publish(folder, manifest, tracker, record):
        raise InputError("MLflow failed again. Check MLFLOW_TRACKING_URI and the server's log.")
    return tracker.url(record.run_id)


def show_finished(folder: UPath) -> None:
    """Give the present flow run the links and the summary of the run that a folder holds."""
    record, tracker = _record_in(folder), Tracker()
    if not tracker.holds(record):
        record.run_id = record.model_uri = None
        logger.info("This MLflow does not have that run. To log it: seaglass track %s", folder)
    _show(folder, (read_run(folder) or {})["metrics"], tracker, record)


def _record_in(folder: UPath) -> Record:
    if not (tracked := read_json(folder / "tracking.json")):
        raise InputError(f"The run in {folder} has lost its tracking.json. Restore it.")
    return Record(**tracked)


def _new_record(settings: RunSettings, title: str, claim: Claim, flow_run: FlowRun) -> Record:
    ui = without_credentials(get_current_settings().ui_url or "")
    tags = {
        "seaglass.flow": settings.flow,
        "seaglass.folder": str(claim.folder),
        "seaglass.version": version("seaglass"),
        "prefect.flow_run_id": str(flow_run.id),
        "prefect.flow_run_url": f"{ui}/runs/flow-run/{flow_run.id}",
    }
    parameters = settings.model_dump(mode="json")
    return Record(name=name_run(described(settings, title)), parameters=parameters, tags=tags)


def _take_over(attempt: dict[str, str], flow_run: FlowRun) -> str | None:
    """End the Prefect run that a killed attempt left Running, and return its MLflow run."""
    earlier = attempt.get("prefect_flow_run_id")
    if earlier and earlier != str(flow_run.id):
        with get_client(sync_client=True) as client, suppress(ObjectNotFound):
            state = client.read_flow_run(UUID(earlier)).state
            if state and state.is_running():
                client.set_flow_run_state(earlier, Crashed(message="Another run took over."), True)
    return attempt.get("mlflow_run_id")


def _finish(run: Run, claim: Claim, tracker: Tracker, record: Record, flow_run: FlowRun) -> None:
    record.summary = run.summary
    claim.reserve("tracking.json", "run.json")
    claim.check_whole()
    manifest = {
        "format": FORMAT,
        "flow": claim.settings.flow,
        "parameters": claim.settings.model_dump(mode="json", context="folder"),
        "metrics": run.metrics,
        "versions": {package: version(package) for package in VERSIONS},
        "prefect_flow_run_id": str(flow_run.id),
        "files": sorted(claim.files),
        "key": claim.key,
        "fingerprint": None if claim.settings.private else claim.fingerprint,
    }
    if not _publish(run.folder, manifest, tracker, record):
        logger.warning("The results are whole. To log them later: seaglass track %s", run.folder)
    claim.remove_work()
    for name, value in list(run.metrics.items())[:8]:
        logger.info("%-28s %.4g", name, value)
    if record.registered:
        logger.info("Model: %s", record.registered)
    _show(run.folder, run.metrics, tracker, record)


def _show(folder: UPath, metrics: dict[str, float], tracker: Tracker, record: Record) -> None:
    links = tracker.links(record, folder, mlflow_ui())
    if record.run_id:
        links["Open this run in MLflow"] = tracker.url(record.run_id)
    prefect_page.show_summary(links, record.paragraphs(folder), metrics)


def _publish(folder: UPath, manifest: dict[str, Any], tracker: Tracker, record: Record) -> bool:
    arrived = tracker.finish(record, folder)
    write_json(folder / "tracking.json", record.model_dump())
    ids = {"mlflow_run_id": record.run_id, "mlflow_model_uri": record.model_uri}
    write_json(folder / "run.json", manifest | ids | {"tracked": arrived})
    return arrived
