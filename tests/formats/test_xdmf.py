import h5py
import numpy as np
import pytest

from tests.aero_data.cases import fault
from typedflow.data.formats import open_file

CORNERS = np.float64([[0, 0], [1, 0], [1, 1], [0, 1]])
TRIANGLES = np.array([[0, 1, 2], [0, 2, 3]])
U = np.arange(12.0).reshape(4, 3)


def tag(name, *children, **attributes):
    given = " ".join(f'{key}="{value}"' for key, value in attributes.items())
    return f"<{name} {given}>{''.join(children)}</{name}>"


def item(values, **attributes):
    shape = " ".join(map(str, np.shape(values)))
    return tag("DataItem", " ".join(map(str, np.ravel(values))), **{"Dimensions": shape, **attributes})


def heavy(shape, place="f.h5:/u", **attributes):
    return tag("DataItem", place, **{"Dimensions": shape, "Format": "HDF", **attributes})


def attribute(*items, **attributes):
    return tag("Attribute", *items, **{"Name": "u", **attributes})


def square(*children, topology=None, **attributes):
    topology = topology or tag("Topology", item(TRIANGLES), TopologyType="Triangle", NumberOfElements=2)
    return tag("Grid", topology, tag("Geometry", item(CORNERS), GeometryType="XY"), *children, **attributes)


def steps(*grids, **attributes):
    return tag("Grid", *grids, GridType="Collection", CollectionType="Temporal", **attributes)


@pytest.fixture
def opened(tmp_path):
    def write(*grids, time=None, **stored):
        with h5py.File(tmp_path / "f.h5", "w") as file:
            file.update(stored)
        start = '<!DOCTYPE Xdmf SYSTEM "Xdmf.dtd" [<!ENTITY data "f.h5">]><Xdmf xmlns:xi="https://www.w3.org/2001/XInclude">'
        (tmp_path / "m.xdmf").write_text(f"{start}{tag('Domain', *grids)}</Xdmf>")
        return open_file(tmp_path / "m.xdmf", time)

    return write


def values(file, at="point", *block):
    return file.mesh(block).array("u", at).tolist()


@pytest.mark.parametrize(
    ("declared", "stored"), [("4 3", U), ("12", U), ("4 3", U.ravel()), ("2 2 3", U), ("1 4 3", U)]
)
def test_dimensions_may_merge_the_stored_axes(opened, declared, stored):
    assert values(opened(square(attribute(heavy(declared, "&data;:/u"))), u=stored)) == U.tolist()


@pytest.mark.parametrize(
    ("declared", "stored", "cause"),
    [
        ("4 3", U.T, "the Dimensions [4, 3], but its values have the shape [3, 4]"),
        ("4 3", U[:3], "the shape [3, 3]"),
        ("4 2", U, "the shape [4, 3]"),
        ("3 4", U.T, "but its grid has [4] points"),
        ("12", U.T, "but its grid has [4] points"),
        ("5", np.zeros(5), "but its grid has [4] points"),
    ],
)
def test_an_array_of_another_shape_fails_alone(opened, declared, stored, cause):
    file = opened(square(attribute(heavy(declared))), u=stored)
    assert cause in fault(lambda: values(file))
    assert file.mesh().positions("point")[:, :2].tolist() == CORNERS.tolist()


def test_stored_numbers_keep_their_precision(opened):
    exact = 1e7 + U / 100
    assert (
        values(opened(square(attribute(heavy("4 3", NumberType="Int"))), u=exact.astype(">f8")))
        == exact.tolist()
    )


def test_raw_files(opened, tmp_path):
    def raw(**attributes):
        return values(opened(square(attribute(heavy("4 3", "u.bin", Format="Binary", **attributes)))))

    (tmp_path / "u.bin").write_bytes(b"size" + U.astype(">f8").tobytes())
    assert raw(Precision=8, Endian="Big", Seek=4) == U.tolist()
    assert "declares 96 bytes" in fault(lambda: raw(Precision=8, Seek=8))
    assert "Dimensions or Precision" in fault(raw)


def test_heavy_data_that_is_missing(opened):
    assert "no such array" in fault(lambda: values(opened(square(attribute(heavy("4 3"))), other=U)))
    assert "g.h5. Copy that too" in fault(lambda: values(opened(square(attribute(heavy("4 3", "g.h5:/u"))))))


def test_heavy_data_that_was_never_written(opened, tmp_path):
    file = opened(square(attribute(heavy("4 3"))))
    with h5py.File(tmp_path / "f.h5", "a") as stored:
        stored.create_dataset("u", (4, 3), "f8")
    assert "12 were never written" in fault(lambda: values(file))


def test_hyperslabs(opened):
    def slab(selection):
        chosen = tag("DataItem", item(selection), heavy("2 4 3"), ItemType="HyperSlab", Dimensions="4 2")
        return values(opened(square(attribute(chosen)), u=[U, -U]))

    assert slab([[1, 0, 0], [1, 1, 2], [1, 4, 2]]) == (-U[:, ::2]).tolist()
    assert "which its array lacks" in fault(lambda: slab([[2, 0, 0], [1, 1, 2], [1, 4, 2]]))


def test_functions(opened):
    def computed(formula):
        made = tag("DataItem", item(U[:, 0]), item(U[:, 1]), ItemType="Function", Function=formula)
        return values(opened(square(attribute(made))))

    assert computed("JOIN($0, $1, 2 * $1 - $0)") == U.tolist()
    assert computed("ABS(-$0) + 1") == U[:, 1].tolist()
    assert 'the function "WHERE($0)"' in fault(lambda: computed("WHERE($0)"))


def test_a_symmetric_tensor_has_its_diagonal_first(opened):
    upper = attribute(item([[11, 12, 13, 22, 23, 33]] * 2), AttributeType="Tensor6", Center="Cell")
    assert values(opened(square(upper)), "cell") == [[11, 22, 33, 12, 23, 13]] * 2


def test_steps_that_share_a_mesh(opened):
    shared = "<xi:include xpointer=\"xpointer(//Grid[@Name='mesh']/*[self::Topology or self::Geometry])\"/>"
    referred = (
        tag("Topology", Reference="/Xdmf/Domain/Grid/Topology") + '<xi:include xpointer="element(/1/1/1/2)"/>'
    )
    first = tag("Grid", shared, tag("Time", Value=0.1), attribute(item(U)), Name="first")
    second = tag("Grid", referred, tag("Time", Value=0.2), attribute(item(-U)), Name="second")
    grids = square(Name="mesh"), steps(first, second, Name="flow")
    assert "one of 0.1, 0.2" in fault(lambda: values(opened(*grids)))
    assert values(opened(*grids, time=0.1), "point", "flow") == U.tolist()
    assert values(opened(*grids, time="last"), "point", "flow") == (-U).tolist()


@pytest.mark.parametrize(
    ("listing", "times"),
    [
        (tag("Time", item([3, 7]), TimeType="List"), [3, 7]),
        (tag("Time", item([3, 0.5, 2]), TimeType="HyperSlab"), [3, 3.5]),
        ("", [0, 1]),
    ],
)
def test_a_collection_may_state_the_times(opened, listing, times):
    file = opened(steps(listing, square(attribute(item(U))), square(attribute(item(-U)))), time="last")
    assert (file.times(), values(file)) == (times, (-U).tolist())


def test_an_included_document_and_its_data_are_parts(opened, tmp_path):
    (tmp_path / "step.xmf").write_text(square(attribute(heavy("4 3"))))
    file = opened('<xi:include href="step.xmf"/>', u=U)
    assert (values(file), [each.name for each in file.files()]) == (
        U.tolist(),
        ["m.xdmf", "step.xmf", "f.h5"],
    )


def test_fenics_checkpoints(opened):
    def function(family, degree, places, stored):
        kind = {"ItemType": "FiniteElementFunction", "ElementCell": "triangle", "Center": "Other"}
        parts = item(np.reshape(places, (-1, 1))), item(stored)
        return opened(square(attribute(*parts, ElementFamily=family, ElementDegree=degree, **kind)))

    numbers = np.array([2, 0, 3, 1])[TRIANGLES]
    assert values(function("CG", 1, numbers, [20, 40, 10, 30])) == [10, 20, 30, 40]
    pairs = np.hstack([2 * numbers, 2 * numbers + 1])
    assert values(function("CG", 1, pairs, [2, -2, 4, -4, 1, -1, 3, -3])) == [[n, -n] for n in (1, 2, 3, 4)]
    assert values(function("DG", 0, [1, 0], [2, 1]), "cell") == [1, 2]
    assert "is a CG2 function" in fault(lambda: values(function("CG", 2, range(12), range(12))))
    assert "each point one value" in fault(lambda: values(function("CG", 1, range(6), range(6))))


def test_topologies(opened):
    def centres(stream, **attributes):
        file = opened(square(topology=tag("Topology", item(stream), **attributes)))
        return (3 * file.mesh().positions("cell")[:, :2]).round(9).tolist()

    assert centres([4, 0, 1, 2, 3, 3, 0, 2, 3], TopologyType="Mixed") == [[2, 1], [1, 2]]
    assert centres(TRIANGLES + 1, Type="Triangle", BaseOffset=1) == [[2, 1], [1, 2]]
    assert "a point that is not among" in fault(lambda: centres(TRIANGLES + 1, Type="Triangle"))
    assert "declares 3 cells" in fault(lambda: centres(TRIANGLES, Type="Triangle", NumberOfElements=3))
    assert "has the shape [3, 2]" in fault(lambda: centres(TRIANGLES.T, Type="Triangle"))
    assert "ends within a cell" in fault(lambda: centres([4, 0, 1, 2, 3, 10**9, 0], Type="Mixed"))
    assert "the type 99" in fault(lambda: centres([99, 0], Type="Mixed"))


@pytest.mark.parametrize(
    ("kind", "form", "items"),
    [
        ("2DCoRectMesh", "ORIGIN_DXDY", [[5, 1], [2, 1]]),
        ("2DRectMesh", "VXVY", [[1, 2, 3], [5, 7]]),
        ("2DSMesh", "X_Y", np.meshgrid([1, 2, 3], [5, 7])),
    ],
)
def test_structured_grids_list_their_slowest_axis_first(opened, kind, form, items):
    def grid(shape, stored):
        geometry = tag("Geometry", *map(item, items), Type=form)
        return opened(
            tag("Grid", tag("Topology", Type=kind, Dimensions=shape), geometry, attribute(item(stored)))
        )

    file = grid("2 3", np.arange(6).reshape(2, 3))
    assert file.mesh().positions("point").tolist() == [[x, y, 0] for y in (5, 7) for x in (1, 2, 3)]
    assert values(file) == list(range(6))
    assert "its grid has [2, 3] points" in fault(lambda: values(grid("2 3", np.zeros((3, 2)))))
    assert "would take" in fault(lambda: values(grid("99999999 99999999", [0])))


def test_a_set_pairs_its_values_with_its_own_order(opened):
    file = opened(square(tag("Set", item([1, 0]), attribute(item([2, 1])), Name="part", SetType="Cell")))
    assert (file.blocks(), values(file, "cell", "part")) == (["Data", "part"], [2, 1])
    np.testing.assert_allclose(3 * file.mesh(["part"]).positions("cell")[:, :2], [[1, 2], [2, 1]])


def test_includes_that_never_end_or_double_at_each_level(opened):
    def collection(level):
        inner = tag("Grid", Reference=f"//Grid[@Name='g{level + 1}']")
        return tag("Grid", inner, inner, Name=f"g{level}", GridType="Collection")

    itself = tag("Grid", '<xi:include xpointer="xpointer(/Xdmf/Domain/Grid)"/>', GridType="Collection")
    assert "more than 8 includes" in fault(opened(itself).times)
    assert "more than 8 includes" in fault(opened(*map(collection, range(40)), square(Name="g40")).times)
    assert len(opened(*map(collection, range(3)), square(Name="g3")).blocks()) == 15


def test_entities_neither_multiply_nor_read_other_files(tmp_path):
    (tmp_path / "u.txt").write_text("1 2 3 4")
    nested = "".join(f'<!ENTITY a{level} "{f"&a{level + 1};" * 10}">' for level in range(7))
    for entities in (f'{nested}<!ENTITY a7 "1 1 ">', '<!ENTITY a0 SYSTEM "u.txt">'):
        domain = tag("Domain", square(attribute(tag("DataItem", "&a0;"))))
        (tmp_path / "m.xdmf").write_text(f"<!DOCTYPE Xdmf [{entities}]>{tag('Xdmf', domain)}")
        assert "cannot be read as an XDMF file" in fault(open_file(tmp_path / "m.xdmf").times)


def test_a_corner_that_is_no_whole_number(opened):
    topology = tag("Topology", item([[0, 1.5, 2]]), TopologyType="Triangle")
    assert "1.5 stands where" in fault(opened(square(topology=topology)).mesh)


def test_a_grid_attribute_of_text_fails_only_the_key_that_names_it(opened):
    file = opened(square(attribute(item(U)), attribute(tag("DataItem", "steel"), Name="m", Center="Grid")))
    assert values(file) == U.tolist()
    assert "more than plain numbers" in fault(lambda: open_file(file.path, None, ["m"]).array("m"))


def test_no_step_is_the_last_beside_one_without_a_time(opened):
    run = steps(*(square(tag("Time", Value=time), attribute(item(U))) for time in ("1", "nan")))
    assert "a step has no time" in fault(opened(run, time="last").mesh)
    assert values(opened(run, time=1)) == U.tolist()


def test_neither_of_two_attributes_of_one_name_is_read(opened):
    twice = square(attribute(item(U)), attribute(item(-U)))
    assert 'has two attributes "u"' in fault(lambda: values(opened(twice)))


def test_semicolons_put_arrays_one_after_the_other(opened):
    joined = tag("DataItem", item([1, 2]), item([3, 4]), ItemType="Function", Function="JOIN($1 ; $0)")
    assert values(opened(square(attribute(joined)))) == [3, 4, 1, 2]


def test_polygons_take_their_size_from_their_number(opened):
    topology = tag("Topology", item(TRIANGLES.ravel()), TopologyType="Polygon", NumberOfElements=2)
    centres = opened(square(topology=topology)).mesh().positions("cell")
    np.testing.assert_allclose(centres[:, :2], CORNERS[TRIANGLES].mean(axis=1))
