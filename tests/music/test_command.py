import gzip
import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.music.making import LFS_POINTER, SCALE, metre, midi, note, riff, tempo, tune
from tests.runners.capped import full_disk
from typedflow.music import SequenceExample, read_midi
from typedflow.runners import tf_record_iterator, write_tfrecord

STORED = Path(__file__).parent / "stored" / "melodies_v1.tfrecord"
OUTPUTS = ["eval_melodies.tfrecord", "training_melodies.tfrecord"]


@pytest.fixture
def songs(tmp_path):
    folder = tmp_path / "mes chansons é"
    folder.mkdir()
    return folder


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def counts(folder):
    return [len(list(tf_record_iterator(folder / name, SequenceExample))) for name in OUTPUTS]


def test_a_messy_folder(cli, songs, out):
    good = midi(tune())
    fill(songs, {"a.mid": good, "b.midi": good, "deep/C.MID": good, "d.rmi": riff(good), "e.mid": riff(good)})
    fill(songs, {".DS_Store": b"\0", "._a.mid": b"\0", "notes.txt": b"hello"})
    fill(songs, {"empty.mid": b"", "cut.mid": good[:-9], "lfs.mid": LFS_POINTER, "short.mid": midi(note(60))})
    fill(songs, {"drums.mid": midi(note(40, channel=9)), "new\nline.mid": midi(b"")})
    (songs / "gone.mid").symlink_to(songs / "nowhere")
    done = cli("melodies", songs, "-o", out, "--eval-ratio", 0)
    assert (done.code, counts(out), sorted(contents(out))) == (0, [0, 5], OUTPUTS)
    assert "Inputs: 12, of which 4 unreadable and 3 without a melody" in done.out
    reasons = {
        "cut.mid": "cut short",
        "drums.mid": "drums",
        "empty.mid": "is empty",
        "gone.mid": "No such file",
        "lfs.mid": "git lfs pull",
        "new\\nline.mid": "no notes",
        "short.mid": "too short",
    }
    for line, (name, reason) in zip(done.err.splitlines(), reasons.items(), strict=True):
        assert line.startswith(f'"{name}": ')
        assert reason in line


@pytest.mark.parametrize(
    ("content", "reason", "flag"),
    [
        (midi(tune() + metre(3, 2) + note(60)), "the metre changes", "--split-time-changes"),
        (midi(tune() + tempo(400_000) + note(60)), "the tempo changes", "--split-time-changes"),
        (midi(b"\0\x90\x30\x40" + tune() + b"\0\x80\x30\0"), "chords", "--ignore-polyphonic-notes"),
    ],
    ids=["metre", "tempo", "chord"],
)
def test_a_run_that_yields_nothing_says_why_and_keeps_earlier_files(cli, songs, out, content, reason, flag):
    fill(songs, {"only.mid": content})
    assert cli("melodies", songs, "-o", out, flag).code == 0
    before = contents(out)
    done = cli("melodies", songs, "-o", out)
    assert (done.code, contents(out)) == (1, before)
    assert f"{reason}, try {flag}" in done.err.splitlines()[-1]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("missing", None, "does not exist"),
        (".", None, "holds no MIDI files"),
        ("empty.tfrecord", b"", "holds no records"),
        ("lfs.tfrecord", LFS_POINTER, "git lfs pull"),
        ("song.mp3", b"ID3 and much more besides", "is no TFRecord"),
    ],
)
def test_an_input_with_nothing_to_read(cli, songs, out, name, content, message):
    if content is not None:
        fill(songs, {name: content})
    done = cli("melodies", songs / name, "-o", out)
    assert (done.code, list(out.glob("*"))) == (1, [])
    assert message in done.err


@pytest.mark.parametrize("ratio", ["-0.1", "1.5", "nan"])
def test_a_ratio_out_of_range_is_a_wrong_call(cli, songs, out, ratio):
    assert cli("melodies", songs, "-o", out, "--eval-ratio", ratio).code == 2


def test_a_tfrecord_goes_on_past_a_strange_record_but_not_past_damage(cli, tmp_path, out):
    path = tmp_path / "sequences.tfrecord"
    write_tfrecord(path, [b"\xff\xff", read_midi(midi(tune())).SerializeToString()])
    whole = path.read_bytes()
    path.write_bytes(gzip.compress(whole))
    done = cli("melodies", path, "-o", out, "--eval-ratio", 1)
    assert (done.code, counts(out)) == (0, [1, 0])
    assert 'record 0 of "sequences.tfrecord": unreadable' in done.err
    path.write_bytes(whole + whole[:-1])
    done = cli("melodies", path, "-o", out, "--eval-ratio", 0)
    assert (done.code, counts(out)) == (1, [1, 0])
    assert f"offset {len(whole) + 18} is cut short" in done.err


def test_workers_and_a_cluster_write_the_bytes_of_the_serial_run(cli, songs, tmp_path, dask_client):
    fill(
        songs, {f"{turn:02}.mid": midi(tune(turn), tune(turn + 3)) for turn in range(16)} | {"bad.mid": b"?"}
    )

    def run(*options):
        done = cli("melodies", songs, "-o", tmp_path / "out", "--eval-ratio", 0.5, *options)
        return done.code, done.out, done.err, contents(tmp_path / "out")

    serial = run("--seed", 1)
    assert min(counts(tmp_path / "out")) > 0
    assert run("--seed", 1, "--workers", 2) == serial
    assert run("--seed", 1, "--scheduler", dask_client.scheduler.address) == serial
    assert run("--seed", 2) != serial


def song(number, shift=0):
    """Three melodies: one on each side of a change of tempo, and one on a second track."""
    first, second, third = (
        b"".join(note(pitch + shift) for pitch in random.Random(3 * number + part).choices(SCALE, k=32))
        for part in range(3)
    )
    return midi(first + tempo(400_000) + second, third)


def sides(cli, source, out, *options):
    done = cli("melodies", source, "-o", out, "--split-time-changes", "--eval-ratio", 0.5, *options)
    assert done.code == 0, done.err
    records = (tf_record_iterator(out / name, SequenceExample) for name in OUTPUTS)
    return [{each.SerializeToString(deterministic=True) for each in side} for side in records]


def test_a_song_s_melodies_go_to_one_side_and_stay_there(cli, songs, out):
    alone = []
    for number in range(12):
        fill(songs, {f"{number}.mid": song(number)})
        alone.append(sides(cli, songs / f"{number}.mid", out))
    assert {tuple(map(len, each)) for each in alone} == {(3, 0), (0, 3)}
    together = [set().union(*side) for side in zip(*alone, strict=True)]
    assert sides(cli, songs, out) == sides(cli, songs, out, "--seed", 0) == together
    fill(songs, {f"copies/{20 - number}.rmi": riff(song(number)) for number in range(12)})
    fill(songs, {f"higher/{number}.mid": song(number, shift=12) for number in range(12)})
    assert sides(cli, songs, out) == together
    sequences = [read_midi(song(number)) for number in reversed(range(12))]
    for sequence in sequences:
        sequence.filename = "elsewhere.mid"
        sequence.notes.sort(key=lambda each: each.pitch)
        for each in sequence.notes:
            each.start_time *= 1 + 1e-12
    write_tfrecord(songs / "all.tfrecord", [each.SerializeToString() for each in sequences])
    assert sides(cli, songs / "all.tfrecord", out) == together


def test_the_example_splits_as_the_command_does(cli, songs, tmp_path, out):
    fill(songs, {f"{number}.mid": song(number) for number in range(30)})
    subprocess.run([sys.executable, ROOT / "examples/melody_dag.py", songs, tmp_path / "example"], check=True)
    assert cli("melodies", songs, "-o", out, "--split-time-changes").code == 0
    assert counts(out) == counts(tmp_path / "example") == [12, 78]
    for name in OUTPUTS:
        ours, theirs = (
            tf_record_iterator(each / name, SequenceExample) for each in (out, tmp_path / "example")
        )
        assert list(ours) == list(theirs)


def test_a_full_disk_leaves_the_earlier_files(cli, songs, out):
    fill(songs, {"a.mid": midi(tune())})
    assert cli("melodies", songs, "-o", out).code == 0
    before = contents(out)
    with full_disk(1000):
        done = cli("melodies", songs, "-o", out)
    assert (done.code, "_melodies.tfrecord" in done.err, contents(out)) == (1, True, before)


@pytest.mark.parametrize("workers", [0, 2])
def test_ctrl_c_leaves_no_output_and_no_traceback(songs, out, workers):
    fill(songs, {"0.mid": b"", "1.mid": midi(tune() * 100)})
    for number in range(2, 2000):
        os.link(songs / "1.mid", songs / f"{number}.mid")
    command = [sys.executable, "-m", "typedflow", "melodies", songs, "-o", out, "--workers", str(workers)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as running:
        assert "unreadable" in running.stderr.readline()
        os.killpg(running.pid, signal.SIGINT)
        assert "Traceback" not in running.communicate(timeout=60)[1]
    assert (running.returncode, contents(out)) == (130, {})


def test_version_1_of_the_output_is_still_read_and_written(cli, songs, out):
    (stored,) = tf_record_iterator(STORED, SequenceExample)
    labels = [step.int64_list.value[0] for step in stored.feature_lists.feature_list["labels"].feature]
    assert (len(labels), labels[:8]) == (127, [0, 0, 0, 16, 0, 0, 0, 18])
    fill(songs, {"scale.mid": midi(tune())})
    assert cli("melodies", songs / "scale.mid", "-o", out, "--eval-ratio", 0).code == 0
    # Compared as messages, because versions of protobuf may order a map differently.
    assert list(tf_record_iterator(out / OUTPUTS[1], SequenceExample)) == [stored]


def test_the_real_files(cli, shared_data, out):
    done = cli("melodies", shared_data / "midi", "-o", out, "--seed", 0)
    assert (done.code, sum(counts(out))) == (0, 25)
    assert "Inputs: 22, of which 0 unreadable and 10 without a melody" in done.out
    assert "No song was drawn for evaluation" in done.out
    done = cli("melodies", shared_data / "midi", "-o", out, "--eval-ratio", 0.3)
    assert (counts(out), "No song was drawn" in done.out) == ([4, 21], False)
