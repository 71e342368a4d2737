"""The one plan from a sample to a batch: pick rows, read them, run the row-wise steps, name the sets."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

from typedflow.core.kinds import Collator, Processor
from typedflow.data.config.structure import TimeConfig
from typedflow.specs.fields import SampleField
from typedflow.stages import (
    ConcatSparseTensorCollator,
    ConcatTensor,
    DefaultCollator,
    RenameKeys,
    SparseTensorOffsetCollator,
    SupernodeSampling,
)
from typedflow.stages.sampling import WhenShort
from typedflow.surrogate.draws import Draw, KeysAtDraws, NameSets, PickRows, ReadRows
from typedflow.surrogate.graph.placing import graph_collators, with_edges_made
from typedflow.surrogate.grid_stages import CheckGrid, GridCollator, ShapeGrid
from typedflow.surrogate.point_sets import PointSet, history_key, target_key
from typedflow.surrogate.steps import Placement, Steps

# The keys follow from the config, so they are checked when the pipeline is built and not by mypy.
AnyProcessor: TypeAlias = Processor[Any, Any]


@dataclass(frozen=True)
class BatchPlan:
    """What a pipeline draws, from which follow its sample stages and its collators."""

    steps: Steps
    sets: tuple[PointSet, ...]
    when_short: WhenShort
    blocks: int
    augment: bool = True
    # Whether a subclass adds stages, which may use any key of the sample.
    extended: bool = False
    # The sets whose rows `predict` gives chunk by chunk. No step waits for those.
    chunked: tuple[PointSet, ...] | None = None
    time: TimeConfig | None = None
    # The plan of `predict` arranges its sets otherwise, but its batches keep this order of keys.
    stacked_in_training: tuple[str, ...] = ()

    @property
    def fields(self) -> Mapping[str, SampleField]:
        return self.steps.keys.fields

    @property
    def graph(self) -> PointSet | None:
        return next((each for each in self.sets if each.edges), None)

    @cached_property
    def shaping(self) -> ShapeGrid | None:
        """The last sample stage of a plan with a grid."""
        if (grid := self.steps.grid) is None:
            return None
        [points] = [each for each in self.sets if each.prefix == grid.domain]
        keys = [key for key in self._stacked if key in points.batch_keys]
        timed = [*points.history_keys.values(), *map(target_key, points.outputs)] if self.time else []
        return ShapeGrid(grid, keys, timed)

    @cached_property
    def on_grid(self) -> list[str]:
        """The outputs that lie on the grid."""
        grid = self.steps.grid
        return [key for key, field in self.outputs.items() if grid and field.domain == grid.domain]

    @cached_property
    def outputs(self) -> dict[str, SampleField]:
        """The fields that a model predicts. In time, each has the time steps of the horizon."""
        on_sets = [key for each in self.sets for key in each.outputs]
        keys, steps = (*on_sets, *self._keys_as("global_output")), self.time.horizon if self.time else 0
        return {key: self.fields[key]._replace(time_steps=steps) for key in keys}

    @cached_property
    def windows(self) -> dict[str, SampleField]:
        """The keys of a sample that hold a window of time steps."""
        return {key: self.fields[key] for key in self.steps.given if self.fields[key].time_steps}

    @cached_property
    def histories(self) -> dict[str, str]:
        """For the key of each history, its output."""
        once = {history_key(key): key for key in self._keys_as("global_output") if self.time}
        return {new: key for each in self.sets for key, new in each.history_keys.items()} | once

    @cached_property
    def output_keys(self) -> set[str]:
        """The outputs' keys in a sample and in a batch."""
        return {*self.outputs, *map(target_key, self.outputs)}

    @cached_property
    def inputs(self) -> set[str]:
        """The keys of which a model's inputs are made, under all their names."""
        on_sets = (
            key for each in self.sets for key in (*each.key_map, *each.key_map.values(), each.packed_key)
        )
        return {
            *on_sets,
            *(each.weights for each in self.sets if each.weights),
            *self._keys_as("conditioning", "time_step"),
            *self.histories,
        }

    @cached_property
    def beside_anchors(self) -> dict[str, str]:
        """For the keys of the anchors, those of the queries that `predict` puts beside them."""
        return {
            key: twin
            for each in self.sets
            if each.role == "anchor"
            for key, twin in zip(each.input_keys, each.as_queries().input_keys, strict=True)
        }

    @cached_property
    def placement(self) -> Placement:
        steps = self.steps.bound(self.augment)
        if self.chunked is not None:
            return Placement(steps, [])
        weights = [each.weights for each in self.sets if each.weights]
        return self.steps.placed(steps, weights, self._sizes_vary)

    @property
    def _sizes_vary(self) -> bool:
        return self.when_short == "all" or any(each.count == "all" for each in self.sets)

    def for_chunks(self) -> Self:
        """The plan of `predict`. Anchors stay as they are, and the chunks come beside them as queries."""
        fixed = [
            replace(each, outputs=(), auxiliary=())
            for each in self.sets
            if each.role == "anchor" or not each.outputs
        ]
        chunked = tuple(
            replace(each.as_queries() if is_anchor else each, count="all", weights=None, at_inputs=False)
            for each in self.sets
            for is_anchor in [each.role == "anchor"]
            if each.outputs
        )
        return replace(
            self,
            sets=(*fixed, *chunked),
            augment=False,
            chunked=chunked,
            stacked_in_training=(*self._stacked,),
        )

    def sampling(self) -> list[AnyProcessor]:
        """The stages from a whole case to its named point sets, with the config's steps among them."""
        before, waiting = self.steps.checked(self.placement)
        if grid := self.steps.grid:
            on_grid = [key for key in self.steps.given if self.fields[key].domain == grid.domain]
            before.insert(0, CheckGrid(grid, on_grid))
        joined = self._joined_keys() if waiting else {}
        picks = {each.draw: self._pick(each, joined) for each in self.sets if not each.at_inputs}
        draws = {prefix: pick.draw for prefix, pick in picks.items()}
        named = [
            KeysAtDraws((draws[each.draw],), {new: key for key, new in each.sample_keys.items()})
            for each in self.sets
        ]
        sized = [draw.key for draw in draws.values() if draw.size]
        spent = [*(draw.key for draw in draws.values() if not draw.size), *self._taken_keys()]
        reading: list[AnyProcessor]
        if waiting:
            there = {key: joined[key] for key in joined if key in self._keys_at_draws}
            read = ReadRows(_parts(there, draws), [*sized, *self._idle(joined)])
            reading = [read, *waiting, NameSets(named, [*spent, *joined], _parts(joined, draws))]
        else:
            reading = [ReadRows(named, [*sized, *spent])]
        if graph := self.graph:
            reading = with_edges_made(reading, graph, draws, self.placement)
        return [*before, *picks.values(), *reading, *self._supernodes()]

    def packing(self) -> Iterator[AnyProcessor]:
        """The stages that pack the features, name the targets and shape a grid."""
        for each in self.sets:
            if each.features:
                keys = tuple(each.feature_keys.values())
                yield ConcatTensor(keys, each.packed_key, dim=1, name=f"ConcatTensor_{each.prefix}")
        if self.outputs:
            yield RenameKeys({key: target_key(key) for key in self.outputs}, name="RenameKeys_targets")
        if self.shaping:
            yield self.shaping

    def collators(self) -> Iterator[Collator[Any, Any]]:
        for each in self.sets:
            if cloud := each.cloud:
                if not each.edges:
                    yield ConcatSparseTensorCollator((each.position_key,), True, cloud.batch_idx_key)
                if cloud.supernodes:
                    yield SparseTensorOffsetCollator(cloud.supernode_idx_key, each.position_key)
        stacked = self._stacked
        if graph := self.graph:
            yield from graph_collators(graph, [key for key in stacked if key in graph.batch_keys])
            stacked = [key for key in stacked if key not in graph.batch_keys]
        if shaping := self.shaping:
            yield GridCollator(shaping.grid, shaping.items)
            stacked = [key for key in stacked if key not in shaping.items]
        # A config that says `all` accepts sets of unequal size, with or without a filter before them.
        yield DefaultCollator(stacked, equal_rows=self._sizes_vary)

    @property
    def _stacked(self) -> list[str]:
        """The keys of a batch, but for those that the collators make."""
        keys = [
            *(each.position_key for each in self.sets if not each.cloud),
            *(each.packed_key for each in self.sets if each.features),
            *(key for each in self.sets for key in each.integer_keys.values()),
            *self.histories,
            *map(target_key, self.outputs),
            *(key for each in self.sets for key in each.auxiliary if key in self.fields),
            *self._keys_as("conditioning", "time_step"),
            # What a transform notes of a case goes with the batch, for `inverse`.
            *self.steps.keys.added_on(None),
        ]
        return list(dict.fromkeys([*(key for key in self.stacked_in_training if key in keys), *keys]))

    def _keys_as(self, *roles: str) -> list[str]:
        return [key for key, field in self.fields.items() if field.role in roles]

    @cached_property
    def _keys_at_draws(self) -> set[str]:
        added = (key for step in self.placement.before for key in (*step.use.new_keys, *step.use.fills))
        return {*self.steps.given, *added}

    def _taken_keys(self) -> list[str]:
        return [key for each in self.sets if each.role != "geometry" for key in each.sample_keys]

    def _joined_keys(self) -> dict[str, list[str]]:
        """For each key, the draws whose rows it holds, one after the other, while the waiting steps run."""
        waiting, domains = self.placement.waiting, self.steps.keys.domains
        draws: dict[str | None, dict[str, None]] = {}
        holders: dict[str, dict[str, None]] = {}
        for each in self.sets:
            draws.setdefault(each.domain, {})[each.draw] = None
            for key in each.sample_keys:
                holders.setdefault(key, {})[each.draw] = None
        # A step that pairs the rows of several keys needs each of them at all rows.
        if not all(step.use.by_key for step in waiting):
            used = [key for step in waiting for key in (*step.use.reads, *step.use.fills)]
            weights = [each.weights for each in self.sets if each.weights]
            holders = {
                key: draws[domains[key]] for key in (*holders, *used, *weights) if domains.get(key) in draws
            }
        return {key: list(prefixes) for key, prefixes in holders.items()}

    def _idle(self, joined: Mapping[str, object]) -> list[str]:
        """The undrawn fields that nothing needs any more. They are dropped, or a turn would move them too."""
        read = {key for step in self.placement.waiting for key in step.use.reads}
        whole = self._keys_at_draws.difference(joined, read, self.steps.drawn)
        return [] if self.extended else sorted(key for key in whole if self.steps.keys.domains.get(key))

    def _pick(self, points: PointSet, joined: Mapping[str, Sequence[str]]) -> PickRows:
        keys = [key for each in self.sets if each.draw == points.draw for key in each.sample_keys]
        keys += [key for key, prefixes in joined.items() if points.draw in prefixes]
        return PickRows(
            points.draw,
            [key for key in dict.fromkeys(keys) if key in self._keys_at_draws],
            points.count,
            when_short=self.when_short,
            weights=points.weights,
            blocks=0 if points.weights else self.blocks,
        )

    def _supernodes(self) -> Iterator[AnyProcessor]:
        for each in self.sets:
            if each.cloud and each.cloud.supernodes:
                count, key = each.cloud.supernodes, each.cloud.supernode_idx_key
                yield SupernodeSampling(each.position_key, count, key, when_short=self.when_short)


def _parts(holders: Mapping[str, Sequence[str]], draws: Mapping[str, Draw]) -> list[KeysAtDraws]:
    """One part for all keys that have the rows of the same draws."""
    alike: dict[tuple[str, ...], dict[str, str]] = {}
    for key, prefixes in holders.items():
        alike.setdefault(tuple(prefixes), {})[key] = key
    return [KeysAtDraws(tuple(draws[each] for each in prefixes), keys) for prefixes, keys in alike.items()]
