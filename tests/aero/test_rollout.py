"""Rolling a model out: its own states as the next history, held rows, and inputs that change."""

from typing import Annotated, TypedDict

import numpy as np
import pytest
import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.testing import assert_close

from tests.aero.windows import MODES, NORMALIZED, OUTPUTS, ByPeak, Low, config_for, exact_model, window
from tests.aero_data.trajectories import real_config
from tests.graphs import making as graphs
from typedflow import CheckError, ConfigError, Delta, Select, State, TypeMismatchException, debug
from typedflow.aero import AeroConfig, AeroMultistagePipeline, open_dataset, rollout

STEPS = ["Center", {"stage": "Nondimensionalize", "items": list(OUTPUTS), "by": "speed"}]
TRUE = {key: window(9)[key][..., 2:, :] for key in OUTPUTS}


def rolled(config=None, sample=None, model=None, steps=7, **keywords):
    config = config or config_for()
    model, sample = model or exact_model(config), sample or window(config.time.history)
    return rollout(model, AeroMultistagePipeline(config), sample, steps, **keywords)


@pytest.mark.parametrize("target", ["state", "delta"])
@pytest.mark.parametrize("mode", MODES)
def test_an_exact_model_follows_the_trajectory_past_its_window(mode, target):
    config = config_for(mode, time={"target": target, "noise": 1}, transforms=STEPS, **NORMALIZED)
    assert_close(rolled(config, window()), TRUE)


@pytest.mark.parametrize(("history", "horizon"), [(1, 1), (1, 3), (3, 1), (3, 2), (2, 9)])
def test_each_call_gets_the_latest_states(history, horizon):
    config, seen = config_for("all", time={"history": history, "horizon": horizon}), []
    whole = window(history + 7)["surface_u"]
    found = rolled(config, model=lambda batch: exact_model(config)(seen.append(batch) or batch))
    assert_close(found["surface_u"], whole[:, history:])
    histories = [whole[None, :, start : start + history] for start in range(0, 7, horizon)]
    assert_close([each["surface_u_history"] for each in seen], histories)


def test_it_takes_predicts_keywords_and_leaves_the_sample_alone():
    sizes, sample = [], window()

    def model(past, **others):
        sizes.append(past.shape[1])
        return exact_model(config_for())({"surface_u_history": past, **others})

    found = rolled(
        None, sample, model, chunk_size=10, device="cpu", names={"surface_u_history": "past"}, hold=[]
    )
    assert_close(found, TRUE)
    assert set(sizes) == {10}
    assert_close(sample, window())


def test_a_model_that_diverges_gives_what_it_gives():
    def model(batch):
        return {key: 1e30 * batch[f"{key}_history"][..., -1:, :].repeat_interleave(3, -2) for key in OUTPUTS}

    found = rolled(config_for(transforms=STEPS, time={"target": "delta"}), model=model)["surface_p"]
    assert found[:, :3].isfinite().all()
    assert not found[:, 3:].isfinite().any()


def test_a_model_must_give_every_output_that_the_next_step_needs():
    def model(batch):
        return {"lift": exact_model(config_for())(batch)["lift"]}

    assert list(rolled(model=model, steps=3)) == ["lift"]
    with pytest.raises(CheckError, match='needs the history of "surface_u", "surface_p"'):
        rolled(model=model, steps=4)


@pytest.mark.parametrize("rows", [[3, 0], np.array([3, 0]), (torch.arange(20) % 17 == 0)[:, None].roll(3)])
def test_held_rows_keep_the_windows_present(rows):
    found, present = rolled(hold=rows), window()["surface_p"][:, 1:2]
    wanted = TRUE["surface_p"].clone()
    wanted[[0, 3]] = present[[0, 3]]
    assert_close(found["surface_p"], wanted)
    assert_close(found["lift"], TRUE["lift"])


BY_STEP = torch.arange(28.0).reshape(2, 7, 2)


@pytest.mark.parametrize(
    ("values", "wanted"),
    [
        (5, 5),
        ([1, 2], [1, 2]),
        (BY_STEP[:, 0], BY_STEP[:, :1]),
        (BY_STEP, BY_STEP),
        (BY_STEP[:1].numpy(), BY_STEP[:1]),
        (-window(12)["surface_u"], -window(7)["surface_u"][[3, 0]]),
        (lambda start, stop: BY_STEP[:, start:stop], BY_STEP),
    ],
)
def test_held_rows_take_given_values(values, wanted):
    found, expected = rolled(hold={"surface_u": ([3, 0], values)}), TRUE["surface_u"].clone()
    expected[[3, 0]] = torch.as_tensor(wanted, dtype=torch.float32)
    assert_close(found, TRUE | {"surface_u": expected})


def test_the_model_sees_the_held_values():
    def neighbours(batch):
        source, target = batch["volume_edge_index"]
        heat = batch["volume_heat_history"]
        return {"volume_heat": torch.zeros_like(heat).index_add(0, target, heat[source])}

    sample = graphs.ring(7) | {"volume_heat": torch.zeros(7, 1, 1)}
    found = rollout(neighbours, graphs.pipeline_for(time={}), sample, 3, hold=([0], 1))["volume_heat"]
    assert found[..., 0].T.tolist() == [[1, 0, 0, 0, 0, 0, 0], [1, 1, 0, 0, 0, 0, 1], [1, 1, 1, 0, 0, 1, 1]]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"steps": 0}, "steps"),
        ({"hold": {"surface_v": [0]}}, 'no output on a domain. Did you mean "surface_[up]"'),
        ({"hold": {"lift": [0]}}, "no output on a domain"),
        ({"hold": [20]}, "the rows are 0 to 19"),
        ({"hold": [True, False]}, "one entry for each of the 20 rows"),
        ({"hold": [0.5]}, "must be a list of row numbers"),
        ({"hold": "inlet"}, "must be a tensor or numbers"),
        ({"hold": ([0], 1.0)}, "must say which"),
        ({"hold": {"surface_u": (0, 3)}}, "Write row numbers as a list"),
        ({"hold": {"surface_u": ([0], torch.ones(7, 2))}}, r"by step \[rows, 7, 2\]"),
        ({"hold": {"surface_u": ([0], torch.ones(1, 6, 2))}}, r"by step \[rows, 7, 2\]"),
        ({"inputs": {"sped": 1}}, 'Did you mean "speed"'),
        ({"inputs": {"speed": torch.ones(6, 1)}}, r"Give \[7, 1\] by step"),
    ],
)
def test_wrong_arguments_are_refused(keywords, message):
    with pytest.raises(ConfigError, match=message):
        rolled(**keywords)


def test_a_steady_config_has_no_rollout():
    with pytest.raises(ConfigError, match="For a steady model, use predict"):
        rollout(dict, graphs.pipeline_for(), graphs.ring(3), 2)


@pytest.fixture
def forced(tmp_path):
    """Makes a pipeline and its windows. At step k of 8, the force is k."""
    (tmp_path / "a").mkdir()
    np.savez(tmp_path / "a/run.npz", u=np.zeros((8, 3)), force=np.arange(8.0))

    def made(**time):
        fields = {
            "volume_u": {"file": "run.npz", "array": "u", "axes": "time x"},
            "force": {"file": "run.npz", "array": "force", "axes": "time"},
        }
        specs = {"position_dim": 1, "volume_output_dims": {"u": 1}, "conditioning_dims": {"force": 1}}
        dataset = {"root": str(tmp_path), "fields": fields}
        config = AeroConfig.model_validate(
            {"data_specs": specs, "dataset": dataset, "num_volume_points": "all", "time": time}
        )
        return AeroMultistagePipeline(config), open_dataset(config)

    return made


def forces(pipeline, sample, steps, **keywords):
    def model(batch):
        return {"volume_u": batch["force"].expand(1, 3, pipeline.config.time.horizon, 1)}

    return rollout(model, pipeline, sample, steps, **keywords)["volume_u"][0, :, 0].tolist()


def test_inputs_that_vary_come_from_the_data_at_each_present(forced):
    pipeline, dataset = forced(history=2)
    assert forces(pipeline, dataset[1], 6) == [2, 3, 4, 5, 6, 7]
    pipeline, dataset = forced(horizon=2, stride=2)
    assert forces(pipeline, dataset[1], 4) == [1, 1, 5, 5]


def test_inputs_that_vary_are_never_frozen_unasked(forced):
    pipeline, dataset = forced()
    with pytest.raises(CheckError, match='"force" changes in time, and the data ends before 9 steps'):
        forces(pipeline, dataset[0], 9)
    assert forces(pipeline, dict(dataset[2]), 1) == [2]
    for copy in (dict(dataset[2]), dataset[2] | {"force": torch.ones(1)}):
        with pytest.raises(CheckError, match=r"Pass dataset\[k\] as it is"):
            forces(pipeline, copy, 2)


def test_inputs_may_be_given(forced):
    pipeline, dataset = forced()
    assert forces(pipeline, dataset[0], 9, inputs={"force": -torch.arange(9)[:, None]}) == [*range(0, -9, -1)]
    assert forces(pipeline, dict(dataset[0]), 2, inputs={"force": 3}) == [3, 3]
    assert forces(pipeline, dataset[0], 2, inputs=lambda start: {"force": torch.tensor([9.0 + start])}) == [
        9,
        10,
    ]


def test_uneven_steps_come_from_the_data_or_are_given(tmp_path):
    (tmp_path / "a").mkdir()
    for time in (0, 1, 3, 6, 10):
        np.save(tmp_path / f"a/u_{time}.npy", np.zeros(3))
    config = AeroConfig.model_validate(
        {
            "data_specs": {"position_dim": 1, "volume_output_dims": {"u": 1}},
            "dataset": {"root": str(tmp_path), "fields": {"volume_u": {"file": "u_{time}.npy", "axes": "x"}}},
            "num_volume_points": "all",
            "time": {"history": 2, "horizon": 2, "uneven_steps": True},
        }
    )

    def lengths(steps, **keywords):
        def model(batch):
            return {"volume_u": batch["time_step"][:, None, 1:].expand(1, 3, 2)}

        pipeline, sample = AeroMultistagePipeline(config), open_dataset(config)[0]
        return rollout(model, pipeline, sample, steps, **keywords)["volume_u"][0, :, 0].tolist()

    assert lengths(3) == [2, 3, 4]
    assert lengths(5, inputs={"time_step": [5, 6, 7, 8, 9]}) == [5, 6, 7, 8, 9]
    assert lengths(5, inputs={"time_step": 2}) == [2] * 5
    with pytest.raises(CheckError, match='"time_step" changes in time, and the data ends'):
        lengths(4)


@pytest.mark.parametrize("layout", ["channels_first", "channels_last"])
def test_a_grid_is_rolled_out_and_its_cropped_rows_stay_nan(layout):
    grid = {
        "grid": {"domain": "surface", "layout": layout},
        "transforms": [{"stage": "GridCrop", "stop": {"x": 3}}],
    }
    config = config_for("all", time={"target": "delta"}, **grid)

    def model(batch):
        # The exact model has its steps and channels last.
        axes = ((2, 1) if layout == "channels_first" else (1, 4)), (3, 4)
        on_grid = [key for key in OUTPUTS if key != "lift"]
        moved = {f"{key}_history": batch[f"{key}_history"].movedim(*axes) for key in on_grid}
        outputs = exact_model(config)(batch | moved)
        return outputs | {key: outputs[key].movedim(*axes[::-1]) for key in on_grid}

    found = rolled(config, window() | {"surface_shape": torch.tensor([4, 5])}, model)["surface_u"]
    assert_close(found[:15], TRUE["surface_u"][:15])
    assert found[15:].isnan().all()


class Places(TypedDict):
    surface_position: Float[Tensor, "n 2"]


class Front(Select[Places]):
    def rows(self, sample) -> Bool[Tensor, "n"]:
        return sample["surface_position"][:, 0] < 10


def rolled_after(*transforms, **keywords):
    return rolled(config_for("all", [Front, ByPeak, Low], transforms=transforms), **keywords)["surface_p"]


def test_rows_that_are_left_out_are_nan_only_in_the_result():
    with debug():
        found = rolled_after("Center", "Front", {"stage": "ByPeak", "steps": 2}, sample=window(rows=41))
    assert_close(found[:30], window(9, rows=41)["surface_p"][:30, 2:])
    assert found[30:].isnan().all()


@pytest.mark.parametrize("steps", [[{"stage": "ByPeak", "steps": 2}, "Front"], [{"stage": "Low", "step": 0}]])
def test_a_step_cannot_use_the_rows_that_are_left_out(steps):
    assert_close(rolled_after(*steps, steps=3)[:10], TRUE["surface_p"][:10, :3])
    with pytest.raises(CheckError, match='use rows of "surface_p" that they left out'):
        rolled_after(*steps)


def test_rows_may_leave_a_moving_selection_but_not_enter_it():
    def moving(speed):
        return {"surface_position": window()["surface_position"][:, None] + speed * torch.arange(7)[:, None]}

    assert rolled_after("Front", inputs=moving(1)).isfinite().sum((0, 2)).tolist() == [10, 10, 10, 7, 7, 7, 4]
    with pytest.raises(CheckError, match="now pick rows of"):
        rolled_after("Front", inputs=moving(-1))


def test_the_pitching_airfoils_mesh_moves_as_it_is_rolled_out(shared_data):
    config = real_config(shared_data, "pitching", num_volume_points="all")
    dataset, steps = open_dataset(config), 3

    def model(batch):
        return {"volume_u": batch["volume_position"]}

    found = rollout(model, AeroMultistagePipeline(config), dataset[0], steps)["volume_u"]
    assert_close(found, torch.stack([dataset[at]["volume_position"] for at in range(steps)], 1))
    assert not torch.equal(found[:, 0], found[:, 1])
    with pytest.raises(CheckError, match='"volume_position" changes in time, and the data ends'):
        rollout(model, AeroMultistagePipeline(config), dataset[0], 100)


def test_the_cavity_stands_still_so_it_is_rolled_out_past_its_data(shared_data):
    config = real_config(shared_data, "cavity", graph={"domain": "volume", "edges": {"nearest": 4}})

    def model(batch):
        return {key: batch[f"{key}_history"] + 1 for key in ("volume_u", "volume_p")}

    found = rollout(model, AeroMultistagePipeline(config), open_dataset(config)[0], 12)["volume_p"]
    assert_close(found, torch.arange(1.0, 13)[:, None].expand(400, 12, 1))


def test_a_dict_is_rolled_out_where_the_configs_files_are_absent(forced):
    pipeline, dataset = forced()
    config, sample = pipeline.config, dict(dataset[0])
    moved = config.model_copy(update={"dataset": config.dataset.model_copy(update={"root": "nowhere"})})
    assert forces(AeroMultistagePipeline(moved), sample, 2, inputs={"force": 3}) == [3, 3]


def test_a_mask_of_integers_is_not_taken_for_row_numbers():
    mask = torch.arange(len(window()["surface_u"])) == 5
    assert (rolled(hold={"surface_u": (mask, 7.0)})["surface_u"][5] == 7).all()
    with pytest.raises(ConfigError, match="give booleans"):
        rolled(hold={"surface_u": (mask.long(), 7.0)})


def rolled_on_a_grid(takes, gives, target, record=False):
    specs = {"position_dim": 2, "volume_output_dims": {"u": 2}}
    time, grid = {"history": 2, "target": target}, {"domain": "volume"}
    config = AeroConfig.model_validate({"data_specs": specs, "time": time, "grid": grid})
    start = {"volume_position": torch.rand(9, 2), "volume_shape": torch.tensor([3, 3])}

    class Given(TypedDict):
        volume_u_history: takes

    class Returned(TypedDict):
        volume_u: gives

    def by_keyword(volume_u_history: takes) -> Returned:
        return {"volume_u": volume_u_history[:, :, -1:]}

    def whole(batch: Given) -> tuple[Returned, int]:
        return by_keyword(batch["volume_u_history"]), 0

    model = whole if record else by_keyword
    return rolled(config, start | {"volume_u": torch.ones(9, 2, 2)}, model, 2)["volume_u"][0, :, 0].tolist()


@pytest.mark.parametrize("record", [False, True])
def test_a_model_is_held_to_the_layout_and_the_form_that_it_declares(record):
    right, swapped = Float[Tensor, "b c t x y"], Float[Tensor, "b t c x y"]
    state, delta = Annotated[right, State()], Annotated[right, Delta()]
    assert rolled_on_a_grid(state, delta, "delta", record) == [2, 4]
    assert rolled_on_a_grid(right, state, "state", record) == [1, 1]
    assert rolled_on_a_grid(right, Float[Tensor, "b c x y"], "delta", record) == [2, 4]
    for takes, gives, target, cause in [
        (right, state, "delta", "a delta is taken for a state"),
        (right, delta, "state", "a state is taken for a delta"),
        (delta, right, "delta", "a state is taken for a delta"),
        (swapped, right, "state", 'The axis "t"'),
        (right, swapped, "state", 'The axis "t"'),
    ]:
        with pytest.raises(TypeMismatchException, match=cause):
            rolled_on_a_grid(takes, gives, target, record)
