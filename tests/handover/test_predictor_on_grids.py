import numpy as np
import pytest
import pyvista
import torch

from tests.aero_data.trajectories import U, real_config
from tests.handover.test_predictor_in_time import assert_same
from typedflow import CheckError, ConfigError, DataError, ExtrapolationError
from typedflow.aero import (
    AeroConfig,
    AeroMultistagePipeline,
    Predictor,
    measure,
    open_dataset,
    predict,
    rollout,
)

RANDOM = np.random.default_rng(0)
K, FLOW = RANDOM.random((4, 8), np.float32), RANDOM.random((5, 4, 8, 2), np.float32)
SPECS = {"position_dim": 2, "volume_output_dims": {"u": 2}, "volume_feature_dim": {"k": 1}}


def config_for(root, fields, layout="channels_first", specs=SPECS, **keys):
    settings = {
        "data_specs": specs,
        "grid": {"domain": "volume", "layout": layout},
        "use_physics_features": True,
    }
    config = AeroConfig.model_validate({**settings, "dataset": {"root": root, "fields": fields}, **keys})
    return config.model_copy(update={"normalize": True, "dataset_statistics": measure(config).statistics})


def of_arrays(root, k=K, flow=FLOW, lines=(), axes="x y", **keys):
    (root / "a").mkdir(parents=True)
    np.savez(
        root / "a/a.npz", k=k, u=flow if "time" in keys else flow[0], **dict(zip("xy", lines, strict=False))
    )
    fields = {
        "k": {"array": "k", "axes": "time " * (k.ndim > len(axes.split())) + axes},
        U: {"array": "u", "axes": "time " * ("time" in keys) + axes + " channel"},
        **({"volume_position": {"array": list("xy"[: len(lines)]), "axes": axes}} if len(lines) else {}),
    }
    return config_for(root, {key: {"file": "a.npz", **each} for key, each in fields.items()}, **keys)


def operator(batch):
    """Of channels first. It mixes neighbours, so a transposed grid would show."""
    return {U: batch["volume_position"] / 1000 + batch["volume_features"].cumsum(-1)}


def predictor_of(config, model=operator):
    return Predictor(model, AeroMultistagePipeline(config).state_dict())


def test_darcy_flow_at_its_own_resolution_and_at_another(shared_data):
    config = real_config(shared_data, "darcy")

    def model(batch):
        return {U: operator(batch)[U][:, :1]}

    predictor, k = (
        predictor_of(config, model),
        torch.load(shared_data / "formats/darcy_grid/darcy_test_16.pt")["x"][3],
    )
    wanted = predict(model, AeroMultistagePipeline(config), open_dataset(config, "test")[3])
    assert_same(predictor.predict(k=k), wanted)
    assert_same(predictor.predict(k=k[None].numpy()), wanted)
    fine = predictor.predict(k=np.ones((64, 64))).on_grid(U)
    torch.testing.assert_close(fine[0], torch.linspace(0, 1, 64)[:, None] / 1000 + torch.arange(1, 65))


@pytest.mark.parametrize("layout", ["channels_first", "channels_last"])
@pytest.mark.parametrize("k", [K, RANDOM.random((5, 4, 8), np.float32)])
def test_a_history_comes_as_in_a_batch(tmp_path, layout, k):
    config, is_first = of_arrays(tmp_path, k, layout=layout, time={"history": 2}), layout == "channels_first"

    def model(batch):
        earlier, present = batch[f"{U}_history"].unbind(1 + is_first)
        return {U: (present - earlier / 2 + batch["volume_features"].cumsum(2)).unsqueeze(1 + is_first)}

    wanted = rollout(model, AeroMultistagePipeline(config), open_dataset(config)[0], 3)
    history, predictor = np.moveaxis(FLOW[:2], -1, 0 if is_first else -1), predictor_of(config, model)
    result = predictor.predict(volume_u=history, k=k[1:] if k.ndim == 3 else k, steps=3)
    assert_same(result, wanted)
    shaped = result.on_grid(U).movedim(0 if is_first else -1, -1)
    assert torch.equal(shaped[2, 1, 5], result[U][1 * 8 + 5, 2])
    with pytest.raises(DataError, match=r"history of 2 steps|lies on a grid of"):
        predictor.predict(volume_u=np.moveaxis(FLOW[:2], -1, -1 if is_first else 0), k=K)


def test_what_is_no_such_grid_is_refused(tmp_path):
    predictor = predictor_of(of_arrays(tmp_path))
    for given, error, cause in [
        ({"k": K.T}, ExtrapolationError, r"grid of \[8, 4\].*Are its axes in another order"),
        ({"k": K.reshape(-1, 1)}, ExtrapolationError, "proportions"),
        ({"k": K.ravel()}, DataError, r"Give \[1, x, y\] or \[x, y\]"),
        ({"k": K[..., None]}, DataError, r"shape \[4, 8, 1\]"),
        ({"k": K, "volume_shape": [8, 16]}, DataError, r"one of \[8, 16\]"),
        ({"k": K, "volume": np.zeros((32, 2))}, DataError, r"Give \[2, x, y\]"),
        ({"k": K, "volume": pyvista.Plane()}, DataError, "no structured grid"),
        ({}, CheckError, r'needs "k" as \[1, x, y\]'),
    ]:
        with pytest.raises(error, match=cause):
            predictor.predict(**given)
    assert predictor.predict(k=K.T, extrapolate=True).on_grid(U).shape == (2, 8, 4)
    with pytest.raises(ConfigError, match="no output on a grid"):
        predictor.predict(k=K).on_grid("k")


def test_positions_are_needed_where_training_had_them(tmp_path):
    lines = np.linspace(0, 3, 4), np.linspace(0, 14, 8)
    config, positions = of_arrays(tmp_path, lines=lines), np.stack(np.meshgrid(*lines, indexing="ij"))
    predictor, wanted = (
        predictor_of(config),
        predict(operator, AeroMultistagePipeline(config), open_dataset(config)[0]),
    )
    for volume in positions, pyvista.ImageData(dimensions=(4, 8, 1), spacing=(1, 2, 1)):
        assert_same(result := predictor.predict(volume=volume, k=K), wanted)
        [file] = result.write_vtk(tmp_path / type(volume).__name__)
        written = pyvista.read(file)
        assert written.dimensions == (4, 8, 1)
        np.testing.assert_array_equal(
            written[U][written.find_closest_point((1, 10, 0))], result.on_grid(U)[:, 1, 5]
        )
    with pytest.raises(CheckError, match='needs "volume", a structured mesh'):
        predictor.predict(k=K)
    with pytest.raises(ExtrapolationError, match="too large"):
        predictor.predict(volume=1000 * positions, k=K)


def test_a_structured_file_is_read_as_in_training(tmp_path):
    mesh = pyvista.ImageData(dimensions=(5, 9, 1))
    mesh.cell_data["u"] = FLOW[0].reshape(-1, 2)
    (tmp_path / "a").mkdir()
    for step in range(2):
        mesh.save(file := tmp_path / f"a/a_{step}.vti")
        mesh.cell_data["u"] = mesh.cell_data["u"] + 1
    fields = {"volume_position": "a_{time}.vti", U: {"file": "a_{time}.vti", "array": "u"}}
    config = config_for(tmp_path, fields, specs=SPECS | {"volume_feature_dim": {}}, time={})

    def model(batch):
        return {U: batch[f"{U}_history"].cumsum(-1) + batch["volume_position"][:, :, None] / 1000}

    wanted = rollout(model, AeroMultistagePipeline(config), open_dataset(config)[0], 2)
    assert_same(predictor_of(config, model).predict(volume=file.with_stem("a_0"), steps=2), wanted)


@pytest.mark.parametrize(
    "augmentations", [[], [{"stage": "RandomMirror", "axis": "x"}], [{"stage": "RandomGridCrop", "size": 4}]]
)
@pytest.mark.parametrize(("low", "high"), [(0, 1), (-np.pi, np.pi), (10, 11)])
def test_a_line_passes_at_any_resolution_and_in_part_but_not_in_another_unit(
    tmp_path, low, high, augmentations
):
    def line(size, share=1):
        return np.linspace(low, low + share * (high - low), size, endpoint=False)

    specs = SPECS | {"position_dim": 1, "kinds": {U: "scalar", "k": "scalar"}}
    config = of_arrays(tmp_path, K[0], FLOW[:, 0], [line(8)], "x", specs=specs, augmentations=augmentations)
    predictor = predictor_of(config, lambda batch: {U: batch["volume_features"].repeat(1, 2, 1)})
    for x in line(2), line(4), line(1024), line(64, 0.1):
        assert len(predictor.predict(volume=x, k=np.ones(len(x)))[U]) == len(x)
    with pytest.raises(ExtrapolationError, match="mirrored arrays"):
        predictor.predict(volume=line(8)[::-1], k=K[0])
    with pytest.raises(ExtrapolationError):
        predictor.predict(volume=5 * line(8), k=K[0])


def test_a_part_of_a_line_is_no_shrunken_body(tmp_path):
    x = np.linspace(0, 1, 64)[:, None]
    arrays = {"surface_position": x, "surface_u": x}
    (tmp_path / "a").mkdir()
    for key, values in arrays.items():
        np.save(tmp_path / f"a/{key}.npy", values)
    specs = {"position_dim": 1, "surface_output_dims": {"u": 1}}
    config = AeroConfig.model_validate(
        {"data_specs": specs, "num_surface_points": "all", "dataset": {"root": tmp_path}}
    )
    config = config.model_copy(update={"dataset_statistics": measure(config).statistics})
    predictor = predictor_of(config, lambda batch: {"surface_u": batch["surface_position"]})
    assert len(predictor.predict(surface=x / 10)["surface_u"]) == 64
    with pytest.raises(ExtrapolationError, match="too small"):
        predictor.predict(surface=x / 1000)


def test_a_grid_that_only_its_history_shows_keeps_its_size_under_a_forcing(tmp_path):
    (tmp_path / "a").mkdir()
    np.savez(tmp_path / "a/a.npz", u=FLOW, push=np.arange(5.0))
    fields = {U: {"array": "u", "axes": "time x y channel"}, "push": {"array": "push", "axes": "time"}}
    specs = SPECS | {"volume_feature_dim": {}, "conditioning_dims": {"push": 1}}
    sources = {key: {"file": "a.npz", **each} for key, each in fields.items()}
    config = config_for(tmp_path, sources, "channels_last", specs, time={})

    def model(batch):
        return {U: batch[f"{U}_history"] + batch["push"]}

    wanted = rollout(model, AeroMultistagePipeline(config), open_dataset(config)[0], 3)
    assert_same(predictor_of(config, model).predict(volume_u=FLOW[0], push=[0, 1, 2], steps=3), wanted)


def test_an_axis_that_runs_against_trainings_is_refused(tmp_path):
    x, y = np.linspace(0, 1, 4), np.linspace(0, 2, 8)
    for trained, other, word in (y, y[::-1], "falls"), (y[::-1], y, "rises"):
        predictor = predictor_of(of_arrays(tmp_path / word, lines=(x, trained)))
        same, against = (np.stack(np.meshgrid(x, each, indexing="ij")) for each in (trained, other))
        assert predictor.predict(volume=same, k=K)[U].shape == (32, 2)
        with pytest.raises(ExtrapolationError, match=f'{word} along the grid\'s axis "y"'):
            predictor.predict(volume=against, k=K)
        assert predictor.predict(volume=against, k=K, extrapolate=True)[U].shape == (32, 2)


@pytest.mark.parametrize(
    ("time", "needs"), [({}, '"box_shape"'), ({"time": {"history": 2}}, 'the last 2 time steps of "box_u"')]
)
def test_a_printed_predictor_names_what_gives_the_grid_its_size(tmp_path, time, needs):
    np.save(tmp_path / "u.npy", np.ones((2, 5, 4, 3) if time else (2, 4, 3)))
    source = {"file": "u.npy", "axes": "case time x y" if time else "case x y"}
    config = AeroConfig.model_validate(
        {
            "data_specs": {"position_dim": 2, "domains": {"box": {"output_dims": {"u": 1}}}},
            "grid": {"domain": "box"},
            "dataset": {"root": tmp_path, "fields": {"box_u": source}},
            **time,
        }
    )
    predictor = Predictor(print, AeroMultistagePipeline(config).state_dict())
    assert repr(predictor) == f'<Predictor of "box_u"; it needs {needs}>'
