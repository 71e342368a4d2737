"""Stages on records: patches, and stages that declare key effects."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, Never, TypeAlias, TypeVarTuple

from typing_extensions import TypeVar

from typedflow.core.kinds import Collator, Processor
from typedflow.core.runtime.call import failure, invalid_output, per_thread
from typedflow.core.translate.declarations import (
    declared_effects,
    function_hints,
    literal_names,
    resampled_axes,
    type_arguments,
)
from typedflow.core.translate.to_schema import signature_schema
from typedflow.schema.contracts import Edits, Gathers, Patches
from typedflow.schema.edges import Contract
from typedflow.schema.wording import did_you_mean, listed, quoted

Needs = TypeVar("Needs", contravariant=True)
Adds = TypeVar("Adds", covariant=True)
Drops = TypeVar("Drops", covariant=True, default=Never)
Effects = TypeVarTuple("Effects")
# The keys of a key stage are known only from its arguments, so this is its untyped border.
AnyRecord: TypeAlias = Mapping[str, Any]


class Patch(Processor[Needs, Any], Generic[Needs, Adds, Drops]):
    """Write `apply`, which returns the new keys. The others pass through, except a `Literal` of `Drops`."""

    @abstractmethod
    def apply(self, sample: Needs, /) -> Adds: ...

    def __call__(self, sample: Needs, /) -> Any:
        added, contract = self.apply(sample), self._contract
        assert isinstance(contract, Patches)
        call = per_thread.call
        if not isinstance(added, Mapping):
            raise invalid_output(call, f"`apply` returned {type(added).__name__}, not a dict of the new keys")
        if call.modes is not None:
            call.scratch.patched[id(self)] = added
        record: Any = sample
        kept = dict(record)
        for key in contract.drops:
            kept.pop(key, None)
        kept.update(added)
        return kept

    def _declared_hints(self) -> tuple[Any, Any]:
        declared = type_arguments(self, Patch) or function_hints(self.apply)
        return declared[0], declared[1]

    def _declared_contract(self) -> Contract:
        drops = tuple(key for hint in type_arguments(self, Patch)[2:] for key in literal_names(hint))
        needs, adds = signature_schema(self.input_type), signature_schema(self.output_type)
        return Patches(needs, adds, drops, resampled_axes(self))


class KeyStage(Processor[AnyRecord, Any], Generic[*Effects]):
    """A processor declared by effects, as in `KeyStage[Renames[Literal["key_map"]]]`.

    An effect names constructor parameters, which the stage keeps as attributes of the same names.
    """

    def _declared_hints(self) -> tuple[Any, Any]:
        return AnyRecord, dict[str, Any]

    def _declared_contract(self) -> Contract:
        return Edits(declared_effects(self, KeyStage))


class KeyCollator(Collator[AnyRecord, Any], Generic[*Effects]):
    """A collator declared by effects, as in `KeyCollator[Stacks[Literal["items"], Const[None]]]`."""

    def _declared_hints(self) -> tuple[Any, Any]:
        return Sequence[AnyRecord], dict[str, Any]

    def _declared_contract(self) -> Contract:
        return Gathers(declared_effects(self, KeyCollator))


def value_at(record: AnyRecord, key: str) -> Any:
    """`record[key]`, with an error that names the stage, the item and the nearest key."""
    try:
        return record[key]
    except KeyError:
        known = f"The keys there are {listed(record)}.{did_you_mean(key, record)}"
        raise failure(f"the key {quoted(key)} is missing. {known}") from None
