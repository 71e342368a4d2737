"""A config's steps, and the keys that they read and make, as their contracts state."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

from typedflow.core.kinds import Processor
from typedflow.core.records import AnyRecord
from typedflow.core.stage import RowWise, trace_of
from typedflow.core.tape import tape_of
from typedflow.schema.composites import numbered
from typedflow.schema.edges import INPUT, Slot, connect
from typedflow.schema.effects.frames import marked_kinds
from typedflow.schema.errors import TypeMismatchException
from typedflow.schema.marks import KindName
from typedflow.schema.nodes import ANY_RECORD, ANYTHING, BOOKKEEPING, Array, Record, Schema
from typedflow.schema.uses import KeyUse
from typedflow.specs.fields import SampleField, sample_record
from typedflow.stages import DuplicateKeys
from typedflow.surrogate.missing import Missing


class ConfigStep(NamedTuple):
    """One of the transforms or the augmentations."""

    stage: Processor[Any, Any]
    use: KeyUse
    is_augmentation: bool
    # The position, in its list, of the entry that it comes from.
    entry: int

    @classmethod
    def of(cls, stage: Processor[Any, Any], keys: Collection[str], is_augmentation: bool, entry: int) -> Self:
        use = trace_of(stage).contract.use(Record(dict.fromkeys(keys, ANYTHING)))
        return cls(stage, use, is_augmentation, entry)

    @property
    def place(self) -> tuple[str, str]:
        """The keys that lead to that entry in a config."""
        return "augmentations" if self.is_augmentation else "transforms", str(self.entry)


class Keep(DuplicateKeys, RowWise):
    """Copies a case's values that the inverse of the step before needs, and that a later step destroys."""

    def inverse(self, record: AnyRecord) -> dict[str, Any]:
        lost = [key for key in self.key_map if isinstance(record.get(key), Missing | None)]
        return {**record, **{key: record[self.key_map[key]] for key in lost}}


class StepKeys:
    """Follows the keys of a data spec through a config's steps."""

    def __init__(
        self,
        fields: Mapping[str, SampleField],
        transforms: Iterable[Processor[Any, Any]],
        augmentations: Iterable[Processor[Any, Any]] = (),
    ) -> None:
        self.fields = fields
        self.steps: list[ConfigStep] = []
        # The keys that some step reads of the sample itself, and those that one makes if they are absent.
        self.read: set[str] = set()
        self.filled: set[str] = set()
        # The keys that a transform adds, where no step has read them before.
        self.made: dict[str, None] = {}
        # Those of the made keys that no later transform drops.
        self.lasting: list[str] = []
        # The type of each key that is known, and its domain; None for a key that a case has once.
        self.schemas = dict(sample_record(fields).fields)
        self.domains = {**dict.fromkeys(BOOKKEEPING), **{key: each.domain for key, each in fields.items()}}
        # The kinds with which the steps' types mark what they give.
        self.kinds: dict[str, KindName] = {}
        self._added: set[str] = set()
        given = [ConfigStep.of(stage, fields, False, at) for at, stage in enumerate(transforms)]
        given += [ConfigStep.of(stage, fields, True, at) for at, stage in enumerate(augmentations)]
        last_loss = {key: at for at, step in enumerate(given) for key in self._lost_by(step)}
        for at, (step, name) in enumerate(
            zip(given, numbered(each.stage.name for each in given), strict=True)
        ):
            self._follow(step)
            if kept := [key for key in self._needed_to_undo(step) if last_loss.get(key, at) > at]:
                keep = Keep({key: f"{key}_at_{name}" for key in kept}, name=f"Keep_{name}")
                self._follow(ConfigStep.of(keep, fields, False, step.entry))

    def added_on(self, domain: str | None) -> list[str]:
        """The keys that the transforms add on a domain, besides those of the spec."""
        return [key for key in self.lasting if key not in self.fields and self.domains.get(key, "") == domain]

    def _moves_positions(self, use: KeyUse) -> bool:
        return any(key in self.fields and self.fields[key].role == "position" for key in use.changes)

    def _lost_by(self, step: ConfigStep) -> list[str]:
        """The keys whose earlier values cannot be had back after a step."""
        # An augmentation that moves a case takes the case's own vectors along, and they stay valid.
        if step.is_augmentation and self._moves_positions(step.use):
            return []
        uses = (each.use for each in tape_of(step.stage, step.stage._edge, ()) if each.undo is None)
        return [key for use in uses for key in (*use.gives, *use.drops)]

    def _needed_to_undo(self, step: ConfigStep) -> list[str]:
        """The case's own values that a transform's inverse may use. The model gives the global outputs."""
        tape = () if step.is_augmentation else tape_of(step.stage, step.stage._edge, self.fields)
        uses = [each.use for each in tape if each.undo and each.use.changes]
        return [
            key
            for key in dict.fromkeys(key for use in uses for key in (*use.reads, *use.adds))
            if self.domains.get(key, "") is None and key not in BOOKKEEPING
            if key not in self.fields or not self.fields[key].is_target
        ]

    def _follow(self, step: ConfigStep) -> None:
        use = step.use
        self.steps.append(step)
        self.filled.update(key for key in use.fills if key not in self._added and key not in self.read)
        self.read.update(key for key in (*use.reads, *use.fills) if key not in self._added)
        new = [key for key in use.new_keys if key not in self._added and key not in self.read]
        new += [key for key in use.fills if key not in self.domains]
        self._added.update(new)
        output = _output(step.stage, {key: self.schemas[key] for key in use.reads if key in self.schemas})
        self._place(output, [key for key in new if key not in self.domains])
        self.kinds |= {key: kind for key, kind in marked_kinds(output).items() if key in use.gives}
        if step.is_augmentation:
            # Evaluation goes without it, so its keys cannot take the place of a file.
            self.read.update(new)
            return
        self.made.update(dict.fromkeys(new))
        is_closed = not use.exact and not output.open
        gone = (
            set(self.lasting).difference(output.fields) if is_closed else set(use.drops).difference(use.gives)
        )
        self.lasting = [*(key for key in self.lasting if key not in gone), *new]

    def _place(self, output: Record, keys: Sequence[str]) -> None:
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
            elif all(axis.size is not None and axis.name in ("", "time") for axis in array.shape):
                self.schemas[key], self.domains[key] = array, None


def _output(stage: Processor[Any, Any], known: Mapping[str, Schema]) -> Record:
    """The record that a stage makes of a sample that has at least the `known` keys."""
    try:
        slot = Slot(stage.name, trace_of(stage).contract)
        output = connect(replace(ANY_RECORD, fields=known), INPUT, slot).output
    except TypeMismatchException:
        # Building the pipeline reports it, and with its place.
        return ANY_RECORD
    return output if isinstance(output, Record) else ANY_RECORD
