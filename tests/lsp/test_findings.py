"""Findings as one types, their fixes, and a server that goes on whatever happens."""

import os
import random
import select
import signal
from pathlib import Path

import pytest

from tests.editors import language_server
from tests.lsp.editor import CLOUD, PRELUDE, Buffer
from tests.lsp.test_shapes import CHAIN

DRAW = '(source(Cloud) >> PointSampling(("position"%s), 8)).expect(Cloud)\n'
BATCH = "batch = MultiStagePipeline([source(Cloud) >> Radius()])(cars)\n"


def test_a_mistake_comes_and_goes_without_saving(buffer):
    ((_, code, message),) = buffer.program(DRAW % ",").problems()
    assert code == "typedflow-rows"
    assert message.endswith('Add "pressure" to the items of PointSampling.')
    assert buffer.program(DRAW % ', "pressure"').problems() == []
    assert not buffer.file.exists()


def test_findings_are_published_unasked(client, open_file):
    file = open_file("other.py").program(DRAW % ",").file
    found = client.next_diagnostics(file)
    assert [(each["source"], each["severity"]) for each in found] == [("typedflow", 1)]


def test_a_save_does_not_empty_the_answer_to_a_request(client, open_file):
    buffer = open_file("saved.py").program(DRAW % ",")
    saved = {"method": "textDocument/didSave", "params": {"textDocument": {"uri": buffer.file.as_uri()}}}
    client.after_next_request = saved
    assert buffer.hints()[0][1] == "position [n 3]  pressure [n 1]  speed [1]"


def test_a_fix_takes_no_name_that_the_function_uses(buffer):
    text = "@computed\ndef f(‸presure: Tensor) -> Tensor:\n    %s = 2\n    return presure\nsource(Cloud) >> f"
    assert list(buffer.program(text % "factor").fixes()) == ['Change to "pressure"']
    assert buffer.program(text % "pressure").fixes() == {}


def test_only_typedflows_findings_are_shown(buffer):
    assert buffer.program('x: int = "text"\nundefined\ncars[0]["nope"]\n').problems() == []
    assert buffer.program("source(Cloud) >> (lambda sample: sample)").codes() == ["typedflow-unverified"]
    assert buffer.program(DRAW.strip() % "," + "  # type: ignore[typedflow-rows]").problems() == []


@pytest.mark.parametrize(
    ("text", "wrong", "right"),
    [
        ('source(Cloud) >> PointSampling(("position", "‸%s"), 8)', "presure", "pressure"),
        ("MultiStagePipeline([], [DefaultCollator(['‸%s'])], input_type=Cloud)", "sped", "speed"),
        ('rename = RenameKeys({"‸%s": "u"})\nsource(Cloud) >> rename', "Speed", "speed"),
        ('KEYS = ("%s",)\nsource(Cloud) >> ‸PointSampling(KEYS, 8)', "positions", "position"),
        (BATCH + 'print(batch["‸%s"])', "raduis", "radius"),
        ('RandomPartition(int, ["train", "test"], [0.5])["‸%s"]', "trian", "train"),
        (
            "@computed\ndef twice(‸%s: Tensor) -> Tensor:\n    return %s + %s\nsource(Cloud) >> twice",
            "presure",
            "pressure",
        ),
    ],
)
def test_a_misspelt_key_has_a_fix(buffer, text, wrong, right):
    mended = PRELUDE + text.replace("%s", right).replace("‸", "")
    assert buffer.program(text.replace("%s", wrong)).fixes() == {f'Change to "{right}"': mended}
    assert buffer.type(mended).problems() == []


def test_a_misspelt_key_is_underlined_itself_and_a_far_one_has_no_fix(buffer):
    buffer.program('"é😀"; source(Cloud) >> PointSampling(("position", "‸velocity"), 8)')
    assert [each[:2] for each in buffer.problems()] == [('"velocity"', "typedflow-key")]
    assert buffer.fixes() == {}


@pytest.mark.parametrize(
    "text",
    [
        'batch["new"] = 1\nbatch["new"]',
        'batch.get("new")',
        'batch |= {"new": 1}\nbatch["new"]',
        'if "new" in batch:\n    batch["new"]',
        '[batch][0]["new"] = 1',
        'batch["new"]  # type: ignore[typeddict-item]',
        'batch.update(new=1)\nbatch["new"]',
    ],
)
def test_a_key_that_the_code_may_add_to_a_batch_is_no_finding(buffer, text):
    assert buffer.program(BATCH + text).problems() == []


def test_other_files_count_as_they_are_in_the_editor_and_then_on_the_disk(buffer, open_file, project):
    head = PRELUDE + 'head = source(Cloud) >> RenameKeys({"speed": "%s"})'
    (project / "head.py").write_text(head % "saved")
    text = 'from head import head\nhead >> RenameKeys({"‸": "x"})'
    assert "saved" in buffer.program(text).offered()
    other = open_file("head.py").type(head % "typed")
    assert buffer.offered() == ["position", "pressure", "typed"]
    other.type(head % "again" + "\nx = (")
    assert "again" in buffer.offered()
    other.close()
    assert "saved" in buffer.offered()
    (project / "head.py").write_text(head % "by_git")
    assert "by_git" in buffer.program(text).offered()


def test_a_module_that_appears_or_is_imported_later_is_read(buffer, project):
    text = 'source(Late) >> RenameKeys({"‸": "x"})'
    assert buffer.program("from late import Late\n" + text).offered() == []
    (project / "late.py").write_text("from typing import TypedDict\nclass Late(TypedDict):\n    late: int")
    assert buffer.program("from late import Late\n" + text).offered() == ["late"]
    assert buffer.program("Late = Cloud\n" + text).offered() == CLOUD


def test_a_broken_import_is_named(buffer, project):
    (project / "broken.py").write_text("x = 1\ny = (")
    ((_, code, message),) = buffer.program("import broken").problems()
    assert (code, message.split(": ")[:2]) == ("typedflow-target", ["not checked", "broken.py:2"])
    (project / "broken.py").write_text("x = 1")
    assert buffer.program("import broken").problems() == []


def test_no_code_of_the_project_is_run(buffer, project):
    mark = project / "ran"
    for name in ("helper", "own_plugin", "pickle"):
        (project / f"{name}.py").write_text(f"open({str(mark)!r}, 'w')")
    (project / "python.sh").write_text(f"#!/bin/sh\ntouch '{mark}'")
    (project / "python.sh").chmod(0o755)
    (project / "mypy.ini").write_text(
        "[mypy]\nplugins = own_plugin.py\ndisable_error_code = own-code\npython_executable = ./python.sh"
    )
    os.kill(worker_of(buffer), signal.SIGKILL)
    try:
        buffer.program("")
        buffer.hints()
        assert buffer.program("import helper\n" + DRAW % ",").codes() == ["typedflow-rows"]
    finally:
        for name in ("mypy.ini", "pickle.py"):
            (project / name).unlink()
    assert not mark.exists()


def worker_of(buffer):
    buffer.program("").hints()
    tasks = Path(f"/proc/{buffer.client.process.pid}/task")
    if not tasks.is_dir():
        pytest.skip("needs Linux's list of processes")
    (child,) = [each for task in tasks.iterdir() for each in (task / "children").read_text().split()]
    return int(child)


def test_the_server_outlives_mypy(buffer):
    os.kill(worker := worker_of(buffer), signal.SIGSTOP)
    buffer.program(DRAW % ",")
    with Path(f"/proc/{worker}/fd/0").open("rb") as requests:
        assert select.select([requests], [], [], 60)[0], "the worker was given no request"
    os.kill(worker, signal.SIGKILL)
    assert buffer.codes() == ["typedflow-crash"]
    assert buffer.program(DRAW % ",").codes() == ["typedflow-rows"]


def test_a_fault_in_mypys_config_is_shown_until_it_is_mended(buffer, project):
    (project / "mypy.ini").write_text("[mypy\n")
    try:
        ((_, code, message),) = buffer.program(DRAW % ",").problems()
    finally:
        (project / "mypy.ini").unlink()
    assert (code, "mypy.ini" in message) == ("typedflow-crash", True)
    assert buffer.program(DRAW % ",").codes() == ["typedflow-rows"]


def test_right_code_that_is_cut_off_or_has_a_gap_never_crashes(buffer):
    rng = random.Random(0)
    for _ in range(60):
        start = rng.randrange(len(CHAIN))
        rest = rng.choice([len(CHAIN), CHAIN.index("\n", start), start + 1])
        buffer.program(f"{CHAIN[:start]}‸{CHAIN[rest:]}")
        assert "typedflow-crash" not in buffer.codes(), buffer.text
        buffer.offered()


@pytest.mark.parametrize(
    "text", ["return 1", "def f(a, a): ...", "x = 1\0", "(" * 500, "from ... import x", ""]
)
def test_code_that_mypy_refuses_is_left_to_the_python_server(buffer, text):
    assert buffer.program(text).problems() == []
    assert buffer.program(DRAW % ",").codes() == ["typedflow-rows"]


def test_a_file_past_the_limit_is_refused(buffer):
    ((_, _, message),) = buffer.type("x = 1\n" * 200_000).problems()
    assert "limit of 1,048,576 characters" in message


def test_a_project_without_typedflow_gets_no_cache_and_the_server_ends_cleanly(tmp_path):
    with language_server.typedflow(tmp_path) as client:
        assert Buffer(client, tmp_path / "plain.py").type("import json\nx = {}['‸']").offered() == []
        client.request("shutdown")
        client.notify("exit")
        assert client.process.wait(60) == 0
    assert list(tmp_path.iterdir()) == []
