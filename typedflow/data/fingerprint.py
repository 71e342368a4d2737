"""Recognizing a field's source after it was moved, copied or converted, without reading all of it."""

import hashlib
import json
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from typedflow.data.config.measured import evenly
from typedflow.data.layout import Layout
from typedflow.data.reader import CaseReader
from typedflow.data.store.record import stored_fingerprints

_FILES = 32
_WINDOWS = 16
_WINDOW_BYTES = 4096


def fingerprints(layout: Layout, case: str, keys: Iterable[str]) -> dict[str, str]:
    """For each key, a digest of how it is read and of samples of its files. A store has its source's."""
    # The keys of a case often share their files.
    stored, windows = stored_fingerprints(layout.root, case), cache(_windows)
    return {key: stored.get(key) or _fingerprint(layout, case, key, windows) for key in keys}


def _fingerprint(layout: Layout, case: str, key: str, windows: Callable[[Path], bytes]) -> str:
    source = layout.sources.get(key)
    how = [source and (source.array, source.derive, source.at), layout.settings(key)]
    digest = hashlib.blake2b(json.dumps(how, sort_keys=True).encode(), digest_size=4)
    # A Zarr array or an OpenFOAM case may be thousands of files.
    files = [path for path in CaseReader(layout, case).files(key) if path.is_file()]
    for path in evenly(files, _FILES):
        digest.update(windows(path))
    return digest.hexdigest()


def _windows(path: Path) -> bytes:
    size = path.stat().st_size
    parts = [size.to_bytes(8)]
    with path.open("rb", buffering=0) as stream:
        for start in range(0, size, max(_WINDOW_BYTES, size // _WINDOWS)):
            stream.seek(start)
            parts.append(stream.read(_WINDOW_BYTES))
    return b"".join(parts)
