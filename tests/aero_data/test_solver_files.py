import os
import re
import shutil
from contextlib import suppress

import numpy as np
import pytest
import pyvista
from vtkmodules.vtkCommonCore import vtkObject

from tests.aero_data import solver_files
from tests.aero_data.cases import config_of, fault, mesh_case, same, surface_config
from tests.aero_data.solver_files import CENTRES, FAMILIES, plate
from tests.aero_data.test_meshes import ball
from typedflow.aero import AeroConfig, convert, open_dataset
from typedflow.data.formats import is_known, open_file
from typedflow.data.formats.meshes.openfoam import OpenFoamReader
from typedflow.data.formats.protocol import StoredArray
from typedflow.schema.errors import DataError


def planar(root, **source):
    """The output "p" and its positions, in the plane."""
    source = {"array": "p", **source}
    return surface_config(root, source["file"], {"p": 1}, 2, p=source)


def written(root, family, p=(1, 2)):
    (root / "a").mkdir(parents=True, exist_ok=True)
    return family(root / "a", p)


def pressure(root, **source):
    return open_dataset(planar(root, **source))[0]["surface_p"][:, 0].tolist()


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_is_read_and_written(tmp_path, family):
    root = tmp_path / "mes données"
    dataset = open_dataset(planar(root, **written(root, family)))
    assert same(dataset[0]["surface_position"], CENTRES)
    assert same(dataset[0]["surface_p"], [1, 2])
    (path,) = dataset.write_vtk(0, {"guess": [3, 4]}, tmp_path / "out")
    result = pyvista.read(path)
    assert path.suffix in (".vtp", ".vtu")
    assert result.cell_data["guess"].tolist() == [3, 4]
    np.testing.assert_allclose(result.cell_centers().points[:, :2], CENTRES)


@pytest.mark.parametrize("family", FAMILIES)
def test_convert_notices_a_change_in_any_file_of_a_case(tmp_path, family):
    root, store = tmp_path / "cases", tmp_path / "store"
    config = planar(root, **written(root, family))
    assert convert(config, store).converted == ["a"]
    assert convert(config, store).unchanged == ["a"]
    written(tmp_path / "later", family, (1, 3))
    for new in (path for path in (tmp_path / "later").rglob("*") if path.is_file()):
        if (old := root / new.relative_to(tmp_path / "later")).read_bytes() != new.read_bytes():
            shutil.copyfile(new, old)
            os.utime(old, (1, 1))
    assert convert(config, store).converted == ["a"]
    dataset = open_dataset(AeroConfig.load(store / "config.yaml"))
    assert same(dataset[0]["surface_p"], [1, 3])
    (path,) = dataset.write_vtk(0, {"guess": dataset[0]["surface_p"]}, tmp_path / "out")
    assert pyvista.read(path).cell_data["guess"].tolist() == [1, 3]


@pytest.mark.parametrize("family", FAMILIES[:-1])
def test_a_cut_or_missing_part_is_never_misread(tmp_path, capfd, family):
    source = written(tmp_path, family)
    files = open_file(tmp_path / "a" / source["file"], source.get("time")).files()
    for file in (each for each in files if each.stat().st_size):
        whole = file.read_bytes()
        for spoil in (lambda: file.write_bytes(whole[: len(whole) // 2]), file.unlink):  # noqa: B023
            spoil()
            with suppress(DataError):
                assert pressure(tmp_path, **source) == [1, 2], file
        file.write_bytes(whole)
    assert capfd.readouterr().err == ""


def test_openfoam_lists_its_times_and_blocks(tmp_path):
    written(tmp_path, solver_files.openfoam)
    source = {"file": "case.foam", "block": "internalMesh"}
    assert 'has several times. Set "time" to "last", or to one of 0, 0.3, 10.' in fault(
        lambda: pressure(tmp_path, **source)
    )
    assert "has no time 0.4" in fault(lambda: pressure(tmp_path, **source, time=0.4))
    assert pressure(tmp_path, **source, time=0.3) == [5, 5]
    assert pressure(tmp_path, **source, time=0) == [0, 0]
    assert '"internalMesh", "boundary/lowerWall", "boundary/upperWall"' in fault(
        lambda: pressure(tmp_path, file="case.foam", time="last")
    )
    assert 'Did you mean "upperWall"?' in fault(
        lambda: pressure(tmp_path, file="case.foam", time=10, block="uperWall")
    )


def crashed(root, family):
    """A case whose run wrote nothing after its initial state."""
    source, case = {**written(root, family), "time": "last"}, root / "a"
    for folder in [*case.glob("**/0.3"), *case.glob("**/10")]:
        shutil.rmtree(folder)
    lists = {
        "m.pvd": '<VTKFile><Collection><DataSet timestep="0" file="first.vtp"/></Collection></VTKFile>',
        "m.vtk.series": '{"files": [{"name": "first.vtk", "time": 0}]}',
    }
    if family is solver_files.ensight:
        lists["m.case"] = (case / "m.case").read_text().replace("steps: 2", "steps: 1").replace(" 0.1", "")
    if source["file"] in lists:
        (case / source["file"]).write_text(lists[source["file"]])
    return source


FOAM = [solver_files.openfoam, solver_files.decomposed_openfoam]
SERIES = [solver_files.pvd, solver_files.series, solver_files.ensight]


@pytest.mark.parametrize(
    ("family", "time"), [*((each, "last") for each in FOAM + SERIES), *((each, None) for each in FOAM)]
)
def test_the_initial_state_of_a_crashed_run_is_read_only_by_its_time(tmp_path, family, time):
    source = {**crashed(tmp_path, family), "time": time}
    found = fault(lambda: pressure(tmp_path, **source))
    assert re.search('case "a".*only the time 0, the initial state.*"dataset.exclude".*"time: 0"', found)
    assert pressure(tmp_path, **{**source, "time": 0}) == [0, 0]
    assert same(open_dataset(planar(tmp_path, **source), targets=False)[0]["surface_position"], CENTRES)


def test_runs_may_end_at_different_times_and_a_crashed_one_is_named(tmp_path):
    source = crashed(root := tmp_path / "cases", solver_files.openfoam)
    for case, time in (("b", "312"), ("c", "458"), ("d", "500")):
        shutil.copytree(root / "a", root / case)
        solver_files.foam_pressure(root / case, time, (int(time), 1))
    shutil.rmtree(root / "d" / "0")
    config = planar(root, **source)
    assert list(convert(config, tmp_path / "store").failed) == ["a"]
    config = config.model_copy(update={"dataset": config.dataset.model_copy(update={"exclude": "a"})})
    assert [each["surface_p"].max() for each in open_dataset(config)] == [312, 458, 500]


def test_a_store_that_holds_an_initial_state_loses_it(tmp_path, monkeypatch):
    config = planar(root := tmp_path / "cases", **crashed(root, solver_files.openfoam))
    with monkeypatch.context() as patch:
        patch.setattr(OpenFoamReader, "is_unsolved", lambda _: False)
        patch.setattr(OpenFoamReader, "may_crash", False)
        assert convert(config, tmp_path / "store").converted == ["a"]
    assert "the initial state" in str(convert(config, tmp_path / "store").failed["a"])


@pytest.mark.parametrize(("start", "unsolved"), [("startTime", True), ("latestTime", False)])
def test_a_run_that_starts_at_another_time(tmp_path, start, unsolved):
    source, case = crashed(tmp_path, solver_files.openfoam), tmp_path / "a"
    (case / "0").rename(case / "100")
    settings = f"startFrom {start}; startTime 100; // startTime 0;\ndeltaT 1; writeInterval 1;"
    solver_files.foam_file(case / "system" / "controlDict", "dictionary", settings)
    if unsolved:
        assert '"time: 100"' in fault(lambda: pressure(tmp_path, **source))
    assert pressure(tmp_path, **{**source, "time": 100 if unsolved else "last"}) == [0, 0]


def test_a_steady_result_is_no_initial_state(tmp_path):
    assert pressure(tmp_path, **{**written(tmp_path, solver_files.cgns), "time": "last"}) == [1, 2]
    mesh_case(tmp_path, plate(), "m.vtp")
    for step, time in (('timestep="0"', None), ('timestep="250"', "last"), ("", "last")):
        member = f'<DataSet {step} file="m.vtp"/>'
        (tmp_path / "a" / "m.pvd").write_text(f"<VTKFile><Collection>{member}</Collection></VTKFile>")
        assert pressure(tmp_path, file="m.pvd", time=time) == [1, 2]


def test_openfoam_gives_no_interpolated_copies(tmp_path):
    source = written(tmp_path, solver_files.openfoam)
    assert '"p" is cell data' in fault(lambda: pressure(tmp_path, **source, at="point"))
    assert pressure(tmp_path, **{**source, "file": "system/controlDict"}) == [1, 2]


@pytest.mark.parametrize(
    ("block", "values"),
    [
        ("upperWall", [7, 7]),
        ("boundary/lowerWall", [1, 2]),
        ("*Wall", [1, 2, 7, 7]),
        (["upperWall", "*Wall", "lowerWall"], [1, 2, 7, 7]),
    ],
)
def test_blocks_are_merged_once_each_in_the_order_of_the_file(tmp_path, block, values):
    assert pressure(tmp_path, **{**written(tmp_path, solver_files.openfoam), "block": block}) == values


def test_an_ensight_variable_that_only_some_parts_have(tmp_path):
    source, geometry = written(tmp_path, solver_files.ensight), tmp_path / "a" / "m.geo"
    part = geometry.read_text().partition("part\n")[2].replace("1\nplate", "2\nlid")
    geometry.write_text(f"{geometry.read_text()}part\n{part}")
    assert pressure(tmp_path, **source, block="plate") == [1, 2]
    assert 'no array "p"' in fault(lambda: pressure(tmp_path, **source, block="lid"))


def test_a_decomposed_case_must_be_whole(tmp_path):
    source, case = written(tmp_path, solver_files.decomposed_openfoam), tmp_path / "a"
    shutil.copytree(case / "processor0", case / "processor1")
    assert pressure(tmp_path, **source) == [1, 2, 1, 2]
    shutil.rmtree(case / "processor1" / "10")
    assert "processor1 is missing, or lacks time 10" in fault(lambda: pressure(tmp_path, **source))
    (case / "processors2" / "20").mkdir(parents=True)
    assert "Run reconstructPar" in fault(lambda: pressure(tmp_path, **source))


def test_the_pieces_of_a_partitioned_file_are_read_as_they_are(tmp_path):
    source, piece = written(tmp_path, solver_files.pvtu), plate().cast_to_unstructured_grid()
    piece.cell_data["vtkGhostType"] = np.uint8([1, 0])
    piece.save(tmp_path / "a" / "piece_1.vtu")
    assert pressure(tmp_path, **source) == [1, 2]
    piece.clear_data()
    piece.save(tmp_path / "a" / "piece_1.vtu")
    assert 'one of its pieces has no cell data "p"' in fault(lambda: pressure(tmp_path, **source))


def test_an_array_never_takes_the_time_of_another_source(tmp_path):
    source = written(tmp_path, solver_files.pvd)
    config = surface_config(tmp_path, source["file"], {"p": 1}, position={"time": 2}, p={"array": "p"})
    assert "has several times" in fault(lambda: open_dataset(config)[0])


def test_a_surface_and_a_volume_from_one_file(tmp_path):
    source = written(tmp_path / "cases", solver_files.openfoam)
    specs = {"position_dim": 2, "surface_output_dims": {"p": 1}, "volume_output_dims": {"p": 1, "sdf": 1}}
    fields = {
        "surface_position": "case.foam",
        "surface_p": {**source, "block": "*Wall", "array": "p"},
        "volume_position": "case.foam",
        "volume_p": {**source, "array": "p"},
        "volume_sdf": {"file": "case.foam", "block": "lowerWall", "derive": "sdf"},
    }
    dataset = open_dataset(config_of(tmp_path / "cases", {"fields": fields}, data_specs=specs))
    assert same(dataset[0]["surface_position"], [[0.5, 0], [1.5, 0], [0.5, 1], [1.5, 1]])
    assert same(dataset[0]["volume_sdf"].abs(), [0.5, 0.5])
    results = {"surface_guess": [1, 2, 3, 4], "volume_guess": [5, 6]}
    surface, volume = dataset.write_vtk(0, results, tmp_path / "out")
    assert (surface.name, volume.name) == ("case_surface.vtu", "case_volume.vtu")
    assert pyvista.read(surface)["p"].tolist() == [1, 2, 7, 7]
    assert pyvista.read(surface)["surface_guess"].tolist() == [1, 2, 3, 4]


def test_blocks_of_one_name_and_of_none(tmp_path):
    regions = {
        "air": pyvista.MultiBlock({"wall": plate()}),
        "steel": pyvista.MultiBlock({"wall": plate((3, 4))}),
    }
    blocks = pyvista.MultiBlock(regions)
    blocks.append(plate((5, 6)), "air")
    blocks.append(plate((7, 8)), " ")
    blocks.append(plate().cell_data_to_point_data(), "lid [1]")
    mesh_case(tmp_path, blocks, "m.vtm")
    assert 'could be any of "air#1/wall", "steel/wall"' in fault(
        lambda: pressure(tmp_path, file="m.vtm", block="wall")
    )
    assert 'could be any of "air#1", "air#2"' in fault(lambda: pressure(tmp_path, file="m.vtm", block="air"))
    assert pressure(tmp_path, file="m.vtm", block="air/wall") == [1, 2]
    for block, values in {"*/wall": [1, 2, 3, 4], "steel": [3, 4], "air#2": [5, 6], 3: [7, 8]}.items():
        assert pressure(tmp_path, file="m.vtm", block=block) == values
    assert len(pressure(tmp_path, file="m.vtm", block="lid [1]")) == 6
    assert 'the block "lid [1]" has no cell data "p"' in fault(
        lambda: pressure(tmp_path, file="m.vtm", block="*", at="cell")
    )


def test_the_parts_of_one_group_are_one_block(tmp_path):
    members = ""
    for part, group in enumerate(["fluid", "fluid", "solid"]):
        mesh_case(tmp_path, plate((part, part)), f"{part}.vtp")
        members += f'<DataSet group="{group}" part="{part}" file="{part}.vtp"/>'
    (tmp_path / "a" / "m.pvd").write_text(f"<VTKFile><Collection>{members}</Collection></VTKFile>")
    assert pressure(tmp_path, file="m.pvd", block="fluid") == [0, 0, 1, 1]


def test_a_block_or_a_time_that_a_file_cannot_have(tmp_path):
    mesh_case(tmp_path, plate(), "m.vtp")
    np.savez(tmp_path / "a" / "m.npz", p=[1, 2])
    assert pressure(tmp_path, file="m.vtp", time="last") == [1, 2]
    assert 'Remove "time"' in fault(lambda: pressure(tmp_path, file="m.vtp", time=1))
    assert 'Remove "block"' in fault(lambda: pressure(tmp_path, file="m.vtp", block="wall"))
    config = surface_config(tmp_path, "m.vtp", {"p": 1}, p={"file": "m.npz", "array": "p", "time": 0})
    assert 'is no mesh. "time" needs' in fault(lambda: open_dataset(config)[0])


def test_a_file_says_what_it_holds(tmp_path):
    written(tmp_path, solver_files.openfoam)
    file = open_file(tmp_path / "a" / "case.foam", "last")
    assert file.times() == [0, 0.3, 10]
    assert file.blocks() == ["internalMesh", "boundary/lowerWall", "boundary/upperWall", "boundary/sides"]
    assert file.arrays(["*Wall"]) == [StoredArray("p", 1, 4, "cell")]
    known = [is_known(tmp_path / name) for name in ("M.VTU", "a.cas.h5", "a.dat.h5", "a.png", "h5")]
    assert known == [True, True, False, False, False]


def positions(root, file):
    return open_dataset(surface_config(root, file, {}))[0]["surface_position"]


SURFACES = [("m.stl", True), ("m.stl", False), ("m.ply", True), ("m.ply", False)]


@pytest.mark.parametrize(("file", "binary"), [*SURFACES, ("m.obj", False)])
def test_surfaces_from_cad(tmp_path, file, binary):
    mesh_case(tmp_path / "cases", ball(), file, binary=binary)
    assert sorted(positions(tmp_path / "cases", file).tolist()) == sorted(ball().points.tolist())
    dataset = open_dataset(surface_config(tmp_path / "cases", file, {}))
    (path,) = dataset.write_vtk(0, {"x": dataset[0]["surface_position"][:, 0]}, tmp_path)
    assert path.name == "m.vtp"
    assert pyvista.read(path)["x"].tolist() == pyvista.read(path).points[:, 0].tolist()


@pytest.mark.parametrize(("file", "binary"), SURFACES)
def test_a_cut_surface_is_refused(tmp_path, file, binary):
    path = mesh_case(tmp_path, ball(), file, binary=binary)
    whole = path.read_bytes()
    between_triangles = 84 + 50 * 10 if binary else whole.find(b"\n", len(whole) // 2) + 1
    for length in (between_triangles, len(whole) // 3, len(whole) - 60):
        path.write_bytes(whole[:length])
        assert "cut short" in fault(lambda: positions(tmp_path, file))


@pytest.mark.parametrize("binary", [True, False])
def test_a_cut_legacy_file_is_refused_with_warnings_switched_off(tmp_path, binary):
    path = mesh_case(
        tmp_path, pyvista.PolyData(np.random.default_rng(0).random((200, 3))), "m.vtk", binary=binary
    )
    path.write_bytes(path.read_bytes()[:2000])
    vtkObject.GlobalWarningDisplayOff()
    try:
        assert "cut short" in fault(lambda: positions(tmp_path, "m.vtk"))
        assert not vtkObject.GetGlobalWarningDisplay()
    finally:
        vtkObject.GlobalWarningDisplayOn()


@pytest.mark.parametrize("number", ["0.2-100", "0.2D+01"])
@pytest.mark.parametrize("file", ["m.vtp", "m.vtk"])
def test_an_exponent_in_the_form_of_fortran_is_refused(tmp_path, file, number):
    path = mesh_case(tmp_path, plate((0.125, 2)), file, binary=False)
    path.write_text(path.read_text().replace("vtk output", "run 0.5-100 of 3"))
    assert pressure(tmp_path, file=file) == [0.125, 2]
    path.write_text(path.read_text().replace("0.125", number))
    assert f'"{number}" has an exponent in Fortran\'s form' in fault(lambda: pressure(tmp_path, file=file))
