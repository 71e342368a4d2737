import h5py
import numpy as np
import pytest
import pyvista
import torch
import yaml
from vtkmodules import vtkIOParallelXML

from typedflow import DataError
from typedflow.aero import AeroConfig, AeroMultistagePipeline, open_dataset, predict

SIZES = (5, 4, 3)


def height(points):
    return points @ np.array([1.0, 10, 100])


def mesh_of(kind, sizes=SIZES):
    image = pyvista.ImageData(dimensions=sizes, spacing=(1, 2, 3))
    mesh = {"vti": image, "vtr": image.cast_to_rectilinear_grid(), "vts": image.cast_to_structured_grid()}[
        kind
    ]
    mesh.point_data["p"] = height(mesh.points)
    mesh.cell_data["c"] = height(mesh.cell_centers().points)
    return mesh


def save(mesh, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".vtkhdf":
        with h5py.File(path, "w") as file:
            root = file.create_group("VTKHDF")
            root.attrs.update(Version=[1, 0], Type=np.bytes_("ImageData"), WholeExtent=mesh.extent)
            root.attrs.update(Origin=mesh.origin, Spacing=mesh.spacing, Direction=np.eye(3).ravel())
            root["PointData/p"] = mesh["p"].reshape(SIZES[::-1])
            root["CellData/c"] = mesh["c"].reshape([size - 1 for size in SIZES[::-1]])
    elif path.suffix.startswith(".p"):
        writer = getattr(vtkIOParallelXML, f"vtkXMLP{type(mesh).__name__}Writer")()
        writer.SetInputData(mesh)
        writer.SetFileName(str(path))
        writer.SetNumberOfPieces(2)
        writer.SetEndPiece(1)
        writer.Write()
    else:
        mesh.save(path)


def settings(root, file, array="p", dimensions=3, block=(), **keys):
    source = {"file": file, **({"block": block} if block else {})}
    fields = {"volume_position": source, "volume_p": {**source, "array": array}}
    return {
        "data_specs": {"position_dim": dimensions, "domains": {"volume": {"output_dims": {"p": 1}}}},
        "grid": {"domain": "volume"},
        "dataset": {"root": str(root), "fields": fields},
        **keys,
    }


def config_for(folder, mesh, file, *arguments, **keys):
    save(mesh, folder / "cases" / "one" / file)
    return AeroConfig.model_validate(settings(folder / "cases", file, *arguments, **keys))


def heights(at, sizes=SIZES):
    lines = [np.arange(size) if at == "p" else np.arange(size - 1) + 0.5 for size in sizes]
    lines = [each if len(each) else np.zeros(1) for each in lines]
    return torch.tensor(height(np.stack(np.meshgrid(*lines, indexing="ij"), -1) * [1, 2, 3])).float()


@pytest.mark.parametrize("array", ["p", "c"])
@pytest.mark.parametrize(
    ("kind", "suffix"),
    [
        *((kind, suffix) for kind in ("vti", "vtr", "vts") for suffix in (kind, f"p{kind}", "vtk")),
        ("vti", "vtkhdf"),
    ],
)
def test_a_structured_file_is_a_grid_with_x_first(tmp_path, kind, suffix, array):
    config = config_for(tmp_path, mesh_of(kind), f"flow.{suffix}", array)
    batch = AeroMultistagePipeline(config)([open_dataset(config, "all")[0]])
    assert torch.equal(batch["volume_p_target"][0, 0], heights(array))
    assert np.array_equal(height(batch["volume_position"][0].movedim(0, -1).numpy()), heights(array))


def test_without_a_grid_the_rows_keep_the_files_order(tmp_path):
    sample = open_dataset(config_for(tmp_path, mesh := mesh_of("vti"), "flow.vti", grid=None), "all")[0]
    assert np.array_equal(sample["volume_p"][:, 0], mesh["p"])
    assert "volume_shape" not in sample


@pytest.mark.parametrize(
    ("sizes", "array", "keys", "shape"),
    [
        ((5, 4, 1), "p", {"dimensions": 2}, [5, 4]),
        ((5, 4, 1), "c", {"dimensions": 2}, [4, 3]),
        ((5, 4, 2), "c", {"dimensions": 2}, [4, 3]),
        ((5, 4, 1), "p", {}, [5, 4, 1]),
        ((5, 1, 3), "p", {"grid": {"domain": "volume", "axes": "x z"}}, [5, 3]),
        ((1, 4, 1), "c", {"grid": {"domain": "volume", "axes": "y"}}, [3]),
    ],
)
def test_flat_axes_drop_out(tmp_path, sizes, array, keys, shape):
    sample = open_dataset(config_for(tmp_path, mesh_of("vti", sizes), "flow.vti", array, **keys), "all")[0]
    assert sample["volume_shape"].tolist() == shape
    assert torch.equal(sample["volume_p"], heights(array, sizes).reshape(-1, 1))


def hidden(cells):
    mesh = mesh_of("vts")
    mesh.cell_data["vtkGhostType"] = cells.astype(np.uint8).ravel(order="F")
    return mesh


def test_a_layer_of_ghosts_is_no_part_of_the_grid(tmp_path):
    ghosts = np.zeros((4, 3, 2))
    ghosts[0] = 1
    sample = open_dataset(config_for(tmp_path, hidden(ghosts), "flow.vts", "c"), "all")[0]
    assert torch.equal(sample["volume_p"].reshape(sample["volume_shape"].tolist()), heights("c")[1:])


@pytest.mark.parametrize(
    ("mesh", "file", "keys", "message"),
    [
        (mesh_of("vti").cast_to_unstructured_grid(), "flow.vtu", {}, "is no structured grid"),
        (pyvista.MultiBlock([mesh_of("vti"), mesh_of("vti")]), "flow.vtm", {"block": "*"}, "has 2 blocks"),
        (hidden(np.arange(24) == 5), "flow.vts", {}, "blanked or ghost cells within"),
        (mesh_of("vti"), "flow.vti", {"grid": {"domain": "volume", "axes": "x y"}}, "4 by 3 by 2"),
    ],
    ids=["unstructured", "blocks", "hole", "axes"],
)
def test_what_is_not_the_configs_grid_is_refused(tmp_path, mesh, file, keys, message):
    with pytest.raises(DataError, match=message):
        open_dataset(config_for(tmp_path, mesh, file, "c", **keys), "all")[0]


def test_plain_rows_beside_a_mesh_are_refused_on_a_grid_only(tmp_path):
    save(mesh := mesh_of("vti"), tmp_path / "one" / "flow.vti")
    np.save(tmp_path / "one" / "p.npy", mesh["p"])
    given = settings(tmp_path, "flow.vti")
    given["dataset"]["fields"]["volume_p"] = {"file": "p.npy"}
    with pytest.raises(DataError, match="order of these rows"):
        open_dataset(AeroConfig.model_validate(given), "all")[0]
    assert open_dataset(AeroConfig.model_validate(given | {"grid": None}), "all")[0]["volume_p"].shape == (
        60,
        1,
    )


def model(batch):
    return {"volume_p": torch.einsum("bc...,c->b...", batch["volume_position"], torch.tensor([1.0, 10, 100]))}


@pytest.mark.parametrize("array", ["p", "c"])
@pytest.mark.parametrize("kind", ["vti", "vtr", "vts"])
def test_a_prediction_is_written_to_its_places(tmp_path, kind, array):
    config = config_for(tmp_path, mesh_of(kind), f"flow.{kind}", array)
    dataset = open_dataset(config, "all")
    found = predict(model, AeroMultistagePipeline(config), dataset[0])
    [path] = dataset.write_vtk(0, found, tmp_path / "out")
    written = pyvista.read(path)
    assert np.array_equal(written["volume_p"].ravel(), written[array])


@pytest.mark.parametrize("reads_as_grid", [True, False])
def test_a_store_of_points_is_converted_again_for_a_grid(tmp_path, cli, reads_as_grid):
    save(mesh_of("vti"), tmp_path / "cases" / "one" / "flow.vti")
    for keys in ({"grid": None}, {}):
        (tmp_path / "config.yaml").write_text(
            yaml.safe_dump(settings(tmp_path / "cases", "flow.vti", **keys))
        )
        done = cli("convert", tmp_path / "config.yaml", "-o", tmp_path / "store")
        assert done.code == 0, done.err
    config = AeroConfig.load(tmp_path / "store" / "config.yaml")
    dataset = open_dataset(config if reads_as_grid else config.model_copy(update={"grid": None}), "all")
    assert torch.equal(dataset[0]["volume_p"], heights("p").reshape(-1, 1))
    [path] = dataset.write_vtk(0, {"volume_p": dataset[0]["volume_p"]}, tmp_path / "out")
    written = pyvista.read(path)
    assert np.array_equal(written["volume_p"].ravel(), written["p"])
