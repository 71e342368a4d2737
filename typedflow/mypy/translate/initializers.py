"""The types that a constructor hands to `Stage.__init__`, as Magenta's stages do.

A method's body is not in mypy's cache, so they are read once, and kept as a hidden member of the class.
"""

from mypy import nodes, types
from mypy.exprtotype import TypeTranslationError, expr_to_unanalyzed_type
from mypy.nodes import CallExpr, Expression, FuncDef, TypeInfo
from mypy.plugin import ClassDefContext, SemanticAnalyzerPluginInterface
from mypy.server.subexpr import get_subexpressions
from mypy.types import Type, get_proper_type

from typedflow.mypy import names
from typedflow.mypy.internals import add_hidden_member
from typedflow.mypy.statements import statements

# mypy does not compare private members with those of other bases.
SIGNATURE_MEMBER = "__typedflow signature"

_PARAMETERS = ("input_type", "output_type")
_UNREAD = types.AnyType(types.TypeOfAny.special_form)


def initializer_of(info: TypeInfo) -> TypeInfo:
    return info.get_containing_type_info("__init__") or info


def signature_of(info: TypeInfo) -> list[Type | None]:
    """The input and the output, or None for one that was not read. A dict is a TypedDict without a name."""
    symbol = initializer_of(info).names.get(SIGNATURE_MEMBER)
    pair = get_proper_type(symbol.type) if symbol else None
    ends = pair.items if isinstance(pair, types.TupleType) else [_UNREAD, _UNREAD]
    return [None if isinstance(get_proper_type(end), types.AnyType) else end for end in ends]


def keep_signature(ctx: ClassDefContext) -> None:
    info, api = ctx.cls.info, ctx.api
    info.names.pop(SIGNATURE_MEMBER, None)
    symbol = info.names.get("__init__")
    if symbol is None or not isinstance(initializer := symbol.node, FuncDef):
        return
    given = _handed_on(initializer, info, api)
    if not given:
        return
    hidden = _local_names(initializer)
    ends = [_signature(given[each], hidden, api) if each in given else _UNREAD for each in _PARAMETERS]
    add_hidden_member(
        info, SIGNATURE_MEMBER, types.TupleType(ends, api.named_type("builtins.tuple", [_UNREAD]))
    )


def _handed_on(
    initializer: FuncDef, info: TypeInfo, api: SemanticAnalyzerPluginInterface
) -> dict[str, Expression]:
    """The types in the constructor's one call of another, if that is unconditional and reaches `Stage`'s."""
    calls = [
        (place.block, call)
        for place in statements(initializer.body.body)
        if isinstance(place.statement, nodes.ExpressionStmt)
        and isinstance(call := place.statement.expr, CallExpr)
        and isinstance(call.callee, nodes.SuperExpr | nodes.MemberExpr)
        and call.callee.name == "__init__"
    ]
    if len(calls) != 1 or calls[0][0] is not initializer.body.body:
        return {}
    call = calls[0][1]
    bases, parameters = info.mro[1:], list(_PARAMETERS)
    if isinstance(call.callee, nodes.MemberExpr):
        name = nodes.get_member_expr_fullname(call.callee) or ""
        base = api.lookup_qualified(name.removesuffix(".__init__"), call, suppress_errors=True)
        bases, parameters = (
            base.node.mro if base and isinstance(base.node, TypeInfo) else [],
            ["", *parameters],
        )
    reached = next((each.fullname for each in bases if "__init__" in each.names), None)
    if reached != names.STAGE or nodes.ARG_STAR in call.arg_kinds:
        return {}
    keywords = [name or next(iter(parameters[at:]), "") for at, name in enumerate(call.arg_names)]
    arguments = zip(keywords, call.args, call.arg_kinds, strict=True)
    return {name: value for name, value, kind in arguments if name in _PARAMETERS and not kind.is_star()}


def _local_names(function: FuncDef) -> set[str]:
    assignments = (place.statement for place in statements(function.body.body))
    targets = [
        part
        for each in assignments
        if isinstance(each, nodes.AssignmentStmt)
        for target in each.lvalues
        for part in get_subexpressions(target)
    ]
    local = {each.name for each in targets if isinstance(each, nodes.NameExpr)}
    return local | {each.variable.name for each in function.arguments}


def _signature(given: Expression, hidden: set[str], api: SemanticAnalyzerPluginInterface) -> Type:
    if not isinstance(given, nodes.DictExpr):
        return _annotation(given, hidden, api)
    items = {
        key.value: _annotation(value, hidden, api)
        for key, value in given.items
        if isinstance(key, nodes.StrExpr)
    }
    if len(items) < len(given.items):
        return _UNREAD
    return types.TypedDictType(items, set(items), set(), api.named_type(names.INFERRED))


def _annotation(given: Expression, hidden: set[str], api: SemanticAnalyzerPluginInterface) -> Type:
    if any(isinstance(part, nodes.NameExpr) and part.name in hidden for part in get_subexpressions(given)):
        return _UNREAD
    try:
        unanalyzed = expr_to_unanalyzed_type(given, api.options, allow_new_syntax=True)
    except TypeTranslationError:
        return _UNREAD
    # A value that is no type is no mistake here.
    with api.msg.filter_errors() as errors:
        analyzed = api.anal_type(unanalyzed)
    return _UNREAD if analyzed is None or errors.has_new_errors() else analyzed
