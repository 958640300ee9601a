"""Train a differentially private model with DP-SGD."""

from functools import partial

from seaglass.privacy.dp_sgd.pipeline import planned_mechanisms
from seaglass_flows.dask.reading import read_privately
from seaglass_flows.dask.spreading import open_cluster
from seaglass_flows.flow import flow
from seaglass_tasks.dp_sgd import diagnose, train_model
from seaglass_tasks.private.dry_run import preview
from seaglass_tasks.private.inputs import load_public
from seaglass_tasks.private.release import release
from seaglass_tasks.private.run import open_private_run
from seaglass_tasks.settings.private import DpSgdSettings


@flow
def dp_sgd(settings: DpSgdSettings) -> str | None:
    """Charge the dataset, train with clipped and noised gradients, and state the guarantee."""
    public = load_public(settings)
    if settings.dry_run:
        plan = partial(planned_mechanisms, public, settings, settings, delta=settings.delta)
        preview(settings, public, plan)
        return None
    with (
        open_cluster(settings) as cluster,
        open_private_run(settings, public, partial(read_privately, cluster)) as (run, private),
    ):
        model = train_model(settings, private)
        release(run, settings, private, model)
        if settings.diagnostics:
            diagnose(private, model)
    return str(run.folder)
