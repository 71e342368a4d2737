"""What each name of a module refers to, read from its syntax alone. It errs towards too many references."""

import ast
import re
import warnings
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

_DOTTED = re.compile(r"[^\W\d]\w*(?:\.[^\W\d]\w*)*")
_TYPE_COMMENT = re.compile(rb"#\s*type:(?!\s*ignore)(.*)")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")


@dataclass
class Interface:
    """Names are dotted, as in "nn.Linear", and are looked up in the module."""

    # Each module that an import statement may mean.
    imports: list[str] = field(default_factory=list)
    # The modules of `from module import *`.
    stars: list[str] = field(default_factory=list)
    # What a name is a second name of, as "module:name"; the module itself is "module:".
    aliases: dict[str, list[str]] = field(default_factory=dict)
    # The names that the type of each definition depends on.
    definitions: dict[str, list[str]] = field(default_factory=dict)
    # The names that count whichever definition is used.
    always: list[str] = field(default_factory=list)
    checksum: int = 0


def interface_of(source: bytes, module: str, is_package: bool, is_checked: bool) -> Interface:
    """Every name counts in a module that is checked, and in a library only what others can see of it."""
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(source)
    interface = Interface(checksum=zlib.crc32(source))
    package = module if is_package else module.rpartition(".")[0]
    for statement in _statements(tree.body, into_definitions=True):
        _read_import(statement, package, interface)
    for statement in _statements(tree.body, into_definitions=is_checked):
        if isinstance(statement, ast.Assign) and (original := _dotted(statement.value)):
            for name in _bound_by(statement):
                interface.aliases.setdefault(name, []).append(f"{module}:{original}")
        if not is_checked and (bound := _bound_by(statement)):
            names = _names_in(_visible_parts(statement))
            for name in bound:
                interface.definitions.setdefault(name, []).extend(names)
    comments = b" ".join(_TYPE_COMMENT.findall(source)).decode(errors="replace")
    interface.always = _DOTTED.findall(comments)
    if is_checked:
        interface.always += [*interface.aliases, *_names_in([tree])]
    return interface


def _statements(block: Iterable[ast.AST], into_definitions: bool) -> Iterator[ast.AST]:
    for statement in block:
        yield statement
        if into_definitions or not isinstance(statement, (*_FUNCTIONS, ast.ClassDef)):
            for name in _BLOCKS:
                if inner := getattr(statement, name, None):
                    yield from _statements(inner, into_definitions)


def _read_import(statement: ast.AST, package: str, interface: Interface) -> None:
    if isinstance(statement, ast.Import):
        for each in statement.names:
            interface.imports.append(each.name)
            module = each.name if each.asname else each.name.partition(".")[0]
            interface.aliases.setdefault(each.asname or module, []).append(f"{module}:")
    elif isinstance(statement, ast.ImportFrom):
        above = package.rsplit(".", statement.level - 1)[0] if statement.level else ""
        module = ".".join(filter(None, [above, statement.module]))
        interface.imports.append(module)
        for each in statement.names:
            if each.name == "*":
                interface.stars.append(module)
            else:
                interface.imports.append(f"{module}.{each.name}")
                interface.aliases.setdefault(each.asname or each.name, []).append(f"{module}:{each.name}")


def _bound_by(statement: ast.AST) -> list[str]:
    if isinstance(statement, (*_FUNCTIONS, ast.ClassDef)):
        return [statement.name]
    return [
        node.id
        for part in _header(statement)
        for node in ast.walk(part)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    ]


def _header(statement: ast.AST) -> Iterator[ast.AST]:
    """A statement's parts, without the statements in it."""
    for name, value in ast.iter_fields(statement):
        if name not in _BLOCKS:
            parts = value if isinstance(value, list) else [value]
            yield from (part for part in parts if isinstance(part, ast.AST))


def _visible_parts(statement: ast.AST) -> Iterator[ast.AST]:
    """A function's body shows in a type only where mypy infers an attribute from it."""
    yield from _header(statement)
    if isinstance(statement, ast.ClassDef):
        for member in _statements(statement.body, into_definitions=False):
            if isinstance(member, _FUNCTIONS) and _shapes_instance(member):
                yield member
            elif not _is_docstring(member):
                yield from _visible_parts(member)


def _shapes_instance(method: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    # The plugin reads the types that a constructor passes on.
    if method.name == "__init__":
        return True
    own = [each.arg for each in (*method.args.posonlyargs, *method.args.args)][:1]
    assignments = (ast.Assign, ast.AnnAssign, ast.For, ast.With)
    return any(
        isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and _dotted(node.value) in own
        for statement in _statements(method.body, into_definitions=False)
        if isinstance(statement, assignments)
        for part in _header(statement)
        for node in ast.walk(part)
    )


def _names_in(parts: Iterable[ast.AST]) -> list[str]:
    names: dict[str, None] = {}
    waiting = list(parts)
    while waiting:
        node = waiting.pop()
        if name := _dotted(node):
            names[name] = None
        elif isinstance(node, ast.Constant):
            # Any text may be a quoted annotation.
            names.update(dict.fromkeys(_DOTTED.findall(node.value) if isinstance(node.value, str) else ()))
        elif not _is_docstring(node):
            waiting += ast.iter_child_nodes(node)
    return list(names)


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _dotted(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute) and (owner := _dotted(node.value)):
        return f"{owner}.{node.attr}"
    return None
