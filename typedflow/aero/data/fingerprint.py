"""Recognizing a field's source after it was moved, copied or converted, without reading all of it."""

import hashlib
import json
from pathlib import Path

from typedflow.aero.config.measured import evenly
from typedflow.aero.data.layout import Layout
from typedflow.aero.data.reader import CaseReader
from typedflow.aero.data.store.record import stored_fingerprints

_FILES = 32
_WINDOWS = 16
_WINDOW_BYTES = 4096


def fingerprint(layout: Layout, case: str, key: str) -> str:
    """A digest of how a key is read and of samples of its files. A store has that of its source."""
    if stored := stored_fingerprints(layout.root, case).get(key):
        return stored
    source = layout.sources.get(key)
    how = [source and (source.array, source.derive, source.at), layout.settings(key)]
    digest = hashlib.blake2b(json.dumps(how, sort_keys=True).encode(), digest_size=4)
    # A Zarr array or an OpenFOAM case may be thousands of files.
    files = [path for path in CaseReader(layout, case).files(key) if path.is_file()]
    for path in evenly(files, _FILES):
        digest.update(_windows(path))
    return digest.hexdigest()


def _windows(path: Path) -> bytes:
    size = path.stat().st_size
    parts = [size.to_bytes(8)]
    with path.open("rb", buffering=0) as stream:
        for start in range(0, size, max(_WINDOW_BYTES, size // _WINDOWS)):
            stream.seek(start)
            parts.append(stream.read(_WINDOW_BYTES))
    return b"".join(parts)
