"""A config's steps, made ready to run: told of the data spec, and held to it."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from typedflow.aero.config import AeroConfig
from typedflow.aero.scaling import SURFACE_SDF
from typedflow.core.kinds import Processor
from typedflow.core.records import AnyRecord, KeyStage
from typedflow.core.runtime.call import per_thread
from typedflow.core.runtime.debug import refusal
from typedflow.core.runtime.invoke import run_item
from typedflow.core.stage import derived
from typedflow.core.translate.values import EntryCheck
from typedflow.schema import dtypes
from typedflow.schema.axes import Origin
from typedflow.schema.contracts import Edits
from typedflow.schema.edges import Contract, Edge
from typedflow.schema.effects import Effect
from typedflow.schema.effects.frames import KINDS_ADVICE, Kind, could_turn, lacks_kind
from typedflow.schema.errors import ConfigError
from typedflow.schema.messages import Mismatch
from typedflow.schema.nodes import Array, Record, Schema
from typedflow.schema.wording import did_you_mean, listed, quoted
from typedflow.specs.fields import sample_record, spec_fields
from typedflow.stages import frames, nondimensional
from typedflow.surrogate.step_keys import KeyUse, key_use


class ConfigStep(NamedTuple):
    """One entry of `transforms` or `augmentations`."""

    stage: Processor[Any, Any]
    use: KeyUse
    augments: bool

    @property
    def keeps_spec(self) -> bool:
        """Whether it is one of the built-in steps, which keep every dtype and shape."""
        return type(self.stage).__module__ in (frames.__name__, nondimensional.__name__)


def config_steps(config: AeroConfig, augment: bool, idle: Collection[str] = ()) -> list[ConfigStep]:
    """The steps in their order. The `idle` keys serve nothing but the steps that read them."""
    entries = [*config.transforms, *(config.augmentations if augment else ())]
    uses = [key_use(entry.built) for entry in entries]
    known = set(spec_fields(config.data_specs))
    steps = []
    for at, entry in enumerate(entries):
        stage = entry.built
        if isinstance(stage, frames.InSpace):
            later = uses[at + 1 :]
            spent = [key for key in idle if all(use.exact and key not in use.reads for use in later)]
            stage = stage._for_spec(_kinds_for(stage, config, known, spent), config.data_specs.position_dim)
        if isinstance(stage, nondimensional.Nondimensionalize) and all(use.exact for use in uses[:at]):
            _require_known(stage.name, stage.items, known)
        known.update(uses[at].adds)
        steps.append(ConfigStep(stage, key_use(stage), at >= len(config.transforms)))
    return steps


def transformed(config: AeroConfig, sample: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a whole case after the config's transforms, those that they add included."""
    fields, keys = spec_fields(config.data_specs), config._step_keys()
    record = {key: value for key, value in sample.items() if key not in keys.made}
    made_up = SURFACE_SDF in keys.read and SURFACE_SDF in fields and SURFACE_SDF not in record
    if made_up:
        positions = record[f"{fields[SURFACE_SDF].domain}_position"]
        record[SURFACE_SDF] = positions.new_zeros(()).expand(len(positions), fields[SURFACE_SDF].width)
    steps = config_steps(config, augment=False)
    for stage in held_to_spec(config, steps, range(len(steps))):
        [record] = run_item(stage, record, position=0, seed=config.seed or 0)
    return {key: record[key] for key in fields if key in record and not (made_up and key == SURFACE_SDF)}


def held_to_spec(
    config: AeroConfig, steps: Sequence[ConfigStep], places: range
) -> Iterator[Processor[Any, Any]]:
    """The stages of the steps at `places`, with a check after each run of users' steps."""
    for at in places:
        yield steps[at].stage
        if not steps[at].keeps_spec and (at == places[-1] or steps[at + 1].keeps_spec):
            yield CheckSpec(
                _expected(config, steps[: at + 1], steps[at + 1 :]), name=f"CheckSpec_{steps[at].stage.name}"
            )


def _expected(config: AeroConfig, done: Sequence[ConfigStep], later: Sequence[ConfigStep]) -> Record:
    """The spec's keys that a case has after some steps, as far as anything later needs them."""
    there = {*config.sample_fields(), *(key for step in done for key in step.use.adds)}
    needed = {*config._drawn_fields(), *(key for step in later for key in step.use.reads)}
    fields = {key: each for key, each in spec_fields(config.data_specs).items() if key in there & needed}
    schemas, keys = dict(sample_record(fields).fields), config._step_keys()
    centers = [step.stage.key for step in done if isinstance(step.stage, frames.Center)]
    schemas.update({key: keys.schemas[key] for key in centers if key in keys.schemas})
    return Record({key: each.changed(unit=None) for key, each in schemas.items() if isinstance(each, Array)})


def _kinds_for(
    stage: frames.InSpace, config: AeroConfig, known: Collection[str], spent: Collection[str]
) -> dict[str, Kind]:
    _require_known(stage.name, stage.kinds or (), known)
    fields, keys = spec_fields(config.data_specs), config._step_keys()
    dimensions = config.data_specs.position_dim
    declared = {**config.kinds(), **(stage.kinds or {})}
    used = {*config._drawn_fields(), *keys.read}
    # What a transform notes of a case for its inverse belongs to the frame before.
    noted = [
        key for step in config.transforms if step.built._own_inverse() for key in key_use(step.built).adds
    ]
    kinds: dict[str, Kind] = {key: "scalar" for key in noted if keys.domains.get(key, "") is None}
    for key, field in fields.items():
        is_wide = could_turn(field.width, dimensions) and field.role != "position"
        if is_wide and key in used and key not in declared and isinstance(stage, frames.Turning):
            raise ConfigError(
                f"{stage.name}: {lacks_kind(key, field.width == dimensions)}. {KINDS_ADVICE} The data spec "
                f"takes it, as in kinds: {{{key}: vector}}."
            )
        kinds[key] = "position" if field.role == "position" else declared.get(key, "scalar")
    return {**kinds, **dict.fromkeys(spent, "scalar")}


def _require_known(stage: str, keys: Iterable[str], known: Collection[str]) -> None:
    for key in keys:
        if key not in known:
            fix = did_you_mean(key, known) or f" The keys are {listed(sorted(known))}."
            raise ConfigError(
                f"{stage}: {quoted(key)} is no key of the data spec or of an earlier step.{fix}"
            )


class CheckSpec(KeyStage[()]):
    """Holds what users' steps give to the data spec, in every mode, as a sample is held when it enters."""

    _passes_through = True

    def __init__(self, expected: Record, *, name: str | None = None) -> None:
        super().__init__(name=name)
        self.expected = expected

    def __call__(self, sample: AnyRecord, /) -> Any:
        try:
            self._check(sample)
        except Mismatch as mismatch:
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

    def apply(self, record: Record, edge: Edge) -> Record:
        wanted = {key: each for key, each in self.expected.fields.items() if isinstance(each, Array)}
        declared = {
            key: each.changed(dtypes=dtypes.FLOAT) for key, each in wanted.items() if key in record.fields
        }
        found = {key: each for key in declared if isinstance(each := record.fields[key], Array)}
        edge.require(record, Record(declared, record.optional))
        rows = {wanted[key].rows: each.rows for key, each in found.items() if each.rows and each.rows.name}
        conforming: dict[str, Schema] = {}
        for key, want in wanted.items():
            if key in record.fields or record.open:
                shape = tuple(
                    (rows.get(axis) or edge.new_axis(axis.name, Origin.MADE)) if axis.name else axis
                    for axis in want.shape or ()
                )
                conforming[key] = found.get(key, want).changed(dtypes=want.dtypes, shape=shape)
        return record.edited(conforming)
