"""The steps that a module offers to configs, by its types. The commands find the same by importing it."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.util import decode_source
from pathlib import Path

from mypy import nodes, types
from mypy.messages import format_type_bare
from mypy.nodes import TypeInfo
from mypy.types import get_proper_type
from mypy.typevars import fill_typevars_with_any

from typedflow.analysis.interface_cache import InterfaceCache
from typedflow.analysis.library import Library
from typedflow.analysis.project import PYTHON, project_at
from typedflow.lsp.declared_steps import DeclaredStep
from typedflow.lsp.python.aero import LoadedConfigs
from typedflow.lsp.python.builds import Builds
from typedflow.lsp.python.resident_build import SETTINGS_FILES, editor_options
from typedflow.lsp.python.watch import Watch
from typedflow.mypy import names
from typedflow.mypy.features.constructors import keeps_arguments
from typedflow.mypy.site import Site
from typedflow.mypy.translate.declarations import declarations_of, declared_by, effects_of, stage_type
from typedflow.mypy.translate.initializers import initializer_of
from typedflow.mypy.translate.stages import recall
from typedflow.schema.contracts import Edits
from typedflow.schema.edges import Contract
from typedflow.schema.effects.base import Declaration
from typedflow.schema.errors import ConfigError


class ProjectSteps:
    """The steps of the saved modules that `[tool.typedflow] stages` names."""

    def __init__(self, scratch: Path) -> None:
        self._builds = Builds(scratch, LoadedConfigs(lambda: None))
        self._watch: Watch | None = None
        self._steps: dict[str, DeclaredStep] | None = None
        self._files: list[Path] = []
        self._settings: Watch | None = None

    def files(self) -> list[Path]:
        if self._settings is None or self._settings.has_changed():
            self._settings = Watch([*map(Path, SETTINGS_FILES), Path.cwd()])
            self._files = _step_files()
            self._settings.add(each.parent for each in self._files)
            self._watch = None
        return self._files

    def current(self) -> Mapping[str, DeclaredStep] | None:
        """The same object for as long as they stay the same; None if a module cannot be read."""
        files = self.files()
        if self._watch is None or self._watch.has_changed():
            self._watch = Watch(files)
            found = [self._read(file, self._watch) for file in files]
            is_whole = None not in found
            self._steps = (
                {name: step for each in found for name, step in (each or {}).items()} if is_whole else None
            )
        return self._steps

    def _read(self, file: Path, watch: Watch) -> dict[str, DeclaredStep] | None:
        try:
            text = decode_source(file.read_bytes())
        except (OSError, SyntaxError, UnicodeError):
            return None
        build = self._builds.for_file(file, {file: text})
        watch.add(build.watch.paths)
        with build.checked() as checked:
            return _steps_in(checked.site) if checked else None


def _step_files() -> list[Path]:
    try:
        project = project_at(Path.cwd())
    except ConfigError:
        return []
    files = [project.root / each for each in project.stages if each.endswith(PYTHON)]
    if modules := [each for each in project.stages if not each.endswith(PYTHON)]:
        options = editor_options(["--module", modules[0]])[1]
        library = Library([], options, {}, InterfaceCache(os.devnull))
        # One that is not found stands for where it is most likely to appear.
        files += [library.file_of(each) or project.root / f"{each.replace('.', '/')}.py" for each in modules]
    return files


def _steps_in(site: Site) -> dict[str, DeclaredStep]:
    """The steps of a checked module. They hold none of mypy's objects, and so outlast its run."""
    steps = {}
    for name, symbol in site.checker.tree.names.items():
        node = symbol.node
        if (
            isinstance(node, TypeInfo)
            and node.has_base(names.STAGE)
            and not node.fullname.startswith("typedflow.")
        ):
            steps[node.name] = _of_class(node, site)
        elif isinstance(node, nodes.Decorator) and node.name == name and node.type and stage_type(node.type):
            reference = nodes.NameExpr(name)
            reference.node = node
            if facts := recall(reference, node.type, site):
                steps[name] = DeclaredStep(
                    {}, frozenset(), False, frozenset(), partial(_fixed, facts.contract)
                )
    return steps


def _of_class(info: TypeInfo, site: Site) -> DeclaredStep:
    stage, initializer = fill_typevars_with_any(info), initializer_of(info)
    assert isinstance(stage, types.Instance)
    signature = get_proper_type(initializer.names["__init__"].type)
    is_seen = isinstance(signature, types.CallableType)
    parameters = []
    if isinstance(signature, types.CallableType) and initializer.fullname != names.STAGE:
        parameters = [each for each in signature.formal_arguments()[1:] if each.name]
    declarations = declarations_of(stage)
    return DeclaredStep(
        {str(each.name): format_type_bare(each.typ, site.checker.options) for each in parameters},
        frozenset(str(each.name) for each in parameters if each.required),
        not is_seen or getattr(signature, "is_kw_arg", False),
        frozenset(name for each in declarations for name in each.key_parameters),
        partial(_bound, declarations)
        if info.has_base(names.KEY_STAGE) and keeps_arguments(info)
        else partial(_fixed, declared_by(stage).contract),
    )


def _fixed(contract: Contract, arguments: Mapping[str, object]) -> Contract:
    return contract


def _bound(declarations: Sequence[Declaration], arguments: Mapping[str, object]) -> Contract:
    return Edits(effects_of(declarations, arguments.get))
