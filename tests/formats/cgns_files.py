"""CGNS trees as nested tuples, and their files."""

import h5py
import numpy as np

TRI_3, QUAD_4, TETRA_4, HEXA_8, MIXED, NGON, NFACE = 5, 7, 10, 17, 20, 22, 23
_KINDS = {"int8": "C1", "int32": "I4", "int64": "I8", "float32": "R4", "float64": "R8"}

# Two unit cubes side by side along x.
POINTS = np.array([[x, y, z] for z in (0.0, 1) for y in (0, 1) for x in (0, 1, 2)])
CUBES = np.array([[1, 2, 5, 4, 7, 8, 11, 10], [2, 3, 6, 5, 8, 9, 12, 11]])
FLOOR = np.array([[1, 4, 5, 2], [2, 5, 6, 3]])
SIDES = [[2, 5, 11, 8], *FLOOR, [7, 8, 11, 10], [8, 9, 12, 11], [1, 2, 8, 7], [2, 3, 9, 8], [4, 10, 11, 5]]
SIDES += [[5, 11, 12, 6], [1, 7, 10, 4], [3, 6, 12, 9]]
CENTRES = [[0.5, 0.5, 0.5], [1.5, 0.5, 0.5]]


def node(name, label, value=None, *children):
    """Arrays are given as NumPy shows them, with CGNS's first index last."""
    if isinstance(value, str):
        value = np.frombuffer(value.encode(), np.int8)
    elif isinstance(value, list):
        value = np.array(value, np.int32 if np.array(value).dtype.kind == "i" else None)
    return name, label, value, children


def arrays(**values):
    return [node(name, "DataArray_t", np.asarray(each, float)) for name, each in values.items()]


def location(name):
    return node("GridLocation", "GridLocation_t", name)


def solution(name, at, *children, **values):
    return node(name, "FlowSolution_t", None, location(at), *children, *arrays(**values))


def grid(points, name="GridCoordinates", *children):
    named = dict(zip(("CoordinateX", "CoordinateY", "CoordinateZ"), np.moveaxis(points, -1, 0), strict=False))
    return node(name, "GridCoordinates_t", None, *arrays(**named), *children)


def section(name, kind, first, elements, offsets=True, *children):
    parts = [
        node("ElementRange", "IndexRange_t", [first, first + len(elements) - 1]),
        node("ElementConnectivity", "DataArray_t", np.concatenate(elements).astype(np.int32)),
    ]
    if offsets and kind in (MIXED, NGON, NFACE):
        parts.append(node("ElementStartOffset", "DataArray_t", np.cumsum([0, *map(len, elements)]).tolist()))
    return node(name, "Elements_t", [kind, 0], *parts, *children)


def structured(*children, name="Zone", points=POINTS.reshape(2, 2, 3, 3)):  # noqa: B008
    sizes = np.array(points.shape[-2::-1], np.int32)
    kind = node("ZoneType", "ZoneType_t", "Structured")
    return node(name, "Zone_t", np.stack([sizes, sizes - 1, sizes * 0]), kind, grid(points), *children)


def unstructured(*children, sections=None, points=POINTS, cells=2):
    if sections is None:
        sections = [section("Cubes", HEXA_8, 1, CUBES), section("Floor", QUAD_4, 3, FLOOR)]
    kind = node("ZoneType", "ZoneType_t", "Unstructured")
    return node("Zone", "Zone_t", [[len(points)], [cells], [0]], kind, grid(points), *sections, *children)


def point_range(first, last):
    return node("PointRange", "IndexRange_t", [np.ravel(first).tolist(), np.ravel(last).tolist()])


def point_list(*members):
    return node("PointList", "IndexArray_t", [np.ravel(each).tolist() for each in members])


def boundaries(*each):
    return node("ZoneBC", "ZoneBC_t", None, *each)


def boundary_data(*children, name="Dirichlet", **values):
    data = node(f"{name}Data", "BCData_t", None, *arrays(**values))
    return node(f"{name}Set", "BCDataSet_t", "BCWall", data, *children)


def pointers(kind, *names):
    text = "".join(name.ljust(32) for name in names).encode()
    return node(f"{kind}Pointers", "DataArray_t", np.frombuffer(text, np.int8).reshape(-1, 32))


def steps(*times):
    return node("Steps", "BaseIterativeData_t", [len(times)], *arrays(TimeValues=times))


def write(path, *children, dimensions=(3, 3), version=4.0):
    def put(parent, name, label, value, children):
        group = parent.create_group(name, track_order=True)
        kind = "MT" if value is None else _KINDS[value.dtype.name]
        group.attrs.update(
            name=np.array(name, "S33"), label=np.array(label, "S33"), type=np.array(kind, "S3")
        )
        group.attrs["flags"] = np.int32([1])
        if value is not None:
            group[" data"] = value
        for child in children:
            put(group, *child)

    with h5py.File(path, "w", track_order=True) as file:
        file.attrs.update(name=np.array("HDF5 MotherNode", "S33"), type=np.array("MT", "S3"))
        file.attrs["label"] = np.array("Root Node of HDF5 File", "S33")
        file[" format"] = np.frombuffer(b"IEEE_LITTLE_32\0", np.int8)
        put(file, *node("CGNSLibraryVersion", "CGNSLibraryVersion_t", np.float32([version])))
        put(file, *node("Base", "CGNSBase_t", list(dimensions), *children))
    return path
