"""Checks by building, and on request by running: a named stage, a pipeline config or a data spec."""

import ast
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from typedflow.analysis.build_faults import config_fault, unverified_edges
from typedflow.analysis.findings import (
    BUILD_WARNING,
    RUN,
    RUN_WARNING,
    TARGET,
    UNVERIFIED,
    Finding,
)
from typedflow.cli.importing import BuildError, NamedStage, file_of
from typedflow.cli.targets import ConfigFile, built_pipeline
from typedflow.core.stage import Stage, trace_of
from typedflow.schema.errors import TypedflowError, TypedflowWarning, WiringError
from typedflow.support.tracebacks import is_installed
from typedflow.verification import Remark, VerificationError, verify


def build_findings(
    target: ConfigFile | NamedStage, modules: Sequence[str], sizes: Mapping[str, int] | None
) -> tuple[list[Finding], bool]:
    """The findings, and whether a pipeline was run."""
    findings: list[Finding] = []
    file, line, was_run = target.path, None, False
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", TypedflowWarning)
        try:
            with built_pipeline(target, modules) as stage:
                if isinstance(target, NamedStage):
                    file = file_of(target)
                    line = _line_of(target.name, file)
                if stage is not None:
                    findings += _edge_findings(stage, target)
                if stage is not None and sizes is not None:
                    findings += _run_findings(stage, sizes)
                    was_run = True
        except BuildError as failure:
            findings.append(Finding(_code(failure.error), failure.reason, failure.file, failure.line))
        except TypedflowError as error:
            if isinstance(target, ConfigFile):
                findings.append(config_fault(error).finding(target.path))
            else:
                findings.append(Finding(_code(error), str(error)))
    findings += dict.fromkeys(_warning_findings(caught))
    return [each if each.file else replace(each, file=file, line=line) for each in findings], was_run


def _edge_findings(stage: Stage[Any, Any], target: ConfigFile | NamedStage) -> list[Finding]:
    if isinstance(target, NamedStage):
        return [Finding(each.code, each.message) for each in unverified_edges(trace_of(stage))]
    from typedflow.aero import AeroMultistagePipeline

    assert isinstance(stage, AeroMultistagePipeline)
    return [each.finding(target.path) for each in unverified_edges(trace_of(stage), stage._blame_at)]


def _run_findings(stage: Stage[Any, Any], sizes: Mapping[str, int]) -> list[Finding]:
    def finding(code: str, remark: Remark) -> Finding:
        return Finding(code, remark.reason, remark.file, remark.line)

    try:
        report = verify(stage, sizes)
    except VerificationError as error:
        return [finding(RUN, error.remark)]
    except SystemExit as error:
        return [Finding(RUN, f"a stage ended the program with {error!r}")]
    return [
        *(finding(UNVERIFIED, each) for each in report.unverified),
        *(finding(RUN_WARNING, each) for each in report.warnings),
    ]


def _warning_findings(caught: list[warnings.WarningMessage]) -> Iterator[Finding]:
    for each in caught:
        if not issubclass(each.category, TypedflowWarning):
            warnings.showwarning(each.message, each.category, each.filename, each.lineno)
            continue
        file = Path(each.filename)
        place = (None, None) if is_installed(file) or not file.is_file() else (file, each.lineno)
        yield Finding(BUILD_WARNING, str(each.message), *place)


def _code(error: BaseException) -> str:
    return error.code if isinstance(error, WiringError) else TARGET


def _line_of(name: str, file: Path | None) -> int | None:
    """Where a module last binds a name, since a built stage no longer knows the lines of its edges."""
    if file is None or file.suffix != ".py" or not file.is_file():
        return None
    bindings = _bindings(ast.parse(file.read_bytes()))
    return max((line for bound, line in bindings if bound == name.partition(".")[0]), default=None)


def _bindings(module: ast.Module) -> Iterator[tuple[str, int]]:
    pending: list[ast.AST] = [*module.body]
    while pending:
        match node := pending.pop():
            case ast.FunctionDef() | ast.ClassDef():
                yield node.name, node.lineno
            case ast.Name(ctx=ast.Store()):
                yield node.id, node.lineno
            case ast.alias():
                yield node.asname or node.name, node.lineno
            case ast.If(test=ast.Compare(left=ast.Name(id="__name__"))):
                # An import does not run that branch.
                pending += node.orelse
            case ast.AsyncFunctionDef() | ast.comprehension():
                pass
            case _:
                pending += ast.iter_child_nodes(node)
