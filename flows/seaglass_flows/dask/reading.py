"""A run's table as partitions: plain, for a model, or private."""

from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa

from seaglass.data.events import events_growth
from seaglass.data.partitions import InMemory, Partitioned
from seaglass.data.recorded import count_variables
from seaglass.io.agreement import PieceReader, agree
from seaglass.io.files import Roles, explained, read_for, require_named
from seaglass.io.kinds import check_spellings
from seaglass.io.pieces import Piece, cut
from seaglass.io.values import find_column
from seaglass.privacy.inputs.intake import SUBJECT, PrivateData
from seaglass.privacy.inputs.reader import PrivateReader
from seaglass.privacy.sealed import sealed
from seaglass.settings import ReadOptions
from seaglass_flows.dask.spreading import Cluster, Spread
from seaglass_tasks.models.finding import LoadedModel, stage_model, worker_model
from seaglass_tasks.private.withholding import withholding
from seaglass_tasks.runs.gathering import Subjects

Table = Partitioned[pd.DataFrame]


def read_for_model(
    cluster: Cluster, found: LoadedModel, settings: Any, labelled: bool = False, jobs: int = 1
) -> tuple[Table, Any]:
    """The long table as the model sees it, and the settings with which to read its cells."""
    model = found.model
    with withholding(found.withholds(settings)):
        spread = cluster.spread(model.growth, jobs, found.state) if model.by_subject else None
        if spread:
            source = stage_model(found, spread.scratch)
            spread.workers.stand_in(
                model, partial(worker_model, source, found.state, spread.scratch)
            )
        table, reading = read_plainly(spread, settings, model)
        return found.long_table(table, reading, labelled), reading


def read_for_training(cluster: Cluster, settings: Any, jobs: int) -> tuple[Table, Any]:
    """As `read_plainly`. Events grow with their variables, which a small table lets us count."""
    variables = settings.most_variables if settings.variable or settings.event_time else 0
    if cluster.is_small():
        table = read_for(settings.data, settings, settings)
        variables = count_variables(table, settings)
        if cluster.is_small(events_growth(variables)):
            return InMemory(table), settings
        del table
    return read_plainly(cluster.spread(events_growth(variables), jobs), settings, settings)


def read_plainly(spread: Spread | None, settings: Any, roles: Roles) -> tuple[Table, Any]:
    """DATA as it was recorded, and the settings with the `date_order` that all of it shows."""
    if spread is None:
        return InMemory(read_for(settings.data, settings, roles)), settings
    table, notes = spread.shuffled() or _gathered(spread, settings, roles)
    if text_ids := notes["text_ids"]:
        ids = table.then(lambda rows: rows[[text_ids]].dropna().drop_duplicates())
        with explained(settings.data, private=False):
            ids.joined().only(lambda all: check_spellings(pa.array(all[text_ids].array), text_ids))
    return table, settings.model_copy(update={"date_order": notes["date_order"]})


@sealed
def read_privately(cluster: Cluster, reader: PrivateReader) -> PrivateData:
    """DATA, read silently by the public rules. A large table's inputs stay on disk."""
    spread = cluster.spread(reader.schema.growth, state=reader.schema.model_dump_json())
    if spread is None:
        return reader.read()
    if earlier := spread.shuffled():
        return reader.assemble(earlier[0])
    # Where text is cut would depend on every record before, and so could how the next is read.
    pieces = cut(spread.files, spread.cells, reader.options, text=False)
    read = partial(reader.converted, is_folder=spread.is_folder)

    def survey(piece: Piece, cells: int = spread.cells) -> tuple[Subjects, set[str], pd.DataFrame]:
        rows, named = read(piece)
        return Subjects.of(rows, SUBJECT, cells), named, rows[:0].copy()

    subjects, named, like = zip(*spread.call([partial(survey, p) for p in pieces]), strict=True)
    with explained(reader.table, private=True):
        require_named(reader.columns, set().union(*named))
    loads = [partial(lambda piece: read(piece)[0], piece) for piece in pieces]
    return reader.assemble(spread.gather(loads, subjects, like[0], SUBJECT))


def _gathered(spread: Spread, settings: Any, roles: Roles) -> tuple[Table, dict[str, Any]]:
    options = ReadOptions(**settings.model_dump(include=set(ReadOptions.model_fields)))
    reader = PieceReader(settings.data, options, roles.subject, roles.time, list(roles.codes))
    plan = partial(_cut, settings.data, spread.files, spread.cells, options)
    (pieces,) = spread.call([plan])
    survey = partial(_subjects, subject=roles.subject, cells=spread.cells)
    reader, subjects = agree(reader, pieces, spread.call, survey)
    like = pd.DataFrame({name: pd.Series(dtype=kind) for name, kind in reader.types.items()})
    subject = find_column(like.columns, roles.subject)
    notes = {
        "date_order": reader.options.date_order,
        "text_ids": subject if like[subject].dtype == "str" else None,
    }
    loads = [partial(reader.read, piece) for piece in pieces]
    return spread.gather(loads, subjects, like, subject, **notes), notes


def _cut(source: str, *arguments: Any) -> list[Piece]:
    with explained(source, private=False):
        return cut(*arguments)


def _subjects(piece: pd.DataFrame, subject: str, cells: int) -> Subjects:
    return Subjects.of(piece, find_column(piece.columns, subject), cells)
