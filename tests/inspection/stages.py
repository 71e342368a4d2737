"""Stages at module level, where spawned workers and pickles can find them."""

import random
from typing import Any, TypedDict

import pytest
import torch
from jaxtyping import Float
from torch import Tensor

from typedflow import Patch, Processor, SampleProcessor


class Cloud(TypedDict):
    x: Float[Tensor, "n 1"]


class HasY(TypedDict):
    y: Float[Tensor, "n 1"]


def cloud(index=0, rows=20, **more):
    return {"x": torch.arange(1.0, rows + 1)[:, None], "index": index, **more}


def clouds(count=4):
    return [{"x": cloud()["x"]} for _ in range(count)]


class Jitter(Patch[Cloud, Cloud]):
    def __init__(self):
        self.calls = 0

    def apply(self, sample):
        self.calls += 1
        return {"x": sample["x"] + self.rng().random()}


class Log(Patch[Cloud, HasY]):
    def apply(self, sample):
        return {"y": (sample["x"] - 5.5).log()}


class Fail(Processor[Any, Any]):
    """Its error tells its input and its draw, so equal errors mean equal calls."""

    def __init__(self, index=None, epoch=None, chance=1.0):
        self.index, self.epoch, self.chance = index, epoch, chance

    def __call__(self, item):
        drawn = self.rng().random()
        wanted = {key: each for key in ("index", "epoch") if (each := getattr(self, key)) is not None}
        if drawn < self.chance and all(item[key] == each for key, each in wanted.items()):
            raise ArithmeticError(f"drew {drawn} on {_listed(item)}")
        return item


def _listed(item):
    if isinstance(item, dict):
        return {key: _listed(each) for key, each in item.items()}
    return list(map(_listed, item)) if isinstance(item, list) else getattr(item, "tolist", lambda: item)()


class Shake(SampleProcessor):
    """It draws from torch's global generator."""

    def __call__(self, sample):
        return {**sample, "x": sample["x"] + torch.rand(())}


class Double(SampleProcessor):
    def __call__(self, sample):
        return {**sample, "x": 2 * sample["x"]}


class Spoil(SampleProcessor):
    def __init__(self, through_numpy=False):
        self.through_numpy = through_numpy

    def __call__(self, sample):
        x = sample.pop("x")
        values = x.numpy() if self.through_numpy else x
        values += 1
        raise ArithmeticError(x.tolist())


class TypedSpoil(Patch[Cloud, Cloud]):
    def apply(self, sample):
        raise ArithmeticError(sample["x"].add_(1).tolist())


def gamble(sample):
    if (drawn := random.random() + torch.rand(()).item()) > 1.5:
        raise ArithmeticError(drawn)
    return sample


def raised(function, *arguments, kind=ArithmeticError, **keywords):
    with pytest.raises(kind) as caught:
        function(*arguments, **keywords)
    return caught.value
