"""One file's imports, kept in memory, so that an edit costs only a check of that file.

This drives mypy's build by hand. It is the first place to look when a new mypy breaks the server.
"""

import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from mypy import semanal_main
from mypy.build import BuildResult, State
from mypy.checker_state import checker_state
from mypy.errorcodes import error_codes
from mypy.errors import ErrorInfo
from mypy.modulefinder import BuildSource
from mypy.options import Options
from mypy.state import state as mypy_state
from mypy.typestate import type_state

from typedflow.analysis.checker import check, configured
from typedflow.analysis.findings import Finding
from typedflow.analysis.library import Library, Memory, stamp_of
from typedflow.analysis.reach import reach_of
from typedflow.lsp.python.aero import Configs
from typedflow.lsp.python.plugin import EditorPlugin
from typedflow.mypy.site import Site

CACHE = "typedflow-editor"
_SETTINGS = ("mypy.ini", ".mypy.ini", "pyproject.toml", "setup.cfg")


class Shadows(dict[Path, Path]):
    """For each buffer a file with its text, which mypy reads in place of the saved one."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder
        self.texts: dict[Path, str] = {}

    def hold(self, texts: Mapping[Path, str]) -> None:
        for path in self.keys() - texts.keys():
            self.pop(path).unlink()
        for path, text in texts.items():
            if path not in self or text != self.texts[path]:
                shadow = self[path] = self._folder / f"{zlib.crc32(bytes(path)):x}{path.suffix}"
                shadow.write_bytes(text.encode(errors="replace"))
        self.texts = dict(texts)


class Resident:
    def __init__(self, path: Path, shadows: Shadows, memory: Memory | None, configs: Configs) -> None:
        self.path, self._shadows = path, shadows
        self._others = {each: text for each, text in shadows.texts.items() if each != path}
        sources, options = configured(["--", str(path)], CACHE)
        self.module = sources[0].module
        _drop_plugins(options)
        options.shadow_file = [[str(original), str(shadow)] for original, shadow in shadows.items()]
        self.memory = memory or Memory(options.cache_dir)
        self._reach = reach_of([self.module], Library(sources, options, shadows, self.memory))
        self.plugin = EditorPlugin(options, self._reach, configs)
        self._result: BuildResult | None = None
        # What kept mypy from reading the imports.
        self.blockers: list[Finding] = []
        if self._reach is None or self._reach.uses_typedflow:
            reached = self._reach.modules if self._reach else {}
            files = {name: each.file for name, each in reached.items() if each.file in shadows}
            # With a text, mypy checks a file even if its cache is fresh, and so loads what it imports.
            sources = [
                BuildSource(str(file), name, shadows.texts[file], sources[0].base_dir)
                for name, file in {**files, self.module: path}.items()
            ]
            findings, self._result = check(sources, self.plugin, self._reach)
            self.blockers = findings if self._result is None else []
            self.memory.save()
        self._stamps = {file: stamp_of(file) for file in self._watched()}

    @property
    def is_loaded(self) -> bool:
        return self._result is not None

    def _watched(self) -> Iterable[Path]:
        """A folder changes when a module is added to it, as by `pip install` or `typedflow generate`."""
        states = self._result.graph.values() if self._result else ()
        files = {Path(each.abspath) for each in states if each.abspath}
        files |= {each.file for each in self._reach.modules.values()} if self._reach else set()
        folders = {each.parent for each in files} | {
            each.parent.parent for each in files if each.stem == "__init__"
        }
        return (files - {self.path}) | folders | set(map(Path, _SETTINGS))

    def still_serves(self) -> bool:
        """Whether all is as it was loaded, but for the file itself, and that needs no more than it did."""
        others = {each: text for each, text in self._shadows.texts.items() if each != self.path}
        if (
            self.blockers
            or self._reach is None
            or others != self._others
            or self.plugin.configs.have_changed()
        ):
            return False
        if any(stamp_of(file) != stamp for file, stamp in self._stamps.items()):
            return False
        imports = self._imports()
        return not self._reach.grows_with(self.module) and self._imports() <= imports

    def _imports(self) -> set[str]:
        assert self._reach is not None
        written = self._reach.modules[self.module].interface.imports
        return {*filter(self._reach.modules.__contains__, written), *self._reach.used_unimported(self.module)}

    @contextmanager
    def checked(self) -> Iterator[tuple[Site, list[ErrorInfo]]]:
        """Check the file's present text. Within the block, its tree and its types can be asked about."""
        assert self._result is not None
        manager, graph = self._result.manager, self._result.graph
        manager.errors.reset()
        manager.ast_cache.pop(self.module, None)
        type_state.reset_all_subtype_caches()
        text = self._shadows.texts[self.path]
        state = graph[self.module] = State.new_state(
            self.module, str(self.path), text, manager, root_source=True
        )
        # The other parser counts columns differently from version to version.
        state.options = state.options.apply_changes({"native_parser": False})
        state.parse_file()
        state.compute_dependencies()
        manager.import_map[self.module] = set(state.dependencies)
        semanal_main.semantic_analysis_for_scc(graph, [self.module], manager.errors)
        with self.plugin.watched():
            state.type_check_first_pass()
            while state.type_check_second_pass():
                pass
        errors, checker = list(manager.errors.error_info_map.get(state.xpath, ())), state.type_checker()
        with (
            checker_state.set(checker),
            mypy_state.strict_optional_set(state.options.strict_optional),
            checker.tscope.module_scope(self.module),
            checker.binder.top_frame_context(),
        ):
            yield self.plugin.site_of(checker), errors


def _drop_plugins(options: Options) -> None:
    """They would run code of the project's choice. Without them, their error codes are unknown."""
    options.plugins = []
    for setting in ("enable_error_code", "disable_error_code"):
        setattr(options, setting, [each for each in getattr(options, setting) if each in error_codes])
        for section in options.per_module_options.values():
            if isinstance(listed := section.get(setting), list):
                section[setting] = [each for each in listed if each in error_codes]
