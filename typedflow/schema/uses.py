"""What a contract states beside types: the keys that a stage reads and writes, and whose rows it picks."""

from collections.abc import Collection, Iterable
from typing import NamedTuple


class KeyUse(NamedTuple):
    reads: tuple[str, ...] = ()
    changes: tuple[str, ...] = ()
    """The keys whose values it replaces with some that it makes of them, if they are there."""
    adds: tuple[str, ...] = ()
    """The keys that it gives values without reading them."""
    moves: tuple[tuple[str, str], ...] = ()
    """Pairs of a key and another that gets its very values."""
    drops: tuple[str, ...] = ()
    picks: tuple[str, ...] = ()
    """The keys that get other rows."""
    fills: tuple[str, ...] = ()
    """The keys that are made where a sample lacks them, and otherwise stay."""
    exact: bool = True
    """Whether every other key passes untouched."""
    by_key: bool = False
    """Whether it treats each key by itself, and keeps every dtype and shape."""

    @property
    def gives(self) -> tuple[str, ...]:
        """The keys under which it puts values."""
        return (*self.changes, *self.adds, *(target for _, target in self.moves))

    @property
    def new_keys(self) -> tuple[str, ...]:
        """The keys under which it puts values, and which need not be there before."""
        return (*self.adds, *(target for _, target in self.moves if target not in self.reads))

    def may_change(self, keys: Iterable[str]) -> bool:
        declared = {*self.gives, *self.drops, *self.picks}
        return any(key in declared or not self.exact for key in keys)

    def name_after(self, key: str) -> str:
        """The key under which another's values leave the stage."""
        renames = (target for source, target in self.moves if source == key and key in self.drops)
        return next(renames, key)


UNDECLARED_USE = KeyUse(exact=False)


def writing(reads: tuple[str, ...], written: Collection[str]) -> KeyUse:
    changes = tuple(key for key in written if key in reads)
    return KeyUse(reads, changes, tuple(key for key in written if key not in reads))


def in_turn(uses: Iterable[KeyUse]) -> KeyUse:
    """The use of stages that run one after the other."""
    whole = KeyUse(by_key=True)
    for use in uses:
        whole = KeyUse(
            _distinct(*whole.reads, *(key for key in use.reads if key not in whole.gives)),
            _distinct(*whole.changes, *use.changes, *(key for key in use.adds if key in whole.reads)),
            _distinct(*whole.adds, *(key for key in use.adds if key not in whole.reads)),
            (*whole.moves, *use.moves),
            _distinct(*whole.drops, *use.drops),
            _distinct(*whole.picks, *use.picks),
            _distinct(*whole.fills, *use.fills),
            whole.exact and use.exact,
            whole.by_key and use.by_key,
        )
    return whole


def _distinct(*keys: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(keys))
