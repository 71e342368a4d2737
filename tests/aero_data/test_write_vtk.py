import os
import shutil

import numpy as np
import pytest
import pyvista
import torch

from tests.aero_data.cases import (
    config_of,
    contents,
    fault,
    mesh_case,
    same,
    surface_config,
    write_cases,
)
from tests.aero_data.test_examples import CONFIGS
from tests.aero_data.test_meshes import ball, tetrahedron
from tests.formats.foam_cases import field, grid, slab
from tests.runners.capped import full_disk
from typedflow.aero import AeroConfig, open_dataset
from typedflow.data.store.convert import convert


def through_store(config, folder):
    assert not convert(config, folder / "store").failed
    return AeroConfig.load(folder / "store" / "config.yaml")


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("name", ["ahmedml", "naca0012_points", "cavity"])
def test_real_meshes_keep_all_they_had_and_gain_the_fields(shared_data, tmp_path, name, stored):
    config = AeroConfig.load(CONFIGS / f"{name}.yaml")
    dataset = open_dataset(through_store(config, tmp_path) if stored else config, "all")
    outputs = [key for key, field in config.sample_fields().items() if field.role == "output"]
    written = dataset.write_vtk(-1, {f"{key}_error": dataset[-1][key] for key in outputs}, tmp_path / "out")
    assert len(written) == len(config.data_specs.domains)
    at = "cell" if name == "cavity" else "point"
    for path in written:
        result, source = (
            pyvista.read(path),
            pyvista.read(config.dataset.root / dataset.case_name(-1) / path.name),
        )
        added = set(result.array_names) - set(source.array_names)
        assert added == {f"{key}_error" for key in outputs if path.match(config.dataset.fields[key].file)}
        for array in added:
            original = source[config.dataset.fields[array.removesuffix("_error")].array]
            np.testing.assert_array_equal(getattr(result, f"{at}_data").pop(array), original)
        assert result == source


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("file", ["m.vtp", "m.vtk"])
@pytest.mark.parametrize(("at", "other"), [("point", "cell"), ("cell", "point")])
def test_four_points_and_four_faces_are_written_as_declared(tmp_path, at, other, file, stored):
    mesh_case(tmp_path / "cases", tetrahedron(), file)
    config = surface_config(tmp_path / "cases", file, {"p": 1}, p={"array": "p", "at": at})
    dataset = open_dataset(through_store(config, tmp_path) if stored else config)
    (path,) = dataset.write_vtk(0, {"my guess é": torch.arange(4.0, requires_grad=True)}, tmp_path / "out")
    result = pyvista.read(path)
    assert getattr(result, f"{at}_data")["my guess é"].tolist() == [0, 1, 2, 3]
    assert list(getattr(result, f"{other}_data")) == ["p"]


def test_arrays_without_a_mesh_become_point_clouds(tmp_path):
    arrays = write_cases(tmp_path / "cases")["run_1"]
    fields = {"surface_pressure": arrays["surface_pressure"], "error": arrays["volume_velocity"]}
    surface, volume = open_dataset(config_of(tmp_path / "cases")).write_vtk(0, fields, str(tmp_path / "out"))
    assert (surface.name, volume.name) == ("surface.vtp", "volume.vtp")
    assert same(torch.tensor(pyvista.read(volume).points), arrays["volume_position"])
    np.testing.assert_array_equal(pyvista.read(volume)["error"], arrays["volume_velocity"])


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [
        ("surface_pressure", (5, 1), 'has 5 rows, but "surface" has 6'),
        ("error", (6, 1), "Start its name with the domain's"),
        ("surface_pressure", (1, 6, 1), "no batch axis"),
        ('surface_"p"', (6, 1), "cannot hold a name"),
    ],
)
def test_a_bad_field_writes_nothing(tmp_path, name, shape, message):
    write_cases(tmp_path / "cases", shapes={"surface_position": (6, 3), "volume_position": (6, 3)})
    dataset, good = open_dataset(config_of(tmp_path / "cases")), {"volume_u": np.ones(6)}
    assert message in fault(lambda: dataset.write_vtk(0, {**good, name: np.ones(shape)}, tmp_path / "out"))
    assert not (tmp_path / "out").exists()
    assert dataset.write_vtk(0, good, tmp_path / "out") == [tmp_path / "out" / "volume.vtp"]


@pytest.fixture
def config(tmp_path):
    mesh_case(tmp_path / "cases", ball(), "m.vtp")
    return surface_config(tmp_path / "cases", "m.vtp", {"p": 1}, p={"array": "other"})


FIELDS = {"guess": np.zeros(ball().n_points)}


def test_the_source_is_never_overwritten(tmp_path, config):
    before = contents(tmp_path)
    assert "would be lost" in fault(
        lambda: open_dataset(config).write_vtk(0, FIELDS, tmp_path / "cases" / "a")
    )
    assert contents(tmp_path) == before


def refused(config, folder, everything, index=0):
    before = contents(everything)
    message = fault(lambda: open_dataset(config).write_vtk(index, FIELDS, folder))
    assert contents(everything) == before
    return message


def written(config, folder, value=0, index=0):
    (path,) = open_dataset(config).write_vtk(index, {"guess": FIELDS["guess"] + value}, folder)
    assert (pyvista.read(path)["guess"] == value).all()
    return path


def from_cad(root, **sources):
    mesh_case(root, ball(), "m.stl")
    return surface_config(root, "m.stl", dict.fromkeys(sources, 1), **sources)


@pytest.mark.parametrize("file", ["m.vtp", "m.vtk"])
def test_a_result_replaces_that_of_its_own_case_alone(tmp_path, file):
    for root, case in (("cases", "a"), ("cases", "b"), ("others", "a")):
        mesh_case(tmp_path / root, ball(), file, case)
    config, others = (surface_config(tmp_path / root, file, {}) for root in ("cases", "others"))
    store, out = through_store(config, tmp_path), tmp_path / "out"
    assert {written(each, out, value) for value, each in enumerate([config, config, store, config])} == {
        out / file
    }
    assert str(tmp_path.name).encode() not in (out / file).read_bytes()
    for each, index in (
        (config, 1),
        (store, 1),
        (others, 0),
        (through_store(others, tmp_path / "second"), 0),
    ):
        assert "of this data set, and would be lost. Give each case" in refused(each, out, tmp_path, index)
    assert written(config, out / "b", index=1) == out / "b" / file


def test_a_result_is_still_known_when_the_project_or_the_store_has_moved(tmp_path):
    write_cases(tmp_path / "old" / "cases", shapes={"surface_position": (ball().n_points, 3)})
    specs = {"position_dim": 3, "domains": {"surface": {}}}
    config = config_of(tmp_path / "old" / "cases", data_specs=specs)
    through_store(config, tmp_path / "old")
    path = written(config, tmp_path / "old" / "out")
    shutil.copytree(tmp_path / "old" / "store", tmp_path / "scratch" / "job")
    assert written(AeroConfig.load(tmp_path / "scratch" / "job" / "config.yaml"), path.parent, 1) == path
    written(config, path.parent, 2)
    new = (tmp_path / "old").rename(tmp_path / "new")
    assert written(config_of(new / "cases", data_specs=specs), new / "out", 3) == new / "out" / path.name


@pytest.mark.parametrize("kind", ["the solver's", "an edited result", "a config", "a folder"])
def test_no_other_file_is_replaced(tmp_path, kind):
    config = from_cad(tmp_path / "cases")
    path = written(config, tmp_path / "cases" / "a")
    if kind == "a folder":
        path.unlink()
        path.mkdir()
    elif kind == "a config":
        path.write_text("root: cases")
    else:
        (ball() if kind == "the solver's" else pyvista.read(path)).save(path)
    assert "m.vtp is not a result" in refused(config, path.parent, tmp_path)


def test_a_refusal_of_the_second_file_leaves_the_first_unwritten(tmp_path):
    write_cases(tmp_path / "cases")
    ball().save(tmp_path / "volume.vtp")
    dataset, before = open_dataset(config_of(tmp_path / "cases")), contents(tmp_path)
    fields = {"surface_error": np.zeros(6), "volume_error": np.zeros(9)}
    assert "volume.vtp is not" in fault(lambda: dataset.write_vtk(0, fields, tmp_path))
    assert contents(tmp_path) == before


@pytest.mark.parametrize("stored", [False, True])
def test_a_result_that_has_become_a_source_stays(tmp_path, stored):
    root = tmp_path / "cases"
    folder = written(from_cad(root), root / "a").parent
    config = from_cad(root, p={"file": "m.vtp", "array": "guess"})
    assert "m.vtp" in refused(through_store(config, tmp_path) if stored else config, folder, tmp_path)


@pytest.mark.parametrize("pattern", ["*.vtp", "m.vtp", "../a/?.vtp"])
def test_a_result_is_not_written_where_the_solvers_file_is_expected(tmp_path, pattern):
    root = tmp_path / "cases"
    dataset = open_dataset(
        from_cad(root, p={"file": pattern, "array": "guess", "at": "point"}), targets=False
    )
    found = fault(lambda: dataset.write_vtk(0, FIELDS, root / "a"))
    assert f'could be read as "{pattern}" of the case "a". Write to a folder outside' in found
    assert dataset.write_vtk(0, FIELDS, root / "a" / "out") == [root / "a" / "out" / "m.vtp"]


def test_a_store_puts_no_new_file_beside_its_sources(tmp_path):
    config = from_cad(root := tmp_path / "cases")
    store = through_store(config, tmp_path)
    assert 'could be read as a file of the case "a"' in refused(store, root / "a", tmp_path)
    assert written(store, root / "a" / "out") == root / "a" / "out" / "m.vtp"
    assert written(config, root / "a") == written(store, root / "a", 1)


def test_a_result_does_not_become_a_case(tmp_path, config):
    root = tmp_path / "cases"
    assert 'could be read as the case "out"' in refused(config, root / "out", tmp_path)
    (root / "old").mkdir()
    for keys, folder in (({"exclude": "o*"}, "out"), ({"cases": "a*"}, "results")):
        narrowed = config.model_copy(update={"dataset": config.dataset.model_copy(update=keys)})
        written(narrowed, root / folder)
        assert len(open_dataset(narrowed)) == 1
    mesh_case(tmp_path, ball(), "m.stl", "flat")
    flat = config_of(
        tmp_path / "flat", {"files": "m.*"}, data_specs={"position_dim": 3, "domains": {"body": {}}}
    )
    assert 'could be read as the case "m.vtp"' in refused(flat, tmp_path / "flat", tmp_path)
    assert written(flat, tmp_path / "flat" / "out").name == "m.vtp"


def test_a_full_disk_leaves_the_earlier_file(tmp_path, config):
    open_dataset(config).write_vtk(0, FIELDS, tmp_path / "out")
    before = contents(tmp_path)
    with pytest.raises(OSError, match=r"m\.vtp"), full_disk(1000):
        open_dataset(config).write_vtk(0, FIELDS, tmp_path / "out")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("change", [os.remove, lambda path: ball().scale(2).save(path)])
def test_a_store_whose_source_is_gone_or_has_changed(tmp_path, config, change):
    dataset = open_dataset(through_store(config, tmp_path))
    change(tmp_path / "cases" / "a" / "m.vtp")
    assert "is gone or has changed" in fault(lambda: dataset.write_vtk(0, FIELDS, tmp_path / "out"))


@pytest.mark.parametrize("positions", [{}, {"columns": [0, 1, 2]}, {"array": "C"}])
def test_a_store_of_a_run_that_has_since_been_reconstructed_in_another_order(tmp_path, positions):
    case = tmp_path / "cases/a"
    for number in range(2):
        slab(case, number, 2)
        field(case / f"processor{number}/1/C", [(number + 0.5, 0.5, 0.5)])
    mesh = {"file": "case.foam", "block": "internalMesh", "time": "last"}
    fields = {"surface_position": mesh | positions, "surface_p": {**mesh, "array": "p"}}
    specs = {"position_dim": 3, "surface_output_dims": {"p": 1}}
    config = config_of(case.parent, {"fields": fields}, data_specs=specs)
    dataset = open_dataset(through_store(config, tmp_path))

    def written():
        (path,) = dataset.write_vtk(0, {"surface_x": dataset[0]["surface_position"]}, tmp_path / "out")
        return pyvista.read(path)

    assert written()["surface_x"].tolist() == written().cell_centers().points.tolist()
    grid(case, (2, 1, 1), lambda x, y, z: (2 - x, 1 - y, z))
    field(case / "1/p", [1, 0])
    assert "is gone or has changed" in fault(written)
    if "array" not in positions:
        grid(case, (2, 1, 1))
        assert written()["surface_x"][:, 0].tolist() == [0.5, 1.5]
