import struct

import numpy as np
import pytest
import pyvista

from tests.aero_data.cases import fault
from tests.formats.reading import everything, mesh_of, misread_cuts, saved, values_of

POINTS = [[0, 0, 0], [2, 0, 0], [2, 2, 0], [0, 2, 0], [5e6 + 0.125, 1, 0]]
FACES = [[0, 1, 2, 3], [1, 4, 2]]
VERTICES = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\n"


def solid(name, z, corners=((0, 0), (3, 0), (0, 3))):
    vertices = "".join(f"  vertex {x} {y} {z}\n" for x, y in corners)
    return f"solid {name}\nfacet normal 0 0 1\nouter loop\n{vertices}endloop\nendfacet\nendsolid {name}\n"


def binary_stl(header=b"", count=2, normal=0.0):
    triangles = (struct.pack("<12fH", *[normal] * 3, 0, 0, z, 3, 0, z, 0, 3, z, 0) for z in (0, 1))
    return header.ljust(80) + struct.pack("<I", count) + b"".join(triangles)


TWO_SOLIDS = solid("floor", 0) + solid("Roof", 1)


@pytest.mark.parametrize(
    "content",
    [
        TWO_SOLIDS,
        TWO_SOLIDS.upper().replace("\n", "\r\n"),
        "\ufeff\n" + TWO_SOLIDS.rstrip(),
        solid("vertex 1", "0.2-100") + solid("", "0.1D+01"),
        binary_stl(),
        binary_stl(b"solid by a CAD program"),
        binary_stl(count=0),
        binary_stl(normal=np.nan),
        binary_stl() + b"\0\0",
    ],
    ids=range(9),
)
def test_ways_of_writing_an_stl_file(tmp_path, content):
    assert mesh_of(saved(tmp_path / "m.stl", content)).positions("cell").tolist() == [[1, 1, 0], [1, 1, 1]]


def test_a_solid_is_chosen_by_its_name(tmp_path):
    path = saved(tmp_path / "m.stl", TWO_SOLIDS)
    assert mesh_of(path, "Roof").positions("cell").tolist() == [[1, 1, 1]]
    assert 'Did you mean "floor"?' in fault(lambda: mesh_of(path, "flor"))


@pytest.mark.parametrize(
    ("suffix", "binary"), [(".stl", True), (".stl", False), (".ply", True), (".ply", False)]
)
def test_rows_are_those_of_vtk(tmp_path, suffix, binary):
    ball = pyvista.Sphere(theta_resolution=7, phi_resolution=5)
    ball.points[1] = ball.points[4]
    ball.save(path := tmp_path / f"m{suffix}", binary=binary)
    ours, theirs = mesh_of(path).whole, pyvista.read(path)
    assert np.array_equal(ours.points, theirs.points)
    assert np.array_equal(ours.faces, theirs.faces)
    assert all(np.array_equal(ours[name], theirs[name]) for name in theirs.array_names)


def ply(form, faces=FACES):
    header = (
        f"ply\nformat {form} 1.0\ncomment element face 9\nelement vertex 5\n"
        + "".join(f"property double {axis}\n" for axis in "xyz")
        + "property float32 u\nproperty float v\n"
        f"element face {len(faces)}\nproperty short zone\nproperty list uchar int vertex_indices\n"
        "property float p\nend_header\n"
    )
    rows = [("3d2f", [*point, number, 0.5]) for number, point in enumerate(POINTS)]
    rows += [(f"hB{len(face)}if", [-number, len(face), *face, 7]) for number, face in enumerate(faces)]
    if form == "ascii":
        return (header + "".join(" ".join(map(str, row)) + "\n" for _, row in rows)).encode()
    return header.encode() + b"".join(struct.pack("<>"["big" in form] + kinds, *row) for kinds, row in rows)


@pytest.mark.parametrize("form", ["ascii", "binary_little_endian", "binary_big_endian"])
@pytest.mark.parametrize("faces", [FACES, FACES[::-1], FACES[:1] * 2])
def test_a_ply_file_gives_all_its_digits_and_properties(tmp_path, form, faces):
    path = saved(tmp_path / "m.ply", content := ply(form, faces))
    assert mesh_of(path).positions("point").tolist() == POINTS
    assert [cell.point_ids for cell in mesh_of(path).whole.cell] == faces
    assert [values_of(path, name) for name in ("u", "zone", "p")] == [[0, 1, 2, 3, 4], [0, -1], [7, 7]]
    assert misread_cuts(path, lambda: everything(path), range(len(content) - 1, 0, -3)) == []


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("m.stl", solid("a", "1,5"), "with decimal points"),
        ("m.stl", solid("a", 0, [(0, 0)] * 4), "not three corners"),
        ("m.stl", solid("a", "nan"), "NaN"),
        ("m.stl", TWO_SOLIDS[:-20], 'damaged: the solid "Roof" has no "endsolid"'),
        ("m.stl", TWO_SOLIDS.replace("\nsolid Roof", ""), "damaged: it has facets outside"),
        ("m.stl", binary_stl(count=4_000_000), "damaged: it declares 4,000,000 triangles, and holds 2"),
        ("m.ply", ply("ascii", [[0, 1, 5]]), "a point that is not among the 5"),
        ("m.ply", ply("ascii").replace(b"vertex 5", b"vertex 99999999999999"), "damaged: it ends within"),
        ("m.ply", ply("ascii").replace(b"face 2", b"face 1"), "damaged: it holds more"),
        ("m.ply", ply("ascii").replace(b"face 2", b"tristrips 2"), "triangle strips, which are not read"),
        ("m.ply", ply("ascii").replace(b"short", b"half-word"), 'header has "property half-word zone"'),
        ("m.obj", f"{VERTICES}f 1 2 9\n", "a point that is not among the 4"),
        ("m.obj", f"{VERTICES}surf 0 1 0 1 1 2 3 4\nf 1 2 3\n", "free-form surfaces"),
    ],
    ids=range(13),
)
def test_refusals_name_their_cause(tmp_path, name, content, cause):
    assert cause in fault(lambda: mesh_of(saved(tmp_path / name, content)))


def test_obj_normals_are_never_made_up(tmp_path):
    path = saved(tmp_path / "m.obj", text := f"{VERTICES}vn 0 0 1\nf 1//1 2//1 3//1\n")
    assert values_of(path, "Normals")[:3] == [[0, 0, 1]] * 3
    saved(path, f"{text}f 1//1 3//1 4//2\n")
    assert 'some corners have no "Normals"' in fault(lambda: values_of(path, "Normals"))


def test_padding_is_no_triangle_at_the_origin(tmp_path):
    triangle = struct.pack("<I12fH", 1, 0, 0, 0, 5, 5, 1, 8, 5, 1, 5, 8, 1, 0)
    assert mesh_of(saved(tmp_path / "m.stl", bytes(80) + triangle + bytes(100))).rows("point") == 3


def test_text_in_utf_16_is_not_called_damaged(tmp_path):
    path = saved(tmp_path / "m.stl", TWO_SOLIDS.encode("utf-16"))
    assert "is text in UTF-16" in fault(lambda: mesh_of(path))


def test_properties_of_one_name_and_a_face_without_corners(tmp_path):
    vertex = "ply\nformat ascii 1.0\nelement vertex 1\n" + "".join(f"property float {p}\n" for p in "xyzpp")
    path = saved(tmp_path / "m.ply", f"{vertex}end_header\n0 0 0 1 2\n")
    assert (values_of(path, "p#1"), values_of(path, "p#2")) == ([1], [2])
    saved(path, f"{vertex}element face 1\nproperty list uchar int vertex_indices\nend_header\n0 0 0 1 2\n0\n")
    assert "a face has no corners" in fault(lambda: mesh_of(path))
