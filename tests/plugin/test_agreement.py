"""The plugin and the run time give the same verdicts, in the same words."""

import re
import sys
from collections import Counter
from types import ModuleType

import pytest

from tests.plugin import edges, random_chains
from tests.plugin.checking import UNVERIFIED
from tests.plugin.edges import FITS, MISMATCH, UNKNOWN
from typedflow import WiringError, stages


def load(name, program):
    module = sys.modules[name] = ModuleType(name)
    exec(program.replace("from cases.", "from tests.plugin.cases."), vars(module))
    return module


@pytest.fixture(scope="module")
def table():
    return load("plugin_table", edges.program())


def at_build(case):
    """The verdict and the error."""
    try:
        pipeline = case()
    except WiringError as error:
        return MISMATCH, (error.code, str(error))
    return UNKNOWN if pipeline.unverified_edges() else FITS, None


def by_mypy(case, file, findings):
    """The verdict and the errors; mypy goes on after the first error, where building stops."""
    found = [each for each in findings if (each.file, each.line) == (file, case.__code__.co_firstlineno)]
    errors = [(each.code, each.message) for each in found if each.code != UNVERIFIED]
    is_unverified = any(each.code == UNVERIFIED for each in found)
    return MISMATCH if errors else UNKNOWN if is_unverified else FITS, errors


@pytest.mark.parametrize("row", range(len(edges.EDGES)), ids=[f"{a} -> {b}" for a, b, _ in edges.EDGES])
def test_an_edge_gets_its_verdict_from_both(row, table, findings):
    case, expected = getattr(table, f"case_{row}"), edges.EDGES[row][2]
    verdict, error = at_build(case)
    assert verdict == expected
    assert by_mypy(case, "table.py", findings) == (expected, [error] if error else [])


def test_the_programs_have_no_other_errors(findings):
    generated = [each for each in findings if not each.file.startswith(("cases/", "wrong_list.py"))]
    assert [each for each in generated if not each.code.startswith("typedflow-")] == []


def test_random_pipelines_get_the_same_verdicts(findings):
    program = random_chains.program()
    module, verdicts = load("plugin_random_chains", program), Counter()
    for seed in range(random_chains.COUNT):
        case = getattr(module, f"case_{seed}")
        text = program.splitlines()[case.__code__.co_firstlineno - 1]
        verdict, error = at_build(case)
        static_verdict, errors = by_mypy(case, "random_chains.py", findings)
        assert static_verdict == verdict, text
        assert error is None or error in errors, text
        verdicts.update([verdict, *([error[0]] if error else [])])
    # Agreement means little unless each verdict comes up.
    assert min(verdicts[FITS], verdicts[MISMATCH]) > 100
    assert verdicts[UNKNOWN] > 5
    assert min(verdicts[f"typedflow-{code}"] for code in ("normalized", "unit", "columns")) > 0


def test_the_random_pipelines_use_every_stage():
    program = random_chains.program()
    classes = [name for name in stages.__all__ if isinstance(getattr(stages, name), type)]
    assert [name for name in classes if not re.search(rf"\b{name}\(", program)] == []
