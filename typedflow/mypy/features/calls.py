"""Calls of functions and models that are given a pipeline, or what comes straight from one."""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from mypy import nodes, types
from mypy.argmap import map_actuals_to_formals
from mypy.erasetype import erase_typevars
from mypy.nodes import CallExpr, Context, Expression
from mypy.plugin import FunctionSigContext, MethodContext, MethodSigContext
from mypy.types import CallableType, Type, get_proper_type
from mypy.types_utils import remove_optional

from typedflow.mypy import codes, names
from typedflow.mypy.features.declared import check_value, fit_output
from typedflow.mypy.site import Site
from typedflow.mypy.translate.drawn import drawn_in
from typedflow.mypy.translate.from_schema import ANY
from typedflow.mypy.translate.models import attributes_of, contract_of, forward_of
from typedflow.mypy.translate.outputs import PipelineOutput, items_of, output_in, output_of
from typedflow.mypy.translate.predictions import predicted_in
from typedflow.mypy.translate.to_schema import Attributes, no_attributes, says_more, schema_of
from typedflow.mypy.unverified import report_unverified
from typedflow.schema.indices import stale_result
from typedflow.schema.messages import drawn_rows, other_form
from typedflow.schema.nodes import Array, Record, Schema, axes_in
from typedflow.schema.wording import did_you_mean, quoted

if TYPE_CHECKING:
    from typedflow.schema.models import Forward

_ITERABLES = (names.LOADER, "typing.Iterable", "typing.Iterator")


def is_worth_checking(function: nodes.SymbolNode | None) -> bool:
    """A hook of this plugin hides those of other plugins, so it takes only the calls that it can judge."""
    if isinstance(function, nodes.TypeInfo):
        initializer = function.get("__init__")
        function = initializer.node if initializer else None
    is_typed = isinstance(function, nodes.FuncDef | nodes.Decorator | nodes.Var)
    signature = get_proper_type(getattr(function, "type", None)) if is_typed else None
    return isinstance(signature, CallableType) and any(map(says_more, signature.arg_types))


def check_function(ctx: FunctionSigContext | MethodSigContext, site: Site) -> CallableType:
    signature, call = ctx.default_signature, ctx.context
    if not isinstance(call, CallExpr) or not any(map(says_more, signature.arg_types)):
        return signature
    if isinstance(call.callee, nodes.RefExpr) and isinstance(call.callee.node, nodes.OverloadedFuncDef):
        return signature
    name, _, owner = (signature.name or "the function").partition(" of ")
    checked = _CheckedCall(call, f"{owner}.{name}" if owner else name, signature, site)
    judged = checked.check_arguments()
    # mypy finds missing and surplus keywords by itself.
    checked.check_unpacked(exactly=False)
    # Where the fit rule has decided, mypy's stricter rules for TypedDicts add nothing.
    formals = [
        ANY if at in judged and not types.has_type_vars(each) else each
        for at, each in enumerate(signature.arg_types)
    ]
    return signature.copy_modified(arg_types=formals) if judged else signature


def check_model(ctx: MethodSigContext, site: Site) -> CallableType:
    """To mypy, a module can be called with anything."""
    model, call = get_proper_type(ctx.type), ctx.context
    if (
        isinstance(model, types.Instance)
        and isinstance(call, CallExpr)
        and (forward := forward_of(model, site))
    ):
        attributes = attributes_of(call.callee, model, site)
        checked = _CheckedCall(call, model.type.name, forward, site, attributes)
        checked.check_arguments()
        checked.check_unpacked(exactly=True)
        if site.lists_unverified:
            checked.list_doubts(contract_of(forward, attributes))
    return ctx.default_signature


def admit_keyword_model(ctx: FunctionSigContext, site: Site) -> CallableType:
    """No annotation can say that the first argument takes either a batch or its keys by keyword."""
    signature = ctx.default_signature
    wanted, *others = signature.arg_types
    model = get_proper_type(site.type_of(ctx.args[0][0])) if ctx.args[0] else None
    if not isinstance(model, CallableType) or not isinstance(wanted := get_proper_type(wanted), CallableType):
        return signature
    if not contract_of(model, no_attributes).by_keyword([*filter(None, model.arg_names)]):
        return signature
    returning_outputs = model.copy_modified(ret_type=wanted.ret_type)
    return signature.copy_modified(arg_types=[returning_outputs, *others])


def check_result(ctx: MethodContext, site: Site) -> Type:
    """A call of a pipeline itself, which must not hand out a stale index."""
    if isinstance(call := ctx.context, CallExpr):
        stage = call.callee
        if isinstance(stage, nodes.MemberExpr) and stage.name in ("__call__", "transform"):
            stage = stage.expr
        # By now mypy has noted the method's type for a stage that is called.
        output = output_of(stage, call, site, ctx.type)
        if output and (message := stale_result(output.record, output.pipeline)):
            site.report(message, call, codes.BY_NAME["typedflow-index"])
    return ctx.default_return_type


class _Values(NamedTuple):
    """Values of one record. They are fitted together, so that they share their axis names."""

    output: PipelineOutput
    first: Expression
    wanted: dict[str, Schema]


class _CheckedCall:
    def __init__(
        self,
        call: CallExpr,
        name: str,
        signature: CallableType,
        site: Site,
        attributes: Attributes = no_attributes,
    ) -> None:
        self._schema_of = partial(schema_of, attributes=attributes)
        # `**rest: Unpack[Keys]` becomes a parameter for each key, but Python still takes any other.
        self._takes_any_keyword, signature = signature.is_kw_arg, signature.with_unpacked_kwargs()
        self._call, self._name, self._signature, self._site = call, name, signature, site
        self._function = site.checker.scope.current_function()
        mapping = map_actuals_to_formals(
            call.arg_kinds, call.arg_names, signature.arg_kinds, signature.arg_names, lambda at: ANY
        )
        # Each argument that is not unpacked, with the position of its parameter.
        self._passed = [
            (at, call.args[each])
            for at, actuals in enumerate(mapping)
            for each in actuals
            if not call.arg_kinds[each].is_star()
        ]

    def check_arguments(self) -> set[int]:
        """Report on each, and give the positions of the parameters that have got a verdict."""
        judged: set[int] = set()
        groups: list[_Values] = []
        unfollowed: list[tuple[Expression, Schema]] = []
        for at, argument in self._passed:
            formal = erase_typevars(self._signature.arg_types[at])
            if not says_more(formal):
                continue
            item = _item_type(formal)
            output = (
                items_of(argument, self._site) if item else output_in(argument, self._function, self._site)
            )
            if output is None:
                check_value(argument, formal, self._site)
                unfollowed.append((argument, self._schema_of(formal)))
            elif output.key is not None:
                _group_for(output, argument, groups).wanted[output.key] = self._schema_of(formal)
            elif self._fit(output, self._schema_of(item or formal), argument):
                judged.add(at)
        for output, argument, wanted in groups:
            self._fit(output, Record(wanted, frozenset(wanted)), argument)
        self._refuse_drawn(unfollowed)
        self._refuse_other_form(unfollowed)
        return judged

    def check_unpacked(self, exactly: bool) -> None:
        """`**batch`. With `exactly`, it must have the keys that are needed, and none that is not taken."""
        signature, kinds = self._signature, self._call.arg_kinds
        if nodes.ARG_STAR2 not in kinds:
            return
        filled = {at for at, _ in self._passed}
        free = [
            at
            for at, kind in enumerate(signature.arg_kinds)
            if at not in filled and not kind.is_star() and signature.arg_names[at]
        ]
        fields = {
            str(signature.arg_names[at]): self._schema_of(erase_typevars(signature.arg_types[at]))
            for at in free
        }
        is_alone = sum(kind.is_star() for kind in kinds) == 1
        needed = {
            signature.arg_names[at]
            for at in free
            if exactly and is_alone and signature.arg_kinds[at].is_required()
        }
        for argument, kind in zip(self._call.args, kinds, strict=True):
            output = output_in(argument, self._function, self._site) if kind == nodes.ARG_STAR2 else None
            if output is None or output.key is not None:
                continue
            keys = output.record.fields.keys()
            if (
                exactly
                and not self._takes_any_keyword
                and needed <= keys
                and (surplus := sorted(keys - fields.keys()))
            ):
                message = (
                    f"{output.pipeline} -> {self._name}: "
                    f"`forward` does not take the key {quoted(surplus[0])}\n"
                    "`**` passes every key. Give `forward` that parameter, or `**_`."
                    f"{did_you_mean(surplus[0], fields.keys() - keys)}"
                )
                self._site.report(message, argument, codes.BY_NAME["typedflow-key"])
            self._fit(output, Record(fields, frozenset(key for key in fields if key not in needed)), argument)

    def list_doubts(self, forward: "Forward") -> None:
        """Of a model that is given a pipeline's record, whole or as `**batch`: the keys that it may lack."""
        given = {str(self._signature.arg_names[at]): argument for at, argument in self._passed}
        first = next((each.name for each in forward.parameters), "")
        for argument, kind in zip(self._call.args, self._call.arg_kinds, strict=True):
            output = output_in(argument, self._function, self._site)
            if output is None or output.key is not None:
                continue
            doubts = []
            if kind == nodes.ARG_STAR2:
                doubts = forward.without(given).keyword_doubts(output.record, self._name)
            elif argument is given.get(first):
                doubts = forward.without(given.keys() - {first}).whole_doubts(output.record, self._name)
            if doubts:
                report_unverified(f"{output.pipeline} -> {self._name}", doubts, argument, self._site)

    def _refuse_drawn(self, arguments: list[tuple[Expression, Schema]]) -> None:
        """Report the first drawn argument where whole rows are wanted, among those not fitted as outputs."""
        for argument, wanted in arguments:
            wants_whole = any(axis.extent == "whole" for axis in axes_in(wanted))
            if wants_whole and (found := drawn_in(argument, wanted, self._function, self._site)):
                mismatch = drawn_rows(found.array, found.path)
                message = mismatch.describe(f"{found.source} -> {self._name}", f"{self._name} needs")
                self._site.report(message, argument, codes.BY_NAME[mismatch.code])
                return

    def _refuse_other_form(self, arguments: list[tuple[Expression, Schema]]) -> None:
        """A model's states where deltas are wanted, as by a loss, or the reverse."""
        for argument, wanted in arguments:
            if not isinstance(wanted, Array) or wanted.is_delta is None:
                continue
            found = predicted_in(argument, self._function, self._site)
            if found and isinstance(found.schema, Array) and found.schema.is_delta is (not wanted.is_delta):
                mismatch = other_form(found.schema, wanted, found.path)
                message = mismatch.describe(f"{found.model} -> {self._name}", f"{self._name} needs")
                self._site.report(message, argument, codes.BY_NAME[mismatch.code])

    def _fit(self, output: PipelineOutput, wanted: Schema, at: Context) -> bool:
        return fit_output(output, self._name, wanted, at, self._site)


def _group_for(value: PipelineOutput, argument: Expression, groups: list[_Values]) -> _Values:
    """A key that is passed twice starts a second group."""
    for group in groups:
        if group.output.origin is value.origin and value.key not in group.wanted:
            return group
    groups.append(_Values(value, argument, {}))
    return groups[-1]


def _item_type(formal: Type) -> Type | None:
    proper = get_proper_type(remove_optional(formal))
    return (
        proper.args[0] if isinstance(proper, types.Instance) and proper.type.fullname in _ITERABLES else None
    )
