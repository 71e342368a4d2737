"""Stages that add keys to a record."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, Generic, Never

from typing_extensions import TypeVar

from typedflow.core.annotations import signature_schema
from typedflow.core.calls import per_thread
from typedflow.core.kinds import Processor
from typedflow.core.outputs import invalid_output
from typedflow.core.signatures import function_hints, literal_names, resampled_axes, type_arguments
from typedflow.schema.contracts import Patches
from typedflow.schema.edges import Contract
from typedflow.schema.nodes import Record, Schema
from typedflow.schema.wording import listed

Needs = TypeVar("Needs", contravariant=True)
Adds = TypeVar("Adds", covariant=True)
Drops = TypeVar("Drops", covariant=True, default=Never)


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
        if call.debug and (omitted := _omitted(contract.adds, added)):
            raise invalid_output(call, f"it promises {listed(omitted)}, but returned {listed(added)}")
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


def _omitted(adds: Schema, added: Mapping[str, object]) -> list[str]:
    # Once merged, a key that the input had already would hide the omission.
    return sorted(adds.fields.keys() - adds.optional - added.keys()) if isinstance(adds, Record) else []
