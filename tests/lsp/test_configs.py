"""Configs in an editor, without a server. In a text, `|` is the cursor."""

import random
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.faulty_configs import FAULTS, FLAT, SPEC, marked_place
from tests.conftest import ROOT
from typedflow.aero import AeroConfig, AeroMultistagePipeline, predict
from typedflow.lsp.answers import Position, Span
from typedflow.lsp.configs import complete_config, config_records, is_config, read_config
from typedflow.lsp.declared_steps import DeclaredStep
from typedflow.schema.contracts import Edits, Patches, Untyped
from typedflow.schema.effects import Copies
from typedflow.schema.effects.frames import Turns
from typedflow.schema.messages import show
from typedflow.schema.nodes import Record
from typedflow.specs.fields import SampleField, sample_record

EXAMPLES = sorted((ROOT / "examples" / "configs").glob("*.yaml"))
FILE = Path("car.yaml")
BASE = SPEC + "num_surface_points: 8\n"
KEYS = ["surface_position", "surface_pressure", "surface_area", "volume_position", "volume_velocity", "speed"]


def arrays(**widths):
    fields = sample_record({key: SampleField("n", width, "feature") for key, width in widths.items()}).fields
    return Record({key: fields[key] for key in widths})


def declared(contract_for, *, keys=(), required=(), **parameters):
    return DeclaredStep(parameters, frozenset(required), False, frozenset(keys), contract_for)


def own_steps():
    return {
        "Radius": declared(lambda _: Patches(arrays(surface_position=3), arrays(radius=1)), scale="float"),
        "Copy": declared(
            lambda given: Edits((Copies(given["key_map"]),)),
            keys=["key_map"],
            required=["key_map"],
            key_map="dict[str, str]",
        ),
        "Spin": declared(lambda _: Edits((Turns(None),))),
        "Loose": declared(lambda _: Untyped(on_records=True)),
    }


def no_steps():
    raise AssertionError("The user's steps are not needed here.")


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def problems(text, steps=own_steps):
    return read_config(FILE, text, steps).problems


def written(text, span):
    return text.split("\n")[span.start.line][span.start.column : span.end.column]


def fixed(text, fix):
    lines = text.split("\n")
    line = lines[fix.span.start.line]
    lines[fix.span.start.line] = line[: fix.span.start.column] + fix.text + line[fix.span.end.column :]
    return "\n".join(lines)


def cursor_in(text):
    before = text.partition("|")[0].split("\n")
    return text.replace("|", "", 1), Position(len(before) - 1, len(before[-1]))


def completable(text, steps=own_steps):
    return complete_config(FILE, *cursor_in(text), steps)


def labels(text, steps=own_steps):
    found = completable(text, steps)
    return [each.label for each in found.completions] if found else []


@pytest.mark.parametrize(
    ("name", "text", "verdict"),
    [
        ("a.yaml", "seed: [\ndata_specs:", True),
        ("a.yml", "position_dim: 3", True),
        ("a.yaml", "data_specs: ${oc.env:SPEC}", True),
        ("a.yaml", "data_specs: ${data_specs}", False),
        ("a.yaml", "model:\n  position_dim: 3", False),
        ("a.txt", "position_dim: 3", False),
        ("configs/new.yaml", "", True),
        ("configs/stats.yaml", "raw_pos_min: 0", False),
        ("other/new.yaml", "", False),
    ],
)
def test_which_files_are_configs(name, text, verdict):
    Path("pyproject.toml").write_text('[tool.typedflow]\ncheck = ["configs/*.yaml"]\n')
    Path("configs").mkdir()
    Path("configs/car.yaml").write_text("dataset_statistics: 'stats.yaml'  # measured")
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    assert is_config(Path(name).absolute(), text) is verdict


def test_telling_a_config_loads_nothing_heavy():
    script = (
        "import sys, pathlib; from typedflow.lsp.configs import is_config;"
        "print(is_config(pathlib.Path('a.yaml'), ''), {'torch', 'numpy', 'pydantic'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout == "False set()\n"


@pytest.mark.parametrize(("marked", "meant"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_underlined_and_its_fix_mends_it(marked, meant):
    text, line, column, word = marked_place(marked)
    (found,) = problems(text)
    assert (found.span.start, written(text, found.span)) == ((line - 1, column - 1), word)
    assert found.severity == "error"
    assert [each.text for each in found.fixes] == ([meant] if meant else [])
    for fix in found.fixes:
        assert problems(fixed(text, fix), no_steps) == []


@pytest.mark.parametrize("file", EXAMPLES, ids=lambda file: file.stem)
def test_the_examples_have_no_problem_even_before_their_statistics(file):
    assert read_config(FILE, file.read_text(), no_steps).problems == []
    assert read_config(FILE, file.read_text().replace("\n", "\r\n"), no_steps).problems == []


def test_normalizing_needs_statistics_to_be_named():
    (found,) = problems(BASE + "normalize: true\n")
    assert "dataset_statistics" in found.message
    assert problems(BASE + "normalize: true\ndataset_statistics: later.yaml\n") == []


def test_broken_yaml_is_underlined_on_its_line():
    text = BASE + "logscale: [surface_pressure\n"
    (found,) = problems(text)
    assert written(text, found.span) == "logscale: [surface_pressure"


def test_a_fault_in_a_named_file_is_shown_where_that_is_named():
    text = "num_surface_points: 8\ndata_specs: spec.yaml\n"
    (found,) = problems(text)
    assert (written(text, found.span), "cannot be read" in found.message) == ("spec.yaml", True)
    Path("spec.yaml").write_text("position_dim: 3\nsurface_output_dim: {p: 1}\n")
    (found,) = problems(text)
    assert (written(text, found.span), found.fixes) == ("spec.yaml", ())
    assert 'spec.yaml:2: unknown key "surface_output_dim"' in found.message


@pytest.mark.parametrize(
    ("steps", "word"),
    [
        ("[Radius, {stage: Nondimensionalize, items: radius, by: speed}]", None),
        ("[Radius, {stage: Nondimensionalize, items: radus, by: speed}]", "radus"),
        ("[Center, {stage: Radius, scale: 2, name: mine}, Spin]", None),
        ("[{stage: Radius, scal: 2}]", "scal"),
        ("[Radios]", "Radios"),
        ("[Copy]", "Copy"),
        ("[{stage: Copy, key_map: {speed: inflow}}]", None),
        ("[{stage: Copy, key_map: {sped: inflow}}]", "sped"),
        ("[{stage: OfferedInCode, any: 1}, {stage: Center, kinds: {its_key: position}}]", None),
        ("[{stage: Center, kinds: {its_key: position}}, {stage: OfferedInCode, any: 1}]", "its_key"),
    ],
)
def test_the_users_own_steps(steps, word):
    text = f"{BASE}transforms: {steps}\n"
    assert [written(text, each.span) for each in problems(text)] == ([word] if word else [])


def test_a_project_that_lists_its_stages_has_no_others():
    Path("pyproject.toml").write_text('[tool.typedflow]\nstages = ["steps"]\n')
    Path("steps.py").write_text("raise SystemExit('imported')")
    assert problems(BASE + "transforms: [Radius]") == []
    assert "unknown stage" in problems(BASE + "transforms: [OfferedInCode]")[0].message


def test_an_untyped_step_is_a_warning_on_its_name():
    text = BASE + "transforms:\n  - Center\n  - stage: Loose\n"
    (found,) = problems(text)
    assert (written(text, found.span), found.severity) == ("Loose", "warning")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (BASE + "logscale: [surface_pre|ssure]", 'Float32[Tensor, "surface 1"]'),
        (BASE + "logscale: [surface_pre|ssure\nsed: [", 'Float32[Tensor, "surface 1"]'),
        (BASE.replace("velocity: 3", "vel|ocity: 3"), '"volume_velocity": Float32[Tensor, "volume 3"]'),
        ("position_dim: 2\nsurface_output_dims: {p|: 1}", '"surface_p"'),
        (BASE + "transforms: [Radius, {stage: DropOutliers, item: rad|ius}]", '"surface 1"'),
        (BASE + "transforms: [{stage: Cen|ter}]", "Moves all positions"),
        (BASE + "transforms: [{stage: Center, o|f: x}]", "The positions whose bounds count"),
        (BASE + "when_s|hort: all", "The default is `error`"),
        (BASE + "num_volume_anchor_p|oints: 0", "The anchors"),
        (BASE + "dataset: {fields: {speed: {der|ive: sdf}}}", "Computes the field"),
    ],
)
def test_hovers(text, shown):
    text, position = cursor_in(text)
    (hover,) = (each for each in read_config(FILE, text, own_steps).hovers if each.span.holds(position))
    assert shown in hover.markdown


@pytest.mark.parametrize(
    ("steps", "label"),
    [
        ("[Center|, {stage: RandomMirror, axis: x}]", "+center [3]"),
        ("[{stage: 'Radius'}|]  # far", "+radius [surface 1]"),
        ("\n  - stage: RenameKeys\n    key_map: {speed: u}|\nseed: 1", "+u [1]  -speed"),
    ],
)
def test_a_hint_follows_each_step_that_changes_the_keys(steps, label):
    text, position = cursor_in(f"{BASE}transforms: {steps}")
    assert [each[:2] for each in read_config(FILE, text, own_steps).hints] == [(position, label)]


SCALABLE = ["surface_pressure", "volume_velocity", "speed"]
DIVIDING = ["name", "items", "by", "power", "factor", "missing_ok"]


@pytest.mark.parametrize("rest", ["", "\n", "\nseed: 1\nnormalize: false\n", "\nsed: [\nnormalize: {x"])
@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("logscale: |", SCALABLE),
        ("logscale: [|]", SCALABLE),
        ("logscale: [sur|", SCALABLE),
        ('logscale: ["|', SCALABLE),
        ('logscale: ["sur|]  # a "comment', SCALABLE),
        ("logscale: [speed, '|']", SCALABLE[:2]),
        ("logscale:\n  - speed\n  - |", SCALABLE[:2]),
        ("logscale: [\n  speed,\n  |\n]", SCALABLE[:2]),
        ("unnormalized:\n- s|", KEYS),
        ("sampling_weights: {|}", ["surface", "volume"]),
        ("sampling_weights:\n  surface: |", ["surface_pressure", "surface_area"]),
        ("when_short: |", ["error", "all", "repeat"]),
        ("reuse_statistics: t|", ["true", "false"]),
        ("dataset:\n  fields:\n    speed: a.npy\n    |", KEYS[:-1]),
        ("dataset:\n  fields:\n    sur|\n    speed: a.npy", KEYS[:-1]),
        ("dataset: {fields: {speed: {derive: |", ["normals", "area", "sdf", "block"]),
        ("dataset:\n  splits:\n    test: {fraction: 0.1, by: |}", ["case", "folder"]),
        ("transforms:\n  - {stage: Nondimensionalize, |}", DIVIDING),
        ("transforms:\n  - {|, stage: Nondimensionalize}", DIVIDING),
        ("transforms:\n  - stage: Nondimensionalize\n    |", DIVIDING),
        ("transforms:\n  - stage: Nondimensionalize\n    it|\n    name: a", DIVIDING[1:]),
        ("transforms:\n  - {stage: Nondimensionalize,\n     items: [|", KEYS),
        ("transforms: {stage: Nondimensionalize, by: |}", KEYS),
        ("transforms:\n  - Center\n  - {stage: DropOutliers, item: |}\n  - Radius", [*KEYS, "center"]),
        ("augmentations: [{stage: RenameKeys, key_map: {|}}]\ntransforms: [Radius]", [*KEYS, "radius"]),
        ("transforms: [Loose, {stage: Copy, key_map: {|}}]", KEYS),
        ("transforms: [{stage: RenameKeys, key_map: {speed: u}}, {stage: Center, of: |}]", [*KEYS[:-1], "u"]),
        ("transforms: [{stage: RenameKeys, key_map: {speed: |}}]", []),
        ("transforms: [{stage: Center, key: |}]", []),
        ("transforms: [{stage: Radius, |}]", ["name", "scale"]),
        ("transforms:\n  - {|}", ["stage"]),
        ("augmentations:\n  - {stage: RandomMirror, axis: |}", ["x", "y", "z"]),
        ("# logscale: [|", []),
        ("draw_blocks: |", []),
    ],
)
def test_completions(text, wanted, rest):
    assert labels(BASE + text + rest) == wanted


@pytest.mark.parametrize(
    "broken",
    ["seed: [1\n", "sed\n", "dataset: {root: 'a\n", "seed: 1\nseed: 2\n", "seed: ${a}\n", "  x: 1\n"],
)
def test_completion_after_a_wrong_line(broken):
    assert labels(BASE + broken + "logscale: [|]") == SCALABLE
    assert labels("logscale: [|]\n" + broken + BASE) == SCALABLE


def test_completion_within_a_spec_that_is_wrong():
    assert labels(BASE.replace("  kinds: {", "  units: {|}\n  knids: {")) == KEYS
    assert labels(BASE.replace("velocity: vector", "velocity: v|"))[:2] == ["scalar", "vector"]
    spec = "position_dim: 3\nsurface_output_dims: {p: 1, q: 0}\nkinds:\n  |"
    assert labels(spec) == ["surface_position", "surface_p"]
    assert labels("position_dim: 3\ndomains:\n  wall:\n    |") == [
        "output_dims",
        "feature_dim",
        "auxiliary_dims",
    ]


def test_settings_follow_the_spec_and_leave_out_those_that_are_there():
    Path("spec.yaml").write_text("position_dim: 2\ndomains: {wall: {output_dims: {p: 1}}}\n")
    found = labels("data_specs: spec.yaml\nnum_wall_points: 8\n|\nseed: 1", no_steps)
    assert {"num_wall_queries", "num_wall_anchor_points", "logscale", "dataset"} <= {*found}
    assert {"num_wall_points", "num_surface_points", "seed", "data_specs", "kind"}.isdisjoint(found)
    assert "wall_p_mean" in labels("data_specs: spec.yaml\ndataset_statistics:\n  |")
    assert "data_specs" in labels("|")


@pytest.mark.parametrize("text", ["- {stage: |}", "- stage: Ce|", "- |", "- Ra|", "[Center, |]", "|"])
def test_step_names(text):
    found = completable(f"{BASE}transforms:\n  {text}").completions
    assert {"Center", "RandomMirror", "Radius"} <= {each.label for each in found}
    assert {each.kind for each in found} == {"step"}


@pytest.mark.parametrize(
    ("text", "label", "result"),
    [
        ("logsc|", "logscale", "logscale: "),
        ("log|scal: []", "logscale", "logscale: []"),
        ('logscale: ["s|p"]', "speed", 'logscale: ["speed"]'),
        ("transforms: [Ce|]", "Center", "transforms: [Center]"),
        ("transforms: [|]", "RandomMirror", "transforms: [{stage: RandomMirror}]"),
        ("dataset: {fields: {speed: {decimal: |}}}", ",", 'dataset: {fields: {speed: {decimal: ","}}}'),
    ],
)
def test_what_a_completion_writes(text, label, result):
    found = completable(BASE + text)
    (chosen,) = (each for each in found.completions if each.label == label)
    line, (start, end) = text.replace("|", ""), found.span
    assert line[: start.column] + (chosen.text or chosen.label) + line[end.column :] == result


def test_a_key_is_offered_with_its_type():
    found = completable(BASE + "logscale: [|]", no_steps)
    assert found.completions[0].detail == 'Float32[Tensor, "surface 1"]'
    assert found.span == Span(*[Position(BASE.count("\n"), 11)] * 2)


def test_no_half_typed_text_raises():
    chance = random.Random(0)
    whole = (ROOT / "examples" / "configs" / "surrogate.yaml").read_text()
    pieces = [*"[]{}:,'\"#-&*!|>?\t\n\x00\ud800 ", ": ", "- ", "${", "null", "\n  ", "Radius", "0"]
    faulty = 0
    for _ in range(60):
        at = chance.randrange(len(whole))
        text = whole[:at] + chance.choice(pieces) + whole[at + chance.choice([0, 3, 20, len(whole)]) :]
        before = text[: at + 1].split("\n")
        complete_config(FILE, text, Position(len(before) - 1, len(before[-1])), own_steps)
        found = problems(text)
        assert all(each.span.end.line <= text.count("\n") for each in found)
        faulty += bool(found)
    assert faulty > 30


def test_the_records_are_those_of_real_values():
    import torch

    text = BASE.replace(
        "  kinds:", "  global_output_dims: {drag: 1}\n  units: {surface_pressure: Pa}\n  kinds:"
    )
    FILE.write_text(text + "normalize: true\ndataset_statistics: stats.yaml\n")
    records = config_records(FILE, no_steps)
    assert records.files == (FILE, Path("stats.yaml").resolve())
    assert {key: show(each) for key, each in records.predictions.fields.items()} == {
        "surface_pressure": show(records.sample.fields["surface_pressure"]),
        "drag": 'Float32[Tensor, "1"]',
    }
    assert "Pa" in show(records.predictions.fields["surface_pressure"])
    FILE.write_text(text)
    pipeline = AeroMultistagePipeline(AeroConfig.load(FILE))
    widths = {"surface_position": 3, "surface_pressure": 1, "surface_area": 1}
    case = {key: torch.rand(16, width) for key, width in widths.items()}
    case |= {"speed": torch.ones(1), "drag": torch.ones(1)}
    assert records.sample.fields.keys() - records.sample.optional == case.keys()
    assert records.batch.fields.keys() == pipeline([case]).keys()

    def model(batch):
        return {"surface_pressure": batch["surface_position"][..., :1], "drag": batch["speed"]}

    shapes = {key: tuple(each.shape) for key, each in predict(model, pipeline, case).items()}
    assert shapes == {"surface_pressure": (16, 1), "drag": (1,)}


def test_the_records_of_a_store():
    stores = sorted((ROOT / "tests" / "aero_data").glob("version_*/**/config.yaml"))
    assert stores
    for file in stores:
        config = AeroConfig.load(file)
        assert config_records(file, no_steps).sample == sample_record(config.sample_fields())


def test_records_through_the_users_steps_and_of_what_does_not_build():
    assert config_records(FILE, own_steps) is None
    FILE.write_text(BASE + "transforms: [Radius, {stage: Copy, key_map: {speed: inflow}}]")
    assert "inflow" in config_records(FILE, own_steps).batch.fields
    FILE.write_text(SPEC)
    without_counts = config_records(FILE, own_steps)
    assert ("speed" in without_counts.sample.fields, without_counts.batch.open) == (True, True)
    for text in (BASE + "transforms: [{stage: Copy, key_map: {sped: inflow}}]", FLAT, "position_dim: ["):
        FILE.write_text(text)
        assert config_records(FILE, own_steps) is None


STRUCTURED = SPEC + "time: {history: 2}\ngraph: {domain: surface}\ngrid: {domain: volume}\n"


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (BASE + "time: {history: 2, |}", ["horizon", "stride", "target", "noise", "uneven_steps"]),
        (BASE + "time:\n  target: |", ["state", "delta"]),
        (BASE + "time: {noise: {|}}", ["surface_pressure", "volume_velocity"]),
        (BASE + "graph: {domain: |}", ["surface", "volume"]),
        (BASE + "graph: {domain: surface, edges: |}", ["mesh"]),
        (BASE + "graph:\n  domain: surface\n  edges: {|}", ["nearest", "radius"]),
        (BASE + "grid: {layout: |", ["channels_first", "channels_last"]),
        (BASE + 'grid: {domain: volume, axes: "x |"}', ["y", "z"]),
        (BASE + 'dataset: {fields: {speed: {axes: "case time |', ["row", "channel", "x", "y", "z"]),
        (BASE + "dataset: {fields: {speed: {axes: [case, row, |]}}}", ["time", "channel", "x", "y", "z"]),
        (BASE + "dataset: {fields: {speed: {time: |}}}", ["last", "all"]),
        (BASE + 'logscale: ["speed |"]', []),
        (SPEC + "  dtypes: {|}", KEYS),
        (SPEC + "  dtypes: {surface_area: |}", ["float32", "int64"]),
        (STRUCTURED + "unnormalized: [|]", KEYS),
        (STRUCTURED + "transforms: {stage: Center, of: |}", [*KEYS, "volume_shape", "surface_edge_index"]),
    ],
)
def test_completions_for_time_graphs_and_grids(text, wanted):
    assert labels(text) == wanted


def test_the_moments_of_deltas_are_offered_in_time():
    assert "volume_velocity_delta_std" in labels(STRUCTURED + "dataset_statistics: {|}")
    assert "volume_velocity_delta_std" not in labels(BASE + "dataset_statistics: {|}")


def test_a_hover_shows_the_steps_of_an_output():
    text = BASE + "time: {history: 2, noise: {volume_velocity: 0.1}}"
    hovers = {written(text, each.span): each.markdown for each in read_config(FILE, text, no_steps).hovers}
    assert '"volume time=3 3"' in hovers["volume_velocity"]
    assert "The number of time steps that a model is given" in hovers["history"]
