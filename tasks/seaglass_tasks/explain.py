"""Tasks that explain a table in parts. Parts do not depend on the workers, so any can be kept."""

import logging
from functools import lru_cache
from typing import Any

from upath import UPath

from seaglass.attribution.table.encoded import EncodedCohort
from seaglass.attribution.table.explainer import Explainer, make_explainer
from seaglass.data.drift import Drift
from seaglass.io.files import read_table
from seaglass.models.sequence import SequenceModel
from seaglass_tasks.models.finding import LoadedModel, load_staged, stage_model
from seaglass_tasks.models.sample_outputs import outputs_hash, require_same_outputs, stage_sample
from seaglass_tasks.private.withholding import withholding
from seaglass_tasks.runs.run import Run
from seaglass_tasks.runs.staging import require_staged
from seaglass_tasks.runs.storage import (
    digest,
    read_json,
    read_parquet,
    write_json,
    write_table,
)
from seaglass_tasks.settings.explain import ExplainSettings
from seaglass_tasks.task import task, worker_task

logger = logging.getLogger("seaglass.explain")
PRIVATE_TASKS = 16  # always as many, so that their number says nothing about the data


@task
def prepare(
    found: LoadedModel[SequenceModel], settings: ExplainSettings
) -> tuple[Explainer, EncodedCohort, Drift | None]:
    """Read and check the table, settle all that its parts share, and measure its drift."""
    model = found.model
    with withholding(found.withholds(settings)):
        cohort = model.read(found.read(settings.data, settings, settings.static), settings)
        drift = model.drift(cohort, settings.allow_drift)
        file = settings.reference_file
        rows = read_table(file, settings, codes=model.codes) if file else None
        return *make_explainer(model, cohort, settings, settings, rows, settings.seed), drift


def state_of(
    found: LoadedModel[SequenceModel], explainer: Explainer, encoded: EncodedCohort
) -> str:
    """Changes with the model, with a user's preprocessing, and with the chosen subjects."""
    model = found.model
    attributes = outputs_hash(model, encoded) if model.opaque else model.attributes_hash()
    subjects = encoded.cohort.ids.astype(str).tolist()
    return digest(
        [found.state, attributes, explainer.model_dump(), encoded.inputs.hash(), subjects]
    )


@task
def stage(
    run: Run,
    found: LoadedModel[SequenceModel],
    explainer: Explainer,
    encoded: EncodedCohort,
    withheld: bool,
    most_tasks: int,
) -> list[dict[str, Any]]:
    """Put the unfinished parts' inputs where workers can read them, and return their jobs."""
    staging, tables = run.staging / "explain", explainer.description.tables
    source = stage_model(found, staging)
    write_json(staging / "plan.json", explainer.model_dump())
    if found.model.opaque:
        stage_sample(found.model, encoded, staging)
    written = [{p.name for p in run.folder.glob(f"{table}.parquet/part-*")} for table in tables]
    done, parts = set.intersection(*written), []
    for number, subjects in enumerate(encoded.split(explainer.part_rows)):
        if (name := f"part-{number:06}.parquet") not in done:
            write_table(staging / name, encoded.take(subjects).to_frame())
            parts.append(name)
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
    """Loaded once for each `staging`, and so never kept from another run."""
    model = load_staged(source, state)
    if model.opaque:
        require_same_outputs(model, staging)
    return model
