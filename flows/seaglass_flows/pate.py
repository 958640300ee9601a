"""Train a differentially private model with PATE."""

from functools import partial

from seaglass.privacy.pate.pipeline import QueryPool
from seaglass_flows.dask.reading import read_privately
from seaglass_flows.dask.spreading import open_cluster
from seaglass_flows.flow import flow
from seaglass_tasks.pate import Jobs, diagnose_teachers, train_model, train_teachers
from seaglass_tasks.private.dry_run import preview
from seaglass_tasks.private.inputs import load_public
from seaglass_tasks.private.release import release
from seaglass_tasks.private.run import open_private_run
from seaglass_tasks.settings.pate import PateSettings


@flow
def pate(settings: PateSettings) -> str | None:
    """Train teachers over Dask, charge their noisy answers, and train a student on public rows."""
    public = load_public(settings)
    pool = QueryPool.of(public, settings)
    pool.check(settings)
    if settings.dry_run:
        plan = partial(pool.plan, delta=settings.delta, ensemble=settings)
        preview(settings, public, lambda size, epsilon: plan(size, epsilon).vote.mechanisms)
        return None
    with (
        open_cluster(settings) as cluster,
        open_private_run(settings, public, partial(read_privately, cluster)) as (run, private),
    ):

        def fan_out(jobs: Jobs) -> None:
            cluster.workers(len(jobs)).run_privately(train_teachers, jobs, "Teachers", run.work)

        release(run, settings, private, train_model(settings, private, run.staging, fan_out))
        if settings.diagnostics:
            diagnose_teachers(settings, private, run.staging)
    return str(run.folder)
