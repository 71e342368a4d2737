import shutil

import numpy as np
import pytest
import pyvista
import torch

from tests.aero_data.cases import config_of, contents, fault, mesh_case
from tests.aero_data.trajectories import LINE, ROWS, U, config_for, real_config, wave, write
from tests.runners.capped import full_disk
from typedflow.aero import AeroConfig, AeroMultistagePipeline, open_dataset, rollout
from typedflow.data.store.convert import convert

FORMS = ["files", "store", "shuffled"]


def opened(config, folder, form="files"):
    if form != "files":
        assert not convert(config, folder / "store", shuffle=form == "shuffled").failed
        config = AeroConfig.load(folder / "store" / "config.yaml")
    return open_dataset(config, "all")


def played(path):
    """The mesh at each time. PyVista parses the list, and VTK reads each step."""
    reader, meshes = pyvista.PVDReader(path), {}
    for time in reader.time_values:
        reader.set_active_time_value(time)
        (meshes[time],) = reader.read()
    return meshes


@pytest.fixture
def waves(tmp_path):
    write(tmp_path / "cases", {"a": wave(0), "b": wave(1)})
    return lambda **time: open_dataset(config_for(tmp_path / "cases", time))


def still(steps):
    return {U: np.ones((ROWS, steps, 2))}


@pytest.mark.parametrize("form", FORMS)
def test_a_mesh_that_moves_is_at_each_step_where_its_file_has_it(shared_data, tmp_path, form):
    dataset = opened(real_config(shared_data, "pitching"), tmp_path, form)
    (path,) = dataset.write_vtk(1, dataset.future(1), tmp_path / "out")
    meshes = played(path)
    assert (path.name, list(meshes)) == ("volume.pvd", [146, 147, 148])
    for time, mesh in meshes.items():
        source = pyvista.read(shared_data / f"cfd/su2_naca0012_pitching/step_{time:.0f}/volume.vtu")
        assert np.array_equal(mesh.points, source.points)
        assert np.array_equal(mesh.cells, source.cells)
        assert (mesh.array_names, mesh[U].tolist()) == ([U], source["Velocity"][:, :2].tolist())
    ahead = {U: dataset[3][U]}
    assert "does not say where it is at the time 149" in fault(lambda: dataset.write_vtk(3, ahead, tmp_path))
    places = dataset[0]["volume_position"][:, None] + torch.tensor([[0.0, 1], [0, 2]])
    meshes = played(*dataset.write_vtk(3, ahead | {"volume_position": places}, tmp_path / "out"))
    start = pyvista.read(shared_data / "cfd/su2_naca0012_pitching/step_144/volume.vtu").points
    np.testing.assert_allclose(meshes[149].points - start, [[0, 2, 0]] * len(start), atol=1e-5)


@pytest.mark.parametrize("form", FORMS)
def test_the_cells_of_a_mesh_that_stands_still_go_on_past_the_data(shared_data, tmp_path, form):
    dataset = opened(real_config(shared_data, "cavity"), tmp_path, form)
    truth = dataset.future(3)["volume_p"]
    fields = {"volume_p": torch.cat([truth, 2 * truth], 1), "x": dataset[0]["volume_position"][:, 0]}
    meshes = played(*dataset.write_vtk(3, fields, tmp_path / "out"))
    assert list(meshes) == [2, 2.5, 3, 3.5]
    # The mean that the file has at its last time.
    assert meshes[2.5].cell_data["volume_p"].mean() == pytest.approx(0.02226479, rel=1e-5)
    assert np.array_equal(meshes[3.5]["volume_p"], 2 * meshes[2.5]["volume_p"])
    for mesh in meshes.values():
        np.testing.assert_allclose(mesh["x"], mesh.cell_centers().points[:, 0], atol=1e-6)
        assert sorted(mesh.array_names) == ["volume_p", "x"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("steps", [0, 3])
def test_arrays_on_a_grid_become_a_structured_grid(tmp_path, form, steps):
    x, y = np.meshgrid(np.linspace(0, 1, 5), np.linspace(0, 1, 3), indexing="ij")
    u = (x + 10 * y) * np.arange(1, 5)[:, None, None]
    (tmp_path / "cases").mkdir()
    np.save(tmp_path / "cases/u.npy", np.stack([0 * u, u]))
    source = {"file": "u.npy", "axes": "case time x y", **({} if steps else {"time": 1})}
    keys = {"data_specs": {"position_dim": 2, "volume_output_dims": {"u": 1}}, "grid": {"domain": "volume"}}
    config = config_of(tmp_path / "cases", {"fields": {U: source}}, **keys, time={} if steps else None)
    dataset = opened(config, tmp_path, form)
    (path,) = dataset.write_vtk(
        -3 if steps else 1, dataset.future(-3) if steps else {U: dataset[1][U]}, tmp_path
    )
    meshes = played(path) if steps else {1: pyvista.read(path)}
    assert (path.name, len(meshes)) == (("volume.pvd", 3) if steps else ("volume.vts", 1))
    for time, mesh in meshes.items():
        assert (mesh.dimensions, mesh.points[1].tolist(), mesh.area) == ((5, 3, 1), [0.25, 0, 0], 1)
        np.testing.assert_allclose(mesh[U], (time + 1) * mesh.points @ [1, 10, 0])


def test_the_times_follow_the_history_a_stride_apart(waves, tmp_path):
    dataset = waves(history=2, stride=3)
    meshes = played(*dataset.write_vtk(1, still(4), tmp_path / "out"))
    assert list(meshes) == pytest.approx([0.7, 1.0, 1.3, 1.6])
    assert np.array_equal(meshes[0.7].points[:, :1], LINE)
    own = played(*dataset.write_vtk(1, {U: dataset[1][U]}, tmp_path / "out", dataset.window(1).times))
    assert {time: mesh[U].tolist() for time, mesh in own.items()} == {
        step / 10: wave(0)[step].tolist() for step in (1, 4, 7)
    }


def test_an_initial_state_steps_as_the_training_cases_do(tmp_path):
    write(tmp_path / "cases", {"a": wave(0), "new": wave(1, steps=1)})
    dataset = open_dataset(config_for(tmp_path / "cases", test=["new"]), "test", targets=False)
    assert list(played(*dataset.write_vtk(0, still(2), tmp_path / "out"))) == pytest.approx([0.1, 0.2])


def test_uneven_steps_need_times_past_the_data(tmp_path):
    write(tmp_path / "cases", {"a": wave(0, 3)}, t=lambda *_: np.array([0, 1, 4.0]))
    dataset = open_dataset(config_for(tmp_path / "cases", {"uneven_steps": True}))
    assert list(played(*dataset.write_vtk(0, still(2), tmp_path / "out"))) == [1, 4]
    assert 'Pass "times"' in fault(lambda: dataset.write_vtk(0, still(3), tmp_path / "out"))
    assert list(played(*dataset.write_vtk(0, still(3), tmp_path / "out", [1, 4, 5]))) == [1, 4, 5]


def test_an_output_of_the_whole_case_is_each_step_s_field_data(tmp_path):
    write(tmp_path / "cases", {"a": wave(0, 3)}, lift=lambda *_: np.array([5, 6, 7.0]))
    lift = {"lift": {"array": "lift", "axes": "time"}}
    dataset = open_dataset(
        config_for(tmp_path / "cases", fields=lift, specs={"global_output_dims": {"lift": 1}})
    )
    meshes = played(*dataset.write_vtk(0, dataset.future(0), tmp_path / "out"))
    assert [mesh.field_data["lift"].item() for mesh in meshes.values()] == [6, 7]


def test_steps_may_come_one_by_one_and_a_field_without_steps_is_one_file(waves, tmp_path):
    steps = ({U: np.full((ROWS, 2), step)} for step in range(3))
    meshes = played(*waves().write_vtk(0, steps, tmp_path / "out"))
    assert {time: mesh[U].max() for time, mesh in meshes.items()} == {0.1: 0, 0.2: 1, 0.3: 2}
    (path,) = waves().write_vtk(0, {"error": np.arange(ROWS)}, tmp_path / "out")
    assert (path.name, pyvista.read(path)["error"].max()) == ("volume.vtp", ROWS - 1)


def test_no_step_of_an_earlier_result_is_left_but_what_a_user_has_put_there(waves, tmp_path):
    dataset, out = waves(), tmp_path / "out"
    for steps in (5, 2):
        dataset.write_vtk(0, still(steps), out)
        assert len(played(out / "volume.pvd")) == len(list(out.rglob("*.vtp"))) == steps
        assert len(list(out.iterdir())) == 2
    edited = next(out.rglob("*.vtp"))
    pyvista.Sphere().save(edited)
    dataset.write_vtk(0, still(1), out)
    assert (edited.exists(), len(list(out.rglob("*.vtp")))) == (True, 2)
    shutil.rmtree(out / "volume_steps")
    assert len(played(*dataset.write_vtk(0, still(3), out))) == 3


@pytest.mark.parametrize(
    ("index", "fields", "times", "said"),
    [
        (0, still(3), [1, 2], "more steps than"),
        (0, still(3), iter([1, 2]), "more steps than"),
        (0, still(3), [1, 2, 3, 4], "fewer steps than"),
        (0, still(3), [1, 2, 2], "that rise"),
        (0, still(3) | {"error": np.ones((ROWS, 2, 1))}, None, "has 2 steps, but"),
        (0, {U: np.ones((1, ROWS, 3, 2))}, None, "no batch axis"),
        (0, [{U: np.ones((ROWS, 2))}, {U: np.ones((5, 2))}], None, "has 5 rows"),
        (-1, still(3), None, 'is not a result of the case "b"'),
    ],
)
def test_a_refusal_leaves_the_earlier_series_as_it_was(waves, tmp_path, index, fields, times, said):
    waves().write_vtk(0, still(4), tmp_path / "out")
    before = contents(tmp_path / "out")
    assert said in fault(lambda: waves().write_vtk(index, fields, tmp_path / "out", times))
    assert contents(tmp_path / "out") == before


def test_a_full_disk_leaves_it_too(waves, tmp_path):
    waves().write_vtk(0, still(4), tmp_path / "out")
    before = contents(tmp_path / "out")
    # Each step fits, but not the list of them.
    with full_disk(4000), pytest.raises(OSError, match=r"volume\.pvd"):
        waves().write_vtk(0, still(80), tmp_path / "out")
    assert contents(tmp_path / "out") == before


def test_steps_are_not_written_where_they_would_be_a_case(waves, tmp_path):
    assert "could be read as the case" in fault(lambda: waves().write_vtk(0, still(2), tmp_path / "cases"))
    assert sorted(each.name for each in (tmp_path / "cases").iterdir()) == ["a", "b"]


@pytest.mark.parametrize("form", FORMS[:2])
def test_a_series_of_images_keeps_its_kind_and_its_order(tmp_path, form):
    image = pyvista.ImageData(dimensions=(4, 3, 1))
    for step in range(3):
        image["p"] = image.points @ [1, 10, 0] + step
        mesh_case(tmp_path / "cases", image, f"flow_{step}.vti")
    fields = {"volume_position": "flow_{time}.vti", U: {"file": "flow_{time}.vti", "array": "p"}}
    keys = {"data_specs": {"position_dim": 2, "volume_output_dims": {"u": 1}}, "grid": {"domain": "volume"}}
    dataset = opened(config_of(tmp_path / "cases", {"fields": fields}, **keys, time={}), tmp_path, form)
    meshes = played(*dataset.write_vtk(0, dataset.future(0), tmp_path / "out"))
    assert (type(meshes[2]), meshes[2][U].tolist()) == (pyvista.ImageData, image["p"].tolist())
    moved = dataset.future(0) | {"volume_position": 2 * dataset[0]["volume_position"]}
    assert np.array_equal(played(*dataset.write_vtk(0, moved, tmp_path / "out"))[2].points, 2 * image.points)


def test_a_store_finds_the_file_of_each_step_among_their_pieces(tmp_path):
    image, folder = pyvista.ImageData(dimensions=(4, 3, 2)), tmp_path / "cases" / "a"
    folder.mkdir(parents=True)
    for step in range(3):
        mesh = image.cast_to_unstructured_grid().translate([step, 0, 0])
        mesh["p"] = mesh.points[:, 1]
        pyvista.MultiBlock([mesh]).save(folder / f"flow_{step}.vtm")
    fields = {"volume_position": "flow_{time}.vtm", U: {"file": "flow_{time}.vtm", "array": "p"}}
    keys = {"data_specs": {"position_dim": 3, "volume_output_dims": {"u": 1}}, "num_volume_points": 4}
    dataset = opened(config_of(tmp_path / "cases", {"fields": fields}, **keys, time={}), tmp_path, "store")
    meshes = played(*dataset.write_vtk(0, dataset.future(0), tmp_path / "out"))
    assert [each.bounds[0] for each in meshes.values()] == [1, 2]


def test_a_rollout_as_it_is_returned(tmp_path):
    write(tmp_path / "cases", {"a": wave(0, 3)})
    dataset = open_dataset(config := config_for(tmp_path / "cases"))
    pipeline = AeroMultistagePipeline(config)
    states = rollout(lambda batch: {U: 2 * batch[f"{U}_history"]}, pipeline, dataset[1], 3)
    meshes = played(*dataset.write_vtk(1, states, tmp_path / "out"))
    assert list(meshes) == pytest.approx([0.2, 0.3, 0.4])
    assert np.array_equal(meshes[max(meshes)][U], 8 * wave(0, 3)[1])
