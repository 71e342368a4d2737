from dataclasses import replace

import numpy as np
import pytest
import pyvista
import torch

from tests.handover.bodies import CP, RUNS, air, body, config_in, model
from typedflow import ExtrapolationError, SampleProcessor
from typedflow.aero import AeroConfig, AeroMultistagePipeline, Predictor, measure, open_dataset, predict
from typedflow.compat import noether

PROBES = np.array([[3.0, 0.0, 0.5], [3.01, 0.0, 0.5]])
CENTRED = {"transforms": ["Center", CP]}


def turned(axis, degrees):
    """Turned features keep their directions."""
    vectors = ["surface_normals", "volume_normals", "volume_velocity"]
    return {
        "augmentations": [{"stage": "RandomRotation", "axis": axis, "degrees": degrees}],
        "by_magnitude": vectors,
    }


def run(config, place=lambda mesh: mesh, **change):
    volume = place(air().cast_to_unstructured_grid())
    inputs = {"surface": place(body()), "volume": volume, "u_inf": 24, **change}
    return Predictor(model, AeroMultistagePipeline(config).state_dict()).predict(**inputs)


@pytest.mark.parametrize(
    ("settings", "change", "cause"),
    [
        (
            {},
            {"surface": body().scale(1000)},
            r"about 990 times too large. Is it in millimetres, where training",
        ),
        (CENTRED, {"place": lambda mesh: mesh.scale(1000)}, "after the transforms, .* in millimetres"),
        ({}, {"surface": body().scale(1 / 0.0254)}, "in inches"),
        ({}, {"surface": body().scale(1 / 0.3048)}, "in feet"),
        ({}, {"surface": body().scale(0.001)}, "too small. Is it in metres, where training had millimetres"),
        ({}, {"surface": body().scale(0.1)}, "too small"),
        ({}, {"volume": air().points * 1000}, '"volume_position" .* millimetres'),
        ({}, {"volume": air().points * 20}, "Or does it reach farther out"),
        ({}, {"volume": air().points / 1000}, '"volume_position" .* too small'),
        ({}, {"volume": PROBES * 1000}, '"volume_position" .* millimetres'),
        ({}, {"surface": body().rotate_x(-90)}, "its y as z. Has it another axis up"),
        ({}, {"surface": body().rotate_x(-90).scale(1.3)}, "another axis up"),
        ({}, {"surface": body().rotate_x(-90).translate((0, 0, 1))}, "another axis up"),
        (CENTRED, {"surface": body().rotate_x(-90)}, "another axis up"),
        (turned("z", 180) | CENTRED, {"surface": body().rotate_x(-90)}, "another axis up"),
        (turned("z", 10) | CENTRED, {"surface": body().rotate_z(90)}, "along the flow"),
        ({}, {"surface": body().translate((0, 5, 0))}, r"another origin\? Its offset is about \[0, 5, 0\]"),
        ({}, {"u_inf": 86.4}, r'"u_inf" is 86.4, far outside the training range of 20 to 30. Is it in km/h'),
        ({}, {"u_inf": -24}, "the other sign"),
    ],
)
def test_a_case_far_outside_is_refused_with_its_cause(project, settings, change, cause):
    config = config_in(project, **settings)
    with pytest.raises(ExtrapolationError, match=cause):
        run(config, **change)
    assert run(config, **change, extrapolate=True)["surface_pressure"].isfinite().all()


class Jitter(SampleProcessor):
    def __call__(self, sample):
        return {**sample, "surface_position": sample["surface_position"] * self.rng().uniform(0.2, 5)}


@pytest.mark.parametrize(
    ("settings", "change"),
    [
        ({}, {"place": lambda mesh: mesh.scale(1.6), "u_inf": 42}),
        ({}, {"place": lambda mesh: mesh.scale(0.5), "u_inf": 10}),
        (CENTRED, {"surface": body().scale((1, 1, 1.5))}),
        (CENTRED, {"surface": body().scale((0.7, 1.4, 1))}),
        ({}, {"surface": body().translate((0.8, 0.3, 0.3)).rotate_z(15)}),
        (CENTRED, {"place": lambda mesh: mesh.translate((300, -40, 7))}),
        *((turned("z", 180), {"place": lambda mesh, by=by: mesh.rotate_z(by)}) for by in (45, 80, 90, 180)),
        (turned("x", 90) | CENTRED, {"place": lambda mesh: mesh.rotate_x(-90)}),
        (
            {"augmentations": [{"stage": "RandomTranslation", "distance": 6}]},
            {"surface": body().translate((5, 5, 5))},
        ),
        ({"augmentations": ["Jitter"], "stages": [Jitter]}, {"surface": body().scale(5)}),
        ({}, {"volume": PROBES}),
        ({}, {"volume": PROBES[:1]}),
        ({}, {"volume": air().points / 10}),
        ({}, {"volume": air().slice("y")}),
        ({}, {"volume": pyvista.Line((3, 0, 0), (12, 0, 0), resolution=50)}),
    ],
)
def test_a_case_like_the_training_cases_passes(project, settings, change):
    config = config_in(project, **settings)
    place = change.get("place", lambda mesh: mesh)
    inputs = {"surface": place(body()), "volume": place(air().cast_to_unstructured_grid()), "u_inf": 24}
    inputs |= {key: change[key] for key in change if key != "place"}
    predictor = Predictor(model, AeroMultistagePipeline(config).state_dict(), settings.get("stages", ()))
    assert predictor.predict(**inputs)["surface_pressure"].isfinite().all()


@pytest.mark.parametrize(("speed", "fine", "far"), [(30, [30, 20, 40], [108]), (0, [0, 5], [])])
def test_conditioning_that_was_constant_may_vary(project, speed, fine, far):
    (project / "speeds.csv").write_text("run,speed\n" + "".join(f"{run},{speed}\n" for run in RUNS))
    config = config_in(project, transforms=[])
    for each in fine:
        assert run(config, u_inf=each)["surface_pressure"].isfinite().all()
    for each in far:
        with pytest.raises(ExtrapolationError, match=r"range of 30. Is it in km/h"):
            run(config, u_inf=each)


def test_predict_refuses_before_it_calls_the_model(project):
    class Halving(AeroMultistagePipeline):
        def _build_sample_processor_pipeline(self):
            def shrink(sample):
                return {**sample, "surface_position": sample["surface_position"] / 1000}

            return [shrink, *super()._build_sample_processor_pipeline()]

    config = config_in(project)
    case = open_dataset(config, "test")[0]
    wrong = {**case, "surface_position": case["surface_position"] * 1000}
    for pipeline in (AeroMultistagePipeline(config), Halving(config)):
        assert predict(model, pipeline, case)
        with pytest.raises(ExtrapolationError, match="millimetres"):
            predict(pytest.fail, pipeline, wrong)
        assert predict(model, pipeline, wrong, extrapolate=True)


@pytest.mark.parametrize("keeps_cases", [True, False])
def test_statistics_without_ranges_give_their_bounds_and_moments(project, keeps_cases):
    config = config_in(project)
    statistics = config.dataset_statistics
    older = statistics.model_copy(
        update={"measured": replace(statistics.measured, ranges=None) if keeps_cases else None}
    )
    config = config.model_copy(update={"dataset_statistics": older})
    assert run(config, lambda mesh: mesh.scale(1.5), u_inf=40)
    for change, cause in [({"surface": body().scale(1000)}, "millimetres"), ({"u_inf": 86.4}, "km/h")]:
        with pytest.raises(ExtrapolationError, match=cause):
            run(config, **change)


def test_a_rare_value_that_earlier_statistics_list_passes():
    def case(flag):
        return {
            "surface_position": torch.eye(3),
            "surface_pressure": torch.rand(3, 1),
            "flag": torch.tensor([flag]),
        }

    def flat(batch):
        return {"surface_pressure": torch.zeros(3, 1)}

    specs = {"position_dim": 3, "surface_output_dims": {"pressure": 1}, "conditioning_dims": {"flag": 1}}
    config = AeroConfig.model_validate({"data_specs": specs, "num_surface_points": 3})
    statistics = measure(config, dataset=[case(float(at == 7)) for at in range(60)]).statistics
    older = statistics.model_copy(update={"measured": replace(statistics.measured, ranges=None)})
    pipeline = AeroMultistagePipeline(
        config.model_copy(update={"dataset_statistics": older, "normalize": True})
    )
    assert predict(flat, pipeline, case(1.0))
    with pytest.raises(ExtrapolationError):
        predict(flat, pipeline, case(5.0))


@pytest.mark.parametrize("high", [[1000], [40, 20, 10]])
def test_typed_bounds_may_be_far_wider_than_the_body(high):
    def predicted(mesh):
        state = AeroMultistagePipeline(config).state_dict()
        height = Predictor(lambda batch: {"surface_pressure": batch["surface_position"][..., 2:]}, state)
        return height.predict(surface=mesh.translate((0, 0, -0.6)))["surface_pressure"]

    statistics = {"raw_pos_min": [-each for each in high], "raw_pos_max": high}
    statistics |= {"surface_pressure_mean": [0], "surface_pressure_std": [1]}
    specs = {"position_dim": 3, "surface_output_dims": {"pressure": 1}}
    config = AeroConfig.model_validate(
        {"data_specs": specs, "num_surface_points": 8, "normalize": True, "dataset_statistics": statistics}
    )
    assert predicted(body()).isfinite().all()
    with pytest.raises(ExtrapolationError, match="too large"):
        predicted(body().scale(10_000))


def test_without_statistics_only_the_unit_of_length_is_judged(project):
    config = config_in(project, dataset_statistics=None, normalize=False, measured=False)
    assert run(config, lambda mesh: mesh.scale(10).rotate_x(90).translate((500, 0, 0)), u_inf=86.4)
    assert run(config, volume=PROBES)
    assert run(config, surface=body().scale(1000), extrapolate=True)
    for change, cause in (
        ({"surface": body().scale(1000)}, "in millimetres, where training had metres"),
        ({"surface": body().scale(1 / 0.0254)}, "in inches"),
        ({"surface": body().scale(0.001)}, "too small"),
        ({"volume": air().points * 1000}, '"volume_position" .* millimetres'),
    ):
        with pytest.raises(ExtrapolationError, match=cause):
            run(config, **change)


@pytest.mark.parametrize("transforms", [[], ["Center"]])
@pytest.mark.parametrize("held_out", range(1, 6))
def test_ahmed_bodies_pass_in_metres_and_are_refused_in_millimetres(shared_data, transforms, held_out):
    def normals(batch):
        return {"surface_pressure": batch["surface_features"][..., :1] + batch["surface_position"].mean()}

    root, mesh = shared_data / "cfd/ahmedml", {"file": "boundary_*.vtp"}
    fields = {
        "surface_position": mesh,
        "surface_pressure": mesh | {"array": "pMean"},
        "surface_normals": mesh | {"derive": "normals"},
    }
    specs = {
        "position_dim": 3,
        "surface_output_dims": {"pressure": 1},
        "surface_feature_dim": {"surface_normals": 3},
    }
    section = {"root": root, "splits": {"test": [f"run_{held_out}"]}, "fields": fields}
    settings = {"num_surface_points": 2048, "use_physics_features": True, "transforms": transforms}
    config = AeroConfig.model_validate({"data_specs": specs, "dataset": section, **settings})
    config = config.model_copy(update={"dataset_statistics": measure(config).statistics, "normalize": True})
    pipeline = AeroMultistagePipeline(config)
    predictor, folder = Predictor(normals, pipeline.state_dict()), root / f"run_{held_out}"
    solved = predictor.predict(surface=next(folder.glob("*.vtp")))["surface_pressure"]
    assert torch.equal(
        solved, predict(normals, pipeline, open_dataset(config, "test")[0])["surface_pressure"]
    )
    stl = next(folder.glob("*.stl"))
    assert len(predictor.predict(surface=stl)["surface_pressure"]) == pyvista.read(stl).n_points
    with pytest.raises(ExtrapolationError, match="in millimetres"):
        predictor.predict(surface=pyvista.read(stl).scale(1000))
    with pytest.raises(ExtrapolationError, match="another axis up"):
        predictor.predict(surface=pyvista.read(stl).rotate_x(-90))
    for offset in [(3, 0, 0), (0, 0.18, -0.18)] if transforms else []:
        assert predictor.predict(surface=pyvista.read(stl).translate(offset))


@pytest.mark.parametrize("transforms", [[], ["Center"]])
def test_noethers_shape_of_conditioning_is_judged_too(project, transforms):
    config = config_in(project, transforms=transforms)
    pipeline, case = noether.AeroMultistagePipeline(config), open_dataset(config, "test")[0]
    assert predict(model, pipeline, {**case, "u_inf": torch.tensor([[24.0]])})
    with pytest.raises(ExtrapolationError, match="km/h"):
        predict(model, pipeline, {**case, "u_inf": torch.tensor([[86.4]])})
