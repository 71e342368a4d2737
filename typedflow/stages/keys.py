"""Stages that move values between keys, or drop them. The values are shared, not copied."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal

from typedflow.core.records import AnyRecord, KeyStage
from typedflow.core.runtime.call import failure, value_at
from typedflow.core.runtime.lazy import edited, held
from typedflow.schema.effects import Copies, Drops, Renames, Replaces
from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import quoted
from typedflow.stages.rows import checked_keys


def with_new_keys(record: AnyRecord, added: AnyRecord) -> dict[str, Any]:
    for key in added:
        if key in record:
            raise failure(
                f"the key {quoted(key)} already exists. Choose another key, or rename that one first."
            )
    return edited(record, added)


def _moved(record: AnyRecord, moves: Collection[tuple[str, str]]) -> dict[str, Any]:
    return with_new_keys(edited(record, {}, [source for source, _ in moves]), _shared(record, moves))


def _shared(record: AnyRecord, moves: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """The value of each source under its target, read or not."""
    values = held(record)
    return {target: value_at(values, source) for source, target in moves}


def _checked_map(key_map: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(key_map, Mapping) or not all(
        isinstance(key, str) for key in (*key_map, *key_map.values())
    ):
        raise ConfigError(f"key_map must be a dict from keys to keys, not {key_map!r}.")._at("key_map")
    return dict(key_map)


class DuplicateKeys(KeyStage[Copies[Literal["key_map"]]]):
    """Puts the value of each given key under a second key as well.

    The two keys share the value, which is not copied. A missing source or an occupied target is an error.

    Args:
        key_map: From each existing key to its second key.
        name: The stage's name.

    >>> DuplicateKeys({"a": "b"})({"a": 1})
    {'a': 1, 'b': 1}
    """

    def __init__(self, key_map: Mapping[str, str], *, name: str | None = None) -> None:
        super().__init__(name=name)
        self.key_map = _checked_map(key_map)
        self._check_wiring()

    def __call__(self, sample: AnyRecord, /) -> Any:
        return with_new_keys(sample, _shared(sample, self.key_map.items()))


class DropKeys(KeyStage[Drops[Literal["items"]]]):
    """Removes keys from a record, without reading their values.

    Args:
        items: The keys to remove. A missing one is an error.
        name: The stage's name.

    >>> DropKeys(["a"])({"a": 1, "b": 2})
    {'b': 2}
    """

    def __init__(self, items: Collection[str], *, name: str | None = None) -> None:
        super().__init__(name=name)
        self.items = checked_keys(items, "items")

    def __call__(self, sample: AnyRecord, /) -> Any:
        values = held(sample)
        for key in self.items:
            value_at(values, key)
        return edited(sample, {}, self.items)


class RenameKeys(KeyStage[Renames[Literal["key_map"]]]):
    """Gives keys new names.

    All keys are renamed at once, so two may swap. It is an error if a key is missing, or if a new name
    belongs to a key that stays.

    Args:
        key_map: From each key to its new name.
        name: The stage's name.

    >>> RenameKeys({"a": "b"})({"a": 1})
    {'b': 1}
    """

    def __init__(self, key_map: Mapping[str, str], *, name: str | None = None) -> None:
        super().__init__(name=name)
        self.key_map = _checked_map(key_map)
        self._check_wiring()

    def __call__(self, sample: AnyRecord, /) -> Any:
        return _moved(sample, self.key_map.items())

    def inverse(self, record: AnyRecord) -> dict[str, Any]:
        """Gives the renamed keys that are there their old names."""
        return _moved(
            record, [(target, source) for source, target in self.key_map.items() if target in record]
        )


class BatchRenameKeys(RenameKeys):
    """Renames the keys of a batch, with the arguments of `RenameKeys`."""


class ReplaceKey(KeyStage[Replaces[Literal["source_key"], Literal["target_keys"]]]):
    """Moves the value of one key to several new keys.

    Args:
        source_key: The key that is removed. It is an error if it is missing.
        target_keys: The keys that share its value. It is an error if one exists already.
        name: The stage's name.

    >>> ReplaceKey("a", ["b", "c"])({"a": 1})
    {'b': 1, 'c': 1}
    """

    def __init__(self, source_key: str, target_keys: Collection[str], *, name: str | None = None) -> None:
        super().__init__(name=name)
        self.source_key = source_key
        self.target_keys = checked_keys(target_keys, "target_keys")
        self._check_wiring()

    def __call__(self, sample: AnyRecord, /) -> Any:
        return _moved(sample, [(self.source_key, target) for target in self.target_keys])

    def inverse(self, record: AnyRecord) -> dict[str, Any]:
        """Gives a target key the source's name, if it is the only one there; several stay as they are."""
        present = [key for key in self.target_keys if key in record]
        return _moved(record, [(present[0], self.source_key)] if len(present) == 1 else [])
