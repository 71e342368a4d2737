"""Modules of earlier releases, whose paths stand in pickles and in users' imports."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

# Each old module, and the modules that now hold its names.
MOVED = {
    "aero.config.dataset": ["data.config.dataset"],
    "aero.config.measured": ["data.config.measured"],
    "aero.config.splits": ["data.config.splits"],
    "aero.config.statistics": ["data.config.statistics"],
    "aero.config.step_keys": ["surrogate.step_keys"],
    "aero.data": [],
    "aero.data.store": [],
    "aero.data.dataset": ["data.dataset"],
    "aero.data.getitem": ["data.getitem"],
    "aero.data.layout": ["data.layout"],
    "aero.data.npy_cases": ["data.npy_cases"],
    "aero.data.store.reading": ["data.store.reading"],
    "aero.data.store.record": ["data.store.record"],
    "aero.counts": ["aero.config.counts"],
    "aero.data.arrays": ["data.formats.arrays"],
    "aero.data.convert": ["data.store.convert"],
    "aero.data.manifest": ["data.store.manifest"],
    "aero.data.measure": ["data.statistics.measure"],
    "aero.data.meshes": ["data.formats.meshes"],
    "aero.data.moments": ["data.statistics.moments"],
    "aero.data.surfaces": ["data.geometry.surfaces"],
    "aero.dataset_config": ["data.config.dataset"],
    "aero.statistics": ["data.config.statistics"],
    "core.annotations": ["core.translate.to_schema", "core.translate.annotations", "schema.marks"],
    "core.arrays": ["core.translate.values"],
    "core.calls": ["core.runtime.call"],
    "core.classes": ["core.translate.to_schema"],
    "core.composite": ["core.chain"],
    "core.debugging": ["core.runtime.debug"],
    "core.declared": ["core.chain"],
    "core.derived": ["core.stage"],
    "core.extras": ["support.extras"],
    "core.files": ["support.files"],
    "core.functions": ["core.adapters"],
    "core.hints": ["core.translate.from_schema"],
    "core.keyed": ["core.records", "core.runtime.call"],
    "core.modes": ["core.runtime.modes"],
    "core.nodes": ["core.runtime.call"],
    "core.outputs": ["core.runtime.call"],
    "core.ownership": ["core.runtime.copies"],
    "core.patch": ["core.records"],
    "core.placeholders": ["support.files"],
    "core.promises": ["core.runtime.debug"],
    "core.randomness": ["core.runtime.randomness"],
    "core.running": ["core.runtime.invoke"],
    "core.seeding": ["core.runtime.seeding"],
    "core.signatures": ["core.translate.declarations", "core.translate.annotations"],
    "core.snapshots": ["core.runtime.snapshots"],
    "core.stacking": ["core.collate", "core.runtime.stacking"],
    "core.untyped": ["core.adapters"],
    "core.values": ["core.translate.values"],
    "core.wiring": ["core.stage", "core.dag"],
    "loader.failures": ["support.transport"],
    "schema.display": ["schema.messages"],
    "schema.misfit": ["schema.messages"],
    "specs.samples": ["specs.fields"],
}


class _Forwarder:
    """Imports an old module as one that looks each name up in its new place."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        is_ours = name.startswith("typedflow.") and name.removeprefix("typedflow.") in MOVED
        return ModuleSpec(name, self, is_package=True) if is_ours else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        old = module.__name__.removeprefix("typedflow.")

        def look_up(name: str) -> object:
            for new in () if name.startswith("__") else MOVED[old]:
                if hasattr(home := import_module(f"typedflow.{new}"), name):
                    return getattr(home, name)
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

        vars(module)["__getattr__"] = look_up


def forward_old_modules() -> None:
    sys.meta_path.append(_Forwarder())
