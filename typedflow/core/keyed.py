"""Stages whose keys are given to their constructors, and declared as key effects."""

from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeAlias, TypeVarTuple

from typedflow.core.calls import failure
from typedflow.core.kinds import Collator, Processor
from typedflow.core.signatures import declared_effects
from typedflow.schema.contracts import Edits, Gathers
from typedflow.schema.edges import Contract
from typedflow.schema.wording import did_you_mean, listed, quoted

Effects = TypeVarTuple("Effects")
# The keys of a key stage are known only from its arguments, so this is its untyped border.
AnyRecord: TypeAlias = Mapping[str, Any]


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
