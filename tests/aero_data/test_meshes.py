import numpy as np
import pytest
import pyvista
from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

from tests.aero_data.cases import config_of, fault, mesh_case, same, surface_config
from typedflow.aero import AeroMultistagePipeline, measure, open_dataset, predict
from typedflow.schema.errors import DataError


def ball():
    mesh = pyvista.Sphere(theta_resolution=6, phi_resolution=6)
    mesh.clear_data()
    mesh.points = np.round(mesh.points.astype(float) * 16) / 16
    mesh.point_data["other"] = np.ones(mesh.n_points)
    mesh.point_data["static(p) é"] = np.arange(mesh.n_points) + 0.5
    mesh.cell_data["on cells"] = np.arange(mesh.n_cells)
    return mesh


def centroids(triangles):
    return triangles.points[triangles.regular_faces].mean(axis=1)


def tetrahedron():
    mesh = pyvista.Tetrahedron()
    mesh.clear_data()
    mesh.point_data["p"] = [1.0, 2, 3, 4]
    mesh.cell_data["p"] = [10.0, 20, 30, 40]
    return mesh


def first(root, file, array="static(p) é", targets=True, **source):
    return open_dataset(surface_config(root, file, {"p": 1}, p={"array": array, **source}), targets=targets)[
        0
    ]


FORMS = [
    ("m.vtp", {"binary": False}),
    ("m.vtp", {"compression": None}),
    ("m.vtp", {"compression": "lz4"}),
    ("m.vtu", {}),
    ("m.vtk", {}),
    ("m.vtk", {"binary": False}),
]


def saved(root, file, options):
    return mesh_case(root, ball().cast_to_unstructured_grid() if file == "m.vtu" else ball(), file, **options)


@pytest.mark.parametrize(("file", "options"), FORMS)
def test_ways_of_saving_a_mesh(tmp_path, file, options):
    root = tmp_path / "mes données"
    path = saved(root, file, options)
    if options.get("binary") is False:
        path.write_bytes(path.read_bytes().rstrip().replace(b"\n", b"\r\n"))
    path.rename(path.with_name(file.upper()))
    sample = first(root, file.upper())
    assert same(sample["surface_position"], ball().points)
    assert same(sample["surface_p"], ball()["static(p) é"])


@pytest.mark.parametrize("legacy", [False, True])
@pytest.mark.parametrize("suffix", [".vti", ".vtr", ".vts"])
def test_structured_grids_are_read_and_written(tmp_path, suffix, legacy):
    image = pyvista.ImageData(dimensions=(3, 2, 2))
    image.cell_data["p"] = [1.0, 2.0]
    grid = {".vti": image, ".vtr": image.cast_to_rectilinear_grid(), ".vts": image.cast_to_structured_grid()}[
        suffix
    ]
    file = mesh_case(tmp_path / "cases", grid, "m.vtk" if legacy else f"m{suffix}", binary=False).name
    dataset = open_dataset(surface_config(tmp_path / "cases", file, {"p": 1}, p={"array": "p"}))
    assert same(dataset[0]["surface_position"], [[0.5, 0.5, 0.5], [1.5, 0.5, 0.5]])
    (written,) = dataset.write_vtk(0, {"guess": dataset[0]["surface_p"]}, tmp_path)
    assert pyvista.read(written).cell_data["guess"].tolist() == [1, 2]


def test_raw_appended_data(tmp_path):
    (tmp_path / "a").mkdir()
    writer = vtkXMLPolyDataWriter()
    writer.SetFileName(str(tmp_path / "a" / "m.vtp"))
    writer.SetInputData(ball())
    writer.EncodeAppendedDataOff()
    writer.SetByteOrderToBigEndian()
    writer.Write()
    assert same(first(tmp_path, "m.vtp")["surface_p"], ball()["static(p) é"])


@pytest.mark.parametrize(("file", "options"), FORMS)
def test_a_cut_file_is_never_misread_and_vtk_prints_nothing(tmp_path, capfd, file, options):
    path = saved(tmp_path, file, options)
    whole = path.read_bytes()
    refused = 0
    for length in (lengths := range(0, len(whole) - 8, len(whole) // 60)):
        path.write_bytes(whole[:length])
        try:
            assert same(first(tmp_path, file)["surface_p"], ball()["static(p) é"])
        except DataError:
            refused += 1
    assert refused > len(lengths) * 0.8
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("file", ["m.vtp", "m.vtk", "m.stl"])
@pytest.mark.parametrize(
    ("text", "message"),
    [("<html>Not found</html>", "cannot be read as"), ("version https://git-lfs.github.com", "git lfs pull")],
)
def test_something_else_in_place_of_a_mesh(tmp_path, file, text, message):
    mesh_case(tmp_path, ball(), file).write_text(text)
    assert message in fault(lambda: first(tmp_path, file))


def test_an_array_of_another_name(tmp_path):
    mesh_case(tmp_path, ball(), "m.vtp")
    found = fault(lambda: first(tmp_path, "m.vtp", "others"))
    assert found.startswith('case "a", key "surface_p": ')
    assert 'no array "others". Did you mean "other"?' in found
    assert "no array is chosen" in fault(lambda: first(tmp_path, "m.vtp", None))


@pytest.mark.parametrize("targets", [True, False])
def test_cell_data_lies_at_cell_centres(tmp_path, targets):
    mesh_case(tmp_path, ball(), "m.vtp")
    assert same(first(tmp_path, "m.vtp", "on cells", targets)["surface_position"], centroids(ball()))


def test_a_mesh_without_arrays_follows_the_training_cases(tmp_path):
    bare = ball()
    bare.clear_data()
    mesh_case(tmp_path, bare, "m.vtp")
    assert 'Add "at: point" or "at: cell"' in fault(
        lambda: first(tmp_path, "m.vtp", "on cells", targets=False)
    )
    mesh_case(tmp_path, ball(), "m.vtp", case="b")
    assert same(first(tmp_path, "m.vtp", "on cells", targets=False)["surface_position"], centroids(bare))


def test_four_points_and_four_faces(tmp_path):
    mesh = tetrahedron()
    mesh_case(tmp_path, mesh, "m.vtp")
    assert 'Add "at: point" or "at: cell" to "surface_p"' in fault(lambda: first(tmp_path, "m.vtp", "p"))
    for at, positions in (("point", mesh.points), ("cell", mesh.cell_centers().points)):
        sample = first(tmp_path, "m.vtp", "p", at=at)
        assert same(sample["surface_p"], mesh.get_array("p", at))
        assert same(sample["surface_position"], positions)


def test_point_and_cell_data_cannot_share_a_domain_even_in_equal_numbers(tmp_path):
    mesh = tetrahedron()
    mesh.rename_array("p", "q", "cell")
    mesh_case(tmp_path, mesh, "m.vtp")
    dataset = open_dataset(
        surface_config(tmp_path, "m.vtp", {"p": 1, "q": 1}, p={"array": "p"}, q={"array": "q"})
    )
    assert '"q" is cell data, but the domain\'s rows are points' in fault(lambda: dataset[0])


def test_a_flat_mesh_in_two_dimensions(tmp_path):
    mesh = pyvista.Plane(center=(0, 0, 2), i_resolution=2, j_resolution=2)
    mesh.points[:, 2] = 2
    mesh.point_data["u"] = mesh.points * [1, 1, 0]
    mesh_case(tmp_path, mesh, "m.vtp")
    dataset = open_dataset(surface_config(tmp_path, "m.vtp", {"u": 2}, position_dim=2, u={"array": "u"}))
    assert same(dataset[0]["surface_position"], mesh.points[:, :2])
    assert same(dataset[0]["surface_u"], mesh["u"][:, :2])
    mesh.points[0, 2] = 3
    mesh_case(tmp_path, mesh, "m.vtp")
    assert "asks for [rows, 2]" in fault(lambda: dataset[0])


@pytest.mark.parametrize("file", ["m.vtp", "m.vtk"])
@pytest.mark.parametrize("bare", [False, True])
def test_conditioning_from_field_data(tmp_path, file, bare):
    mesh = pyvista.PolyData(ball().points) if bare else ball()
    mesh.field_data["Mach"] = [0.5]
    mesh_case(tmp_path, mesh, file, binary=False)
    specs = {"position_dim": 3, "conditioning_dims": {"mach": 1}, "domains": {"body": {}}}
    fields = {"body_position": file, "mach": {"file": file, "array": "Mach"}}
    assert open_dataset(config_of(tmp_path, {"fields": fields}, data_specs=specs))[0]["mach"].tolist() == [
        0.5
    ]


def test_ten_cells_are_predicted_in_chunks_of_four(tmp_path):
    mesh = pyvista.Plane(i_resolution=5, j_resolution=2)
    mesh.cell_data["p"] = pressure = 101325 + 10 * np.arange(10.0)
    mesh_case(tmp_path, mesh, "m.vtp")
    config = surface_config(tmp_path, "m.vtp", {"p": 1}, p={"array": "p"})
    settings = {"num_surface_points": 4, "normalize": True, "dataset_statistics": measure(config).statistics}
    pipeline = AeroMultistagePipeline(config.model_copy(update=settings))

    def model(batch):
        assert batch["surface_p_target"].abs().max() < 2
        return {"surface_p": batch["surface_p_target"]}

    predicted = predict(model, pipeline, open_dataset(config)[0], chunk_size=4)
    assert predicted["surface_p"][:, 0].tolist() == pytest.approx(pressure, abs=0.01)


def test_a_bad_training_case_does_not_fail_a_mesh_without_arrays(tmp_path):
    bare = ball()
    bare.clear_data()
    mesh_case(tmp_path, bare, "m.vtp")
    mesh_case(tmp_path, ball(), "m.vtp", case="b").write_bytes(b"")
    assert "do not show it either" in fault(lambda: first(tmp_path, "m.vtp", "on cells", targets=False))
    assert 'no array "on cells"' in fault(lambda: first(tmp_path, "m.vtp", "on cells"))
    mesh_case(tmp_path, ball(), "m.vtp", case="c")
    assert same(first(tmp_path, "m.vtp", "on cells", targets=False)["surface_position"], centroids(bare))
