"""Train a differentially private model with PATE."""

from functools import partial

from seaglass.privacy.pate.pipeline import QueryPool
from seaglass.privacy.pate.plan import TEACHERS
from seaglass.privacy.pate.teachers import groups_of
from seaglass.privacy.table_run import ASSUMED_SIZE
from seaglass_flows.dask.fan_out import dask_workers
from seaglass_flows.flow import flow
from seaglass_tasks.pate import diagnose_teachers, train_model, train_teachers
from seaglass_tasks.private.dry_run import preview
from seaglass_tasks.private.inputs import load_public
from seaglass_tasks.private.release import release
from seaglass_tasks.private.run import open_private_run
from seaglass_tasks.settings.pate import PateSettings


@flow
def pate(settings: PateSettings) -> str | None:
    """Train teachers over Dask, charge their noisy answers, and train a student on public rows."""
    public = load_public(settings)
    plan = partial(QueryPool.of(public, settings).plan, delta=settings.delta, ensemble=settings)
    if settings.dry_run:
        preview(settings, public, lambda size, epsilon: plan(size, epsilon).vote.mechanisms)
        return None
    rough = plan(settings.size or ASSUMED_SIZE, settings.epsilon)  # to size the cluster
    jobs = len(groups_of(rough.vote.teachers))
    if rough.linear:  # they need no workers, but a count may yet show the table to suit networks
        jobs = 0 if settings.size or settings.teacher_kind else len(groups_of(TEACHERS[1]))
    with (
        dask_workers(settings, jobs) as workers,
        open_private_run(settings, public) as (run, private),
    ):
        fan_out = partial(workers.run_privately, train_teachers, what="Teachers", shared=run.work)
        release(run, settings, private, train_model(settings, private, run.staging, fan_out))
        if settings.diagnostics:
            diagnose_teachers(settings, private, run.staging)
    return str(run.folder)
