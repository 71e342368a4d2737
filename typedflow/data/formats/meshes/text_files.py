"""Guards for meshes in text form, where VTK's readers make up what they cannot parse."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted

_FORTRAN_NUMBER = re.compile(rb"\.\d+(?:[-+]\d{3}|[dD][-+]\d+)(?=[\s<,]|$)")
# What marks a line as a title or a comment, which may hold anything.
_WORDS = re.compile(rb'[#"<]|comment|solid')
_CHUNK_BYTES = 1 << 22


def refuse_fortran_numbers(path: Path, first_line: int = 1) -> None:
    """VTK reads 0.2-100 as 0.2 or as two numbers, and says nothing."""
    lines_before = 0
    with path.open("rb") as stream:
        while text := stream.read(_CHUNK_BYTES) + stream.readline():
            for found in _FORTRAN_NUMBER.finditer(text):
                line = lines_before + text.count(b"\n", 0, found.start()) + 1
                before = text[: found.start()].rpartition(b"\n")[2].rpartition(b">")[2]
                if line >= first_line and not _WORDS.search(before):
                    number = (re.split(rb"[\s,]", before)[-1] + found[0]).decode(errors="replace")
                    raise DataError(
                        f"{path}, line {line}: {quoted(number)} has an exponent in Fortran's form, which VTK "
                        "misreads. Write it with an E, or export in binary."
                    )
            lines_before += text.count(b"\n")


def start_of(path: Path, size: int = 1 << 16) -> bytes:
    with path.open("rb") as stream:
        return stream.read(size)


@contextmanager
def extended(path: Path, ending: bytes) -> Iterator[Path]:
    """A copy of a text file with `ending` added, which a reader reaches only if the file is whole."""
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copyfile(path, Path(folder) / f"mesh{path.suffix}")
        with copy.open("ab") as appended:
            appended.write(ending)
        yield copy
