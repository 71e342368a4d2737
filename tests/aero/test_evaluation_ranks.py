import pytest
import torch
from torch import Tensor
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

from tests.aero.test_evaluation import Named, cases, pipeline_of
from tests.aero_data import trajectories
from tests.loader.things import on_two_ranks, process_group
from typedflow.aero import AeroMultistagePipeline, evaluate, open_dataset


class Model(torch.nn.Module):
    def __init__(self, shift=0.0):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(2, 3))
        self.register_buffer("shift", torch.tensor(shift))

    def forward(self, surface_position: Tensor):
        return {"surface_pressure": surface_position @ self.weight[:1].T + self.shift}


class Counting(list):
    def __init__(self, count, broken=None):
        super().__init__(cases(count))
        self.read, self.broken = [], broken

    def __getitem__(self, index):
        self.read.append(index)
        if index == self.broken:
            raise OSError("the disk is gone")
        return super().__getitem__(index)


def outcome(model, dataset, **options):
    try:
        return evaluate(model, pipeline_of(), dataset, **options).rows
    except Exception as error:
        return " ".join([repr(error), *getattr(error, "__notes__", ())])


def trained_a_step(rank):
    """As a batch norm's do, its buffers have drifted apart since the last call."""
    model = DistributedDataParallel(Model())
    model(torch.ones(1, 3))["surface_pressure"].sum().backward()
    model.module.shift += rank
    return model


def in_time(root):
    """The report, and how often this process called the model."""
    config, calls = trajectories.config_for(root), []

    def damping(volume_u_history):
        calls.append(1)
        return {"volume_u": volume_u_history / 2}

    report = evaluate(damping, AeroMultistagePipeline(config), open_dataset(config), windows=2)
    return (report.step_rows, report.one_step.rows, report.persistence.rows), len(calls)


def job(rank, store):
    with process_group(rank, store):
        found = {
            count: (outcome(trained_a_step(rank), dataset := Counting(count)), dataset.read)
            for count in (1, 3)
        }
        model = trained_a_step(rank)
        found["closure"] = outcome(lambda batch: model(batch["surface_position"]), cases(1))
        found["alone"] = outcome(model, cases(3), world_size=1) if rank == 0 else None
        model(torch.ones(1, 3))["surface_pressure"].sum().backward()
        found["in time"] = in_time(store.parent / "waves")
        found["failure"] = outcome(Model(), Counting(3, broken=1))
        found["other cases"] = outcome(Model(), Named(["a", "b"][:: 1 - 2 * rank]))
        sharded = fully_shard(Model(), mesh=init_device_mesh("cpu", (2,)), reshard_after_forward=True)
        found["sharded"] = outcome(sharded, cases(3)), outcome(sharded, cases(3), world_size=1)
        return found


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("group")
    trajectories.write(
        folder / "waves", {name: trajectories.wave(at, 4 + at) for at, name in enumerate("abc")}
    )
    return folder


@pytest.fixture(scope="module")
def ranks(folder):
    return on_two_ranks(job, folder / "store")


def test_ranks_share_whole_trajectories(ranks, folder):
    report, _ = in_time(folder / "waves")
    assert [found["in time"] for found in ranks] == [(report, 3 + 5 + 2 * 2), (report, 4 + 2)]


@pytest.mark.parametrize(("count", "shares"), [(1, [[0], []]), (3, [[0, 2], [1]])])
def test_each_case_is_read_once_and_every_rank_gets_the_report_of_rank_0s_model(ranks, count, shares):
    assert [found[count] for found in ranks] == [(outcome(Model(), cases(count)), share) for share in shares]


def test_a_wrapped_model_inside_a_function_waits_for_no_rank(ranks):
    assert [found["closure"] for found in ranks] == [outcome(Model(), cases(1))] * 2


def test_one_rank_may_evaluate_alone(ranks):
    assert ranks[0]["alone"] == outcome(Model(), cases(3))


def test_a_failure_on_one_rank_is_raised_on_all(ranks):
    wanted = """OSError('the disk is gone') While evaluating case "1". That was on rank 1."""
    assert [found["failure"] for found in ranks] == [wanted] * 2


def test_ranks_with_other_cases_are_refused(ranks):
    assert all("have them in another order" in found["other cases"] for found in ranks)


def test_a_sharded_model_is_refused_with_a_remedy_that_works(ranks):
    for refusal, rows in (found["sharded"] for found in ranks):
        assert "on every rank with world_size=1" in refusal
        assert rows == outcome(Model(), cases(3))
