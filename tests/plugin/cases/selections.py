"""`Select`, `computed` with options, and kinds."""

from typing import Annotated, Any

from torch import Tensor
from typedflow import Kind, MultiStagePipeline, Select, computed, source
from typedflow.stages import DuplicateKeys, PointSampling, RandomMirror, SupernodeSampling

from .library import SURFACE, Column, Flat, HasPosition, Points, PressureLoss, Sample


class Sort(Select[HasPosition]):
    def rows(self, sample: HasPosition) -> Tensor:
        raise NotImplementedError


class Annotating(Select):  # type: ignore[type-arg]
    def rows(self, sample: HasPosition) -> Tensor:
        raise NotImplementedError


def unchanged(surface_pressure: Any) -> Any:
    return surface_pressure


@computed("surface_pressure", inverse=unchanged, row_wise=True)
def of_a_plane(surface_pressure: Flat) -> Column:
    raise NotImplementedError


@computed(row_wise=True)
def lift(surface_position: Points) -> Column:
    raise NotImplementedError


def every_key_follows() -> object:
    return source(Sample) >> Sort() >> Annotating() >> PressureLoss()


def a_key_of_another_set_stays() -> object:
    return source(Sample) >> PointSampling(["surface_position"], 8) >> Sort() >> PressureLoss()  # error: rows


def its_key_is_missing() -> object:
    return source(Sample) >> PressureLoss() >> Annotating()  # error: type


def an_index_goes_stale() -> object:
    return source(Sample) >> SupernodeSampling("surface_position", 4) >> Sort()  # error: index


def an_index_comes_after() -> object:
    return source(Sample) >> Sort() >> SupernodeSampling("surface_position", 4)


def after_a_collator() -> object:
    return MultiStagePipeline([PointSampling(SURFACE, 8)], input_type=Sample) >> Sort()  # error: shape


def options_keep_the_types() -> object:
    return source(Sample) >> of_a_plane  # error: shape, of_a_plane needs


def options_keep_the_name() -> object:
    return source(Sample) >> lift >> DuplicateKeys({"lift": "twin"})


def options_add_no_other_name() -> object:
    return source(Sample) >> lift >> DuplicateKeys({"left": "twin"})  # error: key, "lift"


class Unmarked(HasPosition):
    flow: Points


class Marked(HasPosition):
    flow: Annotated[Points, Kind("vector")]


def a_kind_is_missing() -> object:
    return source(Unmarked) >> RandomMirror("y")  # error: type, no declared kind


def a_mark_gives_the_kind() -> object:
    return source(Marked) >> Sort() >> RandomMirror("y")
