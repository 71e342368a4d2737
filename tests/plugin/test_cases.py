"""The programs in cases/, whose comments say what mypy must find on their lines.

`# error: key, words` is the code typedflow-key with those words, and building must raise the same message.
`# warning: code, words` is the same, but building only warns.
`# static: code, words` is found by mypy alone.
"""

import importlib
import inspect
import re
import warnings
from typing import NamedTuple

import pytest

from tests.plugin.checking import HERE, UNVERIFIED
from typedflow import WiringError

MODULES = sorted(path.stem for path in (HERE / "cases").glob("[a-z]*.py"))


class Mark(NamedTuple):
    code: str
    words: str
    kind: str


def marks_of(module):
    marks = {}
    for number, line in enumerate((HERE / "cases" / f"{module}.py").read_text().splitlines(), 1):
        if match := re.search(r"# (error|warning|static): ([\w-]+)(?:, (.*))?$", line):
            code = match[2] if match[1] == "static" else f"typedflow-{match[2]}"
            marks[number] = Mark(code, match[3] or "", match[1])
    return marks


def found_in(module, findings):
    return [
        each
        for each in findings
        if each.file == f"cases/{module}.py" and (each.code != UNVERIFIED or module == "doubts")
    ]


def builders():
    """The functions that can be called without arguments."""
    for module in MODULES:
        source = (HERE / "cases" / f"{module}.py").read_text()
        for name, parameters in re.findall(r"^def (\w+)\((.*)\) -> object:", source, re.MULTILINE):
            if not parameters or "=" in parameters:
                yield pytest.param(module, name, id=f"{module}.{name}")


@pytest.mark.parametrize("module", MODULES)
def test_mypy_finds_what_is_marked_and_nothing_else(module, findings):
    marks, found = marks_of(module), found_in(module, findings)
    expected = [(line, mark.code) for line, mark in marks.items()]
    assert [(each.line, each.code) for each in found] == expected, "\n".join(map(str, found))
    for each in found:
        assert marks[each.line].words in each.message


@pytest.mark.parametrize(("module", "name"), list(builders()))
def test_building_fails_with_the_same_words_or_not_at_all(module, name, findings):
    build = getattr(importlib.import_module(f"tests.plugin.cases.{module}"), name)
    lines, start = inspect.getsourcelines(build)
    marks = marks_of(module)
    found = [
        (marks[each.line].kind, each)
        for each in found_in(module, findings)
        if each.line in marks and start <= each.line < start + len(lines)
    ]
    if errors := [(each.code, each.message) for kind, each in found if kind == "error"]:
        with pytest.raises(WiringError) as raised:
            build()
        assert errors[0] == (raised.value.code, str(raised.value))
        return
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert build() is not None
    expected = [each.message for kind, each in found if kind == "warning"]
    assert [str(each.message) for each in caught] == expected


def test_the_plugin_itself_never_fails(findings):
    assert [each for each in findings if each.code == "typedflow-crash"] == []


def test_a_collator_of_a_list_of_other_samples_is_still_a_wrong_override(findings):
    assert {each.code for each in findings if each.file == "wrong_list.py"} == {"override"}
