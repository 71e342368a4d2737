"""A batch of graphs as PyTorch Geometric has it."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from typedflow.aero.recipe import SUPERNODE_INPUTS
from typedflow.schema.errors import CheckError
from typedflow.schema.wording import listed
from typedflow.specs.fields import edges_key
from typedflow.support.extras import unseen_by_mypy
from typedflow.surrogate.point_sets import batch_idx_key, edge_features_key

_PYG_NAMES = {"pos", "x", "edge_index", "edge_attr", "batch", "ptr", "num_nodes"}


def to_pyg(batch: Mapping[str, Any]) -> Any:
    """A batch of a config with `graph` as a `torch_geometric.data.Batch`. It needs the `pyg` extra.

    The positions become `pos`, the packed features `x`, the edges `edge_index` and their features
    `edge_attr`. Every other key keeps its name, and all tensors stay on their device. `to_data_list` splits a
    tensor by its length: among the nodes if it has a row for each node, and else among the graphs if it has a
    row for each graph.

    Args:
        batch: What the pipeline gives, or what `predict` gives a model.
    """
    domain = _graph_domain(batch)
    if taken := sorted(_PYG_NAMES.intersection(batch)):
        raise CheckError(
            f"PyTorch Geometric has its own use for {listed(taken)}. Rename that in the data spec."
        )
    others = dict(batch)
    edges, graph_of_node = others.pop(edges_key(domain)), others.pop(batch_idx_key(domain))
    nodes, graph_of_edge = graph_of_node.bincount(), graph_of_node[edges[0]]
    edge_counts = graph_of_edge.bincount(minlength=len(nodes)).tolist()
    parts = {"edge_index": (edges - (nodes.cumsum(0) - nodes)[graph_of_edge]).split(edge_counts, dim=1)}
    if edge_features_key(domain) in others:
        parts["edge_attr"] = others.pop(edge_features_key(domain)).split(edge_counts)
    # Supernodes, and their input points if those are not the graph, have their own rows and stay unsplit.
    whole = [SUPERNODE_INPUTS.supernode_idx_key, SUPERNODE_INPUTS.batch_idx_key]
    whole += ["surface_position"] * (SUPERNODE_INPUTS.batch_idx_key in batch)
    names = {f"{domain}_position": "pos", f"{domain}_features": "x"}
    sizes = {len(graph_of_node): nodes.tolist(), len(nodes): [1] * len(nodes)}
    for key, value in [*others.items()]:
        if isinstance(value, Tensor) and value.ndim and len(value) in sizes and key not in whole:
            parts[names.get(key, key)] = others.pop(key).split_with_sizes(sizes[len(value)])
    return unseen_by_mypy("typedflow.aero.pyg_graphs").pyg_batch(nodes.tolist(), parts).update(others)


def _graph_domain(batch: Mapping[str, Any]) -> str:
    if not isinstance(batch, Mapping):
        raise CheckError(f"to_pyg takes a batch of the pipeline, not {type(batch).__name__}.")
    stems = (key.removesuffix(edges_key("")) for key in batch)
    domains = [each for each in stems if edges_key(each) in batch and batch_idx_key(each) in batch]
    if len(domains) != 1:
        raise CheckError(
            f'to_pyg needs one "<domain>_edge_index" with its "<domain>_batch_idx", but got {listed(batch)}. '
            'Give it a batch of a config that has a section "graph".'
        )
    return domains[0]
