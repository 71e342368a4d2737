"""What a TARGET on the command line names, and the pipeline that it builds."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from typedflow.analysis.project import PYTHON, holds_targets, is_yaml
from typedflow.cli.configs import offered_stages
from typedflow.cli.importing import NamedStage, imported_stage, is_dotted_name
from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import did_you_mean
from typedflow.support.files import user_path

if TYPE_CHECKING:
    from typedflow.core.stage import Stage

_FORMS = "Name a .py file, a folder, a .yaml config, module:name or file.py:name."


@dataclass(frozen=True)
class PythonFiles:
    """A Python file, or a folder of them and of configs."""

    path: Path


@dataclass(frozen=True)
class ConfigFile:
    path: Path


Target: TypeAlias = PythonFiles | ConfigFile | NamedStage


def named_target(text: str) -> NamedStage | None:
    """None unless the text has the form `module:name` or `file.py:name`."""
    holder, _, name = text.rpartition(":")
    if not holder or user_path(text).exists() or not is_dotted_name(name):
        return None
    is_file = holder.endswith(".py") or not is_dotted_name(holder)
    return NamedStage(_existing(user_path(holder)) if is_file else holder, name)


def read_target(text: str) -> Target:
    if named := named_target(text):
        return named
    path = user_path(text)
    if _existing(path).is_dir() and not holds_targets(path):
        raise ConfigError(f"{path} holds no Python file and no config, so there is nothing to check.")
    if path.is_dir() or path.suffix in PYTHON:
        return PythonFiles(path)
    if is_yaml(path):
        return ConfigFile(path)
    raise ConfigError(f"{path} is neither Python nor YAML. {_FORMS}")


@contextmanager
def built_pipeline(
    target: ConfigFile | NamedStage, modules: Sequence[str] | None
) -> Iterator[Stage[Any, Any] | None]:
    """The pipeline of a target. A data spec has none, and is only read. No data file is opened."""
    if isinstance(target, NamedStage):
        with imported_stage(target) as stage:
            yield stage
        return
    from typedflow.aero import AeroConfig, AeroMultistagePipeline
    from typedflow.aero.config import load_config_or_spec

    with offered_stages(modules) as stages, redirect_stdout(sys.stderr):
        loaded = load_config_or_spec(target.path, stages)
        yield AeroMultistagePipeline(loaded) if isinstance(loaded, AeroConfig) else None


def _existing(path: Path) -> Path:
    if not path.exists():
        beside = [each.name for each in path.parent.iterdir()] if path.parent.is_dir() else []
        raise ConfigError(f"{path} does not exist.{did_you_mean(path.name, beside) or f' {_FORMS}'}")
    return path
