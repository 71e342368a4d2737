"""The plugin and the run time give the same verdicts, in the same words."""

import re
import sys
import warnings
from collections import Counter
from types import ModuleType

import pytest

from tests.plugin import edges, random_chains
from tests.plugin.checking import UNVERIFIED
from tests.plugin.edges import FITS, MISMATCH, UNKNOWN
from typedflow import WiringError, stages

WARNING = "typedflow-normalized"


def load(name, program):
    module = sys.modules[name] = ModuleType(name)
    exec(program.replace("from cases.", "from tests.plugin.cases."), vars(module))
    return module


@pytest.fixture(scope="module")
def table():
    return load("plugin_table", edges.program())


def at_build(case):
    """The verdict, the error and the warnings."""
    with warnings.catch_warnings(record=True, action="always") as warned:
        try:
            pipeline = case()
        except WiringError as error:
            return MISMATCH, (error.code, str(error)), None
    return (
        UNKNOWN if pipeline.unverified_edges() else FITS,
        None,
        sorted(str(each.message) for each in warned),
    )


def by_mypy(case, file, findings):
    """The verdict, the errors and the warnings; mypy goes on after the first error, where building stops."""
    found = [each for each in findings if (each.file, each.line) == (file, case.__code__.co_firstlineno)]
    errors = [(each.code, each.message) for each in found if each.code not in (UNVERIFIED, WARNING)]
    is_unverified = any(each.code == UNVERIFIED for each in found)
    warned = sorted(each.message for each in found if each.code == WARNING)
    return MISMATCH if errors else UNKNOWN if is_unverified else FITS, errors, warned


@pytest.mark.parametrize("row", range(len(edges.EDGES)), ids=[f"{a} -> {b}" for a, b, _ in edges.EDGES])
def test_an_edge_gets_its_verdict_from_both(row, table, findings):
    case, expected = getattr(table, f"case_{row}"), edges.EDGES[row][2]
    verdict, error, _ = at_build(case)
    assert verdict == expected
    assert by_mypy(case, "table.py", findings) == (expected, [error] if error else [], [])


def test_the_programs_have_no_other_errors(findings):
    generated = [each for each in findings if not each.file.startswith("cases/")]
    assert [each for each in generated if not each.code.startswith("typedflow-")] == []


def test_random_pipelines_get_the_same_verdicts(findings):
    program = random_chains.program()
    module, verdicts = load("plugin_random_chains", program), Counter()
    for seed in range(random_chains.COUNT):
        case = getattr(module, f"case_{seed}")
        text = program.splitlines()[case.__code__.co_firstlineno - 1]
        (verdict, error, warned), (static_verdict, errors, reported) = (
            at_build(case),
            by_mypy(case, "random_chains.py", findings),
        )
        assert static_verdict == verdict, text
        assert error is None or error in errors, text
        assert error is not None or reported == warned, text
        verdicts.update([verdict, *([error[0]] if error else []), *[WARNING] * bool(warned)])
    # Agreement means little unless each verdict comes up.
    assert min(verdicts[FITS], verdicts[MISMATCH]) > 100
    assert verdicts[UNKNOWN] > 5
    assert min(verdicts[WARNING], verdicts["typedflow-unit"], verdicts["typedflow-columns"]) > 0


def test_the_random_pipelines_use_every_stage():
    program = random_chains.program()
    classes = [name for name in stages.__all__ if isinstance(getattr(stages, name), type)]
    assert [name for name in classes if not re.search(rf"\b{name}\(", program)] == []
