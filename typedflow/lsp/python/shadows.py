"""For each buffer a file with its text, which mypy reads in place of the saved one."""

import tempfile
from collections.abc import Mapping
from itertools import count
from pathlib import Path

from typedflow.support.files import atomic_path


class Shadows(dict[Path, Path]):
    def __init__(self, scratch: Path) -> None:
        super().__init__()
        self._folder, self._numbers = Path(tempfile.mkdtemp(dir=scratch)), count()
        self.texts: dict[Path, str] = {}

    def hold(self, texts: Mapping[Path, str]) -> None:
        for path in self.keys() - texts.keys():
            self.pop(path).unlink()
        for path, text in texts.items():
            if text != self.texts.get(path):
                shadow = self.setdefault(path, self._folder / f"{next(self._numbers)}{path.suffix}")
                # A new file has a new stamp, however soon it follows the last.
                with atomic_path(shadow) as partial:
                    partial.write_bytes(text.encode(errors="replace"))
        self.texts = dict(texts)
