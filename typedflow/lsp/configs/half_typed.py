"""What can be told of a config while it is wrong: its data spec, and the keys before and after each step."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import yaml

from typedflow.aero.config.pipeline import AeroConfig, is_data_spec, read_document
from typedflow.aero.config.steps import SECTIONS, Offer, StepConfig, listed_steps
from typedflow.core.stage import trace_of
from typedflow.lsp.configs.exchange import OwnSteps
from typedflow.lsp.configs.stand_ins import StandIn, stand_ins_for
from typedflow.schema.edges import INPUT, Slot, connect
from typedflow.schema.errors import ConfigError, TypedflowError
from typedflow.schema.nodes import ANY_RECORD, Record
from typedflow.specs.base import path_in
from typedflow.specs.fields import SampleField, sample_record, spec_fields
from typedflow.specs.model import FLAT_KEYS, ModelDataSpecs
from typedflow.specs.yaml_references import resolve_references
from typedflow.specs.yaml_values import parse_document

Read = TypeVar("Read")

_MOST_FAULTS = 20
_STRUCTURE = ("time", "graph", "grid", "dataset")


class StepRecords(NamedTuple):
    before: Record
    after: Record


class HalfTypedConfig:
    def __init__(self, path: Path, valid_yaml: str, steps: OwnSteps) -> None:
        self._path, self._steps = path, steps
        try:
            parsed = parse_document(valid_yaml)
        except (ConfigError, yaml.YAMLError):
            parsed = None
        self._document = (
            _despite_faults(parsed, lambda each: resolve_references(each, AeroConfig._foreign_keys)) or {}
        )
        self.is_data_spec = is_data_spec(self._document)

    @cached_property
    def specs(self) -> ModelDataSpecs | None:
        given = self._document if self.is_data_spec else self._document.get("data_specs")
        if isinstance(given, str):
            try:
                given = read_document(path_in(self._path.parent, given))
            except (TypedflowError, OSError, ValueError):
                return None
        if not isinstance(given, dict):
            return None
        # A fault's keys are those of the long form.
        long = {key: each for key, each in given.items() if key not in FLAT_KEYS}
        for key, (domain, part) in FLAT_KEYS.items():
            if given.get(key) and not given.get("domains"):
                long["domains"] = domains = long.get("domains") or {}
                domains.setdefault(domain, {})[part] = given[key]
        return _despite_faults(long, ModelDataSpecs.model_validate)

    @cached_property
    def structure(self) -> AeroConfig | None:
        """A config of the sections that decide the keys of a sample, if it has more than a data spec."""
        sections = {key: self._document[key] for key in _STRUCTURE if key in self._document}
        if self.specs is None or not sections:
            return None
        return _despite_faults({"data_specs": self.specs, **sections}, AeroConfig.model_validate)

    @cached_property
    def fields(self) -> dict[str, SampleField]:
        if self.structure:
            return self.structure.case_fields()
        return spec_fields(self.specs) if self.specs else {}

    @cached_property
    def sample(self) -> Record:
        return sample_record(self.fields) if self.fields else ANY_RECORD

    @cached_property
    def stand_ins(self) -> list[type[StandIn]]:
        try:
            return stand_ins_for(self._document, self._path, self._steps)
        except ConfigError:
            return []

    def around_step(self, keys: tuple[str, ...]) -> StepRecords:
        """The records around the step to which the keys lead. A step that does not fit changes nothing."""
        section, entry = keys[0], int(keys[1]) if keys[1:] and keys[1].isdecimal() else 0
        earlier = [
            (place, each) for place, each in self._flow.items() if place <= (SECTIONS.index(section), entry)
        ]
        place, latest = earlier[-1] if earlier else (None, StepRecords(self.sample, self.sample))
        return (
            latest if place == (SECTIONS.index(section), entry) else StepRecords(latest.after, latest.after)
        )

    @cached_property
    def _flow(self) -> dict[tuple[int, int], StepRecords]:
        flow, record = {}, self.sample
        for place, step in self._built_steps():
            before = record
            with suppress(TypedflowError, TypeError, ValueError):
                output = connect(before, INPUT, Slot(step.built.name, trace_of(step.built).contract)).output
                record = output if isinstance(output, Record) else ANY_RECORD
            if record.open:
                # An untyped step most likely passes on the keys that it gets.
                kept = {key: each for key, each in before.fields.items() if key not in record.gone}
                record = replace(record, fields={**kept, **record.fields})
            flow[place] = StepRecords(before, record)
        return flow

    def _built_steps(self) -> Iterator[tuple[tuple[int, int], StepConfig]]:
        for order, section in enumerate(SECTIONS):
            entries = listed_steps(self._document.get(section))
            for at, entry in enumerate(entries if isinstance(entries, list) else ()):
                with Offer(self.stand_ins).made():
                    step = _despite_faults(entry, StepConfig.model_validate)
                if step:
                    yield (order, at), step


def _despite_faults(document: object, read: Callable[[dict[str, Any]], Read]) -> Read | None:
    """What `read` makes of a mapping, once the entries that it blames are taken out."""
    for _ in range(_MOST_FAULTS):
        if not isinstance(document, dict):
            break
        try:
            return read(document)
        except ConfigError as error:
            keys, word = error.blame.keys, error.blame.word
            document = _without(document, (*keys, word) if word and keys[-1:] != (word,) else keys)
    return None


def _without(holder: object, keys: tuple[str, ...]) -> object | None:
    """A copy without the innermost entry that the keys lead to; None if they lead to none."""
    entries = dict(enumerate(holder)) if isinstance(holder, list) else holder
    if not (keys and isinstance(entries, Mapping)):
        return None
    kept = {str(key): each for key, each in entries.items()}
    if keys[0] not in kept:
        return None
    kept[keys[0]] = _without(kept[keys[0]], keys[1:])
    if isinstance(holder, list):
        # Its entries keep their positions.
        return [*kept.values()]
    return {key: each for key, each in kept.items() if key != keys[0] or each is not None}
