"""How statistics recognize a field's source after it was moved, copied or converted."""

import hashlib
import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from typedflow.data.config.measured import evenly
from typedflow.data.layout import Layout
from typedflow.data.reader import CaseReader

_FINGERPRINT_FILES = 32
_WINDOWS = 16
_WINDOW_BYTES = 4096


def fingerprints(layout: Layout, case: str, keys: Iterable[str]) -> dict[str, str]:
    """For each key, a digest of how it is read and of samples of its files. A store has its source's."""
    # The keys of a case often share their files.
    reader, windows, found = CaseReader(layout, case), cache(_windows), {}
    for key in keys:
        if (stored := layout.stored_field(case, key)) and stored.fingerprint:
            found[key] = stored.fingerprint
            continue
        source = layout.sources.get(key)
        how = [
            source and (source.array, source.derive, source.at),
            layout.settings(key) | reader.revision(key),
        ]
        digest = hashlib.blake2b(json.dumps(how, sort_keys=True).encode(), digest_size=4)
        # A Zarr array or an OpenFOAM case may be thousands of files.
        for path in evenly([path for path in reader.files(key) if path.is_file()], _FINGERPRINT_FILES):
            digest.update(windows(path))
        found[key] = digest.hexdigest()
    return found


def _windows(path: Path) -> bytes:
    size = path.stat().st_size
    parts = [size.to_bytes(8)]
    with path.open("rb", buffering=0) as stream:
        for start in range(0, size, max(_WINDOW_BYTES, size // _WINDOWS)):
            stream.seek(start)
            parts.append(stream.read(_WINDOW_BYTES))
    return b"".join(parts)
