"""A cache that forgets what was used longest ago."""

import math
from collections import OrderedDict
from collections.abc import Hashable
from contextlib import suppress
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class Lru(Generic[Key, Value]):
    """Holds at most `budget` bytes and `most` entries, but the `least` latest whatever their size.

    Threads may share it. It takes no lock, which would not survive a fork.
    """

    def __init__(self, budget: int, most: float = math.inf, least: int = 0) -> None:
        self.budget, self._most, self._least = budget, most, least
        self._entries: OrderedDict[Key, tuple[Value, int]] = OrderedDict()
        self._size = 0

    def get(self, key: Key) -> Value | None:
        try:
            self._entries.move_to_end(key)
            return self._entries[key][0]
        except KeyError:
            return None

    def put(self, key: Key, value: Value, size: int) -> None:
        self.drop(key)
        # What cannot stay must not drive out the rest.
        if size > self.budget and not self._least:
            return
        if self._entries.setdefault(key, entry := (value, size)) is entry:
            self._size += size
        with suppress(KeyError):
            while (count := len(self._entries)) > self._least and (
                self._size > self.budget or count > self._most
            ):
                _, (_, freed) = self._entries.popitem(last=False)
                self._size -= freed

    def drop(self, key: Key) -> None:
        if entry := self._entries.pop(key, None):
            self._size -= entry[1]
