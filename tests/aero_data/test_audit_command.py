"""`typedflow audit` on files and stores: its table, its JSON and its page."""

import io
import json
import re
from html.parser import HTMLParser

import numpy as np
import pytest
import pyvista

from tests.aero_data.bodies import POINTS, PRESSURE, bodies, body, specs_of
from tests.aero_data.cases import config_file, surface_config
from tests.handover.bodies import config_in, write_cases
from typedflow.aero import AeroConfig, audit, convert, open_dataset
from typedflow.cli import main
from typedflow.data.audit import page, verdict
from typedflow.data.audit.findings import exclusions


def written(folder, cases, **dataset):
    for name, case in cases.items():
        (folder / "cases" / name).mkdir(parents=True, exist_ok=True)
        for key, values in case.items():
            np.save(folder / "cases" / name / f"{key}.npy", values.astype(np.float32))
    return config_file(
        folder, dataset, data_specs=specs_of(body(0)), dataset_statistics="none.yaml", normalize=True
    )


def runs(count=8):
    return {f"run_{at}": case for at, case in enumerate(bodies(count))}


def in_millimetres(case):
    return case | {POINTS: case[POINTS] * 1000}


@pytest.fixture
def flawed(tmp_path):
    cases = runs()
    cases |= {"run_2": in_millimetres(cases["run_2"]), "run_7": cases["run_0"]}
    return written(tmp_path, cases, splits={"test": ["run_7"]})


def test_a_sound_set_passes_without_statistics(cli, tmp_path):
    config = written(tmp_path, runs())
    result = cli("audit", config)
    assert (result.code, result.out, result.err) == (0, "No finding in 8 cases.\n", "")
    assert json.loads(cli("audit", config, "--format", "json").out) == {"version": 1, "findings": []}


def test_json_is_all_that_is_printed(cli, flawed, tmp_path):
    result = cli("audit", flawed, "--format", "json", "-o", tmp_path / "report.html")
    printed = json.loads(result.out)
    assert (result.code, list(printed), printed["version"]) == (1, ["version", "findings"], 1)
    assert [list(each) for each in printed["findings"]] == [["case", "key", "kind", "message"]] * 2
    assert [list(each.values())[:3] for each in printed["findings"]] == [
        ["run_2", POINTS, "scale"],
        ["run_7", None, "duplicate"],
    ]


def test_any_name_is_printed_to_an_ascii_log(tmp_path, monkeypatch):
    config = written(tmp_path, runs() | {"größe": in_millimetres(body(8))})
    monkeypatch.setattr("sys.stdout", log := io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    with pytest.raises(SystemExit):
        main(["audit", str(config)])
    assert rb"gr\xf6\xdfe" in log.buffer.getvalue()


ODD_NAMES = [
    "run_*",
    "run_[1]",
    "a\\b",
    'say "no": #1',
    "1e3",
    "${x}",
    "null",
    "ü 🚗",
    "two\nlines",
    " x ",
    "**",
]


def test_the_exclusion_leaves_out_just_the_bad_cases_and_those_left_out_before(cli, tmp_path):
    sound = runs(24) | {"a-b": body(50)}
    bad = {name: in_millimetres(body(60 + at)) for at, name in enumerate(ODD_NAMES)}
    config = written(tmp_path, sound | bad, exclude=["run_2?"])
    result = cli("audit", config)
    assert len(result.out.splitlines()) == len(bad) + 6
    config.write_text(
        re.sub(r"  exclude:\n.*\n", lambda _: result.out.splitlines()[-1] + "\n", config.read_text())
    )
    dataset = open_dataset(AeroConfig.load(config).model_copy(update={"normalize": False}))
    assert {dataset.case_name(at) for at in range(len(dataset))} == {"a-b", *runs(20)}
    assert cli("audit", config).code == 0


def test_a_case_that_no_pattern_can_single_out_is_not_excluded_with_others():
    assert exclusions(["a", "b\udcff"], ["a", "a/b", "b\udcff"]) == (
        ["b?"],
        ['No pattern matches only "a". Rename or move it.'],
    )


def test_every_unreadable_case_is_named_with_its_key(tmp_path):
    config = written(tmp_path, runs(), splits={"test": ["run_6", "run_7"]})
    for case in ("run_1", "run_6"):
        (tmp_path / "cases" / case / f"{PRESSURE}.npy").unlink()
    (tmp_path / "cases" / "run_7" / f"{PRESSURE}.npy").write_bytes(b"\x93NUMPY")
    findings = audit(AeroConfig.load(config)).findings
    assert [(each.case, each.key, each.kind) for each in findings] == [
        ("run_1", PRESSURE, "unreadable"),
        ("run_7", PRESSURE, "unreadable"),
    ]
    assert findings[0].message.startswith(str(tmp_path))


def test_where_no_case_can_be_read_none_is_excluded(cli, tmp_path):
    result = cli("audit", written(tmp_path, {name: {POINTS: each[POINTS]} for name, each in runs(3).items()}))
    assert result.code == 1
    assert result.out.endswith("No case is left, so the fault may be the config's.\n")


def test_workers_a_cluster_and_a_shuffled_store_find_the_same(flawed, tmp_path):
    from distributed import LocalCluster

    config = AeroConfig.load(flawed)
    here = audit(config).findings
    assert len(here) == 2
    assert audit(config, workers=1).findings == here
    local = {
        "host": "127.0.0.1",
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp://", dashboard_address=None, **local
    ) as cluster:
        assert audit(config, scheduler=cluster.scheduler_address).findings == here
    # `convert` refuses a copy across splits.
    unsplit = config.model_copy(update={"dataset": {"root": tmp_path / "cases"}})
    convert(unsplit, tmp_path / "store", shuffle=True)
    stored = config.model_copy(update={"dataset": {"root": tmp_path / "store"}})
    assert audit(stored).findings == audit(unsplit).findings


def test_a_store_knows_which_fields_follow_from_the_positions(tmp_path, monkeypatch):
    write_cases(tmp_path)
    config = config_in(tmp_path, measured=False, dataset_statistics=None, normalize=False)
    convert(config, tmp_path / "store")
    judged = []
    spy = (lambda cohort, _: judged.append(cohort.key) or (), ("output", "feature"))
    monkeypatch.setattr(verdict, "_CHECKS", [spy])
    for each in (config, AeroConfig.load(tmp_path / "store/config.yaml")):
        audit(each)
    assert judged == ["surface_pressure", "volume_velocity"] * 2


def series(root, ends):
    for at, end in enumerate(ends):
        (folder := root / f"run_{at}").mkdir()
        mesh = pyvista.PolyData((case := body(at))[POINTS])
        if end:
            mesh["p"] = case[PRESSURE]
        mesh.save(folder / "last.vtp")
        steps = f'<DataSet timestep="{end or 1}" file="last.vtp"/>'
        (folder / "m.pvd").write_text(
            f'<VTKFile type="Collection"><Collection>{steps}</Collection></VTKFile>'
        )
    return surface_config(root, "m.pvd", {"pressure": 1}, pressure={"array": "p", "time": "last"})


@pytest.mark.parametrize(
    ("ends", "early"),
    [([10, 10, 7, 10], ["run_2"]), ([800, 1300, 950, 2100], []), ([800, 1300, 20, 950], ["run_2"])],
)
def test_a_run_that_ended_before_the_others_is_found(tmp_path, ends, early):
    findings = audit(series(tmp_path, ends)).findings
    assert [(each.case, each.kind) for each in findings] == [(case, "ended-early") for case in early]


def test_a_held_out_mesh_may_lack_the_arrays_of_its_targets(tmp_path):
    config = series(tmp_path, [10, 10, 10, None])
    assert [each.case for each in audit(config).findings] == ["run_3"]
    held_out = config.dataset.model_copy(update={"splits": {"test": ("run_3",)}})
    assert audit(config.model_copy(update={"dataset": held_out})).findings == []


def test_the_real_bodies_are_sound(cli, shared_data):
    assert cli("audit", "examples/configs/ahmedml.yaml").out == "No finding in 5 cases.\n"


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_page_stands_alone_and_shows_names_as_text(cli, tmp_path):
    name = "<script>&lt;\"'{{ 1 }}$\\x$"
    with_nan = body(9) | {PRESSURE: np.full((500, 1), np.nan)}
    config = written(tmp_path, runs() | {name: in_millimetres(body(8)), "run_9": with_nan})
    assert cli("audit", config, "-o", tmp_path / "report.html").code == 1
    parsed = Parsed(tmp_path / "report.html")
    assert "script" not in parsed.tags
    assert f"of {name}" in parsed.text
    assert "of a typical case, run_" in parsed.text
    assert (parsed.tags.count("img"), parsed.tags.count("svg")) == (2, 19)
    assert all(link.startswith(("#case-", "data:image/")) for link in parsed.links)


def test_the_page_is_bounded_and_shows_each_kind(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "_MOST_PICTURES", 2)
    monkeypatch.setattr(page, "_MOST_FINDINGS", 4)
    cases = runs(16)
    cases |= {f"run_{at}": in_millimetres(body(at)) for at in (0, 1, 2, 9)} | {"run_5": cases["run_4"]}
    cli("audit", written(tmp_path, cases), "-o", tmp_path / "report.html")
    parsed = Parsed(tmp_path / "report.html")
    assert (parsed.tags.count("img"), parsed.tags.count("tr")) == (2, 5)
    assert "of its original, run_4" in parsed.text
    assert "And 1 more" in parsed.text


def test_the_page_replaces_only_another_page(cli, tmp_path):
    config, report = written(tmp_path, runs(3)), tmp_path / "report.html"
    assert [cli("audit", config, "-o", report).code for _ in range(2)] == [0, 0]
    report.write_text("<html>my own</html>")
    result = cli("audit", config, "-o", report)
    assert (result.code, report.read_text()) == (1, "<html>my own</html>")
    assert "is not the page of an audit" in result.err
