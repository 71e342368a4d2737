"""Where a stage's types come from. Nothing here needs torch."""

import sys
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypedDict, TypeVar

import numpy as np
import pytest
from jaxtyping import Float
from numpy import ndarray
from typing_extensions import TypeAliasType

from tests.core import postponed
from typedflow import (
    CheckError,
    Fork,
    InvalidTypeSignatureError,
    KeyStage,
    Pipeline,
    Processor,
    TypeMismatchException,
    debug,
    source,
    stage,
)
from typedflow.effects import Const, Copies, Drops, Needs

T = TypeVar("T")


class Identity(Processor[T, T]):
    def __call__(self, item):
        return item


class Counted(Pipeline[T, int], Generic[T]):
    def transform(self, item):
        return [len(item)]


class Letters(Counted[str]): ...


def cloud(shape, **more):
    return source(TypedDict("Given", {"position": Float[ndarray, shape], **more}))


def test_type_parameters_reach_through_generic_bases():
    assert (Letters().input_type, Letters().output_type, Letters().name) == (str, int, "Letters")
    assert Identity[bytes]().output_type is bytes


def test_a_generic_stage_passes_on_the_type_that_it_gets():
    source(str) >> Identity() >> Letters()
    with pytest.raises(TypeMismatchException, match="Identity -> Letters"):
        source(int) >> Identity() >> Letters()


def test_without_type_parameters_the_method_declares():
    class Plain(Pipeline):
        def transform(self, text: str) -> list[int]:
            return [len(text)]

    assert (Plain().input_type, Plain().output_type) == (str, int)


def test_a_frozen_dataclass_is_a_stage():
    @dataclass(frozen=True)
    class Scale(Processor[int, int]):
        factor: int

        def __call__(self, item):
            return item * self.factor

    assert (Scale(2) >> Scale(3))(1) == 6


@pytest.mark.parametrize("make", [postponed.Keep, lambda: postponed.keep, postponed.Split])
def test_postponed_annotations_give_the_same_verdicts(make):
    cloud("m 3") >> make()
    source(postponed.Partial) >> make()
    with pytest.raises(TypeMismatchException, match="shape"):
        cloud("m 2") >> make()
    with pytest.raises(TypeMismatchException, match="rows do not line up"):
        cloud("m 3", weight=Float[ndarray, "k"]) >> make()


def test_postponed_annotations_may_name_local_classes():
    cloud("m 2") >> postponed.local_stage()
    with pytest.raises(TypeMismatchException):
        cloud("m 3") >> postponed.local_stage()


@pytest.mark.skipif(sys.version_info < (3, 12), reason="the type statement needs Python 3.12")
def test_the_type_statement_gives_the_same_verdicts():
    scope = {"Float": Float, "ndarray": ndarray, "Processor": Processor}
    exec(
        "type Points = Float[ndarray, 'n 3']\ntype Many[X] = list[X]\n"
        "class Same[X](Processor[X, X]):\n    def __call__(self, item): return item",
        scope,
    )
    wanted = scope["Same"][scope["Many"][scope["Points"]]]()
    source(list[Float[ndarray, "m 3"]]) >> scope["Same"]() >> wanted
    with pytest.raises(TypeMismatchException):
        source(list[Float[ndarray, "m 2"]]) >> scope["Same"]() >> wanted


def test_an_alias_passes_its_dtype_on_to_an_array():
    inner = TypeAliasType("Inner", ndarray[Any, np.dtype[T]], type_params=(T,))
    outer = TypeAliasType("Outer", inner[T], type_params=(T,))
    for alias in (inner, outer):
        source(alias[np.float32]).expect(Float[ndarray, "..."])
        with pytest.raises(TypeMismatchException):
            source(alias[np.int64]).expect(Float[ndarray, "..."])


def test_a_function_needs_annotations_to_be_a_stage():
    with pytest.raises(InvalidTypeSignatureError, match="annotations"):
        stage(lambda item: item)


def test_the_ports_of_a_fork_must_be_lists():
    def fork(hint):
        class Split(Fork[int, TypedDict("Ports", {"low": hint})]):
            def transform(self, item):
                return {"low": [item]}

        return Split()

    assert fork(list[int]).output_type == {"low": int}
    with pytest.raises(InvalidTypeSignatureError, match='"low"'):
        fork(int).transform(1)


class Stash(KeyStage[Copies[Literal["key_map"]], Drops[Const[Literal["position"]]]]):
    def __init__(self, key_map, honest=True):
        self.key_map, self.honest = key_map, honest

    def __call__(self, sample):
        return {new: sample[old][:, : 3 if self.honest else 2] for old, new in self.key_map.items()}


def test_a_third_party_declares_its_effects_once():
    class Stashed(TypedDict):
        old: Float[ndarray, "n 3"]

    stashed = cloud("m 3") >> Stash({"position": "old"})
    stashed.expect(Stashed)
    with pytest.raises(TypeMismatchException, match="dropped by Stash"):
        stashed >> postponed.keep


def test_debug_mode_holds_a_stage_to_its_effects():
    sample = {"position": np.zeros((4, 3))}
    with debug():
        Stash({"position": "old"})(sample)
        with pytest.raises(CheckError, match="Stash promises"):
            Stash({"position": "old"}, honest=False)(sample)


def test_an_effect_on_a_parameter_that_is_not_kept_is_named():
    class Forgetful(KeyStage[Needs[Literal["items"]]]):
        def __call__(self, sample):
            return sample

    with pytest.raises(InvalidTypeSignatureError, match=r"self\.items"):
        source(dict[str, Any]) >> Forgetful()


@pytest.mark.skipif(sys.version_info < (3, 12), reason="type parameters need Python 3.12")
def test_type_parameters_are_resolved_under_postponed_annotations():
    names = {"__name__": __name__}
    program = """
from __future__ import annotations
import dataclasses, typing, typedflow
class Base[T](typing.TypedDict):
    value: T
class Child(Base[int]): ...
class Grandchild(Child): ...
@dataclasses.dataclass
class Box[T]:
    value: T
@typedflow.stage
def same[T: int](item: T) -> T:
    return item
"""
    exec(program, names)
    box = names["Box"]
    records = [source(each) for each in (names["Base"][int], names["Child"], names["Grandchild"])]
    cases = [(each, lambda value: {"value": value}) for each in records]
    for check, holding in [*cases, (source(box[int]), box), (names["same"], lambda value: value)]:
        with debug() as report:
            check(holding(1))
            with pytest.raises(CheckError, match="str"):
                check(holding("a"))
        assert report.unverified == []
