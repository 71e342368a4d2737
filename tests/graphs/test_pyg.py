import pickle
import sys

import pytest
import torch

from tests.graphs.making import EDGES, pipeline_for, ring
from typedflow import CheckError, MissingExtraError, to_device
from typedflow.aero import predict, to_pyg

SPECS = {
    "position_dim": 2,
    "conditioning_dims": {"refractive_index": 2, "batch_time": 1},
    "domains": {"volume": {"output_dims": {"heat": 1}, "feature_dim": {"volume_source": 1}}, "surface": {}},
}


def case(rows, index):
    own = {"refractive_index": torch.rand(2), "batch_time": torch.rand(1) + 3}
    return (
        ring(rows, index) | own | {"volume_source": torch.rand(rows, 1), "surface_position": torch.rand(9, 2)}
    )


def pipeline(**more):
    return pipeline_for(specs=SPECS, use_physics_features=True, **more)


def test_it_is_the_batch_that_pyg_makes_of_the_graphs():
    cases = [case(4, 0), case(7, 1), case(3, 2) | {EDGES: torch.empty(2, 0, dtype=torch.int64)}]
    batch = pipeline()(cases)
    graphs = pickle.loads(pickle.dumps(to_pyg(batch)))
    assert graphs.validate()
    assert graphs.ptr.tolist() == [0, 4, 11, 14]
    names = {"pos": "position", "x": "features", "edge_attr": "edge_features", "batch": "batch_idx"}
    for name, key in (*names.items(), ("edge_index", "edge_index"), ("volume_heat_target", "heat_target")):
        assert torch.equal(graphs[name], batch[f"volume_{key}"])
    for key in SPECS["conditioning_dims"]:
        assert torch.equal(graphs[key], batch[key])
    for graph, given in zip(graphs.to_data_list(), cases, strict=True):
        assert torch.equal(graph.edge_index, given[EDGES])
        assert torch.equal(graph.pos, given["volume_position"])
        assert torch.equal(graph.refractive_index, given["refractive_index"][None])
    assert to_device(graphs, "meta").edge_attr.is_meta


def test_a_cloud_with_as_many_rows_is_not_taken_for_the_nodes():
    batch = pipeline(num_surface_points=5, num_supernodes=1)([case(4, 0), case(6, 1)])
    graphs = to_pyg(batch)
    assert torch.equal(graphs.surface_position, batch["surface_position"])
    assert not {"surface_position", "surface_position_supernode_idx"} & set(graphs[0].keys())


def test_pygs_layers_train_and_predict_on_it():
    from torch_geometric.nn import GATConv

    layer = GATConv(1, 1, edge_dim=3)

    def model(batch):
        graphs = to_pyg(batch)
        return {"volume_heat": layer(graphs.x, graphs.edge_index, graphs.edge_attr)}

    cases = [case(4, 0), case(7, 1)]
    together = model(pipeline()(cases))["volume_heat"]
    assert together.requires_grad
    torch.testing.assert_close(predict(model, pipeline(), cases[1])["volume_heat"], together[4:].detach())


def test_what_is_no_batch_of_graphs_is_refused():
    with pytest.raises(CheckError, match='a section "graph"'):
        to_pyg(ring(3))
    with pytest.raises(CheckError, match='its own use for "x"'):
        to_pyg(pipeline_for()([ring(3)]) | {"x": torch.ones(1)})


def test_without_pyg_the_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "typedflow.aero.pyg_graphs", raising=False)
    monkeypatch.setitem(sys.modules, "torch_geometric.data", None)
    with pytest.raises(MissingExtraError, match=r'pip install "\.\[pyg\]"'):
        to_pyg(pipeline_for()([ring(3)]))
