"""Models that take dicts or `**kwargs`, or return tuples and lists: each is checked, or listed."""

from collections.abc import Mapping
from functools import wraps
from typing import Any, NamedTuple, NotRequired, TypedDict, Unpack

import pytest
import torch
from torch import Tensor

from tests.clouds import between
from tests.core.test_models import Inputs, OnRecord, Points, Values, module, pipeline, samples
from typedflow import CheckError, TypeMismatchException, debug, source, verify
from typedflow.stages import RenameKeys


class ByDomain(TypedDict):
    surface: Points


class Maybe(TypedDict, total=False):
    where: Points


class WithCache(Inputs):
    cache: NotRequired[dict[str, Tensor]]


class Nested(TypedDict):
    anchors: ByDomain
    scale: Tensor


def optional_dict(self, surface_position: Points, anchors: dict[str, Tensor] | None = None) -> Tensor: ...
def optional_mapping(self, surface_position: Points, anchors: Mapping[str, Any] | None = None) -> Tensor: ...
def optional_record(self, surface_position: Points, anchors: ByDomain | None = None) -> Tensor: ...
def optional_list(self, surface_position: Points, anchors: list[Tensor] | None = None) -> Tensor: ...
def optional_tuple(
    self, surface_position: Points, anchors: tuple[Tensor, Tensor] | None = None
) -> Tensor: ...
def beside_the_batch(self, batch: Inputs, anchors: dict | None = None) -> Tensor: ...
def inside_the_batch(self, batch: WithCache) -> Tensor: ...
def optional_batch(self, batch: dict[str, Tensor] | None = None) -> Tensor: ...
def any_batch(self, batch: Any) -> Tensor: ...
def only_keywords(self, **kwargs) -> Tensor: ...
def only_unread(self, **_) -> Tensor: ...
def more_keywords(self, surface_position: Points, **rest: Tensor) -> Tensor: ...
def nothing_fed(self, where: Points | None = None, scale: Tensor | None = None) -> Tensor: ...
def nothing_in_the_batch(self, batch: Maybe) -> Tensor: ...
def by_position(self, surface_position: Points, /) -> Tensor: ...
def optional_tensor(self, surface_position: Points, mask: Tensor | None = None) -> Tensor: ...
def options(self, surface_position: Points, size: tuple[int, int] = (1, 1), mode: str = "") -> Tensor: ...
def unread(self, surface_position: Points, **_) -> Tensor: ...
def unpacked(self, **batch: Unpack[Inputs]) -> Tensor: ...
def something_fed(self, surface_position: Points | None = None, scale: Tensor | None = None) -> Tensor: ...


def running(signature):
    """A model with the signature of a function, which returns a tensor."""
    return module(wraps(signature)(lambda *arguments, **keywords: torch.ones(1)))


@pytest.mark.parametrize(
    ("signature", "words"),
    [
        *(
            (each, 'the optional "anchors", which nothing feeds')
            for each in (
                *(optional_dict, optional_mapping, optional_record),
                *(optional_list, optional_tuple, beside_the_batch),
            )
        ),
        (inside_the_batch, 'the optional "cache"'),
        (optional_batch, "does not say which keys"),
        (any_batch, "does not say which keys"),
        (only_keywords, "takes **kwargs"),
        (only_unread, "takes **_"),
        (more_keywords, "takes **rest"),
        (nothing_fed, "may get nothing"),
        (nothing_in_the_batch, "may get nothing"),
        (by_position, "by position only"),
    ],
)
def test_what_a_signature_leaves_open_is_listed(signature, words):
    chain = pipeline() >> running(signature)
    ((reason,),) = chain.unverified_edges().values()
    assert words in reason
    with debug() as report:
        chain(samples())
    assert [each.endswith(reason) for each in report.unverified] == [True]


@pytest.mark.parametrize("signature", [optional_tensor, options, unread, unpacked, something_fed])
def test_what_it_settles_is_not(signature):
    chain = pipeline() >> running(signature)
    with debug() as report:
        chain(samples())
    assert (chain.unverified_edges(), report.unverified) == ({}, [])


def test_unpacked_keywords_are_checked():
    with pytest.raises(TypeMismatchException, match='"surface_pressure" is missing'):
        pipeline(items=["surface_position"]) >> running(unpacked)
    with pytest.raises(TypeMismatchException, match="rows do not line up"):
        pipeline(["surface_position"], ["surface_pressure"]) >> running(unpacked)


def test_a_key_that_is_a_dict_goes_to_the_parameter_of_its_name():
    def declared(self, anchors: ByDomain | None = None, scale: Tensor | None = None) -> Points:
        return anchors["surface"] * scale

    def plain(self, anchors: dict[str, Tensor], scale: Tensor | None = None) -> Tensor:
        return anchors["surface"] * scale

    def other_key(self, *, anchors: Inputs) -> Tensor: ...

    batch = {"anchors": {"surface": torch.ones(1, 2, 3)}, "scale": torch.tensor(2.0)}
    assert [(source(Nested) >> module(each))(batch).sum() for each in (declared, plain)] == [12, 12]
    assert (source(Nested) >> module(declared)).unverified_edges() == {}
    assert 'a dict as "anchors"' in (source(Nested) >> module(plain)).unverified_edges()["Net"][0]
    with pytest.raises(TypeMismatchException, match=r"surface_position.* is missing"):
        source(Nested) >> module(other_key)


def test_a_dict_that_wrongly_gets_the_whole_batch_is_named():
    def forward(self, anchors: dict[str, Tensor] | None = None) -> Tensor:
        return anchors["surface"]

    with pytest.raises(KeyError) as caught:
        (pipeline() >> module(forward))(samples())
    assert "`anchors` got the whole record" in caught.value.__notes__[0]


def test_verify_runs_a_model_whose_dict_nothing_feeds():
    def needs(self, surface_position: Points, anchors: dict[str, Tensor] | None = None) -> Points:
        return anchors["surface"]

    def does_without(self, surface_position: Points, anchors: dict[str, Tensor] | None = None) -> Points:
        return anchors["surface"] if anchors else surface_position * 2

    with pytest.raises(CheckError, match="not subscriptable"):
        verify(pipeline() >> module(needs))
    assert not verify(pipeline() >> module(does_without)).unverified


class Pair(NamedTuple):
    values: Values
    cache: None


RESULTS = [
    (tuple[Values, None], lambda values: (values, None)),
    (tuple[dict[str, Values], dict[str, Any]], lambda values: ({"pressure": values}, {})),
    (tuple[Values, ...], lambda values: (values, values)),
    (list[Values], lambda values: [values]),
    (Pair, lambda values: Pair(values, None)),
]


def returning(hint, pack, compute=lambda position: position[..., :1] * 2):
    def forward(self, surface_position: Points) -> hint:
        return pack(compute(surface_position))

    return pipeline() >> module(forward)


@pytest.mark.parametrize(("hint", "pack"), RESULTS)
def test_a_result_that_is_no_record_feeds_no_stage_that_takes_one(hint, pack):
    assert (returning(hint, pack) >> between(hint, object)).unverified_edges() == {}
    for stage in OnRecord(), RenameKeys({"pressure": "p"}), running(only_keywords), running(optional_batch):
        with pytest.raises(TypeMismatchException):
            returning(hint, pack) >> stage


@pytest.mark.parametrize(("hint", "pack"), RESULTS)
def test_debug_mode_and_verify_look_inside_a_result(hint, pack):
    verify(returning(hint, pack))
    for compute, words in (lambda x: x * 2, "shape"), (lambda x: x[:, :2, :1] * 2, "axes do not line up"):
        with debug(), pytest.raises(CheckError, match=words):
            returning(hint, pack, compute)(samples())
        with pytest.raises(CheckError, match=words):
            verify(returning(hint, pack, compute))
    assert verify(returning(hint, pack, lambda x: x[..., :1] - x[..., :1].mean(0))).warnings
