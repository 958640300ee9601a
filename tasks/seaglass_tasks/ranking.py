"""Steps of a private ranking. Workers explain subjects; only the flow's process draws noise."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from upath import UPath

from seaglass.errors import InputError
from seaglass.io.files import read_table
from seaglass.locations import resolved
from seaglass.models.model import Model
from seaglass.privacy.accounting.epsilon import check_budget
from seaglass.privacy.inputs.intake import PrivateData
from seaglass.privacy.inputs.reader import PrivateReader
from seaglass.privacy.ranking.effects import Effects, Question
from seaglass.privacy.ranking.pipeline import rehearse
from seaglass.privacy.ranking.reading import settled_options, subjects_reader
from seaglass.privacy.sealed import sealed
from seaglass.settings import ReadOptions
from seaglass_tasks.models.finding import LoadedModel
from seaglass_tasks.private.inputs import require_work_apart
from seaglass_tasks.runs.contents import read_run
from seaglass_tasks.runs.staging import (
    read_arrays,
    read_sequences,
    require_staged,
    write_arrays,
    write_sequences,
)
from seaglass_tasks.runs.storage import read_json, same_content, write_json
from seaglass_tasks.settings.explain import RankingSettings
from seaglass_tasks.task import task, worker_task

PARTS = 64  # always as many, so that their number says nothing about the data
Jobs = list[dict[str, Any]]


@dataclass(frozen=True)
class Prepared:
    """All that is known before DATA is read."""

    model: Model
    question: Question
    options: ReadOptions
    usual_length: float


@task
def prepare_ranking(found: LoadedModel, settings: RankingSettings) -> Prepared:
    """Refuse whatever would void ε or fail later, from the model and the files' headers."""
    check_budget(settings.epsilon, settings.delta)
    require_work_apart(settings.out)
    model, rows = _independent_model(found, settings), None
    if file := settings.reference_file:
        if any(same_content(file, at) for at in (settings.data, settings.static) if at):
            raise InputError(
                f"{file} is the private table itself. A reference drawn from it would let one "
                "subject move every other's values, which voids ε. Give public rows."
            )
        rows = read_table(file, settings, codes=model.codes)
    options = settled_options(settings.data, model.schema, settings, settings.unit, settings.static)
    question = Question.of(model, settings, settings, rows, settings.seed)
    return Prepared(model, question, options, rehearse(model, question))


def _independent_model(found: LoadedModel, settings: RankingSettings) -> Model:
    """The model, if no subject of DATA can reach another's values through it."""
    if not isinstance(model := found.model, Model):
        raise InputError(
            f"{found.name} prepares its inputs from the whole table, so one subject could move "
            "every other's values, which voids ε. A private ranking needs a model from train, "
            "dp-sgd or pate."
        )
    if model.private:
        return model
    if not settings.trained_on_others:
        raise InputError(
            f"{found.name} was not trained privately, so its weights would reveal anyone in DATA "
            "whom it was trained on. If it saw none of these people, add `trained_on_others`. "
            "Otherwise train it with dp-sgd or pate."
        )
    trained_on = (read_run(UPath(found.source).parent) or {}).get("parameters", {}).get("data")
    if trained_on and resolved(trained_on) == resolved(settings.data):
        raise InputError(
            f"{found.name} was trained on {trained_on} without privacy, so `trained_on_others` "
            "does not hold. Give other people's data, or train it with dp-sgd or pate."
        )
    return model


def ranking_reader(prepared: Prepared, settings: RankingSettings) -> PrivateReader:
    """How to read DATA silently, by the model's schema."""
    data, static = str(resolved(settings.data)), settings.static and str(resolved(settings.static))
    return subjects_reader(data, prepared.model.schema, prepared.options, settings.unit, static)


@sealed
def unit_vectors(
    prepared: Prepared, data: PrivateData, key: bytes, work: UPath, fan_out: Callable[[Jobs], None]
) -> NDArray[np.float64]:
    """Each unit's vector of effects. `fan_out` runs jobs of `explain_units`."""
    prepared.model.save(work / "model")
    write_json(work / "question.json", prepared.question.model_dump())
    part_of = (data.places(key, "ranking") * PARTS).astype(int)  # a unit's subjects stay together
    waiting = [part for part in range(PARTS) if not _vectors_of(work, part).exists()]
    for part in waiting:
        mine = data.take(part_of == part)
        units = np.unique(mine.units, return_inverse=True)[1]
        write_arrays(work / f"units-{part}", units=units)
        write_sequences(work / f"subjects-{part}", mine.sequences)
    fan_out([{"work": work, "part": part} for part in waiting])
    return np.vstack([read_arrays(_vectors_of(work, part))["vectors"] for part in range(PARTS)])


@worker_task
@sealed
def explain_units(work: UPath, part: int) -> None:
    """The vectors go to the work folder, never through Dask or Prefect."""
    if _vectors_of(work, part).exists():
        return
    effects = Effects(Model.load(work / "model"), Question(**read_json(work / "question.json")))
    subjects = read_sequences(work / f"subjects-{part}", often=False)
    vectors = effects.of_units(subjects, read_arrays(work / f"units-{part}")["units"])
    require_staged(work / "question.json")
    write_arrays(_vectors_of(work, part), vectors=vectors)


def _vectors_of(work: UPath, part: int) -> UPath:
    return work / f"vectors-{part}"
