"""The contract of a model, whose `forward` takes one item, or the keys of a record by keyword."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from typedflow.schema.contracts import Maps, Untyped
from typedflow.schema.edges import Contract, Edge
from typedflow.schema.fit import derives, fit, is_standard
from typedflow.schema.indices import require_all_live
from typedflow.schema.messages import Path, show_path
from typedflow.schema.nodes import (
    ANY_RECORD,
    ANYTHING,
    MAPPING,
    OBJECT,
    SEQUENCE,
    STR,
    Array,
    Instance,
    Record,
    Schema,
    Tuple,
    Union,
    Unknown,
    alternatives,
    axes_in,
    fields_in,
)
from typedflow.schema.wording import listed

# What people call a whole record. A parameter of such a name gets it, even if it has that key too.
RECORD_NAMES = frozenset({"batch", "data", "features", "input", "inputs", "item", "sample", "x"})
# `**_` says that the other keys are not read.
_UNREAD = "_"


@dataclass(frozen=True)
class Parameter:
    """A parameter of `forward`. `schema` is None if it has no annotation."""

    name: str
    schema: Schema | None
    required: bool = True
    positional: bool = True
    keyword: bool = True


@dataclass(frozen=True)
class Forward(Contract):
    parameters: tuple[Parameter, ...]
    gives: Schema | None
    takes_any_keyword: bool = False
    # The name of its `**` parameter, unless a TypedDict declares the keys of that.
    undeclared_rest: str | None = None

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

    def with_rest(self, name: str, unpacked: Schema | None) -> "Forward":
        """With a `**` parameter of that name. `unpacked` is what its `Unpack[...]` holds, if it has one."""
        if not isinstance(unpacked, Record):
            return replace(self, takes_any_keyword=True, undeclared_rest=name)
        keywords = (
            Parameter(key, schema, key not in unpacked.optional, positional=False)
            for key, schema in unpacked.fields.items()
        )
        return replace(self, parameters=(*self.parameters, *keywords), takes_any_keyword=True)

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
            if refuses_records or not takes_dict(first.schema):
                return refuses_records and (
                    first.name in keys or _is_array(first.schema) or not first.required
                )
            # A dict may be one key of the record, as those of a model that takes its points by domain are.
            is_one_of_several = not first.required or any(each.name in keys for each in others)
            return first.name in keys and is_one_of_several and not _means_the_record(first)
        # Only names are left to go by.
        if first.name in keys:
            return (
                first.name not in RECORD_NAMES
                or self.takes_any_keyword
                or any(each.name in keys for each in others)
            )
        return not first.required and any(each.name in keys for each in others)

    def sources(self, keys: Collection[str]) -> dict[str, str]:
        """The key that feeds each parameter."""
        queries = {query_first(key): key for key in keys if "_query_" in key}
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
        edge.unverified += self.doubts(produced, keys, edge.target)
        if bare:
            edge.unverified.append(f"the forward of {edge.target} has no annotation on {listed(bare)}")
        return output

    def without(self, names: Collection[str]) -> "Forward":
        """What is left for a record, where a call fills these parameters by itself."""
        return replace(self, parameters=tuple(each for each in self.parameters if each.name not in names))

    def doubts(self, produced: Schema, keys: Collection[str] | None, model: str) -> list[str]:
        """Why the model may fail on an item that fits its annotations. `keys` is as for `given`."""
        return (self.keyword_doubts if self.by_keyword(keys) else self.whole_doubts)(produced, model)

    def whole_doubts(self, produced: Schema, model: str) -> list[str]:
        """The `doubts` where the whole item goes to the first parameter."""
        if not self.parameters:
            return _about(model, ["has no parameter"] if self.gives else [])
        first, *others = self.parameters
        unfed = [_lacks((each.name,)) for each in others if each.schema and _holds_tensors(each.schema)]
        return _about(model, [*(_doubts(produced, first.schema, ()) if first.schema else ()), *unfed])

    def keyword_doubts(self, produced: Schema, model: str) -> list[str]:
        """The `doubts` where a record's keys are passed by keyword."""
        found = [*_doubts(produced, self._keywords(fields_in(produced)), ())]
        if nameless := [each.name for each in self.parameters if not each.keyword]:
            found.append(f"takes {listed(nameless)} by position only, but keys go by keyword")
        if self.undeclared_rest and (self.undeclared_rest != _UNREAD or not self.parameters):
            found.append(
                f"takes **{self.undeclared_rest}, and does not say which keys. Declare them with "
                f"Unpack[...] of a TypedDict, or write **{_UNREAD} beside the keys that it reads"
            )
        return _about(model, found)

    def _wants(self, keys: Collection[str] | None) -> Schema:
        if self.by_keyword(keys):
            return self._keywords(keys or ())
        whole = next((each.schema or ANYTHING for each in self.parameters), ANYTHING)
        # `dict[str, Tensor]` is how models say "a batch", also one that has names beside its tensors.
        is_batch = _is_dict(whole) or (keys is not None and any(map(_is_dict, alternatives(whole))))
        return ANY_RECORD if is_batch else whole

    def _keywords(self, keys: Collection[str]) -> Record:
        sources = self.sources(keys)
        optional = frozenset(sources[each.name] for each in self.parameters if not each.required)
        fields = {sources[each.name]: each.schema or ANYTHING for each in self.parameters}
        return Record(fields, optional, open=True)


def query_first(key: str) -> str:
    """AB-UPT's name for `<domain>_query_<field>`."""
    return f"query_{key.replace('_query_', '_', 1)}"


def _about(model: str, doubts: list[str]) -> list[str]:
    return [f"the forward of {model} {each}" for each in dict.fromkeys(doubts)]


def _doubts(produced: Schema, wanted: Schema, path: Path) -> Iterator[str]:
    """What an annotation leaves open of the keys that a model needs."""
    place = f" as {show_path(path)}" if path else ""
    for member in alternatives(wanted):
        if _is_dict(member) or (_is_anything(member) and isinstance(produced, Record)):
            yield f"takes a dict{place}, and does not say which keys"
        elif isinstance(member, Record) and isinstance(produced, Record):
            if member.fields and member.fields.keys() <= member.optional - produced.fields.keys():
                yield f"may get nothing{place}: {listed(sorted(member.fields))} are optional, and none is fed"
                continue
            for key, field in sorted(member.fields.items()):
                if key in produced.fields:
                    yield from _doubts(produced.fields[key], field, (*path, key))
                elif key in member.optional and _holds_tensors(field):
                    yield _lacks((*path, key))
        elif isinstance(member, Instance) and isinstance(produced, Instance) and _is_container(member):
            for have, want in zip(produced.args, member.args, strict=False):
                yield from _doubts(have, want, (*path, ...))


def _lacks(path: Path) -> str:
    return f"may need tensors in the optional {show_path(path)}, which nothing feeds"


def takes_dict(schema: Schema) -> bool:
    """Whether it is a dict or a TypedDict, perhaps an optional one."""
    return any(isinstance(each, Record) or _is_dict(each) for each in alternatives(schema))


def _holds_tensors(schema: Schema) -> bool:
    """Whether it is a container that may hold some. One default then stands for any number of inputs."""
    return any(_is_container(each) and _may_be_tensors(each) for each in alternatives(schema))


def _is_container(schema: Schema) -> bool:
    if isinstance(schema, Instance):
        return schema.cls.name != STR.name and any(derives(schema.cls, each) for each in (MAPPING, SEQUENCE))
    return isinstance(schema, Record | Tuple)


def _may_be_tensors(schema: Schema) -> bool:
    match schema:
        case Record():
            return any(map(_may_be_tensors, schema.fields.values()))
        case Tuple(items=parts) | Union(members=parts):
            return any(map(_may_be_tensors, parts))
        case Instance() if _is_container(schema):
            return not schema.args or any(map(_may_be_tensors, schema.args))
    return isinstance(schema, Array | Unknown) or _is_anything(schema)


def _means_the_record(parameter: Parameter) -> bool:
    """Whether a parameter gets the whole record, although that has a key of its name."""
    return parameter.name in RECORD_NAMES or any(
        isinstance(each, Record) and parameter.name in each.fields
        for each in alternatives(parameter.schema or ANYTHING)
    )


def _is_anything(schema: Schema) -> bool:
    return schema == ANYTHING or (isinstance(schema, Instance) and schema.cls.name == OBJECT)


def _declares_keys(parameters: tuple[Parameter, ...]) -> bool:
    return any(isinstance(each.schema, Record) for each in parameters)


def _is_array(schema: Schema) -> bool:
    return any(isinstance(each, Array) for each in alternatives(schema))


def _is_dict(schema: Schema | None) -> bool:
    return isinstance(schema, Instance) and is_standard(schema.cls) and bool(derives(schema.cls, MAPPING))
