import csv
import math
import pickle
import weakref
from typing import TypedDict

import numpy as np
import pytest
import torch
from jaxtyping import Float
from torch import Tensor
from torch.utils.data import Subset

from tests.aero import stepping
from tests.aero_data.cases import contents
from typedflow import CheckError, ConfigError, DataError, ExtrapolationError, Patch, Select
from typedflow.aero import (
    AeroConfig,
    AeroMultistagePipeline,
    ForceKeys,
    GetitemDataset,
    convert,
    evaluate,
    measure,
    open_dataset,
)
from typedflow.stages import BatchRenameKeys

SPECS = {
    "position_dim": 3,
    "global_output_dims": {"cd": 1},
    "domains": {
        "surface": {
            "output_dims": {"pressure": 1, "shear": 3},
            "feature_dim": {"surface_normals": 3, "surface_area": 1},
        }
    },
}
WIDTHS = {"position": 3, "pressure": 1, "shear": 3, "normals": 3, "area": 1}
FORCES = {"pressure": "surface_pressure", "normals": "surface_normals", "area": "surface_area"}
METRICS = ("relative_l2", "mae", "rmse", "max_error")


def case(number):
    generator = torch.Generator().manual_seed(number)
    fields = {
        f"surface_{key}": torch.rand(20 + 7 * number, width, generator=generator)
        for key, width in WIDTHS.items()
    }
    return {**fields, "cd": torch.tensor([1.0 + number])}


def cases(count=3):
    return [case(number) for number in range(count)]


def pipeline_of(kind=AeroMultistagePipeline, stages=(), **keys):
    settings = {"data_specs": SPECS, "num_surface_points": 8, **keys}
    return kind(AeroConfig.model_validate(settings, stages=stages))


def geometric(batch):
    position = batch["surface_position"]
    return {"surface_pressure": position[..., :1], "surface_shear": position, "cd": torch.tensor([2.5])}


def oracle(batch):
    return {key: batch[f"{key}_target"] for key in ("surface_pressure", "surface_shear", "cd")}


def by_hand(predicted, true, weights=None):
    predicted, true = np.asarray(predicted, np.float64), np.asarray(true, np.float64)
    weights = np.broadcast_to(1.0 if weights is None else np.asarray(weights, np.float64), true.shape)
    error = np.abs(predicted - true)
    squared = np.average(error**2, weights=weights)
    relative = math.sqrt(squared / np.average(true**2, weights=weights))
    values = relative, np.average(error, weights=weights), math.sqrt(squared), error.max()
    return pytest.approx(dict(zip(METRICS, values, strict=True)), rel=1e-6)


def errors(report, name, key):
    [row] = [row for row in report.rows if (row["case"], row["key"]) == (str(name), key)]
    return {metric: row[metric] for metric in METRICS}


class Named(list):
    def __init__(self, names):
        super().__init__(cases(len(names)))
        self.names = names

    def case_name(self, index):
        return self.names[index]


@pytest.fixture
def files(tmp_path):
    for number, sample in enumerate(cases()):
        (folder := tmp_path / "cases" / f"run_{number}").mkdir(parents=True)
        for key, value in sample.items():
            np.save(folder / f"{key}.npy", value.numpy())
    dataset = {"root": tmp_path / "cases"}
    return AeroConfig.model_validate({"data_specs": SPECS, "num_surface_points": 8, "dataset": dataset})


@pytest.mark.parametrize("weights", [None, "surface_area", ["surface_area"]])
def test_each_row_has_the_errors_of_a_whole_case(weights, monkeypatch):
    monkeypatch.setattr("typedflow.aero.evaluation.metrics._BLOCK_ROWS", 6)
    report = evaluate(geometric, pipeline_of(), cases(), weights=weights)
    assert [list(row) for row in report.rows] == [["case", "key", *METRICS]] * 9
    for number, sample in enumerate(cases()):
        position, area = sample["surface_position"], sample["surface_area"] if weights else None
        for key, predicted in (("surface_pressure", position[:, :1]), ("surface_shear", position)):
            assert errors(report, number, key) == by_hand(predicted, sample[key], area)
        assert errors(report, number, "cd") == by_hand([2.5], sample["cd"])


def test_the_summaries_are_over_cases():
    report = evaluate(geometric, pipeline_of(), cases())
    assert report.means["cd"]["mae"] == pytest.approx((1.5 + 0.5 + 0.5) / 3)
    assert report.r2 == {"cd": pytest.approx(1 - (1.5**2 + 0.5**2 + 0.5**2) / 2)}
    assert [row["case"] for row in report.worst("cd", 2)] == ["0", "1"]
    assert [row["key"] for row in report.worst(count=1)] == ["surface_pressure", "surface_shear", "cd"]
    assert str(report).splitlines()[4].split() == ["cd", "0.6389", *["0.8333"] * 3, '"0"', "1.5"]
    assert pickle.loads(pickle.dumps(report)).rows == report.rows
    with pytest.raises(ConfigError, match='Did you mean "rmse"'):
        report.worst(by="rms")
    assert math.isnan(evaluate(geometric, pipeline_of(), cases(1)).r2["cd"])


def test_errors_are_in_the_files_units(files):
    config = files.model_copy(
        update={"dataset_statistics": (found := measure(files).statistics), "normalize": True}
    )
    report = evaluate(
        lambda batch: {"surface_pressure": batch["surface_pressure_target"] + 1},
        AeroMultistagePipeline(config),
        open_dataset(config),
    )
    spread = found.model_dump()["surface_pressure_std"][0]
    assert [row["mae"] for row in report.rows] == pytest.approx([spread] * 3, rel=1e-5)
    assert 'The model does not give "surface_shear", "cd".' in str(report)


@pytest.mark.parametrize("mode", stepping.MODES)
def test_every_kind_of_model_is_compared_before_the_steps_and_without_augmentations(mode):
    settings = {"data_specs": stepping.SPECS, **stepping.MODES[mode], **stepping.STEPS}
    pipeline, sample = AeroMultistagePipeline(AeroConfig.model_validate(settings)), stepping.case()

    def model(batch):
        return {
            "surface_pressure": batch["surface_pressure_target"] + 1,
            "surface_friction": batch["surface_friction_target"],
        }

    report = evaluate(model, pipeline, [sample], weights="surface_area")
    assert report.means["surface_pressure"]["mae"] == pytest.approx(
        0.5 * sample["u_inf"].item() ** 2, rel=1e-4
    )
    assert report.means["surface_friction"]["max_error"] == 0


def test_a_case_outside_the_training_range_counts_and_is_named(files):
    config = files.model_copy(update={"dataset_statistics": measure(files).statistics, "normalize": True})
    far = {**case(1), "surface_position": case(1)["surface_position"] * 1000}
    pipeline = AeroMultistagePipeline(config)
    for model in (oracle, lambda batch: {"surface_pressure": batch["surface_pressure_target"] * math.nan}):
        report = evaluate(model, pipeline, [case(0), far])
        assert {row["case"] for row in report.rows} == {"0", "1"}
        assert list(report.extrapolated) == ["1"]
        assert "millimetres" in report.extrapolated["1"]
        assert 'Far outside the training range, and counted: "1"' in str(report)
    with pytest.raises(ExtrapolationError):
        evaluate(oracle, pipeline, [case(0), far], extrapolate=False)


def test_a_data_set_of_getitem_methods_is_evaluated():
    methods = {f"getitem_{key}": lambda self, index, key=key: case(index)[key] for key in case(0)}
    dataset = type("Own", (GetitemDataset,), {**methods, "__len__": lambda self: 3})()
    wanted = evaluate(geometric, pipeline_of(), cases(), weights="surface_area").rows
    assert evaluate(geometric, pipeline_of(), dataset, weights="surface_area").rows == wanted


def test_squares_beyond_single_precision_are_summed():
    sample = {**case(0), "surface_pressure": torch.full((20, 1), 1e30)}
    assert errors(evaluate(geometric, pipeline_of(), [sample]), 0, "surface_pressure")["relative_l2"] == 1


def test_a_true_value_of_zero_makes_any_error_infinite_and_no_error_zero():
    zero = [{**case(0), "cd": torch.zeros(1)}]
    assert errors(evaluate(oracle, pipeline_of(), zero), 0, "cd") == dict.fromkeys(METRICS, 0)
    report = evaluate(geometric, pipeline_of(), zero)
    assert errors(report, 0, "cd") == {**dict.fromkeys(METRICS, 2.5), "relative_l2": math.inf}
    assert 'The true "cd" is 0 in "0"' in str(report)


class Position(TypedDict):
    surface_position: Float[Tensor, "n 3"]


class Front(Select[Position]):
    def rows(self, sample):
        return sample["surface_position"][:, 0] < 0.7


class WithFront(AeroMultistagePipeline):
    def _build_sample_processor_pipeline(self):
        return [*super()._build_sample_processor_pipeline(), Front()]

    def _build_batch_processor_pipeline(self):
        return [BatchRenameKeys({"surface_pressure_target": "p"})]


SELECTING = {
    "step": lambda: pipeline_of(stages=[Front], transforms=[{"stage": "Front"}]),
    "subclass": lambda: pipeline_of(WithFront),
}


@pytest.mark.parametrize("pipeline", [pipeline_of, *SELECTING.values()])
@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_one_value_that_is_no_number_gives_the_worst_score(pipeline, bad):
    spot = case(1)["surface_position"][:, 0].min()

    def model(batch):
        x = batch["surface_position"][..., :1]
        return {"surface_pressure": x.where(x != spot, bad)}

    report = evaluate(
        model, pipeline(), cases(), forces=ForceKeys(**FORCES) if pipeline is pipeline_of else None
    )
    assert errors(report, 1, "surface_pressure") == dict.fromkeys(METRICS, math.inf)
    assert all(map(math.isfinite, errors(report, 2, "surface_pressure").values()))
    assert report.worst()[0]["case"] == "1"
    assert report.means["surface_pressure"]["mae"] == math.inf
    assert set(report.r2.values()) <= {-math.inf}
    assert 'NaN or infinity for "surface_pressure" in "1"' in str(report)


@pytest.mark.parametrize("kind", SELECTING)
def test_rows_that_a_select_leaves_out_are_counted_and_not_compared(kind):
    sample = case(2)
    position, kept = sample["surface_position"], sample["surface_position"][:, 0] < 0.7
    report = evaluate(geometric, SELECTING[kind](), [sample], weights="surface_area")
    wanted = by_hand(position[kept], sample["surface_shear"][kept], sample["surface_area"][kept])
    assert errors(report, 0, "surface_shear") == wanted
    assert report.left_out["0", "surface_shear"] == (~kept).sum() > 0
    assert "A Select leaves out" in str(report)
    with pytest.raises(CheckError, match="the force would be that on a part of the body"):
        evaluate(geometric, SELECTING[kind](), [sample], forces=ForceKeys(**FORCES))


class Pressure(TypedDict):
    surface_pressure: Float[Tensor, "n 1"]


class MakePressure(Patch[Position, Pressure]):
    def apply(self, sample):
        return {"surface_pressure": sample["surface_position"][:, 1:2] * 2}


def test_an_output_that_a_step_makes_is_compared_with_what_it_makes():
    pipeline = pipeline_of(stages=[MakePressure], transforms=[{"stage": "MakePressure"}])
    position = case(0)["surface_position"]
    wanted = by_hand(position[:, :1], 2 * position[:, 1:2])
    assert errors(evaluate(geometric, pipeline, cases(1)), 0, "surface_pressure") == wanted


def test_the_force_is_integrated_from_the_declared_keys():
    def total(sample, pressure, shear):
        traction = shear.double() - pressure.double() * sample["surface_normals"]
        return (traction * sample["surface_area"]).sum(0).numpy()

    keys = ForceKeys(**FORCES, shear="surface_shear")
    report = evaluate(geometric, pipeline_of(), cases(), forces=keys)
    true = np.array([total(each, each["surface_pressure"], each["surface_shear"]) for each in cases()])
    ours = np.array([total(each, (at := each["surface_position"])[:, :1], at) for each in cases()])
    assert errors(report, 2, "force") == by_hand(ours[2], true[2])
    wanted = 1 - ((ours - true) ** 2).mean(0) / true.var(0)
    assert [report.r2[f"force[{axis}]"] for axis in range(3)] == pytest.approx(wanted)


def pressure_only(batch):
    return {"surface_pressure": batch["surface_position"][..., :1]}


def without(key):
    return [{name: value for name, value in case(0).items() if name != key}]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"weights": "surface_aera"}, ConfigError, 'Did you mean "surface_area"'),
        ({"weights": True}, ConfigError, 'as in weights="surface_area"'),
        ({"weights": "surface_normals"}, ConfigError, "with width 1"),
        ({"weights": ["surface_area", "surface_pressure"]}, ConfigError, "on one domain"),
        ({"forces": FORCES}, ConfigError, "takes ForceKeys"),
        ({"forces": ForceKeys(**{**FORCES, "pressure": "surface_area"})}, ConfigError, "is not an output"),
        ({"forces": ForceKeys(**FORCES, name="cd")}, ConfigError, "another `name`"),
        ({"forces": ForceKeys(**FORCES, shear="surface_shear")}, CheckError, 'needs "surface_shear"'),
        ({"vtk_directory": "out"}, ConfigError, "a list has no method"),
        ({"world_size": 2}, ConfigError, "world_size is 1"),
        ({"dataset": []}, DataError, "has no cases"),
        ({"dataset": case(0)}, ConfigError, "a data set or a list of cases"),
        ({"dataset": Named(["a", "a"])}, DataError, 'Several cases are named "a"'),
        ({"dataset": without("surface_pressure")}, DataError, "nothing to compare with"),
        ({"dataset": without("surface_area"), "weights": "surface_area"}, DataError, 'lacks "surface_area"'),
        (
            {"dataset": [{**case(0), "surface_area": -torch.ones(20, 1)}], "weights": "surface_area"},
            DataError,
            "weights must be 0 or more",
        ),
        (
            {"dataset": [{**case(0), "surface_pressure": torch.full((20, 1), math.nan)}]},
            DataError,
            'case "0", key "surface_pressure": NaN in row 0',
        ),
    ],
)
def test_refusals(options, error, message):
    with pytest.raises(error, match=message):
        evaluate(pressure_only, pipeline_of(), **{"dataset": cases(), **options})


def test_a_model_whose_outputs_differ_between_cases_is_refused():
    def model(batch):
        return geometric(batch) if batch["cd_target"] > 1 else pressure_only(batch)

    with pytest.raises(CheckError, match="the means would be over other cases"):
        evaluate(model, pipeline_of(), cases())


def test_the_options_of_predict_are_passed_on():
    seen = set()

    def model(where: Tensor):
        seen.add((where.shape[1], where.device.type))
        return {"p": torch.zeros(where.shape[1])}

    names = {"surface_position": "where", "surface_pressure": "p"}
    evaluate(model, pipeline_of(), cases(1), 5, names=names, device="meta")
    assert seen == {(5, "meta")}


def test_one_case_is_held_at_a_time():
    alive = []

    class Cases:
        def __len__(self):
            return 3

        def __getitem__(self, index):
            assert not any(each() is not None for each in alive)
            sample = case(index)
            alive.extend(weakref.ref(each.untyped_storage()) for each in sample.values())
            return sample

    assert len(evaluate(geometric, pipeline_of(), Cases(), forces=ForceKeys(**FORCES)).rows) == 12


def test_a_shuffled_store_gives_the_report_and_the_meshes_of_its_source(files, tmp_path):
    pyvista = pytest.importorskip("pyvista")
    convert(files, tmp_path / "store", shuffle=True)
    store = AeroConfig.load(tmp_path / "store" / "config.yaml")
    assert "surface_area" not in open_dataset(store)[0]
    options = {"weights": "surface_area", "forces": ForceKeys(**FORCES)}
    wanted = evaluate(geometric, pipeline_of(), cases(), **options)
    dataset = Subset(open_dataset(store), [2, 0])
    report = evaluate(geometric, pipeline_of(), dataset, vtk_directory=tmp_path / "out", **options)
    for key in ("surface_pressure", "force"):
        assert errors(report, "run_2", key) == pytest.approx(errors(wanted, 2, key))
    assert sorted(each.name for each in (tmp_path / "out").iterdir()) == ["run_0", "run_2"]
    mesh, sample = pyvista.read(tmp_path / "out" / "run_2" / "surface.vtp"), case(2)
    np.testing.assert_array_equal(mesh["surface_shear_true"], sample["surface_shear"])
    np.testing.assert_array_equal(mesh["surface_shear_predicted"], sample["surface_position"])
    np.testing.assert_array_equal(
        mesh["surface_shear_error"], sample["surface_position"] - sample["surface_shear"]
    )
    assert mesh.field_data["cd_error"] == -0.5


def test_the_csv_keeps_every_digit_and_its_names_stay_text(tmp_path):
    plain = ["run_1", 'a,"b"\nc', "Größe", "12", "marble_2"]
    guarded = ["=1+1", "+a", "-a", "@a", "\t=a", "007", "1e5", "3-4", "TRUE", "mar-1", "'a", "1" * 16]
    report = evaluate(pressure_only, pipeline_of(), Named(plain + guarded))
    for _ in range(2):
        report.save(tmp_path / "errors.csv")
    with (tmp_path / "errors.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["case"] for row in rows] == plain + [f"'{name}" for name in guarded]
    assert [float(row["rmse"]) for row in rows] == [row["rmse"] for row in report.rows]


def test_no_file_of_another_kind_is_replaced(tmp_path):
    pytest.importorskip("matplotlib")
    report = evaluate(geometric, pipeline_of(), cases())
    for name in ("forces.csv", "notes.png"):
        (tmp_path / name).write_text("case,cd\n")
    before = contents(tmp_path)
    for write, name in ((report.save, "forces.csv"), (report.plot, "notes.png"), (report.plot, "a.txt")):
        with pytest.raises(ConfigError, match=r"would be lost|must end in"):
            write(tmp_path / name)
    assert contents(tmp_path) == before


def test_the_plot_has_a_panel_of_predicted_against_true_for_each_component(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    report, figures = evaluate(geometric, pipeline_of(), cases()), []
    report.plot(tmp_path / "errors.png")
    assert (tmp_path / "errors.png").read_bytes().startswith(b"\x89PNG")
    monkeypatch.setattr("typedflow.aero.evaluation.plot.write_figure", lambda _, each: figures.append(each))
    report.plot(tmp_path / "errors.png")
    panels = {axes.get_title().split("\n")[0]: axes for axes in figures[0].axes}
    assert list(panels) == ["surface_pressure", *(f"surface_shear[{axis}]" for axis in range(3)), "cd"]
    assert panels["cd"].collections[0].get_offsets().tolist() == [[1, 2.5], [2, 2.5], [3, 2.5]]
