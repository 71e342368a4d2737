"""Past each limit of docs/limits.md comes a clear refusal, under a cap on memory and time."""

import gzip
import struct
from pathlib import Path

import pytest

from tests.music.making import midi, note, tune
from tests.runners.capped import run_capped
from typedflow.core.dag import MAX_PRODUCT
from typedflow.core.runtime.kept import MOST_MEMBERS
from typedflow.core.runtime.parcels import MAX_PARCEL_BYTES
from typedflow.lsp import session
from typedflow.pictures.notebook import MAX_NOTEBOOK_ARROWS
from typedflow.runners.tfrecord import MAX_RECORD_BYTES, _checksum
from typedflow.schema.axes import MAX_AXIS_LENGTH
from typedflow.schema.nodes import MAX_NESTING, MAX_TYPE_PARTS
from typedflow.specs.yaml_file import MAX_FILE_BYTES
from typedflow.specs.yaml_references import MAX_CHARACTERS
from typedflow.specs.yaml_values import MAX_DEPTH, MAX_VALUES

PAGE = Path(__file__).resolve().parents[1] / "docs" / "limits.md"


def outcome(imports, code, *arguments):
    """The last line that the code prints, or that of its exception."""
    done = run_capped(imports, code, *arguments)
    lines = (done.stderr if done.returncode else done.stdout).splitlines()
    # An error from a stage ends with a note.
    return lines[-2] if lines[-1].startswith("In epoch") else lines[-1]


def levels(first, line):
    return "\n".join([first, *(line.replace("N", str(n + 1)).replace("P", str(n)) for n in range(12))])


WIDE = ", ".join(f"k{n}: 0" for n in range(20_000))
CONFIGS = {
    "aliases": (levels("a0: &a0 [x]", "aN: &aN [" + "*aP, " * 10 + "]"), "100,000 values"),
    "long text": (levels("a0: " + "x" * 1000, "aN: " + "${aP}" * 10), "4,194,304 characters"),
    "empty text": (levels("a0: ''", "aN: " + "${aP}" * 10), "100,000 values"),
    "environment": ("a: " + "${oc.env:LONG}" * 50_000, "4,194,304 characters"),
    "merges": (f"a: &a {{{WIDE}}}\nb: [" + "{<<: *a}, " * 20_000 + "]", "100,000 values"),
    "nesting": ("a: " + "[" * 100_000, "32 levels"),
    "size": ("a: " + "x" * MAX_FILE_BYTES, "1,048,576 bytes"),
}


@pytest.mark.parametrize("name", CONFIGS)
def test_configs(name, tmp_path, monkeypatch):
    text, limit = CONFIGS[name]
    monkeypatch.setenv("LONG", "x" * 10_000)
    file = tmp_path / "specs.yaml"
    file.write_text(text)
    refusal = outcome("from typedflow.specs import ModelDataSpecs", "ModelDataSpecs.load(sys.argv[1])", file)
    assert f"ConfigError: {file}: " in refusal
    assert f"the limit of {limit}" in refusal


@pytest.mark.parametrize(
    ("wrapped", "within", "past"),
    [
        ("list[hint]", 32, 33),
        ("list[hint]", 32, 5000),
        ("TypedDict('Level', {'inner': hint})", 32, 5000),
        ("TypedDict('Level', {'left': hint, 'right': hint})", 10, 30),
        ("tuple[hint, hint]", 10, 30),
    ],
)
def test_types(wrapped, within, past):
    code = f"""
        hint = int
        for _ in range(int(sys.argv[1])):
            hint = {wrapped}
        source(hint) >> source(hint)
        print("built")
    """
    imports = "from typing import TypedDict; from typedflow import source"
    assert outcome(imports, code, within) == "built"
    assert "LimitError: A type may nest 32 deep and have 100,000 parts" in outcome(imports, code, past)


JOIN = """
    class Span(Pipeline[int, int]):
        def transform(self, size):
            return list(range(size))

    class Diagonal(Pipeline):
        def transform(self, pair):
            return [pair["left"]] if pair["left"] == pair["right"] else []

    span, diagonal = Span(), Diagonal({"left": int, "right": int}, int)
    dag = DAGPipeline({span: Input(int), diagonal: {"left": span, "right": span}, Output("out"): diagonal})
    print(len(dag.transform(int(sys.argv[1]))["out"]))
"""


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        (1000, "1000"),
        (1001, "1,001 left x 1,001 right, more than the limit of 1,000,000"),
        (10**6, "1,000,000 left x 1,000,000 right, more than the limit of 1,000,000"),
    ],
)
def test_products(size, expected):
    assert expected in outcome("from typedflow import DAGPipeline, Input, Output, Pipeline", JOIN, size)


def test_records(tmp_path):
    """The file really holds the record, which only compression makes small."""
    length = struct.pack("<Q", MAX_RECORD_BYTES + 1)
    file = tmp_path / "large.tfrecord"
    file.write_bytes(gzip.compress(length + _checksum(length)) + gzip.compress(bytes(2**20)) * 1025)
    refusal = outcome("from typedflow.runners import read_tfrecord", "list(read_tfrecord(sys.argv[1]))", file)
    assert f"LimitError: {file}" in refusal
    assert "past the limit of 1,073,741,824" in refusal


def test_midi_files(tmp_path):
    pytest.importorskip("symusic")
    (tmp_path / "bytes.mid").write_bytes(midi(tune()))
    with (tmp_path / "bytes.mid").open("ab") as file:
        file.truncate(2**30)
    (tmp_path / "good.mid").write_bytes(midi(tune()))
    (tmp_path / "steps.mid").write_bytes(midi(tune() + note(60, ticks=2**28 - 1), division=1))
    (tmp_path / "ticks.mid").write_bytes(midi(note(60, wait=2**28 - 1) * 9))
    imports = "import symusic, numpy.random, typedflow.music.job; from typedflow.cli import main"
    done = run_capped(imports, "main(sys.argv[1:])", "melodies", tmp_path, "-o", tmp_path, "--seed", 0)
    assert done.stderr.splitlines() == [
        '"bytes.mid": unreadable. The MIDI file is larger than the limit of 16,777,216 bytes.',
        '"steps.mid": no melody: it is longer than the limit of 1,000,000 steps.',
        '"ticks.mid": unreadable. The MIDI file is longer than the limit of 2,147,483,647 ticks.',
    ]
    assert (done.returncode, "Inputs: 4, of which 2 unreadable and 1 without" in done.stdout) == (0, True)


def test_the_page_states_the_limits_of_the_code():
    pytest.importorskip("symusic")
    from typedflow.data import nearby, splits, stacked
    from typedflow.music.drops import MAX_SEQUENCE_STEPS
    from typedflow.music.midi import MAX_MIDI_BYTES, MAX_MIDI_TICKS
    from typedflow.verification import examples

    rows = [line.split("|")[2].strip() for line in PAGE.read_text().splitlines() if line.startswith("| ")]
    assert rows[1:] == [
        f"{MAX_FILE_BYTES / 2**20:g} MiB",
        f"{MAX_DEPTH} levels",
        f"{MAX_VALUES:,} values",
        f"{MAX_CHARACTERS:,} characters",
        f"{splits._MAX_BYTES / 2**20:g} MiB",
        f"{stacked._MOST_CASES:,}",
        f"the machine's memory, at {nearby._EDGE_BYTES} bytes each",
        f"{MAX_NESTING} levels",
        f"{MAX_TYPE_PARTS:,} parts",
        f"{MAX_AXIS_LENGTH} characters",
        f"{examples.MAX_VALUES:,} values",
        f"{MAX_PRODUCT:,} combinations",
        f"{MAX_RECORD_BYTES / 2**30:g} GiB",
        f"{MAX_MIDI_BYTES / 2**20:g} MiB",
        f"{MAX_MIDI_TICKS:,} ticks",
        f"{MAX_SEQUENCE_STEPS:,} steps",
        f"{MAX_PARCEL_BYTES / 2**20:g} MiB",
        f"{MOST_MEMBERS:,}",
        f"{session.MAX_CHARACTERS:,} characters",
        f"{MAX_NOTEBOOK_ARROWS} arrows",
    ]
