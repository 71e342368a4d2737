"""What an `nn.Module` takes and gives, by the annotations of its `forward`."""

from typing import TYPE_CHECKING

from mypy import nodes
from mypy.expandtype import expand_type_by_instance
from mypy.maptype import map_instance_to_supertype
from mypy.nodes import CallExpr, Expression, MemberExpr, RefExpr
from mypy.typeops import bind_self, function_type
from mypy.types import CallableType, Instance, Type, get_proper_type

from typedflow.mypy import names
from typedflow.mypy.site import Site
from typedflow.mypy.translate.arguments import UNSEEN, value_of
from typedflow.mypy.translate.attributes import ATTRIBUTES_MEMBER, attribute_of
from typedflow.mypy.translate.initializers import initializer_of
from typedflow.mypy.translate.to_schema import Attributes, is_unannotated, schema_of
from typedflow.schema.nodes import Schema

if TYPE_CHECKING:
    from typedflow.schema.models import Forward

# The methods of a module that return it.
_GIVING_SELF = ("bfloat16", "cpu", "cuda", "double", "eval", "float", "half", "requires_grad_", "to", "train")


def is_model(typ: Type) -> bool:
    proper = get_proper_type(typ)
    return isinstance(proper, Instance) and proper.type.has_base(names.MODULE)


def forward_of(model: Instance, site: Site) -> CallableType | None:
    """Its signature without `self`; None if it is overloaded, not written, or takes only `*args`."""
    for base in model.type.mro:
        site.depend_on(f"{base.fullname}.forward")
    symbol = model.type.get("forward")
    method = (
        symbol.node.func if symbol and isinstance(symbol.node, nodes.Decorator) else symbol and symbol.node
    )
    if not isinstance(method, nodes.FuncDef):
        return None
    signature = function_type(method, Instance(model.type.mro[-1], []))
    if not isinstance(signature, CallableType) or signature.arg_kinds[1:2] == [nodes.ARG_STAR]:
        return None
    owner = map_instance_to_supertype(model, method.info)
    return expand_type_by_instance(signature if method.is_static else bind_self(signature, model), owner)


def attributes_of(expression: Expression | None, model: Instance, site: Site) -> Attributes:
    """What the constructor gave a model, for "{self.width}", if the expression leads back to its call."""
    call, edited = _construction(expression, model, site) if expression else (None, set())
    initializer = initializer_of(model.type).names["__init__"].node

    def argument(parameter: str, default: object) -> object:
        if call is None or any(kind.is_star() for kind in call.arg_kinds):
            return UNSEEN
        if not isinstance(initializer, nodes.FuncDef):
            return UNSEEN
        parameters = initializer.arg_names[1:]
        keywords = [name or next(iter(parameters[at:]), None) for at, name in enumerate(call.arg_names)]
        return value_of(call.args[keywords.index(parameter)], site) if parameter in keywords else default

    for base in model.type.mro:
        site.depend_on(f"{base.fullname}.{ATTRIBUTES_MEMBER}")
    return lambda name: None if name in edited else attribute_of(model.type, argument, name)


def _construction(expression: Expression, model: Instance, site: Site) -> tuple[CallExpr | None, set[str]]:
    """The call of the model's class, behind any `.eval()` or `.to(...)`, and the attributes edited since."""
    edited: set[str] = set()
    while isinstance(call := site.origin_of(expression), CallExpr):
        edited |= site.variables.edited_attributes(call)
        if isinstance(call.callee, RefExpr) and call.callee.node is model.type:
            return call, edited
        if not (isinstance(call.callee, MemberExpr) and call.callee.name in _GIVING_SELF):
            break
        expression = call.callee.expr
    return None, edited


def contract_of(forward: CallableType, attributes: Attributes) -> "Forward":
    from typedflow.schema.models import Forward, Parameter

    def annotated(typ: Type) -> Schema | None:
        return None if is_unannotated(typ) else schema_of(typ, forward.variables, attributes)

    parameters = tuple(
        Parameter(name or "", annotated(typ), kind.is_required(), kind.is_positional())
        for name, typ, kind in zip(forward.arg_names, forward.arg_types, forward.arg_kinds, strict=True)
        if not kind.is_star()
    )
    contract = Forward(parameters, annotated(forward.ret_type))
    if not forward.is_kw_arg:
        return contract
    unpacked = annotated(forward.arg_types[-1]) if forward.unpack_kwargs else None
    return contract.with_rest(forward.arg_names[-1] or "kwargs", unpacked)
