import json
import pickle
import warnings

import pytest
import yaml
from torch.utils.data import Subset

from tests.aero_data.cases import SHAPES, config_file, config_of, fault, write_cases
from typedflow import ConfigError, TypedflowWarning
from typedflow.aero import AeroConfig, GetitemDataset, convert, measure, open_dataset
from typedflow.data.names import CaseNames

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
        ({"fraction": 0.1, "by": "folders"}, 'Did you mean "folder"'),
        ({"key": "a"}, '"file" is missing'),
        ("../a", "does not lie below"),
    ],
)
def test_a_bad_split_is_explained(load, split, message):
    with pytest.raises(ConfigError, match=message):
        load(splits={"test": split})


@pytest.fixture
def by_list(tmp_path):
    """The test split of a list with these entries."""

    def held_out(cases, entries, **keys):
        if not (tmp_path / "c").exists():
            folders(tmp_path / "c", cases)
        (tmp_path / "ids.txt").write_text("\n".join(entries))
        depth = "/".join("*" * (cases[0].count("/") + 1))
        splits = {"test": {"file": tmp_path / "ids.txt", **keys}}
        config = config_of(tmp_path / "c", {"cases": depth, "splits": splits})
        return sorted(set(names(config)) - set(names(config, "train")))

    return held_out


def test_a_partial_download_is_declared_on_its_list(by_list):
    entries = ["1", "50", "run_70"]
    message = fault(lambda: by_list(RUNS, entries))
    assert 'lacks 2 of the 3 cases of "test": "50", "run_70"' in message
    assert "`partial: true`" in message
    assert by_list(RUNS, entries, partial=True) == ["run_1"]


STEPS = [f"traj_{trajectory}/step_{step}" for trajectory in (3, 4, 5) for step in (4, 5)]


@pytest.mark.parametrize(
    ("cases", "entry", "meant"),
    [
        *(
            (RUNS, entry, "run_2")
            for entry in (
                *("run-2", "Run_2", "run_002", "run2", "run 2", "run_2.vtp", "rum_2", "rnu_2", "runs_2"),
                *("data/run_2", "C:\\data\\run_2", "run_2/wall_2.vtp", "run_2 # odd", "run_2 run_70"),
            )
        ),
        (STEPS, "traj-4", "traj_4/step_4"),
        (STEPS, "data/traj_4", "traj_4/step_4"),
        (["estate", "saloon"], "salon", "saloon"),
        (["re7_aoa2", "re8_aoa3"], "2", "re7_aoa2"),
        (["run-1", "run_2"], "1", "run-1"),
    ],
)
def test_a_partial_list_may_not_misspell_a_training_case(by_list, cases, entry, meant):
    assert f'looks like "{meant}", which would be trained on' in fault(
        lambda: by_list(cases, [entry], partial=True)
    )
    assert meant in by_list(cases, [meant], partial=True)


@pytest.mark.parametrize(
    ("cases", "absent"),
    [
        (RUNS, ["run_3", "run_20", "run_1_0", "12"]),
        (["a", "E_S_WW_001", "E_S_WW_002"], ["F_S_WW_001"]),
        (["a", "WWC_1", "WWC_2"], ["WWS_1", "WWS_2"]),
        (["a", "car_1", "cab_2"], ["cab_1"]),
        (["a", "wing_a"], ["wing_b"]),
        (["a", "aoa4", "aoa-2"], ["aoa-4", "aoa2"]),
        (["a", "aoa_4", "aoa_-2"], ["aoa_-4", "2"]),
        (["test/run_1", "train/run_2"], ["test/run_2"]),
        (STEPS, ["traj_4/step_6", "traj_6"]),
    ],
)
def test_an_absent_case_is_no_misspelling(by_list, cases, absent):
    assert by_list(cases, [cases[0], *absent], partial=True) == [cases[0]]


@pytest.mark.parametrize(
    ("cases", "entry", "meant"),
    [
        (STEPS, "traj_5", STEPS[4:]),
        (STEPS, ".\\traj_5\\", STEPS[4:]),
        (STEPS, "3", STEPS[:2]),
        (STEPS, "traj_4/step_5", [STEPS[3]]),
        (["a/t_1/x", "a/t_1/y", "a/t_2/x"], "t_1", ["a/t_1/x", "a/t_1/y"]),
        (["1/1", "1/2", "2/1"], "1/", ["1/1", "1/2"]),
        (["a/1", "a/2"], "2", ["a/2"]),
        (["run_1/wall_1", "run_2/wall_2"], "2", ["run_2/wall_2"]),
        (["v2_front/run_1", "v2_front/run_2", "v2_rear/run_3"], "2", ["v2_front/run_2"]),
        (["naca0012/run_3", "naca0012/run_12"], "12", ["naca0012/run_12"]),
        (["aoa-4", "aoa4"], "4", ["aoa4"]),
        (["aoa-4", "aoa4"], "-4", ["aoa-4"]),
        (["aoa-4", "aoa-2"], "-4", ["aoa-4"]),
        (["aoa--4", "aoa-4"], "-4", ["aoa--4"]),
        (["run-1", "run-2"], "2", ["run-2"]),
    ],
)
def test_an_entry_is_a_case_or_a_folder(by_list, cases, entry, meant):
    assert by_list(cases, [entry]) == meant


@pytest.mark.parametrize(
    ("cases", "entries", "message"),
    [
        (
            STEPS,
            ["4", "5"],
            '"4" could be any of "traj_3/step_4", "traj_4/", "traj_4/step_4", "traj_5/step_4"',
        ),
        (["set_1/run_1", "set_1/run_2", "base/run_7"], ["1"], 'could be any of "set_1/", "set_1/run_1"'),
        (STEPS, ["step_4"], "could be any of"),
        (["t_4_s_4", "t_4_s_5"], ["4"], "could be any of"),
        (["1/1", "1/2", "2/1"], ["1"], 'could be any of "1/", "1/1", "2/1"'),
        (["aoa-4", "aoa-2"], ["-2", "4"], '"4" may not be "aoa-4"'),
        (["aoa-4", "aoa0"], ["4"], '"4"'),
    ],
)
@pytest.mark.parametrize("partial", [False, True])
def test_an_entry_that_can_be_read_in_two_ways_is_refused(by_list, cases, entries, message, partial):
    assert message in fault(lambda: by_list(cases, entries, partial=partial))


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
    assert 'no case matches "rum_2". Did you mean "run_2"' in fault(lambda: names(load(exclude="rum_2")))


@pytest.mark.parametrize(
    "name", ["training", "Train", "trian", "TrainSet", "full_train", "trainval", "traning"]
)
def test_a_misnamed_training_split_is_refused(load, name):
    with pytest.raises(ConfigError, match='Did you mean "train"'):
        names(load(splits={name: ["run_1", "run_2"], "test": "run_10"}))
    assert names(load(splits={name: "run_1", "train": "run_2"}), "train") == ["run_2"]


@pytest.mark.parametrize(
    "name",
    ["constrained", "high_strain", "terrain", "rain", "trailing_edge", "trial", "untrained", "test_train"],
)
def test_other_names_are_held_out(load, name):
    assert names(load(splits={name: "run_1*"}), "train") == ["run_2"]


OVERLAPPING = {"val": "run_1?", "test": "run_10"}


def test_held_out_splits_share_a_case_only_if_that_is_declared(tmp_path, load):
    with pytest.raises(ConfigError, match=r'"val" shares "run_10" with "test".*overlapping_splits: true'):
        names(load(splits=OVERLAPPING))
    config = load(splits=OVERLAPPING, overlapping_splits=True)
    convert(config, tmp_path / "store")
    for each in (config, AeroConfig.load(tmp_path / "store/config.yaml")):
        assert [names(each, split) for split in ("train", "val", "test")] == [RUNS[:2], RUNS[2:], ["run_10"]]
    with pytest.raises(ConfigError, match='"train" shares'):
        names(load(splits={"train": "*", "test": "run_1"}, overlapping_splits=True))


@pytest.mark.parametrize("splits", [OVERLAPPING, {"training": "run_1?"}])
def test_a_store_s_own_config_is_held_to_the_same_rules(tmp_path, load, splits):
    convert(load(), tmp_path / "store")
    file = tmp_path / "store/config.yaml"
    comment, written = file.read_text().partition("\n")[0], yaml.safe_load(file.read_text())
    written["dataset"]["splits"] = splits
    file.write_text(f"{comment}\n{yaml.safe_dump(written)}")
    with pytest.raises(ConfigError, match=r"dataset\.splits"):
        names(AeroConfig.load(file), "train")


@pytest.mark.parametrize(("entries", "left"), [("2\n10", ["run_10"]), ("2", [])])
def test_a_store_opens_without_the_held_out_cases_that_failed(tmp_path, load, entries, left):
    (tmp_path / "ids.txt").write_text(entries)
    (tmp_path / "cases/run_2/surface_pressure.npy").write_bytes(b"")
    assert list(convert(load(splits={"test": {"file": "ids.txt"}}), tmp_path / "store").failed) == ["run_2"]
    config = AeroConfig.load(tmp_path / "store/config.yaml")
    assert [name for name in names(config) if name not in names(config, "train")] == left


def designs(root, numbers, conditions="abc"):
    return folders(root, [f"design_{number}/{condition}" for number in numbers for condition in conditions])


def tops(root, splits):
    config = config_of(root, {"cases": "*/*", "splits": splits})
    return {split: {name.partition("/")[0] for name in names(config, split)} for split in {"train", *splits}}


BY_FOLDER = {"fraction": 0.2, "by": "folder"}


def test_a_share_by_folder_keeps_folders_whole_as_cases_are_added(tmp_path):
    splits = {"val": BY_FOLDER, "test": BY_FOLDER}
    before = tops(designs(tmp_path, range(30)), splits)
    assert before["test"] == {"design_8", "design_12", "design_21", "design_24"}
    assert tops(designs(tmp_path, range(30), "de"), splits) == before
    after = tops(designs(tmp_path, range(30, 500)), splits)
    assert all(before[split] < after[split] for split in before)
    assert sum(map(len, after.values())) == 500
    assert [len(after[split]) for split in splits] == pytest.approx([100, 100], abs=25)


def test_a_listed_case_takes_its_folder_along(tmp_path):
    alone = tops(designs(tmp_path, range(30)), {"test": BY_FOLDER})
    listed = {min(alone["test"]), min(alone["train"])}
    found = tops(tmp_path, {"test": BY_FOLDER, "val": [f"{folder}/a" for folder in listed]})
    assert found == {"val": listed, "test": alone["test"] - listed, "train": alone["train"] - listed}
    assert (
        min(alone["test"])
        not in tops(tmp_path, {"test": BY_FOLDER, "train": f"{min(alone['test'])}/a"})["test"]
    )


@pytest.mark.parametrize(
    ("others", "message"),
    [
        ({"val": {"fraction": 0.1}}, "Add `by: folder`"),
        ({"val": "design_1/a", "train": "design_1/b"}, 'both list cases of "design_1"'),
        ({"val": "design_1/a", "extra": "design_1/b"}, '"val" shares "design_1/a"'),
        (
            {"test": {**BY_FOLDER, "fraction": 0.001}},
            'draws none of the 30 folders left to it. Give it another "seed"',
        ),
    ],
)
def test_splits_that_cannot_go_with_a_share_by_folder(tmp_path, others, message):
    with pytest.raises(ConfigError, match=message):
        tops(designs(tmp_path, range(30)), {"test": BY_FOLDER, **others})


def test_a_share_by_folder_needs_folders(load):
    with pytest.raises(ConfigError, match="lie in no folders"):
        names(load(splits={"test": BY_FOLDER}))


def test_an_empty_share_of_cases_cannot_be_opened(load):
    config = load(splits={"test": {"fraction": 0.001}})
    assert 'may need another "seed"' in fault(lambda: names(config, "test"))
    assert names(config, "train") == RUNS


class Nameless(GetitemDataset):
    def __init__(self, samples):
        self.samples = samples

    def __len__(self):
        return len(self.samples)


for key in SHAPES:
    setattr(Nameless, f"getitem_{key}", lambda self, index, key=key: self.samples[index][key])


def variations(sample, count):
    return [{**sample, "surface_pressure": sample["surface_pressure"] + at / count} for at in range(count)]


class Named(list):
    def __init__(self, sample, cases):
        super().__init__(variations(sample, len(cases)))
        self.case_name = cases.__getitem__


@pytest.fixture
def sample(load):
    return open_dataset(load())[0]


@pytest.mark.parametrize(
    "dataset",
    [
        {"splits": {"test": "run_2"}},
        {"splits": {"train": "run_2"}},
        {"splits": {"test": {"fraction": 0.5}}},
        {"splits": {"test": {"file": "ids.txt", "partial": True}}},
        {"exclude": "run_2"},
    ],
)
@pytest.mark.parametrize(
    "own",
    [
        list,
        Nameless,
        lambda each: Subset(Nameless(each), [3, 1]),
        lambda each: GetitemDataset.wrap(Nameless(each)),
    ],
)
def test_cases_without_names_cannot_be_held_out(tmp_path, load, sample, dataset, own):
    (tmp_path / "ids.txt").write_text("2")
    mine = own([sample] * 4)
    with pytest.raises(ConfigError, match="does not name its cases"):
        measure(load(**dataset), dataset=mine)
    assert measure(load(), dataset=mine).cases == len(mine)


def test_names_that_are_numbers_are_names(load, sample):
    config = load(root="nowhere", splits={"test": {"fraction": 0.2}})
    assert measure(config, dataset=Named(sample, [str(number) for number in range(30)])).cases == 26


def test_an_index_is_not_taken_for_the_folder_of_that_name(tmp_path, load, sample):
    config = load(splits={"test": "2"})
    assert measure(config, dataset=variations(sample, 4)).cases == 3
    (tmp_path / "cases/2").mkdir()
    with pytest.raises(ConfigError, match="does not name its cases"):
        measure(config, dataset=variations(sample, 4))


def test_own_names_must_be_those_of_the_splits(load, sample):
    config = load(root="nowhere", splits={"test": ["run_2", "run_10"]})
    with pytest.raises(ConfigError, match=r"None of the data set.s cases .* is in .test"):
        measure(config, dataset=Named(sample, ["car_1", "car_2"]))
    misspelt = Named(sample, ["run_1", "run_2", "Run-10"])
    assert 'looks like "Run-10"' in fault(lambda: measure(config, dataset=misspelt))
    assert measure(config, dataset=Named(sample, ["run_1", "run_2"])).cases == 1


@pytest.mark.parametrize("test", ["run_2", {"file": "ids.txt"}, {"fraction": 0.5, "seed": 1}])
def test_a_data_set_of_training_cases_alone_is_measured(tmp_path, load, test):
    (tmp_path / "ids.txt").write_text("2")
    config = load(splits={"test": test}, exclude="run_11")
    train = open_dataset(config, "train")
    assert measure(config, dataset=train).statistics == measure(config).statistics
    assert measure(config, dataset=Subset(train, [0])).cases == 1


def test_own_names_without_a_suffix_get_the_share_of_their_files(tmp_path, load, sample):
    cases = [f"car_{number}" for number in range(20)]
    for case in cases:
        (tmp_path / f"{case}.npz").touch()
    config = load(root=".", files="*.npz", splits={"test": {"fraction": 0.3}})
    convert(config, tmp_path / "store", dataset=Named(sample, cases))
    stored = names(AeroConfig.load(tmp_path / "store/config.yaml"), "test")
    assert [f"{case}.npz" for case in stored] == names(config, "test")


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


def test_a_real_list_over_a_partial_download(shared_data, tmp_path):
    file = shared_data / "formats/ahmedml_tables/splits/manifest.json"
    lists = json.loads(file.read_text())
    runs = [f"run_{n}" for n in range(1, 61)]
    splits = {
        each: {"file": file, "key": f"full_{each}", "partial": True} for each in ("train", "val", "test")
    }
    config = config_of(folders(tmp_path, runs), {"splits": splits})
    for split in splits:
        assert names(config, split) == [run for run in runs if run in lists[f"full_{split}"]]
