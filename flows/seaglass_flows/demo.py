"""Seaglass on generated data."""

from typing import Any

from upath import UPath

from seaglass import tutorial
from seaglass.candles.example import example_bars
from seaglass.data import example
from seaglass.data.partitions import InMemory
from seaglass_flows.catalog import flow_for
from seaglass_flows.dask.fan_out import dask_workers
from seaglass_flows.explain import explain_into
from seaglass_flows.flow import flow
from seaglass_tasks.explain import prepare
from seaglass_tasks.models.finding import found_model
from seaglass_tasks.runs.folder import read_run
from seaglass_tasks.runs.names import described, name_run
from seaglass_tasks.runs.run import Run, open_run, show_finished
from seaglass_tasks.runs.storage import write_table, writing
from seaglass_tasks.settings.candles import CandlesSettings
from seaglass_tasks.settings.demo import DemoSettings
from seaglass_tasks.settings.explain import ExplainSettings
from seaglass_tasks.settings.pate import PateSettings
from seaglass_tasks.settings.private import DpSgdSettings
from seaglass_tasks.settings.run import RunSettings
from seaglass_tasks.settings.tensor import SyntheticSettings
from seaglass_tasks.settings.train import TrainSettings
from seaglass_tasks.train import keep_model, load_problem, train_here

BARS = 400_000  # about 5,000 windows


@flow
def demo(settings: DemoSettings = DemoSettings()) -> str:  # noqa: B008  # the form's defaults
    """Run Seaglass on generated data. It needs no input."""
    if settings.example == "tensor":
        protocol = SyntheticSettings(**settings.model_dump(exclude={"example"}), seeds=3, ranks=[1])
        name_run(described(settings, settings.example))
        show_finished(UPath(folder := flow_for(SyntheticSettings)(protocol)))
        return folder
    with open_run(settings, settings.example) as run:
        if not run.finished:
            (_cohort if settings.example == "cohort" else _private)(run, settings)
    return str(run.folder)


def _cohort(run: Run, settings: DemoSettings) -> None:
    data, seed = run.result("cohort.parquet"), settings.seed
    write_table(data, example.example_cohort(seed=seed))
    training = TrainSettings(data=str(data), seed=seed, **example.COLUMNS.model_dump())
    problem = load_problem(training)
    keep_model(run, problem, train_here(run, problem, training, seed), "demo")
    explaining = ExplainSettings(data=str(data), model=str(run.folder / "model"), seed=seed)
    with found_model(explaining) as found, dask_workers(settings, 1) as workers:
        plan = prepare(found, InMemory(found.model.long_table(str(data), explaining)), explaining)
        explain_into(run, workers, found, plan, explaining)
    drivers = " and ".join(example.PLANTED_FEATURES)
    run.log_summary(
        f"The generated outcome depends on {drivers} at hour {example.PLANTED_HOUR}, and on "
        "nothing else. The report, report.html, shows whether the explanation finds that."
    )
    for name, text in tutorial.files().items():
        with writing(run.result(f"tutorial/{name}")) as file:
            file.write(text.encode())
    run.log_summary(f"The tutorials' raw files are in {run.folder / 'tutorial'}.")


def _private(run: Run, settings: DemoSettings) -> None:
    """Three runs, as the commands `candles`, `dp-sgd` and `pate` would make them."""
    root, bars = run.folder / "demo-runs", example_bars(BARS, settings.seed)
    write_table(run.result("demo-runs/bars.parquet"), bars)
    dates = bars["timestamp"].quantile([0.7, 0.9]).tolist()
    cutting = CandlesSettings(
        bars=[str(root / "bars.parquet")], split_at=dates, out=str(run.result("demo-runs/candles"))
    )
    flow_for(CandlesSettings)(cutting)
    tables = {"data": "private", "public": "public", "test": "test"}
    common: dict[str, Any] = {
        name: str(root / "candles" / f"{table}.parquet") for name, table in tables.items()
    }
    common |= {"subject": "window", "time": "step", "label": "pattern", "architecture": "gaf-cnn"}
    common |= {"dataset": "generated bars", "draw_again": True}
    common |= settings.model_dump(include={"cluster", "workers"})
    methods: dict[type[RunSettings], dict[str, Any]] = {
        DpSgdSettings: {"epsilon": 1},
        PateSettings: {"epsilon": 8},
    }
    for method, own in methods.items():
        out = run.result(f"demo-runs/{method.flow}")
        if not read_run(out):
            flow_for(method)(method.model_validate(common | own | {"out": str(out)}))
        run.log_nested_report(out)
        metrics = (read_run(out) or {})["metrics"]
        run.log_summary(
            f"{method.flow} labels {metrics['test_accuracy']:.1%} of the test windows rightly, at "
            f"ε = {metrics['epsilon']:.3g}. Its statement is in demo-runs/{method.flow}."
        )
