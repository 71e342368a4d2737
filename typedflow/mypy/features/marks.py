"""`Annotated[..., Unit("Pa")]` stays the plain type for mypy, with its marks in a tag."""

from collections.abc import Callable, Sequence
from pathlib import Path

from mypy import nodes, types
from mypy.plugin import AnalyzeTypeContext, DynamicClassDefContext
from mypy.semanal import SemanticAnalyzer
from mypy.typeanal import TypeAnalyser
from mypy.types import Type, get_proper_type

from typedflow.mypy import names
from typedflow.mypy.memory.tags import guarded, marks_on, with_marks
from typedflow.mypy.translate.marks import WrittenNotes, keep_constant, keep_marks, marks_among, marks_named
from typedflow.schema.nodes import TUPLE


class MarkReader:
    def __init__(self) -> None:
        # mypy has one for a whole run, and shows it only to a hook.
        self._semanal: SemanticAnalyzer | None = None
        self._modules: dict[str, tuple[object, WrittenNotes]] = {}

    def needs_every_name(self) -> bool:
        """Whether any name in the module at hand may stand in an `Annotated` that mypy has dropped."""
        if self._semanal is None:
            return True
        # It has these only while it works on a module, and not while mypy checks types.
        is_at_work = hasattr(self._semanal, "cur_mod_node") and hasattr(self._semanal, "options")
        return is_at_work and bool(self._notes(self._semanal).dropped)

    def analyze(
        self, fullname: str, unmarked: Callable[[AnalyzeTypeContext], Type], ctx: AnalyzeTypeContext
    ) -> Type:
        semanal = ctx.api.api if isinstance(ctx.api, TypeAnalyser) else None
        if not isinstance(semanal, SemanticAnalyzer):
            return unmarked(ctx)
        self._semanal, written = semanal, self._notes(semanal)
        notes = written.of(ctx.type) if fullname in types.ANNOTATED_TYPE_NAMES else []
        marks = [
            *marks_named(fullname, semanal),
            *marks_among([*notes, *written.around(ctx.type)], ctx.type, semanal),
        ]
        typ = unmarked(ctx)
        if marks and isinstance(get_proper_type(typ), types.TypeVarType):
            _keep_for_alias(marks, semanal)
        return _marked(typ, marks, semanal) if marks else typ

    def _notes(self, semanal: SemanticAnalyzer) -> WrittenNotes:
        tree = semanal.cur_mod_node
        known = self._modules.get(tree.fullname)
        if known is None or known[0] is not tree.defs:
            known = self._modules[tree.fullname] = tree.defs, WrittenNotes(_source(tree, semanal), tree.path)
        return known[1]


def _source(tree: nodes.MypyFile, semanal: SemanticAnalyzer) -> bytes:
    """Nothing for a module that can have no marks."""
    if tree.fullname.startswith(names.LIBRARIES) or semanal.is_typeshed_stub_file:
        return b""
    shadows = {Path(file).resolve(): shadow for file, shadow in semanal.options.shadow_file or ()}
    is_installed = "site-packages" in tree.path
    path = Path(tree.path if is_installed else shadows.get(Path(tree.path).resolve(), tree.path))
    source = path.read_bytes() if path.is_file() else b""
    return b"" if is_installed and b"typedflow" not in source else source


def _keep_for_alias(marks: Sequence[object], semanal: SemanticAnalyzer) -> None:
    """A type variable can have no tag, so `InPascal = Annotated[T, Unit("Pa")]` adds its marks where used."""
    match statement := semanal.statement:
        case nodes.AssignmentStmt(lvalues=[nodes.NameExpr(name=name)]):
            value = statement.rvalue
        case nodes.TypeAliasStmt(name=nodes.NameExpr(name=name)):
            value = statement.value.expr()
        case _:
            return
    match value:
        case nodes.IndexExpr(
            base=nodes.NameExpr(name="Annotated") | nodes.MemberExpr(name="Annotated"),
            index=nodes.TupleExpr(items=[nodes.NameExpr(), *_]),
        ):
            keep_marks(name, marks, semanal)


def _marked(typ: Type, marks: Sequence[object], semanal: SemanticAnalyzer) -> Type:
    def inner(part: Type) -> Type:
        return _marked(part, marks, semanal)

    def member(part: Type) -> Type:
        """A mark on a tuple or a record is for its arrays, and not for a number beside them."""
        is_scalar = isinstance(part, types.Instance) and part.type.module_name == "builtins" and not part.args
        return part if is_scalar else inner(part)

    if isinstance(typ, types.RequiredType):
        return types.RequiredType(inner(typ.item), required=typ.required)
    if isinstance(typ, types.ReadOnlyType):
        return types.ReadOnlyType(inner(typ.item))
    if isinstance(typ, types.TypeAliasType) and typ.is_recursive:
        return typ
    match proper := get_proper_type(typ):
        case types.UnionType():
            return types.UnionType(list(map(inner, proper.items)), typ.line)
        case types.TupleType() if proper.partial_fallback.type.fullname == TUPLE.name:
            return proper.copy_modified(items=list(map(member, proper.items)))
        case types.TypedDictType():
            return proper.copy_modified(item_types=list(map(member, proper.items.values())))
        case types.Instance():
            instance = with_marks(proper, (*marks_on(proper), *marks), semanal.named_type("builtins.str"))
            return guarded(instance, semanal.lookup_fully_qualified_or_none(names.COPIED))
    return typ


def read_constant(ctx: DynamicClassDefContext) -> None:
    if isinstance(ctx.api, SemanticAnalyzer):
        keep_constant(ctx.name, ctx.call, ctx.api)
