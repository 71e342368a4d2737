"""Checks by building: a named stage, a pipeline config or a data spec."""

import re
import tokenize
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from typedflow.cli.checking.findings import CONFIG, TARGET, UNVERIFIED, Finding
from typedflow.cli.importing import BuildError, Named, file_of
from typedflow.cli.targets import ConfigFile, built
from typedflow.core.stage import Stage, trace_of
from typedflow.pictures.labels import printable
from typedflow.schema.errors import TypedflowError, WiringError


def build_findings(target: ConfigFile | Named) -> list[Finding]:
    return _named_findings(target) if isinstance(target, Named) else _config_findings(target)


def _named_findings(target: Named) -> list[Finding]:
    file = target.module if isinstance(target.module, Path) else None
    try:
        with built(target) as stage:
            file = file_of(target)
            return list(_unverified(stage, file, _line_of(target.name, file)))
    except BuildError as failure:
        return [Finding(_code(failure.error, TARGET), failure.reason, failure.file or file, failure.line)]
    except TypedflowError as error:
        return [Finding(_code(error, TARGET), str(error), file)]


def _config_findings(target: ConfigFile) -> list[Finding]:
    from typedflow.aero.config import AeroConfig, load_config_or_spec

    try:
        if not isinstance(load_config_or_spec(target.path), AeroConfig):
            return []
        with built(target) as stage:
            return list(_unverified(stage, target.path, None))
    except TypedflowError as error:
        message = str(error).removeprefix(f"{target.path}: ")
        line = re.match(r"line (\d+)", message)
        return [Finding(_code(error, CONFIG), message, target.path, int(line[1]) if line else None)]


def _unverified(stage: Stage[Any, Any], file: Path | None, line: int | None) -> Iterator[Finding]:
    for place in trace_of(stage).walk():
        if place.unverified:
            edge, (first, *others) = place.edge, place.unverified
            where = f"{edge.source} -> {edge.path}" if edge.path else f"{edge.target} -> output"
            message = "\n".join(map(printable, [f"{where}: not verified: {first}", *others]))
            yield Finding(UNVERIFIED, message, file, line)


def _code(error: BaseException, otherwise: str) -> str:
    return error.code if isinstance(error, WiringError) else otherwise


def _line_of(name: str, file: Path | None) -> int | None:
    """Where a module last binds a name, since a built stage no longer knows the lines of its edges."""
    if file is None or file.suffix != ".py" or not file.is_file():
        return None
    binding = re.compile(rf"(def |class )?{re.escape(name.partition('.')[0])}\s*[:=(]")
    with tokenize.open(file) as lines:
        return max((number for number, line in enumerate(lines, 1) if binding.match(line)), default=None)
