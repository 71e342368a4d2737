"""All that exists only to open what earlier releases stored.

`import typedflow` imports this module, so it imports only the standard library, and reaches the rest through
`_import`. Paths are relative to `typedflow`. Version 1 of a format is that of the first release.
"""

import json
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from struct import pack
from types import ModuleType
from typing import Any, TypeAlias
from urllib.parse import quote

State: TypeAlias = dict[str, Any]


def _import(path: str) -> Any:
    module, _, name = path.rpartition(".")
    return getattr(import_module(f"typedflow.{module}"), name)


# Pickles: the classes that they name --------------------------------------------------------------------


class Gone:
    """Stands in for a class that no longer exists, so that an upgrade can read the state of its objects.

    Attributes are restored as they were. The members of a tuple are in `arguments`.
    """

    arguments: tuple[Any, ...] = ()

    def __new__(cls, *arguments: object) -> "Gone":
        gone = super().__new__(cls)
        gone.arguments = arguments
        return gone

    def __setstate__(self, state: Any) -> None:
        attributes, slots = state if isinstance(state, tuple) else (state, None)
        if isinstance(attributes, Mapping):
            # A pydantic model keeps its fields one level down.
            vars(self).update(attributes.get("__dict__", attributes), **slots or {})


# Each old module whose classes all went, under their names, to one new module.
MOVED_MODULES = {
    "aero.config.dataset": "data.config.dataset",
    "aero.config.measured": "data.config.measured",
    "aero.config.splits": "data.config.splits",
    "aero.config.statistics": "data.config.statistics",
    "aero.data.convert": "data.store.convert",
    "aero.data.dataset": "data.dataset",
    "aero.data.getitem": "data.getitem",
    "aero.data.layout": "data.layout",
    "aero.data.measure": "data.statistics.measure",
    "aero.data.statistics.measure": "data.statistics.measure",
    "aero.data.store.convert": "data.store.convert",
    "aero.dataset_config": "data.config.dataset",
    "aero.statistics": "data.config.statistics",
    "core.declared": "core.chain",
    "core.functions": "core.adapters",
    "core.hints": "core.translate.from_schema",
    "core.keyed": "core.records",
    "core.patch": "core.records",
    "core.stacking": "core.collate",
    "core.untyped": "core.adapters",
}
# Each old class and its path now, or None if it is `Gone`. Its old module may still exist, or not.
MOVED_CLASSES: dict[str, str | None] = {
    "aero.data.manifest.SourceMesh": "data.store.record.SourceMesh",
    "aero.data.layout.SourceMesh": "data.store.record.SourceMesh",
    "aero.data.npy_cases.NpyCases": None,
    "aero.data.store.reading.StoreView": None,
    "aero.data.store.record.CaseRecord": None,
    "aero.data.store.record.FieldStamp": None,
    "aero.data.store.record.FileStamp": None,
    "aero.data.store.record.StoredField": None,
    **dict.fromkeys(["loader.loader._Tasks", "loader.making.Maker", "loader.making.WorkerMaker"]),
    "loader.loader._as_it_is": "loader.torch_loader._as_it_is",
    **dict.fromkeys(["aero.config.step_keys.KeyUse", "aero.config.step_keys.StepKeys"]),
    **dict.fromkeys(["aero.point_sets.PointSet", "aero.recipe.Recipe", "aero.steps.joining.Part"]),
    **dict.fromkeys(["aero.steps.joining.JoinDraws", "aero.steps.joining.SplitDraws"]),
    **dict.fromkeys(["aero.steps.transforming.CheckSpec", "aero.steps.transforming.ConfigStep"]),
    "core.annotations.Indexes": "schema.marks.Indexes",
    "core.wiring.Input": "core.dag.Input",
    "core.wiring.Output": "core.dag.Output",
    "core.wiring.PipelineKey": "core.stage.PipelineKey",
}


def _find_moved(module: str, name: str) -> object:
    if (path := f"{module}.{name}") in MOVED_CLASSES:
        return _import(new) if (new := MOVED_CLASSES[path]) else Gone
    if module in MOVED_MODULES and not name.startswith("__"):
        return _import(f"{MOVED_MODULES[module]}.{name}")
    raise AttributeError(f"module 'typedflow.{module}' has no attribute {name!r}")


class _OldModules(Loader):
    """Gives a module the classes that have left it. One that no longer exists is imported as an empty one."""

    def __init__(self) -> None:
        self._modules = {*MOVED_MODULES, *(path.rpartition(".")[0] for path in MOVED_CLASSES)}

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        package, _, module = name.partition(".")
        if package != "typedflow" or not any(f"{old}.".startswith(f"{module}.") for old in self._modules):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None or spec.loader is None:
            return ModuleSpec(name, self, is_package=True)
        if module in self._modules:
            spec.loader_state, spec.loader = spec.loader, self
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        module, old = ModuleType(spec.name), spec.name.removeprefix("typedflow.")
        vars(module)["__getattr__"] = lambda name: _find_moved(old, name)
        # The source of a module that exists is run by its own loader.
        spec.loader = spec.loader_state or self
        return module

    def exec_module(self, module: ModuleType) -> None:
        pass


def serve_old_modules() -> None:
    sys.meta_path.insert(0, _OldModules())


# Pickles: the state of objects --------------------------------------------------------------------------

# What the objects of a class have gained, with the values that make an old object behave as it did.
_ADDED_ATTRIBUTES: dict[str, State] = {
    "Conversion": {"removed": []},
    "DefaultCollator": {"equal_rows": True},
    "MomentNormalization": {"dim": -1, "again": True},
    "PositionNormalization": {"dim": -1, "again": True},
    "PointSampling": {"weights": None, "blocks": 0},
    # Only an aero pipeline held records.
    "Record": {"conditional": {}},
    "SparseTensorOffsetCollator": {"dim": 0},
    "SupernodeSampling": {"when_short": "error"},
}
# What they worked out from their arguments, and now work out again.
_DROPPED_ATTRIBUTES = {"_affine", "_debug_sender", "_npy_files"}
_UPGRADES: dict[str, Callable[[Any, State], None]] = {}


def _upgrades(class_name: str) -> Callable[[Callable[[Any, State], None]], None]:
    """Register a function that edits the state of any version, before `restore` gives it to an object."""
    return lambda upgrade: _UPGRADES.__setitem__(class_name, upgrade)


def _upgraded(instance: object, state: State) -> State:
    state = {key: value for key, value in state.items() if key not in _DROPPED_ATTRIBUTES}
    for cls in type(instance).__mro__:
        if cls.__module__.startswith("typedflow."):
            state = {**_ADDED_ATTRIBUTES.get(cls.__name__, {}), **state}
            if upgrade := _UPGRADES.get(cls.__name__):
                upgrade(instance, state)
    return state


def restore(instance: object, state: State) -> None:
    """The `__setstate__` of a class whose attributes have changed since a release."""
    vars(instance).update(_upgraded(instance, state))


def restore_config(config: Any, state: State) -> None:
    """The same for a pydantic model, which gets the defaults of the fields that it has gained."""
    pydantic, state = import_module("pydantic"), _upgraded(config, state)
    defaults = type(config).model_construct()
    private = {**(defaults.__pydantic_private__ or {}), **(state.get("__pydantic_private__") or {})}
    fields = {**vars(defaults), **state["__dict__"]}
    pydantic.BaseModel.__setstate__(
        config, {**state, "__dict__": fields, "__pydantic_private__": private or None}
    )


@_upgrades("FileDataset")
def _upgrade_dataset(dataset: Any, state: State) -> None:
    layout = state["_layout"]
    if "store" not in vars(layout):  # Versions 1 and 2 kept the store elsewhere, so it is opened again.
        layout = replace(layout, store=_import("data.store.reading.OpenStore").of(layout.root))
        _import("data.dataset.FileDataset").__init__(dataset, layout, state["_cases"], state["_fields"])
        for name in ("_layout", "_store", "_npy_files"):
            state.pop(name, None)
    state.setdefault("held_out", False)


@_upgrades("Loader")
def _upgrade_loader(loader: Any, state: State) -> None:
    if "_batches" in state:  # Version 1 held torch's loader.
        old, options = state.pop("_batches"), _import("loader.torch_loader.WorkerOptions")
        batches = _import("loader.batches.Batches")(state["_dataset"], state["_pipeline"])
        given = options(**{name: getattr(old, name) for name in options.__annotations__})
        state["_torch_loader"] = _import("loader.torch_loader.TorchLoader")(batches, given, old.pin_memory)
        state["_epochs"] = _import("loader.state.Epochs")()
        state["_epochs"].cursor = state.pop("_cursor")
        del state["_tasks"], state["_worker_seeds"]
    if "_drawn_seed" in state:  # Versions 1 and 2, which refused no pipeline and no unequal steps.
        state["_epochs"].drawn_seed = state.pop("_drawn_seed")
        plan = state["_plan_alone"] = replace(state["_plan_alone"])
        sampler = _import("loader.loader._Sampler")(loader._follow_trainer, plan.batch_size)
        state.update(sampler=sampler, batch_sampler=sampler, _digests=None, _indices=[], _occurrences=[])
        state.update(_steps_stated=True, _allow_augmentations=True, _compare_case_names=True)
        state["_has_workers"] = state["_torch_loader"]._options.num_workers > 0


@_upgrades("AeroMultistagePipeline")
def _upgrade_pipeline(pipeline: Any, state: State) -> None:
    """Versions 1 and 2 held every stage. They stay, but for the draws and the collators of version 2."""
    if (recipe := state.pop("_recipe", None)) is None:
        return
    state["_augment"], pipeline.config = getattr(recipe, "augment", True), state["config"]
    if not hasattr(recipe, "_sampling"):
        return
    has_steps = pipeline.config.transforms or pipeline.config.augmentations
    plan = replace(pipeline._planned(), augment=state["_augment"])
    first = len([*_import("aero.recipe.defaults")(pipeline.config, plan)])
    # A number stands for one of the stages that the plan makes.
    numbers = [*range(first, first + len(plan.sampling()))]
    for stages in (state["sample_processors"], state["_built"][0]):
        old = [at for at, stage in enumerate(stages) if any(stage is each for each in recipe._sampling)]
        if len(old) == len(recipe._sampling) and old[-1] - old[0] < len(old):
            stages[old[0] : old[-1] + 1] = numbers
        elif has_steps:
            raise _import("schema.errors.ConfigError")(
                "This pipeline was pickled with other stages among its steps and draws, which are now "
                "arranged otherwise. Build it from its config."
            )
    places = {id(each): at for at, each in enumerate(getattr(recipe, "_collators", ()))}
    for stages in (state["collators"], state["_built"][1]):
        stages[:] = [places.get(id(each), each) for each in stages]


@_upgrades("DatasetStatistics")
def _upgrade_statistics(statistics: Any, state: State) -> None:
    # Version 1 did not keep where statistics came from, and refused none.
    private = dict(state.get("__pydantic_private__") or {"_has_header": True})
    if measured := private.pop("_measured", None):  # Where version 2 kept it.
        measured = _import("data.config.measured.Measured")(measured.cases, measured.transforms)
        state["__dict__"] = {**state["__dict__"], "measured": measured}
    # A pickle keeps its statistics, whatever has become of their file.
    state["__pydantic_private__"] = {**private, "_text_hash": None}


# Generated schemas --------------------------------------------------------------------------------------


def comparable_modules(stored: bytes, current: bytes) -> tuple[bytes, bytes]:
    """Both texts, less what earlier versions wrote otherwise: no `Kind` or `Drawn`, shorter axis names."""
    if not re.search(rb"(?m)^__typedflow_schemas__ = [12]\s*$", stored):
        return stored, current
    current = re.sub(rb', (Kind|Drawn)\("\w+"\)', b"", current)
    current = re.sub(rb'Annotated\[(\w+\[Tensor, "[^"]*"\])\]', rb"\1", current)
    role = re.compile(rb"_(query|anchor)(?=_points\b)")
    return role.sub(b"", stored), role.sub(b"", current)


# Loader states ------------------------------------------------------------------------------------------


def upgrade_loader_state(state: Mapping[str, Any]) -> Mapping[str, Any]:
    """A `Loader.state_dict()` of any earlier version in today's form. Anything else is returned as it is."""
    if state.get("version") != 1:
        return state
    if isinstance(settings := state.get("settings"), Mapping):
        settings = {**settings, "case_weights": None, "cases": None}
    return {**state, "version": 2, "settings": settings}


# Stores and statistics files ----------------------------------------------------------------------------

# In version 2, new files waited here, and were moved over the old ones once the manifest had announced them.
PENDING_FOLDER = ".pending"
# Where a case of version 1 or 2 is: right in the folder of its name, or partly still waiting.
OLD_CASE_FOLDERS = ("", PENDING_FOLDER)
_NPY_HEADER_BYTES = 128


def upgrade_store_manifest(given: State, root: Path) -> State:
    """A store's manifest of any version in today's form."""
    if given["version"] > 2:
        return given
    contents, moving = given.get("contents", {}), given.get("moving", {})
    cases = {case: (PENDING_FOLDER * (case in moving), contents.get(case, "")) for case in given["cases"]}
    origin = None
    for case, (folder, _) in cases.items():
        with suppress(OSError, ValueError, LookupError, TypeError):
            origin = read_old_case_record(root, case, folder, None)["origin"]
            break
    return {**given, "cases": cases, "origin": origin}


def read_old_case_record(root: Path, case: str, folder: str, contents: str | None) -> State:
    """The record of a case of version 1 or 2 in today's form.

    Their files were replaced in place, so a copy may mix two versions. Given the manifest's `contents`, that
    raises a ValueError, as far as the checksums in the record and each file's first row show it.
    """
    stamp_of = _import("data.stamps.stamp_of")

    def place(name: str) -> str:
        waiting = root / PENDING_FOLDER / stamp_of(case) / name
        return str(waiting) if folder and waiting.exists() else name

    def file_of(key: str) -> str:
        return f"{quote(key, safe='')}.npy"

    given = json.loads((root / case / place("case.json")).read_bytes())
    if "stored_bytes" in given:  # Version 1.
        stamps = {
            key: {"domain": source["domain"], "files": [source], "settings": {"width": source["width"]}}
            for key, source in given["sources"].items()
        }
        given["fields"] = {key: {"stamp": stamps[key], "bytes": given["stored_bytes"][key]} for key in stamps}
    seed, fields, orders = given.get("shuffle_seed"), {}, {}
    if contents and contents != stamp_of(
        {key: each["checksum"] for key, each in given["fields"].items()}, seed
    ):
        raise ValueError("The record is not the one that the manifest means.")
    for key, field in given["fields"].items():
        inputs, summary, file = field["stamp"], field.get("summary"), place(file_of(key))
        domain, width = inputs["domain"], inputs["settings"].get("width") or inputs["settings"]["shape"][-1]
        rows = (field["bytes"] - _NPY_HEADER_BYTES) // (4 * width)
        if contents and summary and (root / case / file).exists():
            with (root / case / file).open("rb") as stream:
                if stream.read(_NPY_HEADER_BYTES + 4 * width)[-4 * width :] != pack(
                    f"<{width}f", *summary[0]
                ):
                    raise ValueError("The file is not the one that the record means.")
        for each in inputs["files"]:
            is_known = each.get("probe") is not None or not each["bytes"]
            each["probe"] = stamp_of(each["bytes"], each.get("probe")) if is_known else None
        bounds = summary and summary[1:]
        fields[key] = {
            "file": file,
            "dtype": "<f4",
            "shape": (width,) if domain is None else (rows, width),
            "offset": _NPY_HEADER_BYTES,
            "axes": ("channel",) if domain is None else ("row", "channel"),
            "stamp": None if field.get("checksum") is None else stamp_of(field["checksum"], bounds),
            "bounds": bounds,
            "fingerprint": field.get("fingerprint"),
            "inputs": inputs,
        }
        if seed is not None and domain is not None:
            order = {"file": place(f"order@{file_of(domain)}"), "dtype": "<u4", "shape": (rows,)}
            orders[domain] = {**order, "offset": _NPY_HEADER_BYTES}
    outdated = {key: file_of(key) for key in given.get("outdated", ())}
    return {"origin": None, **given, "fields": fields, "orders": orders, "outdated": outdated}


_MEASURED_HEADING = (
    "Measured on the cases below, each with a fingerprint, a mean and a spread for its fields."
)


def read_measured_comments(text: str) -> State | None:
    """What a statistics file of version 1 was measured on, which it has as JSON in its comments."""
    lines = re.findall(r"^# (transforms|case): (.*)$", text.partition(_MEASURED_HEADING)[2], re.MULTILINE)
    cases = dict(json.loads(line) for kind, line in lines if kind == "case")
    transforms = [str(json.loads(line)) for kind, line in lines if kind == "transforms"]
    return {"cases": cases, "transforms": transforms} if cases else None
