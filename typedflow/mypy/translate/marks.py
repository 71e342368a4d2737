"""The marks in `Annotated[..., Unit("Pa")]`.

mypy's syntax tree keeps only their place, or nothing at all. So they are read from Python's own syntax tree
of the module, and found again by the position of the type that mypy analyzes.
"""

import ast
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TypeAlias

from mypy import nodes
from mypy.constant_fold import constant_fold_expr
from mypy.semanal import SemanticAnalyzer
from mypy.server.trigger import make_trigger
from mypy.types import LiteralType, UnboundType, get_proper_type

from typedflow.mypy.internals import add_hidden_global
from typedflow.mypy.memory import codec
from typedflow.mypy.versions import warn
from typedflow.schema.errors import TypedflowError
from typedflow.schema.marks import MARKS
from typedflow.schema.nodes import Unknown

MARK_CLASSES: dict[str, Callable[..., object]] = {f"{cls.__module__}.{cls.__name__}": cls for cls in MARKS}

# A line, a column, and the name that is written there.
_Position: TypeAlias = tuple[int, int, str]
_Notes: TypeAlias = list[ast.expr]


class WrittenNotes:
    """What follows the type in each `Annotated[...]` of one module."""

    def __init__(self, source: bytes, path: str) -> None:
        self._unquoted: dict[_Position, _Notes] = {}
        # mypy puts all that is in one string at the string's position, so these go by their order.
        self._quoted: dict[_Position, list[_Notes]] = {}
        self._met: dict[_Position, list[UnboundType]] = {}
        # Outside annotations, as in an alias, mypy drops `Annotated` unseen. These go by the type inside it.
        self.dropped: dict[_Position, _Notes] = {}
        if b"Annotated" not in source:
            return
        if (tree := _parsed(source)) is None:
            warn(f"the marks in {path} are not checked: the Python that runs mypy cannot parse that file.")
        else:
            self._lines = source.splitlines()
            imports = (each for each in ast.walk(tree) if isinstance(each, ast.alias))
            self._spellings = {"Annotated", *(each.asname for each in imports if each.name == "Annotated")}
            self._read(tree, None)

    def of(self, annotated: UnboundType) -> _Notes:
        if notes := self._unquoted.get((annotated.end_line or 0, annotated.column, annotated.name)):
            return notes
        position = annotated.line, annotated.column, annotated.name
        if not (candidates := self._quoted.get(position)):
            return []
        met = self._met.setdefault(position, [])
        if all(each is not annotated for each in met):
            met.append(annotated)
        return candidates[[each is annotated for each in met].index(True) % len(candidates)]

    def around(self, inner: UnboundType) -> _Notes:
        return self.dropped.get((inner.line, inner.column, inner.name), [])

    def _read(self, node: ast.AST, start: int | None, string: ast.Constant | None = None) -> None:
        """`start` is the line where the enclosing annotation starts, which older parsers give its parts."""
        if isinstance(node, ast.Constant):
            if isinstance(node.value, str) and any(f"{each}[" in node.value for each in self._spellings):
                self._read(_parsed(f"({node.value})") or ast.Pass(), start, string or node)
            return
        if parts := self._parts(node):
            assert isinstance(node, ast.Subscript)
            name, (first, *notes) = ast.unparse(node.value), parts
            if string:
                for position in self._positions(string, name, {string.lineno, start or string.lineno}):
                    self._quoted.setdefault(position, []).append(notes)
            elif start:
                self._unquoted.update(
                    dict.fromkeys(self._positions(node, name, {node.end_lineno or 0}), notes)
                )
            else:
                for position in self._heads(first):
                    self.dropped[position] = [*notes, *self.dropped.get(position, ())]
        for child in ast.iter_child_nodes(node):
            if child is getattr(node, "annotation", None):
                self._read(child, getattr(node, "lineno", None))
            else:
                self._read(
                    child,
                    getattr(child, "lineno", None) if child is getattr(node, "returns", None) else start,
                    string,
                )

    def _parts(self, node: ast.AST) -> list[ast.expr]:
        """The type and the notes, if it is an `Annotated[...]`."""
        match node:
            case ast.Subscript(
                ast.Name(id=name) | ast.Attribute(attr=name), ast.Tuple(elts=[_, _, *_] as parts)
            ):
                return parts if name in self._spellings else []
        return []

    def _heads(self, node: ast.expr, string: ast.expr | None = None) -> Iterator[_Position]:
        """Where mypy will meet the outermost name of a type, or of each member of a union."""
        match node:
            case ast.BinOp():
                yield from (*self._heads(node.left, string), *self._heads(node.right, string))
            case ast.Constant(value=str(text)):
                for statement in getattr(_parsed(f"({text})"), "body", ()):
                    yield from self._heads(statement.value, string or node)
            case ast.Subscript() if string is None and (parts := self._parts(node)):
                yield from self._heads(parts[0])
            case ast.Subscript(value=ast.Name() | ast.Attribute() as name) | (
                ast.Name() | ast.Attribute() as name
            ):
                yield from self._positions(string or name, ast.unparse(name), {(string or name).lineno})

    def _positions(self, node: ast.expr, name: str, lines: set[int]) -> set[_Position]:
        # Python counts bytes. By its parser and version, mypy takes the extra ones off never, once or twice.
        extra = node.col_offset - len(
            self._lines[node.lineno - 1][: node.col_offset].decode(errors="replace")
        )
        return {(line, max(node.col_offset - times * extra, 0), name) for line in lines for times in range(3)}


def _parsed(source: str | bytes) -> ast.Module | None:
    with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        return ast.parse(source)
    return None


def marks_among(notes: _Notes, at: nodes.Context, semanal: SemanticAnalyzer) -> list[object]:
    """The notes that are marks, with an `Unknown` for each that cannot be read."""
    marks: list[object] = []
    for note in notes:
        call = note if isinstance(note, ast.Call) else ast.Call(note, [], [])
        node = _named(call.func, at, semanal)
        if isinstance(node, nodes.TypeInfo) and any(base.fullname in MARK_CLASSES for base in node.mro):
            values = [_value(each, at, semanal) for each in call.args]
            keywords = {str(each.arg): _value(each.value, at, semanal) for each in call.keywords}
            marks.append(_mark(node.fullname, values, keywords))
        elif isinstance(node, nodes.Var):
            marks += marks_named(node.fullname, semanal)
    return marks


def _named(name: ast.expr, at: nodes.Context, semanal: SemanticAnalyzer) -> nodes.SymbolNode | None:
    if not isinstance(name, ast.Name | ast.Attribute):
        return None
    symbol = semanal.lookup_qualified(ast.unparse(name), at, suppress_errors=True)
    node = symbol.node if symbol else None
    may_come = node is None and semanal.is_incomplete_namespace(semanal.cur_mod_id)
    if (may_come or isinstance(node, nodes.PlaceholderNode)) and not semanal.final_iteration:
        semanal.record_incomplete_ref()
    return node


def _value(argument: ast.expr, at: nodes.Context, semanal: SemanticAnalyzer) -> object:
    """`...` for one that is neither a literal nor `Final`."""
    if isinstance(argument, ast.Constant):
        return argument.value
    node = _named(argument, at, semanal)
    if not isinstance(node, nodes.Var) or node.final_value is None:
        return ...
    semanal.add_plugin_dependency(make_trigger(node.fullname))
    return node.final_value


def _mark(cls: str, values: Sequence[object], keywords: Mapping[str, object]) -> object:
    name = cls.rpartition(".")[2]
    if cls in MARK_CLASSES and ... not in (*values, *keywords.values()):
        with suppress(TypeError, TypedflowError):
            return MARK_CLASSES[cls](*values, **keywords)
    return Unknown(f"an argument of its mark {name} is not a literal. Write it out, or declare it `Final`")


def keep_constant(name: str, call: nodes.CallExpr, semanal: SemanticAnalyzer) -> None:
    """For `PASCAL = Unit("Pa")`."""
    folded = (constant_fold_expr(each, semanal.cur_mod_id) for each in call.args)
    given = list(zip(call.arg_names, (... if each is None else each for each in folded), strict=True))
    values, keywords = [value for key, value in given if not key], {key: value for key, value in given if key}
    if isinstance(call.callee, nodes.RefExpr):
        keep_marks(name, [_mark(call.callee.fullname, values, keywords)], semanal)


def keep_marks(name: str, marks: Iterable[object], semanal: SemanticAnalyzer) -> None:
    """Let a name of the module stand for marks, in other modules too."""
    if semanal.type is None and not semanal.function_stack:
        text = LiteralType(codec.encode(tuple(marks)), semanal.named_type("builtins.str"))
        add_hidden_global(semanal.cur_mod_node, hidden_name(name), text)


def hidden_name(name: str) -> str:
    return f"{name} typedflow marks"


def marks_named(fullname: str, semanal: SemanticAnalyzer) -> tuple[object, ...]:
    module, _, name = fullname.rpartition(".")
    symbol = semanal.modules[module].names.get(hidden_name(name)) if module in semanal.modules else None
    text = get_proper_type(symbol.type) if symbol else None
    if not isinstance(text, LiteralType):
        return ()
    semanal.add_plugin_dependency(make_trigger(hidden_name(fullname)))
    marks: tuple[object, ...] = codec.decode(str(text.value))
    return marks
