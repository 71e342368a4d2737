"""Where the plugin reaches past mypy's hooks and changes mypy's own state."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from mypy import errorcodes, nodes, types
from mypy.checker import TypeChecker
from mypy.errorcodes import ErrorCode
from mypy.errors import ErrorInfo, Errors, ErrorWatcher
from mypy.modulefinder import get_search_dirs, mypy_path
from mypy.nodes import IndexExpr, MypyFile, StrExpr, SymbolTableNode, TupleExpr, TypeInfo, TypeVarLikeExpr
from mypy.options import Options
from mypy.plugin import AnalyzeTypeContext, ClassDefContext
from mypy.semanal import SemanticAnalyzer
from mypy.server.subexpr import get_subexpressions
from mypy.typeanal import TypeAnalyser
from mypy.types import TypedDictType, UnboundType, UnionType

from typedflow.mypy.statements import PlacedStatement, statements
from typedflow.mypy.versions import supported_range, warn, warn_if_unsupported

SHADOWED = "jaxtyping._indirection"
_SHADOW = Path(__file__).with_name("shadow.pyi")
_ORIGINAL = "_indirection.py"
# dmypy 2.5 crashes on this module of PyVista 0.49, and so would in each project that imports typedflow.aero.
_FATAL_TO_THE_DAEMON = "pyvista/core/filters/data_object.py"


def shadow_modules(options: Options) -> None:
    """Shadow each copy that mypy could find; it may be checking another environment than its own."""
    on_path, site_packages = get_search_dirs(options.python_executable)
    folders = dict.fromkeys(map(Path, [*mypy_path(), *options.mypy_path, *on_path, *site_packages]))
    shadows = {f"jaxtyping/{_ORIGINAL}": _SHADOW}
    if options.fine_grained_incremental or options.cache_fine_grained:
        shadows[_FATAL_TO_THE_DAEMON] = _SHADOW.with_name("untyped.pyi")
    pairs = [(folder / original, shadow) for folder in folders for original, shadow in shadows.items()]
    options.shadow_file = [
        *(options.shadow_file or ()),
        *([str(original), str(shadow)] for original, shadow in pairs if original.is_file()),
    ]
    found = [folder for folder in folders if (folder / "jaxtyping" / "__init__.py").is_file()]
    for metadata in found[0].glob("jaxtyping-*.dist-info") if found else ():
        warn_if_unsupported("jaxtyping", metadata.stem.removeprefix("jaxtyping-"))


def warn_if_not_shadowed(package: MypyFile, options: Options) -> None:
    """Say so if the jaxtyping that mypy has found is not a shadowed one."""
    original = Path(package.path).with_name(_ORIGINAL).resolve()
    if all(Path(source).resolve() != original for source, _ in options.shadow_file or ()):
        warn(
            f"dtypes and shapes are not checked, because the plugin cannot read {package.path}. "
            f'Install "{supported_range("jaxtyping")}" in the environment that mypy checks.'
        )


# mypy has no hook for a class body, an assignment or a return, so a call that has one is put beside them: a
# probe. These name the functions that probes call. No real function can have such a name.
CLASS_PROBE = "typedflow class"
DECLARED_PROBE = "typedflow declared"
SHARED_PROBE = "typedflow shared"
OPERAND_PROBE = "typedflow operand"


def probe_class(ctx: ClassDefContext) -> None:
    body = ctx.cls.defs.body
    if CLASS_PROBE not in map(_name_of, body):
        body.append(_probe(CLASS_PROBE, ctx.cls, ctx.api.named_type("builtins.function")))


def probe_annotation(ctx: AnalyzeTypeContext) -> None:
    """An annotation names a kind of stage: probe its assignment, or its function's returns."""
    semanal = ctx.api.api if isinstance(ctx.api, TypeAnalyser) else None
    if not isinstance(semanal, SemanticAnalyzer):
        return
    fallback = semanal.named_type("builtins.function")
    match subject := semanal.statement:
        case nodes.AssignmentStmt() if subject.unanalyzed_type and not isinstance(
            subject.rvalue, nodes.TempNode
        ):
            scope = (
                semanal.function_stack[-1].body.body if semanal.function_stack else semanal.cur_mod_node.defs
            )
            blocks = (
                [scope]
                if subject in scope
                else [p.block for p in statements(scope) if p.statement is subject]
            )
            # The block is being walked, so only what comes later in it may move.
            for block in blocks:
                _insert(block, block.index(subject) + 1, _probe(DECLARED_PROBE, subject, fallback))
        case nodes.FuncDef():
            for place in list(statements(subject.body.body, subject)):
                if isinstance(place.statement, nodes.ReturnStmt) and place.function is subject:
                    _insert(
                        place.block,
                        place.block.index(place.statement),
                        _probe(DECLARED_PROBE, place.statement, fallback),
                    )


def probe_shared(place: PlacedStatement, fallback: types.Instance) -> None:
    """A stage is being assigned to a variable that other modules can read."""
    _insert(
        place.block, place.block.index(place.statement) + 1, _probe(SHARED_PROBE, place.statement, fallback)
    )


def probe_operand(place: PlacedStatement, operand: nodes.Expression, fallback: types.Instance) -> None:
    """A later statement has a variable of type `Any` beside `>>`."""
    _insert(place.block, place.block.index(place.statement), _probe(OPERAND_PROBE, operand, fallback))


def _insert(block: list[nodes.Statement], position: int, probe: nodes.Statement) -> None:
    """Only once, though mypy comes by several times."""
    mark = (_name_of(probe), probe.line, probe.column)
    neighbours = block[max(position - 1, 0) : position + 2]
    if all((_name_of(each), each.line, each.column) != mark for each in neighbours):
        block.insert(position, probe)


def _probe(name: str, subject: nodes.Context, fallback: types.Instance) -> nodes.Statement:
    function = types.CallableType([], [], [], types.NoneType(), fallback, name=name)
    call = nodes.CallExpr(nodes.TempNode(function, context=subject), [], [], [])
    probe = nodes.ExpressionStmt(call)
    call.set_line(subject)
    probe.set_line(subject)
    return probe


def _name_of(statement: nodes.Statement) -> str | None:
    match statement:
        case nodes.ExpressionStmt(expr=nodes.CallExpr(callee=nodes.TempNode(type=function))):
            return getattr(function, "name", None)
    return None


def declare_inferred_record(ctx: ClassDefContext) -> None:
    """Make it a class that can stand behind a TypedDict: mypy checks the keys, and sees a dict otherwise.

    With mypy's own, a batch would be no `dict[str, Tensor]`, and each of its `values()` an `object`.
    """
    empty = TypedDictType({}, set(), set(), ctx.api.named_type("typing._TypedDict"))
    ctx.cls.info.update_typeddict_type(empty)


def forget_declared_keys(symbol: SymbolTableNode | None) -> None:
    """mypy would give a dict display the class's keys, which are none. Its cache brings them back."""
    if symbol and isinstance(symbol.node, TypeInfo):
        symbol.node.special_alias = None


def retract_undefined_names(semanal: SemanticAnalyzer, shape: UnboundType | UnionType) -> None:
    """Searching for type variables, mypy has taken a shape such as "n" for a forward reference."""
    if shape.original_str_expr is None:
        return
    complaint = (errorcodes.NAME_DEFINED, shape.line, shape.column)
    _retract(semanal.errors, lambda info: (info.code, info.line, info.column) == complaint)


class _ExcusedOverrides:
    """A filter of errors that stays for a whole run, as mypy may check a method long after its class."""

    def __init__(self) -> None:
        # The file and the lines of each method's signature.
        self.signatures: dict[str, tuple[str, range]] = {}

    def __call__(self, file: str, info: ErrorInfo) -> bool:
        return info.code == errorcodes.OVERRIDE and any(
            file == path and info.line in lines for path, lines in self.signatures.values()
        )


def excuse_override(checker: TypeChecker, method: nodes.FuncDef, is_excused: bool) -> None:
    """Keep mypy from comparing a method with those of its bases, or under the daemon let it again."""
    errors = checker.errors
    filters = (watcher._filter for watcher in errors._watchers)
    excused = next((each for each in filters if isinstance(each, _ExcusedOverrides)), None)
    lines = range(method.line, max(each.line for each in (method, *method.arguments)) + 1)
    # An author's own `type: ignore` must not become an unused one.
    if not is_excused or any(line in checker.tree.ignored_lines for line in lines):
        if excused:
            excused.signatures.pop(method.fullname, None)
        return
    if excused is None:
        errors._watchers.insert(0, ErrorWatcher(errors, filter_errors=(excused := _ExcusedOverrides())))
    excused.signatures[method.fullname] = errors.file, lines
    _retract(errors, partial(excused, errors.file))


def _retract(errors: Errors, is_false: Callable[[ErrorInfo], bool]) -> None:
    reported = errors.error_info_map.get(errors.file, [])
    # Parallel workers, which older versions lack, keep a second list.
    for infos in (reported, getattr(errors, "recorded", {}).get(errors.file, [])):
        infos[:] = [info for info in infos if not is_false(info)]
    if not reported:
        errors.error_info_map.pop(errors.file, None)


def hide_from_type_variables(semanal: SemanticAnalyzer, shape: UnboundType) -> None:
    """An axis named like a type variable would make its alias or class generic: respell it and retry."""
    symbol = semanal.lookup_qualified(shape.name, shape, suppress_errors=True)
    is_variable = symbol is not None and isinstance(symbol.node, TypeVarLikeExpr)
    if not is_variable or shape.original_str_expr is None or semanal.final_iteration or not semanal.statement:
        return
    for expression in get_subexpressions(semanal.statement):
        if isinstance(expression, IndexExpr) and isinstance(expression.index, TupleExpr):
            text = expression.index.items[-1] if expression.index.items else None
            if isinstance(text, StrExpr) and (text.line, text.column) == (shape.line, shape.column):
                text.value = f"axis={shape.name}"
                semanal.record_incomplete_ref()


def add_hidden_member(info: nodes.TypeInfo, name: str, typ: types.Type) -> None:
    """It goes into mypy's cache, which a method's body does not."""
    member = nodes.Var(name, typ)
    member.info, member._fullname = info, f"{info.fullname}.{name}"
    info.names[name] = nodes.SymbolTableNode(nodes.MDEF, member, plugin_generated=True)


def add_hidden_global(module: MypyFile, name: str, typ: types.Type) -> None:
    variable = nodes.Var(name, typ)
    variable._fullname = f"{module.fullname}.{name}"
    module.names[name] = SymbolTableNode(nodes.GDEF, variable, module_public=False, plugin_generated=True)


def report_unwatched(checker: TypeChecker, message: str, at: nodes.Context, code: ErrorCode) -> None:
    """A watcher would take the error for a reason to try another overload, and drop it."""
    headline, *details = message.splitlines()
    watchers, checker.errors._watchers = checker.errors._watchers, []
    try:
        error = checker.msg.fail(headline, at, code=code)
        for line in details:
            checker.msg.note(line, at, parent_error=error)
    finally:
        checker.errors._watchers = watchers
