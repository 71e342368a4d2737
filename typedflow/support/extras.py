"""Importing optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager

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
