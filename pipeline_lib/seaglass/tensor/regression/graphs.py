"""Graphs over a mode's entries, from an adjacency matrix, an edge list or group labels."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from seaglass.errors import InputError


def from_groups(labels: Collection) -> sparse.csr_array:
    """Join every two entries with the same label. One without a label joins none."""
    codes, groups = pd.factorize(pd.Series(labels))
    (members,) = np.nonzero(codes >= 0)
    membership = sparse.csr_array(
        (np.ones(len(members)), (members, codes[members])), shape=(len(codes), len(groups))
    )
    return _without_loops(membership @ membership.T)


def from_edges(ends: NDArray, weights: NDArray, names: Sequence, what: str) -> sparse.csr_array:
    """An undirected graph. An edge may be listed again, either way round, with the same weight."""
    edges, which = np.unique(np.sort(ends, axis=1), axis=0, return_inverse=True)
    kept = np.zeros(len(edges))
    kept[which] = weights
    if (differs := ~np.isclose(kept[which], weights, atol=0, equal_nan=True)).any():
        a, b = (names[end] for end in ends[differs.argmax()])
        raise InputError(
            f"{what} is asymmetric: the edge between {a} and {b} is listed with different "
            "weights. Give each pair one weight."
        )
    upper = sparse.csr_array((kept, edges.T), shape=(len(names), len(names)))
    return checked(upper + upper.T, names, what)


def checked(adjacency: sparse.csr_array, names: Sequence, what: str) -> sparse.csr_array:
    """The adjacency without its diagonal, if it is finite, not negative and symmetric."""
    entries = adjacency.tocoo()
    for bad, fault in (
        (~np.isfinite(entries.data), "missing or infinite"),
        (entries.data < 0, "negative"),
    ):
        if bad.any():
            a, b = (names[ends[bad.argmax()]] for ends in entries.coords)
            raise InputError(
                f"{what} has a {fault} weight, between {a} and {b}. Weights are similarities: "
                "give numbers of 0 or more, such as correlations clipped at 0."
            )
    adjacency = _without_loops(adjacency)
    gaps = abs(adjacency - adjacency.T).tocoo()
    if gaps.nnz and gaps.max() > 1e-6 * adjacency.max():
        i, j = (ends[gaps.data.argmax()] for ends in gaps.coords)
        raise InputError(
            f"{what} is asymmetric: the weight from {names[i]} to {names[j]} is "
            f"{adjacency[i, j]:g}, and back {adjacency[j, i]:g}. Average it with its transpose."
        )
    return (adjacency + adjacency.T) / 2


def laplacians(
    graphs: Mapping[int, Any] | None, shape: Sequence[int]
) -> dict[int, sparse.csr_array]:
    """Each graph's D − A, scaled to a mean degree of 1 so that λ is free of the weights' units."""
    if not isinstance(graphs, Mapping | None):
        raise InputError("graphs must map modes to graphs, such as {1: adjacency}.")
    result = {}
    for mode, graph in (graphs or {}).items():
        if mode not in range(len(shape)):
            raise InputError(
                f"There is a graph of shape {np.shape(graph)} for mode {mode!r}, but X has "
                f"{len(shape)} modes, of sizes {tuple(shape)}. Modes count from 0, samples aside."
            )
        adjacency = _adjacency(graph, shape[mode], f"The graph of mode {mode}")
        degrees = adjacency.sum(1)
        result[mode] = (sparse.diags_array(degrees) - adjacency).tocsr() / (degrees.mean() or 1)
    return result


def shuffled(graphs: Mapping[int, sparse.csr_array], seed: int) -> dict[int, sparse.csr_array]:
    """The same graphs on entries drawn at random: as much shrinkage, and no knowledge."""
    rng = np.random.default_rng(seed)
    orders = {mode: rng.permutation(graph.shape[0]) for mode, graph in graphs.items()}
    return {mode: graphs[mode][order][:, order] for mode, order in orders.items()}


def _adjacency(graph: Any, size: int, what: str) -> sparse.csr_array:
    shape = np.shape(graph)
    if shape == (size,):
        return from_groups(graph)
    pairs = isinstance(graph, list) and all(isinstance(edge, tuple) for edge in graph)
    if len(shape) == 2 and shape[1] in (2, 3) and (pairs or shape[0] != shape[1]):
        edges = np.asarray(graph)
        if not np.isin(edges[:, :2], np.arange(size)).all():
            raise InputError(
                f"{what}, of shape {shape}, reads as an edge list, but the mode has {size} "
                f"entries: an edge's ends must be whole numbers from 0 to {size - 1}."
            )
        weights = edges[:, 2] if shape[1] == 3 else np.ones(len(edges))
        return from_edges(edges[:, :2].astype(int), weights, range(size), what)
    if shape != (size, size):
        raise InputError(
            f"{what} has shape {shape}, but the mode has {size} entries. Give a {size} × {size} "
            f"adjacency matrix, {size} group labels or a list of edges."
        )
    return checked(sparse.csr_array(graph, dtype=float), range(size), what)


def _without_loops(adjacency: sparse.csr_array) -> sparse.csr_array:
    return (adjacency - sparse.diags_array(adjacency.diagonal())).tocsr()
