"""An OpenFOAM case of a million cells, against VTK's reader."""

import io
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyvista
from numpy.typing import NDArray
from vtkmodules.vtkIOGeometry import vtkOpenFOAMReader

from benchmarks.timing import in_turn, report
from typedflow.data.formats import open_file
from typedflow.data.formats.mesh import Mesh, Piece
from typedflow.data.formats.meshes.blocks import leaves

SIDE = 100
CELLS = SIDE**3


def listed(rows: NDArray[Any], form: str, line: str) -> bytes:
    text = io.BytesIO()
    if form == "ascii":
        np.savetxt(text, rows, line)
    else:
        text.write(rows.astype(np.float64 if rows.dtype.kind == "f" else np.int32).tobytes())
    return b"\n%d\n(%s)\n" % (len(rows), text.getvalue())


def cube() -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """The corners of the faces, their owners and their neighbours."""
    nodes = np.arange((SIDE + 1) ** 3).reshape((SIDE + 1,) * 3)
    cells = np.pad(np.arange(CELLS).reshape((SIDE,) * 3), 1, constant_values=CELLS)
    faces, sides = [], []
    for axis in range(3):
        at, around = (each.transpose(np.roll(range(3), -axis)) for each in (nodes, cells))
        faces.append(np.stack([at[:, :-1, :-1], at[:, 1:, :-1], at[:, 1:, 1:], at[:, :-1, 1:]], -1))
        sides.append(np.stack([around[:-1, 1:-1, 1:-1], around[1:, 1:-1, 1:-1]], -1))
    corners, pairs = np.reshape(faces, (-1, 4)), np.reshape(sides, (-1, 2))
    corners = np.where(pairs[:, :1] == CELLS, corners[:, ::-1], corners)
    owner, neighbour = pairs.min(axis=1), pairs.max(axis=1)
    order = np.lexsort([neighbour, owner, neighbour == CELLS])
    return corners[order], owner[order], neighbour[order][: np.count_nonzero(neighbour < CELLS)]


def write(case: Path, form: str) -> None:
    def put(name: str, kind: str, body: bytes) -> None:
        (path := case / name).parent.mkdir(parents=True, exist_ok=True)
        header = f"FoamFile {{ version 2.0; format {form}; class {kind}; object {path.name}; }}\n"
        path.write_bytes(header.encode() + body)

    (corners, owner, neighbour), mesh = cube(), "constant/polyMesh"
    points = np.indices((SIDE + 1,) * 3).reshape(3, -1).T / 7
    put(f"{mesh}/points", "vectorField", listed(points, form, "(%g %g %g)"))
    if form == "ascii":
        put(f"{mesh}/faces", "faceList", listed(corners, form, "4(%d %d %d %d)"))
    else:
        lists = np.arange(0, corners.size + 1, 4), corners.ravel()
        put(f"{mesh}/faces", "faceCompactList", b"".join(listed(each, form, "") for each in lists))
    put(f"{mesh}/owner", "labelList", listed(owner, form, "%d"))
    put(f"{mesh}/neighbour", "labelList", listed(neighbour, form, "%d"))
    patch = b"1(wall { type wall; nFaces %d; startFace %d; })" % (6 * SIDE**2, len(neighbour))
    put(f"{mesh}/boundary", "polyBoundaryMesh", patch)
    for name, kind, width, line in (("p", "scalar", 1, "%g"), ("U", "vector", 3, "(%g %g %g)")):
        values = listed(np.random.default_rng(0).normal(size=(CELLS, width)), form, line)
        body = b"internalField nonuniform List<%s> %s; boundaryField { wall { type zeroGradient; } }"
        put(f"1/{name}", f"vol{kind.title()}Field", body % (kind.encode(), values))
    (case / "case.foam").touch()


def read(path: Path) -> None:
    mesh = open_file(path).mesh(["internalMesh"])
    assert mesh is not None
    mesh.array("p", "cell"), mesh.array("U", "cell"), mesh.positions("cell")


def read_by_vtk(path: Path) -> None:
    reader = vtkOpenFOAMReader()
    reader.SetFileName(str(path))
    reader.CreateCellToPointOff()
    reader.Update()
    mesh = Mesh(path, [Piece(name, pyvista.wrap(data)) for name, data in leaves(reader.GetOutput())])
    mesh.array("p", "cell"), mesh.array("U", "cell"), mesh.positions("cell")


def cpu_time(job: Callable[[Path], None], path: Path) -> float:
    started = time.process_time()
    job(path)
    return time.process_time() - started


def main() -> None:
    for form in ("binary", "ascii"):
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder), form)
            path, readers = Path(folder, "case.foam"), {"typedflow": read, "VTK": read_by_vtk}
            times = in_turn({name: partial(cpu_time, job, path) for name, job in readers.items()}, 3)
            report(f"p, U and the centres of {CELLS:,} cells in {form}", times)
