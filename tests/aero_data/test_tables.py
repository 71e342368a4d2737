import os

import numpy as np
import pytest
import pyvista
import yaml

from tests.aero_data.cases import config_of, fault, same, surface_config, write_cases
from typedflow.aero import AeroConfig, convert, open_dataset
from typedflow.data import case_tables
from typedflow.data.formats.decimals import number
from typedflow.schema.errors import ConfigError

SPECS = {"position_dim": 3, "conditioning_dims": {"shape": 2}, "domains": {"body": {}}}
CLEAN = "run,length,note,height\n10,1187.5,,-0.25\n1,0.5,first,3e-05\n2,2,,1234\n"
SHAPES = [[0.5, 3e-5], [2, 1234], [1187.5, -0.25]]


def config_with(folder, content, cases=("run_1", "run_2", "run_10"), **source):
    if not (folder / "cases").exists():
        write_cases(folder / "cases", cases, {"body_position": (2, 3)})
    (folder / "shapes.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    source = {"table": "shapes.csv", "key": "run", "array": ["length", "height"], **source}
    mapping = {"data_specs": SPECS, "dataset": {"root": "cases", "fields": {"shape": source}}}
    (folder / "config.yaml").write_text(yaml.safe_dump(mapping))
    return AeroConfig.load(folder / "config.yaml")


def shapes(*arguments, **source):
    return np.stack([sample["shape"] for sample in open_dataset(config_with(*arguments, **source))])


GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "spaces after commas": CLEAN.replace(",", " , "),
    "capitals": CLEAN.upper(),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "thousands in German": GERMAN.replace("1187", "1.187").replace("1234", "1.234"),
    "thousands in English": CLEAN.replace("1187.5", '"1,187.5"').replace("1234", '"1,234"'),
    "thousands in French": GERMAN.replace("1187", "1\u202f187").replace("-0", "\N{MINUS SIGN}0"),
    "quoted decimal commas": CLEAN.replace("1187.5", '"1187,5"')
    .replace("-0.25", '"-0,25"')
    .replace("0.5", '"0,5"'),
    "tabs in UTF-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "Windows-1252": CLEAN.replace("first", "größer").encode("cp1252"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "title": "Ahmed bodies, 2nd run\n\n" + CLEAN,
    "title of as many words as columns": "Shapes of all runs\n"
    + CLEAN.replace(",,", ",-,").replace(",", ", "),
    "more titles than rows": "A study\n" * 9 + CLEAN,
    "padded title": "run,,,\nCases,3,,\n,,,\n" + CLEAN,
    "Excel's hint": "sep=;\n" + GERMAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "units and totals": CLEAN.replace("height\n", "height\n-,mm,,mm\n") + "Mean,396.7,,411\nsee the report\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "keys as floats": CLEAN.replace("\n1,", "\n1.0,").replace("\n2,", "\n002,"),
    "keys as German floats": GERMAN.replace("\n1;", "\n1,00;"),
    "keys as names": CLEAN.replace("\n1", "\nrun_1"),
    "note on two lines": CLEAN.replace("first", '"a; b,\nc"'),
    "Fortran": CLEAN.replace("3e-05", "0.3D-04"),
    "NumPy's header": "# " + CLEAN,
    "aligned by spaces": "# run  length  height\n  10  1187.5  -0.25\n   1  0.5  3e-05 \n   2  2  1234\n",
}


@pytest.mark.parametrize("form", SAVED)
def test_ways_of_saving_a_table(tmp_path, form):
    assert np.array_equal(shapes(tmp_path, SAVED[form]), np.float32(SHAPES))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("\n2,", "\n3,"), 'case "run_2", key "shape": '),
        (CLEAN.replace("\n2,", "\n3,"), 'has no row for the case. The column "run" has "10", "1", "3"'),
        (CLEAN + "run_2,2,,1\n", "has 2 rows for the case, on lines 4, 5"),
        (CLEAN.replace("height", "heigth"), 'Did you mean "heigth"?'),
        (CLEAN.replace("note", "height"), 'several columns named "height"'),
        (CLEAN.replace("2,2,", "2,,"), 'line 4, column "length": the cell is empty'),
        (CLEAN.replace("2,2,", "2,nan,"), 'line 4, column "length": is nan'),
        (CLEAN.replace("2,2,", "2,2 mm,"), '"2 mm" is no number'),
        (CLEAN.replace("2,2,", "2,1_2,"), '"1_2" is no number'),
        (CLEAN.replace("0.5", "0,5"), "line 3: has 5 cells, but the header has 4"),
        (CLEAN.replace("2,2,,", "2,2,"), "line 4: has 3 cells"),
        ("run;length;height\n1;1.234;2\n", '"1.234" could be 1.234 or 1234'),
        ('run,length,height\n1,"1,234",2\n', '"1,234" could be 1234 or 1.234'),
        (CLEAN.replace("height", "höhe").encode("cp1252"), "Save it as CSV UTF-8"),
        (CLEAN.replace("first", '"first'), "a quote that is not closed"),
        (b"PK\x03\x04", "is a workbook"),
        ("\n,,\n", "has no"),
        ("", "empty"),
    ],
)
def test_a_table_that_is_wrong_or_ambiguous(tmp_path, content, message):
    assert message in fault(lambda: shapes(tmp_path, content))


@pytest.mark.parametrize(("decimal", "length"), [(".", 1.234), (",", 1234)])
def test_the_decimal_mark_can_be_given(tmp_path, decimal, length):
    found = shapes(tmp_path, "run;length;height\n1;1.234;2\n", ["run_1"], decimal=decimal)
    assert np.array_equal(found, np.float32([[length, 2]]))


@pytest.mark.parametrize(
    ("text", "with_point", "with_comma"),
    [
        ("0.234", 0.234, None),
        ("1.234,5", None, 1234.5),
        ("1.234.567", None, 1234567),
        ("1'234.5", 1234.5, None),
        ("-.5e+2", -50, None),
        ("1.234e3", 1234, None),
        ("0.2-100", 0.2e-100, None),
        ("2-100", None, None),
        ("01.02.2024", None, None),
        ("5%", None, None),
        ("-", None, None),
    ],
)
def test_numbers(text, with_point, with_comma):
    assert (number(text, "."), number(text, ",")) == (with_point, with_comma)


def test_a_number_that_two_cases_have(tmp_path):
    cases = ["fast_1", "slow_1", "slow_2"]
    assert '"1" could be any of the cases "fast_1", "slow_1"' in fault(lambda: shapes(tmp_path, CLEAN, cases))
    named = "run,length,height\nfast_1,1,1\nslow_1,2,2\n2,3,3\n"
    assert shapes(tmp_path, named)[:, 0].tolist() == [1, 2, 3]


def lengths(folder, cases, keys):
    """Each row's length is its key."""
    table = "run,length,height\n" + "".join(f"{key},{key},0\n" for key in keys)
    found = shapes(folder, table, cases)[:, 0].tolist()
    dataset = open_dataset(config_with(folder, table))
    return [found[[dataset.case_name(at) for at in range(len(found))].index(case)] for case in cases]


@pytest.mark.parametrize(
    ("cases", "keys", "rows"),
    [
        (["aoa-4", "aoa0", "aoa6"], [-4, 0, 4, 6], [-4, 0, 6]),
        (["aoa-4", "aoa4"], [-4, 4], [-4, 4]),
        (["aoa-4", "aoa+4"], [-4, 4], [-4, 4]),
        (["aoa-2.5", "aoa-4"], [-2.5, -4, 0], [-2.5, -4]),
        (["aoa--4", "aoa-4", "aoa-0"], [-4, 0, 4], [-4, 4, 0]),
        (["naca0012_-4", "naca0012_4"], [-4, 4], [-4, 4]),
        (["run-1", "run-2"], [1, 2, 3], [1, 2]),
        (["naca0012-1", "naca0012-2"], [1, 2, 3], [1, 2]),
    ],
)
def test_a_dash_is_a_sign_where_the_names_or_the_keys_show_it(tmp_path, cases, keys, rows):
    assert lengths(tmp_path, cases, keys) == rows


@pytest.mark.parametrize(
    ("cases", "keys"),
    [(["aoa-4", "aoa-6"], [-4, 4, 6]), (["aoa-4", "aoa-6"], [-2, 4, 6]), (["aoa-4", "aoa6"], [4, 6])],
)
def test_a_dash_that_may_be_a_sign_needs_whole_names(tmp_path, cases, keys):
    assert "minus sign. Write" in fault(lambda: lengths(tmp_path, cases, keys))
    named = "run,length,height\n" + "".join(f"{case},{case[3:]},0\n" for case in cases)
    assert sorted(shapes(tmp_path, named)[:, 0]) == sorted(float(case[3:]) for case in cases)


def test_names_that_look_like_one_number(tmp_path):
    assert shapes(tmp_path, "run,length,height\n1.10,2,2\n1.1,1,1\n", ["1.1", "1.10"])[:, 0].tolist() == [
        1,
        2,
    ]


def test_an_edited_table_is_read_again(tmp_path):
    config = config_with(tmp_path, CLEAN)
    dataset = open_dataset(config)
    assert dataset[1]["shape"][0] == 2
    assert len(convert(config, tmp_path / "store").converted) == 3
    (tmp_path / "shapes.csv").write_text(CLEAN.replace("2,2,", "2,7,"))
    os.utime(tmp_path / "shapes.csv", (1, 1))
    assert dataset[1]["shape"][0] == 7
    assert "run_2" in convert(config, tmp_path / "store").converted
    assert open_dataset(AeroConfig.load(tmp_path / "store" / "config.yaml"))[1]["shape"].tolist() == [7, 1234]
    (tmp_path / "shapes.csv").unlink()
    assert 'Correct "table"' in fault(lambda: dataset[0])


def test_outputs_for_each_case_from_a_table_and_from_a_file_of_one_row(tmp_path):
    write_cases(tmp_path, ["run_1"], {"body_position": (2, 3)})
    (tmp_path / "run_1" / "force_mom_1.csv").write_text("cd, cl\n0.25, -0.5\n")
    (tmp_path / "all.csv").write_text("run,cm\n1,4\n")
    specs = {"position_dim": 3, "global_output_dims": {"forces": 2, "cm": 1}, "domains": {"body": {}}}
    fields = {
        "forces": {"file": "force_mom_*.csv", "array": ["cl", "cd"]},
        "cm": {"table": tmp_path / "all.csv", "key": "run", "array": "cm"},
    }
    config = config_of(tmp_path, {"fields": fields}, data_specs=specs)
    sample = open_dataset(config)[0]
    assert (sample["forces"].tolist(), sample["cm"].tolist()) == ([-0.5, 0.25], [4])
    assert set(open_dataset(config, targets=False)[0]) == {"body_position", "index"}
    results = {"forces": sample["forces"], "cm_error": 0.5, "cm_share": [1, 2]}
    (path,) = open_dataset(config).write_vtk(0, results, tmp_path / ".out")
    written = pyvista.read(path)
    assert (written.field_data["forces"].tolist(), written.field_data["cm_error"].item()) == (
        [[-0.5, 0.25]],
        0.5,
    )
    assert written.point_data["cm_share"].tolist() == [1, 2]
    assert open_dataset(config).write_vtk(0, {"cm": sample["cm"]}, tmp_path / ".out") == [path]


def test_columns_as_the_rows_of_a_domain(tmp_path):
    path = tmp_path / "a" / "wall.csv"
    path.parent.mkdir()
    config = surface_config(
        tmp_path, "wall.csv", {"p": 1}, 2, position={"array": ["x", "y"]}, p={"array": "p"}
    )
    path.write_text('"p","y","x"\n1.5, 0, 1\n\n"p","y","x"\n2.5, 2, 3\n')
    sample = open_dataset(config)[0]
    assert same(sample["surface_position"], [[1, 0], [3, 2]])
    assert same(sample["surface_p"], [1.5, 2.5])
    path.write_text("p,y,x\n1,0,1\n2,2")
    assert "line 3: has 2 cells" in fault(lambda: open_dataset(config)[0])


@pytest.mark.parametrize(
    ("key", "source", "message"),
    [
        ("shape", {"table": "a.csv", "array": "a"}, 'needs "key"'),
        ("shape", {"file": "a.csv", "key": "run"}, 'Add the "table"'),
        (
            "shape",
            {"table": "a.csv", "key": "run", "array": "a", "file": "b"},
            '"file" cannot go with "table"',
        ),
        ("body_position", {"table": "a.csv", "key": "run", "array": "a"}, 'write "file"'),
        ("body_position", {"array": "a"}, 'the key "file" is missing'),
        ("body_position", {"file": "a.npz", "array": [0, 1, 2]}, 'write "columns"'),
        ("body_position", {"file": "a.npy", "columns": [0, 1]}, '"columns" gives width 2'),
        ("body_position", {"file": "a.foam", "time": "latest"}, 'expected a number, "last" or "all"'),
    ],
)
def test_a_source_that_contradicts_itself(key, source, message):
    with pytest.raises(ConfigError, match=message):
        config_of(".", {"fields": {key: source}}, data_specs=SPECS)


@pytest.mark.parametrize("tables", [1, 40])
def test_each_table_is_read_once_however_many_keys_there_are(tmp_path, monkeypatch, tables):
    write_cases(tmp_path / "cases", ["run_1", "run_2"], {"body_position": (2, 3)})
    keys, read, read_table = [f"g{number}" for number in range(40)], [], case_tables.read_table
    for at in range(tables):
        (tmp_path / f"{at}.csv").write_text(f"run,{','.join(keys)}\n1{',5' * 40}\n2{',6' * 40}\n")
    sources = {
        key: {"table": tmp_path / f"{number % tables}.csv", "key": "run", "array": key}
        for number, key in enumerate(keys)
    }
    specs = {**SPECS, "conditioning_dims": dict.fromkeys(keys, 1)}
    monkeypatch.setattr(case_tables, "read_table", lambda *given: read.append(given) or read_table(*given))
    dataset = open_dataset(config_of(tmp_path / "cases", {"fields": sources}, data_specs=specs))
    assert [sample["g39"].item() for sample in dataset] == [5, 6]
    assert len(read) == tables


def test_a_column_may_be_repeated_whole(tmp_path):
    repeated = "".join(f"{line},{line.split(',')[1]}\n" for line in CLEAN.splitlines())
    assert np.array_equal(shapes(tmp_path, repeated), np.float32(SHAPES))
    assert 'several columns named "length"' in fault(
        lambda: shapes(tmp_path, repeated.replace(",2\n", ",3\n"))
    )
