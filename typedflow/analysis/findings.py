"""One thing that a check has found."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

UNVERIFIED = "typedflow-unverified"
STALE = "typedflow-stale"
CONFIG = "typedflow-config"
TARGET = "typedflow-target"
RUN = "typedflow-run"
RUN_WARNING = "typedflow-run-warning"
BUILD_WARNING = "typedflow-warning"
CRASH = "typedflow-crash"
# The codes of what is only probably a mistake, which `--ignore` may leave out.
IGNORABLE = (BUILD_WARNING, RUN_WARNING)


@dataclass(frozen=True)
class Finding:
    code: str
    # Its first line stands alone, and the others explain it.
    message: str
    file: Path | None = None
    # Both count from 1.
    line: int | None = None
    column: int | None = None
    severity: Literal["error", "warning", "note"] = "error"


def short_path(path: Path) -> Path:
    """The path from the working directory, if it lies under it. CI annotates only such paths."""
    whole = Path(os.path.abspath(path))  # noqa: PTH100 (a link keeps its own name)
    return whole.relative_to(Path.cwd()) if whole.is_relative_to(Path.cwd()) else path
