"""The stages of the aero pipeline, phase by phase."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from typedflow.aero.config import AeroConfig
from typedflow.aero.config.counts import Count
from typedflow.aero.point_sets import PointSet
from typedflow.aero.scaling import SURFACE_SDF, made_surface_sdf, moment_normalizer, position_normalizer
from typedflow.core.kinds import Collator, Processor
from typedflow.schema.nodes import Record
from typedflow.specs.fields import sample_record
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

# The keys follow from the config, so they are checked when the pipeline is built and not by mypy.
Step: TypeAlias = Processor[Any, Any]

_SURFACE = "surface_position"
_GEOMETRY = "geometry_position"


class _Cloud(NamedTuple):
    """Positions that are joined rather than stacked, for a graph encoder."""

    position_key: str
    prefix: str
    supernodes: Count


@dataclass(frozen=True)
class Recipe:
    config: AeroConfig
    sets: tuple[PointSet, ...]
    # Stages that pick the rows of some sets in place of a draw.
    pickers: Mapping[PointSet, Step] = field(default_factory=dict)

    def sample(self) -> Record:
        carried = {key for each in self.sets for key in each.outputs}
        fields = self.config.sample_fields()
        return sample_record(
            {key: each for key, each in fields.items() if each.role != "output" or key in carried}
        )

    def defaults(self) -> Iterator[Step]:
        sdf = self.config.sample_fields().get(SURFACE_SDF)
        if sdf is not None and sdf.optional:
            position, value = f"{sdf.domain}_position", made_surface_sdf(self.config)
            yield DefaultTensor(SURFACE_SDF, sdf.width, matching_item_key=position, default_value=value)

    def sampling(self) -> Iterator[Step]:
        if self.config.num_geometry_points:
            yield DuplicateKeys({_SURFACE: _GEOMETRY}, name="DuplicateKeys_geometry")
            yield self._draw((_GEOMETRY,), self.config.num_geometry_points, "geometry")
        for domain in self.config.data_specs.domains:
            yield from self._sample_domain([each for each in self.sets if each.domain == domain])
        for cloud in self._clouds():
            if cloud.supernodes:
                yield SupernodeSampling(cloud.position_key, cloud.supernodes, f"{cloud.prefix}_supernode_idx")

    def targets(self) -> Iterator[Step]:
        if self.config.normalize:
            yield from self._normalizers()
        for each in self.sets:
            if each.features:
                keys = tuple(each.feature_keys.values())
                yield ConcatTensor(keys, each.packed_key, dim=1, name=f"ConcatTensor_{each.prefix}")
        if targets := self._targets():
            yield RenameKeys(targets, name="RenameKeys_targets")

    def collators(self) -> Iterator[Collator[Any, Any]]:
        joined = {cloud.position_key for cloud in self._clouds()}
        for cloud in self._clouds():
            yield ConcatSparseTensorCollator((cloud.position_key,), True, f"{cloud.prefix}_batch_idx")
            if cloud.supernodes:
                yield SparseTensorOffsetCollator(f"{cloud.prefix}_supernode_idx", cloud.position_key)
        stacked = [
            *(each.position_key for each in self.sets if each.position_key not in joined),
            *(each.packed_key for each in self.sets if each.features),
            *self._targets().values(),
            *self.config.data_specs.conditioning_dims,
        ]
        yield DefaultCollator(stacked)

    def _sample_domain(self, sets: list[PointSet]) -> Iterator[Step]:
        if len(sets) == 2 and not self.config.sample_query_points and not self.pickers:
            inputs, queries = sets
            yield self._draw((*inputs.key_map, *queries.outputs), inputs.count, inputs.prefix)
            yield DuplicateKeys(queries.key_map, name=f"DuplicateKeys_{queries.prefix}")
            return
        # The first set takes the sample's own keys, so the others copy theirs before it does.
        for each in reversed(sets):
            if each is not sets[0]:
                yield DuplicateKeys(each.key_map, name=f"DuplicateKeys_{each.prefix}")
            elif each.role != "input":
                yield RenameKeys(each.key_map, name=f"RenameKeys_{each.prefix}")
            yield self.pickers.get(each) or self._draw(
                (*each.key_map.values(), *each.outputs), each.count, each.prefix
            )

    def _draw(self, keys: tuple[str, ...], count: Count, prefix: str) -> PointSampling:
        return PointSampling(keys, count, when_short=self.config.when_short, name=f"PointSampling_{prefix}")

    def _normalizers(self) -> Iterator[Step]:
        geometry = [_GEOMETRY] if self.config.num_geometry_points else []
        yield position_normalizer(self.config, [*geometry, *(each.position_key for each in self.sets)])
        scaled = [
            *((name, key, False) for each in self.sets for name, key in each.feature_keys.items()),
            *((key, key, True) for key in self._targets()),
            *((key, key, False) for key in self.config.data_specs.conditioning_dims),
        ]
        for name, key, required in scaled:
            if normalizer := moment_normalizer(self.config, name, key, required):
                yield normalizer

    def _targets(self) -> dict[str, str]:
        return {key: f"{key}_target" for each in self.sets for key in each.outputs}

    def _clouds(self) -> list[_Cloud]:
        if self.config.num_supernodes:
            return [_Cloud(_SURFACE, _SURFACE, self.config.num_supernodes)]
        if self.config.num_geometry_points:
            return [_Cloud(_GEOMETRY, "geometry", self.config.num_geometry_supernodes)]
        return []
