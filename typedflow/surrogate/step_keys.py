"""Which keys a config's steps read and write, as their contracts tell."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from typedflow.core.kinds import Processor
from typedflow.core.stage import trace_of
from typedflow.schema.contracts import Edits, Maps, Patches
from typedflow.schema.edges import INPUT, Contract, Edge, Step, connect
from typedflow.schema.errors import TypeMismatchException
from typedflow.schema.nodes import ANY_RECORD, Array, Record, Schema
from typedflow.schema.shapes import Match
from typedflow.specs.fields import BOOKKEEPING, SampleField, sample_record
from typedflow.stages.frames import Center, InSpace
from typedflow.stages.nondimensional import Nondimensionalize


class KeyUse(NamedTuple):
    """The keys that a stage declares."""

    reads: tuple[str, ...] = ()
    # The keys that it may give new values, and those of them that need not be there before.
    writes: tuple[str, ...] = ()
    adds: tuple[str, ...] = ()
    # Whether every other key passes it untouched.
    exact: bool = True

    def may_write(self, keys: Iterable[str]) -> bool:
        return any(key in self.writes or not self.exact for key in keys)


def key_use(stage: Processor[Any, Any]) -> KeyUse:
    # These change whichever of their keys a sample has, which no contract can say.
    if isinstance(stage, Nondimensionalize) and stage.missing_ok:
        return KeyUse((stage.by,), stage.items)
    if isinstance(stage, InSpace):
        moved = tuple(key for key, kind in (stage.kinds or {}).items() if stage._moves(kind))
        return (
            KeyUse((stage.of,), (*moved, stage.key), (stage.key,))
            if isinstance(stage, Center)
            else KeyUse((), moved)
        )
    reads: dict[str, None] = {}
    writes: dict[str, None] = {}
    uses = [_use_of(each.contract) for each in trace_of(stage).walk() if not each.children()]
    for use in uses:
        reads.update(dict.fromkeys(key for key in use.reads if key not in writes))
        writes.update(dict.fromkeys(use.writes))
    adds = tuple(key for key in writes if key not in reads)
    return KeyUse((*reads,), (*writes,), adds, all(use.exact for use in uses))


def _use_of(contract: Contract) -> KeyUse:
    match contract:
        case Patches(needs=Record() as needs, adds=Record() as adds):
            return KeyUse((*needs.fields, *contract.drops, *adds.optional), (*adds.fields, *contract.drops))
        case Maps(wants=Record() as wants, gives=Record() as gives):
            return KeyUse((*wants.fields,), (*gives.fields,), exact=False)
        case Edits():
            edge = _Listening(INPUT, "", "", ANY_RECORD)
            output = contract.apply(ANY_RECORD, edge)
            assert isinstance(output, Record)
            # No effect says whether it changes the values of a key that it needs.
            return KeyUse((*edge.asked,), (*edge.asked, *output.fields))
    return KeyUse(exact=False)


@dataclass
class _Listening(Edge):
    """An edge that notes which keys are asked of it."""

    asked: list[str] = field(default_factory=list)

    def require(self, produced: Schema, wanted: Schema) -> Match:
        if isinstance(wanted, Record):
            self.asked += wanted.fields
        return super().require(produced, wanted)


def _output(stage: Processor[Any, Any], known: Mapping[str, Schema]) -> Record:
    """What a stage makes of a sample that has at least the `known` keys."""
    try:
        step = Step(stage.name, trace_of(stage).contract)
        output = connect(replace(ANY_RECORD, fields=known), INPUT, step).output
    except TypeMismatchException:
        # Building the pipeline reports it, and with its place.
        return ANY_RECORD
    return output if isinstance(output, Record) else ANY_RECORD


class StepKeys:
    """Follows the keys of a data spec through a config's steps."""

    def __init__(
        self,
        fields: Mapping[str, SampleField],
        transforms: Iterable[Processor[Any, Any]],
        augmentations: Iterable[Processor[Any, Any]] = (),
    ) -> None:
        # The keys that some step reads of the sample itself.
        self.read: set[str] = set()
        # The keys that a transform adds, where no step has read them before.
        self.made: list[str] = []
        # The type of each key that is known, and its domain; None for a key that a case has once.
        self.schemas = dict(sample_record(fields).fields)
        self.domains = {**dict.fromkeys(BOOKKEEPING), **{key: each.domain for key, each in fields.items()}}
        # Those of the made keys that no later transform drops.
        self.lasting: list[str] = []
        self._added: set[str] = set()
        for stage in transforms:
            new = self._follow(stage)
            self.made += new
            after = _output(stage, {key: self.schemas[key] for key in self.lasting if key in self.schemas})
            kept = [
                key for key in self.lasting if key in after.fields or (after.open and key not in after.gone)
            ]
            self.lasting = [*kept, *new]
        for stage in augmentations:
            # Evaluation goes without them, so their keys cannot take the place of a file.
            self.read.update(self._follow(stage))

    def _follow(self, stage: Processor[Any, Any]) -> list[str]:
        use = key_use(stage)
        self.read.update(key for key in use.reads if key not in self._added)
        new = [key for key in use.adds if key not in self._added and key not in self.read]
        self._added.update(new)
        output = _output(stage, {key: self.schemas[key] for key in use.reads if key in self.schemas})
        self._place(output, [key for key in new if key not in self.domains])
        return new

    def _place(self, output: Record, keys: Iterable[str]) -> None:
        """Note the domain of keys that the spec does not name, where their shapes show it."""
        arrays = {key: each for key, each in output.fields.items() if isinstance(each, Array)}
        on_rows = {
            array.rows.identity: domain
            for key, array in arrays.items()
            if array.rows and array.rows.name and (domain := self.domains.get(key))
        }
        for key in keys:
            if (array := arrays.get(key)) is None or array.shape is None:
                continue
            if array.rows and array.rows.identity in on_rows:
                self.schemas[key], self.domains[key] = array, on_rows[array.rows.identity]
            elif all(axis.size is not None and not axis.name for axis in array.shape):
                self.schemas[key], self.domains[key] = array, None
