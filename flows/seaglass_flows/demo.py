"""Train and explain on generated data."""

from prefect import flow

from seaglass.data import example
from seaglass_flows.explain import explain_into
from seaglass_flows.fan_out import dask_workers
from seaglass_tasks.explain import prepare
from seaglass_tasks.models import found_model
from seaglass_tasks.run import Run, open_run
from seaglass_tasks.settings.demo import DemoSettings
from seaglass_tasks.settings.explain import ExplainSettings
from seaglass_tasks.settings.train import TrainSettings
from seaglass_tasks.storage import write_table
from seaglass_tasks.train import fit_model, load_problem


@flow
def demo(settings: DemoSettings = DemoSettings()) -> str:  # noqa: B008  # the form's defaults
    """Run Seaglass on generated data. It needs no input."""
    with open_run(settings, settings.example) as run:
        if not run.finished:
            _cohort(run, settings)
    return str(run.folder)


def _cohort(run: Run, settings: DemoSettings) -> None:
    data, seed = run.folder / "cohort.parquet", settings.seed
    write_table(data, example.example_cohort(seed=seed))
    training = TrainSettings(data=str(data), seed=seed, **example.COLUMNS.model_dump())
    fit_model(run, load_problem(training), training, seed, "demo")
    explaining = ExplainSettings(data=str(data), model=str(run.folder / "model"), seed=seed)
    with (
        found_model(explaining.model) as found,
        dask_workers(settings, settings.workers or 1) as workers,
    ):
        explain_into(run, workers, found, *prepare(found, explaining), explaining)
    drivers = " and ".join(example.PLANTED_FEATURES)
    run.log_summary(
        f"The generated outcome depends on {drivers} at step {example.PLANTED_STEP}, and on "
        "nothing else. Open report.html to see whether the explanation finds that."
    )
