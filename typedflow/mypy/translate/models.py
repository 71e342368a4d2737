"""What an `nn.Module` takes and gives, by the annotations of its `forward`."""

from mypy import nodes
from mypy.expandtype import expand_type_by_instance
from mypy.maptype import map_instance_to_supertype
from mypy.typeops import bind_self, function_type
from mypy.types import CallableType, Instance, Type, get_proper_type

from typedflow.mypy import names
from typedflow.mypy.site import Site
from typedflow.mypy.translate.to_schema import is_unannotated, schema_of
from typedflow.schema.edges import Contract
from typedflow.schema.nodes import Schema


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


def contract_of(forward: CallableType) -> Contract:
    from typedflow.schema.models import Forward, Parameter

    def annotated(typ: Type) -> Schema | None:
        return None if is_unannotated(typ) else schema_of(typ, forward.variables)

    parameters = tuple(
        Parameter(name or "", annotated(typ), kind.is_required(), kind.is_positional())
        for name, typ, kind in zip(forward.arg_names, forward.arg_types, forward.arg_kinds, strict=True)
        if not kind.is_star()
    )
    return Forward(parameters, annotated(forward.ret_type), forward.is_kw_arg)
