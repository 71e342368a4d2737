"""The interfaces that earlier runs have read, and the modules that they reached, beside mypy's cache."""

import json
import os
from contextlib import suppress
from pathlib import Path

from typedflow.analysis import interfaces
from typedflow.analysis.interfaces import Interface, interface_of
from typedflow.support.files import file_status, write_text


class InterfaceCache:
    def __init__(self, folder: str) -> None:
        self._file = None if folder == os.devnull else Path(folder, "reach.json")
        # What another release of the reader has written may lack references.
        self._version = file_status(Path(interfaces.__file__))
        self._interfaces: dict[str, tuple[list[int], Interface]] = {}
        self.reached: set[str] = set()
        with suppress(OSError, ValueError, TypeError):
            version, reached, known = json.loads(self._file.read_bytes() if self._file else b"")
            if version == self._version:
                self._interfaces = {key: (stamp, Interface(**each)) for key, (stamp, each) in known.items()}
                self.reached = set(reached)
        self._saved = set(self.reached)
        self._has_parsed = False

    def interface(self, module: str, file: Path, is_package: bool, is_checked: bool) -> Interface:
        stamp, known = [*file_status(file), is_checked], self._interfaces.get(module)
        if known is None or known[0] != stamp:
            known = stamp, interface_of(file.read_bytes(), module, is_package, is_checked)
            self._interfaces[module], self._has_parsed = known, True
        return known[1]

    def save(self) -> None:
        if self._file and (self._has_parsed or self.reached != self._saved):
            known = {key: (stamp, vars(each)) for key, (stamp, each) in self._interfaces.items()}
            # Without it, the next run is only slower.
            with suppress(OSError):
                write_text(self._file, json.dumps([self._version, sorted(self.reached), known]))
            self._saved, self._has_parsed = set(self.reached), False
