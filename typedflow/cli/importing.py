"""Importing the user's modules, and finding the stage that `module:name` or `file.py:name` stands for."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from typedflow.schema.errors import ConfigError, TypedflowError
from typedflow.schema.wording import did_you_mean, listed, quoted
from typedflow.support.tracebacks import users_line

if TYPE_CHECKING:
    from typedflow.core.stage import Stage


@dataclass(frozen=True)
class NamedStage:
    """A target of the form `module:name` or `file.py:name`."""

    # A file, or the name of a module.
    module: Path | str
    name: str

    @property
    def path(self) -> Path | None:
        return self.module if isinstance(self.module, Path) else None

    def __str__(self) -> str:
        return f"{self.module}:{self.name}"


class BuildError(TypedflowError):
    """The user's code raised `error` while it was imported or called."""

    def __init__(self, target: object, error: BaseException) -> None:
        self.error = error
        self.file, self.line = _users_line(error)
        self.reason = "\n".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())])
        super().__init__(f"{f'{self.file}:{self.line}' if self.file else target}: {self.reason}")


@contextmanager
def imported_module(named: Path | str, folder: Path) -> Iterator[ModuleType]:
    """A file, or the module of a name. Imports are looked up beside the file, and in `folder`."""
    roots = [_package_root(named)] if isinstance(named, Path) else []
    with _importing_from([*roots, folder]):
        # What the module prints must not end up in a report.
        with _as_build_error(named), redirect_stdout(sys.stderr):
            module = _module(named)
        yield module


@contextmanager
def imported_stage(target: NamedStage) -> Iterator[Stage[Any, Any]]:
    """The stage or model of that name, or the one that a callable of that name makes without arguments."""
    from typedflow.core.adapters import as_stage, is_module
    from typedflow.core.stage import Stage

    with imported_module(target.module, Path.cwd()) as module, redirect_stdout(sys.stderr):
        found = _attribute(module, target)
        if not (isinstance(found, Stage) or is_module(found)) and _takes_no_arguments(found):
            with _as_build_error(target):
                found = found()
        if not (isinstance(found, Stage) or is_module(found)):
            raise ConfigError(
                f"{target} is no stage, but of type {type(found).__name__}. Name a stage, or a "
                f"function that takes no arguments and returns one. {_stages_hint(module)}"
            )
        yield as_stage(found)


def is_dotted_name(text: str) -> bool:
    return all(part.isidentifier() for part in text.split("."))


def file_of(target: NamedStage) -> Path | None:
    """The file of a target, while it is imported."""
    file = target.path or getattr(sys.modules.get(str(target.module)), "__file__", None)
    return Path(file) if file else None


@contextmanager
def _as_build_error(target: object) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise BuildError(target, error) from None


@contextmanager
def _importing_from(folders: list[Path]) -> Iterator[None]:
    """Search the folders first. Then forget their modules, as the next target may have ones of its own."""
    search_path, known = sys.path.copy(), set(sys.modules)
    sys.path[:0] = map(str, folders)
    importlib.invalidate_caches()
    try:
        yield
    finally:
        loaded = sys.modules.keys() - known
        local = {name for name in loaded if "." not in name and _lies_in(sys.modules[name], folders)}
        for name in loaded:
            if name.partition(".")[0] in local:
                del sys.modules[name]
        sys.path[:] = search_path


def _lies_in(module: ModuleType, folders: list[Path]) -> bool:
    spec = getattr(module, "__spec__", None)
    places = (spec.submodule_search_locations or [spec.origin]) if spec else []
    return any(place and Path(place).parent in folders for place in places)


def _package_root(file: Path) -> Path:
    return next(folder for folder in file.resolve().parents if not (folder / "__init__.py").is_file())


def module_name(file: Path) -> str:
    """The name under which the files beside a file, or beside its package, import it."""
    file = file.resolve()
    return ".".join(file.relative_to(_package_root(file)).with_suffix("").parts).removesuffix(".__init__")


def _module(named: Path | str) -> ModuleType:
    if isinstance(named, str):
        return importlib.import_module(named)
    file = named.resolve()
    loaded = getattr(sys.modules.get(file.stem), "__file__", None)
    if file.parent != _package_root(file) or loaded == str(file):
        return importlib.import_module(module_name(file))
    # A script may be named like a module that is loaded already, or have dots in its name.
    name = file.stem if file.stem.isidentifier() and file.stem not in sys.modules else "__target__"
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None or spec.loader is None:
        raise ImportError(f"{named} is not a Python file.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _attribute(module: ModuleType, target: NamedStage) -> Any:
    found: object = module
    for part in target.name.split("."):
        if not hasattr(found, part):
            fix = did_you_mean(part, dir(found)) or f" {_stages_hint(module)}"
            raise ConfigError(f"{target.module} has no {quoted(target.name)}.{fix}")
        found = getattr(found, part)
    return found


def _stages_hint(module: ModuleType) -> str:
    from typedflow.core.stage import Stage

    names = [name for name, value in vars(module).items() if isinstance(value, Stage)]
    return f"Stages in that module: {listed(names)}."


def _takes_no_arguments(candidate: Any) -> bool:
    try:
        inspect.signature(candidate).bind()
    except (TypeError, ValueError):
        return False
    return True


def _users_line(error: BaseException) -> tuple[Path | None, int | None]:
    if isinstance(error, SyntaxError) and error.filename and Path(error.filename).is_file():
        return Path(error.filename), error.lineno
    frames = reversed(list(traceback.walk_tb(error.__traceback__)))
    return users_line(each for each in frames if Path(each[0].f_code.co_filename).is_file()) or (None, None)
