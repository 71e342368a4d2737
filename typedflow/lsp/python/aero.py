"""The types that a config gives the code which loads it, so that an editor needs no generated module."""

import secrets
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from mypy import nodes, types
from mypy.nodes import CallExpr, Expression, MemberExpr, RefExpr
from mypy.plugin import FunctionContext, MethodContext
from mypy.types import Type, get_proper_type

from typedflow.analysis.findings import short_path
from typedflow.lsp.configs import ConfigRecords, config_records
from typedflow.lsp.configs.exchange import OwnSteps
from typedflow.lsp.declared_steps import DeclaredStep
from typedflow.lsp.python.watch import Watch
from typedflow.mypy import names
from typedflow.mypy.features import constructors
from typedflow.mypy.memory.facts import Facts
from typedflow.mypy.memory.tags import tag_of, tagged
from typedflow.mypy.site import Site
from typedflow.mypy.translate.arguments import Arguments, value_of
from typedflow.mypy.translate.declarations import stage_type
from typedflow.mypy.translate.from_schema import type_for
from typedflow.mypy.translate.stages import inferred, recall, remember
from typedflow.mypy.unverified import report_unverified
from typedflow.schema.contracts import Planned
from typedflow.schema.nodes import Array, Instance, Record, map_children

_TAG = "typedflow config"
# The functions that make a path of one or more parts.
_JOINING = frozenset(
    {"pathlib.Path", "builtins.str"}
    | {f"{system}path.{name}" for system in ("posix", "nt") for name in ("join", "abspath", "realpath")}
)


class LoadedConfigs:
    """The records of the saved configs that a project's code has loaded."""

    def __init__(self, own_steps: OwnSteps) -> None:
        self._own_steps = own_steps
        self._steps: Mapping[str, DeclaredStep] | None = None
        self.known: dict[Path, ConfigRecords | None] = {}
        self._files = Watch()
        # A token that changes whenever the records may have.
        self.edition = secrets.token_hex(8)

    def refresh(self) -> None:
        """Finding the steps may run mypy, so this cannot be done while mypy is running."""
        steps = self._own_steps()
        if steps is not self._steps or self._files.has_changed():
            self._steps, self.known, self._files, self.edition = steps, {}, Watch(), secrets.token_hex(8)

    def records(self, path: Path) -> ConfigRecords | None:
        if path not in self.known:
            self._files.add([path])
            records = config_records(path, lambda: self._steps) if path.is_file() else None
            self.known[path] = records and records._replace(
                sample=_as_mypy_has_it(records.sample),
                batch=_as_mypy_has_it(records.batch),
                predictions=_as_mypy_has_it(records.predictions),
            )
            # The fault of a config that does not build may lie in a file beside it.
            self._files.add(records.files if records else path.parent.glob("*.y*ml"))
        return self.known[path]


def _as_mypy_has_it(schema: Any) -> Any:
    """A schema without the objects of the run time, which cannot go into mypy's cache."""
    if isinstance(schema, Record):
        schema = replace(schema, hint=None, conditional={}, otherwise=())
    elif isinstance(schema, Array | Instance):
        schema = replace(schema, cls=replace(schema.cls, handle=None), hint=None)
    return map_children(replace(schema, validators=()), _as_mypy_has_it)


class AeroFeatures:
    """The plugin's features for `AeroConfig.load`, and for what is given a config."""

    def __init__(self, configs: LoadedConfigs) -> None:
        self._configs = configs

    def load(self, ctx: MethodContext, site: Site) -> Type:
        """Another module gets only the type, so the path rides on it, with the variable that it is for."""
        config, targets = get_proper_type(ctx.default_return_type), site.variables.targets_of(ctx.context)
        path = _loaded_by(ctx.context, site) if isinstance(ctx.context, CallExpr) else None
        if (
            path
            and isinstance(config, types.Instance)
            and targets
            and not site.variables.is_reassigned(targets[0])
        ):
            return tagged(config, _TAG, f"{targets[0].name}\n{path}", site.string)
        return config

    def pipeline(self, ctx: FunctionContext, site: Site) -> Type:
        call, stage = Arguments(ctx, site), stage_type(ctx.default_return_type)
        records = self._records_of(call.expression("config"), site)
        if records is None or stage is None:
            return constructors.construct(ctx, site)
        name, knows_name = call.name(stage.type.name)
        facts = Facts.single(name, Planned(records.sample, records.batch), knows_name)
        if isinstance(call.schema("batch"), Record):
            return remember(facts, stage, ctx.context, site)
        return inferred(facts, stage, records.batch, stage.args[1], ctx.context, site)

    def dataset(self, ctx: FunctionContext, site: Site) -> Type:
        call, dataset = Arguments(ctx, site), get_proper_type(ctx.default_return_type)
        records = self._records_of(call.expression("config"), site)
        if (
            records is None
            or not isinstance(dataset, types.Instance)
            or isinstance(call.schema("sample"), Record)
        ):
            return dataset
        sample = records.sample_without_targets if call.value("targets", True) is False else records.sample
        return dataset.copy_modified(args=[type_for(sample, site)])

    def predictions(self, ctx: FunctionContext, site: Site) -> Type:
        records = self._records_of_pipeline(ctx, site)
        return type_for(records.predictions, site) if records else ctx.default_return_type

    def rollouts(self, ctx: FunctionContext, site: Site) -> Type:
        records = self._records_of_pipeline(ctx, site)
        return type_for(records.rollouts, site) if records else ctx.default_return_type

    def _records_of_pipeline(self, ctx: FunctionContext, site: Site) -> ConfigRecords | None:
        given = Arguments(ctx, site).expression("pipeline")
        facts = given and recall(given, site.type_of(given), site)
        for records in filter(None, self._configs.known.values()):
            if facts and facts.contract == Planned(records.sample, records.batch):
                return records
        return None

    def _records_of(self, config: Expression | None, site: Site) -> ConfigRecords | None:
        if config is None or (path := _file_of(site.origin_of(config), site)) is None:
            return None
        if (records := self._configs.records(path)) is None:
            cause = "has a fault" if path.is_file() else "does not exist"
            report_unverified(str(short_path(path)), [f"it {cause}, so its keys are not known"], config, site)
        return records


def _file_of(config: Expression, site: Site) -> Path | None:
    if isinstance(config, CallExpr):
        return _loaded_by(config, site)
    if not isinstance(config, nodes.NameExpr | MemberExpr) or site.variables.is_reassigned(config):
        return None
    typ = get_proper_type(site.type_of(config))
    owner, _, file = ((isinstance(typ, types.Instance) and tag_of(typ, _TAG)) or "").partition("\n")
    return Path(file) if owner == (config.node or config).name else None


def _loaded_by(call: CallExpr, site: Site) -> Path | None:
    match call:
        case CallExpr(
            callee=MemberExpr(expr=RefExpr(fullname=names.AERO_CONFIG), name="load"), args=[given, *_]
        ):
            path = _path_in(given, site) if call.arg_names[0] in (None, "path") else None
            # A program is run from the project's folder, or from its own.
            choices = [folder / path for folder in (Path.cwd(), _own_file(site).parent)] if path else []
            return next(filter(Path.is_file, choices), choices[0]) if choices else None
    return None


def _path_in(expression: Expression, site: Site) -> Path | None:
    """The value of a path that is put together from literals and `__file__`."""
    match origin := site.origin_of(expression):
        case nodes.NameExpr(name="__file__"):
            return _own_file(site)
        case CallExpr(callee=RefExpr(fullname=name), args=[_, *_]) if name in _JOINING:
            parts = [_path_in(each, site) for each in origin.args]
            return None if None in parts else Path(*filter(None, parts))
        case CallExpr(callee=RefExpr(fullname="posixpath.dirname" | "ntpath.dirname"), args=[inner]):
            return _joined(_path_in(inner, site), None, up=1)
        case CallExpr(callee=MemberExpr(expr=inner, name="resolve" | "absolute"), args=[]):
            return _path_in(inner, site)
        case MemberExpr(expr=inner, name="parent"):
            return _joined(_path_in(inner, site), None, up=1)
        case nodes.IndexExpr(base=MemberExpr(expr=inner, name="parents"), index=nodes.IntExpr(value=level)):
            return _joined(_path_in(inner, site), None, up=level + 1)
        case CallExpr(callee=MemberExpr(expr=inner, name="with_name"), args=[name]):
            return (last := _path_in(name, site)) and _joined(_path_in(inner, site), last, up=1)
        case nodes.OpExpr(op="/"):
            return (last := _path_in(origin.right, site)) and _joined(_path_in(origin.left, site), last, up=0)
    text = value_of(origin, site)
    return Path(text) if isinstance(text, str) and text.isprintable() else None


def _joined(path: Path | None, last: Path | None, up: int) -> Path | None:
    if path is None or up > len(path.parents):
        return None
    return [path, *path.parents][up] / (last or "")


def _own_file(site: Site) -> Path:
    return Path(site.checker.path).absolute()
