import numpy as np
import pytest
import pyvista
import torch
from vtkmodules.vtkIOEnSight import vtkGenericEnSightReader

from tests.aero_data.cases import fault
from tests.formats.reading import everything, mesh_of, misread_cuts, saved, values_of
from typedflow.data.formats import open_file
from typedflow.stages import RandomRotation

FORMS = ["text", "c<", "c>", "fortran<", "fortran>"]
XYZ = [[0.0, 2, 2, 0, 5], [0.0, 0, 2, 2, 1], [0.0, 0, 0, 0, 0]]
HEAD = ["", "2 cells", "node id off", "element id off"]
PLATE = [
    "part",
    [1],
    "1 plate",
    "coordinates",
    [5],
    *XYZ,
    "quad4",
    [1],
    [[1, 2, 3, 4]],
    "tria3",
    [1],
    [[2, 5, 3]],
]
NAN = pytest.approx(np.nan, nan_ok=True)


def encoded(items, form, digits=10):
    """Each item is a line or an array. In text, each row of an array has a line."""
    content = b""
    for item in items:
        if form == "text":
            for row in [item] if isinstance(item, str) else np.reshape(item, (len(item), -1)).tolist():
                words = (f"{x:12.5e}" if isinstance(x, float) else f"{x:{digits}}" for x in row)
                content += (row if isinstance(row, str) else "".join(words)).encode() + b"\n"
            continue
        if isinstance(item, str):
            record = item.encode().ljust(80, b"\0")
        else:
            record = np.asarray(item, f"{form[-1]}{np.asarray(item).dtype.kind}4").tobytes()
        frame = np.array(len(record), f"{form[-1]}i4").tobytes() if form.startswith("fortran") else b""
        content += frame + record + frame
    return content


def case(folder, lines, files, form="text", kind="ensight gold", model="geo"):
    for name, items in files.items():
        opening = [] if form == "text" or not name.startswith("geo") else [f"{form[:-1].title()} Binary"]
        saved(folder / name, encoded([*opening, *items], form, 10 if "gold" in kind else 8))
    return saved(folder / "m.case", f"FORMAT\ntype: {kind}\nGEOMETRY\nmodel: {model}\nVARIABLE\n{lines}\n")


def on_plate(*items):
    return ["values", "part", [1], *items]


def time_set(number, times, numbering="filename start number: 0\nfilename increment: 1"):
    return f"time set: {number}\nnumber of steps: {len(times.split())}\n{numbering}\ntime values: {times}\n"


def plate_case(folder, form):
    files = {
        "geo": [*HEAD, "extents", [[-1.0, 5], [-1, 2], [0, 0]], *PLATE],
        "u": on_plate("coordinates", *XYZ),
        "p": on_plate("tria3", [20.0], "quad4", [10.0]),
    }
    return case(folder, 'vector per node: u(m/s) u # a comment\nscalar per element: model:p "p"', files, form)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same(tmp_path, form):
    path = plate_case(tmp_path, form)
    np.testing.assert_allclose(mesh_of(path, "1 plate").positions("cell"), [[1, 1, 0], [3, 1, 0]])
    assert values_of(path, "u(m/s)") == np.transpose(XYZ).tolist()
    assert values_of(path, "model:p") == [10, 20]


@pytest.mark.parametrize("form", ["text", "c>", "fortran<"])
@pytest.mark.parametrize("name", ["geo", "u"])
def test_no_cut_is_misread(tmp_path, form, name):
    path, file = plate_case(tmp_path, form), tmp_path / name

    def read():
        found = everything(path)
        return found if "u(m/s)" in found else mesh_of(path).array("model:p", "point")

    assert misread_cuts(file, read, range(0, file.stat().st_size - 12, 7)) == []


def test_fortran_exponents(tmp_path):
    values = on_plate("coordinates", " 1.00000e+00", " 0.20000-100", "-0.20000-030", " 0.4D+01", "nan")
    path = case(tmp_path, "scalar per node: p p", {"geo": HEAD + PLATE, "p": values})
    assert values_of(path, "p") == [1, 0, np.float32(-2e-31), 4, NAN]


@pytest.mark.parametrize("form", ["text", "c<"])
def test_what_the_file_leaves_undefined_is_nan(tmp_path, form):
    files = {
        "geo": HEAD + PLATE,
        "a": on_plate("coordinates undef", [-1e4], [1.0, -1e4, 3, 4, 5]),
        "b": on_plate("coordinates partial", [2], [5, 1], [50.0, 10]),
        "c": on_plate("tria3", [7.0]),
    }
    path = case(tmp_path, "scalar per node: a a\nscalar per node: b b\nscalar per element: c c", files, form)
    assert values_of(path, "a") == [1, NAN, 3, 4, 5]
    assert values_of(path, "b") == [10, NAN, NAN, NAN, 50]
    assert values_of(path, "c") == [NAN, 7]


def test_a_symmetric_tensor_turns_as_the_full_one_does(tmp_path):
    full = np.array([[11.0, 12, 13], [12, 22, 23], [13, 23, 33]])
    files = {
        "geo": HEAD + PLATE,
        "s": on_plate("coordinates", np.repeat([11.0, 22, 33, 12, 13, 23], 5)),
        "t": on_plate("coordinates", full.ravel().repeat(5)),
    }
    path = case(tmp_path, "tensor symm per node: s s\ntensor asym per node: t t", files)
    assert values_of(path, "s")[0] == [11, 22, 33, 12, 23, 13]
    rotate = RandomRotation("z", 90, seed=0, kinds={"s": "symmetric_tensor", "t": "tensor"})
    turned = rotate(
        {"position": torch.eye(5, 3), **{name: torch.tensor(values_of(path, name)) for name in "st"}}
    )
    torch.testing.assert_close(turned["s"], turned["t"][:, [0, 4, 8, 1, 5, 2]])


@pytest.mark.parametrize("form", ["text", "c<"])
def test_polygons_polyhedra_curved_lines_and_ghosts(tmp_path, form):
    points = ["coordinates", [4], [7, 8, 9, 10], [0.0, 3, 0, 0], [0.0, 0, 3, 0], [0.0, 0, 0, 3]]
    cells = [
        "nsided",
        [1],
        [1],
        [3],
        [[1, 2, 3]],
        "g_tria3",
        [1],
        [2],
        [[1, 2, 4]],
        "bar3",
        [1],
        [4],
        [[2, 1, 3]],
    ]
    cells += ["nfaced", [1], [3], [4], [3, 3, 3, 3], [[1, 3, 2], [1, 2, 4], [2, 3, 4], [3, 1, 4]]]
    files = {
        "geo": ["", "", "node id given", "element id ignore", "part", [1], "all", *points, *cells],
        "p": on_plate("nsided", [1.0], "g_tria3", [2.0], "bar3", [3.0], "nfaced", [4.0]),
    }
    path = case(tmp_path, "scalar per element: p p", files, form)
    np.testing.assert_allclose(
        mesh_of(path).positions("cell"), [[1, 1, 0], [0, 0, 0], [0.75] * 3], atol=1e-12
    )
    assert values_of(path, "p") == [1, 3, 4]
    assert values_of(path, "Node Ids") == [7, 8, 9, 10]


@pytest.mark.parametrize("form", ["text", "c>"])
@pytest.mark.parametrize(
    "block",
    [
        [
            "block iblanked",
            [[3, 2, 1]],
            [1.0, 2, 3] * 2,
            [0.0] * 3 + [1.0] * 3,
            [0.0] * 6,
            [1, 1, 0, 1, 1, 1],
        ],
        ["block rectilinear with_ghost", [[3, 2, 1]], [1.0, 2, 3], [0.0, 1], [0.0], "ghost_flags", [0, 1]],
        ["block rectilinear iblanked", [[3, 2, 1]], [1.0, 2, 3], [0.0, 1], [0.0], [1, 1, 0, 1, 1, 1]],
        [
            "block uniform range with_ghost",
            [[9, 9, 9]],
            [[4, 6, 1, 2, 1, 1]],
            [1.0, 0, 0],
            [1.0, 1, 1],
            "ghost_flags",
            [0, 1],
        ],
    ],
)
def test_structured_parts(tmp_path, form, block):
    files = {"geo": [*HEAD, "part", [1], "grid", *block], "p": on_plate("block", [10.0, 20])}
    path = case(tmp_path, "scalar per element: p p", files, form)
    assert mesh_of(path).positions("cell").tolist() == [[1.5, 0.5, 0]]
    assert values_of(path, "p") == [10]


def test_a_variable_is_read_only_at_its_own_times(tmp_path):
    files = {f"p{step:02}": on_plate("quad4", [step + 0.0], "tria3", [0.0]) for step in (0, 1, 2, 30)}
    lines = (
        "scalar per element: 1 p p**\nscalar per element: 2 mean p**\nconstant per case: 1 Mach .1 .2\n.3\n"
    )
    lines += "TIME\n" + time_set(1, "0 0.5\n1e0") + time_set(2, "0.5", "filename numbers: 30")
    path = case(tmp_path, lines, {"geo": HEAD + PLATE, **files})
    assert open_file(path).times() == [0, 0.5, 1]
    assert [values_of(path, name, time=0.5)[0] for name in ("p", "mean")] == [1, 30]
    last = open_file(path, "last", ["p", "mean"])
    assert last.mesh().array("p", "cell")[0] == 2
    assert last.array("Mach").tolist() == [0.3]
    assert '"mean" has no values at the time 1' in fault(lambda: last.mesh().array("mean", "cell"))
    (tmp_path / "p02").unlink()
    assert "a part of it is missing" in fault(lambda: values_of(path, "p", time="last"))


@pytest.mark.parametrize("form", ["text", "c<", "fortran>"])
def test_steps_in_one_file_of_which_only_the_first_has_cells(tmp_path, form):
    def steps(*each):
        return [item for step in each for item in ("BEGIN TIME STEP", *step, "END TIME STEP")]

    moved = [*PLATE[:5], *np.add(XYZ, 1)]
    files = {
        "geo": steps(HEAD + PLATE, HEAD + moved),
        "p": steps(*(on_plate("quad4", [x], "tria3", [x]) for x in (1.0, 2.0))),
    }
    lines = (
        f"scalar per element: 1 1 p p\nTIME\n{time_set(1, '1 2', '')}FILE\nfile set: 1\nnumber of steps: 2"
    )
    path = case(tmp_path, lines, files, form, model="1 1 geo change_coords_only 0")
    assert [values_of(path, "p", time=time) for time in (1, 2)] == [[1, 1], [2, 2]]
    np.testing.assert_allclose(mesh_of(path, time=2).positions("cell"), [[2, 2, 1], [4, 2, 1]])


def test_complex_values_and_particles(tmp_path):
    files = {
        "geo": HEAD + PLATE,
        "re": on_plate("quad4", [1.0], "tria3", [2.0]),
        "im": on_plate("quad4", [3.0], "tria3", [4.0]),
        "dust": ["", "particle coordinates", [1], "       7-1.00000e+00-2.00000e+00 3.00000e+00"],
        "size": ["", [0.5]],
    }
    lines = "complex scalar per element: p re im 50.\nscalar per measured node: size size"
    path = case(tmp_path, lines, files, model="geo\nmeasured: dust")
    assert values_of(path, "p", "1 plate") == [[1, 3], [2, 4]]
    assert mesh_of(path, "measured particles").positions("point").tolist() == [[-1, -2, 3]]
    assert values_of(path, "size", "measured particles") == [0.5]


def six_case(folder, form):
    """The nodes have ids, by which the cells name them."""

    def table(ids, rows):
        if form != "text":
            return [ids, rows]
        cell = "{:12.5e}" if isinstance(rows[0][0], float) else "{:8}"
        return [f"{each:8}" + "".join(map(cell.format, row)) for each, row in zip(ids, rows, strict=True)]

    geometry = ["a", "b", "node id given", "element id given", "coordinates", [5]]
    geometry += table([15, 12, 13, 14, 11], (-np.transpose(XYZ)).tolist())
    geometry += ["part 1", "square", "quad4", [1], *table([1], [[15, 12, 13, 14]])]
    geometry += ["part 2", "tip", "tria3", [1], *table([2], [[12, 11, 13]])]
    files = {
        "geo": geometry,
        "t": ["t", [[-1.0, -2, -3, -4, -5]]],
        "s": ["s", "part 1", "quad4", [[0.0] * 6], "part 2", "tria3", [[11.0, 22, 33, 12, 13, 23]]],
    }
    return case(folder, "scalar per node: t t\ntensor symm per element: s s", files, form, "ensight")


@pytest.mark.parametrize("form", ["text", "c<", "c>"])
def test_a_part_of_ensight_6_has_its_own_points(tmp_path, form):
    path, geometry = six_case(tmp_path, form), tmp_path / "geo"
    np.testing.assert_allclose(mesh_of(path, "*").positions("cell"), [[-1, -1, 0], [-3, -1, 0]])
    assert values_of(path, "t", "tip") == [-2, -3, -5]
    assert values_of(path, "s", "tip") == [[11, 22, 33, 12, 23, 13]]
    assert misread_cuts(geometry, lambda: everything(path), range(0, geometry.stat().st_size - 2, 5)) == []


def by_vtk(path):
    reader = vtkGenericEnSightReader()
    reader.SetCaseFileName(str(path))
    reader.Update()
    return pyvista.wrap(reader.GetOutput())


def test_vtk_finds_the_same_cells_in_ensight_6(tmp_path):
    tip = by_vtk(path := six_case(tmp_path, "text"))["tip"]
    ours = mesh_of(path, "tip").whole
    assert np.array_equal(ours.points[ours.cells[1:]], tip.points[tip.cells[1:]])
    assert np.array_equal(ours["t"][ours.cells[1:]], tip["t"][tip.cells[1:]])


def test_a_real_case_is_read_as_vtk_reads_it(shared_data):
    path = shared_data / "formats" / "ensight_cylinder" / "cylinder_Re35.case"
    parts, file = by_vtk(path), open_file(path)
    assert file.blocks() == [name.strip() for name in parts.keys()]  # noqa: SIM118
    for block, theirs in zip(file.blocks(), parts, strict=True):
        ours = file.mesh([block]).whole
        assert np.array_equal(ours.points, theirs.points)
        assert np.array_equal(ours.cells, theirs.cells)
        assert all(np.array_equal(ours[name], theirs[name]) for name in ("pressure", "velocity"))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"p": on_plate("coordinates", [1.0] * 4)}, "damaged: it has 4 numbers where 5 must follow"),
        ({"p": on_plate("coordinates", [1.0] * 6)}, "damaged: a section has 1 numbers too many"),
        ({"p": ["p", "part", [2], "coordinates"]}, "a part 2, which the geometry lacks"),
        ({"p": on_plate("coordinates partial", [1], [6], [1.0])}, "not among the 5"),
        ({"geo": HEAD + PLATE[:-1] + [[[2, 6, 3]]]}, "a point that is not among the 5"),
        ({"geo": HEAD + PLATE[:4] + [[99999999999999]]}, "must follow"),
        ({"geo": [*HEAD, *PLATE[:3], "block uniform", [[99999] * 3], [1.0] * 6]}, "this machine has"),
        ({"model": "geo\nrigid_body: motion.erb"}, "rigid bodies (rigid_body), which is not read"),
        ({"model": "geo**"}, "lacks the time set 1"),
    ],
)
def test_refusals_name_their_cause(tmp_path, changes, cause):
    files = {"geo": HEAD + PLATE, "p": on_plate("coordinates", [1.0] * 5), **changes}
    model = files.pop("model", "geo")
    assert cause in fault(lambda: values_of(case(tmp_path, "scalar per node: p p", files, model=model), "p"))


def test_the_parts_of_a_case_are_the_files_of_all_its_steps(tmp_path):
    saved(tmp_path / "times", "1 2")
    steps = "TIME\ntime set: 1\nnumber of steps: 2\nfilename numbers: 9 10\ntime values file: times"
    files = {"geo": HEAD + PLATE, **{f"p{n}": on_plate("coordinates", [float(n)] * 5) for n in (9, 10)}}
    path = case(tmp_path, f"scalar per node: 1 p p*\n{steps}", files)
    saved(tmp_path / "p9.orig", "")
    assert [each.name for each in open_file(path).files()[1:]] == ["geo", "p10", "p9", "times"]
    assert values_of(path, "p", time=2) == [10] * 5
