"""A batch of four mesh graphs with edge features, against PyTorch Geometric with its edges kept in memory."""

import importlib
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.spatial import Delaunay
from torch import Tensor

from benchmarks.timing import Job, medians, report
from typedflow.aero import AeroConfig, AeroMultistagePipeline, convert, open_dataset
from typedflow.data.edges import both_ways, distinct_pairs

PEER, BY_HAND = "PyTorch Geometric", "hand-written torch"
GRAPHS, NODES = 4, 50_000
EDGES = "volume_edge_index"
SETTINGS = {
    "data_specs": {"position_dim": 3, "volume_output_dims": {"velocity": 3}},
    "graph": {"domain": "volume"},
}


def _case(index: int) -> dict[str, Tensor]:
    """A triangulated surface, with its edges sorted as PyTorch Geometric sorts them."""
    rng = np.random.default_rng(index)
    points = rng.random((NODES, 3), np.float32)
    triangles = Delaunay(points[:, :2]).simplices
    edges = both_ways(distinct_pairs(triangles, np.roll(triangles, 1, axis=1)))
    return {
        "volume_position": torch.from_numpy(points),
        "volume_velocity": torch.from_numpy(rng.random((NODES, 3), np.float32)),
        EDGES: torch.from_numpy(edges.take(np.lexsort(edges[::-1]), axis=1)),
    }


def _by_pyg(cases: Sequence[dict[str, Tensor]]) -> Job:
    data, transforms = (importlib.import_module(f"torch_geometric.{each}") for each in ("data", "transforms"))
    graphs = [
        data.Data(pos=each["volume_position"], y=each["volume_velocity"], edge_index=each[EDGES])
        for each in cases
    ]
    transform = transforms.Compose([transforms.Cartesian(norm=False), transforms.Distance(norm=False)])
    return lambda: data.Batch.from_data_list([transform(each) for each in graphs])


def _by_hand(cases: Sequence[dict[str, Tensor]]) -> tuple[Tensor, ...]:
    positions, targets = (
        torch.cat([each[key] for each in cases]) for key in ("volume_position", "volume_velocity")
    )
    edges = torch.cat([each[EDGES] + at * NODES for at, each in enumerate(cases)], dim=1)
    reach = positions.index_select(0, edges[0]) - positions.index_select(0, edges[1])
    features = torch.cat([reach, reach.norm(dim=1, keepdim=True)], dim=1)
    return positions, targets, torch.arange(GRAPHS).repeat_interleave(NODES), edges, features


def _from_store(cases: Sequence[dict[str, Tensor]], folder: Path, shuffle: bool) -> Job:
    convert(AeroConfig.model_validate(SETTINGS), folder, dataset=cases, shuffle=shuffle)
    config = AeroConfig.load(folder / "config.yaml")
    dataset, pipeline = open_dataset(config), AeroMultistagePipeline(config)
    return lambda: pipeline(list(dataset))


def main() -> None:
    cases = [_case(index) for index in range(GRAPHS)]
    pipeline = AeroMultistagePipeline(AeroConfig.model_validate(SETTINGS))
    references: dict[str, Any] = {PEER: _by_pyg(cases), BY_HAND: lambda: _by_hand(cases)}
    ours, theirs = pipeline(cases), references[PEER]()
    torch.testing.assert_close(
        (ours[EDGES], ours["volume_edge_features"]), (theirs.edge_index, theirs.edge_attr)
    )
    with tempfile.TemporaryDirectory() as folder:
        ways = {
            "in memory": lambda: pipeline(cases),
            "from a store": _from_store(cases, Path(folder, "plain"), shuffle=False),
            "from a shuffled store": _from_store(cases, Path(folder, "shuffled"), shuffle=True),
        }
        for way, job in ways.items():
            report(f"{GRAPHS} graphs of {NODES:,} nodes, {way}", medians({"typedflow": job, **references}))
