"""Loading a config together with the user's stages, which the caller offers. A config imports nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, Any

import typer

from typedflow.analysis.project import project_at
from typedflow.cli.importing import BuildError, imported_module, is_dotted_name
from typedflow.schema.errors import ConfigError, TypedflowError
from typedflow.schema.wording import quoted
from typedflow.support.files import user_path

if TYPE_CHECKING:
    from typedflow.aero.config import AeroConfig

StageModules = Annotated[
    list[str] | None,
    typer.Option(
        "--stages",
        metavar="MODULE",
        help="A module or a .py file whose stages the config may name. It can be repeated.",
    ),
]


@contextmanager
def loaded_config(path: Path, modules: Sequence[str] | None) -> Iterator[AeroConfig]:
    """The config at `path`. Within the block, workers can import the stages that it names."""
    from typedflow.aero.config import AeroConfig

    with offered_stages(modules) as stages:
        yield AeroConfig.load(path, stages=stages)


@contextmanager
def offered_stages(modules: Sequence[str] | None) -> Iterator[list[Any]]:
    """The stages in the modules of `--stages`, and in those of `[tool.typedflow] stages`."""
    project = project_at(Path.cwd())
    named = [
        *((each, project.root) for each in project.stages),
        *((each, Path.cwd()) for each in modules or ()),
    ]
    with ExitStack() as imports:
        stages: list[Any] = []
        for text, folder in named:
            found = _stages_in(imports.enter_context(imported_module(_module_or_file(text, folder), folder)))
            if not found:
                raise ConfigError(f"{text} is named for its stages, but has none.")
            stages += found
        try:
            yield list({id(each): each for each in stages}.values())
        except TypedflowError:
            raise
        except Exception as error:
            # A mistake in one of these stages gets its line, in place of a traceback through typedflow.
            if stages and (in_users_code := BuildError("", error)).file:
                raise in_users_code from None
            raise


def _module_or_file(text: str, folder: Path) -> Path | str:
    if not text.endswith(".py") and is_dotted_name(text):
        return text
    if not (file := folder / user_path(text)).is_file():
        raise ConfigError(
            f"{quoted(text)} is named for its stages, but is neither a module's name nor a file."
        )
    return file


def _stages_in(module: ModuleType) -> list[Any]:
    """Its classes of stage, and the stages that decorators have made of its functions."""
    from typedflow.core.stage import Stage

    return [
        value
        for name, value in vars(module).items()
        if (isinstance(value, Stage) and value.name == name)
        or (
            isinstance(value, type)
            and Stage in value.__mro__
            and not value.__module__.startswith("typedflow.")
        )
    ]
