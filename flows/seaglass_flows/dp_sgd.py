"""Train a differentially private model with DP-SGD."""

from seaglass_flows.flow import flow
from seaglass_tasks.dp_sgd import diagnose, plan_training, train_privately
from seaglass_tasks.private.allowance import preview
from seaglass_tasks.private.inputs import load_public
from seaglass_tasks.private.release import release, score
from seaglass_tasks.private.run import open_private_run
from seaglass_tasks.settings.private import DpSgdSettings


@flow
def dp_sgd(settings: DpSgdSettings) -> str | None:
    """Charge the dataset, train with clipped and noised gradients, and state the guarantee."""
    public = load_public(settings)
    if settings.dry_run:
        preview(settings, public, lambda *budget: [plan_training(settings, *budget).mechanism])
        return None
    with open_private_run(settings, public) as private:
        model = train_privately(private, settings)
        release(private, model, score(private, model), "DP-SGD")
        if settings.diagnostics:
            diagnose(private, model)
    return str(private.run.folder)
