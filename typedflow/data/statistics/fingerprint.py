"""How statistics recognize a field's source after it was moved, copied or converted."""

import hashlib
import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from typedflow.data.config.axes import CASE
from typedflow.data.config.measured import evenly
from typedflow.data.layout import Layout
from typedflow.data.open_files import OpenFiles
from typedflow.data.reader import CaseReader

_FINGERPRINT_FILES = 32
_FINGERPRINT_STEPS = 8
_PIECES = 16
_MOST_PIECES = 4096
_PIECE_BYTES = 4096


def fingerprints(layout: Layout, case: str, keys: Iterable[str]) -> dict[str, str]:
    """For each key, a digest of how it is read and of samples of its files. A store has its source's.

    All cases of one file share a fingerprint, which takes more pieces of the file the more cases it has.
    """
    # The keys of a case often share their files.
    provenance, pieces, found = CaseReader(layout, case).provenance, cache(_pieces), {}
    known = layout.memos.fingerprints if layout.stacked else {}
    for key in keys:
        if (stored := layout.stored_field(case, key)) and stored.fingerprint:
            found[key] = stored.fingerprint
            continue
        if (place := (layout.holder(case), key)) not in known:
            source, steps = layout.sources.get(key), []
            how = [
                source and (source.array, source.derive, source.at),
                layout.settings(key) | provenance.revision(key),
            ]
            if layout.varies(key):
                how.append({"steps": (count := len(CaseReader(layout, case).times()))})
                steps = [*evenly(range(count - 1), _FINGERPRINT_STEPS - 1), count - 1]
            digest = hashlib.blake2b(json.dumps(how, sort_keys=True).encode(), digest_size=4)
            # A Zarr array or an OpenFOAM case may be thousands of files.
            paths = evenly(
                [path for path in provenance.files(key, steps) if path.is_file()], _FINGERPRINT_FILES
            )
            in_all = min(_PIECES * _cases(layout, case, key), _MOST_PIECES)
            for path in paths:
                digest.update(pieces(path, max(_PIECES, in_all // len(paths))))
            known[place] = digest.hexdigest()
        found[key] = known[place]
    return found


def _cases(layout: Layout, case: str, key: str) -> int:
    is_stacked = layout.stacked and CASE in layout.source(key).axes
    arrays = OpenFiles(layout, case, [key]).named_arrays(key) if is_stacked else []
    return max((each.sizes().get(CASE, 1) for each in arrays), default=1)


def _pieces(path: Path, number: int) -> bytes:
    size = path.stat().st_size
    parts = [size.to_bytes(8)]
    with path.open("rb", buffering=0) as stream:
        for start in range(0, size, max(_PIECE_BYTES, size // number)):
            stream.seek(start)
            parts.append(stream.read(_PIECE_BYTES))
    return b"".join(parts)
