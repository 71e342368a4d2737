"""Time, graphs and grids in `generate`, `check`, `verify`, `inspect` and `graph`."""

from pathlib import Path
from typing import Annotated

import pytest
import torch
import yaml
from jaxtyping import Float, Int64
from torch import Tensor, nn

import typedflow
from tests.clouds import consumer
from typedflow import Delta, Indexes, Normalized, TypeMismatchException, VerificationError, example, verify
from typedflow.aero import AeroConfig, AeroMultistagePipeline
from typedflow.aero.schemas import with_moments_of

SPEC = {
    "position_dim": 2,
    "conditioning_dims": {"speed": 1},
    "global_output_dims": {"drag": 1},
    "domains": {
        "surface": {"output_dims": {"pressure": 1}, "feature_dim": {"patch": 1, "roughness": 1}},
        "volume": {"output_dims": {"velocity": 2}, "feature_dim": {"depth": 1}},
    },
    "kinds": {"volume_velocity": "vector"},
    "dtypes": {"patch": "int64"},
}
DELTAS = {"time": {"history": 2, "horizon": 2, "target": "delta", "noise": 0.1}}
STATES = {"time": {"history": 2, "horizon": 2}}
POINTS = {"num_surface_points": 16, "num_volume_points": 24}
GRID, MESH = {"grid": {"domain": "volume"}}, {"graph": {"domain": "surface"}}
MIRROR = {"stage": "RandomMirror", "axis": "y"}
STRUCTURES = {
    "time": DELTAS | POINTS | {"augmentations": [{"stage": "RandomRotation", "axis": "z", "degrees": 9}]},
    "uneven time with queries": {"time": {"uneven_steps": True}, **POINTS, "num_volume_queries": 8},
    "time with anchors": STATES | {"num_volume_anchor_points": 8, "num_geometry_points": 16},
    "a mesh": MESH | {"transforms": ["Center"], "augmentations": [MIRROR]},
    "drawn rows of a mesh in time": MESH | DELTAS | POINTS,
    "nearest rows": {"graph": {"domain": "volume", "edges": {"nearest": 4}}},
    "a radius": {"graph": {"domain": "volume", "edges": {"radius": 0.3}}},
    "a grid": GRID | {"augmentations": [MIRROR]},
    "a cropped grid": {
        "grid": {"domain": "volume", "layout": "channels_last"},
        "transforms": [{"stage": "GridCrop", "start": 40}, {"stage": "GridStride", "step": {"x": 2}}],
        "augmentations": [MIRROR, {"stage": "RandomGridCrop", "size": 50}],
    },
    "all three": DELTAS | GRID | MESH,
}


def document(structure):
    scaling = {"normalize": True, "by_magnitude": ["volume_velocity"], "dataset_statistics": "later.yaml"}
    return {"data_specs": SPEC, "use_physics_features": True, "seed": 0, **scaling, **structure}


def pipeline_of(structure, **settings):
    config = AeroConfig.model_validate(document(structure) | settings)
    return AeroMultistagePipeline(with_moments_of(config, config.case_fields()))


def generated(cli, structure, **settings):
    Path("case.yaml").write_text(yaml.safe_dump(document(structure) | settings))
    assert (ran := cli("generate", "case.yaml", "-o", "schemas.py")).code == 0, ran
    exec(Path("schemas.py").read_text(), names := {})
    return names


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("structure", STRUCTURES.values(), ids=STRUCTURES)
def test_types_that_are_generated_without_statistics_describe_the_values(cli, structure):
    types, plain = generated(cli, structure), pipeline_of(structure)
    typed = AeroMultistagePipeline(plain.config, sample=types["Sample"], batch=types["Batch"])
    assert typed.unverified_edges() == {}
    samples = [example(types["Sample"], {"x": 150, "y": 100}, seed) for seed in range(2)]
    with typedflow.debug():
        batch = typedflow.source(types["Batch"])(typed(samples))
    assert batch.keys() == types["Batch"].__annotations__.keys()
    sheet = str(typedflow.inspect(typed, samples))
    assert [key for key in batch if key not in sheet] == []


@pytest.mark.parametrize("structure", STRUCTURES.values(), ids=STRUCTURES)
def test_the_built_in_pipelines_give_no_alarm(cli, structure):
    report = verify(pipeline := pipeline_of(structure))
    assert report.unverified == report.warnings == []
    statistics = {key: [*values] for key, values in pipeline.config.dataset_statistics.channels.items()}
    Path("case.yaml").write_text(yaml.safe_dump(document(structure) | {"dataset_statistics": statistics}))
    assert (ran := cli("check", "--strict", "case.yaml")).code == 0, ran
    assert "_target" in cli("graph", "case.yaml").out


@pytest.mark.parametrize("normalize", [True, False])
def test_the_batches_of_states_and_of_deltas_are_not_each_others(cli, normalize):
    settings = {"normalize": normalize, "by_magnitude": []}
    for declared, other in ((DELTAS, STATES), (STATES, DELTAS)):
        batch = generated(cli, declared | POINTS, **settings)["Batch"]
        pipeline_of(declared | POINTS, **settings).expect(batch)
        with pytest.raises(TypeMismatchException, match="is taken for a"):
            pipeline_of(other | POINTS, **settings).expect(batch)


def tensor(shape, *marks):
    return Annotated[(Float[Tensor, shape], *marks)] if marks else Float[Tensor, shape]


def on_edges(domain, shape):
    return {
        f"{domain}_position": tensor(shape),
        "surface_edge_index": Annotated[Int64[Tensor, "2 e"], Indexes("n")],
    }


@pytest.mark.parametrize(
    ("structure", "code", "wrong", "right"),
    [
        (
            DELTAS | POINTS,
            "delta",
            {"volume_velocity_target": tensor("b n t 2", Normalized())},
            {"volume_velocity_target": tensor("b n t 2", Normalized(), Delta())},
        ),
        (
            DELTAS | POINTS,
            "delta",
            {"volume_velocity_history": tensor("b n t 2", Delta())},
            {"volume_velocity_history": tensor("b n t 2", Normalized())},
        ),
        (
            STATES | POINTS,
            "layout",
            {"volume_velocity_history": tensor("b t n 2")},
            {"volume_velocity_history": tensor("b n t 2"), "volume_velocity_target": tensor("b n t 2")},
        ),
        (GRID, "layout", {"volume_features": tensor("b x y 1")}, {"volume_features": tensor("b 1 x y")}),
        (GRID, "layout", {"volume_position": tensor("b 2 y x")}, {"volume_position": tensor("b c h w")}),
        (
            GRID | DELTAS,
            "layout",
            {"volume_velocity_target": tensor("b t 2 x y")},
            {"volume_velocity_target": tensor("b 2 t *grid"), "volume_position": tensor("b 2 *grid")},
        ),
        (MESH | {"num_volume_points": 8}, "index", on_edges("volume", "b n 2"), on_edges("surface", "n 2")),
        (
            MESH,
            "rows",
            {"surface_edge_features": tensor("n 3"), "surface_position": tensor("n 2")},
            {"surface_edge_features": tensor("e 3"), **on_edges("surface", "n 2")},
        ),
    ],
)
def test_a_mistake_and_its_twin(structure, code, wrong, right):
    pipeline = pipeline_of(structure)
    assert (pipeline >> consumer(**right)).unverified_edges() == {}
    with pytest.raises(TypeMismatchException) as caught:
        pipeline >> consumer(**wrong)
    assert caught.value.code == f"typedflow-{code}"


class Convolution(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.layer = nn.Conv2d(width, 2, 3, padding=1)

    def forward(self, volume_velocity_history: tensor("b 2 t x y")) -> tensor("b 2 x y"):
        return self.layer(volume_velocity_history.flatten(1, 2))


class Messages(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.layer = nn.Linear(width, 4)

    def forward(self, surface_position, surface_edge_index, surface_edge_features):
        sums = torch.zeros(len(surface_position), 4)
        return sums.index_add(0, surface_edge_index[0], self.layer(surface_edge_features))


@pytest.mark.parametrize(
    ("structure", "model", "width"), [(GRID | STATES, Convolution, 4), (MESH, Messages, 3)]
)
def test_a_model_is_tried_on_made_up_grids_and_graphs(structure, model, width):
    report = verify(pipeline_of(structure) >> model(width))
    assert report.unverified == report.warnings == []
    with pytest.raises(VerificationError, match="RuntimeError"):
        verify(pipeline_of(structure) >> model(width + 1))


def test_a_grid_is_as_large_as_its_axes_are_stated(cli):
    sample = generated(cli, GRID)["Sample"]
    made = example(sample, {"x": 5, "y": 3})
    assert (made["volume_shape"].tolist(), len(made["volume_velocity"])) == ([5, 3], 15)
    with pytest.raises(typedflow.ConfigError, match='follow from the sizes of "x", "y"'):
        example(sample, {"volume": 7})


def test_inspect_gives_no_alarm_for_long_edges_calm_windows_or_a_grids_wall(cli):
    structure = {"time": {"target": "delta"}, **GRID, **MESH}
    sample = example(generated(cli, structure)["Sample"], {"x": 16, "y": 16})
    sample["surface_position"] = torch.rand(len(sample["surface_position"]), 2).round()
    sample["surface_pressure"][:, 1] = 1.001 * sample["surface_pressure"][:, 0]
    sample["depth"][::16] = 4
    sample["volume_velocity"][::16] = 6
    pipeline = pipeline_of(structure)
    assert "!" not in str(typedflow.inspect(pipeline, [sample]))
    sample["volume_velocity"] += 100
    assert '"volume_velocity_history" is marked as normalized' in str(typedflow.inspect(pipeline, [sample]))
