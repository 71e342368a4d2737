"""The module of TypedDicts for a target: for a config, for a data spec, or for any pipeline."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from typedflow.cli.configs import offered_stages
from typedflow.cli.importing import NamedStage, file_of, imported_stage, module_name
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
            return GeneratedModule(path, source, _records(stage, named), module_name(file) if file else None)
    config = user_path(target)
    if config.suffix == ".py":
        raise ConfigError(f"{target} may hold many pipelines. Name one, as in {target}:pipeline.")
    # This loads torch, which takes longer than mypy does from its cache.
    from typedflow.aero.schemas import schema_records

    with _without_results(path), offered_stages(modules) as stages:
        return GeneratedModule(path, config, schema_records(config, stages))


@contextmanager
def _without_results(path: Path) -> Iterator[None]:
    """Let the user's code import the very module that is to be written, as for `.expect(Batch)`."""
    importer = _GeneratedModuleImporter(path.resolve())
    sys.meta_path.insert(0, importer)
    try:
        yield
    finally:
        sys.meta_path.remove(importer)
        if importer.imported:
            sys.modules.pop(importer.name, None)


class _GeneratedModuleImporter(MetaPathFinder, Loader):
    """Imports the generated module as it is now, with `Any` for its results and for what it lacks."""

    def __init__(self, path: Path) -> None:
        self.name, self.imported = module_name(path), False
        self._path = path

    def find_spec(self, name: str, folders: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name != self.name:
            return None
        usual = PathFinder.find_spec(name, folders)
        if usual is None:
            return None if self._path.exists() else ModuleSpec(name, self)
        is_meant = Path(usual.origin or "").resolve() == self._path and self._is_generated()
        return ModuleSpec(name, self) if is_meant else None

    def exec_module(self, module: ModuleType) -> None:
        self.imported = True
        with suppress(OSError, ImportError, SyntaxError):
            exec(self._path.read_bytes(), vars(module))
        vars(module).update({_BATCH: Any, _RESULT: Any, "__getattr__": _any_type})

    def _is_generated(self) -> bool:
        return not self._path.stat().st_size or generated_from(self._path) is not None


def _any_type(name: str) -> object:
    if name.startswith("_"):
        raise AttributeError(name)
    return Any


def _records(stage: Stage[Any, Any], target: NamedStage) -> Records:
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
