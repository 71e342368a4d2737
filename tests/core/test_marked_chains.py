"""What `intends` declares of a chain still holds once `>>` has taken the chain apart."""

import pickle

from jaxtyping import UInt8
from torch import Tensor

from typedflow import Pipeline, intends, source, stage, verify

Hue = UInt8[Tensor, "h w"]


@stage
def turned(hue: Hue) -> Hue:
    return hue + 64


@stage
def kept(hue: Hue) -> Hue:
    return hue


class Twice(Pipeline[float, float]):
    def transform(self, item):
        return [item + self.rng().random(), item + self.rng().random()]


def test_the_mark_stays_with_the_stages_of_its_chain():
    marked = intends("overflow")(kept >> turned)
    assert verify(kept >> turned >> kept).warnings
    assert not verify(marked >> kept).warnings
    assert not verify(pickle.loads(pickle.dumps(source(Hue) >> (kept >> marked) >> kept))).warnings
    assert verify(intends("overflow")(kept >> kept) >> turned).warnings
    assert verify(turned >> marked).warnings


def test_the_mark_changes_no_draw():
    def drawn(inner):
        chain = Twice() >> inner >> Twice()
        chain.seed = 3
        return chain.transform(0.0)

    assert drawn(intends("overflow")(Twice() >> Twice())) == drawn(Twice() >> Twice())
