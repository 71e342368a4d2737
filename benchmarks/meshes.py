"""Reading large meshes, against VTK's own readers with none of the checks."""

import io
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyvista
from numpy.typing import NDArray

from benchmarks.timing import in_turn, report, time_of
from typedflow.data.formats import open_file

_SIDE = 500


def _text(rows: NDArray[Any], form: str) -> bytes:
    np.savetxt(text := io.BytesIO(), rows, form, delimiter="")
    return text.getvalue()


def _corners(mesh: pyvista.PolyData) -> NDArray[np.int64]:
    return np.asarray(mesh.regular_faces, np.int64) + 1


def _tecplot(mesh: pyvista.PolyData, path: Path) -> None:
    header = f"VARIABLES=X Y Z P\nZONE N={mesh.n_points} E={mesh.n_cells} F=FEPOINT ET=TRIANGLE\n"
    values = _text(np.column_stack([mesh.points, mesh["p"]]), "%17.9e")
    path.write_bytes(header.encode() + values + _text(_corners(mesh), "%8d"))


def _ensight(mesh: pyvista.PolyData, path: Path, binary: bool) -> None:
    def encoded(item: Any) -> bytes:
        if isinstance(item, str):
            return item.encode().ljust(80, b"\0") if binary else f"{item}\n".encode()
        values = np.asarray(item)
        kind = values.dtype.kind
        return (
            values.astype(f"{kind}4").tobytes()
            if binary
            else _text(values, "%10d" if kind == "i" else "%12.5e")
        )

    geometry: list[object] = ["C Binary"] if binary else []
    geometry += ["a", "b", "node id off", "element id off", "part", [1], "wall"]
    cells = ["tria3", [mesh.n_cells], _corners(mesh)]
    geometry += ["coordinates", [mesh.n_points], *mesh.points.T, *cells]
    for suffix, items in ((".geo", geometry), (".p", ["p", "part", [1], "coordinates", mesh["p"]])):
        path.with_suffix(suffix).write_bytes(b"".join(map(encoded, items)))
    files = f"GEOMETRY\nmodel: {path.stem}.geo\nVARIABLE\nscalar per node: p {path.stem}.p\n"
    path.write_text(f"FORMAT\ntype: ensight gold\n{files}")


def _read(path: Path) -> object:
    return open_file(path).mesh()


def main() -> None:
    mesh = pyvista.Sphere(theta_resolution=_SIDE, phi_resolution=_SIDE)
    mesh.clear_data()
    mesh["p"] = np.random.default_rng(0).normal(size=mesh.n_points)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _tecplot(mesh, folder / "text.dat")
        for binary, form in enumerate(("text", "binary")):
            _ensight(mesh, folder / f"{form}.case", bool(binary))
            for suffix in (".stl", ".ply", ".vtk", ".vtp"):
                mesh.save(folder / f"{form}{suffix}", binary=bool(binary))
        for path in sorted(each for each in folder.iterdir() if each.suffix not in (".geo", ".p")):
            jobs = {"typedflow": partial(_read, path), "pyvista.read": partial(pyvista.read, path)}
            times = in_turn({reader: partial(time_of, job, 1) for reader, job in jobs.items()}, rounds=3)
            report(f"{path.name}, {mesh.n_cells:,} triangles", times)
