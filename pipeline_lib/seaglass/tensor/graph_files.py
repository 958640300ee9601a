"""A graph over a panel's entities, from a file of group labels, of edges or of a matrix."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from seaglass.data.cells import DEFAULTS, find_column, to_numbers
from seaglass.data.columns import to_levels
from seaglass.data.files import Source, read_table
from seaglass.data.panel import places_among
from seaglass.errors import InputError
from seaglass.settings import ReadOptions
from seaglass.tensor import graphs
from seaglass.tensor.settings import GraphOptions

WHAT = "The graph"


@dataclass(frozen=True)
class Graph:
    adjacency: sparse.csr_array
    groups: list[str | None]  # each entity's label, where the file gives labels


def read_graph(
    source: Source,
    entities: Sequence[str],
    layout: GraphOptions | None = None,
    options: ReadOptions = DEFAULTS,
) -> Graph:
    """The graph on these entities. Others in the file are left out; those it lacks join none."""
    layout = layout or GraphOptions()
    table = read_table(source, options)
    numbers = table.apply(to_numbers, options=options)
    # Read again with every column as names, so that NA and 007 keep their spelling.
    names = read_table(source, options, ids=list(table.columns)).apply(to_levels)
    headed = places_among(entities, table.columns) >= 0
    nameless = [None] * len(entities)
    if layout.graph_kind == "matrix" or (not layout.graph_kind and _is_matrix(names, numbers)):
        if not headed.any():
            raise _no_shared_names(list(table.columns), entities)
        return Graph(_joining(_matrix(names, numbers, entities)), nameless)
    if headed.any():  # no header: the first row is data
        header = pd.DataFrame([table.columns], columns=table.columns)
        names = pd.concat([header, names], ignore_index=True)
        numbers = pd.concat([header.apply(to_numbers, options=options), numbers], ignore_index=True)

    places = names.apply(lambda column: places_among(entities, column))
    shares = (places >= 0).mean()
    if not shares.any():
        raise _no_shared_names(names.iloc[:, 0].tolist(), entities)
    # Columns of names stand out from one that holds a name by chance.
    naming = list(shares.index[shares > shares.max() / 2])
    others = [column for column in names if column not in naming]
    if not layout.graph_kind and _reads_two_ways(numbers[naming]):
        raise InputError(
            f"In the graph's file, {naming[1]!r} could hold entities or group labels. "
            "Set --graph-kind to edges or groups."
        )
    if layout.graph_kind == "edges" or (not layout.graph_kind and len(naming) > 1):
        ends = naming[:2] if len(naming) > 1 else list(names)[:2]
        weighing = [c for c in names if c not in ends and numbers[c].notna().mean() > 0.5]
        weights = numbers[_chosen(weighing, layout)] if weighing else np.ones(len(names))
        return Graph(_joining(_edges(places[ends], np.asarray(weights), entities)), nameless)
    candidates = others + naming[1:]
    repeating = [column for column in candidates if 2 * names[column].nunique() <= len(names)]
    column = _chosen(candidates if layout.graph_column else repeating or candidates, layout)
    groups = _groups(places[naming[0]], names[column], entities)
    return Graph(_joining(graphs.from_groups(groups)), groups)


def _is_matrix(names: pd.DataFrame, numbers: pd.DataFrame) -> bool:
    rows, columns = names.shape
    if columns == rows + 1:
        return bool((places_among(list(names)[1:], names.iloc[:, 0]) >= 0).all())
    return columns == rows and bool(numbers.notna().all(axis=None))


def _reads_two_ways(naming: pd.DataFrame) -> bool:
    """Numbered entities, each listed once beside a number that could be a group's."""
    return naming.shape[1] > 1 and naming.notna().all(axis=None) and naming.iloc[:, 0].is_unique


def _matrix(
    names: pd.DataFrame, numbers: pd.DataFrame, entities: Sequence[str]
) -> sparse.csr_array:
    columns = list(names)[-len(names) :]
    labelled = names.shape[1] == len(names) + 1
    rows = places_among(columns, names.iloc[:, 0] if labelled else columns)
    if names.shape[1] - labelled != len(names) or len(set(rows) - {-1}) != len(names):
        raise InputError(
            f"The graph's matrix has {len(names)} rows and {names.shape[1]} columns. It needs a "
            "column for each entity, and the same names down its first column."
        )
    weights = numbers[columns].mask(names[columns].isna(), 0).to_numpy()[np.argsort(rows)]
    matrix = graphs.checked(sparse.csr_array(weights), columns, WHAT)
    matrix.resize(len(columns) + 1, len(columns) + 1)  # an entity that it lacks gets the last row
    places = places_among(columns, entities)
    return matrix[places][:, places]


def _edges(ends: pd.DataFrame, weights: np.ndarray, entities: Sequence[str]) -> sparse.csr_array:
    if ends.shape[1] < 2:
        raise InputError("An edge list needs two columns of entities. Add the second.")
    known = (ends >= 0).all(axis="columns").to_numpy()
    return graphs.from_edges(ends.to_numpy()[known], weights[known], entities, WHAT)


def _groups(places: pd.Series, labels: pd.Series, entities: Sequence[str]) -> list[str | None]:
    known = pd.DataFrame({"place": places, "label": labels})[places >= 0].dropna().drop_duplicates()
    if len(twice := known.place[known.place.duplicated()]):
        raise InputError(
            f"The graph's file gives {entities[twice.iloc[0]]} several labels in {labels.name!r}. "
            "Give each entity one group, or list edges between entities of the panel."
        )
    label_of = dict(zip(known.place, known.label, strict=True))
    return [label_of.get(place) for place in range(len(entities))]


def _chosen(columns: list[str], layout: GraphOptions) -> str:
    if layout.graph_column:
        return find_column(columns, layout.graph_column)
    if not columns:
        raise InputError("The graph's file lists entities, but no groups or edges. Add a column.")
    if len(columns) > 1:
        raise InputError(
            f"In the graph's file, any of {columns[:8]} could hold the group labels or the edges' "
            "weights. Name one with --graph-column."
        )
    return columns[0]


def _joining(adjacency: sparse.csr_array) -> sparse.csr_array:
    if not adjacency.count_nonzero():
        raise InputError(
            "The graph joins no two entities of the panel. Check its names and its groups or edges."
        )
    return adjacency


def _no_shared_names(found: list[str], entities: Sequence[str]) -> InputError:
    return InputError(
        f"The graph shares no names with the panel: it has {found[:3]}, and the panel has "
        f"{list(entities[:3])}. Use the panel's names in the graph's file."
    )
