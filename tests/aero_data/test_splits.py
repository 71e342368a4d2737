import json
import pickle
import warnings

import pytest

from tests.aero_data.cases import config_file, config_of, fault, write_cases
from typedflow import ConfigError, TypedflowWarning
from typedflow.aero import AeroConfig, convert, open_dataset
from typedflow.aero.data.names import CaseNames

pytestmark = pytest.mark.filterwarnings("error::typedflow.TypedflowWarning")
RUNS = ["run_1", "run_2", "run_10", "run_11"]


def names(config, split="all"):
    dataset = open_dataset(config, split)
    return [dataset.case_name(index) for index in range(len(dataset))]


def folders(root, cases):
    for case in cases:
        (root / str(case)).mkdir(parents=True)
    return root


@pytest.fixture
def load(tmp_path):
    write_cases(tmp_path / "cases", RUNS)
    return lambda **dataset: AeroConfig.load(config_file(tmp_path, dataset))


@pytest.mark.parametrize(
    ("file", "key", "content"),
    [
        ("a.json", "full_test", '{"full_test": ["run_2", "run_10"], "other": ["run_1"]}'),
        ("a.json", "splits/test", '{"splits": {"test": [10, 2]}}'),
        ("a.json", None, '\ufeff["run_2", "10"]'),
        ("a.yaml", "test", "test: [run_2, 10]"),
        ("a.csv", "run_idx", "run_idx,drag\n2,0.3\n10,0.4\n"),
        ("a.csv", "run_idx", "\ufeffrun_idx;drag\r\n2;0,3\r\n\r\n010;0,4\r\n"),
        ("a.csv", "run_idx", "run_idx\n2.0\n10.0\n"),
        ("a.txt", None, "# held out\r\nrun_2/ \r\n\r\n10\r\nrun_2"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_split_from_a_file(tmp_path, load, file, key, content, encoding):
    text = content.lstrip("\ufeff") if encoding == "utf-16" else content
    (tmp_path / file).write_bytes(text.encode(encoding))
    config = load(splits={"test": {"file": file, "key": key}})
    assert (names(config, "test"), names(config, "train")) == (["run_2", "run_10"], ["run_1", "run_11"])
    for copy in (pickle.loads(pickle.dumps(config)), AeroConfig.model_validate(config.model_dump())):
        assert names(copy, "test") == ["run_2", "run_10"]


@pytest.mark.parametrize(
    ("file", "key", "content", "message"),
    [
        ("a.json", "ful_test", '{"full_test": []}', 'Did you mean "full_test"'),
        ("a.json", None, '{"a": [1], "b": [2]}', 'Choose among "a", "b"'),
        ("a.json", None, "[1, 2", "is no JSON"),
        ("a.json", None, '[{"id": 1}]', "neither the name nor the number"),
        ("a.csv", None, "run_idx,drag\n2,0.3", 'Name the column under "key"'),
        ("a.txt", None, "# none yet", "lists no case"),
        ("a.txt", None, None, "no such file"),
    ],
)
def test_a_bad_list_is_explained(tmp_path, load, file, key, content, message):
    if content:
        (tmp_path / file).write_text(content)
    assert message in fault(lambda: names(load(splits={"test": {"file": file, "key": key}})))


@pytest.mark.parametrize(
    ("split", "message"),
    [
        ({"fraction": 10}, "splits.test.fraction: expected a number between 0 and 1"),
        ({"fracton": 0.1}, 'Did you mean "fraction"'),
        ({"key": "a"}, '"file" is missing'),
        ("../a", "does not lie below"),
    ],
)
def test_a_bad_split_is_explained(load, split, message):
    with pytest.raises(ConfigError, match=message):
        load(splits={"test": split})


def test_cases_that_were_not_downloaded_are_counted_in_one_warning(tmp_path, load):
    (tmp_path / "m.json").write_text(json.dumps({"test": [1, 50, 51], "val": ["run_2", "run_70"]}))
    config = load(splits={each: {"file": "m.json", "key": each} for each in ("test", "val")})
    with pytest.warns(TypedflowWarning, match='2 of the 3 cases.*"test".*1 of the 2 cases.*"val"') as caught:
        assert names(config, "train") == ["run_10", "run_11"]
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("cases", "key", "meant"),
    [
        (["run_1", "run_10"], "1", ["run_1"]),
        (["1", "run_1"], "1", ["1"]),
        (["naca0012_7", "naca0012_12"], "12", ["naca0012_12"]),
        (["a_007.vtp", "a_008.cas.h5"], "a_008", ["a_008.cas.h5"]),
        (["aoa_2.5", "aoa_2", "aoa_5"], "2.50", ["aoa_2.5"]),
        (["aoa_-2", "aoa_2"], "-2", ["aoa_-2"]),
        (["aoa_-2", "aoa_3"], "2", []),
        (["run-2", "run-3"], "2", ["run-2"]),
        (["re1_aoa2", "re2_aoa1"], "1", []),
        (["a/run_1", "b/run_1"], "1", ["a/run_1", "b/run_1"]),
        (["run_1"], "car_1", []),
        (["run7"], "7", ["run7"]),
        (["run_5_mesh2"], "2", []),
        (["run_5_mesh2"], "5", ["run_5_mesh2"]),
        (["run_1_aoa_2", "run_1_aoa_4"], "2", []),
        (["run_1/flow_2.vtu", "run_2/flow_1.vtu"], "1", []),
        (["run_1/flow_2.vtu", "run_2/flow_1.vtu"], "run_1", ["run_1/flow_2.vtu"]),
        (["run_1/wall_1.vtp", "run_2/wall_2.vtp"], "2", ["run_2/wall_2.vtp"]),
        (["run_7/naca0012.vtp", "run_8/naca0012.vtp"], "7", ["run_7/naca0012.vtp"]),
    ],
)
def test_a_key_is_a_name_or_the_number_in_it(cases, key, meant):
    assert CaseNames(cases).named(key) == meant


def test_a_number_that_fits_two_cases_is_refused(tmp_path):
    (tmp_path / "ids.txt").write_text("1")
    config = config_of(
        folders(tmp_path / "c", ["a_1", "b_1"]), {"splits": {"test": {"file": tmp_path / "ids.txt"}}}
    )
    assert 'could be any of "a_1", "b_1"' in fault(lambda: names(config))


def test_shares_are_apart_and_adding_cases_moves_none(tmp_path):
    shares = {"val": {"fraction": 0.2}, "test": {"fraction": 0.1, "seed": 0}}
    config = config_of(folders(tmp_path, range(100)), {"splits": shares})
    before = {split: set(names(config, split)) for split in ("train", "val", "test")}
    folders(tmp_path, range(100, 2000))
    after = {split: set(names(config, split)) for split in before}
    assert all(before[split] < after[split] for split in before)
    assert sum(map(len, after.values())) == len(set().union(*after.values())) == 2000
    assert [len(each) for each in after.values()] == pytest.approx([1400, 400, 200], abs=45)
    assert set(names(config_of(tmp_path, {"splits": {"test": shares["test"]}}), "test")) == after["test"]
    other = config_of(tmp_path, {"splits": {"test": {"fraction": 0.1, "seed": 1}}})
    assert len(after["test"].intersection(names(other, "test"))) < 40


def test_the_cases_of_a_share_are_pinned(tmp_path):
    config = config_of(folders(tmp_path, range(30)), {"splits": {"test": {"fraction": 0.2}}})
    assert names(config, "test") == ["0", "12", "19", "28"]


def test_shares_beyond_the_whole_are_refused(load):
    with pytest.raises(ConfigError, match=r"add up to 1\.1"):
        names(load(splits={"test": {"fraction": 0.6}, "val": {"fraction": 0.5}}))


def test_an_excluded_case_is_in_no_split(load):
    config = load(exclude=["run_2", "run_11"], splits={"test": ["run_1*"]})
    assert names(config) == names(config, "test") == ["run_1", "run_10"]
    with pytest.warns(TypedflowWarning, match='no case matches "rum_2". Did you mean "run_2"'):
        assert names(load(exclude="rum_2")) == RUNS


@pytest.mark.parametrize("name", ["training", "Train", "trian"])
def test_a_misnamed_training_split_warns(load, name):
    with pytest.warns(TypedflowWarning, match='Did you mean "train"'):
        names(load(splits={name: ["run_1", "run_2"], "test": "run_10"}))


def test_two_splits_that_share_a_case_warn(load):
    with pytest.warns(TypedflowWarning, match='"val" shares "run_10" with "test"'):
        names(load(splits={"val": "run_1?", "test": "run_10"}))


@pytest.mark.parametrize("train", [{}, {"train": ["again", "run_1", "run_1?"]}])
def test_a_held_out_case_is_not_trained_on_under_another_name(tmp_path, load, train):
    (tmp_path / "cases" / "again").symlink_to("run_2")
    config = load(splits={"test": "run_2", **train})
    with pytest.warns(TypedflowWarning, match='"train" shares "again" with "test", there named "run_2"'):
        assert names(config, "train") == ["run_1", "run_10", "run_11"]
    with warnings.catch_warnings(action="ignore"):
        convert(config, tmp_path / "store")
        assert names(AeroConfig.load(tmp_path / "store/config.yaml"), "train") == [
            "run_1",
            "run_10",
            "run_11",
        ]


def test_every_absent_case_of_a_split_is_named(load):
    assert '"run_7", "run_8"' in fault(lambda: names(load(splits={"test": ["run_7", "run_1", "run_8"]})))


def test_a_flat_folder_suggests_files(tmp_path):
    (tmp_path / "a.vtp").touch()
    assert 'write `files: "*.vtp"`' in fault(lambda: names(config_of(tmp_path)))


@pytest.mark.parametrize(
    ("file", "key", "count"),
    [
        ("ahmedml_tables/splits/manifest.json", "full_test", 50),
        ("drivaerml_splits/validation.csv", "run_idx", 48),
    ],
)
def test_real_lists(shared_data, tmp_path, file, key, count):
    split = {"file": shared_data / "formats" / file, "key": key}
    config = config_of(folders(tmp_path, [f"run_{n}" for n in range(1, 501)]), {"splits": {"test": split}})
    assert (len(names(config, "test")), len(names(config, "train"))) == (count, 500 - count)
