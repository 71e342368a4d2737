"""Edges and patches as a data set reads them, and as a store holds them."""

import numpy as np
import pytest
import pyvista
import torch

from tests.formats import foam_cases
from tests.graphs.making import EDGES, config_for, pairs, pipeline_for, ring, undirected
from typedflow import ConfigError, DataError
from typedflow.aero import AeroConfig, AeroMultistagePipeline, convert, open_dataset, predict
from typedflow.data.formats import mesh_graph
from typedflow.data.store.record import EDGE_AXES
from typedflow.data.store.writing import writing
from typedflow.surrogate.graph import sample_edges

HEAT = {"volume_position": "plate.vtu", "volume_heat": {"file": "plate.vtu", "array": "heat"}}
TYPED = {
    "position_dim": 3,
    "domains": {"volume": {"output_dims": {"p": 1}, "auxiliary_dims": {"volume_type": 1}}},
}


def plate(path, size=(4, 3), at="point", heat=0):
    mesh = pyvista.ImageData(dimensions=(*size, 1)).cast_to_structured_grid().cast_to_unstructured_grid()
    arrays = mesh.point_data if at == "point" else mesh.cell_data
    arrays["heat"] = heat + np.arange(mesh.n_points if at == "point" else mesh.n_cells, dtype=np.float32)
    path.parent.mkdir(parents=True, exist_ok=True)
    mesh.save(path)
    return mesh


def arrays(folder, **values):
    folder.mkdir(parents=True, exist_ok=True)
    for key, value in {"volume_position": np.eye(4, 2), "volume_heat": np.arange(4.0), **values}.items():
        np.save(folder / f"{key}.npy", value)


def reading(root, fields=HEAT, files=(), **more):
    return config_for(dataset={"root": root, "fields": fields, "files": files}, **more)


def one_apart(positions):
    return sorted(
        map(tuple, torch.isclose(torch.cdist(positions, positions), torch.ones(())).nonzero().tolist())
    )


def patch_types(root, entries, rows="internalMesh", at="cell"):
    fields = {
        "volume_position": {"file": "case.foam", "block": rows, "at": at},
        "volume_type": {"file": "case.foam", "derive": "block", "block": entries},
    }
    dataset = open_dataset(reading(root, fields, specs=TYPED), targets=False)
    return [each["volume_type"][:, 0].tolist() for each in dataset]


def channel(case, **more):
    foam_cases.grid(case, (3, 3, 1), **more)
    foam_cases.field(case / "1/p", range(9 - len(more.get("body", ()))))


@pytest.mark.parametrize("at", ["point", "cell"])
def test_a_meshs_edges_come_with_its_rows(tmp_path, at):
    plate(tmp_path / "a/plate.vtu", at=at)
    plate(tmp_path / "b/plate.vtu", (3, 5), at)
    batch = AeroMultistagePipeline(config := reading(tmp_path))(cases := list(open_dataset(config)))
    for case in cases:
        assert pairs(case[EDGES]) == one_apart(case["volume_position"])
    assert batch["volume_edge_features"][:, 2].tolist() == [1] * sum(each[EDGES].shape[1] for each in cases)


def test_a_case_that_is_one_file_has_them_too(tmp_path):
    plate(tmp_path / "a.vtu")
    np.savez(tmp_path / "b.npz", volume_position=np.eye(3, 2), volume_heat=np.ones(3), **{EDGES: [[0], [2]]})
    case = open_dataset(reading(tmp_path, {"volume_heat": {"array": "heat"}}, "*.vtu"))[0]
    assert pairs(case[EDGES]) == one_apart(case["volume_position"])
    for fields in ({}, {"volume_position": {"array": "volume_position"}}):
        assert pairs(open_dataset(reading(tmp_path, fields, "*.npz"))[0][EDGES]) == [(0, 2), (2, 0)]


def test_edges_are_worked_out_once_for_all_windows_until_the_file_changes(tmp_path, monkeypatch):
    for step in range(4):
        plate(tmp_path / f"a/plate_{step}.vtu", heat=step**2)
    calls, row_pairs = [], mesh_graph.row_pairs
    monkeypatch.setattr(mesh_graph, "row_pairs", lambda *given: calls.append(1) or row_pairs(*given))
    fields = {
        "volume_position": "plate_{time}.vtu",
        "volume_heat": {"file": "plate_{time}.vtu", "array": "heat"},
    }
    dataset = open_dataset(config := reading(tmp_path, fields, time={"history": 2}))
    dataset[0][EDGES].zero_()
    batch = AeroMultistagePipeline(config)([dataset[1], dataset[0]])
    assert batch["volume_heat_history"].shape == (24, 2, 1)
    assert batch["volume_heat_target"][[0, 12]].tolist() == [[[9]], [[4]]]
    assert batch["volume_edge_features"][:, 2].tolist() == [1] * 68
    assert len(calls) == 1
    for step in range(4):
        plate(tmp_path / f"a/plate_{step}.vtu", (2, 6))
    assert pairs(dataset[1][EDGES]) == one_apart(dataset[1]["volume_position"])


def test_arrays_on_a_grid_have_its_neighbours(tmp_path):
    np.save(tmp_path / "heat.npy", np.random.default_rng(0).random((2, 3, 5)))
    case = open_dataset(reading(tmp_path, {"volume_heat": {"file": "heat.npy", "axes": "case y x"}}))[1]
    assert pairs(case[EDGES]) == one_apart(case["volume_position"] * torch.tensor([4, 2]))


@pytest.mark.parametrize("fields", [{}, {"volume_position": "volume_position.npy"}])
@pytest.mark.parametrize("saved", [np.array([[0, 1, 3], [1, 2, 3]]), np.array([[0.0, 1], [2, 1], [1, 0]])])
def test_a_users_own_file_of_edges(tmp_path, saved, fields):
    arrays(tmp_path / "a", **{EDGES: saved})
    assert pairs(open_dataset(reading(tmp_path, fields))[0][EDGES]) == undirected([(0, 1), (1, 2)])


def test_that_file_takes_the_place_of_a_meshs_edges(tmp_path):
    plate(tmp_path / "a/plate.vtu")
    np.save(tmp_path / f"a/{EDGES}.npy", [[0], [11]])
    assert pairs(open_dataset(reading(tmp_path))[0][EDGES]) == [(0, 11), (11, 0)]


def test_it_is_not_passed_over_where_only_a_later_case_has_it(tmp_path):
    for name in "abcd":
        plate(tmp_path / name / "plate.vtu")
    np.save(tmp_path / f"d/{EDGES}.npy", [[0], [11]])
    with pytest.raises(DataError, match="Give it to all, or to none"):
        open_dataset(reading(tmp_path))[3]


def test_edges_may_have_a_source_of_their_own(tmp_path):
    mesh = plate(tmp_path / "a/plate.vtu", (2, 2))
    plate(tmp_path / "a/other.vtu")
    arrays(tmp_path / "a", volume_position=mesh.points[:, :2])
    np.savez(tmp_path / "a/graph.npz", links=[[0], [3]], other=[1])

    def edges(source):
        return pairs(open_dataset(reading(tmp_path, {EDGES: source}))[0][EDGES])

    assert edges({"file": "graph.npz", "array": "links"}) == [(0, 3), (3, 0)]
    assert edges("plate.vtu") == undirected([(0, 1), (0, 2), (1, 3), (2, 3)])
    with pytest.raises(DataError, match='its mesh has 12 rows, but "volume_position" has 4'):
        edges("other.vtu")
    with pytest.raises(ConfigError, match='Remove "scale"'):
        edges({"file": "graph.npz", "scale": 2})
    arrays(tmp_path / "a", volume_position=mesh.points[[0, 3, 1, 2], :2])
    with pytest.raises(DataError, match=EDGES):
        edges("plate.vtu")


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ([[1], [4]], "names the row 4, .* Count from 0"),
        ([[0], [-1]], "names the row -1"),
        ([[0.5], [1]], "no whole number"),
        ([[0, 1, 2]], r"edges are \[2, edges\] or \[edges, 2\]"),
    ],
)
def test_a_bad_file_of_edges_is_refused(tmp_path, saved, cause):
    arrays(tmp_path / "a", **{EDGES: saved})
    with pytest.raises(DataError, match=cause):
        open_dataset(reading(tmp_path, {}))[0]


@pytest.mark.parametrize("fields", [{}, {"volume_position": "volume_position.npy"}])
def test_rows_without_a_mesh_are_told_of_neighbours(tmp_path, fields):
    arrays(tmp_path / "a")
    with pytest.raises(DataError, match="nearest: 8"):
        open_dataset(reading(tmp_path, fields))[0]
    assert EDGES not in open_dataset(reading(tmp_path, fields, edges={"nearest": 1}))[0]


def test_cells_and_points_get_the_number_of_the_first_entry_that_they_lie_on(tmp_path):
    channel(tmp_path / "a")
    assert patch_types(tmp_path, ["left", "roof", "floor"]) == [[1, 3, 3, 1, 0, 0, 1, 2, 2]]
    assert patch_types(tmp_path, ["floor", "r*"], at="point") == [([1] * 4 + [0, 0, 0, 2] * 2 + [2] * 4) * 2]


def test_merged_patches_get_their_own_numbers(tmp_path):
    channel(tmp_path / "a")
    assert patch_types(tmp_path, ["floor", "left"], ["left", "floor"]) == [[2, 2, 2, 1, 1, 1]]
    assert patch_types(tmp_path, ["floor", "left"], ["left", "floor"], "point") == [[2] * 8 + [1] * 8]


def test_a_number_is_the_same_in_a_case_that_lacks_a_patch(tmp_path):
    channel(tmp_path / "a")
    channel(tmp_path / "b", body=[(2, 2, 0)])
    expected = [[2, 0, 0, 2, 0, 0, 2, 0, 0], [2, 0, 0, 2, 0, 1, 2, 1]]
    assert patch_types(tmp_path, ["body*", "left"]) == expected
    with pytest.raises(DataError, match=r'has no block "body".*write a pattern, such as "body\*"'):
        patch_types(tmp_path, ["body", "left"])
    assert patch_types(tmp_path, ["body", "left", "r*", "f*", "back"])[0][:3] == [2, 4, 3]


@pytest.mark.parametrize("entries", [[], "boundary/*"])
def test_patches_that_would_all_get_one_number_are_listed(tmp_path, entries):
    channel(tmp_path / "a")
    with pytest.raises(DataError, match=r'as in block: \[.*"boundary/left", "boundary/right"'):
        patch_types(tmp_path, entries)


def test_a_patch_may_have_a_file_of_its_own_but_must_lie_on_the_mesh(tmp_path):
    plate(tmp_path / "a/plate.vtu")
    specs = {
        "position_dim": 2,
        "domains": {"volume": {"output_dims": {"heat": 1}, "feature_dim": {"inlet": 1}}},
    }
    fields = HEAT | {"inlet": {"file": "inlet.vtp", "derive": "block"}}
    config = reading(tmp_path, fields, specs=specs, use_physics_features=True)
    pyvista.Line((1e-6, 0, 0), (0, 2, 0), resolution=2).save(tmp_path / "a/inlet.vtp")
    batch = AeroMultistagePipeline(config)([open_dataset(config)[0]])
    assert batch["inlet"].dtype == torch.int64
    assert batch["inlet"].tolist() == [[1], [0], [0], [0]] * 3
    pyvista.Line((0.5, 0, 0), (0.5, 2, 0)).save(tmp_path / "a/inlet.vtp")
    with pytest.raises(DataError, match="none of the domain's points lies on"):
        open_dataset(config)[0]


def test_real_patches_of_a_plane(shared_data):
    specs = {
        "position_dim": 2,
        "domains": {"volume": {"output_dims": {"p": 1}, "auxiliary_dims": {"kind": 1}}},
    }
    fields = {
        "volume_p": {"block": "internalField", "array": "pMean"},
        "kind": {"derive": "block", "block": ["inletB", "outletB", "lowB*"]},
    }
    case = open_dataset(reading(shared_data / "formats/vtm_step", fields, "*.vtm", specs=specs))[0]
    # One cell at each end of the floor is the inlet's or the outlet's.
    assert case["kind"][:, 0].bincount().tolist()[1:] == [60, 86, 110 + 210 - 2]


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_store_holds_the_edges_and_the_patches(tmp_path, shuffle):
    channel(tmp_path / "cases/a")
    fields = {
        "volume_position": "case.foam",
        "volume_p": {"file": "case.foam", "block": "internalMesh", "array": "p"},
        "volume_type": {"file": "case.foam", "derive": "block", "block": ["left", "right"]},
    }
    source = reading(tmp_path / "cases", fields, specs=TYPED)
    assert convert(source, tmp_path / "store", shuffle=shuffle).converted == ["a"]
    assert convert(source, tmp_path / "store", shuffle=shuffle).unchanged == ["a"]
    config = AeroConfig.load(tmp_path / "store/config.yaml")
    case, pipeline = open_dataset(config)[0], AeroMultistagePipeline(config)
    assert (case["volume_p"][:, 0].tolist() != [*range(9)]) == shuffle
    batch = pipeline([open_dataset(config)[0]])
    assert pairs(batch[EDGES]) == one_apart(batch["volume_position"])
    assert batch["volume_type"][batch["volume_p_target"][:, 0].argsort(), 0].tolist() == [1, 0, 2] * 3
    degrees = predict(lambda batch: {"volume_p": batch[EDGES][0].bincount().float()}, pipeline, case)[
        "volume_p"
    ]
    assert degrees[case["volume_p"][:, 0].argsort(), 0].tolist() == [2, 3, 2, 3, 4, 3, 2, 3, 2]


def test_a_store_of_ones_own_samples_has_the_edges_that_a_batch_of_them_has(tmp_path):
    case = ring(5) | {EDGES: torch.tensor([[0, 1, 1, 4], [1, 2, 2, 4]])}
    assert not convert(config_for(), tmp_path, dataset=[case]).failed
    stored = open_dataset(AeroConfig.load(tmp_path / "config.yaml"))[0]
    assert pairs(stored[EDGES]) == pairs(pipeline_for()([case])[EDGES]) == undirected([(0, 1), (1, 2)])


def test_a_large_stores_edges_are_checked_once(tmp_path, monkeypatch):
    convert(config_for(), tmp_path, dataset=[ring(10_000)])
    config, checks = AeroConfig.load(tmp_path / "config.yaml"), []
    monkeypatch.setattr(sample_edges, "is_undirected", lambda edges: checks.append(1) or True)
    for _ in range(2):
        assert torch.equal(
            AeroMultistagePipeline(config)([open_dataset(config)[0]])[EDGES], ring(10_000)[EDGES]
        )
    assert len(checks) == 1


@pytest.mark.parametrize("at", ["point", "cell"])
def test_merged_blocks_have_each_edge_once_in_a_sample_and_in_a_shuffled_store(tmp_path, at):
    left = plate(tmp_path / "cases/a/left.vtu", at=at)
    pyvista.MultiBlock([left, left.translate((3, 0, 0))]).save(tmp_path / "cases/a/both.vtm")
    both = {"file": "both.vtm", "block": "*"}
    config = reading(tmp_path / "cases", {"volume_position": both, "volume_heat": both | {"array": "heat"}})
    convert(config, tmp_path / "store", shuffle=True)
    for each in (config, AeroConfig.load(tmp_path / "store/config.yaml")):
        case = open_dataset(each)[0]
        assert pairs(case[EDGES]) == one_apart(case["volume_position"])


def test_a_stores_file_has_the_size_that_its_header_says(tmp_path):
    with writing(tmp_path / "edges.npy", EDGE_AXES) as writer:
        writer.add(np.array([[0, 0, 1], [1, 1, 0]]), order=np.array([2, 0, 1]))
    assert pairs(np.load(tmp_path / "edges.npy")) == [(1, 2), (2, 1)]
    with (
        pytest.raises(DataError, match=r"its shape \[3, 2\] needs"),
        writing(tmp_path / "u.npy", ("time", "channel"), 3) as writer,
    ):
        writer.add(np.ones((2, 2)))
    assert not (tmp_path / "u.npy").exists()


def test_cells_that_change_in_time_are_refused_if_the_edges_do(tmp_path):
    points = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0.0]])
    same, turned, flipped = [[0, 1, 2], [0, 2, 3]], [[2, 3, 0], [1, 2, 0]], [[0, 1, 3], [1, 2, 3]]
    (tmp_path / "a").mkdir()
    for step, cells in enumerate([same, turned, flipped, flipped]):
        mesh = pyvista.PolyData.from_regular_faces(points, cells)
        mesh["heat"] = np.arange(4.0) + step
        mesh.save(tmp_path / f"a/{step}.vtp")
    fields = {"volume_position": "{time}.vtp", "volume_heat": {"file": "{time}.vtp", "array": "heat"}}
    dataset = open_dataset(reading(tmp_path, fields, time={}))
    assert (0, 2) in pairs(dataset[0][EDGES])
    for window in (1, 2):
        with pytest.raises(DataError, match="other cells at step 2 than at step 0"):
            dataset[window]


@pytest.mark.parametrize("position_time", ["all", "last", 0])
def test_a_parallel_runs_steps_all_come_from_its_processors(tmp_path, position_time):
    foam_cases.grid(case := tmp_path / "cases/a", (3, 1, 1), lambda x, y, z: (3 - x, y, 1 - z))
    foam_cases.field(case / "0/p", [2, 1, 0])
    for number in range(3):
        foam_cases.slab(case, number, 3)
        for time in (0, 2):
            foam_cases.field(case / f"processor{number}/{time}/p", [number])
    cells = {"file": "case.foam", "block": "internalMesh"}
    fields = {
        "volume_position": cells | {"time": position_time},
        "volume_p": cells | {"array": "p", "time": "all"},
        "volume_type": {"file": "case.foam", "derive": "block", "block": ["left"]},
    }
    config = reading(tmp_path / "cases", fields, specs=TYPED, time={})
    assert not convert(config, tmp_path / "store").failed
    for dataset in map(open_dataset, (config, AeroConfig.load(tmp_path / "store/config.yaml"))):
        for window in dataset:
            assert window["volume_p"][..., 0].tolist() == [[0, 0], [1, 1], [2, 2]]
            assert window["volume_position"][:, 0].tolist() == [0.5, 1.5, 2.5]
            assert window["volume_type"][:, 0].tolist() == [1, 0, 0]
        [path] = dataset.write_vtk(0, {"volume_p": dataset[0]["volume_p"][:, 1:]}, tmp_path / "written")
        [mesh] = pyvista.read(path)
        assert (mesh.cell_centers().points[:, 0] - 0.5).tolist() == mesh["volume_p"].tolist()


def test_a_moving_mesh_that_is_numbered_anew_is_refused_as_points_too(tmp_path):
    points, cells = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0.0]]), np.array([[0, 1, 2], [0, 2, 3]])
    (tmp_path / "a").mkdir()
    for step, order in enumerate(np.array([[0, 1, 2, 3], [0, 1, 2, 3], [1, 0, 3, 2]])):
        mesh = pyvista.PolyData.from_regular_faces(points[order] + [0.1 * step, 0, 0], order[cells])
        mesh["heat"] = order + 0.0
        mesh.save(tmp_path / f"a/{step}.vtp")
    fields = {"volume_position": "{time}.vtp", "volume_heat": {"file": "{time}.vtp", "array": "heat"}}
    keys = {"graph": None, "num_volume_points": "all", "time": {}}
    dataset = open_dataset(config_for(dataset=(section := {"root": tmp_path, "fields": fields}), **keys))
    assert dataset[0]["volume_heat"].diff(dim=1).abs().max() == 0
    with pytest.raises(DataError, match=r"other cells at step 2 than at step 1, .* numbered anew"):
        dataset[1]
    assert open_dataset(config_for(dataset=section | {"allow_other_places": ["volume"]}, **keys))[1]
