"""The modules that mypy would find, each with its interface."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from mypy.build import default_data_dir
from mypy.fscache import FileSystemCache
from mypy.modulefinder import BuildSource, FindModuleCache, compute_search_paths
from mypy.options import Options

from typedflow.analysis.interface_cache import InterfaceCache
from typedflow.analysis.interfaces import Interface


class Module(NamedTuple):
    file: Path
    interface: Interface
    is_package: bool
    # mypy reports the errors in it. Those of installed packages it keeps to itself.
    is_checked: bool


class Library:
    def __init__(
        self,
        sources: list[BuildSource],
        options: Options,
        shadows: Mapping[Path, Path],
        cache: InterfaceCache,
    ) -> None:
        self._sources = {each.module: each.path for each in sources}
        self._shadows, self.cache = shadows, cache
        paths = compute_search_paths(sources, options, default_data_dir())
        self._finder = FindModuleCache(paths, FileSystemCache(), options)
        self._standard = _folders(paths.typeshed_path)
        self._installed = () if options.no_silence_site_packages else _folders(paths.package_path)
        self._modules: dict[str, Module | None] = {}

    def __getitem__(self, name: str) -> Module | None:
        """Raises SyntaxError for a module that this Python cannot parse."""
        if name not in self._modules:
            file = self.file_of(name)
            self._modules[name] = self._read(name, file) if file else None
        return self._modules[name]

    def file_of(self, name: str) -> Path | None:
        found = self._sources.get(name) or (name and self._finder.find_module(name, fast_path=True))
        # A link keeps its own name.
        return Path(os.path.abspath(found)) if found and isinstance(found, str) else None  # noqa: PTH100

    def forget(self, name: str) -> None:
        del self._modules[name]

    def is_standard(self, package: str) -> bool:
        return package in self._finder.stdlib_py_versions or package == "mypy_extensions"

    def _read(self, name: str, file: Path) -> Module:
        is_standard = str(file).startswith(self._standard)
        is_checked = name in self._sources or not (is_standard or str(file).startswith(self._installed))
        is_folder = file.is_dir()
        is_package = is_folder or file.stem == "__init__"
        if is_folder or (is_standard and not is_checked):
            return Module(file, Interface(), is_package, is_checked)
        interface = self.cache.interface(name, self._shadows.get(file, file), is_package, is_checked)
        return Module(file, interface, is_package, is_checked)


def _folders(paths: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{os.path.abspath(each)}{os.sep}" for each in paths)  # noqa: PTH100
