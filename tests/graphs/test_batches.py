import pickle
from typing import Annotated, TypedDict

import pytest
import torch
from jaxtyping import Bool, Float, Int64
from torch import Tensor

import typedflow
from tests.graphs.making import EDGES, SPECS, config_for, pairs, pipeline_for, ring, undirected
from typedflow import (
    CheckError,
    ConfigError,
    Indexes,
    Patch,
    Select,
    TypeMismatchException,
    to_device,
)
from typedflow.aero import AeroMultistagePipeline, predict, rollout
from typedflow.data import nearby
from typedflow.loader import Loader
from typedflow.stages import DropOutliers, PointSampling
from typedflow.surrogate.graph import connecting

STATISTICS = {"raw_pos_min": [0], "raw_pos_max": [4], "volume_heat_mean": [3], "volume_heat_std": [2]}
TURN = [{"stage": "RandomRotation", "axis": "z", "degrees": 90}]
TWO_DOMAINS = {"position_dim": 2, "domains": {**SPECS["domains"], "surface": {"output_dims": {"load": 1}}}}


class Points(TypedDict):
    volume_position: Float[Tensor, "n 2"]


class Connected(Points):
    volume_edge_index: Annotated[Int64[Tensor, "2 e"], Indexes("n")]


class Degree(TypedDict):
    volume_heat: Float[Tensor, "n 1"]


class Left(Select[Points]):
    def rows(self, sample: Points) -> Bool[Tensor, "n"]:
        return sample["volume_position"][:, 0] < 0.7


class Sorted(Select[Points]):
    def rows(self, sample: Points) -> Int64[Tensor, "n"]:
        return sample["volume_position"][:, 0].argsort()


class CountEdges(Patch[Connected, Degree]):
    def apply(self, sample: Connected) -> Degree:
        counts = sample[EDGES][0].bincount(minlength=len(sample["volume_position"]))
        return {"volume_heat": counts[:, None].float()}


class Reversed(typedflow.SampleProcessor):
    def __call__(self, sample):
        return sample | {key: sample[key].flip(0) for key in ("volume_position", "volume_heat")}


class Doubled(typedflow.SampleProcessor):
    def __call__(self, sample):
        return sample | {"volume_position": 2 * sample["volume_position"]}


def ring_edges_among(batch, rows):
    was = batch["volume_heat_target"][:, 0].long().tolist()
    return [(i, j) for i, a in enumerate(was) for j, b in enumerate(was) if (a - b) % rows in (1, rows - 1)]


def features_of(batch):
    first, second = batch["volume_position"][batch[EDGES]]
    return torch.cat([first - second, (first - second).norm(dim=1, keepdim=True)], 1)


def with_surface(case, rows=9):
    return case | {"surface_position": torch.rand(rows, 2), "surface_load": torch.rand(rows, 1)}


def test_graphs_of_any_size_are_joined():
    cases = [ring(4), ring(9000, 1), ring(3, 2)]
    batch = pipeline_for()(cases)
    assert set(batch) == {
        f"volume_{key}" for key in ("position", "heat_target", "batch_idx", "edge_index", "edge_features")
    }
    assert torch.equal(batch["volume_heat_target"], torch.cat([each["volume_heat"] for each in cases]))
    assert batch["volume_batch_idx"].bincount().tolist() == [4, 9000, 3]
    shifted = [each[EDGES] + rows for each, rows in zip(cases, (0, 4, 9004), strict=True)]
    assert torch.equal(batch[EDGES], torch.cat(shifted, 1))
    torch.testing.assert_close(batch["volume_edge_features"], features_of(batch))


@pytest.mark.parametrize("count", [0, 6])
@pytest.mark.parametrize("edges", ["mesh", {"nearest": 2}, {"radius": 0.4}])
def test_features_are_of_the_batchs_positions_and_nothing_is_unverified(edges, count):
    more = {"normalize": True, "dataset_statistics": STATISTICS | {"raw_pos_min": [-4]}}
    pipeline = pipeline_for(edges, augmentations=TURN, num_volume_points=count, **more)
    with typedflow.debug():
        batch = pickle.loads(pickle.dumps(pipeline))([ring(8), ring(7, 1)])
    torch.testing.assert_close(batch["volume_edge_features"], features_of(batch))
    assert not pipeline.unverified_edges()
    types = pipeline._edge.output.fields
    assert types[EDGES].index.axis == types["volume_position"].rows == types["volume_heat_target"].rows
    assert types["volume_edge_features"].rows == types[EDGES].shape[1]


def test_positions_with_a_gradient_give_the_same_features():
    case = ring(5)
    case["volume_position"].requires_grad_()
    features = pipeline_for()([case])["volume_edge_features"]
    assert features.requires_grad
    torch.testing.assert_close(features, pipeline_for()([ring(5)])["volume_edge_features"])


@pytest.mark.parametrize("given", [[(0, 1), (2, 1)], [(0, 1), (1, 0), (1, 1)], [(0, 1), (1, 0)] * 2, []])
def test_a_users_edges_get_both_directions_once_and_no_loops(given):
    case = ring(3) | {EDGES: torch.tensor(given, dtype=torch.int64).reshape(-1, 2).T}
    assert pairs(pipeline_for()([case])[EDGES]) == undirected(given)


@pytest.mark.parametrize("row", [-1, 3])
def test_an_edge_to_no_row_is_refused(row):
    with pytest.raises(CheckError, match=f"names the row {row}, .* has the rows 0 to 2"):
        pipeline_for()([ring(3) | {EDGES: torch.tensor([[0, row], [row, 0]])}])


@pytest.mark.parametrize(("count", "when_short"), [(7, "error"), (10, "error"), (25, "repeat"), (25, "all")])
def test_with_a_count_the_edges_are_among_the_drawn_rows(count, when_short):
    batch = pipeline_for(num_volume_points=count, when_short=when_short)([ring(10)])
    assert pairs(batch[EDGES]) == ring_edges_among(batch, 10) != []


@pytest.mark.parametrize("count", [0, 30])
def test_neighbours_are_those_of_a_full_search(count):
    near, within = (
        pipeline_for(rule, num_volume_points=count)([ring(50)]) for rule in ({"nearest": 3}, {"radius": 0.2})
    )
    distances = torch.cdist(near["volume_position"].double(), near["volume_position"].double())
    nearest = distances.argsort(dim=1)[:, 1:4].tolist()
    assert pairs(near[EDGES]) == undirected((row, each) for row, own in enumerate(nearest) for each in own)
    assert pairs(within[EDGES]) == undirected((distances <= 0.2).nonzero().tolist())


@pytest.mark.parametrize("rows", [1, 3, 20])
def test_points_at_one_place_are_neighbours_and_few_points_are_all_joined(rows):
    case = ring(rows) | {"volume_position": torch.ones(rows, 2)}
    edges = pipeline_for({"nearest": 4})([case])[EDGES]
    assert pairs(edges) == undirected(edges.T.tolist())
    assert edges[0].bincount(minlength=rows).min() >= min(4, rows - 1)
    assert pipeline_for({"radius": 0.1})([case])[EDGES].shape == (2, rows * (rows - 1))


def test_the_order_of_rows_does_not_decide_between_equally_near_points():
    lattice = torch.cartesian_prod(torch.arange(9.0), torch.arange(9.0))
    order = torch.randperm(81, generator=torch.Generator().manual_seed(0))
    plain, shuffled = (
        pipeline_for({"nearest": 3})([ring(81) | {"volume_position": each}])[EDGES]
        for each in (lattice, lattice[order])
    )
    assert pairs(order[shuffled]) == pairs(plain)


def test_a_radius_of_a_grids_spacing_reaches_every_neighbour():
    lattice = torch.cartesian_prod(torch.linspace(0, 1, 11), torch.linspace(5, 6, 11))
    batch = pipeline_for({"radius": 0.1})([ring(121) | {"volume_position": lattice}])
    assert batch[EDGES].shape == (2, 4 * 10 * 11)


def test_a_turned_case_is_searched_once(monkeypatch):
    searches = []
    monkeypatch.setattr(
        connecting, "nearest_pairs", lambda *given: searches.append(1) or nearby.nearest_pairs(*given)
    )
    pipeline = pipeline_for({"nearest": 3}, augmentations=TURN)
    first, second = (pipeline([ring(41) | {"epoch": epoch}]) for epoch in (0, 1))
    assert not torch.equal(first["volume_position"], second["volume_position"])
    first[EDGES].zero_()
    assert torch.equal(pipeline([ring(41)])[EDGES], second[EDGES])
    assert len(searches) == 1


def test_more_edges_than_memory_holds_are_refused_before_the_search(monkeypatch):
    monkeypatch.setattr(nearby, "machine_memory", lambda: 10**8)
    with pytest.raises(CheckError, match=r'4,999 for each of its 5,000 rows.*Lower "radius"'):
        pipeline_for({"radius": 2})([ring(5000)])
    with pytest.raises(CheckError, match='Lower "nearest"'):
        pipeline_for({"nearest": 500})([ring(5000)])
    assert pipeline_for({"radius": 0.02})([ring(5000)])[EDGES].numel()


def test_positions_that_are_not_finite_have_no_neighbours():
    with pytest.raises(CheckError, match='"volume_position" holds NaN'):
        pipeline_for({"nearest": 2})([ring(4) | {"volume_position": torch.full((4, 2), torch.nan)}])


@pytest.mark.parametrize("count", [0, 9])
@pytest.mark.parametrize("stages", [[Left], [Sorted], [Left, Sorted]])
def test_edges_follow_a_select(stages, count):
    steps = [{"stage": each.__name__} for each in stages]
    pipeline = pipeline_for(stages=stages, transforms=steps, num_volume_points=count)
    with typedflow.debug():
        batch = pipeline([ring(20)])
    assert pairs(batch[EDGES]) == ring_edges_among(batch, 20) != []
    assert not pipeline.unverified_edges()


def test_a_step_after_a_select_reads_the_new_edges():
    config = config_for(stages=[Left, CountEdges], transforms=[{"stage": "Left"}, {"stage": "CountEdges"}])
    batch = AeroMultistagePipeline(config)([ring(20)])
    degrees = batch[EDGES][0].bincount(minlength=len(batch["volume_position"]))
    assert batch["volume_heat_target"][:, 0].tolist() == degrees.tolist()
    assert degrees.min() < 2
    assert torch.equal(config._transformed(ring(20))[EDGES], batch[EDGES])


def test_a_case_is_transformed_without_its_edges():
    config = config_for(stages=[Left], transforms=[{"stage": "Left"}])
    case = {key: each for key, each in ring(20).items() if key != EDGES}
    assert config._transformed(case)["volume_position"][:, 0].max() < 0.7


def test_a_filter_that_does_not_tell_its_rows_is_refused_for_a_mesh_only():
    step = {"stage": "DropOutliers", "item": "volume_heat", "affected_items": ["volume_position"]}
    more = {"stages": [DropOutliers], "transforms": [step | {"max_value": 5}]}
    with pytest.raises(ConfigError, match=r"DropOutliers picks rows .* typedflow\.Select"):
        pipeline_for(**more)
    assert pipeline_for({"nearest": 2}, **more)([ring(9)])[EDGES].max() == 5


def test_an_untyped_step_may_move_the_rows_but_not_reorder_them():
    moved = pipeline_for(stages=[Doubled], transforms=[{"stage": "Doubled"}])([ring(6)])
    assert torch.equal(moved[EDGES], ring(6)[EDGES])
    with pytest.raises(CheckError, match=r"Reversed has left .* with other rows"):
        pipeline_for(stages=[Reversed], transforms=[{"stage": "Reversed"}])([ring(6)])


def test_a_subclass_that_draws_again_makes_the_edges_stale():
    class DrawsAgain(AeroMultistagePipeline):
        def _build_sample_processor_pipeline(self):
            again = PointSampling(["volume_position", "volume_heat_target"], 3)
            return [*super()._build_sample_processor_pipeline(), again]

    with pytest.raises(TypeMismatchException, match=EDGES):
        DrawsAgain(config_for())


@pytest.mark.parametrize(
    "counts",
    [
        {"num_surface_points": 4},
        {"num_surface_points": 4, "num_supernodes": 2},
        {"num_surface_points": 3, "num_surface_queries": 4},
        {"num_surface_points": 4, "sample_query_points": False},
        {"num_surface_anchor_points": 4},
    ],
)
def test_another_domain_stays_stacked_beside_the_graph(counts):
    pipeline = pipeline_for(specs=TWO_DOMAINS, **counts)
    batch = pipeline([with_surface(ring(5)), with_surface(ring(6, 1))])
    assert batch["surface_load_target"].shape == (2, 4, 1)
    assert batch["volume_heat_target"].shape == (11, 1)
    assert "volume_query_position" not in batch
    assert not pipeline.unverified_edges()


def test_supernodes_are_rows_of_the_joined_graph():
    graph = {"domain": "surface", "edges": {"nearest": 2}}
    batch = pipeline_for(specs=TWO_DOMAINS, graph=graph, num_supernodes=3)(
        [with_surface({}, 5), with_surface({})]
    )
    assert batch["surface_batch_idx"][batch["surface_position_supernode_idx"]].tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize("key", ["num_surface_queries", "num_surface_anchor_points", "num_geometry_points"])
def test_a_graph_has_no_other_point_sets(key):
    anchors = {"num_volume_anchor_points": 4} if key == "num_geometry_points" else {}
    with pytest.raises(ConfigError, match="is a graph, which has no such count"):
        config_for(specs=TWO_DOMAINS, graph={"domain": "surface"}, **{key: 3}, **anchors)


def test_inverse_undoes_each_case_of_a_joined_batch():
    steps = [{"stage": "Center", "of": "volume_position"}]
    pipeline = pipeline_for(transforms=steps, normalize=True, dataset_statistics=STATISTICS)
    cases = [ring(4), ring(7, 1)]
    batch, raw = pipeline(cases), pipeline_for()(cases)
    undone = pipeline.inverse(batch)
    torch.testing.assert_close(undone["volume_heat"], raw["volume_heat_target"])
    for key in ("volume_position", "volume_edge_features", EDGES, "volume_batch_idx"):
        torch.testing.assert_close(undone[key], raw[key])
    with pytest.raises(CheckError, match="batch index"):
        pipeline.inverse({key: batch[key] for key in ("volume_position", "center")})
    with pytest.raises(CheckError, match='To undo "volume_edge_features"'):
        pipeline.inverse({"volume_edge_features": batch["volume_edge_features"]})


@pytest.mark.parametrize("target", ["state", "delta"])
def test_windows_are_joined_undone_and_rolled_out(target):
    specs = SPECS | {"conditioning_dims": {"speed": 1}}
    steps = [{"stage": "Nondimensionalize", "items": ["volume_heat"], "by": "speed"}]
    pipeline = pipeline_for(specs=specs, transforms=steps, time={"history": 2, "target": target})
    cases = [
        ring(rows, rows) | {"volume_heat": torch.rand(rows, 3, 1), "speed": torch.tensor([rows / 2])}
        for rows in (4, 7)
    ]
    batch, heat = pipeline(cases), torch.cat([each["volume_heat"] for each in cases])
    assert batch["volume_heat_history"].shape == (11, 2, 1)
    torch.testing.assert_close(pipeline.inverse(batch)["volume_heat"], heat[:, 2:])

    def from_the_row_before(batch):
        present = batch["volume_heat_history"][:, -1:]
        senders, receivers = batch[EDGES][:, :7]
        moved = torch.zeros_like(present).index_add(0, receivers, present[senders])
        return {"volume_heat": moved - present * (target == "delta")}

    states = rollout(from_the_row_before, pipeline, cases[1], steps=3)["volume_heat"]
    torch.testing.assert_close(states[:, -1], heat[4:, 1].roll(3, 0))


def neighbours_x(batch):
    """The sum of the neighbours' x, which any lost edge changes."""
    first, second = batch[EDGES]
    positions = batch["volume_position"]
    return {"volume_heat": torch.zeros(len(positions), 1).index_add_(0, second, positions[first, :1])}


@pytest.mark.parametrize("chunk_size", [None, 4])
@pytest.mark.parametrize("edges", ["mesh", {"nearest": 2}])
def test_predict_takes_the_whole_graph(edges, chunk_size):
    pipeline = pipeline_for(edges, specs=TWO_DOMAINS, num_surface_points=2, augmentations=TURN)
    case = with_surface(ring(30))

    def model(batch):
        return neighbours_x(batch) | {"surface_load": batch["surface_position"][..., :1]}

    inputs = {key: each for key, each in case.items() if key not in ("volume_heat", "surface_load")}
    found = predict(model, pipeline, inputs, chunk_size)
    assert torch.equal(found["volume_heat"], neighbours_x(pipeline.for_evaluation()([case]))["volume_heat"])
    assert torch.equal(found["surface_load"], case["surface_position"][:, :1])


def test_predict_puts_a_selected_graph_back():
    pipeline, case = pipeline_for(stages=[Left], transforms=[{"stage": "Left"}]), ring(20)
    found, kept = predict(neighbours_x, pipeline, case)["volume_heat"], case["volume_position"][:, 0] < 0.7
    assert torch.equal(found[kept], neighbours_x(pipeline([case]))["volume_heat"])
    assert found[~kept].isnan().all()


@pytest.mark.parametrize("edges", ["mesh", {"nearest": 2}])
def test_a_model_trained_with_a_count_gets_graphs_like_its_draws(edges):
    pipeline, case, seen = pipeline_for(edges, num_volume_points=300), ring(1000), []

    def model(batch):
        seen.append(batch)
        return {"volume_heat": batch["volume_position"][:, :1]}

    assert torch.equal(predict(model, pipeline, case)["volume_heat"], case["volume_position"][:, :1])
    drawn = pipeline([case])[EDGES].shape[1]
    assert [len(each["volume_position"]) for each in seen] == [300] * 4
    assert all(each[EDGES].shape[1] == pytest.approx(drawn, rel=0.3) for each in seen)


def test_a_loader_and_to_device_take_graph_batches():
    cases = [ring(rows, index) for index, rows in enumerate((4, 20_000, 5))]
    batches = list(Loader(cases, pipeline_for(), batch_size=2, num_workers=1))
    for key, value in pipeline_for()(cases[:2]).items():
        assert torch.equal(batches[0][key], value)
    assert all(each.is_meta for each in to_device(batches[1], "meta").values())


@pytest.mark.parametrize("edges", ["nearest", 8])
def test_other_edges_are_told_the_three_forms(edges):
    with pytest.raises(ConfigError, match=r'graph.edges: edges are "mesh", \{nearest: 8\} or \{radius'):
        config_for(edges)
