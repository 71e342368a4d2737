"""The contents of files that can only be read whole, but are wanted for each of their cases or windows.

Unlike the small results in `data/remembering.py`, these may be gigabytes, so they have a budget of their own.
"""

from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar

from typedflow.data.remembering import held_bytes
from typedflow.data.stamps import Stamp, file_stamp
from typedflow.support.lru import Lru
from typedflow.support.memory import machine_memory

Result = TypeVar("Result")

# By file: its stamp, a result for each question, and their bytes. Each worker keeps its own, and the fields
# of one case may lie in several large files.
_files: Lru[Path, tuple[Stamp, dict[Hashable, Any], int]] = Lru(machine_memory() // 16, most=64, least=4)


def kept(
    path: Path,
    question: Hashable,
    answer: Callable[[], Result],
    size_of: Callable[[Result], int] = held_bytes,
) -> Result:
    """`answer()`, or what that gave while the file was as it is now. Leave the result as it is."""
    stamp, known = file_stamp(path.stat()), _files.get(path)
    _, answers, size = known if known and known[0] == stamp else (stamp, {}, 0)
    if question not in answers:
        answers = answers | {question: answer()}
        size += size_of(answers[question])
        _files.put(path, (stamp, answers, size), size)
    result: Result = answers[question]
    return result
