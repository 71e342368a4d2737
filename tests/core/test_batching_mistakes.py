"""Filtered rows and indices on their way into a batch, and that each remedy gives the right values."""

import pickle
from typing import Annotated, TypedDict

import pytest
import torch
from jaxtyping import Bool, Float, Int64
from torch import Tensor, nn

from tests.clouds import between, consumer
from typedflow import (
    CheckError,
    DAGPipeline,
    Indexes,
    Input,
    MultiStagePipeline,
    Output,
    Processor,
    Select,
    TypeMismatchException,
    When,
    computed,
    debug,
    source,
    verify,
)
from typedflow.stages import (
    AnchorPointSampling,
    ConcatSparseTensorCollator,
    ConcatTensor,
    DefaultCollator,
    DropKeys,
    DropOutliers,
    DuplicateKeys,
    FieldDecoderCollator,
    KNearestNeighbors,
    PadCollator,
    PointSampling,
    RenameKeys,
    SparseTensorOffsetCollator,
    SupernodeSampling,
)

Rows = Float[Tensor, "n 1"]
Pointers = Annotated[Int64[Tensor, "k"], Indexes("n")]


class Cloud(TypedDict):
    x: Rows


class Mesh(Cloud):
    corners: Pointers


def cloud(rows):
    return {"x": torch.arange(float(rows))[:, None]}


def mesh(rows):
    return {**cloud(rows), "corners": torch.tensor([0, rows - 1])}


def trim():
    return DropOutliers("x", max_value=5)


@computed
def gaps(x: Rows) -> Float[Tensor, "n-1 1"]:
    return x.diff(dim=0)


@computed
def distances(x: Rows) -> Float[Tensor, "n n"]:
    return (x - x.T).abs()


@computed
def corner_x(x: Rows, corners: Pointers) -> Float[Tensor, "k 1"]:
    return x[corners]


@pytest.mark.parametrize(
    ("later", "key"),
    [
        ([], "x"),
        ([RenameKeys({"x": "y"})], "y"),
        ([gaps], "gaps"),
        ([PointSampling(["x"], "all")], "x"),
        ([PointSampling(["x"], 4, when_short="all")], "x"),
        ([AnchorPointSampling(["x"], 2, keep_queries=True)], "query_x"),
        ([SupernodeSampling("x", "all")], "supernode_idx"),
        ([ConcatTensor(["x", "x"], "twice")], "twice"),
        ([When(lambda sample: True, PointSampling(["x"], 4))], "x"),
        ([between(Cloud, Cloud)], "x"),
    ],
)
def test_what_follows_filtered_rows_cannot_be_stacked(later, key):
    MultiStagePipeline(later, [DefaultCollator([key])], input_type=Cloud)
    with pytest.raises(TypeMismatchException, match="but DropOutliers keeps") as raised:
        MultiStagePipeline([trim(), *later], [DefaultCollator([key])], input_type=Cloud)
    assert raised.value.code == "typedflow-rows"


def test_a_filter_that_may_run_counts():
    MultiStagePipeline([When(False, trim())], input_type=Cloud)
    with pytest.raises(TypeMismatchException, match="When/DropOutliers keeps"):
        MultiStagePipeline([When(lambda sample: True, trim())], input_type=Cloud)


def test_each_remedy_for_filtered_rows_collates():
    samples = [cloud(4), cloud(9)]
    assert MultiStagePipeline([trim(), PointSampling(["x"], 3)])(samples)["x"].shape == (2, 3, 1)
    assert MultiStagePipeline([trim()], [PadCollator(["x"])])(samples)["x"].shape == (2, 6, 1)
    assert MultiStagePipeline([trim()], [ConcatSparseTensorCollator(["x"])])(samples)["x"].shape == (10, 1)
    single = MultiStagePipeline([trim()], [DefaultCollator(equal_rows=True)])
    assert single(samples[1:])["x"].shape == (1, 6, 1)
    with pytest.raises(CheckError, match="in one sample"):
        single(samples)


def test_the_refusal_names_the_remedy_for_a_filter_that_keeps_equally_many():
    trimmed = [PointSampling(["x"], 10), DropOutliers("x", max_quantile=0.9)]
    with pytest.raises(TypeMismatchException, match="if it keeps equally many, DefaultCollator takes equal"):
        MultiStagePipeline(trimmed)
    collate = MultiStagePipeline(trimmed, [DefaultCollator(equal_rows=True)])
    assert collate([cloud(20), cloud(30)])["x"].shape == (2, 9, 1)


@pytest.mark.parametrize("collator", [PadCollator, ConcatSparseTensorCollator])
def test_only_the_first_axis_is_padded_or_joined(collator):
    MultiStagePipeline([distances, trim()], [collator(["distances"])])
    with pytest.raises(TypeMismatchException, match="filtered rows"):
        MultiStagePipeline([trim(), distances], [collator(["distances"])])


def test_a_select_is_a_filter_if_it_returns_a_mask():
    class Top(Select[Cloud]):
        def rows(self, sample) -> Int64[Tensor, "k"]:
            return sample["x"][:, 0].topk(2).indices

    class Positive(Select[Cloud]):
        def rows(self, sample) -> Bool[Tensor, "n"]:
            return sample["x"][:, 0] > 0

    assert MultiStagePipeline([Positive(), Top()])([cloud(4), cloud(9)])["x"].shape == (2, 2, 1)
    with pytest.raises(TypeMismatchException, match="Positive keeps"):
        MultiStagePipeline([Top(), Positive()])


def test_a_collator_of_an_earlier_release_still_stacks_filtered_rows():
    collator = DefaultCollator()
    del collator.equal_rows
    assert pickle.loads(pickle.dumps(collator)).equal_rows
    assert not pickle.loads(pickle.dumps(DefaultCollator())).equal_rows


@pytest.mark.parametrize(
    "collators",
    [
        [ConcatSparseTensorCollator(["x", "corners"])],
        [ConcatSparseTensorCollator(["corners"], True), ConcatSparseTensorCollator(["x"])],
        [ConcatSparseTensorCollator(["x"]), FieldDecoderCollator("corner_x", ["corners"])],
    ],
)
def test_indices_into_joined_rows_need_offsets(collators):
    with pytest.raises(TypeMismatchException, match=r'SparseTensorOffsetCollator\("corners", "x"\)'):
        MultiStagePipeline([corner_x], collators, input_type=Mesh)


def test_the_remedy_for_joined_indices_points_to_each_sample_s_own_rows():
    collators = [ConcatSparseTensorCollator(["x"]), SparseTensorOffsetCollator("corners", "x")]
    batch = MultiStagePipeline([], collators, input_type=Mesh)([mesh(3), mesh(5)])
    assert batch["x"][batch["corners"], 0].tolist() == [0, 2, 0, 4]


def test_the_remedy_for_edges_joins_their_second_axis():
    class Graph(Cloud):
        edges: Annotated[Int64[Tensor, "2 e"], Indexes("n")]

    with pytest.raises(TypeMismatchException, match='"edges", "x", dim=1'):
        MultiStagePipeline([], [ConcatSparseTensorCollator(["x", "edges"])], input_type=Graph)
    for dim in (1, -2):
        MultiStagePipeline([], [SparseTensorOffsetCollator("edges", "x", dim=dim)], input_type=Graph)
    with pytest.raises(TypeMismatchException, match=r'"edges", "x", dim=1.*give dim=-2'):
        MultiStagePipeline([], [SparseTensorOffsetCollator("edges", "x")], input_type=Graph)


def test_drawn_indices_need_offsets_or_the_number_of_their_sample():
    def collated(indexed):
        collators = [DefaultCollator(["x"]), ConcatSparseTensorCollator(["supernode_idx"], indexed)]
        return MultiStagePipeline([SupernodeSampling("x", 2)], collators)

    collated(True)
    with pytest.raises(TypeMismatchException, match="without offsets"):
        collated(False)


def test_indices_into_a_table_that_all_samples_share_are_joined_as_they_are():
    class Labelled(Cloud):
        label: Annotated[Int64[Tensor, "n"], Indexes("classes")]
        weights: Float[Tensor, "classes"]

    MultiStagePipeline([], [ConcatSparseTensorCollator(["x", "label"])], input_type=Labelled)


def test_stacked_indices_fit_stacked_or_padded_rows_but_no_joined_ones():
    corners = Annotated[Int64[Tensor, "b k"], Indexes("n")]

    def fed(collator, rows):
        collate = MultiStagePipeline([], [collator(["x"]), DefaultCollator(["corners"])], input_type=Mesh)
        return collate >> consumer(x=Float[Tensor, rows], corners=corners)

    assert fed(DefaultCollator, "b n 1").unverified_edges() == {}
    assert fed(PadCollator, "b n 1").unverified_edges() == {}
    with pytest.raises(TypeMismatchException, match=r'SparseTensorOffsetCollator\("corners", "x"\)'):
        fed(ConcatSparseTensorCollator, "n 1")


def test_indices_into_two_point_sets_are_not_mixed_within_a_sample():
    def joined(shape, second, dim):
        fields = {
            "a": Annotated[Int64[Tensor, shape], Indexes("n")],
            "b": Annotated[Int64[Tensor, shape], Indexes(second)],
        }
        return source(TypedDict("Two", fields)) >> ConcatTensor(["a", "b"], "both", dim)

    joined("k", "n", 0)
    joined("k 1", "m", 1)
    with pytest.raises(TypeMismatchException, match="Join the point sets first"):
        joined("k", "m", 0)


class Whole(nn.Module):
    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        return batch["x"]


class Rest(nn.Module):
    def forward(self, x: Rows, **rest: Tensor) -> Tensor:
        return x


def as_output(stage):
    return DAGPipeline({stage: Input(Mesh), Output("out"): stage})


@pytest.mark.parametrize(
    "read",
    [
        lambda chain: chain >> consumer(corners=Tensor),
        lambda chain: chain >> dict,
        lambda chain: chain >> Whole(),
        lambda chain: chain >> Rest(),
        lambda chain: MultiStagePipeline([chain]),
        lambda chain: MultiStagePipeline([chain], [PadCollator(["corners"])]),
        lambda chain: chain >> RenameKeys({"corners": "tips"}) >> consumer(tips=Tensor),
        as_output,
    ],
)
@pytest.mark.parametrize(
    "thin", [PointSampling(["x"], 2), When(lambda sample: True, PointSampling(["x"], 2))]
)
def test_a_stale_index_is_refused_where_it_may_be_read(read, thin):
    read(source(Mesh) >> gaps)
    with pytest.raises(TypeMismatchException, match="an index is stale") as raised:
        read(source(Mesh) >> thin)
    assert raised.value.code == "typedflow-index"


def test_an_index_on_the_rows_that_it_points_to_goes_stale_with_them():
    class Neighbours(Cloud):
        nearest: Annotated[Int64[Tensor, "n"], Indexes("n")]

    reader = consumer(nearest=Int64[Tensor, "n"])
    source(Neighbours) >> PointSampling(["nearest"], 2) >> reader
    with pytest.raises(TypeMismatchException, match="stale"):
        source(Neighbours) >> PointSampling(["x", "nearest"], 2) >> reader


class Calling(Processor[Mesh, Cloud]):
    def __init__(self, inner):
        self.inner = inner

    def __call__(self, item):
        return self.inner(item)


@pytest.mark.parametrize(
    "run",
    [
        lambda chain: chain(mesh(5)),
        lambda chain: chain.transform(mesh(5)),
        lambda chain: pickle.loads(pickle.dumps(chain))(mesh(5)),
        lambda chain: When(True, chain)(mesh(5)),
        lambda chain: When(lambda sample: False, chain)(mesh(5)),
        lambda chain: (DuplicateKeys({"x": "y"}) >> When(lambda sample: True, chain))(mesh(5)),
        lambda chain: Calling(chain)(mesh(5)),
    ],
)
@pytest.mark.parametrize("start", [source(Mesh), source(Mesh) >> corner_x])
def test_a_stale_index_does_not_reach_the_result(run, start):
    thin = start >> PointSampling(["x"], 2)
    run(thin >> DropKeys(["corners"]))
    with pytest.raises(TypeMismatchException, match=r'(?s)-> output: .*DropKeys\(\["corners"\]\)') as raised:
        run(thin)
    assert raised.value.code == "typedflow-index"


@pytest.mark.parametrize("checked", [False, True])
def test_a_part_may_end_in_a_stale_index_that_the_whole_leaves_out(checked):
    thin = (source(Mesh) >> corner_x >> PointSampling(["x"], 2)).named("thin")
    with debug(checked):
        assert (thin >> DropKeys(["corners"]))(mesh(5)).keys() == {"x", "corner_x"}
        assert MultiStagePipeline([thin], [DefaultCollator(["x"])])([mesh(5)]).keys() == {"x"}
        assert len(thin.expect(Cloud)(mesh(5))["x"]) == 2
        assert When(False, thin)(mesh(5)).keys() == {"x", "corners"}


def test_a_chain_that_ends_in_a_stale_index_is_listed_unless_it_is_a_part():
    thin = source(Mesh) >> PointSampling(["x"], 2)
    ((reason,),) = thin.unverified_edges().values()
    assert 'DropKeys(["corners"])' in reason
    whole = thin.named("thin") >> DropKeys(["corners"])
    assert whole.unverified_edges() == {}
    assert not verify(whole).unverified


def test_edges_may_go_stale_once_they_have_been_used():
    @computed
    def degree(edge_index: Int64[Tensor, "2 e"]) -> int:
        return edge_index.shape[1]

    connected = source(Cloud) >> KNearestNeighbors("x", 2)
    thin = connected >> degree >> PointSampling(["x"], 2) >> DropKeys(["edge_index"])
    assert thin(cloud(5)).keys() == {"x", "degree"}
    with pytest.raises(TypeMismatchException, match="goes stale"):
        connected >> RenameKeys({"edge_index": "edges"}) >> PointSampling(["x"], 2)


def test_dropping_a_key_that_is_not_there_fails_and_names_that_stage_first():
    pipeline = MultiStagePipeline([RenameKeys({"x": "z"}) >> DropKeys(["y"])])
    assert pipeline([{**cloud(1), "y": 0}]).keys() == {"z"}
    with pytest.raises(CheckError, match=r'^DropKeys \(in RenameKeys >> DropKeys\), on sample 0.*"y"'):
        pipeline([cloud(1)])


@pytest.mark.parametrize("name", ["raw >> text", "raw/text"])
def test_a_given_name_is_shown_whole_whatever_it_holds(name):
    thin = (source(Mesh) >> PointSampling(["x"], 2)).named(name)
    with pytest.raises(TypeMismatchException, match=f"(?s)^{name} -> .*but {name}/PointSampling has"):
        MultiStagePipeline([thin])
    dropping = (RenameKeys({"x": "z"}) >> DropKeys(["y"])).named(name)
    with pytest.raises(CheckError, match=f"^{name}/DropKeys, on sample 0"):
        MultiStagePipeline([dropping])([cloud(1)])


def test_an_unnamed_chain_is_left_out_whatever_its_stages_are_called():
    thin = source(Mesh, name="a/b") >> PointSampling(["x"], 2, name="c >> d")
    with pytest.raises(TypeMismatchException, match=r"(?s)^c >> d -> .*but c >> d has"):
        MultiStagePipeline([thin])
