"""A config's steps, made ready to run: told of the data spec, placed around the draws, and checked."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from typedflow.core.chain import Expect, ProcessorChain, is_row_wise
from typedflow.core.kinds import Processor
from typedflow.core.records import AnyRecord, KeyStage
from typedflow.core.runtime.call import per_thread
from typedflow.core.runtime.debug import refusal
from typedflow.core.runtime.entry_check import EntryCheck
from typedflow.core.runtime.invoke import run_item
from typedflow.core.runtime.lazy import edited
from typedflow.core.stage import derived
from typedflow.core.tape import tape_of
from typedflow.schema import dtypes
from typedflow.schema.axes import Origin
from typedflow.schema.contracts import Edits
from typedflow.schema.edges import Contract, Edge
from typedflow.schema.effects import Effect
from typedflow.schema.errors import ConfigError, DataError, blaming_under
from typedflow.schema.marks import KindName
from typedflow.schema.messages import Mismatch
from typedflow.schema.nodes import Array, Record, Schema
from typedflow.schema.uses import KeyUse
from typedflow.schema.wording import quoted
from typedflow.specs.fields import sample_record
from typedflow.specs.grid import Grid
from typedflow.stages.case_values import CaseSpec
from typedflow.stages.frames import RandomMirror
from typedflow.stages.grids import GridMirror, GridSlice, RandomGridCrop
from typedflow.surrogate.graph.following import with_edges_following
from typedflow.surrogate.step_keys import ConfigStep, Keep, StepKeys

SELECT_ADVICE = "A step that sorts, crops or filters must be a typedflow.Select, so that every key follows."


class Placement(NamedTuple):
    """A config's steps, divided into those that run before the draws and those that wait for them."""

    before: list[ConfigStep]
    """The steps that need the whole case."""
    waiting: list[ConfigStep]
    """Those that run on the drawn rows."""

    @property
    def steps(self) -> list[ConfigStep]:
        return [*self.before, *self.waiting]

    def steps_by_stage(self) -> dict[int, ConfigStep]:
        """The step that each stage belongs to, by the stage's `id`. A step may be a chain of stages."""
        return {
            id(entry.stage): step
            for step in self.steps
            for entry in tape_of(step.stage, step.stage._edge, ())
        }


@dataclass(frozen=True)
class Steps:
    """The transforms and augmentations of a config, with what they need to know of its data spec."""

    keys: StepKeys
    given: Collection[str]
    """The keys that a sample has."""
    drawn: Collection[str]
    """The keys that the draws and the batch are made of."""
    kinds: Mapping[str, KindName]
    grid: Grid | None = None

    def bound(self, augment: bool) -> list[ConfigStep]:
        """The steps in their order, each bound to the data spec through its `for_spec`, if it has one."""
        keys = self.keys
        # A value that a transform keeps for its inverse, such as the centre, belongs to the frame before
        # that transform, and so must not turn.
        noted: dict[str, KindName] = {
            key: "scalar"
            for step in keys.steps
            if not step.is_augmentation and step.stage._own_inverse() and not isinstance(step.stage, Keep)
            for key in step.use.new_keys
            if keys.domains.get(key, "") is None
        }
        for key, kind in keys.kinds.items():
            if self.kinds.get(key, kind) != kind:
                raise ConfigError(
                    f"A step marks {quoted(key)} as a {kind}, but the data spec as a {self.kinds[key]}."
                )._at("data_specs", "kinds", key)
        kinds = {**keys.kinds, **noted, **self.kinds}
        copies = {
            new: key for step in keys.steps if isinstance(step.stage, Keep) for key, new in step.use.moves
        }
        there, is_certain, used = set(keys.fields), True, {*self.drawn, *keys.read}
        steps: list[ConfigStep] = []
        for step in (each for each in keys.steps if augment or not each.is_augmentation):
            if for_spec := getattr(step.stage, "for_spec", None):
                spec = CaseSpec(keys.fields, kinds, copies, used, there, is_certain, self.grid)
                with blaming_under(*step.place):
                    if self.grid and type(step.stage) is RandomMirror:
                        before = [
                            each.stage
                            for each in steps
                            if each.is_augmentation or type(each.stage) is RandomGridCrop
                        ]
                        stage: Processor[Any, Any] = GridMirror(step.stage, spec, keys.domains, before)
                    else:
                        stage = for_spec(spec)
                    step = ConfigStep.of(stage, there, step.is_augmentation, step.entry)
            there.update(step.use.new_keys, step.use.fills)
            is_certain &= step.use.exact
            steps.append(step)
        return steps

    def placed(self, steps: Sequence[ConfigStep], weights: Collection[str], sizes_vary: bool) -> Placement:
        """Let as many of the last steps as can wait for the draws. `weights` are keys that the draws read."""
        steps = self._with_crops_first(steps)
        halves = [self._halves(step) for step in steps]
        cut = 0
        for at, (whole, rest) in enumerate(halves):
            use = rest.use
            # Of a key that nothing places on a domain, nobody knows whether it has to be drawn too.
            is_known = all(key in self.keys.domains for key in use.reads)
            # Where the draws' sizes vary, a sample holds them under keys that the step has to pass on.
            spoils = use.picks or use.may_change(weights) or (sizes_vary and not use.exact)
            if spoils or not is_known or not is_row_wise(rest.stage):
                cut = at + 1
            elif whole and any(earlier.use.may_change(whole.use.reads) for earlier in steps[cut:at]):
                cut = at
        before = [*steps[:cut], *(whole for whole, _ in halves[cut:] if whole)]
        return Placement(before, [rest for _, rest in halves[cut:]])

    def checked(self, placement: Placement) -> tuple[list[Processor[Any, Any]], list[Processor[Any, Any]]]:
        """The stages before the draws and after them, with a `CheckSpec` wherever a user's step needs one."""
        steps = placement.steps
        last_read = {key: at for at, step in enumerate(steps) for key in step.use.reads}
        there, fields = set(self.given), self.keys.fields
        meshed = next(
            (each.describes for key, each in fields.items() if each.role == "edges" and key in there), None
        )

        def stages(places: range) -> Iterator[Processor[Any, Any]]:
            for at in places:
                step = steps[at]
                yield from with_edges_following(step, meshed) if meshed else [step.stage]
                there.update(step.use.new_keys, step.use.fills)
                if not step.use.by_key and (
                    at == places[-1] or steps[at + 1].use.by_key or steps[at + 1].use.picks
                ):
                    needed = [key for key in there if key in self.drawn or last_read.get(key, at) > at]
                    yield CheckSpec(self._expected(needed), name=f"CheckSpec_{step.stage.name}")

        cut = len(placement.before)
        return list(stages(range(cut))), list(stages(range(cut, len(steps))))

    def transformed(self, sample: AnyRecord, seed: int) -> dict[str, Any]:
        """The fields of a whole case after the transforms, those that they add included."""
        keys, fields = self.keys, self.keys.fields
        record = edited(sample, {}, keys.made)
        # The pipeline makes an optional key that a step reads, but it is nothing to measure.
        absent = [
            key for key in fields if fields[key].optional and key in keys.read - keys.filled - record.keys()
        ]
        for key in absent:
            positions = record[f"{fields[key].domain}_position"]
            record[key] = positions.new_zeros(()).expand(len(positions), fields[key].width)
        if (present := frozenset(record)) not in self._chains:
            self._chains[present] = self._chain(present)
        if (chain := self._chains[present]) is not None:
            [record] = run_item(chain, record, position=0, seed=seed)
        made = {key: record[key] for key in fields if key in record and key not in absent}
        if chain is not None and (empty := [key for key, each in made.items() if not len(each)]):
            raise DataError(f"The transforms leave no rows of {quoted(empty[0])}.")
        return made

    @cached_property
    def _chains(self) -> dict[frozenset[str], Processor[Any, Any] | None]:
        """A cache, by a sample's keys. Building a chain takes far longer than a small window's run."""
        return {}

    def _chain(self, present: Collection[str]) -> Processor[Any, Any] | None:
        steps = replace(self, given=[key for key in self.given if key in present or key in self.keys.filled])
        stages = steps.checked(Placement(self.bound(augment=False), []))[0]
        given = sample_record({key: each for key, each in self.keys.fields.items() if key in present})
        return ProcessorChain((Expect(replace(given, open=True)), *stages)) if stages else None

    def _with_crops_first(self, steps: Sequence[ConfigStep]) -> list[ConfigStep]:
        """A grid's crop or stride goes before the row-wise steps, which would read the rows that it drops."""
        ordered: list[ConfigStep] = []
        first = 0
        for step in steps:
            if self.grid and isinstance(step.stage, GridSlice):
                ordered.insert(first, step)
                first += 1
                continue
            ordered.append(step)
            use = step.use
            is_known = all(key in self.keys.domains for key in use.reads) and use.exact and not use.picks
            if not (self.grid and is_known and is_row_wise(step.stage)) or self.grid.shape_key in use.reads:
                first = len(ordered)
        return ordered

    def _halves(self, step: ConfigStep) -> tuple[ConfigStep | None, ConfigStep]:
        """A step's `in_two_parts`: the part that needs the whole case, or None, and the rest."""
        parts = getattr(step.stage, "in_two_parts", lambda: None)()
        if parts is None:
            return None, step
        whole, rest = (
            ConfigStep.of(part, self.keys.domains, step.is_augmentation, step.entry) for part in parts
        )
        return whole, rest

    def _expected(self, needed: Collection[str]) -> Record:
        schemas = self.keys.schemas
        arrays = {key: each for key, each in schemas.items() if key in needed and isinstance(each, Array)}
        # An untyped step hides what an earlier one added, so that is restated if its type is certain.
        return Record(
            {
                key: each.changed(unit=None, index=None)
                for key, each in arrays.items()
                if key in self.keys.fields
                or (self.keys.domains[key] is None and each.dtypes == dtypes.FLOAT32)
            }
        )


class CheckSpec(KeyStage[()]):
    """Checks what a user's step gives against the data spec, also outside debug mode."""

    _passes_through = True

    def __init__(self, expected: Record, *, name: str | None = None) -> None:
        super().__init__(name=name)
        self.expected = expected

    def __call__(self, sample: AnyRecord, /) -> Any:
        try:
            self._check(sample)
        except Mismatch as mismatch:
            mismatch.fix = SELECT_ADVICE if mismatch.code == "typedflow-rows" else mismatch.fix
            raise refusal(per_thread.call, mismatch) from None
        return sample

    def _declared_contract(self) -> Contract:
        return Edits((_Conforms(self.expected),))

    @derived
    def _check(self) -> EntryCheck:
        # A stage that misses a key says so itself.
        return EntryCheck(replace(self.expected, optional=frozenset(self.expected.fields)))


@dataclass(frozen=True)
class _Conforms(Effect):
    """The keys have the expected dtypes and widths, and keep their rows and marks."""

    expected: Record

    def use(self, record: Record) -> KeyUse:
        return KeyUse()

    def apply(self, record: Record, edge: Edge) -> Record:
        wanted = {key: each for key, each in self.expected.fields.items() if isinstance(each, Array)}
        declared = {
            key: each.changed(dtypes=dtypes.FLOAT if each.dtypes == dtypes.FLOAT32 else each.dtypes)
            for key, each in wanted.items()
            if key in record.fields
        }
        found = {key: each for key in declared if isinstance(each := record.fields[key], Array)}
        edge.require(record, Record(declared, record.optional))
        rows = {wanted[key].rows: each.rows for key, each in found.items() if each.rows and each.rows.name}
        conforming: dict[str, Schema] = {}
        for key, want in wanted.items():
            if key in record.fields or record.open:
                shape = tuple(
                    (rows.get(axis) or edge.new_axis(axis.name, Origin.MADE))
                    if axis.size is None and axis.name
                    else axis
                    for axis in want.shape or ()
                )
                conforming[key] = found.get(key, want).changed(dtypes=want.dtypes, shape=shape)
        return record.edited(conforming)
