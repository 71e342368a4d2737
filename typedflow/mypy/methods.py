"""A stage whose method contradicts its type parameters in dtypes or shapes, which mypy cannot tell apart."""

from mypy.nodes import FuncDef, TypeInfo
from mypy.plugin import FunctionContext
from mypy.server.deps import get_type_triggers
from mypy.server.trigger import make_trigger
from mypy.subtypes import is_subtype
from mypy.types import CallableType, Instance, Type
from mypy.typevars import fill_typevars

from typedflow.mypy import codes, names, signatures
from typedflow.mypy.declarations import arguments_for, kind_of, method_of
from typedflow.mypy.site import Site
from typedflow.mypy.translation import schema_of
from typedflow.schema.contracts import Maps
from typedflow.schema.edges import Step, connect
from typedflow.schema.errors import WiringError
from typedflow.schema.fit import fit
from typedflow.schema.nodes import ANYTHING, Record


def check_class(ctx: FunctionContext, site: Site) -> Type:
    info = site.checker.scope.active_class()
    stage = fill_typevars(info) if info and info.has_base(names.STAGE) else None
    if isinstance(stage, Instance):
        _track_declarations(stage.type, site)
        method = method_of(stage.type)
        if method is not None and method.info is stage.type and isinstance(method.type, CallableType):
            site.add_dependency(make_trigger(method.fullname), site.checker.tscope.current_target())
            _compare(stage, method, method.type, site)
    return ctx.default_return_type


def _track_declarations(info: TypeInfo, site: Site) -> None:
    """To the daemon, a class has not changed when its signature or a TypedDict that it declares has."""
    if site.checker.options.fine_grained_incremental or site.checker.options.cache_fine_grained:
        declared = [*info.bases, *filter(None, signatures.signature_of(info))]
        member = make_trigger(f"{signatures.initializer_of(info).fullname}.{signatures.MEMBER}")
        for trigger in (member, *(each for typ in declared for each in get_type_triggers(typ, False))):
            site.add_dependency(trigger, make_trigger(info.fullname))


def _compare(stage: Instance, method: FuncDef, signature: CallableType, site: Site) -> None:
    kind, _ = kind_of(stage.type)
    takes, gives, *_ = arguments_for(stage, names.STAGE if kind == names.PIPELINE else kind)
    if not is_subtype(takes, signature.arg_types[1]) or not is_subtype(signature.ret_type, gives):
        # mypy reports this override by itself.
        return
    variables = [*stage.type.defn.type_vars, *signature.variables]
    declared_input, declared_output, parameter, result = (
        schema_of(typ, variables) for typ in (takes, gives, signature.arg_types[1], signature.ret_type)
    )
    name, where = stage.type.name, f"{stage.type.name}.{method.name}"
    try:
        output = connect(declared_input, f"the input of {name}", Step(where, Maps(parameter, result))).output
        connect(output, where, Step(f"the output of {name}", Maps(declared_output, ANYTHING)))
        # An input and an output share their axis names, which a vaguer parameter would not bind.
        if fit(parameter, declared_input).outcome == "fits" and not stage.type.has_base(names.RESAMPLES):
            promised = Record({"input": declared_input, "output": declared_output})
            both = Record({"input": declared_input, "output": output})
            connect(both, where, Step(name, Maps(promised, ANYTHING)))
    except WiringError as error:
        site.report(str(error), method, codes.SIGNATURE)
