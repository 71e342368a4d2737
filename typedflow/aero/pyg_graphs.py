"""All that needs PyTorch Geometric. Only `to_pyg` imports it."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from typedflow.support.extras import needs_extra, unseen_by_mypy

with needs_extra("pyg", "to_pyg"):
    _pyg: Any = unseen_by_mypy("torch_geometric.data")


class Graph(_pyg.Data):  # type: ignore[misc]
    """Offsets only `edge_index`. PyG would offset any key named like one, such as a refractive index."""

    def __inc__(self, key: str, *arguments: object, **keywords: object) -> int:
        return int(self.num_nodes) if key == "edge_index" else 0

    def __cat_dim__(self, key: str, *arguments: object, **keywords: object) -> int:
        return -1 if key == "edge_index" else 0


def pyg_batch(nodes: Sequence[int], parts: Mapping[str, Sequence[Tensor]]) -> Any:
    graphs = [
        Graph(num_nodes=count, **{name: each[at] for name, each in parts.items()})
        for at, count in enumerate(nodes)
    ]
    return _pyg.Batch.from_data_list(graphs)
