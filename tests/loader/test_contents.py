"""What a pipeline may not hold: augmentations in evaluation, and weights to train in workers."""

from functools import partial
from types import SimpleNamespace

import pytest
import torch
from torch.utils.data import ConcatDataset, Subset

from tests.loader.things import as_lists, clouds, sampling
from typedflow import (
    BatchProcessor,
    ConfigError,
    DAGPipeline,
    Input,
    MultiStagePipeline,
    Output,
    SampleProcessor,
    When,
    stage,
)
from typedflow.aero import AeroConfig, AeroMultistagePipeline, open_dataset, write_sphere_cases
from typedflow.loader import Loader

pytestmark = pytest.mark.filterwarnings("error::typedflow.TypedflowWarning")


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    root = tmp_path_factory.mktemp("cases")
    write_sphere_cases(root, 3, 20, 20)
    return AeroConfig.model_validate(
        {
            "data_specs": {"position_dim": 3, "surface_output_dims": {"pressure": 1}},
            "num_surface_points": 8,
            "augmentations": [{"stage": "RandomRotation", "axis": "z", "degrees": 180}],
            "dataset": {"root": str(root), "splits": {"test": ["sphere_3"]}},
        }
    )


def joined(config):
    return ConcatDataset([open_dataset(config, "train"), open_dataset(config, "test")])


@pytest.mark.parametrize(
    ("cases", "options"),
    [
        (lambda config: open_dataset(config, "test"), {}),
        (joined, {}),
        (lambda config: Subset(joined(config), [0, -1]), {}),
        (lambda config: open_dataset(config, "train"), {"fixed_sampling": True}),
    ],
)
def test_evaluation_is_not_augmented_unless_that_is_meant(config, cases, options):
    pipeline, build = AeroMultistagePipeline(config), partial(Loader, cases(config), seed=0, **options)
    for each in pipeline, pipeline >> dict, When(True, pipeline), lambda samples: pipeline(samples):
        with pytest.raises(ConfigError, match=r"for_evaluation\(\).*allow_augmentations=True"):
            build(each)
    assert as_lists(build(pipeline.for_evaluation())) != as_lists(build(pipeline, allow_augmentations=True))


def test_training_cases_are_augmented(config):
    pipeline = AeroMultistagePipeline(config)
    for cases in open_dataset(config, "train"), open_dataset(config, "all"), Subset(joined(config), [0, 1]):
        augmented, plain = (Loader(cases, each, seed=0) for each in (pipeline, pipeline.for_evaluation()))
        assert as_lists(augmented) != as_lists(plain)


def test_own_classes_declare_it():
    class Flip(SampleProcessor):
        augments = True

        def __call__(self, sample):
            return {"position": -sample["position"]}

    class Test(list):
        held_out = True

    with pytest.raises(ConfigError, match="Flip augments its samples, but these cases are held out"):
        Loader(Test(clouds(1)), sampling(0, When(True, Flip())))
    [batch] = Loader(Test(clouds(1)), sampling(0, When(False, Flip())))
    assert batch["position"].min() >= 0


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.points = torch.nn.Parameter(torch.tensor(2.0)), 3

    def forward(self, record):
        return self.scale(record)

    def scale(self, record):
        return {"position": (record["position"] * self.weight).detach()}

    def crop(self, record):
        return {"position": record["position"][:, : self.points]}


class Holder:
    def __init__(self, net):
        self.nets = {"first": [net]}

    def __call__(self, record):
        return self.nets["first"][0](record)


class HoldingStage(Holder, BatchProcessor):
    pass


def run_with(net, record):
    return net(record)


def decorated(net):
    @stage
    def encode(record: dict) -> dict:
        return net(record)

    return encode


def in_a_dag(net):
    inner = decorated(net)
    dag = DAGPipeline({inner: Input(dict), Output("out"): inner})
    return sampling() >> (lambda batch: dag.transform(batch)["out"][0])


def global_in_a_stage(net):
    names = {"net": net, "BatchProcessor": BatchProcessor, "__name__": __name__}
    exec("class Own(BatchProcessor):\n def __call__(self, b): return [net(b) for _ in 'x'][0]", names)
    return sampling() >> names["Own"]()


PLACES = {
    "chain": lambda net: sampling() >> net,
    "condition": lambda net: sampling() >> When(bool, net),
    "sample processor": lambda net: sampling(0, net),
    "batch processor": lambda net: MultiStagePipeline(batch_processors=[net]),
    "dag": in_a_dag,
    "stage's attribute": lambda net: sampling() >> HoldingStage(net),
    "callable's attribute": lambda net: sampling() >> Holder(net),
    "partial": lambda net: sampling() >> partial(run_with, net),
    "closure": lambda net: sampling() >> decorated(net),
    "default": lambda net: sampling() >> (lambda record, net=net: net(record)),
    "global": global_in_a_stage,
    "forward": lambda net: sampling() >> net.forward,
    "method": lambda net: sampling() >> net.scale,
}


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_weights_to_train_are_refused_in_workers_wherever_they_are(place):
    net = Net()
    build = partial(Loader, clouds(1), place(net), seed=0)
    with pytest.raises(ConfigError, match=r"in your loop, or pass num_workers=0.*requires_grad_\(False\)"):
        build(num_workers=1)
    here = as_lists(build())
    net.requires_grad_(False)
    assert as_lists(build(num_workers=1)) == here != []


def test_a_model_that_is_unfrozen_later_is_refused_at_the_next_pass():
    net = Net().requires_grad_(False)
    loader = Loader(clouds(1), sampling() >> net, num_workers=1)
    net.requires_grad_(True)
    with pytest.raises(ConfigError, match="Net has weights to train"):
        list(loader)


def test_a_model_that_the_pipeline_does_not_run_is_no_obstacle():
    net = Net()
    names = {"net": net, "settings": SimpleNamespace(net=3)}
    namesake = eval("lambda batch: {'position': batch['position'][:, : settings.net]}", names)
    for last in net.crop, namesake, When(False, net) >> net.crop:
        [batch] = Loader(clouds(1), sampling() >> last, num_workers=1)
        assert batch["position"].shape == (1, 3, 3)


def test_a_model_trains_in_a_loader_without_workers():
    class Scaled(torch.nn.Linear):
        def forward(self, position: torch.Tensor) -> torch.Tensor:
            return super().forward(position)

    model = Scaled(3, 1)
    [batch], [output] = (Loader(clouds(1), sampling() >> last) for last in (dict, model))
    output.sum().backward()
    assert torch.equal(model.weight.grad[0], batch["position"].sum(dim=(0, 1)))
