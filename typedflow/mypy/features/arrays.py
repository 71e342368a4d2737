"""`Float[Tensor, "n 3"]` stays a plain `Tensor` for mypy, with its dtype and axes in a tag."""

from mypy import errorcodes
from mypy.nodes import ClassDef, Var
from mypy.plugin import AnalyzeTypeContext
from mypy.semanal import SemanticAnalyzer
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
from typedflow.mypy.internals import hide_from_type_variables, retract_undefined_names
from typedflow.mypy.memory.tags import ArrayTag, guarded


def analyze_array(dtype: str, ctx: AnalyzeTypeContext) -> Type:
    analyzer = ctx.api
    assert isinstance(analyzer, TypeAnalyser)
    if len(ctx.type.args) != 2:
        message = f'{dtype} takes an array type and a shape, as in {dtype}[Tensor, "n 3"]'
        analyzer.fail(message, ctx.context, code=errorcodes.VALID_TYPE)
        return AnyType(TypeOfAny.from_error)
    array, shape = ctx.type.args
    if isinstance(analyzer.api, SemanticAnalyzer) and isinstance(shape, UnboundType | UnionType):
        retract_undefined_names(analyzer.api, shape)
        declares = analyzer.defining_alias or isinstance(analyzer.api.statement, ClassDef)
        if declares and isinstance(shape, UnboundType):
            hide_from_type_variables(analyzer.api, shape)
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
    return guarded(instance, analyzer.api.lookup_fully_qualified_or_none(names.COPIED_BY_JAXTYPING))
