"""Tasks of the study flow."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
from upath import UPath

from seaglass.data.cohort import Cohort
from seaglass.data.schema import Schema
from seaglass.errors import InputError
from seaglass.io.files import read_for
from seaglass.privacy.pate.plan import require_classes
from seaglass.report import study as report
from seaglass.report.page import write_page
from seaglass.settings import Training
from seaglass.study.arms import Outcome, Study
from seaglass.study.grid import GRIDS, Arm
from seaglass_tasks.private.ledger import open_ledger
from seaglass_tasks.runs.run import Run
from seaglass_tasks.runs.staging import read_sequences, require_staged, write_sequences
from seaglass_tasks.runs.storage import (
    digest,
    fingerprint,
    read_json,
    write_json,
    write_table,
    writing,
)
from seaglass_tasks.settings.study import StudySettings
from seaglass_tasks.settings.train import TrainSettings
from seaglass_tasks.task import task, worker_task
from seaglass_tasks.train import load_problem

PARTS = ("train", "validation", "test", "public")
MARK = {"privacy.method": "none: NOT private"}


@task
def load_study(settings: StudySettings) -> Study:
    """Read and split the tables, and refuse a capped dataset or shared subjects."""
    _require_uncapped(settings.dataset)
    if fingerprint([settings.public]) == fingerprint([settings.data]):
        raise InputError("`public` is DATA itself. PATE's students need other subjects.")
    training = TrainSettings(**settings.model_dump(include=set(TrainSettings.model_fields)))
    problem = load_problem(training)
    schema = problem.schema
    require_classes(schema.label)
    if np.isnan(problem.test.y).all():
        raise InputError(
            "No label is left for the test scores. Give a labelled `test`, or more subjects."
        )
    public = schema.read(read_for(settings.public, settings, schema), settings)
    if shared := _shared_subjects(schema, public, problem.cohort):
        raise InputError(
            f"`public` has rows of {shared:,} of DATA's subjects. PATE's students learn from it "
            "without noise, so no ε would hold for them. Take them out of one table, or rename "
            "them if they only look alike."
        )
    parts = problem.train, problem.validation, problem.test, schema.encode(public)
    return Study(schema, *parts, training, settings.delta, settings.seed)


def _require_uncapped(dataset: str | None) -> None:
    """The ledger knows data only by its name, so where any has a cap, DATA must be named."""
    ledger = open_ledger()
    if dataset is None:
        if any(account.cap for account in ledger.accounts()):
            raise InputError(
                "A study is not private, and the ledger has datasets with a privacy cap, which "
                "`seaglass budget` lists. Say which data this is with `dataset`: its name in the "
                "ledger, or a new name if it is none of those."
            )
    elif ledger.account(dataset).cap:
        raise InputError(
            f"The dataset {dataset!r} has a privacy cap, and a study is not private. "
            "Study similar public data instead, then run dp-sgd or pate on this."
        )


def _shared_subjects(schema: Schema, public: Cohort, data: Cohort) -> int:
    """The public subjects most of whose rows DATA has under the same id.

    An id alone proves nothing, since many tables count from 0, and one row may agree by chance.
    """

    def rows(cohort: Cohort) -> pd.Series:
        ids = cohort.ids.astype(str).to_numpy().repeat(cohort.lengths)
        return pd.util.hash_pandas_object(pd.DataFrame(schema.encode(cohort).x, index=ids))

    found = np.bincount(public.owners, rows(public).isin(rows(data)))
    return int((found > public.lengths / 2).sum())


@task
def stage_study(work: UPath, study: Study) -> None:
    """Put the study where the workers find it."""
    for name in PARTS:
        write_sequences(work / name, getattr(study, name))
    training = study.training.model_dump(include=set(Training.model_fields))
    models = {"schema": study.schema.model_dump(), "training": training}
    write_json(work / "study.json", models | {"delta": study.delta, "seed": study.seed})


@worker_task
def run_arm(work: UPath, arm: Arm) -> Outcome:
    """Its noise protects nothing and is not charged, so here a worker may draw it."""
    kept = work / f"arm-{digest(arm.model_dump())}.json"
    if not kept.exists():
        staged = read_json(work / "study.json")
        staged |= {"schema": Schema(**staged["schema"]), "training": Training(**staged["training"])}
        staged |= {name: read_sequences(work / name) for name in PARTS}
        outcome = Study(**staged).run(arm)
        require_staged(work / "study.json")
        write_json(kept, outcome.model_dump())
    return Outcome(**read_json(kept))


@task
def report_study(run: Run, study: Study, outcomes: list[Outcome], settings: StudySettings) -> None:
    """Write the comparison and the report, and log each model."""
    majority = study.majority_accuracy()
    models, figures = report.model_table(outcomes), report.figures(outcomes, majority)
    summary = [
        report.NOT_PRIVATE,
        report.scope(study, settings.data, settings.dataset, datetime.now(UTC).date()),
        report.verdict(models, majority),
        report.CHANCE,
        *report.shortened(GRIDS[settings.grid]),
    ]
    comparison = report.comparison(models)
    write_table(run.result("comparison.parquet"), comparison)
    with writing(run.result("report.html")) as file:
        write_page(
            file, "What privacy costs", report.sections(models, summary, figures, study.delta)
        )

    for name, rows in comparison.groupby("model", sort=False):
        prefixes = rows.split.map({"test": "test_", "train": ""})
        metrics = dict(zip(prefixes + rows.metric, rows.value, strict=True))
        tags = MARK | {"mlflow.note.content": report.NOT_PRIVATE}
        run.log_child(f"NOT private: {name}", {}, metrics, tags)
    for name, figure in figures.items():
        run.log_figure(name, figure)
    run.log_file("report.html")
    run.log_tags(MARK)
    plain = models[models.method == "no privacy"].accuracy.max()
    run.log_metrics({"test_accuracy": plain, "majority_accuracy": majority})
    for paragraph in summary:
        run.log_summary(paragraph)
