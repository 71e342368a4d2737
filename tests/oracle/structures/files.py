"""Writes a structured scenario's cases. Each array has its axes in an order of its own."""

from pathlib import Path
from random import Random

import h5py
import numpy as np
import pyvista
import torch
import zarr

from ..files import make_spec, pad_to_3d
from ..reference.arrangements import cell_corners
from ..reference.fields import describe
from ..reference.trajectories import StructuredOracle, StructuredScenario


def case_name(scenario: StructuredScenario, number: int) -> str:
    return f"all/{number}" if scenario.is_stacked else f"run_{number}"


def make_config(scenario: StructuredScenario) -> dict:
    spec = make_spec(scenario)
    for domain in scenario.domains:
        spec["domains"][domain].setdefault("auxiliary_dims", {})[f"{domain}_row"] = 1
    return {
        "data_specs": spec | {"dtypes": {f"{domain}_row": "int64" for domain in scenario.domains}},
        "transforms": [step.entry(scenario.keys) for step in scenario.transforms],
        "augmentations": [step.entry(scenario.keys) for step in scenario.augmentations],
        **scenario.options,
        **({"dataset_statistics": "stats.yaml"} if scenario.options.get("normalize") else {}),
        "dataset": {
            "root": "cases",
            "splits": {"test": [case_name(scenario, len(scenario.rows) - 1)]},
            "fields": {key: _source_of(key, scenario) for key in _stored_keys(scenario)},
        },
    }


def _stored_keys(scenario: StructuredScenario) -> list[str]:
    keys = [*scenario.keys, *(f"{domain}_row" for domain in scenario.domains)]
    return [key for key in keys if key != "volume_position" or scenario.has_positions]


def _is_in_mesh(key: str, scenario: StructuredScenario) -> bool:
    return scenario.is_mesh and describe(key).domain == "volume"


def _suffix(scenario: StructuredScenario) -> str:
    return "npz" if scenario.is_mesh else scenario.file_format


def _source_of(key: str, scenario: StructuredScenario) -> dict:
    if _is_in_mesh(key, scenario):
        suffix = scenario.file_format
        source = {
            "file": f"flow_{{time}}.{suffix}" if scenario.time and suffix != "pvd" else f"flow.{suffix}"
        }
        if scenario.time and (suffix == "pvd" or not scenario.has_steps(key)):
            source["time"] = "all" if scenario.has_steps(key) else 0
        return source if key == "volume_position" else source | {"array": key}
    suffix, axes = _suffix(scenario), " ".join(_axes_in_file(key, scenario))
    if suffix in ("npy", "pt"):
        return {"file": f"{key}.{suffix}", "axes": axes}
    times = {"times": "t"} if scenario.has_steps(key) and suffix != "zarr" else {}
    return {"file": f"case.{suffix}", "array": key, "axes": axes, **times}


def _axes(key: str, scenario: StructuredScenario) -> list[str]:
    domain = describe(key).domain
    rows = [*"xyz"[: scenario.dim]] if domain == "volume" and scenario.names_grid_axes else ["row"]
    before = ["case"] * scenario.is_stacked + ["time"] * scenario.has_steps(key)
    return [*before, *(rows if domain else []), "channel"]


def _axes_in_file(key: str, scenario: StructuredScenario) -> list[str]:
    axes = _axes(key, scenario)
    return Random(f"{scenario.seed} {key}").sample(axes, len(axes))


def _array(oracle: StructuredOracle, key: str, numbers: list[int]) -> np.ndarray:
    scenario, axes = oracle.scenario, _axes(key, oracle.scenario)
    steps = [
        oracle.sources[each] if scenario.has_steps(key) else oracle.sources[each][:1] for each in numbers
    ]
    values = np.array([[case[key] for case in each] for each in steps])
    sizes = dict(zip("xyz", scenario.shapes[numbers[0]], strict=False))
    sizes |= {"case": len(numbers), "time": len(steps[0]), "channel": -1}
    values = values.reshape([sizes.get(axis) or values.shape[2] for axis in axes])
    values = values.transpose([axes.index(axis) for axis in _axes_in_file(key, scenario)])
    return np.ascontiguousarray(values, np.int32 if key.endswith("_row") else np.float32)


def write_cases(root: Path, oracle: StructuredOracle) -> None:
    scenario, numbers = oracle.scenario, [*oracle.training, oracle.held_out]
    for group in [numbers] if scenario.is_stacked else [[each] for each in numbers]:
        folder = root / case_name(scenario, group[0]).partition("/")[0]
        folder.mkdir(parents=True)
        keys = [key for key in _stored_keys(scenario) if not _is_in_mesh(key, scenario)]
        _write_arrays(
            folder, {key: _array(oracle, key, group) for key in keys}, oracle.times(group[0]), scenario
        )
        if scenario.is_mesh:
            _write_meshes(folder, oracle, group[0])


def _write_arrays(folder: Path, arrays: dict, times: np.ndarray, scenario: StructuredScenario) -> None:
    match _suffix(scenario):
        case "npz":
            np.savez(folder / "case.npz", t=times, **arrays)
        case "h5":
            with h5py.File(folder / "case.h5", "w") as file:
                file.update({"t": times, **arrays})
        case "zarr":
            zarr.save_group(str(folder / "case.zarr"), **arrays)
        case "npy":
            for key, values in arrays.items():
                np.save(folder / f"{key}.npy", values)
        case "pt":
            for key, values in arrays.items():
                torch.save(torch.from_numpy(values), folder / f"{key}.pt")


def _write_meshes(folder: Path, oracle: StructuredOracle, number: int) -> None:
    scenario, entries = oracle.scenario, []
    suffix = "vts" if scenario.file_format == "vts" else "vtu"
    for step, (case, time) in enumerate(zip(oracle.sources[number], oracle.times(number), strict=True)):
        mesh, order = _mesh(oracle.mesh_points(number, step), scenario.shapes[number], suffix)
        on_rows = mesh.cell_data if scenario.has_cell_data else mesh.point_data
        for key in _stored_keys(scenario):
            if _is_in_mesh(key, scenario) and key != "volume_position":
                on_rows[key] = case[key][order].astype(np.int32 if key.endswith("_row") else np.float32)
        name = f"flow_{time:g}.{suffix}" if scenario.time else f"flow.{suffix}"
        mesh.save(folder / name)
        entries.append(f'<DataSet timestep="{time:g}" file="{name}"/>')
    if scenario.file_format == "pvd":
        series = f'<VTKFile type="Collection"><Collection>{"".join(entries)}</Collection></VTKFile>'
        (folder / "flow.pvd").write_text(series)


def _mesh(points: np.ndarray, shape: tuple[int, ...], suffix: str) -> tuple[pyvista.DataSet, np.ndarray]:
    """With the case's row for each of its own. A structured grid has its first axis fastest."""
    *sizes, dim = points.shape
    rows = np.arange(np.prod(shape))
    if suffix == "vtu":
        kind = pyvista.CellType.QUAD if dim == 2 else pyvista.CellType.HEXAHEDRON
        return pyvista.UnstructuredGrid({kind: cell_corners(sizes)}, pad_to_3d(points.reshape(-1, dim))), rows
    mesh = pyvista.StructuredGrid()
    mesh.points, mesh.dimensions = pad_to_3d(points.reshape(-1, dim, order="F")), (*sizes, 1)[:3]
    return mesh, rows.reshape(shape).ravel(order="F")
