"""Pictures that say which command drew them, so that it replaces its own and no others."""

import struct
import zlib
from pathlib import Path

from typedflow.support.files import atomic_path, file_ends, require_replaceable

_PNG_HEADER_BYTES = 33
_COMMENTS = {
    ".svg": b"<!-- %b -->\n",
    ".dot": b"// %b\n",
    ".gv": b"// %b\n",
    ".mmd": b"%%%% %b\n",
    ".mermaid": b"%%%% %b\n",
}


def write_picture(path: Path, content: bytes, command: str) -> None:
    mark = f"Drawn by typedflow {command}.".encode()
    require_replaceable(path, f"a picture of `typedflow {command}`", lambda file: mark in file_ends(file))
    with atomic_path(path) as partial:
        partial.write_bytes(_with_comment(content, path.suffix.lower(), mark))


def _with_comment(content: bytes, suffix: str, text: bytes) -> bytes:
    if suffix in _COMMENTS:
        return content + _COMMENTS[suffix] % text
    if suffix == ".png":
        chunk = b"tEXtComment\0" + text
        at = _PNG_HEADER_BYTES
        comment = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    elif suffix == ".pdf":
        # No offset in the file points past this keyword.
        at, comment = content.rindex(b"startxref"), b"%" + text + b"\n"
    else:
        # A JPEG file's first segment must stay its first.
        at, comment = 4 + int.from_bytes(content[4:6]), b"\xff\xfe" + struct.pack(">H", len(text) + 2) + text
    return content[:at] + comment + content[at:]
