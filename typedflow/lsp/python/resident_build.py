"""One file's imports, kept in memory, so that an edit costs only a check of that file.

This drives mypy's build by hand. It is the first place to look when a new mypy breaks the server.
"""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import ClassVar, NamedTuple

from mypy import semanal_main
from mypy.build import BuildResult, State
from mypy.checker_state import checker_state
from mypy.errorcodes import error_codes
from mypy.errors import CompileError, ErrorInfo
from mypy.modulefinder import BuildSource
from mypy.options import Options
from mypy.state import state as mypy_state
from mypy.typestate import type_state

from typedflow.analysis.checker import check, sources_and_options
from typedflow.analysis.findings import Finding
from typedflow.analysis.interface_cache import InterfaceCache
from typedflow.analysis.library import Library
from typedflow.analysis.reach import UNREADABLE, Reach, reach_of
from typedflow.lsp.python.aero import LoadedConfigs
from typedflow.lsp.python.flow import Flow
from typedflow.lsp.python.plugin import EditorPlugin
from typedflow.lsp.python.shadows import Shadows
from typedflow.lsp.python.watch import Watch
from typedflow.mypy.site import Site

SETTINGS_FILES = ("mypy.ini", ".mypy.ini", "pyproject.toml", "setup.cfg")
# Their names are read from the start, since each first use of another would hold up typing for seconds.
_SOON_TYPED = ("typedflow._api", "typedflow.stages", "torch.nn.modules")


class Checked(NamedTuple):
    site: Site
    flow: Flow
    errors: list[ErrorInfo]


class ResidentBuild:
    # mypy keeps the modules of its latest run in globals, so each run ends the use of those before it.
    runs: ClassVar[int] = 0

    def __init__(
        self,
        source: BuildSource,
        options: Options,
        shadows: Shadows,
        cache: InterfaceCache,
        configs: LoadedConfigs,
    ) -> None:
        self.path, self._module, self._shadows = Path(source.path or ""), source.module, shadows
        options.shadow_file = [[str(original), str(shadow)] for original, shadow in shadows.items()]
        self._reach = reach_of([self._module], Library([source], options, shadows, cache), _SOON_TYPED)
        reached = self._reach.modules if self._reach else {}
        self.watch = Watch(map(Path, SETTINGS_FILES))
        self._watch_modules(each.file for each in reached.values())
        self.imported = frozenset(each.file for each in reached.values()) - {self.path}
        self._others = self._other_texts()
        self._plugin = EditorPlugin(options, self._reach, configs)
        self._result: BuildResult | None = None
        # What kept mypy from reading the imports.
        self.blockers: list[Finding] = []
        if self._reach is None or self._reach.uses_typedflow:
            files = {name: each.file for name, each in reached.items() if each.file in shadows}
            # With a text, mypy checks a file even if its cache is fresh, and so loads what it imports.
            sources = [
                BuildSource(str(file), name, shadows.texts[file], source.base_dir)
                for name, file in {**files, self._module: self.path}.items()
            ]
            ResidentBuild.runs += 1
            findings, self._result = check(sources, self._plugin, self._reach)
            self.blockers = findings if self._result is None else []
            self._watch_modules(each.file.absolute() for each in self.blockers if each.file)
            cache.save()
        self._run = self.runs

    def _watch_modules(self, files: Iterable[Path]) -> None:
        """Watch the files, and their folders, which gain modules by `pip install` or `typedflow generate`."""
        for file in files:
            folders = file.parents[: 1 + (file.stem == "__init__")]
            self.watch.add([*folders, *[file] * (file != self.path)])

    def _other_texts(self) -> dict[Path, str]:
        return {each: text for each, text in self._shadows.texts.items() if each in self.imported}

    def still_serves(self) -> bool:
        """Whether all is as it was loaded, but for the file itself, and that needs no more than it did."""
        if self._reach is None or (self._result is None and self._reach.uses_typedflow):
            return False
        if self._other_texts() != self._others or self.watch.has_changed() or self._plugin.has_old_configs():
            return False
        before = self._needs(self._reach) | set(self._result.manager.modules if self._result else ())
        with suppress(*UNREADABLE):
            grows = self._reach.grows_with(self._module)
            return self._run == self.runs and not grows and self._needs(self._reach) <= before
        return False

    def _needs(self, reach: Reach) -> set[str]:
        written = reach.modules[self._module].interface.imports
        return {*filter(reach.modules.__contains__, written), *reach.used_unimported(self._module)}

    @contextmanager
    def checked(self) -> Iterator[Checked | None]:
        """Check the file's present text. Within the block, its tree and its types can be asked about.

        None if the file has nothing to do with typedflow, or if mypy cannot read it.
        """
        try:
            state = self._checked_state(self._result) if self._result else None
        except CompileError:
            # The user's Python server reports it. mypy may have stopped in any state.
            self._result = state = None
        if state is None:
            yield None
            return
        checker = state.type_checker()
        errors = list(checker.errors.error_info_map.get(state.xpath, ()))
        with (
            checker_state.set(checker),
            mypy_state.strict_optional_set(state.options.strict_optional),
            checker.tscope.module_scope(self._module),
            checker.binder.top_frame_context(),
        ):
            yield Checked(self._plugin.site_of(checker), self._plugin.flow, errors)

    def _checked_state(self, loaded: BuildResult) -> State:
        manager, graph = loaded.manager, loaded.graph
        manager.errors.reset()
        manager.ast_cache.pop(self._module, None)
        type_state.reset_all_subtype_caches()
        text = self._shadows.texts[self.path]
        state = graph[self._module] = State.new_state(
            self._module, str(self.path), text, manager, root_source=True
        )
        # The other parser counts columns differently from version to version.
        state.options = state.options.apply_changes({"native_parser": False})
        state.parse_file()
        state.compute_dependencies()
        manager.import_map[self._module] = set(state.dependencies)
        semanal_main.semantic_analysis_for_scc(graph, [self._module], manager.errors)
        with self._plugin.watched():
            state.type_check_first_pass()
            while state.type_check_second_pass():
                pass
        return state


def editor_options(targets: list[str]) -> tuple[list[BuildSource], Options]:
    """The project's mypy options, without those that would run a program of its choice or write a report."""
    sources, options = sources_and_options(
        ["--python-executable", sys.executable, *targets], "typedflow-editor"
    )
    options.report_dirs, options.pdb = {}, False
    options.plugins = []
    # Without the plugins, their error codes are unknown.
    for setting in ("enable_error_code", "disable_error_code"):
        setattr(options, setting, [each for each in getattr(options, setting) if each in error_codes])
        for section in options.per_module_options.values():
            if isinstance(listed := section.get(setting), list):
                section[setting] = [each for each in listed if each in error_codes]
    return sources, options
