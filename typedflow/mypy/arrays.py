"""`Float[Tensor, "n 3"]` stays a plain `Tensor` for mypy, with its dtype and axes in a tag."""

import re

from mypy import errorcodes
from mypy.nodes import ClassDef, IndexExpr, StrExpr, TupleExpr, TypeVarLikeExpr, Var
from mypy.plugin import AnalyzeTypeContext
from mypy.semanal import SemanticAnalyzer
from mypy.server.subexpr import get_subexpressions
from mypy.typeanal import TypeAnalyser
from mypy.types import (
    AnyType,
    Instance,
    RawExpressionType,
    Type,
    TypeAliasType,
    TypeOfAny,
    UnboundType,
    UnionType,
    get_proper_type,
)

from typedflow.mypy import names
from typedflow.mypy.tags import ArrayTag, guarded

_CALL = re.compile(r"""(?P<callee>[\w.]+)\((?:axis=)?["'](?P<axis>\w+)["']\)""")


def analyze_array(dtype: str, ctx: AnalyzeTypeContext) -> Type:
    analyzer = ctx.api
    assert isinstance(analyzer, TypeAnalyser)
    if len(ctx.type.args) != 2:
        message = f'{dtype} takes an array type and a shape, as in {dtype}[Tensor, "n 3"]'
        analyzer.fail(message, ctx.context, code=errorcodes.VALID_TYPE)
        return AnyType(TypeOfAny.from_error)
    array, shape = ctx.type.args
    if isinstance(analyzer.api, SemanticAnalyzer) and isinstance(shape, UnboundType | UnionType):
        _retract_undefined_names(analyzer.api, shape)
        declares = analyzer.defining_alias or isinstance(analyzer.api.statement, ClassDef)
        if declares and isinstance(shape, UnboundType):
            _hide_from_type_variables(analyzer.api, shape)
    return _with_tag(analyzer.anal_type(array), dtype, _shape_text(shape, analyzer), analyzer)


def _shape_text(shape: Type, analyzer: TypeAnalyser) -> str | None:
    text: object = None
    if isinstance(shape, RawExpressionType):
        text = shape.literal_value
    elif isinstance(shape, UnboundType | UnionType):
        text = shape.original_str_expr
    if text is None and isinstance(shape, UnboundType):
        constant = analyzer.lookup_qualified(shape.name, shape, suppress_errors=True)
        text = constant.node.final_value if constant and isinstance(constant.node, Var) else None
    return text if isinstance(text, str) else None


def analyze_notes(ctx: AnalyzeTypeContext, annotated: Type) -> Type:
    """`Annotated[..., Indexes("n")]`. mypy keeps only the call's place, so it is read from the source."""
    analyzer = ctx.api
    if not isinstance(analyzer, TypeAnalyser) or not isinstance(semanal := analyzer.api, SemanticAnalyzer):
        return annotated
    array = (
        get_proper_type(annotated)
        if isinstance(annotated, TypeAliasType) and not annotated.is_recursive
        else annotated
    )
    if (
        not isinstance(array, Instance)
        or (tag := ArrayTag.of(array)) is None
        or not semanal.errors.read_source
    ):
        return annotated
    lines = semanal.errors.read_source(semanal.cur_mod_node.path) or []
    for note in ctx.type.args[1:]:
        call = _CALL.match(lines[note.line - 1], note.column) if 0 < note.line <= len(lines) else None
        callee = analyzer.lookup_qualified(call["callee"], note, suppress_errors=True) if call else None
        if call and callee and callee.fullname == names.INDEXES:
            return _guarded(array, tag._replace(indexed_axis=call["axis"]), analyzer)
    return annotated


def _with_tag(array: Type, dtype: str, shape: str | None, analyzer: TypeAnalyser) -> Type:
    if isinstance(array, TypeAliasType) and array.is_recursive:
        return array
    proper = get_proper_type(array)
    if isinstance(proper, UnionType):
        return UnionType([_with_tag(item, dtype, shape, analyzer) for item in proper.items], array.line)
    if not isinstance(proper, Instance):
        return array
    if (inner := ArrayTag.of(proper)) is None:
        return _guarded(proper, ArrayTag([dtype], shape), analyzer)
    # As in jaxtyping, an annotation around another puts its axes in front.
    shape = None if shape is None or inner.shape is None else f"{shape} {inner.shape}"
    return _guarded(proper, ArrayTag([dtype, *inner.dtypes], shape), analyzer)


def _guarded(array: Instance, tag: ArrayTag, analyzer: TypeAnalyser) -> Type:
    instance = tag.on(array, analyzer.named_type("builtins.str"))
    return guarded(instance, analyzer.api.lookup_fully_qualified_or_none(names.COPIED))


def _retract_undefined_names(semanal: SemanticAnalyzer, shape: UnboundType | UnionType) -> None:
    """Searching for type variables, mypy has taken a shape such as "n" for a forward reference."""
    if shape.original_str_expr is None:
        return
    errors = semanal.errors
    complaint = (errorcodes.NAME_DEFINED, shape.line, shape.column)
    reported = errors.error_info_map.get(errors.file, [])
    # Parallel workers, which older versions lack, keep a second list.
    for infos in (reported, getattr(errors, "recorded", {}).get(errors.file, [])):
        infos[:] = [info for info in infos if (info.code, info.line, info.column) != complaint]
    if not reported:
        errors.error_info_map.pop(errors.file, None)


def _hide_from_type_variables(semanal: SemanticAnalyzer, shape: UnboundType) -> None:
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
