import enum
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NewType, NotRequired, TypedDict

import numpy as np
import pytest
import torch
from jaxtyping import BFloat16, Bool, Complex, Float, Float64, Int, Int8, Int64, Shaped, UInt8
from numpy.typing import NDArray
from torch import Tensor

from typedflow import ConfigError, Indexes, LimitError, debug, example, source


class Graph(TypedDict):
    position: Float[Tensor, "n 3"]
    pressure: Float[Tensor, "n 1"]
    query: Float[Tensor, "m 3"]
    edges: Annotated[Int64[Tensor, "2 e"], Indexes("n")]
    name: NotRequired[str]


class Joined(TypedDict):
    position: Float[Tensor, "batch_points 3"]
    batch_idx: Annotated[Int64[Tensor, "batch_points"], Indexes("batch")]
    supernode_idx: Annotated[Int64[Tensor, "batch_supernodes"], Indexes("batch_points")]
    target: Float[Tensor, "batch 64 1"]


class Colour(enum.Enum):
    RED = 1


@dataclass
class Scan:
    points: Float[Tensor, "n 3"]
    labels: Int[np.ndarray, "n"]
    colour: Colour
    parent: "Scan | None" = None
    seen: int = field(default=0, init=False)


class Pair(NamedTuple):
    first: Float[Tensor, "n"]
    second: Float[Tensor, "2*n+1"]


@pytest.mark.parametrize(
    "type_",
    [
        Graph,
        Joined,
        Scan,
        Pair,
        list[Graph],
        Sequence[Float[Tensor, "*batch 3"]],
        Mapping[str, Bool[Tensor, "h w"]],
        tuple[UInt8[Tensor, "c h w"], int, float],
        tuple[str, ...],
        frozenset[bytes],
        Float64[np.ndarray, ""],
        NDArray[np.int16],
        BFloat16[Tensor, "#n _ ..."],
        Complex[Tensor, "n"],
        Shaped[Tensor, "a b c d e"],
        Int8[Tensor, "n=4 k"],
        Tensor,
        Literal["train", "test"],
        NewType("Count", int),
        Path | None,
        np.float32,
    ],
    ids=str,
)
def test_an_example_is_of_its_type(type_):
    with debug():
        source(type_)(example(type_))


def test_one_name_is_one_size_and_different_axes_differ():
    graph = example(Graph)
    n, m, e = len(graph["position"]), len(graph["query"]), graph["edges"].shape[1]
    assert len(graph["pressure"]) == n
    assert len({n, m, e, 1, 2, 3}) == 6
    assert graph["edges"].min() >= 0
    assert graph["edges"].max() == n - 1


def test_stated_sizes_are_used_and_never_guessed_for_another_axis():
    guess = len(example(Graph)["query"])
    graph = example(Graph, sizes={"n": guess, "unknown": 9})
    assert len(graph["position"]) == guess != len(graph["query"])
    assert example(Float[Tensor, "n=4 3"], sizes={"n": 9}).shape == (4, 3)
    assert [len(each) for each in example(Pair, {"n": 4})] == [4, 9]


def test_a_joined_batch_stands_sample_by_sample():
    batch = example(Joined, {"batch": 4})
    for samples in (batch["batch_idx"], batch["batch_idx"][batch["supernode_idx"]]):
        assert samples.reshape(4, -1).unique(dim=1).flatten().tolist() == [0, 1, 2, 3]


def test_the_seed_alone_decides_the_values():
    before = torch.get_rng_state(), pickle.dumps(np.random.get_state())
    first, again, other = (example(Graph, seed=seed)["position"] for seed in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(before[0], torch.get_rng_state())
    assert before[1] == pickle.dumps(np.random.get_state())


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((Path,), ConfigError, "nothing says how to make a Path"),
        ((list[Any],), ConfigError, "Any says nothing"),
        ((Float[Tensor, "f(n)"],), ConfigError, "cannot be worked out"),
        ((Graph, {"n": -1}), ConfigError, 'The size of "n" must be 0 or more'),
        ((Graph, {"n": 2.5}), ConfigError, "whole number"),
        ((Graph, 512), ConfigError, "dict from axis names"),
        ((Graph, None, "a"), ConfigError, "seed must be a whole number"),
        ((Graph, {"n": 0}), ConfigError, "point into no rows"),
        ((Graph, {"n": 10**12}), LimitError, "State smaller sizes"),
    ],
)
def test_what_cannot_be_made_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        example(*arguments)


@pytest.mark.parametrize("seed", [0, 5])
def test_an_index_is_a_whole_number_like_any_other(seed):
    class Numbered(TypedDict):
        index: int

    assert example(Numbered, seed=seed) == {"index": 1}
