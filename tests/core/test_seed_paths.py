"""The names from which each stage's generator is made."""

from typing import Any

import pytest

from typedflow import MultiStagePipeline, Processor, When
from typedflow.core.runtime.randomness import stable_generator

ITEM = {"index": 3}


class Roll(Processor[Any, Any]):
    seed = 0

    def __init__(self, rolls):
        self.rolls = rolls

    def __call__(self, item):
        self.rolls.append(self.rng().random())
        return item


class A(Processor[Any, Any]):
    def __call__(self, item):
        return item


class Caller(Processor[Any, Any]):
    def __init__(self, inner):
        self.inner = inner

    def __call__(self, item):
        return self.inner(item)


def listed(*stages):
    return MultiStagePipeline(stages, [list], name="List")


def drawn(make):
    rolls = []
    make(lambda: Roll(rolls))([ITEM])
    return rolls


PATHS = {
    "alone": (lambda roll: roll(), ["Roll"]),
    "a chain": (lambda roll: A() >> roll() >> roll(), ["Roll", "Roll_2"]),
    "a chain in a list": (lambda roll: listed(A() >> roll(), roll()), ["Roll", "Roll_2"]),
    "a list first": (lambda roll: listed(roll()) >> roll(), ["Roll", "Roll_2"]),
    "a list later": (lambda roll: A() >> listed(roll()), ["List/Roll"]),
    "a named chain first": (lambda roll: (A() >> roll()).named("p") >> roll(), ["Roll", "Roll_2"]),
    "a named chain later": (lambda roll: A() >> (A() >> roll()).named("p"), ["p/Roll"]),
    "a condition": (lambda roll: When(True, roll()) >> roll(), ["When/Roll", "Roll"]),
    "a caller": (lambda roll: Caller(roll()) >> roll(), ["Caller/Roll", "Roll"]),
    "a caller alone": (lambda roll: Caller(roll()), ["Caller/Roll"]),
    "a called chain": (lambda roll: Caller(roll() >> roll()), ["Caller/Roll", "Caller/Roll/>> Roll_2"]),
}


@pytest.mark.parametrize(("make", "paths"), PATHS.values(), ids=PATHS)
def test_each_stage_draws_by_its_seed_path(make, paths):
    keys = [[part for name in path.split("/") for part in (name, 0)] for path in paths]
    assert drawn(make) == [stable_generator(0, 0, (3,), *key).random() for key in keys]


# Measured with the release before chains' automatic names left the seeds.
RELEASED = {
    "a flat chain": (lambda roll: A() >> roll() >> roll(), [0.92566, 0.008916]),
    "that begins with a caller": (lambda roll: Caller(roll()) >> roll(), [0.214274, 0.92566]),
    "that begins with a condition": (lambda roll: When(True, roll()) >> roll(), [0.101539, 0.92566]),
    "with a caller later": (lambda roll: A() >> Caller(roll()), [0.214274]),
    "a list": (
        lambda roll: listed(Caller(roll()), roll(), When(True, roll())),
        [0.214274, 0.92566, 0.101539],
    ),
    "a named chain": (lambda roll: (Caller(roll()) >> roll()).named("p"), [0.214274, 0.92566]),
    "a named chain in a list": (lambda roll: listed((A() >> roll()).named("p")), [0.158666]),
}


@pytest.mark.parametrize(("make", "rolls"), RELEASED.values(), ids=RELEASED)
def test_the_released_draws_stay(make, rolls):
    assert drawn(make) == pytest.approx(rolls, abs=1e-6)
