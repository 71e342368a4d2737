"""Calls of functions and models that are given a pipeline, or what comes straight from one."""

from collections.abc import Iterator

from mypy import nodes, types
from mypy.argmap import map_actuals_to_formals
from mypy.erasetype import erase_typevars
from mypy.nodes import CallExpr, Context, Expression
from mypy.plugin import FunctionSigContext, MethodSigContext
from mypy.types import CallableType, Type, get_proper_type
from mypy.types_utils import remove_optional

from typedflow.mypy import codes, names
from typedflow.mypy.features.declared import check_value
from typedflow.mypy.site import Site
from typedflow.mypy.translate.from_schema import ANY
from typedflow.mypy.translate.models import forward_of
from typedflow.mypy.translate.outputs import Output, items_of, output_in
from typedflow.mypy.translate.to_schema import says_more, schema_of
from typedflow.mypy.unverified import report_unverified
from typedflow.schema.contracts import Maps
from typedflow.schema.edges import Step, connect
from typedflow.schema.errors import WiringError
from typedflow.schema.nodes import ANYTHING, Record, Schema
from typedflow.schema.wording import did_you_mean, quoted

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
    judged = _Consumer(f"{owner}.{name}" if owner else name, signature, site).check(call)
    # Where the fit rule has decided, mypy's stricter rules for TypedDicts add nothing.
    formals = [
        ANY if at in judged and not types.has_type_vars(each) else each
        for at, each in enumerate(signature.arg_types)
    ]
    return signature.copy_modified(arg_types=formals) if judged else signature


def check_model(ctx: MethodSigContext, site: Site) -> CallableType:
    """To mypy, a module can be called with anything."""
    model = get_proper_type(ctx.type)
    if (
        isinstance(model, types.Instance)
        and isinstance(ctx.context, CallExpr)
        and (forward := forward_of(model, site))
    ):
        _Consumer(model.type.name, forward, site, checks_keywords=True).check(ctx.context)
    return ctx.default_signature


class _Consumer:
    def __init__(self, name: str, signature: CallableType, site: Site, checks_keywords: bool = False) -> None:
        self._name, self._signature, self._site = name, signature, site
        self._checks_keywords = checks_keywords

    def check(self, call: CallExpr) -> set[int]:
        """Report on each argument, and give the positions of the parameters that have got a verdict."""
        site, function = self._site, self._site.checker.scope.current_function()
        judged: set[int] = set()
        # The values of one record are fitted together, so that they share their axis names.
        together: dict[tuple[Expression, int], tuple[Output, Expression, dict[str, Schema]]] = {}
        passed = list(self._passed(call))
        for at, argument in passed:
            formal = self._signature.arg_types[at]
            if not says_more(formal):
                continue
            wanted = self._wanted(formal)
            if (item := _item_type(formal)) and (output := items_of(argument, site)):
                judged |= {at} if self._fit(output, self._wanted(item), argument) else set()
            elif (output := output_in(argument, function, site)) is None:
                check_value(argument, erase_typevars(formal), site)
            elif output.key is None:
                judged |= {at} if self._fit(output, wanted, argument) else set()
            else:
                repeat = sum(
                    output.key in keys for each, _, keys in together.values() if each.origin is output.origin
                )
                together.setdefault((output.origin, repeat), (output, argument, {}))[2][output.key] = wanted
        for output, argument, keys in together.values():
            self._fit(output, Record(keys, frozenset(keys)), argument)
        for argument, kind in zip(call.args, call.arg_kinds, strict=True):
            if kind == nodes.ARG_STAR2 and (output := output_in(argument, function, site)) and not output.key:
                is_alone = sum(each.is_star() for each in call.arg_kinds) == 1
                self._fit_keywords(output, {at for at, _ in passed}, is_alone, argument)
        return judged

    def _passed(self, call: CallExpr) -> Iterator[tuple[int, Expression]]:
        """Each argument that is not unpacked, with the position of its parameter."""
        formals = self._signature
        mapping = map_actuals_to_formals(
            call.arg_kinds, call.arg_names, formals.arg_kinds, formals.arg_names, lambda at: ANY
        )
        for at, actuals in enumerate(mapping):
            yield from ((at, call.args[each]) for each in actuals if not call.arg_kinds[each].is_star())

    def _wanted(self, formal: Type) -> Schema:
        return schema_of(erase_typevars(formal))

    def _fit_keywords(self, output: Output, filled: set[int], is_alone: bool, at: Context) -> None:
        signature = self._signature
        open_ = {
            name: position
            for position, name in enumerate(signature.arg_names)
            if name and position not in filled and not signature.arg_kinds[position].is_star()
        }
        extra = sorted(output.record.fields.keys() - open_.keys())
        # For a function, mypy finds missing and surplus keywords by itself.
        is_exact = self._checks_keywords and is_alone
        needed = {
            name
            for name, position in open_.items()
            if is_exact and signature.arg_kinds[position].is_required()
        }
        fields = {name: self._wanted(signature.arg_types[position]) for name, position in open_.items()}
        wanted = Record(fields, frozenset(fields.keys() - needed))
        if (
            self._checks_keywords
            and extra
            and not signature.is_kw_arg
            and needed <= output.record.fields.keys()
        ):
            message = (
                f"{output.pipeline} -> {self._name}: `forward` does not take the key {quoted(extra[0])}\n"
                "`**` passes every key. Give `forward` that parameter, or `**rest`."
                f"{did_you_mean(extra[0], open_)}"
            )
            self._site.report(message, at, codes.BY_NAME["typedflow-key"])
        self._fit(output, wanted, at)

    def _fit(self, output: Output, wanted: Schema, at: Context) -> bool:
        """Whether there is a verdict, one way or the other."""
        try:
            edge = connect(output.record, output.pipeline, Step(self._name, Maps(wanted, ANYTHING)))
        except WiringError as error:
            self._site.report_error(error, at)
            return True
        if edge.unverified:
            report_unverified(f"{output.pipeline} -> {self._name}", edge.unverified, at, self._site)
        return not edge.unverified


def _item_type(formal: Type) -> Type | None:
    proper = get_proper_type(remove_optional(formal))
    return (
        proper.args[0] if isinstance(proper, types.Instance) and proper.type.fullname in _ITERABLES else None
    )
