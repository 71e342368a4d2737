"""Small OpenFOAM cases. The solver can open those of `WALL_CASES` and `FORCE_CASES`."""

from itertools import product

import numpy as np

SIDES = ("left", "right", "floor", "roof", "back", "front")
KINDS = {1: "scalar", 3: "vector", 6: "symmTensor", 9: "tensor"}
WIDTHS = {"T": 1, "U": 3, "S": 6, "G": 9}


def put(path, kind, body, header="format ascii;"):
    path.parent.mkdir(parents=True, exist_ok=True)
    head = f"FoamFile\n{{ version 2.0; {header} class {kind}; object {path.name}; }}\n".encode()
    path.write_bytes(head + (body if isinstance(body, bytes) else body.encode()) + b"\n\n// ***** //\n")


def item(value):
    numbers = " ".join(map(repr, np.ravel(value).tolist()))
    return numbers if np.size(value) == 1 else f"({numbers})"


def listed(items):
    return (
        f"{len(items)}\n(\n"
        + "".join(f"{each if isinstance(each, str) else item(each)}\n" for each in items)
        + ")"
    )


def nonuniform(values):
    return f"nonuniform List<{KINDS[np.size(values[0])]}> {listed(values)}"


def write_mesh(folder, points, inner, patches, kinds=None):
    """`inner` has (corners, owner, neighbour), and each patch (corners, owner)."""
    faces, entries = list(inner), []
    for name, own in patches.items():
        kind = (kinds or {}).get(name, "wall")
        entries.append(f"{name} {{ type {kind}; nFaces {len(own)}; startFace {len(faces)}; }}")
        faces += own
    put(folder / "points", "vectorField", listed(points))
    put(folder / "faces", "faceList", listed([f"{len(face[0])}{item(face[0])}" for face in faces]))
    put(folder / "owner", "labelList", listed([face[1] for face in faces]))
    put(folder / "neighbour", "labelList", listed([face[2] for face in inner]))
    put(folder / "boundary", "polyBoundaryMesh", listed(entries))


def grid(case, shape=(2, 2, 1), place=lambda *xyz: xyz, kinds=None, body=(), baffle=(), mesh="constant"):
    """Unit cubes, numbered along x first. `body` has cells to leave out, and `baffle` those left of it."""
    nodes = {ijk[::-1]: n for n, ijk in enumerate(product(*(range(size + 1) for size in shape[::-1])))}
    spots = (ijk[::-1] for ijk in product(*map(range, shape[::-1])))
    cells = {ijk: n for n, ijk in enumerate(ijk for ijk in spots if ijk not in body)}
    inner, patches, steps = [], {name: [] for name in SIDES}, np.eye(3, dtype=int)
    for (ijk, cell), axis, side in product(cells.items(), range(3), (0, 1)):
        along, first, second = np.roll(steps, -axis, axis=0)
        ring = [0, first, first + second, second] if side else [0, second, first + second, first]
        face = [nodes[tuple(ijk + side * along + corner)] for corner in ring]
        beyond = tuple(ijk + (2 * side - 1) * along)
        if axis == 0 and (ijk if side else beyond) in baffle:
            patches.setdefault("plate" if side else "plate_slave", []).append((face, cell))
        elif beyond not in cells:
            patches.setdefault("body" if beyond in body else SIDES[2 * axis + side], []).append((face, cell))
        elif side:
            inner.append((face, cell, cells[beyond]))
    write_mesh(case / mesh / "polyMesh", [place(*map(float, ijk)) for ijk in nodes], inner, patches, kinds)
    (case / "case.foam").touch()


def field(path, values, boundary='".*" { type zeroGradient; }', place="vol", more=""):
    kind = KINDS[np.size(values[0])]
    body = f"dimensions [0 0 0 0 0 0 0];\n{more}\ninternalField {nonuniform(values)};\n"
    body += f"boundaryField\n{{\n{boundary}\n}}"
    put(path, f"{place}{kind[0].upper()}{kind[1:]}Field", body)


def slab(case, number, count, place=None, **kinds):
    """One cube of a row along x, each on a processor of its own."""
    cuts = {"left": number - 1, "right": number + 1}
    kinds |= {side: f"processor; neighbProcNo {other}" for side, other in cuts.items() if 0 <= other < count}
    start = number if place is None else place
    grid(case / f"processor{number}", (1, 1, 1), lambda x, y, z: (x + start, y, z), kinds)
    field(case / f"processor{number}/1/p", [number])
    (case / "case.foam").touch()


def uneven(rows, width, start=0):
    return np.round(3 * np.sin(start + 1.7 * np.arange(rows * width) ** 1.3), 2).reshape(rows, width)


def warped(x, y, z):
    """No cell is orthogonal, and no face is flat."""
    return x + 0.4 * y + 0.1 * y * z, y * (1 + 0.2 * x) + 0.08 * x * z, z + 0.3 * x + 0.12 * x * y


def skewed(case):
    grid(case, (2, 2, 2), warped, {"front": "symmetry"})
    for name, width in {**WIDTHS, "V": 3}.items():
        first, second = nonuniform(uneven(4, width, 1)), f"uniform {item(uneven(1, width, 2))}"
        fraction = f"valueFraction {nonuniform([0.1, 0.5, 0.8, 1])};"
        special = {"U": "noSlip;", "V": f"fixedNormalSlip; fixedValue {first};"}.get(name, "zeroGradient;")
        boundary = f"""
            left {{ type fixedGradient; gradient {first}; }}
            right {{ type mixed; refValue {first}; refGradient {second}; {fraction} }}
            floor {{ type slip; }}
            roof {{ type partialSlip; {f"refValue {second};" if name != "U" else ""} {fraction} }}
            back {{ type {special} }}
            front {{ type symmetry; }}"""
        field(case / "1" / name, uneven(8, width), boundary)


def constrained(case, shape, place, kinds):
    grid(case, shape, place, kinds)
    boundary = '".*" { type zeroGradient; } #includeEtc "caseDicts/setConstraintTypes"'
    for name, width in WIDTHS.items():
        field(case / "1" / name, uneven(np.prod(shape), width), boundary)


def wedge(case):
    def place(x, y, z):
        return x + 0.2 * x * y, (1 + y) * np.cos(0.1 * z - 0.05), (1 + y) * np.sin(0.1 * z - 0.05)

    constrained(case, (2, 1, 1), place, {"left": "symmetryPlane", "back": "wedge", "front": "wedge"})


def sector(case, twist=0.3, turn="transform rotational; rotationAxis (0 0 2); rotationCentre (1 0 0)"):
    """Cells of unequal sizes, cyclic around the axis and along it."""

    def place(x, y, z):
        angle = 0.2 * y + 0.1 * y * y + twist * x
        return 1 + (1 + x) * np.cos(angle), (1 + x) * np.sin(angle), z + 0.5 * z * z

    pairs = {"floor": f"roof; {turn}", "roof": f"floor; {turn}", "back": "front", "front": "back"}
    constrained(case, (1, 2, 2), place, {name: f"cyclic; neighbourPatch {to}" for name, to in pairs.items()})


def sector_without_axis(case):
    sector(case, 0, "transform unknown")


def flow(case, cells, shape, **features):
    grid(case, shape, warped, {"left": "patch", "right": "patch"}, **features)
    field(case / "1" / "p", uneven(cells, 1))
    field(case / "1" / "U", uneven(cells, 3, 1), '".*" { type zeroGradient; } wall { type noSlip; }')


WALL_CASES = [skewed, wedge, sector, sector_without_axis]
# What writes each case, and the patches that the force acts on.
FORCE_CASES = {
    "body": (lambda case: flow(case, 27 - 1, (3, 3, 3), body=[(1, 1, 1)]), ["body"]),
    "duct": (lambda case: flow(case, 4, (2, 2, 1)), ["floor", "roof", "back", "front"]),
    "baffle": (
        lambda case: flow(case, 6, (2, 3, 1), baffle=[(0, 0, 0), (0, 1, 0)]),
        ["plate", "plate_slave"],
    ),
}
