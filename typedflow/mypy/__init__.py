"""The mypy plugin: `plugins = typedflow.mypy`. docs/checking.md says what it sees."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

from typedflow.mypy.versions import warn_if_unsupported

if TYPE_CHECKING:
    from mypy.plugin import Plugin

__all__ = ["plugin"]


def _digest_of_rules() -> str:
    package = Path(__file__).parent.parent
    patterns = ("mypy/**/*.py", "mypy/*.pyi", "schema/**/*.py")
    sources = [source for pattern in patterns for source in package.glob(pattern)]
    return hashlib.sha256(b"".join(source.read_bytes() for source in sorted(sources))).hexdigest()


# mypy drops its cache when this changes.
__version__ = _digest_of_rules()


def plugin(version: str) -> "type[Plugin]":
    # First, because with another mypy the import itself may fail.
    warn_if_unsupported("mypy", version)
    from typedflow.mypy.dispatcher import TypedflowPlugin

    return TypedflowPlugin
