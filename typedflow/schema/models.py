"""The contract of a model, whose `forward` takes one item, or the keys of a record by keyword."""

from collections.abc import Collection
from dataclasses import dataclass

from typedflow.schema.contracts import Maps, Untyped
from typedflow.schema.edges import Contract, Edge
from typedflow.schema.fit import derives, fit, is_standard
from typedflow.schema.indices import require_all_live
from typedflow.schema.nodes import (
    ANY_RECORD,
    ANYTHING,
    MAPPING,
    Array,
    Instance,
    Record,
    Schema,
    Union,
    Unknown,
    axes_in,
)
from typedflow.schema.wording import listed

# What people call a whole record. A parameter of such a name gets it, even if it has that key too.
RECORD_NAMES = frozenset({"batch", "data", "features", "input", "inputs", "item", "sample", "x"})


@dataclass(frozen=True)
class Parameter:
    """A parameter of `forward`. `schema` is None if it has no annotation."""

    name: str
    schema: Schema | None
    required: bool = True
    positional: bool = True


@dataclass(frozen=True)
class Forward(Contract):
    parameters: tuple[Parameter, ...]
    gives: Schema | None
    takes_any_keyword: bool = False

    @property
    def takes(self) -> Schema:
        # A lone tensor may come by itself or under its name, so nothing is certain of what enters.
        return self.assumes if self.by_keyword(None) == self.by_keyword(()) else ANYTHING

    @property
    def assumes(self) -> Schema:
        return self._wants(None)

    @property
    def is_typed(self) -> bool:
        """Whether it declares keys or shapes. torch's own layers, some of which work in place, do not."""
        declared = [each.schema for each in self.parameters if each.schema is not None]
        return any(isinstance(each, Record) or any(axes_in(each)) for each in declared)

    def by_keyword(self, keys: Collection[str] | None) -> bool:
        """Whether a record with these keys goes by keyword. None stands for an item that is no record."""
        if not self.parameters:
            return self.takes_any_keyword
        first, *others = self.parameters
        if not first.positional or any(each.required for each in others):
            return True
        if keys is None:
            return False
        keys = [name for name, key in self.sources(keys).items() if key in keys]
        if first.schema is not None and first.schema != ANYTHING:
            refuses_records = fit(ANY_RECORD, first.schema).outcome == "mismatch"
            return refuses_records and (first.name in keys or _is_array(first.schema) or not first.required)
        # Only names are left to go by.
        if first.name in keys:
            return (
                first.name not in RECORD_NAMES
                or self.takes_any_keyword
                or any(each.name in keys for each in others)
            )
        return not first.required and any(each.name in keys for each in others)

    def sources(self, keys: Collection[str]) -> dict[str, str]:
        """The key that feeds each parameter. AB-UPT puts `query` before the domain."""
        queries = {f"query_{key.replace('_query_', '_', 1)}": key for key in keys if "_query_" in key}
        names = (each.name for each in self.parameters)
        return {name: name if name in keys else queries.get(name, name) for name in names}

    def given(self, keys: Collection[str] | None) -> Maps:
        """The model as a typed stage, for a record with these keys, or with None for another item."""
        return Maps(self._wants(keys), self.gives or Unknown("the model's result has no annotation"))

    def apply(self, produced: Schema, edge: Edge) -> Schema:
        keys: Collection[str] | None = () if _is_dict(produced) else None
        if isinstance(produced, Record):
            keys = produced.fields
        output = self.given(keys).apply(produced, edge)
        fed = self.parameters[:1]
        if self.takes_any_keyword or not (self.by_keyword(keys) or _declares_keys(fed)):
            require_all_live(produced)
        if self.by_keyword(keys):
            sources = self.sources(keys := keys or ())
            fed = tuple(each for each in self.parameters if each.required or sources[each.name] in keys)
        bare = [each.name for each in fed if each.schema is None]
        if self.gives is None and all(each.schema is None for each in self.parameters):
            return Untyped().apply(produced, edge)
        if fed and not self.by_keyword(keys) and _is_dict(fed[0].schema):
            edge.unverified.append(f"the forward of {edge.target} takes a dict, and does not say which keys")
        if bare:
            edge.unverified.append(f"the forward of {edge.target} has no annotation on {listed(bare)}")
        return output

    def _wants(self, keys: Collection[str] | None) -> Schema:
        if not self.by_keyword(keys):
            whole = next((each.schema or ANYTHING for each in self.parameters), ANYTHING)
            # `dict[str, Tensor]` is how models say "a batch", also one that has names beside its tensors.
            return ANY_RECORD if _is_dict(whole) else whole
        sources = self.sources(keys or ())
        optional = frozenset(sources[each.name] for each in self.parameters if not each.required)
        fields = {sources[each.name]: each.schema or ANYTHING for each in self.parameters}
        return Record(fields, optional, open=True)


def _declares_keys(parameters: tuple[Parameter, ...]) -> bool:
    return any(isinstance(each.schema, Record) for each in parameters)


def _is_array(schema: Schema) -> bool:
    members = schema.members if isinstance(schema, Union) else (schema,)
    return any(isinstance(each, Array) for each in members)


def _is_dict(schema: Schema | None) -> bool:
    return isinstance(schema, Instance) and is_standard(schema.cls) and bool(derives(schema.cls, MAPPING))
