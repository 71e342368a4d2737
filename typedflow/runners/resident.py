"""A function that stays on its workers from item to item."""

import pickle
import threading
import uuid
from typing import Any

# Each thread has its own copy, as the function need not be safe to share. It keeps only its latest.
_held = threading.local()


class Resident:
    """Stands for a pickled function, which each worker unpickles once."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled
        self._id = uuid.uuid4()

    def __call__(self, item: object) -> Any:
        if getattr(_held, "id", None) != self._id:
            _held.function, _held.id = pickle.loads(self._pickled), self._id
        return _held.function(item)
