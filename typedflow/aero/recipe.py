"""The stages of the aero pipeline, phase by phase."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias, TypeVar

from typedflow.aero.config import AeroConfig
from typedflow.aero.config.counts import Count
from typedflow.aero.point_sets import PointSet
from typedflow.aero.scaling import SURFACE_SDF, made_surface_sdf, moment_normalizer, position_normalizer
from typedflow.aero.steps.joining import JoinDraws, Part, SplitDraws
from typedflow.aero.steps.placing import placed
from typedflow.aero.steps.transforming import ConfigStep, config_steps, held_to_spec
from typedflow.core.kinds import Collator, Processor
from typedflow.schema.nodes import Record
from typedflow.specs.fields import sample_record, spec_fields
from typedflow.stages import (
    ConcatSparseTensorCollator,
    ConcatTensor,
    DefaultCollator,
    DefaultTensor,
    DuplicateKeys,
    PointSampling,
    RenameKeys,
    SparseTensorOffsetCollator,
    SupernodeSampling,
)
from typedflow.stages.frames import CenterRows, FindCenter
from typedflow.surrogate.step_keys import StepKeys

# The keys follow from the config, so they are checked when the pipeline is built and not by mypy.
AnyProcessor: TypeAlias = Processor[Any, Any]
Stages = TypeVar("Stages")

_SURFACE = "surface_position"
_GEOMETRY = "geometry_position"


class Cloud(NamedTuple):
    """Positions that are joined rather than stacked, for a graph encoder."""

    position_key: str
    prefix: str
    supernodes: Count

    @property
    def batch_idx_key(self) -> str:
        return f"{self.prefix}_batch_idx"

    @property
    def supernode_idx_key(self) -> str:
        return f"{self.prefix}_supernode_idx"


def _built_once(phase: Callable[["Recipe"], Stages]) -> Callable[["Recipe"], Stages]:
    """A phase gives the same objects each time, by which a recipe's stages are told from a subclass's."""
    key = f"_{phase.__name__}"

    def remembered(recipe: "Recipe") -> Stages:
        stages: Stages = vars(recipe)[key] if key in vars(recipe) else phase(recipe)
        vars(recipe)[key] = stages
        return stages

    return remembered


@dataclass(frozen=True)
class Recipe:
    config: AeroConfig
    sets: tuple[PointSet, ...]
    # A stage that picks the rows of the sets with targets, in place of their draws.
    picker: AnyProcessor | None = None
    augment: bool = True
    # Whether a subclass adds stages, which may use any key of the sample.
    extended: bool = False

    def sample(self) -> Record:
        return sample_record(self.config.sample_fields())

    @_built_once
    def defaults(self) -> tuple[AnyProcessor, ...]:
        sdf = self.config.sample_fields().get(SURFACE_SDF)
        if sdf is None or not sdf.optional:
            return ()
        position, value = f"{sdf.domain}_position", made_surface_sdf(self.config)
        return (DefaultTensor(SURFACE_SDF, sdf.width, matching_item_key=position, default_value=value),)

    @_built_once
    def sampling(self) -> tuple[AnyProcessor, ...]:
        """The config's steps and the draws. A step that can wait runs after them, on the drawn rows."""
        steps, cut = self.placed_steps
        stages = [*held_to_spec(self.config, steps, range(cut))]
        if cut == len(steps):
            stages += self._draws()
        else:
            stages += [
                FindCenter(step.stage.of, step.stage.key)
                for step in steps[cut:]
                if isinstance(step.stage, CenterRows)
            ]
            stages += self._draws_around(
                held_to_spec(self.config, steps, range(cut, len(steps))), steps[cut:]
            )
        supernodes = [
            SupernodeSampling(
                cloud.position_key,
                cloud.supernodes,
                cloud.supernode_idx_key,
                when_short=self.config.when_short,
            )
            for cloud in self.clouds()
            if cloud.supernodes
        ]
        picker = [] if self.picker is None else [self.picker]
        # Only a point model's supernodes lie among the picked rows.
        return (
            (*stages, *picker, *supernodes)
            if self.config.mode == "points"
            else (*stages, *supernodes, *picker)
        )

    @_built_once
    def targets(self) -> tuple[AnyProcessor, ...]:
        stages = [*self._normalizers()] if self.config.normalize else []
        for each in self.sets:
            if each.features:
                keys = tuple(each.feature_keys.values())
                stages.append(ConcatTensor(keys, each.packed_key, dim=1, name=f"ConcatTensor_{each.prefix}"))
        if targets := self.target_keys():
            stages.append(RenameKeys(targets, name="RenameKeys_targets"))
        return tuple(stages)

    @_built_once
    def collators(self) -> tuple[Collator[Any, Any], ...]:
        collators: list[Collator[Any, Any]] = []
        for cloud in self.clouds():
            collators.append(ConcatSparseTensorCollator((cloud.position_key,), True, cloud.batch_idx_key))
            if cloud.supernodes:
                collators.append(SparseTensorOffsetCollator(cloud.supernode_idx_key, cloud.position_key))
        joined = {cloud.position_key for cloud in self.clouds()}
        stacked = [
            *(each.position_key for each in self.sets if each.position_key not in joined),
            *(each.packed_key for each in self.sets if each.features),
            *self.target_keys().values(),
            *(key for each in self.sets for key in each.auxiliary),
            *self.config.data_specs.conditioning_dims,
            # What a transform notes of a case goes with the batch, for `inverse`.
            *self._added_keys(None),
        ]
        return (*collators, DefaultCollator(stacked))

    @cached_property
    def placed_steps(self) -> tuple[list[ConfigStep], int]:
        """The config's steps, and how many of them must run before the draws."""
        idle = () if self.extended else self.step_keys.read.difference(self.config._drawn_fields())
        steps = config_steps(self.config, self.augment, idle)
        if self.picker is not None:
            return steps, len(steps)
        return placed(steps, self.step_keys.domains, self.config.sampling_weights.values())

    @cached_property
    def step_keys(self) -> StepKeys:
        return self.config._step_keys()

    def target_keys(self) -> dict[str, str]:
        """Each output's key in the sample, and in the batch."""
        outputs = [
            *(key for each in self.sets for key in each.outputs),
            *self.config.data_specs.global_output_dims,
        ]
        return {key: f"{key}_target" for key in outputs}

    def carried_keys(self, points: PointSet) -> tuple[str, ...]:
        """The keys that come at a set's rows under their own names: the targets, and what goes with them."""
        added = self._added_keys(points.domain) if points.outputs or points.auxiliary else ()
        return (*points.outputs, *points.auxiliary, *added)

    def clouds(self) -> list[Cloud]:
        if self.config.num_supernodes:
            return [Cloud(_SURFACE, _SURFACE, self.config.num_supernodes)]
        if self.config.num_geometry_points:
            return [Cloud(_GEOMETRY, "geometry", self.config.num_geometry_supernodes)]
        return []

    def views(self) -> list[dict[str, str]]:
        """The batch's point sets in groups, of which each reads like a sample.

        Each leads from the sample's keys to those in a batch whose packing and renames are undone.
        """
        targets: dict[str, str] = {}
        inputs: dict[str, str] = {}
        for domain in self.config.data_specs.domains:
            sets = self._sets_on(domain)
            for each in sets:
                keys = {key: key for key in each.key_map} if each is sets[0] else each.key_map
                (targets if each is sets[-1] else inputs).update(keys)
                targets.update({key: key for key in self.carried_keys(each)})
        return [targets, inputs, {_SURFACE: _GEOMETRY} if self.config.num_geometry_points else {}]

    def _added_keys(self, domain: str | None) -> list[str]:
        """The keys that the transforms add on a domain, besides those of the spec."""
        keys, fields = self.step_keys, spec_fields(self.config.data_specs)
        return [key for key in keys.lasting if key not in fields and keys.domains.get(key, "") == domain]

    def _sets_on(self, domain: str) -> list[PointSet]:
        return [each for each in self.sets if each.domain == domain]

    def _shares_rows(self, sets: Sequence[PointSet]) -> bool:
        return len(sets) == 2 and not self.config.sample_query_points and self.picker is None

    def _draws(self) -> Iterator[AnyProcessor]:
        if self.config.num_geometry_points:
            yield DuplicateKeys({_SURFACE: _GEOMETRY}, name="DuplicateKeys_geometry")
            yield self._draw((_GEOMETRY,), self.config.num_geometry_points, "geometry", "surface")
        for domain in self.config.data_specs.domains:
            yield from self._draws_on(domain, self._sets_on(domain))

    def _draws_on(self, domain: str, sets: list[PointSet]) -> Iterator[AnyProcessor]:
        if self._shares_rows(sets):
            inputs, queries = sets
            yield self._draw(
                (*inputs.key_map, *self.carried_keys(queries)), inputs.count, inputs.prefix, domain
            )
            yield DuplicateKeys(queries.key_map, name=f"DuplicateKeys_{queries.prefix}")
            return
        weights = self.config.sampling_weights.get(domain)
        taken = [key for each in sets[1:] for key in self.carried_keys(each)]
        renamed = [key for each in sets[:1] if each.role != "input" for key in each.features]
        if weights in (*taken, *renamed):
            # By the time of the last draw, the key itself is drawn or renamed.
            yield DuplicateKeys({weights: f"{weights}_whole"}, name=f"DuplicateKeys_{weights}")
            weights = f"{weights}_whole"
        # The first set takes the sample's own keys, so the others copy theirs before it does.
        for each in reversed(sets):
            if each is not sets[0]:
                yield DuplicateKeys(each.key_map, name=f"DuplicateKeys_{each.prefix}")
            elif each.role != "input":
                yield RenameKeys(each.key_map, name=f"RenameKeys_{each.prefix}")
            if self.picker is None or not each.outputs:
                keys = (*each.key_map.values(), *self.carried_keys(each))
                yield self._draw(keys, each.count, each.prefix, domain, weights)

    def _draws_around(
        self, stages: Iterable[AnyProcessor], steps: Sequence[ConfigStep]
    ) -> Iterator[AnyProcessor]:
        """The draws, then the stages on all drawn rows under the sample's own keys, then the sets."""
        domains = {domain: self._parts_of(domain, steps) for domain in self.config.data_specs.domains}
        for domain, parts in domains.items():
            for part in parts[1:]:
                yield DuplicateKeys(part.drawn_keys, name=f"DuplicateKeys_{part.prefix}")
                yield self._draw((*part.drawn_keys.values(),), part.rows, part.prefix, domain)
            if parts:
                yield self._draw(parts[0].drawn, parts[0].rows, parts[0].prefix, domain)
            if parts[1:]:
                yield JoinDraws(parts, name=f"JoinDraws_{domain}")
        yield from stages
        for domain, parts in domains.items():
            sets = self._sets_on(domain)
            if parts[1:]:
                yield SplitDraws(parts, self.config.when_short, name=f"SplitDraws_{domain}")
            if parts and not sets:
                yield DuplicateKeys({_SURFACE: _GEOMETRY}, name="DuplicateKeys_geometry")
            elif self._shares_rows(sets):
                yield DuplicateKeys(sets[1].key_map, name=f"DuplicateKeys_{sets[1].prefix}")
            elif sets and sets[0].role != "input":
                yield RenameKeys(sets[0].key_map, name=f"RenameKeys_{sets[0].prefix}")

    def _parts_of(self, domain: str, waiting: Sequence[ConfigStep]) -> list[Part]:
        """A domain's draws. The first keeps the sample's own keys."""
        sets = self._sets_on(domain)
        parts = [
            Part(
                each.prefix,
                each.count,
                {key: key for key in each.key_map} if each is sets[0] else each.key_map,
            )
            for each in (sets[:1] if self._shares_rows(sets) else sets)
        ]
        if sets:
            parts[-1].kept.update({key: key for key in self.carried_keys(sets[-1])})
        if domain == "surface" and self.config.num_geometry_points:
            parts.append(Part("geometry", self.config.num_geometry_points, {_SURFACE: _GEOMETRY}))
        before = self.placed_steps[0][: -len(waiting)]
        there = {*self.config.sample_fields(), *(key for step in before for key in step.use.adds)}
        read = [
            key for step in waiting for key in step.use.reads if self.step_keys.domains.get(key) == domain
        ]
        every = dict.fromkeys([*(key for part in parts for key in part.kept), *read])
        # A built-in step treats each key by itself. A user's may need all of them, at all rows.
        by_key = all(step.keeps_spec for step in waiting)
        return [
            part._replace(drawn=tuple(key for key in (part.kept if by_key else every) if key in there))
            for part in parts
        ]

    def _draw(
        self, keys: tuple[str, ...], count: Count, prefix: str, domain: str, weights: str | None = None
    ) -> PointSampling:
        config, weights = self.config, weights or self.config.sampling_weights.get(domain)
        return PointSampling(
            keys,
            count,
            when_short=config.when_short,
            weights=weights,
            blocks=0 if weights else config.draw_blocks,
            name=f"PointSampling_{prefix}",
        )

    def _normalizers(self) -> Iterator[AnyProcessor]:
        config = self.config
        geometry = {_GEOMETRY: _SURFACE} if config.num_geometry_points else {}
        positions = {**geometry, **{each.position_key: f"{each.domain}_position" for each in self.sets}}
        if keys := [key for key, own in positions.items() if own not in config.unnormalized]:
            yield position_normalizer(config, keys)
        scaled = [
            *((name, key, False) for each in self.sets for name, key in each.feature_keys.items()),
            *((key, key, True) for key in self.target_keys()),
            *((key, key, False) for key in config.data_specs.conditioning_dims),
        ]
        for name, key, required in scaled:
            if normalizer := moment_normalizer(config, name, key, required):
                yield normalizer
