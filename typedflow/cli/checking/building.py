"""Checks by building, and on request by running: a named stage, a pipeline config or a data spec."""

import re
import tokenize
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from typedflow.analysis.findings import (
    BUILD_WARNING,
    CONFIG,
    RUN,
    RUN_WARNING,
    TARGET,
    UNVERIFIED,
    Finding,
)
from typedflow.cli.importing import BuildError, Named, file_of
from typedflow.cli.targets import ConfigFile, built
from typedflow.core.stage import Stage, trace_of
from typedflow.pictures.labels import printable
from typedflow.schema.errors import TypedflowError, TypedflowWarning, WiringError
from typedflow.support.tracebacks import is_installed
from typedflow.verification import Remark, VerificationError, verify


def build_findings(
    target: ConfigFile | Named, modules: Sequence[str], sizes: Mapping[str, int] | None
) -> list[Finding]:
    findings: list[Finding] = []
    file, line = target.path, None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", TypedflowWarning)
        try:
            with built(target, modules) as stage:
                if isinstance(target, Named):
                    file = file_of(target)
                    line = _line_of(target.name, file)
                if stage is not None:
                    findings += _edge_findings(stage)
                    findings += [] if sizes is None else _run_findings(stage, sizes)
        except BuildError as failure:
            findings.append(Finding(_code(failure.error, TARGET), failure.reason, failure.file, failure.line))
        except TypedflowError as error:
            code = _code(error, TARGET if isinstance(target, Named) else CONFIG)
            message = str(error).removeprefix(f"{file}: ")
            at = re.match(r"line (\d+)", message)
            findings.append(Finding(code, message, file, int(at[1]) if at else line))
    findings += dict.fromkeys(_warning_findings(caught))
    return [each if each.file else replace(each, file=file, line=line) for each in findings]


def _edge_findings(stage: Stage[Any, Any]) -> Iterator[Finding]:
    for place in trace_of(stage).walk():
        edge = place.edge
        if place.unverified:
            first, *others = place.unverified
            where = f"{edge.source} -> {edge.path}" if edge.path else f"{edge.target} -> output"
            yield Finding(UNVERIFIED, "\n".join(map(printable, [f"{where}: not verified: {first}", *others])))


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


def _code(error: BaseException, otherwise: str) -> str:
    return error.code if isinstance(error, WiringError) else otherwise


def _line_of(name: str, file: Path | None) -> int | None:
    """Where a module last binds a name, since a built stage no longer knows the lines of its edges."""
    if file is None or file.suffix != ".py" or not file.is_file():
        return None
    binding = re.compile(rf"(def |class )?{re.escape(name.partition('.')[0])}\s*[:=(]")
    with tokenize.open(file) as lines:
        return max((number for number, line in enumerate(lines, 1) if binding.match(line)), default=None)
