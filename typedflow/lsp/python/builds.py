"""Keeping a file's build for as long as it serves."""

from collections.abc import Mapping
from pathlib import Path

from typedflow.analysis.interface_cache import InterfaceCache
from typedflow.lsp.python.aero import LoadedConfigs
from typedflow.lsp.python.resident_build import ResidentBuild, editor_options
from typedflow.lsp.python.shadows import Shadows


class Builds:
    def __init__(self, scratch: Path, configs: LoadedConfigs) -> None:
        self._shadows, self._configs = Shadows(scratch), configs
        self._cache: InterfaceCache | None = None
        self._latest: ResidentBuild | None = None

    def for_file(self, path: Path, texts: Mapping[Path, str]) -> ResidentBuild:
        """`texts` has the text of the file, and of any others that differ from the saved ones."""
        self._shadows.hold(texts)
        if self._latest is None or self._latest.path != path or not self._latest.still_serves():
            # Two builds would take twice the memory.
            self._latest = None
            (source,), options = editor_options(["--", str(path)])
            self._cache = self._cache or InterfaceCache(options.cache_dir)
            self._latest = ResidentBuild(source, options, self._shadows, self._cache, self._configs)
        return self._latest
