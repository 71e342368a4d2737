"""What a stage costs when it does nothing, against torchdata.nodes, Grain and Hamilton."""

import importlib
import os
from collections import deque
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, TypedDict

from benchmarks.timing import Job, medians, report
from typedflow import DAGPipeline, Input, Output, Processor

ITEMS = range(2000)


class Sides(TypedDict):
    left: int
    right: int


class Increment(Processor[int, int]):
    def __call__(self, item: int, /) -> int:
        return item + 1


class Add(Processor[Sides, int]):
    def __call__(self, sides: Sides, /) -> int:
        return sides["left"] + sides["right"]


def _increment(item: int) -> int:
    return item + 1


def _each(function: Callable[[int], object], share: int = 1) -> Job:
    return lambda: deque(map(function, islice(ITEMS, len(ITEMS) // share)), 0)


def _drain(items: Iterable[object]) -> Job:
    return lambda: deque(items, 0)


def _hamilton(functions: list[Callable[..., int]]) -> Callable[[int], object]:
    os.environ["HAMILTON_TELEMETRY_ENABLED"] = "false"
    module = importlib.import_module("hamilton.ad_hoc_utils").create_temporary_module(*functions)
    driver = importlib.import_module("hamilton.driver").Builder().with_modules(module).build()
    return lambda item: driver.execute([functions[-1].__name__], inputs={"item": item})


def _hamilton_step(name: str, *sources: str) -> Callable[..., int]:
    """Hamilton wires functions by the names of their parameters."""
    scope: dict[str, Any] = {"__name__": __name__}
    parameters = ", ".join(f"{each}: int" for each in sources)
    exec(f"def {name}({parameters}) -> int: return {' + '.join(sources)} + 1", scope)
    step: Callable[..., int] = scope[name]
    return step


def _per_stage(work: str, stages: int, jobs: dict[str, Job], hamilton: Callable[[int], object]) -> None:
    times = medians({**jobs, "Hamilton": _each(hamilton, share=50)})
    times["Hamilton"] *= 50
    report(
        f"{work}, for each stage", {name: seconds / len(ITEMS) / stages for name, seconds in times.items()}
    )


def chain(nodes: Any, grain: Any) -> None:
    ours: Processor[int, int] = Increment()
    node, dataset = (
        nodes.Mapper(nodes.IterableWrapper(ITEMS), _increment),
        grain.MapDataset.source(ITEMS).map(_increment),
    )
    for _ in range(9):
        ours, node, dataset = ours >> Increment(), nodes.Mapper(node, _increment), dataset.map(_increment)
    names = ["item", *(f"step_{number}" for number in range(10))]
    hamilton = _hamilton([_hamilton_step(name, names[at]) for at, name in enumerate(names[1:])])
    jobs = {
        "typedflow": _each(ours),
        "torchdata.nodes": _drain(nodes.Loader(node)),
        "Grain": _each(dataset.__getitem__),
    }
    _per_stage("Chain of 10", 10, jobs, hamilton)


def diamond(grain: Any) -> None:
    top, left, right, join = Increment(name="top"), Increment(name="left"), Increment(name="right"), Add()
    ours = DAGPipeline(
        {top: Input(int), left: top, right: top, join: {"left": left, "right": right}, Output("sum"): join}
    )
    shared = grain.MapDataset.source(ITEMS).map(_increment)
    zipped = grain.experimental.ZipMapDataset([shared.map(_increment), shared.map(_increment)]).map(sum)
    steps = [("top", "item"), ("left", "top"), ("right", "top"), ("join", "left", "right")]
    hamilton = _hamilton([_hamilton_step(*step) for step in steps])
    _per_stage(
        "Diamond DAG", 4, {"typedflow": _each(ours.transform), "Grain": _each(zipped.__getitem__)}, hamilton
    )


def main() -> None:
    nodes, grain = map(importlib.import_module, ("torchdata.nodes", "grain"))
    chain(nodes, grain)
    diamond(grain)
