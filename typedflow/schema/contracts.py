"""The contracts of single stages: typed, patching, declared by key effects, or untyped."""

from dataclasses import dataclass, replace
from typing import ClassVar

from typedflow.schema.edges import Contract, Edge
from typedflow.schema.effects import Effect
from typedflow.schema.effects.collation import require_offsets
from typedflow.schema.indices import require_all_live, with_read_indices, with_stale_indices
from typedflow.schema.messages import left_out
from typedflow.schema.nodes import (
    ANY_RECORD,
    ANYTHING,
    LIST,
    SEQUENCE,
    Array,
    Instance,
    Record,
    Schema,
    Tuple,
    Unknown,
    Variable,
    axes_in,
    fields_in,
    union,
)
from typedflow.schema.records import as_record, handed_on, require_sample
from typedflow.schema.shapes import Match
from typedflow.schema.substitution import Substitution, inherit
from typedflow.schema.uses import KeyUse, in_turn, writing


def samples_of(sample: Schema) -> Instance:
    return Instance(SEQUENCE, (sample,))


def sample_in(produced: Schema, edge: Edge) -> Schema:
    """The element of the sequence of samples that a collator is given."""
    edge.require(produced, samples_of(ANYTHING))
    return _element(produced)


def _element(produced: Schema) -> Schema:
    if isinstance(produced, Tuple):
        return union(produced.items)
    return produced.args[0] if isinstance(produced, Instance) and produced.args else ANYTHING


def collated(batch: Schema) -> Schema:
    return replace(batch, collated=True) if isinstance(batch, Record | Unknown) else batch


def _keys_of(schema: Schema) -> tuple[str, ...]:
    return tuple(fields_in(schema))


def _axis_names(schema: Schema) -> set[str]:
    return {axis.name for axis in axes_in(schema)}


@dataclass(frozen=True)
class Maps(Contract):
    """A stage with a declared input and output, which share their axis names."""

    wants: Schema
    gives: Schema
    resamples: frozenset[str] = frozenset()
    collates: bool = False
    # It hands on the very values that it takes, so they keep the marks that it does not mention.
    passes: bool = False

    @property
    def takes(self) -> Schema:
        # Samples come in a list, so a collator may say either.
        is_list = self.collates and isinstance(self.wants, Instance) and self.wants.cls.name == LIST.name
        return samples_of(_element(self.wants)) if is_list else self.wants

    @property
    def ports(self) -> tuple[str, ...] | None:
        return tuple(self.gives.fields) if isinstance(self.gives, Record) and self.gives.ports else None

    def use(self, record: Record) -> KeyUse:
        reads = _keys_of(self.wants)
        return KeyUse(reads) if self.passes else writing(reads, _keys_of(self.gives))._replace(exact=False)

    def apply(self, produced: Schema, edge: Edge) -> Schema:
        match = edge.require(produced, self.takes)
        edge.note_unfed(produced, self.wants, others_pass=False)
        if not isinstance(_element(self.wants) if self.collates else self.wants, Record | Variable):
            require_all_live(produced)
        output = Substitution(edge, match, _axis_names(self.wants), self.resamples, self.collates)(self.gives)
        wants = self.wants
        if self.collates:
            wants, produced = _element(wants), _element(produced)
        output = inherit(output, wants, produced, self.passes)
        return collated(output) if self.collates else self._noting_losses(output, produced, edge)

    def _noting_losses(self, output: Schema, produced: Schema, edge: Edge) -> Schema:
        if not (isinstance(output, Record) and isinstance(produced, Record)) or output.open or output.ports:
            return output
        fate = left_out(edge.stage, self.wants, self.gives, self.passes)
        gone = {**produced.gone, **dict.fromkeys(produced.fields, fate), **output.gone}
        return replace(output, gone={key: each for key, each in gone.items() if key not in output.fields})


@dataclass(frozen=True)
class Planned(Contract):
    """A collator whose stages have been checked elsewhere, so that its batch is known exactly."""

    sample: Record
    batch: Record

    @property
    def takes(self) -> Schema:
        return samples_of(self.sample)

    def apply(self, produced: Schema, edge: Edge) -> Schema:
        edge.require(produced, self.takes)
        return collated(self.batch)


@dataclass(frozen=True)
class Patches(Contract):
    """A stage that adds and drops keys, and lets the others pass."""

    needs: Schema
    adds: Schema
    drops: tuple[str, ...] = ()
    resamples: frozenset[str] = frozenset()
    edits: ClassVar[bool] = True

    @property
    def takes(self) -> Schema:
        return self.needs

    @property
    def assumes(self) -> Schema:
        return ANY_RECORD

    def use(self, record: Record) -> KeyUse:
        adds = self.adds if isinstance(self.adds, Record) else Record({})
        picks = [
            key
            for key, value in adds.fields.items()
            if any(axis.name in self.resamples for axis in axes_in(value))
        ]
        return writing((*_keys_of(self.needs), *self.drops, *sorted(adds.optional)), adds.fields)._replace(
            drops=self.drops,
            picks=tuple(picks),
            exact=isinstance(self.needs, Record) and adds is self.adds,
        )

    def apply(self, produced: Schema, edge: Edge) -> Schema:
        match = edge.require(produced, self.needs)
        before = as_record(produced, edge)
        edge.note_unfed(before, self.needs, others_pass=True)
        handed_on(before, [key for key in self.drops if key not in before.optional], edge)
        if not isinstance(self.adds, Record):
            require_all_live(before)
            return replace(ANY_RECORD, collated=before.collated)
        known = before.edited(assumed_shapes(self.needs, before, match, edge))
        substitute = Substitution(edge, match, _axis_names(self.needs), self.resamples)
        gives = inherit(substitute(self.adds), self.needs, before)
        assert isinstance(gives, Record)
        added = dict(gives.fields)
        kept = known.edited({}, dict.fromkeys(self.drops, f"dropped by {edge.stage}"))
        for key in self.adds.optional & kept.fields.keys():
            added[key] = union([kept.fields[key], added[key]])
        after = kept.edited(added)
        maybe = self.adds.optional - (kept.fields.keys() - kept.optional)
        reads = _keys_of(self.needs)
        used = after.used.union(key for key in reads if added and key not in added)
        after = replace(after, optional=after.optional | maybe, used=used)
        return with_stale_indices(with_read_indices(known, reads), with_read_indices(after, reads), edge.path)


def assumed_shapes(needs: Schema, record: Record, match: Match, edge: Edge) -> dict[str, Schema]:
    """The shapes that undeclared keys must have for a stage to run; their dtypes may be narrower."""
    if not isinstance(needs, Record):
        return {}
    substitute = Substitution(edge, match, _axis_names(needs))
    return {
        key: substitute(value.unmarked().changed(dtypes=None))
        for key, value in needs.fields.items()
        if isinstance(value, Array) and key not in record.fields and key not in needs.optional
    }


@dataclass(frozen=True)
class Edits(Contract):
    """A stage declared by key effects, which apply in turn."""

    effects: tuple[Effect, ...]
    on_tensors: bool = False
    edits: ClassVar[bool] = True

    @property
    def takes(self) -> Schema:
        return ANY_RECORD

    def use(self, record: Record) -> KeyUse:
        return in_turn(effect.use(record) for effect in self.effects)

    def apply(self, produced: Schema, edge: Edge) -> Schema:
        edge.on_tensors = self.on_tensors
        record = as_record(produced, edge)
        for effect in self.effects:
            record = with_stale_indices(record, effect.apply(record, edge), edge.path)
            edge.serial += 1
        return record


@dataclass(frozen=True)
class Gathers(Contract):
    """A collator declared by key effects, each of which makes its part of the batch from the sample."""

    effects: tuple[Effect, ...]
    on_tensors: bool = False
    edits: ClassVar[bool] = True

    @property
    def takes(self) -> Schema:
        return samples_of(ANY_RECORD)

    def use(self, record: Record) -> KeyUse:
        return KeyUse()

    def apply(self, produced: Schema, edge: Edge) -> Schema:
        edge.on_tensors = self.on_tensors
        sample = as_record(sample_in(produced, edge), edge)
        batch = Record({}, collated=True)
        for effect in self.effects:
            batch = merged(batch, effect.apply(sample, edge))
        require_offsets(batch, batch, sample)
        return batch


def merged(batch: Record, part: Record) -> Record:
    fields = {**batch.fields, **part.fields}
    is_open, clouded = batch.open or part.open, batch.clouded or part.clouded
    return Record(fields, batch.optional | part.optional, is_open, collated=True, clouded=clouded)


@dataclass(frozen=True)
class Untyped(Contract):
    """A stage that declares nothing, or no more than that it works on records."""

    on_records: bool = False
    on_samples: bool = False

    @property
    def takes(self) -> Schema:
        return ANY_RECORD if self.on_records else ANYTHING

    def apply(self, produced: Schema, edge: Edge) -> Schema:
        edge.require(produced, self.takes)
        require_all_live(produced)
        if self.on_samples:
            require_sample(produced)
        edge.unknown = f"{edge.target} is untyped"
        is_batch = isinstance(produced, Record | Unknown) and produced.collated
        return replace(ANY_RECORD, collated=is_batch) if self.on_records else Unknown(edge.unknown, is_batch)
