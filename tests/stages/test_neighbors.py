from typing import Annotated

import pytest
import torch
from jaxtyping import Float, Int64
from torch import Tensor

from tests.clouds import SURFACE, Sample, consumer, make_sample
from typedflow import (
    CheckError,
    Indexes,
    MultiStagePipeline,
    TypeMismatchException,
    debug,
    source,
)
from typedflow.stages import (
    ConcatSparseTensorCollator,
    KNearestNeighbors,
    PointSampling,
    SparseTensorOffsetCollator,
)

POSITION = "surface_position"
Edges = Annotated[Int64[Tensor, "2 e"], Indexes("n")]


def batches(*collators, after=()):
    steps = [KNearestNeighbors(POSITION, 3)]
    return MultiStagePipeline(
        steps, [ConcatSparseTensorCollator([POSITION], True), *collators], after, Sample
    )


def test_the_neighbours_are_those_of_a_full_search():
    points = torch.rand(60, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    neighbours, centres = KNearestNeighbors("x", 4, "edges")({"x": points})["edges"]
    assert torch.equal(centres, torch.arange(60).repeat_interleave(4))
    assert torch.equal(neighbours.reshape(60, 4), torch.cdist(points, points).argsort(dim=1)[:, 1:5])


def test_points_at_one_place_are_not_their_own_neighbours():
    neighbours, centres = KNearestNeighbors("x", 2)({"x": torch.zeros(9, 2)})["edge_index"]
    assert len(centres) == 18
    assert (neighbours != centres).all()


@pytest.mark.parametrize(
    ("points", "cause"),
    [(torch.rand(3, 2), "need 4 points"), (torch.rand(9), "must be"), (torch.full((9, 2), torch.nan), "NaN")],
)
def test_points_without_neighbours_are_refused(points, cause):
    with pytest.raises(CheckError, match=cause):
        KNearestNeighbors("x", 3)({"x": points})


def test_edges_know_their_point_set():
    graph = source(Sample) >> PointSampling(SURFACE, 8) >> KNearestNeighbors(POSITION, 3)
    assert not (graph >> consumer(edge_index=Edges, surface_pressure=Float[Tensor, "n 1"])).unverified_edges()
    assert not (graph >> consumer(edge_index=Int64[Tensor, "2 24"])).unverified_edges()
    with pytest.raises(TypeMismatchException, match="points to other rows"):
        graph >> consumer(edge_index=Edges, surface_normals=Float[Tensor, "n 3"])
    with pytest.raises(TypeMismatchException, match="goes stale"):
        graph >> PointSampling(SURFACE, 4)
    with pytest.raises(TypeMismatchException, match="too few rows"):
        graph >> KNearestNeighbors(POSITION, 8, "more")


@pytest.mark.parametrize("dim", [1, -1])
def test_batched_edges_stay_within_their_samples(dim):
    model = consumer(edge_index=Edges, surface_position=Float[Tensor, "n 3"])
    pipeline = batches(SparseTensorOffsetCollator("edge_index", POSITION, dim=dim), after=[model])
    assert not pipeline.unverified_edges()
    samples = [make_sample(0, surface=5), make_sample(1, surface=7)]
    with debug():
        edges = pipeline(samples)["edge_index"]
    first, second = (KNearestNeighbors(POSITION, 3)(sample)["edge_index"] for sample in samples)
    assert torch.equal(edges, torch.cat([first, second + 5], dim=1))
    assert edges.is_contiguous()


@pytest.mark.parametrize(
    "collator",
    [SparseTensorOffsetCollator("edge_index", POSITION), ConcatSparseTensorCollator(["edge_index"])],
)
def test_edges_are_not_joined_as_rows(collator):
    with pytest.raises(TypeMismatchException, match=r'\("edge_index", "surface_position", dim=1\)'):
        batches(collator)


def test_other_edges_that_are_joined_as_rows_are_refused_unless_that_is_meant():
    samples = [{"x": torch.rand(4), "edges": torch.tensor([[0, 1, 2], [1, 2, 3]])}] * 2
    with pytest.raises(CheckError, match="dim=1 to join edges, or dim=-2"):
        SparseTensorOffsetCollator("edges", "x")(samples)
    rows = SparseTensorOffsetCollator("edges", "x", dim=-2)(samples)["edges"]
    assert rows.tolist() == [[0, 1, 2], [1, 2, 3], [4, 5, 6], [5, 6, 7]]
    edges = SparseTensorOffsetCollator("edges", "x", dim=1)(samples)["edges"]
    assert edges.tolist() == [[0, 1, 2, 4, 5, 6], [1, 2, 3, 5, 6, 7]]
