"""The model as an edge, and calls that are given a pipeline or what comes straight from one."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, NotRequired, TypedDict, Unpack

from jaxtyping import Float
from torch import Tensor, nn
from torch.utils.data import DataLoader
from typedflow import MultiStagePipeline, Processor, Unit, source, to_device
from typedflow.loader import Loader
from typedflow.stages import DefaultCollator, PointSampling

from .library import (
    SURFACE,
    Batch,
    Center,
    Flat,
    KeywordNet,
    Physical,
    Points,
    Project,
    RecordNet,
    Sample,
    collate,
    loader_of_batches,
    normalized,
    paired_batches,
    samples,
    torn_batches,
)

narrow = MultiStagePipeline([PointSampling(SURFACE, 8)], [DefaultCollator(SURFACE)], input_type=Sample)
narrow_and_torn = MultiStagePipeline([PointSampling(["surface_position"], 8)], [DefaultCollator(SURFACE)], input_type=Sample)


def record_model() -> object:
    return torn_batches >> RecordNet()  # error: rows, RecordNet needs


def record_model_twin() -> object:
    return (paired_batches >> RecordNet()).expect(Float[Tensor, "b 8 1"])


def keyword_model() -> object:
    return torn_batches >> KeywordNet()  # error: rows


def keyword_model_misses_a_key() -> object:
    return collate >> KeywordNet().eval()  # error: key, "surface_pressure"


def keyword_model_twin() -> object:
    return paired_batches >> KeywordNet()


def output_of_a_model() -> object:
    return (paired_batches >> KeywordNet()).expect(Float[Tensor, "b n 2"])  # error: shape


class Inherited(RecordNet): ...


def inherited_forward() -> object:
    return torn_batches >> Inherited()  # error: rows, Inherited needs


def loss(batch: Batch, weight: float = 1.0) -> float:
    raise NotImplementedError


def paired(position: Float[Tensor, "b n 3"], pressure: Float[Tensor, "b n 1"]) -> float:
    raise NotImplementedError


def by_keyword(surface_position: Float[Tensor, "b n 3"], surface_pressure: Float[Tensor, "b n 1"]) -> None: ...


def direct_calls(model: RecordNet) -> None:
    loss(paired_batches(samples))
    loss(torn_batches(samples))  # static: typedflow-rows, MultiStagePipeline -> loss
    loss(batch=collate(samples))  # static: typedflow-key, "surface_pressure" is missing
    model(paired_batches(samples))
    model(torn_batches(samples))  # static: typedflow-rows, MultiStagePipeline -> RecordNet
    model.forward(torn_batches(samples))  # static: typedflow-rows


def loops(model: RecordNet) -> None:
    for batch in Loader(samples, paired_batches):
        model(batch)
        loss(batch)
    loader = Loader(samples, pipeline=torn_batches)
    for batch in loader:
        model(batch)  # static: typedflow-rows
        print(batch, batch["index"].shape)
        loss(batch)  # static: typedflow-rows
    for _step, batch in enumerate(loader):
        batch = to_device(batch, "cpu")
        model(batch)  # static: typedflow-rows
    for good, bad in zip(Loader(samples, paired_batches), loader, strict=True):
        model(good)
        model(bad)  # static: typedflow-rows
    model(next(iter(loader)))  # static: typedflow-rows
    print([model(each) for each in loader])  # static: typedflow-rows


def loader_of_torch(model: RecordNet, dataset: Any) -> None:
    for batch in DataLoader(dataset, collate_fn=paired_batches):
        model(batch)
    for batch in DataLoader(dataset, collate_fn=torn_batches):
        model(batch)  # static: typedflow-rows


class Lenient(nn.Module):
    def forward(self, surface_position: Float[Tensor, "b n 3"], mask: Tensor | None = None, **rest: Tensor) -> Tensor:
        raise NotImplementedError


def keywords(model: KeywordNet, extra: Tensor) -> None:
    model(**narrow(samples))
    model(**narrow_and_torn(samples))  # static: typedflow-rows
    model(**paired_batches(samples))  # static: typedflow-key, does not take the key "index"
    model(**collate(samples))  # static: typedflow-key, "surface_pressure" is missing
    Lenient()(**torn_batches(samples))
    by_keyword(**narrow(samples))
    by_keyword(**narrow_and_torn(samples))  # static: typedflow-rows
    positions = MultiStagePipeline([], [DefaultCollator(["surface_position"])], input_type=Sample)
    model(**positions(samples), surface_pressure=extra)


def drag(pressure: Annotated[Float[Tensor, "n 1"], Unit()]) -> float:
    raise NotImplementedError


def values_of_a_record(case: Physical) -> None:
    good, bad = paired_batches(samples), torn_batches(samples)
    paired(good["surface_position"], good["surface_pressure"])
    paired(bad["surface_position"], bad["surface_pressure"])  # static: typedflow-rows
    paired(good["surface_position"], good["surface_position"])  # static: typedflow-shape
    drag(source(Physical)(case)["pressure"])
    pressure = normalized(case)["pressure"]
    drag(pressure)  # static: typedflow-unit


class Flatter(TypedDict):
    surface_position: Float[Tensor, "batch n 2"]
    weights: NotRequired[Tensor]


def flat_loss(batch: Flatter) -> float:
    raise NotImplementedError


class Trainer:
    def __init__(self, loader: Loader[Batch]) -> None:
        self.loader, self.model = loader, RecordNet()

    def step(self, batch: Flatter) -> None: ...

    def train(self) -> None:
        for batch in self.loader:
            self.model(batch)
            self.step(batch)  # static: typedflow-shape, Loader -> Trainer.step


def loaders_as_arguments() -> None:
    Trainer(loader_of_batches())
    Trainer(Loader(samples, paired_batches))
    Trainer(Loader(samples, torn_batches))  # static: typedflow-rows


def declared_loader(flag: bool) -> Loader[Batch]:
    if flag:
        return Loader(samples, paired_batches.expect(Batch))
    return Loader(samples, torn_batches)  # static: typedflow-rows, the declared batch


def cut(batch: dict[str, Any]) -> None:
    batch["surface_position"] = batch["surface_position"][..., :2]


def changed_records_are_left_alone(flag: bool, model: Callable[..., Any]) -> None:
    def local(batch: Flatter) -> None: ...

    loader = Loader(samples, paired_batches.expect(Batch))
    for first in loader:
        flat_loss(first)  # static: typedflow-shape
        local(first)  # static: typedflow-shape
        first["surface_position"] = first["surface_position"][..., :2]
        model(first)
    second = torn_batches(samples)
    second["surface_pressure"] = second["surface_position"][..., :1]
    loss(second)
    third = torn_batches(samples)
    third.update({"surface_pressure": third["surface_position"][..., :1]})
    loss(third)
    fourth = torn_batches(samples)
    cut(fourth)
    loss(fourth)
    fifth = torn_batches(samples)
    if flag:
        fifth = paired_batches(samples)
        loss(fifth)
    shared = torn_batches(samples)
    same = shared
    same["surface_pressure"] = same["surface_position"][..., :1]
    loss(shared)
    sixth = narrow(samples)
    position = sixth["surface_position"]
    position = position[..., :1]
    paired(sixth["surface_position"], position)


def run(pipeline: Processor[Points, Flat]) -> None: ...


def run_all(pipelines: Sequence[Processor[Points, Flat]]) -> None: ...


def run_function(function: Callable[[Points], Flat]) -> None: ...


def pipelines_as_arguments(declared: list[Processor[Points, Points]]) -> None:
    run(Center() >> Project())
    run(Center() >> Center())  # static: typedflow-shape, the declared output
    run(pipeline=Center())  # static: typedflow-shape
    run_function(Project())
    run_function(Center())  # static: typedflow-shape
    run_all([Project(), Center() >> Project()])
    run_all([Project(), Center()])  # static: typedflow-shape
    run_all(declared)  # static: typedflow-shape


by_name: dict[str, Processor[Points, Flat]] = {
    "right": Project(),
    "wrong": Center(),  # static: typedflow-shape
}


class Unpacking(nn.Module):
    def forward(self, **batch: Unpack[Batch]) -> tuple[Batch, None]:
        raise NotImplementedError


def unpacked_keywords() -> object:
    return torn_batches >> Unpacking()  # error: rows, Unpacking needs


def tuple_for_a_record() -> object:
    return paired_batches >> Unpacking() >> RecordNet()  # error: type


def tuple_for_a_record_twin() -> object:
    return (paired_batches >> Unpacking()).expect(tuple[Batch, None])


def unpacked_in_a_call() -> None:
    Unpacking()(**paired_batches(samples))
    Unpacking()(**torn_batches(samples))  # static: typedflow-rows
