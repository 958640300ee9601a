"""Explain a model's predictions for a table."""

from functools import partial
from typing import TYPE_CHECKING

from upath import UPath

from seaglass.models.sequence import SequenceModel
from seaglass_flows.dask.fan_out import Workers
from seaglass_flows.dask.reading import read_for_model
from seaglass_flows.dask.spreading import open_cluster
from seaglass_flows.flow import flow
from seaglass_tasks.drift import log_drift
from seaglass_tasks.models.finding import LoadedModel, found_model
from seaglass_tasks.report import report
from seaglass_tasks.runs.run import Run, open_run
from seaglass_tasks.runs.storage import digest
from seaglass_tasks.settings.explain import ExplainSettings, RankingSettings

if TYPE_CHECKING:
    from seaglass_tasks.explain import Plan

PARTS_A_WORKER = 4  # for fewer, starting the worker takes longer than it saves
PARTS_A_PARTITION = 50


@flow
def explain(settings: ExplainSettings) -> str | None:
    """Explain every prediction with Shapley values, and write the tables and the report.

    With `epsilon`, release only the cohort's ranking of features, with differential privacy.
    """
    with found_model(settings) as found:
        if settings.epsilon is not None:
            from seaglass_flows.ranking import rank_privately  # the accountant is slow to import

            return rank_privately(found, RankingSettings(**dict(settings)))
        title = f"{found.name} on {UPath(settings.data).name}"
        if not isinstance(found.model, SequenceModel):
            return _explain_tensor(found, settings, title)
        from seaglass_tasks.explain import prepare  # it needs torch, which a tensor model does not

        with open_cluster(settings) as cluster:
            plan = prepare(found, *read_for_model(cluster, found, settings, jobs=PARTS_A_PARTITION))
            workers = cluster.workers(settings.workers or max(1, sum(plan.parts) // PARTS_A_WORKER))
            with open_run(settings, title, found.files, plan.state) as run:
                if not run.finished:
                    found.introduce(run)
                    explain_into(run, workers, found, plan, settings)
                    log_drift(run, plan.drift, found.withholds(settings))
        return str(run.folder)


def explain_into(
    run: Run, workers: Workers, found: LoadedModel, plan: "Plan", settings: ExplainSettings
) -> None:
    """Write the tables and the report into an open run."""
    from seaglass_tasks.explain import explain_parts, stage

    jobs = stage(run, found, plan, found.withholds(settings), workers.most_tasks)
    workers.map(explain_parts, jobs, "Explaining", shared=run.work)
    calling = partial(workers.call, what="Report")
    report(run, found, settings, plan.explainer.description, calling)


def _explain_tensor(found: LoadedModel, settings: ExplainSettings, title: str) -> str:
    from seaglass_tasks.explain_tensor import explain_windows, read_panel

    features, description, days, drift = read_panel(found.model, settings)
    with open_run(settings, title, found.files, digest([found.state, settings.subjects])) as run:
        if not run.finished:
            found.introduce(run)
            explain_windows(run, found.model, features, description, days)
            report(run, found, settings, description)
            log_drift(run, drift, found.withholds(settings))
    return str(run.folder)
