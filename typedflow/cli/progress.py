"""Progress for long work: a bar on a terminal, nothing in a log."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from rich.console import Console
from rich.progress import track

Item = TypeVar("Item")


def with_progress(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    if not sys.stderr.isatty():
        return items
    return track(items, description, total=total, console=Console(stderr=True), transient=True)
