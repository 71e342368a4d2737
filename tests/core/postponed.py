"""Stages whose annotations are all strings."""

from __future__ import annotations

from typing import NotRequired, Required, TypedDict

from jaxtyping import Float
from numpy import ndarray

from typedflow import Fork, Processor, stage


class Keep(Processor["Cloud", "Cloud"]):
    def __call__(self, cloud):
        return cloud


@stage
def keep(cloud: Cloud) -> Cloud:
    return cloud


class Cloud(TypedDict):
    position: Float[ndarray, "n 3"]
    weight: NotRequired[Float[ndarray, "n"]]


class Partial(TypedDict, total=False):
    position: Required[Float[ndarray, "n 3"]]
    weight: Float[ndarray, "n"]


class Halves(TypedDict):
    low: list[Cloud]


class Split(Fork[Cloud, Halves]):
    def transform(self, cloud):
        return {"low": [cloud]}


def local_stage():
    class Flat(TypedDict):
        position: Float[ndarray, "n 2"]

    @stage
    def flat(cloud: Flat) -> Flat:
        return cloud

    return flat
