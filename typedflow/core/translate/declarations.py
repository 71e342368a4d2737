"""What a stage class declares: in its type parameters, in its markers, or else in its method."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, Generic, Literal, Unpack, get_args, get_origin

import typing_extensions

from typedflow.core.translate.annotations import resolved, type_parameters
from typedflow.core.translate.to_schema import schema_of
from typedflow.schema.effects import Const, Default, Effect, Resamples
from typedflow.schema.effects.base import Argument, Declaration
from typedflow.schema.errors import InvalidTypeSignatureError
from typedflow.schema.models import Forward, Parameter
from typedflow.schema.nodes import Schema

UNDECLARED: Any = inspect.Parameter.empty


def type_arguments(stage: object, base: type) -> tuple[Any, ...]:
    """The arguments that a stage gives a generic base; none if some class on the way gives none."""
    alias = stage.__dict__.get("__orig_class__")
    return _arguments(alias or type(stage), base, outermost=True)


def _arguments(alias: Any, base: type, outermost: bool = False) -> tuple[Any, ...]:
    cls, args = get_origin(alias) or alias, get_args(alias)
    if cls is base:
        return args
    parameters = getattr(cls, "__parameters__", ())
    if parameters and not args and not outermost:
        return ()
    values = dict(zip(parameters, args, strict=False))
    for parent in cls.__dict__.get("__orig_bases__", cls.__bases__):
        origin = get_origin(parent) or parent
        if origin is not Generic and isinstance(origin, type) and base in origin.__mro__:
            given: Any = resolved(parent, cls.__module__)
            if origin is not given and given.__parameters__ and values:
                given = given[tuple(values.get(each, each) for each in given.__parameters__)]
            if found := _arguments(given, base):
                return found
    return ()


def resolved_signature(
    function: Callable[..., object], local_names: Mapping[str, Any] | None = None
) -> inspect.Signature:
    """The signature of a function or a bound method, with the names in quoted annotations looked up."""
    signature, module = inspect.signature(function), getattr(function, "__module__", "")
    owner = type(getattr(function, "__self__", None))
    names = {**type_parameters(owner), **type_parameters(function), **(local_names or {})}
    parameters = [
        each.replace(annotation=resolved(each.annotation, module, names))
        for each in signature.parameters.values()
    ]
    return inspect.Signature(
        parameters, return_annotation=resolved(signature.return_annotation, module, names)
    )


def function_hints(
    function: Callable[..., object], local_names: Mapping[str, Any] | None = None
) -> tuple[Any, Any]:
    """The annotations of a function's or bound method's first parameter and of its result."""
    signature = resolved_signature(function, local_names)
    first = next((each.annotation for each in signature.parameters.values()), UNDECLARED)
    return first, signature.return_annotation


def forward_contract(model: Any) -> Forward:
    """What the `forward` of a module declares, or any other callable."""
    forward = getattr(model, "forward", model)
    # `nn.Identity` says `Tensor`, but passes anything on.
    if getattr(forward, "__qualname__", "") == "Identity.forward":
        return Forward((), None)
    try:
        signature = resolved_signature(forward)
    except ValueError:  # A traced module has no signature, and nor have some built-in functions.
        return Forward((), None)
    kinds = inspect.Parameter
    named = [
        each
        for each in signature.parameters.values()
        if each.kind not in (kinds.VAR_POSITIONAL, kinds.VAR_KEYWORD)
    ]
    present = {each.kind: each for each in signature.parameters.values()}
    if not named and kinds.VAR_POSITIONAL in present:
        # torch.compile and DistributedDataParallel hand all on to the module that they wrap.
        wrapped = getattr(model, "_orig_mod", getattr(model, "module", None))
        return forward_contract(wrapped) if hasattr(wrapped, "forward") else Forward((), None)

    def schema(hint: object) -> Schema | None:
        return None if hint is UNDECLARED else schema_of(hint, model)

    parameters = tuple(
        Parameter(
            each.name,
            schema(each.annotation),
            each.default is UNDECLARED,
            each.kind is not kinds.KEYWORD_ONLY,
            each.kind is not kinds.POSITIONAL_ONLY,
        )
        for each in named
    )
    contract, rest = Forward(parameters, schema(signature.return_annotation)), present.get(kinds.VAR_KEYWORD)
    if rest is None:
        return contract
    is_unpacked = get_origin(rest.annotation) in (Unpack, typing_extensions.Unpack)
    return contract.with_rest(rest.name, schema(get_args(rest.annotation)[0]) if is_unpacked else None)


def literal_names(hint: object) -> tuple[str, ...]:
    """The strings of `Literal["a", "b"]`, or of a union of such."""
    if get_origin(hint) is Literal:
        return get_args(hint)
    return tuple(name for member in get_args(hint) for name in literal_names(member))


def resampled_axes(stage: object) -> frozenset[str]:
    markers = type_arguments(stage, Resamples) if isinstance(stage, Resamples) else ()
    return frozenset(name for marker in markers for name in literal_names(marker))


def declared_effects(stage: object, base: type) -> tuple[Effect, ...]:
    """The effects in a stage's marker base, filled from the attributes named like its parameters."""
    owner = type(stage).__name__

    def value_of(parameter: str, default: object) -> object:
        if not hasattr(stage, parameter):
            raise InvalidTypeSignatureError(
                f"{owner} declares an effect on `{parameter}`, so it must keep self.{parameter}."
            )
        return getattr(stage, parameter)

    return tuple(declaration.bind(value_of) for declaration in _declarations(type(stage), base))


def _declarations(cls: type, base: type) -> list[Declaration]:
    declarations = []
    for marker in _arguments(cls, base):
        kind = get_origin(marker)
        if not (isinstance(kind, type) and issubclass(kind, Effect)):
            raise InvalidTypeSignatureError(
                f"{cls.__name__}: {marker} is not a key effect with its arguments."
            )
        declarations.append(Declaration(kind, tuple(_argument(cls, each) for each in get_args(marker))))
    return declarations


def _argument(cls: type, hint: object) -> Argument:
    origin, args = get_origin(hint), get_args(hint)
    if origin is Const:
        return Argument(None, _value(args[0]))
    if origin is Default:
        return Argument(_value(args[0]), _value(args[1]))
    if origin is Literal and len(args) == 1 and isinstance(args[0], str):
        return Argument(args[0])
    raise InvalidTypeSignatureError(
        f'{cls.__name__}: an effect takes Literal["parameter"], Default[...] or Const[...], not {hint}.'
    )


def _value(hint: object) -> Any:
    values = get_args(hint) if get_origin(hint) is Literal else (None,)
    return values[0] if len(values) == 1 else values
