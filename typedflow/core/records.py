"""Stages on records: patches, and stages that declare key effects."""

import inspect
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Generic, Never, NotRequired, TypeAlias, TypeVarTuple, overload

from typing_extensions import TypeVar

from typedflow.core.adapters import local_names_of_caller, make_picklable
from typedflow.core.chain import ProcessorChain, linked
from typedflow.core.kinds import Collator, Fork, Next, Pipeline, Processor
from typedflow.core.runtime.call import invalid_output, per_thread, value_at
from typedflow.core.runtime.lazy import edited, held
from typedflow.core.stage import RowWise, Undo, derived
from typedflow.core.translate.declarations import (
    UNDECLARED,
    declared_effects,
    function_hints,
    literal_names,
    resampled_axes,
    resolved_signature,
    type_arguments,
)
from typedflow.core.translate.from_schema import typed_dict
from typedflow.core.translate.to_schema import signature_schema
from typedflow.core.translate.values import is_tensor
from typedflow.migrations import restore
from typedflow.schema.contracts import Edits, Gathers, Patches
from typedflow.schema.edges import Contract
from typedflow.schema.effects import OnTensors
from typedflow.schema.errors import ConfigError, InvalidTypeSignatureError
from typedflow.schema.nodes import Array, Record

Needs = TypeVar("Needs", contravariant=True)
Adds = TypeVar("Adds", covariant=True)
Drops = TypeVar("Drops", covariant=True, default=Never)
Effects = TypeVarTuple("Effects")
# The keys of a key stage are known only from its arguments, so this is its untyped border.
AnyRecord: TypeAlias = Mapping[str, Any]


class Patch(Processor[Needs, Any], Generic[Needs, Adds, Drops]):
    """A stage that adds or replaces some keys of a record, and lets the others pass. Write `apply`.

    `Needs` is a TypedDict of the keys that it reads, and `Adds` one of those that it returns. The other keys
    keep their types. An optional third parameter, such as `Literal["position"]`, names keys to drop.

    A chain of patches is a `Patch` too, so a function that returns one declares `-> Patch[Needs, Adds]`. With
    `-> Processor[Needs, Adds]`, the other keys would be lost to mypy.

    >>> from typing import TypedDict
    >>> class Speed(TypedDict):
    ...     speed: float
    >>> class Doubled(Patch[Speed, Speed]):
    ...     def apply(self, sample: Speed) -> Speed:
    ...         return {"speed": 2 * sample["speed"]}
    >>> Doubled()({"speed": 1.5, "name": "car"})
    {'speed': 3.0, 'name': 'car'}
    """

    @abstractmethod
    def apply(self, sample: Needs, /) -> Adds:
        """The keys to add or replace. It must not change `sample` or its tensors."""

    def __call__(self, sample: Needs, /) -> Any:
        """A new record: `sample` without the dropped keys, and with those that `apply` returns."""
        added, contract = self.apply(sample), self._contract
        assert isinstance(contract, Patches)
        call = per_thread.call
        if not isinstance(added, Mapping):
            raise invalid_output(call, f"`apply` returned {type(added).__name__}, not a dict of the new keys")
        if call.modes is not None:
            call.scratch.patched[id(self)] = added
        record: Any = sample
        return edited(record, added, contract.drops)

    @overload  # type: ignore[override]
    def __rshift__(self, following: "Patch[Any, Any, Any]", /) -> "Patch[Needs, Any, Any]": ...
    @overload
    def __rshift__(self, following: Fork[Any, Next], /) -> Fork[Needs, Next]: ...
    @overload
    def __rshift__(self, following: Processor[Any, Next], /) -> Processor[Needs, Next]: ...
    @overload
    def __rshift__(self, following: Pipeline[Any, Next], /) -> Pipeline[Needs, Next]: ...
    @overload
    def __rshift__(self, following: Callable[[Any], Any], /) -> Processor[Needs, Any]: ...
    def __rshift__(self, following: object, /) -> Any:
        """A chain in which `following` gets the patched record. Two patches give a `Patch`."""
        return linked(self, following, PatchChain if isinstance(following, Patch) else None)

    def _declared_hints(self) -> tuple[Any, Any]:
        declared = type_arguments(self, Patch) or function_hints(self.apply)
        return declared[0], declared[1]

    def _declared_contract(self) -> Contract:
        drops = tuple(key for hint in type_arguments(self, Patch)[2:] for key in literal_names(hint))
        needs, adds = signature_schema(self.input_type, self), signature_schema(self.output_type, self)
        return Patches(needs, adds, drops, resampled_axes(self))


class PatchChain(ProcessorChain, Patch[Any, Any, Any]):
    """Patches joined by `>>`."""

    def apply(self, sample: Any, /) -> Any:
        before, after = held(sample), self(sample)
        return {
            key: after[key]
            for key, each in held(after).items()
            if key not in before or each is not before[key]
        }


class Computed(Patch[Any, Any]):
    """A function of some keys, whose result goes under one key."""

    inverse_function: Callable[..., Any] | None = None

    def __init__(
        self,
        function: Callable[..., object],
        key: str | None,
        local_names: Mapping[str, Any],
        inverse: Callable[..., object] | None = None,
    ) -> None:
        super().__init__(name=getattr(function, "__name__", type(function).__name__))
        self.function = function
        self.key = key or self.name
        self.__doc__ = function.__doc__
        signature = resolved_signature(function, local_names)
        if signature.return_annotation is UNDECLARED or UNDECLARED in (
            each.annotation for each in signature.parameters.values()
        ):
            raise InvalidTypeSignatureError(
                f"@computed needs annotations on the parameters and the result of {self.name}."
            )
        self._required = _keys_taken(function, self.name)
        if inverse is not None:
            self.inverse_function = inverse
            if self.key not in self._required or self.key not in self._inverse_takes:
                raise ConfigError(
                    f"An inverse gives back the value that a function replaced, so {self.name} and its "
                    f"inverse both need a parameter `{self.key}`."
                )
        # Local names are gone later; those of a module may be defined only further down.
        self._local_hints = self._records(signature) if local_names else None

    def apply(self, sample: AnyRecord, /) -> Any:
        return {self.key: self.function(**_given_keys(self._required, sample))}

    def _own_inverse(self) -> Undo | None:
        if self.inverse_function is None:
            return None
        return lambda record: {**record, self.key: self._replaced(record)}

    def _replaced(self, record: AnyRecord) -> object:
        """The inverse is written for one sample, as the function is, so a batch is taken apart."""
        inverse = self.inverse_function
        assert inverse is not None
        given = _given_keys(self._inverse_takes, record)
        batch = given[self.key]
        if not is_tensor(batch) or batch.ndim - 1 != self._result_axes:
            return inverse(**given)
        import torch

        stacked = [
            key for key, each in given.items() if is_tensor(each) and each.shape[:1] == batch.shape[:1]
        ]
        samples = (given | {key: given[key][at] for key in stacked} for at in range(len(batch)))
        return torch.stack([inverse(**sample) for sample in samples])

    @derived
    def _result_axes(self) -> int | None:
        result = signature_schema(self.output_type, self)
        array = result.fields[self.key] if isinstance(result, Record) else None
        if not isinstance(array, Array) or array.shape is None or any(axis.variadic for axis in array.shape):
            return None
        return len(array.shape)

    @derived
    def _inverse_takes(self) -> dict[str, bool]:
        assert self.inverse_function is not None
        return _keys_taken(self.inverse_function, f"the inverse of {self.name}")

    def _declared_hints(self) -> tuple[Any, Any]:
        return self._local_hints or self._records(resolved_signature(self.function))

    def _declared_contract(self) -> Contract:
        """Its records are known by their keys, as no class of the user's names them."""
        contract = super()._declared_contract()
        assert isinstance(contract, Patches)
        assert isinstance(contract.needs, Record)
        return replace(contract, needs=replace(contract.needs, name=""))

    def _records(self, signature: inspect.Signature) -> tuple[Any, Any]:
        optional: Any = NotRequired
        needs = {
            key: each.annotation if self._required[key] else optional[each.annotation]
            for key, each in signature.parameters.items()
        }
        return typed_dict("Needs", needs), typed_dict("Adds", {self.key: signature.return_annotation})

    def __getstate__(self) -> dict[str, Any]:
        make_picklable(self.function)
        inverse, holder = self.inverse_function, getattr(self.function, "__qualname__", "")
        # A lambda has no name of its own, but can be found on the stage, as the function is.
        if inverse and getattr(inverse, "__name__", "") == "<lambda>" and holder.endswith(".function"):
            inverse.__qualname__ = f"{holder.removesuffix('.function')}.inverse_function"
        return super().__getstate__()


class RowWiseComputed(Computed, RowWise):
    """A `Computed` that treats each row by itself."""


def _keys_taken(function: Callable[..., object], name: str) -> dict[str, bool]:
    """The keys that a function takes, and whether it requires each."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:
        raise InvalidTypeSignatureError(
            f"@computed passes each key by its name, but {name} does not name its parameters. "
            "Write a lambda whose parameters are keys."
        ) from None
    for each in parameters.values():
        if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            raise InvalidTypeSignatureError(
                f"@computed passes each key by its name, but {name} cannot take `{each.name}` so."
            )
    return {key: each.default is UNDECLARED for key, each in parameters.items()}


def _given_keys(takes: Mapping[str, bool], record: AnyRecord) -> dict[str, Any]:
    return {key: value_at(record, key) for key, required in takes.items() if required or key in record}


@overload
def computed(function: Callable[..., object], /) -> Patch[Any, Any]: ...
@overload
def computed(
    key: str | None = None, /, *, inverse: Callable[..., object] | None = None, row_wise: bool = False
) -> Callable[[Callable[..., object]], Patch[Any, Any]]: ...
def computed(
    function_or_key: Callable[..., object] | str | None = None,
    /,
    *,
    inverse: Callable[..., object] | None = None,
    row_wise: bool = False,
) -> Any:
    """Make a `Patch` of a function: its parameters are the keys that it needs, and its name the one it adds.

    Parameters and result need annotations. A parameter with a default is a key that may be missing.

    Args:
        function_or_key: The function; or, as in `@computed("pressure")`, the key to add or to replace.
        inverse: A function that gives the replaced value back, for one sample. Its parameters are keys too.
        row_wise: Whether a row's result is independent of the other rows, as with `RowWise`.

    >>> @computed
    ... def area(width: float, height: float) -> float:
    ...     return width * height
    >>> area({"width": 2.0, "height": 3.0})
    {'width': 2.0, 'height': 3.0, 'area': 6.0}
    """
    local_names, kind = local_names_of_caller(), RowWiseComputed if row_wise else Computed
    if not (inverse is None or callable(inverse)):
        raise ConfigError(f"The inverse of @computed is a function of keys, not {inverse!r}.")
    if callable(function_or_key):
        return kind(function_or_key, None, local_names, inverse)
    if not isinstance(function_or_key, str | None) or function_or_key == "":
        raise ConfigError(f"@computed takes a function or the name of a key, not {function_or_key!r}.")
    return lambda function: kind(function, function_or_key, local_names, inverse)


class KeyStage(Processor[AnyRecord, Any], Generic[*Effects]):
    """A stage whose keys are constructor arguments. Declare its effects, and write `__call__`.

    The type arguments are effects from `typedflow.effects`, as in `KeyStage[Renames[Literal["key_map"]]]`.
    They apply in order. Each argument of an effect names a constructor parameter, which the stage must keep
    as an attribute of the same name. mypy, construction and debug mode all read this one declaration.

    Such a stage takes tensors and NumPy arrays, and each key keeps its class. With the second base
    `OnTensors` it takes tensors only.
    """

    __setstate__ = restore

    def _declared_hints(self) -> tuple[Any, Any]:
        return AnyRecord, dict[str, Any]

    def _declared_contract(self) -> Contract:
        return Edits(declared_effects(self, KeyStage), isinstance(self, OnTensors))


class KeyCollator(Collator[AnyRecord, Any], Generic[*Effects]):
    """A collator whose keys are constructor arguments. Declare its effects, and write `__call__`.

    It is declared as a `KeyStage` is, as in `KeyCollator[Stacks[Literal["items"], Const[None]]]`. Its effects
    are `Stacks`, `Concatenates`, `Offsets`, `Pads` and `PadsWithMask`. Each makes a part of the batch.
    """

    __setstate__ = restore

    def _declared_hints(self) -> tuple[Any, Any]:
        return Sequence[AnyRecord], dict[str, Any]

    def _declared_contract(self) -> Contract:
        return Gathers(declared_effects(self, KeyCollator), isinstance(self, OnTensors))
