"""The files and functions that mypy was told to pass over, and so has not checked although it is silent."""

import ast
import re
import tokenize
from collections.abc import Container, Iterator
from pathlib import Path

from mypy.build import PRI_INDIRECT, BuildResult
from mypy.config_parser import parse_mypy_comments
from mypy.modulefinder import BuildSource
from mypy.options import Options
from mypy.util import get_mypy_comments

from typedflow.analysis.findings import IGNORABLE, UNVERIFIED, Finding
from typedflow.support.tracebacks import is_installed

_PACKAGE = "typedflow"
# Without these, every stage or array is `Any`.
_NEEDED = (_PACKAGE, "jaxtyping", "torch", "numpy")
_IGNORES_FILE = re.compile(r"#\s*type:\s*ignore")


def unchecked_parts(
    sources: list[BuildSource], result: BuildResult, needed: Container[str] | None
) -> Iterator[Finding]:
    """`needed` has the modules that mypy must read. None stands for all."""
    skipped, named = _skipped_imports(result, needed), {Path(each.path or "").resolve() for each in sources}
    for source in sources:
        file, state = Path(source.path or ""), result.graph.get(source.module)
        if state is None or not file.is_file():
            continue
        with tokenize.open(file) as lines:
            text = lines.read()
        # A module that comes from the cache has not had its own comments applied.
        options = result.manager.options.clone_for_module(source.module)
        options = options.apply_changes(parse_mypy_comments(get_mypy_comments(text), options)[0])
        for line, reason in _passed_over(text, options):
            yield _not_checked(reason, file, line)
        if module := skipped.get(source.module):
            reason = f"mypy does not read {module}, which it needs. See follow_imports in mypy's config"
            yield _not_checked(reason, file)
        code = file.with_suffix(".py")
        if code.resolve() not in named and code.is_file() and _PACKAGE.encode() in code.read_bytes():
            yield _not_checked(f"mypy reads {file.name} in its place", code)


def _not_checked(reason: str, file: Path, line: int = 1) -> Finding:
    return Finding(UNVERIFIED, f"not checked: {reason}", file, line)


def _passed_over(text: str, options: Options) -> Iterator[tuple[int, str]]:
    if options.ignore_errors:
        yield 1, "ignore_errors is set for this file"
        return
    disabled = {each.code for each in options.disabled_error_codes if each.category == _PACKAGE}
    if codes := sorted(disabled.difference(IGNORABLE)):
        yield 1, f"disable_error_code switches off {', '.join(codes)} for this file"
    try:
        tree = ast.parse(text)
    except SyntaxError:  # It is written for a later Python.
        return
    first = min(
        (
            each.lineno
            for statement in tree.body[:1]
            for each in ast.walk(statement)
            if isinstance(each, ast.stmt | ast.expr)
        ),
        default=1,
    )
    for number, line in enumerate(text.split("\n")[: first - 1], 1):
        if _IGNORES_FILE.match(line.strip()):
            yield number, "a `type: ignore` before the first statement makes mypy skip the whole file"
    ours = {
        alias.asname or alias.name.partition(".")[0]
        for node in ast.walk(tree)
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
        if (getattr(node, "module", None) or alias.name).partition(".")[0] == _PACKAGE
    }
    for function in ast.walk(tree):
        if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef) and _builds_pipeline(function, ours):
            if any(ast.unparse(each).endswith("no_type_check") for each in function.decorator_list):
                yield function.lineno, f"@no_type_check makes mypy skip {function.name}"
            elif not options.check_untyped_defs and not _is_annotated(function):
                yield function.lineno, f"mypy skips {function.name}. Annotate it, or set check_untyped_defs"


def _is_annotated(function: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    arguments = (each for each in ast.walk(function.args) if isinstance(each, ast.arg))
    return function.returns is not None or any(each.annotation for each in arguments)


def _builds_pipeline(function: ast.AST, ours: set[str]) -> bool:
    """Whether it calls one of typedflow's names, or has a `>>` that can hardly shift bits."""
    for node in ast.walk(function):
        match node:
            case ast.BinOp(op=ast.RShift(), right=right) if isinstance(right, ast.Call) or (
                ours and not isinstance(right, ast.Constant)
            ):
                return True
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(value=ast.Name(id=name))) if name in ours:
                return True
    return False


def _skipped_imports(result: BuildResult, needed: Container[str] | None) -> dict[str, str]:
    """For each module of the project, a needed one that it imports, directly or not, and that mypy skips."""
    manager = result.manager

    def is_ours(module: str, path: object) -> bool:
        in_project = isinstance(path, str) and not is_installed(Path(path).absolute())
        return in_project or module.partition(".")[0] == _PACKAGE

    states = {name: state for name, state in result.graph.items() if is_ours(name, state.path)}
    skipped = {
        name: module
        for name, state in states.items()
        for module in state.suppressed
        if (needed is None or module in needed) and state.priorities.get(module) != PRI_INDIRECT
        if module.partition(".")[0] in _NEEDED
        or is_ours(module, manager.find_module_cache.find_module(module))
    }
    while more := {
        name: skipped[module]
        for name, state in states.items()
        for module in state.dependencies
        if module in skipped and name not in skipped
    }:
        skipped |= more
    return skipped
