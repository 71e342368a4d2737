"""What contracts state of keys, and what `inverse` makes of that in any composite."""

import pickle
from dataclasses import dataclass
from typing import Literal

import pytest
import torch
from jaxtyping import Float
from torch import Tensor

from tests.clouds import Radius, Sample, make_sample
from typedflow import (
    CheckError,
    ConfigError,
    InvalidTypeSignatureError,
    KeyStage,
    MultiStagePipeline,
    RowWise,
    VerificationError,
    computed,
    source,
    stage,
    verify,
)
from typedflow.effects import Renames
from typedflow.stages import MomentNormalization

Column = Float[Tensor, "n 1"]


def to_pascals(surface_pressure, unit=1000):
    return surface_pressure * unit


@computed("surface_pressure", inverse=to_pascals, row_wise=True)
def to_kilo(surface_pressure: Column) -> Column:
    return surface_pressure / 1000


@computed("surface_pressure")
def one_way(surface_pressure: Column) -> Column:
    return surface_pressure / 1000


def test_a_computed_key_is_undone_by_its_inverse():
    chain = source(Sample) >> to_kilo >> MomentNormalization("surface_pressure", 1, 2) >> Radius()
    chain, sample = pickle.loads(pickle.dumps(chain)), make_sample()
    torch.testing.assert_close(
        chain.inverse(chain(sample))["surface_pressure"], sample["surface_pressure"], atol=1e-3, rtol=0
    )
    assert (isinstance(to_kilo, RowWise), isinstance(one_way, RowWise)) == (True, False)


def test_verify_tests_both_claims_of_a_computed_key():
    @computed(row_wise=True)
    def spread(surface_pressure: Column) -> Column:
        return surface_pressure - surface_pressure.mean()

    @computed("surface_pressure", inverse=lambda surface_pressure: surface_pressure)
    def halved(surface_pressure: Column) -> Column:
        return surface_pressure / 2

    verify(source(Sample) >> to_kilo)
    for each, message in [(spread, "declared RowWise"), (halved, "inverse")]:
        with pytest.raises(VerificationError, match=message):
            verify(source(Sample) >> each)


def test_an_inverse_needs_the_key_that_it_gives_back():
    with pytest.raises(ConfigError, match="both need a parameter `doubled`"):

        @computed(inverse=to_pascals)
        def doubled(surface_pressure: Column) -> Column:
            return 2 * surface_pressure


def test_an_inverse_must_name_its_parameters():
    with pytest.raises(InvalidTypeSignatureError, match="Write a lambda"):
        computed("surface_pressure", inverse=torch.exp)(one_way.function)


def test_a_computed_key_is_undone_sample_by_sample():
    @computed("surface_pressure", inverse=lambda surface_pressure: surface_pressure.flip(0)[:, :1])
    def flipped(surface_pressure: Column) -> Column:
        return surface_pressure.flip(0)

    pipeline, pressure = MultiStagePipeline([flipped]), torch.arange(6.0).reshape(2, 3, 1)
    batch = pipeline([{"surface_pressure": each} for each in pressure])
    assert pipeline.inverse(batch)["surface_pressure"].tolist() == pressure.tolist()


def test_a_changed_key_without_an_inverse_is_refused_and_other_keys_are_not():
    chain = source(Sample) >> MomentNormalization("surface_position", 1, 2) >> one_way
    assert chain.inverse({"surface_position": torch.ones(1, 3)})["surface_position"].tolist() == [[3] * 3]
    with pytest.raises(CheckError, match='one_way changes "surface_pressure", but has no method `inverse'):
        chain.inverse(chain(make_sample()))


def test_what_an_augmentation_did_stays():
    noisy = one_way.named("noisy")
    noisy.augments = True
    chain = source(Sample) >> MomentNormalization("surface_pressure", 1, 2) >> noisy
    assert chain.inverse({"surface_pressure": torch.ones(1, 1)})["surface_pressure"].item() == 3


def test_a_declared_rename_needs_no_inverse():
    @dataclass
    class Rename(KeyStage[Renames[Literal["key_map"]]]):
        key_map: dict

        def __call__(self, sample):
            return {self.key_map.get(key, key): value for key, value in sample.items()}

    chain = (
        source(Sample) >> MomentNormalization("surface_pressure", 1, 2) >> Rename({"surface_pressure": "y"})
    )
    assert chain.inverse({"y": torch.ones(1, 1)}) == {"surface_pressure": 3}


def test_a_processor_is_passed_over_only_where_it_spoils_no_inverse():
    @stage
    def whole(sample: Sample) -> Sample:
        return {**sample, "surface_pressure": sample["surface_pressure"] / 1000}

    normalize, values = MomentNormalization("surface_pressure", 1, 2), {"surface_pressure": torch.ones(1, 1)}
    assert (source(Sample) >> whole >> normalize).inverse(values) == {"surface_pressure": 3}
    with pytest.raises(CheckError, match='whole changes "surface_pressure"'):
        (source(Sample) >> normalize >> whole).inverse(values)
