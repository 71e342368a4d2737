import numpy as np
import pytest
import pyvista
import torch

from tests.formats import foam_cases
from tests.graphs.making import EDGES
from tests.graphs.test_files import HEAT, TYPED, plate, reading
from tests.handover.test_predictor_in_time import assert_same
from typedflow import CheckError, ConfigError, DataError
from typedflow.aero import (
    AeroConfig,
    AeroMultistagePipeline,
    Predictor,
    convert,
    open_dataset,
    predict,
    rollout,
)


def gathered(batch, values):
    receivers, senders = batch[EDGES]
    lengths = batch["volume_edge_features"][:, -1].reshape(-1, *[1] * (values.ndim - 1))
    return torch.zeros_like(values).index_add(0, receivers, lengths * values[senders])


def network(batch):
    return {"volume_heat": gathered(batch, batch["volume_position"][:, :1])}


def both(config, model=network):
    pipeline = AeroMultistagePipeline(config)
    return Predictor(model, pipeline.state_dict()), predict(model, pipeline, open_dataset(config)[0])


@pytest.mark.parametrize("at", ["point", "cell"])
@pytest.mark.parametrize("edges", ["mesh", {"nearest": 3}])
def test_a_mesh_gives_the_edges_of_training(tmp_path, at, edges):
    mesh = plate(tmp_path / "a/plate.vtu", at=at)
    predictor, wanted = both(reading(tmp_path, edges=edges))
    mesh.clear_data()
    for volume in mesh, tmp_path / "a/plate.vtu":
        assert_same(predictor.predict(volume=volume), wanted)


def test_points_need_their_edges(tmp_path):
    mesh = plate(tmp_path / "a/plate.vtu")
    predictor, wanted = both(config := reading(tmp_path))
    edges = open_dataset(config)[0][EDGES]
    for given in edges, edges.T[edges[0] < edges[1]].tolist(), mesh:
        assert_same(predictor.predict(volume=mesh.points, **{EDGES: given}), wanted)
    with pytest.raises(CheckError, match='or a mesh whose cells have them as "volume"'):
        predictor.predict(volume=mesh.points)
    with pytest.raises(DataError, match="cells"):
        predictor.predict(volume=pyvista.PolyData(mesh.points))
    with pytest.raises(DataError, match="names the row 12"):
        predictor.predict(volume=mesh.points, **{EDGES: edges + 1})


def test_a_coarse_mesh_keeps_its_own_nodes(tmp_path):
    plate(tmp_path / "data/a/plate.vtu", (9, 9))
    predictor, _ = both(reading(tmp_path / "data", num_volume_points=40, when_short="all"))
    assert predictor.predict(volume=plate(tmp_path / "b.vtu", (2, 2)))["volume_heat"].tolist() == [[1]] * 4


@pytest.mark.parametrize("is_own", [False, True])
def test_edges_of_an_array_are_not_taken_for_a_meshs_also_from_a_store(tmp_path, is_own):
    mesh = plate(tmp_path / "data/a/plate.vtu")
    if is_own:
        np.save(tmp_path / f"data/a/{EDGES}.npy", [[0], [11]])
    predictor, wanted = both(config := reading(tmp_path / "data"))
    state = AeroMultistagePipeline(config).state_dict()
    for store in "first", "second":
        convert(config, tmp_path / store)
        config = AeroConfig.load(tmp_path / store / "config.yaml")
        assert AeroMultistagePipeline(config).state_dict() == state
    assert_same(predictor.predict(volume=mesh, **{EDGES: [[0], [11]] if is_own else None}), wanted)
    if is_own:
        with pytest.raises(CheckError, match="needs the edges that training had"):
            predictor.predict(volume=mesh)


@pytest.mark.parametrize("section", ["auxiliary_dims", "feature_dim"])
def test_patches_have_the_numbers_of_training(tmp_path, section):
    foam_cases.grid(case := tmp_path / "a", (3, 3, 1))
    foam_cases.field(case / "1/p", range(9))

    def config_for(*patches):
        rows = {"file": "case.foam", "block": "internalMesh"}
        fields = {
            "volume_position": rows,
            "volume_p": {**rows, "array": "p"},
            "volume_type": {"file": "case.foam", "derive": "block", "block": patches},
        }
        specs = TYPED | {"domains": {"volume": {"output_dims": {"p": 1}, section: {"volume_type": 1}}}}
        return reading(tmp_path, fields, specs=specs, use_physics_features=True)

    def model(batch):
        assert batch["volume_type"].dtype == torch.int64
        return {"volume_p": batch["volume_type"].float()}

    predictor, wanted = both(config := config_for("right", "left"), model)
    assert wanted["volume_p"].ravel().tolist() == [2, 0, 1] * 3
    blocks = pyvista.read(case / "case.foam")
    cells, patches = blocks["internalMesh"], blocks["boundary"]
    reordered = pyvista.MultiBlock(
        {"right": patches["right"], "internalMesh": cells, "left": patches["left"]}
    )
    for given in (
        {"volume": case / "case.foam"},
        {"volume": reordered},
        {"volume": cells, "volume_type": case / "case.foam"},
        {"volume": cells, "volume_type": [2, 0, 1] * 3},
    ):
        assert_same(predictor.predict(**given), wanted)
    with pytest.raises(CheckError, match='numbers the patches "right", "left"'):
        predictor.predict(volume=cells)
    with pytest.raises(ConfigError, match="list of patches"):
        AeroMultistagePipeline(config_for("left", "right")).load_state_dict(
            AeroMultistagePipeline(config).state_dict()
        )


def test_a_graph_is_rolled_out_from_its_meshes(tmp_path):
    meshes = [plate(tmp_path / f"a/plate_{step}.vtu", heat=step**2) for step in range(3)]
    fields = {key: {"file": "plate_{time}.vtu"} for key in HEAT}
    fields["volume_heat"]["array"] = "heat"
    pipeline = AeroMultistagePipeline(config := reading(tmp_path, fields, time={"history": 2}))

    def model(batch):
        return {"volume_heat": gathered(batch, batch["volume_heat_history"].mean(1, keepdim=True)) / 4}

    wanted = rollout(model, pipeline, open_dataset(config)[0], 5, hold=[0])
    result = Predictor(model, pipeline.state_dict()).predict(
        volume=meshes[:2], steps=5, hold=lambda window: window["volume_position"].sum(1) == 0
    )
    assert_same(result, wanted)
    assert pyvista.get_reader(result.write_vtk(tmp_path / "out")[0]).time_values == [1, 2, 3, 4, 5]
