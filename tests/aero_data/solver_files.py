"""Two unit cells side by side, with one value each, as each family of formats stores them."""

import json

import h5py
import numpy as np
import pyvista

POINTS = np.array([[x, y, 0.0] for y in (0, 1) for x in (0, 1, 2)])
QUADS = np.array([[0, 1, 4, 3], [1, 2, 5, 4]])
CENTRES = [[0.5, 0.5], [1.5, 0.5]]


def plate(p=(1, 2), shift=0):
    mesh = pyvista.PolyData.from_regular_faces(POINTS + np.array([shift, 0, 0]), QUADS)
    mesh.cell_data["p"] = np.array(p, float)
    return mesh


def lines(*rows):
    return "".join(f"{' '.join(map(str, row)) if np.ndim(row) else row}\n" for row in rows)


def vtm(folder, p):
    walls = pyvista.MultiBlock({"left wall": plate(p), "roof": plate((8, 9), 4)})
    pyvista.MultiBlock({"fluid": plate((6, 7), 2), "boundary": walls}).save(folder / "m.vtm")
    return {"file": "m.vtm", "block": "left*"}


def pvtu(folder, p):
    for cell in (0, 1):
        plate(p).extract_cells(cell).save(folder / f"piece_{cell}.vtu")
    (folder / "m.pvtu").write_text(
        '<VTKFile type="PUnstructuredGrid"><PUnstructuredGrid GhostLevel="0">'
        '<PPoints><PDataArray type="Float64" NumberOfComponents="3"/></PPoints>'
        '<PCellData><PDataArray type="Float64" Name="p"/></PCellData>'
        '<Piece Source="piece_0.vtu"/><Piece Source="piece_1.vtu"/></PUnstructuredGrid></VTKFile>'
    )
    return {"file": "m.pvtu"}


def pvd(folder, p):
    plate((0, 0)).save(folder / "first.vtp")
    plate(p).save(folder / "second.vtp")
    (folder / "m.pvd").write_text(
        '<VTKFile type="Collection"><Collection><DataSet timestep="10" file="second.vtp"/>'
        '<DataSet timestep="2" file="first.vtp"/></Collection></VTKFile>'
    )
    return {"file": "m.pvd", "time": "last"}


def series(folder, p):
    plate((0, 0)).save(folder / "first.vtk")
    plate(p).save(folder / "second.vtk")
    files = [{"name": "first.vtk", "time": 0}, {"name": "second.vtk", "time": 0.1}]
    (folder / "m.vtk.series").write_text(json.dumps({"file-series-version": "1.0", "files": files}))
    return {"file": "m.vtk.series", "time": 0.1}


def vtkhdf(folder, p):
    with h5py.File(folder / "values.h5", "w") as file:
        file["p"] = np.array(p, float)
    with h5py.File(folder / "m.vtkhdf", "w") as file:
        root = file.create_group("VTKHDF")
        root.attrs.update({"Version": [1, 0], "Type": np.bytes_("UnstructuredGrid")})
        root.update({"NumberOfPoints": [6], "NumberOfCells": [2], "NumberOfConnectivityIds": [8]})
        root.update({"Points": POINTS, "Connectivity": QUADS.ravel(), "Offsets": [0, 4, 8]})
        root["Types"] = np.array([9, 9], np.uint8)
        root["CellData/p"] = h5py.ExternalLink("values.h5", "p")
    return {"file": "m.vtkhdf"}


def foam_file(path, kind, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"FoamFile\n{{ version 2.0; format ascii; class {kind}; object {path.name}; }}\n{body}\n")


def foam_list(items):
    return f"{len(items)}\n(\n{lines(*items)})"


def foam_mesh(folder):
    """One cell thick, with the patches "lowerWall", "upperWall" and "sides"."""
    points = [f"({x} {y} {z})" for z in (0, 0.1) for x, y, _ in POINTS]
    faces = [(1, 4, 10, 7), (0, 1, 7, 6), (1, 2, 8, 7), (3, 9, 10, 4), (4, 10, 11, 5), (0, 6, 9, 3)]
    faces += [(2, 5, 11, 8), (0, 3, 4, 1), (1, 4, 5, 2), (6, 7, 10, 9), (7, 8, 11, 10)]
    patches = {"lowerWall": (2, 1), "upperWall": (2, 3), "sides": (6, 5)}
    boundary = [f"{name} {{ type wall; nFaces {n}; startFace {at}; }}" for name, (n, at) in patches.items()]
    for name, kind, items in (
        ("points", "vectorField", points),
        ("faces", "faceList", [f"4({' '.join(map(str, face))})" for face in faces]),
        ("owner", "labelList", [0, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1]),
        ("neighbour", "labelList", [1]),
        ("boundary", "polyBoundaryMesh", boundary),
    ):
        foam_file(folder / "constant" / "polyMesh" / name, kind, foam_list(items))


def foam_pressure(folder, time, p):
    walls = "upperWall { type fixedValue; value uniform 7; } lowerWall { type zeroGradient; }"
    foam_file(
        folder / time / "p",
        "volScalarField",
        f"dimensions [0 2 -2 0 0 0 0];\ninternalField nonuniform List<scalar> {foam_list(p)};\n"
        f"boundaryField {{ {walls} sides {{ type zeroGradient; }} }}",
    )


def openfoam(folder, p, results="."):
    (folder / "case.foam").touch()
    foam_file(folder / "system" / "controlDict", "dictionary", "deltaT 1; writeInterval 1;")
    for each in {folder, folder / results}:
        foam_mesh(each)
        foam_pressure(each, "0", (0, 0))
    foam_pressure(folder / results, "0.3", (5, 5))
    foam_pressure(folder / results, "10", p)
    return {"file": "case.foam", "block": "internalMesh", "time": "last"}


def decomposed_openfoam(folder, p):
    return openfoam(folder, p, "processor0")


def ensight(folder, p):
    geometry = [
        "a",
        "b",
        "node id off",
        "element id off",
        "part",
        f"{1:10}",
        "plate",
        "coordinates",
        f"{6:10}",
    ]
    geometry += [*(f"{x:12.5e}" for x in POINTS.T.ravel()), "quad4", f"{2:10}"]
    (folder / "m.geo").write_text(lines(*geometry, *("".join(f"{n + 1:10}" for n in quad) for quad in QUADS)))
    for step, values in enumerate([(0, 0), p]):
        (folder / f"m.p0{step}").write_text(
            lines("p", "part", f"{1:10}", "quad4", *(f"{x:12.5e}" for x in values))
        )
    (folder / "m.case").write_text(
        "FORMAT\ntype: ensight gold\nGEOMETRY\nmodel: m.geo\nVARIABLE\nscalar per element: 1 p m.p**\n"
        "TIME\ntime set: 1\nnumber of steps: 2\nfilename start number: 0\nfilename increment: 1\n"
        "time values: 0.0 0.1\n"
    )
    return {"file": "m.case", "time": 0.1}


def cgns(folder, p):
    def node(parent, name, label, value=None):
        group = parent.create_group(name, track_order=True)
        data = np.frombuffer(value.encode(), np.int8) if isinstance(value, str) else value
        kinds = {"int8": "C1", "int32": "I4", "float32": "R4", "float64": "R8"}
        kind = "MT" if data is None else kinds[data.dtype.name]
        group.attrs.update(
            name=np.array(name, "S33"), label=np.array(label, "S33"), type=np.array(kind, "S3")
        )
        if data is not None:
            group[" data"] = data
        return group

    with h5py.File(folder / "m.cgns", "w", track_order=True) as file:
        file.attrs.update(name=np.array("HDF5 MotherNode", "S33"), type=np.array("MT", "S3"))
        file.attrs["label"] = np.array("Root Node of HDF5 File", "S33")
        file[" format"] = np.frombuffer(b"IEEE_LITTLE_32\0", np.int8)
        node(file, "CGNSLibraryVersion", "CGNSLibraryVersion_t", np.float32([4]))
        zone = node(
            node(file, "Base", "CGNSBase_t", np.int32([2, 3])), "Zone", "Zone_t", np.int32([[6], [2], [0]])
        )
        node(zone, "ZoneType", "ZoneType_t", "Unstructured")
        grid = node(zone, "GridCoordinates", "GridCoordinates_t")
        for axis, values in zip("XYZ", POINTS.T, strict=True):
            node(grid, f"Coordinate{axis}", "DataArray_t", values)
        quads = node(zone, "Quads", "Elements_t", np.int32([7, 0]))
        node(quads, "ElementRange", "IndexRange_t", np.int32([1, 2]))
        node(quads, "ElementConnectivity", "DataArray_t", np.int32(QUADS.ravel() + 1))
        solution = node(zone, "Flow", "FlowSolution_t")
        node(solution, "GridLocation", "GridLocation_t", "CellCenter")
        node(solution, "p", "DataArray_t", np.float64(p))
    return {"file": "m.cgns"}


def fluent(folder, p):
    def put(file, name, data=None, **attributes):
        item = file.require_group(name) if data is None else file.create_dataset(name, data=data)
        item.attrs.update({key: np.uint64([value]) for key, value in attributes.items()})

    def zones(file, kind, names, **columns):
        put(file, f"meshes/1/{kind}/zoneTopology", nZones=len(columns["id"]))
        file[f"meshes/1/{kind}/zoneTopology"].update({key: np.int32(each) for key, each in columns.items()})
        file[f"meshes/1/{kind}/zoneTopology/name"] = np.array([f"{names};"], "S64")

    edges = np.uint32([[2, 5], [1, 2], [2, 3], [3, 6], [6, 5], [5, 4], [4, 1]])
    with h5py.File(folder / "m.cas.h5", "w") as file:
        offsets = {f"{kind}Offset": 0 for kind in ("node", "face", "cell")}
        put(file, "meshes/1", dimension=2, nodeCount=6, faceCount=7, cellCount=2, **offsets)
        put(file, "settings")
        zones(file, "nodes", "nodes", id=[1], minId=[1], maxId=[6], dimension=[2])
        put(file, "meshes/1/nodes/coords/1", POINTS[:, :2], minId=1, maxId=6)
        zones(
            file, "cells", "fluid", id=[2], minId=[1], maxId=[2], dimension=[2], cellType=[3], childZoneId=[0]
        )
        put(file, "meshes/1/cells/ctype", nSections=1)
        put(file, "meshes/1/cells/ctype/1", elementType=3, minId=1, maxId=2)
        kinds = {"zoneType": [2, 3], "faceType": [2, 2], "dimension": [2, 2]}
        unused = {name: [0, 0] for name in ("childZoneId", "shadowZoneId", "flags")}
        zones(file, "faces", "interior;wall", id=[3, 4], minId=[1, 2], maxId=[1, 7], **kinds, **unused)
        for name in ("nodes", "c0", "c1"):
            put(file, f"meshes/1/faces/{name}", nSections=1)
        put(file, "meshes/1/faces/nodes/1", minId=1, maxId=7)
        file["meshes/1/faces/nodes/1"].update(nnodes=np.int16([2] * 7), nodes=edges.ravel())
        put(file, "meshes/1/faces/c0/1", np.uint32([1, 1, 2, 2, 2, 1, 1]), minId=1, maxId=7)
        put(file, "meshes/1/faces/c1/1", np.uint32([2]), minId=1, maxId=1)
    with h5py.File(folder / "m.dat.h5", "w") as file:
        put(file, "settings")
        file["results/1/phase-1/cells/fields"] = np.array(["SV_P;"], "S64")
        put(file, "results/1/phase-1/cells/SV_P", nSections=1)
        put(file, "results/1/phase-1/cells/SV_P/1", np.float64(p), minId=1, maxId=2)
    return {"file": "m.cas.h5", "array": "SV_P"}


def xdmf(folder, p):
    with h5py.File(folder / "heavy.h5", "w") as file:
        file.update(points=POINTS, quads=QUADS, p0=[0.0, 0.0], p1=np.float64(p))
    item = '<DataItem Dimensions="{}" NumberType="{}" Precision="8" Format="HDF">heavy.h5:/{}</DataItem>'
    grids = "".join(
        f'<Grid Name="plate"><Time Value="{step}"/>'
        '<Topology TopologyType="Quadrilateral" NumberOfElements="2">'
        f'{item.format("2 4", "Int", "quads")}</Topology><Geometry GeometryType="XYZ">'
        f'{item.format("6 3", "Float", "points")}</Geometry><Attribute Name="p" Center="Cell">'
        f"{item.format(2, 'Float', f'p{step}')}</Attribute></Grid>"
        for step in (0, 1)
    )
    (folder / "m.xdmf").write_text(
        f'<Xdmf Version="3.0"><Domain><Grid GridType="Collection" CollectionType="Temporal">{grids}</Grid>'
        "</Domain></Xdmf>"
    )
    return {"file": "m.xdmf", "time": 1}


def tecplot(folder, p):
    zone = 'ZONE T="plate", N=6, E=2, DATAPACKING=BLOCK, ZONETYPE=FEQUADRILATERAL'
    zone += ", VARLOCATION=([4]=CELLCENTERED)"
    (folder / "m.dat").write_text(lines('VARIABLES="X","Y","Z","p"', zone, *POINTS.T, p, *(QUADS + 1)))
    return {"file": "m.dat"}


def avs(folder, p):
    """A format that has no reader of its own here."""
    points = [(number + 1, *point) for number, point in enumerate(POINTS)]
    cells = [(number + 1, 0, "quad", *(quad + 1)) for number, quad in enumerate(QUADS)]
    (folder / "m.inp").write_text(lines("6 2 0 1 0", *points, *cells, "1 1", "p, Pa", (1, p[0]), (2, p[1])))
    return {"file": "m.inp"}


FAMILIES = [
    vtm,
    pvtu,
    pvd,
    series,
    vtkhdf,
    openfoam,
    decomposed_openfoam,
    ensight,
    cgns,
    fluent,
    xdmf,
    tecplot,
    avs,
]
