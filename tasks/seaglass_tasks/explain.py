"""Tasks that explain a table in parts. Parts do not depend on the workers, so any can be kept."""

import logging
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any

import pandas as pd
from upath import UPath

from seaglass.attribution.table.encoded import EncodedCohort
from seaglass.attribution.table.explainer import Explainer, plan_explanation
from seaglass.data.drift import Drift
from seaglass.data.partitions import Partitioned
from seaglass.io.files import read_table
from seaglass.models.devices import best_device
from seaglass.models.model import Model
from seaglass.models.sequence import SequenceModel
from seaglass_tasks.models.finding import LoadedModel, stage_model, worker_model
from seaglass_tasks.models.sample_outputs import outputs_hash, require_same_outputs, stage_sample
from seaglass_tasks.private.withholding import withholding
from seaglass_tasks.runs.run import Run
from seaglass_tasks.runs.staging import require_staged
from seaglass_tasks.runs.storage import digest, read_json, read_parquet, write_json, write_table
from seaglass_tasks.settings.explain import ExplainSettings
from seaglass_tasks.task import task, worker_task

logger = logging.getLogger("seaglass.explain")
PRIVATE_TASKS = 16  # always as many, so that their number says nothing about the data


@dataclass(frozen=True)
class Plan:
    """A table that has been checked, and all that its parts share."""

    explainer: Explainer
    encoded: Partitioned[EncodedCohort]
    parts: list[int]
    """How many each partition has."""
    state: str
    """Changes with the model, with a user's preprocessing, and with the chosen subjects."""
    drift: Drift | None

    @property
    def names(self) -> list[str]:
        """Of the parts' files."""
        return [f"part-{number:06}.parquet" for number in range(sum(self.parts))]


@task
def prepare(
    found: LoadedModel[SequenceModel], table: Partitioned[pd.DataFrame], settings: ExplainSettings
) -> Plan:
    """Check the long table, measure its drift, and plan its parts."""
    model, file = found.model, settings.reference_file
    with withholding(found.withholds(settings)):
        cohorts = table.then(lambda rows: model.read(rows, settings))
        drift = model.drift(cohorts, settings.allow_drift)
        rows = read_table(file, settings, codes=model.codes) if file else None
        explainer, encoded = plan_explanation(
            model, cohorts, settings, settings, rows, settings.seed
        )

        def contents(each: EncodedCohort) -> tuple[int, str]:
            subjects = each.cohort.ids.astype(str).tolist()
            return len([*each.split(explainer.part_rows)]), digest([each.inputs.hash(), subjects])

        parts, hashes = zip(*encoded.map(contents), strict=True)
        attributes = model.attributes_hash()
        if model.opaque:
            attributes = encoded.take([0]).only(partial(outputs_hash, model))
    state = digest([found.state, attributes, explainer.model_dump(), hashes])
    return Plan(explainer, encoded, list(parts), state, drift)


@task
def stage(
    run: Run, found: LoadedModel[SequenceModel], plan: Plan, withheld: bool, most_tasks: int
) -> list[dict[str, Any]]:
    """Put the unfinished parts' inputs where workers can read them, and return their jobs."""
    staging, explainer, names = run.staging / "explain", plan.explainer, plan.names
    tables, source = explainer.description.tables, stage_model(found, staging)
    write_json(staging / "plan.json", explainer.model_dump())
    written = [{p.name for p in run.folder.glob(f"{table}.parquet/part-*")} for table in tables]
    done = set.intersection(*written)

    def write(given: tuple[EncodedCohort, list[str | None]]) -> None:
        for part, name in zip(explainer.parts(given[0]), given[1], strict=True):
            if name:
                write_table(staging / name, part.to_frame())

    waiting = [None if name in done else name for name in names]
    ends = zip(accumulate(plan.parts), plan.parts, strict=True)
    with withholding(withheld):
        if found.model.opaque:
            plan.encoded.take([0]).only(partial(stage_sample, found.model, staging=staging))
        plan.encoded.beside([waiting[end - count : end] for end, count in ends]).map(write)
    parts = list(filter(None, waiting))
    run.reserve(*(f"{table}.parquet/{name}" for table in tables for name in parts))
    tasks = PRIVATE_TASKS if withheld else min(len(parts), most_tasks)
    common = {"staging": staging, "source": source, "state": found.state, "withheld": withheld}
    results = [run.folder / f"{table}.parquet" for table in tables]
    return [common | {"parts": parts[n::tasks], "results": results} for n in range(tasks)]


@worker_task
def explain_parts(
    staging: UPath,
    source: UPath | str,
    state: str,
    parts: list[str],
    results: list[UPath],
    withheld: bool,
) -> None:
    """Explain staged parts, and write a file of each result for each."""
    model, explainer = _model(source, state, staging), Explainer(**read_json(staging / "plan.json"))
    with withholding(withheld):
        for name in parts:
            if all((result / name).exists() for result in results):
                continue  # Dask repeats the tasks of a worker that died
            encoded = EncodedCohort.from_frame(read_parquet(staging / name))
            tables = explainer.explain(model, encoded)
            require_staged(staging / name)
            for result, table in zip(results, tables, strict=True):
                write_table(result / name, table)
            logger.info("Wrote %s.", name)


@lru_cache(maxsize=1)
def _model(source: UPath | str, state: str, staging: UPath) -> SequenceModel:
    model = worker_model(source, state, staging)
    if model.opaque:
        require_same_outputs(model, staging)
    if isinstance(model, Model):  # a user's module stays on the device that the user chose
        model.network.to(best_device())
    return model
