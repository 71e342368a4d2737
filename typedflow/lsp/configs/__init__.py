"""Configs and data specs in an editor. The user's code is never imported, and no data file is opened.

Reading a config loads torch and pydantic, so each function imports what it needs when it is called.
"""

from pathlib import Path

from typedflow.analysis.project import has_config_key, is_yaml, project_at
from typedflow.lsp.answers import Completable, Position, Reading
from typedflow.lsp.configs.exchange import ConfigRecords as ConfigRecords
from typedflow.lsp.configs.exchange import OwnSteps
from typedflow.schema.errors import ConfigError


def is_config(path: Path, text: str) -> bool:
    """Whether a file is a config or a data spec: by its keys, or as the project's `check` names it."""
    try:
        return is_yaml(path) and (has_config_key(text) or project_at(path.parent).names_file(path))
    except (ConfigError, OSError):
        return False


def read_config(path: Path, text: str, steps: OwnSteps) -> Reading:
    """The problems, hovers and hints of a text that is to be saved as `path`."""
    from typedflow.lsp.configs.reading import reading_of

    return reading_of(path, text, steps)


def complete_config(path: Path, text: str, position: Position, steps: OwnSteps) -> Completable | None:
    """What may be written at a position of such a text."""
    from typedflow.lsp.configs.completion import completable_at

    return completable_at(path, text, position, steps)


def config_records(path: Path, steps: OwnSteps) -> ConfigRecords | None:
    """The records of a saved config; None if it does not build."""
    from typedflow.lsp.configs.records import records_at

    return records_at(path, steps)
