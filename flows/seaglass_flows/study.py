"""Compare plain training, PATE and DP-SGD."""

from upath import UPath

from seaglass.study.grid import GRIDS
from seaglass_flows.dask.fan_out import dask_workers
from seaglass_flows.flow import flow
from seaglass_tasks.runs.run import open_run
from seaglass_tasks.settings.study import StudySettings
from seaglass_tasks.study import load_study, report_study, run_arm, stage_study


@flow
def study(settings: StudySettings) -> str:
    """Run the paper's grids and our defaults over Dask, and report accuracy against ε."""
    material, arms = load_study(settings), GRIDS[settings.grid].arms()
    title = f"{settings.architecture} on {UPath(settings.data).name}"
    with dask_workers(settings, len(arms)) as workers, open_run(settings, title) as run:
        if not run.finished:
            stage_study(run.staging, material)
            jobs = [{"work": run.staging, "arm": arm} for arm in arms]
            outcomes = workers.map(run_arm, jobs, "Models", shared=run.work)
            report_study(run, material, outcomes, settings)
    return str(run.folder)
