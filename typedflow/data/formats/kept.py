"""What was last found out about files that are read again for each of their cases or windows."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar

from typedflow.data.stamps import file_stamp
from typedflow.support.memory import machine_memory

Result = TypeVar("Result")

# The fields of one case may lie in several large files.
_LEAST, _MOST = 4, 64
# Of the machine's memory. Each worker keeps its own.
_SHARE = 1 / 16
# By file, its stamp and a result for each question. A lock would not survive a fork.
_files: OrderedDict[Path, tuple[str, int, dict[Hashable, Any]]] = OrderedDict()


def kept(path: Path, question: Hashable, answer: Callable[[], Result]) -> Result:
    """`answer()`, or what that gave while the file was as it is now. Leave the result as it is."""
    status = path.stat()
    stamp, size, answers = _files.pop(path, ("", 0, {}))
    answers = answers if stamp == file_stamp(status) else {}
    if is_new := question not in answers:
        answers[question] = answer()
    result: Result = answers[question]
    _files[path] = file_stamp(status), status.st_size if result is not None or size else 0, answers
    while is_new and len(_files) > _LEAST and _are_too_many():
        _files.popitem(last=False)
    return result


def _are_too_many() -> bool:
    sizes = [size for _, size, _ in list(_files.values())]
    return len(sizes) > _MOST or sum(sizes) > _SHARE * machine_memory()
