"""The module of TypedDicts for a target: for a config, for a data spec, or for any pipeline."""

import os
import runpy
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from typedflow.cli.configs import offered_stages
from typedflow.cli.importing import Named, file_of, imported_stage, module_name
from typedflow.cli.targets import named_target
from typedflow.core.stage import Stage, trace_of
from typedflow.schema.composites import Sequential, numbered
from typedflow.schema.errors import ConfigError
from typedflow.schema.nodes import ANYTHING, LIST, Instance, Record, Schema
from typedflow.specs.codegen import Records, class_name
from typedflow.specs.headers import GeneratedModule, generated_from
from typedflow.support.files import user_path

_BATCH, _RESULT = "Batch", "Result"


def generated_module(path: Path, target: str, modules: Sequence[str] | None) -> GeneratedModule:
    """What `typedflow generate TARGET -o PATH` stands for."""
    if named := named_target(target):
        with _without_results(path), imported_stage(named) as stage:
            file = file_of(named)
            source = f"{named}" if isinstance(named.module, str) else Path(f"{named}")
            return GeneratedModule(path, source, _records(stage, named), file and module_name(file))
    config = user_path(target)
    if config.suffix == ".py":
        raise ConfigError(f"{target} may hold many pipelines. Name one, as in {target}:pipeline.")
    # This loads torch, which takes longer than mypy does from its cache.
    from typedflow.aero.schemas import schema_records

    with offered_stages(modules) as stages:
        return GeneratedModule(path, config, schema_records(config, stages))


@contextmanager
def _without_results(path: Path) -> Iterator[None]:
    """A pipeline may end in `.expect(Batch)` with the very type that is to be written, or written anew."""
    name = module_name(path)
    if name in sys.modules or (path.is_file() and path.stat().st_size and generated_from(path) is None):
        yield
        return
    stand_in = sys.modules[name] = _StandIn(name, path)
    try:
        yield
    finally:
        if sys.modules.get(name) is stand_in:
            del sys.modules[name]


class _StandIn(ModuleType):
    """The generated module as it is now, with `Any` for its results and for what it lacks."""

    def __init__(self, name: str, path: Path) -> None:
        super().__init__(name)
        self._path: Path | None = path

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        path, self._path = self._path, None
        if path is not None:
            with suppress(OSError, ImportError, SyntaxError):
                found = runpy.run_path(os.fspath(path), run_name=f"{self.__name__}_before")
                vars(self).update(
                    {
                        key: each
                        for key, each in found.items()
                        if key not in (_BATCH, _RESULT) and not key.startswith("__")
                    }
                )
        return vars(self).get(name, Any)


def _records(stage: Stage[Any, Any], target: Named) -> Records:
    """The input, the record after each stage that changes it, the batch, and the output."""
    trace = trace_of(stage)
    takes, chained = trace.contract.takes, isinstance(trace.contract, Sequential)
    ends = [
        each.output for each in (trace.edge.inner if chained else [trace.edge]) if each.output != ANYTHING
    ]
    batches = [each for each in ends if isinstance(each, Record) and each.collated]
    inner = [
        each.edge
        for each in trace.walk()
        if not each.contract.composite
        and each.edge.output not in (each.edge.produced, *batches[-1:], *ends[-1:])
    ]
    inner = [
        each for each in inner if not (isinstance(each.produced, Instance) and each.produced.cls == LIST)
    ]
    names = numbered(f"After{class_name(each.target)}" for each in inner)
    found: dict[str, tuple[str, Schema]] = {
        "Sample": ("One input.", takes.args[0] if isinstance(takes, Instance) and takes.args else takes),
        **{name: ("What that stage gives.", each.output) for name, each in zip(names, inner, strict=True)},
    }
    if batches:
        found[_BATCH] = ("What the collators and the batch processors give.", batches[-1])
    if ends and ends[-1] not in batches:
        found[_RESULT] = ("One output.", _as_lists(ends[-1]))
    records = {
        name: (about, each)
        for name, (about, each) in found.items()
        if isinstance(each, Record) and each.fields
    }
    if not records:
        raise ConfigError(
            f"No edge of {target} has known keys. Start it with source(Sample), for a TypedDict."
        )
    return records


def _as_lists(output: Schema) -> Schema:
    """Named outputs as `transform` returns them."""
    if isinstance(output, Record) and output.ports:
        return Record({port: Instance(LIST, (each,)) for port, each in output.fields.items()})
    return output
