"""A graph over a panel's entities, from a file of group labels, of edges or of a matrix."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from seaglass.data.panel import places_among
from seaglass.errors import InputError
from seaglass.io.files import Source, read_table
from seaglass.io.levels import to_levels
from seaglass.io.values import DEFAULTS, find_column, to_numbers
from seaglass.settings import ReadOptions
from seaglass.tensor.forecasting.settings import GraphOptions
from seaglass.tensor.regression import graphs


@dataclass(frozen=True)
class Graph:
    """Which entities are alike, as read from a file."""

    adjacency: sparse.csr_array
    origin: str  # how the file was read, in words
    groups: Sequence[str | None] = ()  # each entity's label, where the file gives labels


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
    if layout.graph_kind == "matrix" or (not layout.graph_kind and _is_matrix(names, numbers)):
        graph = _matrix(names, numbers, entities)
    else:
        if table.columns.isin(entities).any():  # no header: the first row is data
            first = pd.DataFrame([table.columns], columns=table.columns)
            names = pd.concat([first, names], ignore_index=True)
            numbers = pd.concat(
                [first.apply(to_numbers, options=options), numbers], ignore_index=True
            )
        graph = _listing(names, numbers, entities, layout)
    if not graph.adjacency.count_nonzero():
        raise InputError(
            f"The graph, read as {graph.origin}, joins no two entities of the panel. Check its "
            "names, and its groups or edges."
        )
    return graph


def _row_labels(names: pd.DataFrame) -> str | None:
    """The column that repeats the header, if there is one."""
    shares = names.apply(lambda column: (places_among(list(names), column) >= 0).mean())
    return shares.idxmax() if shares.max() > 0.5 else None


def _is_matrix(names: pd.DataFrame, numbers: pd.DataFrame) -> bool:
    square = names.shape[0] == names.shape[1] and numbers.notna().all(axis=None)
    return bool(square or (names.shape[1] > len(names) > 1 and _row_labels(names)))


def _matrix(names: pd.DataFrame, numbers: pd.DataFrame, entities: Sequence[str]) -> Graph:
    header = list(names)
    labels = _row_labels(names) if len(header) > len(names) else None
    order = places_among(header, names[labels] if labels else header)
    if len(order) != len(names) or len(set(order) - {-1}) != len(names):
        raise InputError(
            f"The graph's matrix has {len(names)} rows and {len(header)} columns. It needs a "
            "column for each entity, and the same names down its first column."
        )
    columns = [header[place] for place in order]
    places = places_among(columns, entities)
    if (places < 0).all():
        raise _no_shared_names(columns, entities)
    weights = sparse.csr_array(numbers[columns].mask(names[columns].isna(), 0).to_numpy())
    matrix = graphs.checked(weights, columns, "The graph")
    matrix.resize(len(columns) + 1, len(columns) + 1)  # an entity that it lacks gets the last row
    return Graph(matrix[places][:, places], "an adjacency matrix")


def _listing(
    names: pd.DataFrame, numbers: pd.DataFrame, entities: Sequence[str], layout: GraphOptions
) -> Graph:
    """Edges if two columns name entities, and groups if one does."""
    places = names.apply(lambda column: places_among(entities, column))
    shares = (places >= 0).mean()
    if not shares.any():
        raise _no_shared_names(names.iloc[:, 0].tolist(), entities)
    naming = list(shares.index[shares > shares.max() / 2])  # not those that hold a name by chance
    kind = layout.graph_kind or ("edges" if len(naming) > 1 else "groups")
    if kind == "groups":
        column = _label_column(names.drop(columns=naming[0]), layout)
        return _groups(places[naming[0]], names[column], entities)
    numbered = numbers[naming].notna().all(axis=None)
    if not layout.graph_kind and numbered and names[naming[0]].is_unique:
        raise InputError(
            f"In the graph's file, {naming[1]!r} could hold entities or group labels. "
            "Set `graph_kind` to edges or groups."
        )
    ends = list(shares.nlargest(2).index)
    if len(ends) < 2:
        raise InputError("An edge list needs two columns of entities. Add the second.")
    weighing = [c for c in names if c not in ends and numbers[c].notna().mean() > 0.5]
    return _edges(places[ends], numbers[_chosen(weighing, layout)] if weighing else None, entities)


def _edges(ends: pd.DataFrame, weights: pd.Series | None, entities: Sequence[str]) -> Graph:
    known = (ends >= 0).all(axis="columns")
    values = np.ones(known.sum()) if weights is None else weights[known].to_numpy()
    adjacency = graphs.from_edges(ends[known].to_numpy(), values, entities, "The graph")
    return Graph(adjacency, "edges" if weights is None else f"edges weighted by {weights.name!r}")


def _groups(places: pd.Series, labels: pd.Series, entities: Sequence[str]) -> Graph:
    known = pd.DataFrame({"place": places, "label": labels})[places >= 0].dropna().drop_duplicates()
    if len(twice := known.place[known.place.duplicated()]):
        raise InputError(
            f"The graph's file gives {entities[twice.iloc[0]]} several labels in {labels.name!r}. "
            "Give each entity one group, or list edges between entities of the panel."
        )
    label_of = dict(zip(known.place, known.label, strict=True))
    groups = [label_of.get(place) for place in range(len(entities))]
    return Graph(graphs.from_groups(groups), f"group labels in {labels.name!r}", groups)


def _label_column(others: pd.DataFrame, layout: GraphOptions) -> str:
    """Labels repeat, unlike full names, and vary, unlike a remark."""
    if others.columns.empty:
        raise InputError("The graph's file lists entities, but no groups or edges. Add a column.")
    likely = [
        column for column in others if 1 < others[column].nunique() < 0.9 * others[column].count()
    ]
    return _chosen(likely if likely and not layout.graph_column else list(others), layout)


def _chosen(columns: list[str], layout: GraphOptions) -> str:
    if layout.graph_column:
        return find_column(columns, layout.graph_column)
    if len(columns) > 1:
        raise InputError(
            f"In the graph's file, any of {columns[:8]} could hold the group labels or the edges' "
            "weights. Name one with `graph_column`."
        )
    return columns[0]


def _no_shared_names(found: list[str], entities: Sequence[str]) -> InputError:
    return InputError(
        f"The graph shares no names with the panel: it has {found[:3]}, and the panel has "
        f"{list(entities[:3])}. Use the panel's names in the graph's file."
    )
