"""Importing optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

from typedflow.schema.errors import MissingExtraError


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Wrap the imports of an optional dependency, so that their failure names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'{purpose} needs the "{extra}" extra ({error.name} is not installed). '
            f'In the typedflow checkout, run: pip install ".[{extra}]"'
        ) from error


def unseen_by_mypy(module: str) -> ModuleType:
    """Import a module by name. mypy follows import statements, and would read an extra in every project."""
    return import_module(module)
