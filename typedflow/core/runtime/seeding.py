"""NumPy generators seeded straight from a digest."""

from typing import Any

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence
from numpy.typing import DTypeLike, NDArray


class _Digest(ISpawnableSeedSequence):
    """A digest is mixed already, and SeedSequence would spend longer on it than a small draw takes."""

    def __init__(self, digest: bytes) -> None:
        self._digest = digest
        self._parent: np.random.SeedSequence | None = None

    def generate_state(self, n_words: int, dtype: DTypeLike = np.uint32) -> NDArray[Any]:
        return np.frombuffer(self._digest, dtype, n_words)

    def spawn(self, n_children: int) -> list[Any]:
        self._parent = self._parent or np.random.SeedSequence(int.from_bytes(self._digest, "little"))
        return self._parent.spawn(n_children)


def generator_from(digest: bytes) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(_Digest(digest)))  # type: ignore[arg-type]
