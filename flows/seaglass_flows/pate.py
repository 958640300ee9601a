"""Train a differentially private classifier with PATE."""

from seaglass.privacy.pate.teachers import groups_of
from seaglass_flows.dask.fan_out import dask_workers
from seaglass_flows.flow import flow
from seaglass_tasks.pate import (
    answer_questions,
    diagnose_teachers,
    plan_course,
    stage_teachers,
    teach_student,
    train_teachers,
)
from seaglass_tasks.private.allowance import ASSUMED_SIZE, preview
from seaglass_tasks.private.inputs import load_public
from seaglass_tasks.private.release import release, score
from seaglass_tasks.private.run import open_private_run
from seaglass_tasks.settings.pate import PateSettings


@flow
def pate(settings: PateSettings) -> str | None:
    """Train teachers over Dask, charge their noisy answers, and train a student on public rows."""
    public = load_public(settings)
    if settings.dry_run:
        preview(settings, public, lambda *b: plan_course(settings, public, *b).plan.vote.mechanisms)
        return None
    # A rough plan refuses what PATE cannot do before anything is charged, and sizes the cluster.
    rough = plan_course(settings, public, settings.size or ASSUMED_SIZE, settings.epsilon).plan
    with (
        dask_workers(settings, len(groups_of(rough.vote.teachers))) as workers,
        open_private_run(settings, public) as private,
    ):
        course = plan_course(settings, public, private.size, private.epsilon)
        jobs = stage_teachers(private, course)
        workers.run_privately(train_teachers, jobs, "Teachers", shared=private.run.work)
        model = teach_student(course, answer_questions(private, course), settings.seed)
        release(private, model, score(private, model), "PATE")
        if settings.diagnostics:
            diagnose_teachers(private, course)
    return str(private.run.folder)
